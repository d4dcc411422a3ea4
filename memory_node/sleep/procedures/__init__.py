"""The pass of a sleep cycle that turns what fixed a failure into procedures."""

from memory_node.sleep.procedures.learning import run

__all__ = ['run']
