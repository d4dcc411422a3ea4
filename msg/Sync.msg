# One message between two robots' memories.

string sender
string receiver  # Empty means every robot
uint8[] data     # Versioned msgpack

KeyValue[] extra
