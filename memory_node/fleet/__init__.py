"""Sync between robots, over any transport. Import merges through the same code."""
