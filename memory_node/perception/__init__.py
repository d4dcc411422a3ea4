"""Messages into episodes. They are read by attribute, so a topic and a bag give the same."""

from memory_node.perception.counts import Counts
from memory_node.perception.pipeline import Perception

__all__ = ['Counts', 'Perception']
