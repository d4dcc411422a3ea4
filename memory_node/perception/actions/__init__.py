"""Goals of any action server, as episodes."""

from memory_node.perception.actions.sense import Actions

__all__ = ['Actions']
