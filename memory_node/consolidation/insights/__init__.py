"""The pass that finds patterns, and states them with their numbers."""

from memory_node.consolidation.insights.finding import run

__all__ = ['run']
