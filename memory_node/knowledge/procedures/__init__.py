"""Steps that fixed failures: how they are read from actions, kept, offered and approved."""

from memory_node.knowledge.procedures.offering import approval, of_episode, offered

__all__ = ['approval', 'of_episode', 'offered']
