# One signal's share of a score.

string signal  # vector, words, visual or activation
float64 share

KeyValue[] extra
