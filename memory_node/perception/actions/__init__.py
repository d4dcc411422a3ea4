"""The goals of any action server, as episodes."""
