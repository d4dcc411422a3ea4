"""A simulated warehouse patrol, and a way to write bags, for the demo and for tests."""

from memory_node.simulation.patrol import (
    DETECTOR_TOPICS,
    PATROL_SETTINGS,
    docking_reasons,
    write_patrol,
)

__all__ = ['DETECTOR_TOPICS', 'PATROL_SETTINGS', 'docking_reasons', 'write_patrol']
