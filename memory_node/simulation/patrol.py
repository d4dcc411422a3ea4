"""The simulated patrol as a bag."""

import heapq
import os
from operator import attrgetter

from memory_node.simulation import camera, notes, odometry, script
from memory_node.simulation.writer import BagWriter

STREAMS = (odometry.stream, camera.stream, notes.stream)


def write_patrol(path: str | os.PathLike[str]) -> None:
    """Write about a minute of a warehouse patrol, the same each time, to a new folder.

    Raises:
        InvalidInputError: The path exists, or cannot be created.
    """
    entries = heapq.merge(*(stream() for stream in STREAMS), key=attrgetter('time'))
    with BagWriter(path) as bag:
        for time, topic, message in entries:
            bag.add(topic, message.__msgtype__, script.START + time, message)
