# One message between two robots' memories.

string sender    # The origin of its run: the 16 hex digits that its ids start with
string receiver  # The same; empty means every robot
uint8[] data     # Versioned msgpack

KeyValue[] extra
