# How actions ended: in all, by subject and by place.

uint32 succeeded
uint32 failed
uint32 canceled
bool has_success_rate
float64 success_rate  # 0 to 1, canceled ones aside
Tally[] by_subject
Tally[] by_place
bool has_trend
float64 trend  # The valence of the last few of one subject or place, -1 to 1

KeyValue[] extra
