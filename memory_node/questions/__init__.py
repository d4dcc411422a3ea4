"""English questions into typed calls, by rules alone. See docs/asking.md."""
