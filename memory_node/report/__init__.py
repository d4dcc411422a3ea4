"""The report: a memory as one HTML file, which needs no network."""
