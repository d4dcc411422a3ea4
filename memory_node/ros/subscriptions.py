"""Subscriptions."""

from memory_node.ros.duty import Duty


class Subscriptions(Duty):
    """Subscriptions."""
