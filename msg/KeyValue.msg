# A named string. Every type has a list of these, `extra`, so that it can grow without a change
# on the wire. A reader ignores the keys that it does not know.

string key
string value
