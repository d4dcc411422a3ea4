"""Export and import: a store as JSON Lines and plain files, and back."""
