"""Reminding."""

from memory_node.ros.duty import Duty


class Reminding(Duty):
    """Reminding."""
