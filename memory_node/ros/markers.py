"""Markers."""

from memory_node.ros.duty import Duty


class Markers(Duty):
    """Markers."""
