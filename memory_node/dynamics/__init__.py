"""How the strength of a memory changes with time and use."""
