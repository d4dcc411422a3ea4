# The latest run of failures of a subject, and what ended it.

string subject
Episode failure  # The first of the latest run of failures
Episode[] tried  # The failures after it
bool has_fix
Episode fix      # The success that ended the run
string summary   # One sentence
bool has_procedure
Procedure procedure  # The best that has been learnt for such a failure

KeyValue[] extra
