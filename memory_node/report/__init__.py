"""The report: a memory as one HTML file."""
