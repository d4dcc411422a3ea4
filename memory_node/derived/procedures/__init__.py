"""Steps that fixed failures: how they are read from actions, kept, offered and approved."""
