# One episode of an answer, and why it is there.

Episode episode
float64 score
bool matches         # Whether it passed the test of being what was asked for
Part[] parts         # Each signal's share of the score
float64 reliability  # 0 to 1
bool superseded      # A report of a state that has a newer one
float64 salience     # Its strength now, 0 to 1
string confidence    # Reliability and salience in a word: high, medium, low or uncertain

KeyValue[] extra
