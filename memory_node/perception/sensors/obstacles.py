"""Laser scans and ranges into obstacle events. Special ranges are read as in REP 117."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import (
    DUPLICATE,
    NORMAL,
    NOTABLE,
    Debouncer,
    SensorReader,
    bad_event,
    good_event,
)
from memory_node.perception.topics import UnusableError

_CLEAR_BEYOND = 1.3
_SEEN_TWICE = 1e-3
_CLEAR_AFTER = 0.95
_SPECKLE_WIDTH = math.radians(6)
_MAX_SPECKLE_BEAMS = 2
_INVALID = 'no valid range'
_DIRECTIONS = (
    *('ahead', 'ahead on the left', 'on the left', 'behind on the left'),
    *('behind', 'behind on the right', 'on the right', 'ahead on the right'),
)

# The robot's own body in a scan
_FIRST_SCANS = 3
_FREE_AFTER_SCANS = 10
_IN_FRONT = 0.7
_LENGTH_VARIES = 0.1


class _ObstacleReader(SensorReader):
    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._condition = Debouncer(context, topic)
        self.parts.append(self._condition)

    @property
    def _limit(self) -> float:
        near = self._condition.name != NORMAL
        return self.context.config.obstacle_distance * (_CLEAR_BEYOND if near else 1)

    def _clear(self, time: float) -> None:
        if not self._condition.agrees(NORMAL):
            fields = good_event('obstacle_cleared', 'obstacle', 'Obstacle cleared')
            self._condition.propose(time, NORMAL, fields, _CLEAR_AFTER)

    def _near(
        self, time: float, distance: float, range_min: float, where: str, **more: float
    ) -> None:
        how_far = f'{distance:.2f} m'
        if distance < 0:
            distance = range_min if 0 < range_min < math.inf else 0.0
            how_far = f'closer than {distance:.2f} m' if distance else 'too close to measure'
        text = f'Obstacle near: {how_far} {where}'
        fields = bad_event('obstacle', 'obstacle', text, NOTABLE, distance=distance, **more)
        self._condition.propose(time, 'near', fields, _SEEN_TWICE)


class RangeReader(_ObstacleReader):
    """sensor_msgs/Range."""

    def read(self, message: Any) -> str | None:
        distance, range_min, range_max = float(message.range), message.min_range, message.max_range
        if distance != -math.inf and (not distance > 0 or distance < range_min):
            return _INVALID
        time = self.time_of(message)
        self.log_heard('range')
        # Many drivers send their greatest range for no return.
        if distance >= self._limit or 0 < range_max <= distance:
            self._clear(time)
        elif not self._condition.agrees('near'):
            sensor = message.header.frame_id or self.topic
            self._near(time, distance, float(range_min), f'from {sensor}')
        return None


class ScanReader(_ObstacleReader):
    """sensor_msgs/LaserScan."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._self_filter = _SelfFilter(context.config.obstacle_distance * _CLEAR_BEYOND)

    def read(self, message: Any) -> str | None:
        """Look for neighbouring beams that are near, and do not end on the robot itself."""
        if self.duplicates and self.is_duplicate(message):
            return DUPLICATE
        first, step = float(message.angle_min), float(message.angle_increment)
        if not math.isfinite(first + step):
            raise UnusableError('scan angles are not finite')
        ranges = _cleaned(message)
        if np.isnan(ranges).all():
            return _INVALID
        time = self.time_of(message)
        self.log_heard('scan')
        near = self._self_filter.keep(ranges) & (ranges < self._limit)
        beams = _in_runs(near, 1 + min(_MAX_SPECKLE_BEAMS, int(_SPECKLE_WIDTH / (abs(step) or 1))))
        if not len(beams):
            self._clear(time)
        elif not self._condition.agrees('near'):
            distance = float(ranges[beams].min())
            closest = beams[ranges[beams] == distance]
            bearing = math.remainder(first + step * int(closest[len(closest) // 2]), math.tau)
            where = _DIRECTIONS[round(bearing / math.tau * 8) % 8]
            range_min = float(message.range_min)
            self._near(time, distance, range_min, where, bearing_deg=round(math.degrees(bearing)))
        return None


def _cleaned(scan: Any) -> NDArray[np.float32]:
    """Return the ranges with NaN for all that are invalid and inf for all with no return."""
    ranges = np.array(scan.ranges, np.float32)
    ranges[((ranges <= 0) | (ranges < scan.range_min)) & (ranges != -np.inf)] = np.nan
    if scan.range_max > 0:
        ranges[ranges >= scan.range_max] = np.inf
    return ranges


def _in_runs(near: NDArray[np.bool_], length: int) -> NDArray[np.intp]:
    """Return the beams that are in runs of at least `length` near ones."""
    beams = np.flatnonzero(near)
    if len(beams) < length:
        return beams[:0]
    starts = beams[: len(beams) - length + 1]
    starts = starts[beams[length - 1 :] - starts == length - 1]
    return np.unique(starts[:, None] + np.arange(length))


class _SelfFilter:
    """Finds the beams that end on the robot itself.

    It takes what is within `reach` in the first scans for the body, until a beam sees past it.
    """

    def __init__(self, reach: float) -> None:
        self._reach = reach
        self._scans = 0
        self._ranges = np.empty(0, np.float32)  # NaN where a beam is free
        self._far_scans = np.empty(0, np.intp)

    def keep(self, ranges: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Learn from a scan, and return which of its beams are not explained by the body."""
        known = len(self._ranges)
        if abs(len(ranges) - known) > _LENGTH_VARIES * known:
            known, self._scans = len(ranges), 0
            self._ranges = np.full(known, np.nan, np.float32)
            self._far_scans = np.zeros(known, np.intp)
        if len(ranges) == known:
            self._learn(ranges)
            body = self._ranges
        else:  # Some scanners give a few beams more or fewer with each turn.
            self._learn(_stretched(ranges, known))
            body = _stretched(self._ranges, len(ranges))
        return np.asarray(np.isnan(body) | (ranges < _IN_FRONT * body))

    def _learn(self, ranges: NDArray[np.float32]) -> None:
        near = ranges < self._reach
        if self._scans < _FIRST_SCANS:  # Later scans fill in the beams that were invalid.
            blocked = near & (self._far_scans == 0)
            self._ranges[blocked] = np.fmin(self._ranges, ranges)[blocked]
            self._scans += 1
        else:
            self._far_scans[near] = 0
        self._far_scans += ranges >= self._reach
        self._ranges[self._far_scans >= _FREE_AFTER_SCANS] = np.nan


def _stretched(ranges: NDArray[np.float32], length: int) -> NDArray[np.float32]:
    return ranges[np.rint(np.linspace(0, len(ranges) - 1, length)).astype(np.intp)]
