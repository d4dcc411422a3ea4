"""A query into an answer: filter, match, rank, verdict. See docs/recall.md."""
