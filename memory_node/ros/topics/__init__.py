"""The topics that the node records: finding them, subscribing, and reading their messages."""
