# Steps that fixed a kind of failure.

string id             # Its episode's
string subject
string trigger        # The failure that it is for
string[] steps        # What to do, in order
string[] checks       # What showed the failure, and what shows that the steps worked
string[] corrections  # What did not work, and what had to follow the steps
uint32 successes      # How often the next attempt after the steps succeeded
uint32 failures
string level          # observed, suggested, approved or automatic
KeyValue[] bounds     # The operator's limits on its use
string[] evidence     # The ids of the episodes that it was drawn from
string summary        # One sentence

KeyValue[] extra
