"""Standing queries: each new episode that matches one is queued until it is acknowledged."""
