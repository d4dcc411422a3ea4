# A named blob that belongs to an episode.

string name
string media_type
uint8[] data  # Empty in an Episode; ~/get fills it on request

KeyValue[] extra
