"""A recall, from its query to its answer, over any `Reader`."""
