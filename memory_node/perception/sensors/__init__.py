"""Sensors into events in words, and message fields into states."""
