# How often, for one place.

string name
uint32 count

KeyValue[] extra
