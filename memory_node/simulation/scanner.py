"""The patrol's laser scanner. It sees the walls, the racks, and each thing as a cylinder."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from memory_node.geometry import Pose
from memory_node.simulation import messages, script, world

TOPIC = '/scan'
RATE = 5
BEAMS = 180
AHEAD = 0.2  # Of the robot's centre
_RADII = {
    'barrels': 0.6,
    'cone': 0.2,
    'dock': 0.45,
    'extinguisher': 0.12,
    'forklift': 1.2,
    'pallet': 0.65,
}
_BEARINGS = np.linspace(-math.pi, math.pi, BEAMS, endpoint=False)


def ranges(pose: Pose, time: float) -> NDArray[np.float64]:
    """Return what the scanner of a robot at `pose` measures at a time."""
    x, y = pose.x + AHEAD * math.cos(pose.yaw), pose.y + AHEAD * math.sin(pose.yaw)
    rays = np.column_stack([np.cos(_BEARINGS + pose.yaw), np.sin(_BEARINGS + pose.yaw)])
    lengths = world.cast(x, y, rays).length
    for thing in script.things_at(time):
        centre = np.array([thing.x - x, thing.y - y])
        along = rays @ centre
        half_chord_squared = _RADII[thing.name] ** 2 - (centre @ centre - along**2)
        hit = (half_chord_squared > 0) & (along > 0)
        lengths[hit] = np.minimum(lengths[hit], along[hit] - np.sqrt(half_chord_squared[hit]))
    return lengths


def stream() -> Iterator[script.Entry]:
    """Yield the scans."""
    for time in script.ticks(RATE):
        scan = messages.laser_scan(script.START + time, ranges(script.ROUTE.at(time).pose, time))
        yield script.Entry(time, TOPIC, scan)
