"""English text: its tokens, its phrases, a query's words, and the wording of summaries."""
