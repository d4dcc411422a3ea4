"""One memory for a fleet, on PostgreSQL. Only this package needs the extra "archive"."""
