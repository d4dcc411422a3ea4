"""Exports and imports: a store as JSON Lines and plain files, and back."""
