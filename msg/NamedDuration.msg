# How long, for one place or one sense.

string name
float64 seconds

KeyValue[] extra
