# What holds for a subject at one moment.

string subject
bool known    # False if nothing was reported, or the last report is past its `valid_for`
string value  # The state, or unknown
bool has_since
builtin_interfaces/Time since  # When it took that value
string previous     # The value before. For a state that has lapsed, the last one reported
Episode[] evidence  # The newest reports of the value, newest first
Episode[] history   # The last reports, oldest first
string summary      # One sentence

KeyValue[] extra
