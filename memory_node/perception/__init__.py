"""Messages into episodes. They are read by attribute, so a topic and a bag give the same."""

from memory_node.perception.actions.goal import FEEDBACK
from memory_node.perception.actions.sense import Actions
from memory_node.perception.clocks import seconds
from memory_node.perception.pending import ALREADY_STORED
from memory_node.perception.pipeline import Perception

__all__ = ['ALREADY_STORED', 'FEEDBACK', 'Actions', 'Perception', 'seconds']
