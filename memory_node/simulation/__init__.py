"""A simulated warehouse patrol, and a way to write bags, for the demo and for tests."""

from memory_node.simulation.patrol import PATROL_SETTINGS, docking_reasons, write_patrol

__all__ = ['PATROL_SETTINGS', 'docking_reasons', 'write_patrol']
