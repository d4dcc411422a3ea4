"""The simulated patrol as a bag."""

import heapq
import os
from operator import attrgetter
from typing import Any

from memory_node.simulation import (
    battery,
    camera,
    corridor,
    docking,
    imu,
    notes,
    odometry,
    scanner,
    script,
    transforms,
)
from memory_node.simulation.writer import BagWriter

STREAMS = tuple(
    source.stream
    for source in (transforms, odometry, camera, scanner, imu, battery, corridor, docking, notes)
)
# The arguments of `Config` that give the patrol's own topics their meaning
PATROL_SETTINGS: dict[str, Any] = {
    'states': [corridor.RULE],
    'actions': [f'{docking.ACTION}=dock'],
}


def write_patrol(path: str | os.PathLike[str]) -> None:
    """Write about a minute of a warehouse patrol, the same each time, to a new folder.

    Raises:
        InvalidInputError: The path exists, or cannot be created.
    """
    entries = heapq.merge(*(stream() for stream in STREAMS), key=attrgetter('time'))
    with BagWriter(path) as bag:
        for time, topic, message, latched in entries:
            bag.add(topic, message.__msgtype__, script.START + time, message, latched=latched)
