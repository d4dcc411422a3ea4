"""Sleeping."""

from memory_node.ros.duty import Duty


class Sleeping(Duty):
    """Sleeping."""
