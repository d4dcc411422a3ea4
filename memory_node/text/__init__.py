"""English text: its tokens, its phrases, its gist, and the wording of summaries."""
