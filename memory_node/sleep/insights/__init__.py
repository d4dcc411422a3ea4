"""The pass of a sleep cycle that finds patterns, and states them with their numbers."""

from memory_node.sleep.insights.finding import run

__all__ = ['run']
