"""The topics that the node publishes from what it remembers."""
