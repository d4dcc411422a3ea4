"""Questions as an operator would type them, about the demo's shift and a Nav2 run."""
