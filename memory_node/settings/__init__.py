"""The parts of `Config`, by what they govern."""
