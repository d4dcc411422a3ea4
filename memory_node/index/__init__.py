"""Views of the store that live in RAM and are rebuilt when it opens."""
