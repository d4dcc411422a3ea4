"""English questions into typed calls, by rules alone. See docs/questions.md."""
