"""The patrol's IMU. It feels the route, and a bump as the first docking fails."""

from collections.abc import Iterator

import numpy as np

from memory_node.simulation import messages, script

TOPIC = '/imu'
RATE = 25
_GRAVITY = 9.81
_NOISE = 0.05
_BUMP = -18.0
_BUMPS_AT = script.DOCKING_FAILED - 0.3


def stream() -> Iterator[script.Entry]:
    """Yield the samples."""
    noise, before = np.random.RandomState(0), 0.0
    for time in script.ticks(RATE):
        _, speed, turn_rate = script.ROUTE.at(time)
        ahead = (speed - before) * RATE + (_BUMP if 0 <= time - _BUMPS_AT < 1 / RATE else 0)
        felt = noise.normal((ahead, 0.0, _GRAVITY), _NOISE).tolist()
        before = speed
        yield script.Entry(time, TOPIC, messages.imu(script.START + time, felt, turn_rate))
