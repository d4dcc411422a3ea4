"""The store on disk: its format, its one writer and its budget. See docs/reference.md."""
