"""Steps that fixed failures: how they are read from actions, kept, offered and approved."""

from memory_node.derived.procedures.offering import Procedures

__all__ = ['Procedures']
