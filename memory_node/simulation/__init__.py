"""A simulated warehouse patrol, and a way to write bags, for the demo and for tests."""

from memory_node.simulation.camera import SimulatedCamera
from memory_node.simulation.docking import docking_reasons
from memory_node.simulation.patrol import PATROL_SETTINGS, write_patrol
from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.writer import BagWriter

__all__ = [
    'PATROL_SETTINGS',
    'SIGHTINGS',
    'BagWriter',
    'SimulatedCamera',
    'docking_reasons',
    'write_patrol',
]
