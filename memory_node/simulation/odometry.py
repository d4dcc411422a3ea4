"""The patrol's odometry. It does not drift, so its positions are those of the floor plan."""

from collections.abc import Iterator

from memory_node.simulation import messages, script

TOPIC = '/odom'
RATE = 20


def stream() -> Iterator[script.Entry]:
    """Yield the pose and the twist."""
    for time in script.ticks(RATE):
        message = messages.odometry(script.START + time, *script.ROUTE.at(time))
        yield script.Entry(time, TOPIC, message)
