"""Tells the robot's own body in a laser scan from what stands beside it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.geometry import Pose
from memory_node.perception.sensors.reader import motion_between

Ranges = NDArray[np.float32]
Beams = NDArray[np.bool_]

_FIRST_SCANS = 3
_FREE_AFTER_SCANS = 10
_IN_FRONT = 0.7
_LENGTH_VARIES = 0.1
_SAME_RANGE = 0.03

_STEADY_AFTER = 1.9
_CARRIED_FOR = 1.0  # Metres
_MAX_POST_WIDTH = math.radians(20)
_APART = math.radians(20)


class SelfFilter:
    """Finds the beams that end on the robot itself.

    It takes what is within `reach` in the first scans for the body, until a beam sees past it.
    Dark or shiny parts often give no return, so after that they are still known by their range.
    """

    def __init__(self, reach: float) -> None:
        self._reach = reach
        self._scans = 0
        self._ranges = np.empty(0, np.float32)  # NaN where a beam is free
        self._far_scans = np.empty(0, np.intp)

    def keep(self, ranges: Ranges) -> Beams:
        """Learn from a scan, and return which of its beams are not explained by the body."""
        known = len(self._ranges)
        if abs(len(ranges) - known) > _LENGTH_VARIES * known:
            known, self._scans = len(ranges), 0
            self._ranges = np.full(known, np.nan, np.float32)
            self._far_scans = np.zeros(known, np.intp)
        free = np.isnan(self._ranges)
        if self._scans >= _FIRST_SCANS and free.all():
            return _stretched(free, len(ranges))
        # Some scanners give a few beams more or fewer with each turn.
        own = _stretched(ranges, known)
        is_body = self._learn(own)
        return _stretched(~is_body, len(ranges))

    def adopt(self, ranges: Ranges, beams: Beams) -> None:
        """Take these beams for the body too."""
        beams = _stretched(beams, len(self._ranges))
        self._ranges[beams] = _stretched(ranges, len(beams))[beams]
        self._far_scans[beams] = 0

    def _learn(self, ranges: Ranges) -> Beams:
        body, near = self._ranges, ranges < self._reach
        if self._scans < _FIRST_SCANS:
            body[near] = np.fmin(body, ranges)[near]
            self._scans += 1
        unseen = self._far_scans >= _FREE_AFTER_SCANS
        with np.errstate(invalid='ignore'):
            is_body = np.where(unseen, abs(ranges - body) < _SAME_RANGE, ranges >= _IN_FRONT * body)
        self._far_scans[near & ~unseen] = 0
        self._far_scans += ranges >= self._reach
        seen_past = (ranges >= self._reach) & (ranges < np.inf)
        body[seen_past & (self._far_scans >= _FREE_AFTER_SCANS)] = np.nan
        return np.asarray(is_body)


class SteadyReturns:
    """Follows the near returns that keep their range, while an obstacle is reported."""

    def __init__(self, time: float, ranges: Ranges, near: Beams, pose: Pose | None) -> None:
        self._since = time
        self._pose = pose
        self._ranges = ranges
        self._beams = near.copy()

    def update(self, ranges: Ranges) -> bool:
        """Drop the beams that now end elsewhere, and tell whether any are left."""
        ranges = _stretched(ranges, len(self._ranges))
        with np.errstate(invalid='ignore'):
            self._beams &= ~(np.isfinite(ranges) & (abs(ranges - self._ranges) > _SAME_RANGE))
        return bool((self._beams & (ranges < np.inf)).any())

    def apart(self, time: float, near: Beams, step: float) -> Beams | None:
        """Return the near beams that belong to something else, once these have stood a while."""
        if time - self._since < _STEADY_AFTER:
            return None
        return near & ~_widened(_stretched(self._beams, len(near)), int(_APART / step))

    def carried(self, pose: Pose | None, within_reach: Beams, step: float) -> Beams | None:
        """Return those that have travelled with the robot and are too narrow for a wall."""
        motion = motion_between(self._pose, pose)
        if motion is None or motion[0] < _CARRIED_FOR:
            return None
        wide = ~_widened(~within_reach, int(_MAX_POST_WIDTH / step / 2))
        walls = _widened(wide, int(_MAX_POST_WIDTH / step))
        return np.asarray(_stretched(self._beams, len(walls)) & ~walls)


def _stretched(values: NDArray[Any], length: int) -> NDArray[Any]:
    """Return the values of one scan for another number of beams."""
    if len(values) == length:
        return values
    return values[np.rint(np.linspace(0, len(values) - 1, length)).astype(np.intp)]


def _widened(beams: Beams, by: int) -> Beams:
    """Return the beams with their neighbours on both sides, round the ends of the scan."""
    by = min(by, len(beams))
    counts = np.cumsum(np.pad(beams, (by + 1, by), mode='wrap'))
    return np.asarray(counts[2 * by + 1 :] > counts[: len(beams)])
