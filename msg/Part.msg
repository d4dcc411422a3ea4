# One signal's share of a score.

string signal  # Such as vector, words, visual, sound or activation
float64 share

KeyValue[] extra
