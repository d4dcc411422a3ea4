"""A lasting memory for robots."""
