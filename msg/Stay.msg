# A time that the robot spent in a named place.

string place
builtin_interfaces/Time since
builtin_interfaces/Time until
bool ongoing  # Its last position in the span is there

KeyValue[] extra
