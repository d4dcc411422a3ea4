"""Sensors into events in words, and fields into states."""

from memory_node.perception.sensors.rules import Rules
from memory_node.perception.sensors.standard import Sensors
from memory_node.perception.sensors.stuck import Progress

__all__ = ['Progress', 'Rules', 'Sensors']
