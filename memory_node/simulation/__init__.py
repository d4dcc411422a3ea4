"""A simulated warehouse patrol, and a way to write bags, for the demo and for tests."""

from memory_node.simulation.messages import BagWriter
from memory_node.simulation.patrol import PATROL_SETTINGS, docking_reasons, write_patrol
from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera

__all__ = [
    'PATROL_SETTINGS',
    'SIGHTINGS',
    'BagWriter',
    'SimulatedCamera',
    'docking_reasons',
    'write_patrol',
]
