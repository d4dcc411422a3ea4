"""memctl, the command line."""
