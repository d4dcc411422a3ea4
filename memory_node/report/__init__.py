"""The page: a memory as one HTML file that needs no network, or served live to a browser."""
