# A typed reference from one episode to another.

string type  # caused_by, follows, evidence or part_of
string id

KeyValue[] extra
