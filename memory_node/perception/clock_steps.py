"""Tells a clock that was set forward from a pause in a recording."""

import math
from typing import NamedTuple

from memory_node.perception.localization.resolver import PoseResolver

MIN_STEP = 120.0
_PLAUSIBLE_FROM = 1_577_836_800.0  # 2020. A clock without a battery starts years before.
_YEAR = 365 * 86_400.0
_WINDOW = 0.5  # Seconds over which a velocity is measured
_SETTLE = 1.0
_MIN_SPEED = 0.1
_MAX_MISS = 0.5


class _Motion(NamedTuple):
    frame: tuple[str, str]
    position: tuple[float, float]
    velocity: tuple[float, float]


def leaves_the_past(before: float, after: float) -> bool:
    """Tell whether time leapt from a year in which no recording was made to the present."""
    return 0 < before < _PLAUSIBLE_FROM <= after and after - before > _YEAR


class Gap:
    """A long time without a message. It took no time if the robot drove straight through it."""

    def __init__(self, before: float, after: float, poses: PoseResolver) -> None:
        self.before, self.after = before, after
        self.due = after + _WINDOW + _SETTLE
        self._motion = _motion(poses, before - _WINDOW)

    def took_no_time(self, poses: PoseResolver) -> bool:
        """Tell, once it is `due`, whether the robot went on from one place at one pace."""
        first, second = self._motion, _motion(poses, self.after + _WINDOW / 2)
        if not (first and second) or first.frame != second.frame:
            return False
        speed = math.hypot(*first.velocity)
        same_pace = speed >= _MIN_SPEED and math.dist(first.velocity, second.velocity) < speed / 2
        reach = _MAX_MISS + 2 * _WINDOW * speed
        return same_pace and math.dist(first.position, second.position) < reach


def _motion(poses: PoseResolver, time: float) -> _Motion | None:
    start, end = poses.pose(time), poses.pose(time + _WINDOW)
    if not (start and end):
        return None
    velocity = (end.x - start.x) / _WINDOW, (end.y - start.y) / _WINDOW
    return _Motion((end.frame, end.map_id), (start.x, start.y), velocity)
