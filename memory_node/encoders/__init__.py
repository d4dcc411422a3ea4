"""Encoders of text, images and signals. Importing this loads no model and no model library."""
