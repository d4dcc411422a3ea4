"""The things that were seen: where each one is, and where to stand to see it."""
