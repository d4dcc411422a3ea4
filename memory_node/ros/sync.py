"""Sync."""

from memory_node.ros.duty import Duty


class Sync(Duty):
    """Sync."""
