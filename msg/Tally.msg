# How the actions of one subject, or of one place, ended.

string name
uint32 succeeded
uint32 failed
uint32 canceled
bool has_success_rate
float64 success_rate  # 0 to 1, canceled ones aside

KeyValue[] extra
