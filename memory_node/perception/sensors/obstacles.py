"""Scanners and range sensors into obstacles. Special ranges are read as REP 117 has them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.perception.counts import UnusableError
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.body import Body
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import NOTABLE, relief, trouble
from memory_node.perception.sensors.reader import COPY, SensorReader

_CLEAR_BEYOND = 1.3
_SEEN_TWICE = 1e-3
_CLEAR_AFTER = 0.95
_SPECKLE_WIDTH = math.radians(6)
_MOST_SPECKLE_BEAMS = 2
_INVALID = 'no valid range'
_DIRECTIONS = (
    *('ahead', 'ahead on the left', 'on the left', 'behind on the left'),
    *('behind', 'behind on the right', 'on the right', 'ahead on the right'),
)


class _ObstacleReader(SensorReader):
    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._condition = Condition(scene, topic)
        self.parts.append(self._condition)

    @property
    def _limit(self) -> float:
        near = self._condition.name != NORMAL
        return self.scene.config.obstacle_distance * (_CLEAR_BEYOND if near else 1)

    def _clear(self, time: float) -> None:
        if not self._condition.stays(NORMAL):
            fields = relief('obstacle_cleared', 'obstacle', 'Obstacle cleared')
            self._condition.suggest(time, NORMAL, fields, _CLEAR_AFTER)

    def _near(self, time: float, distance: float, least: float, where: str, **more: float) -> None:
        how_far = f'{distance:.2f} m'
        if distance < 0:
            distance = least if 0 < least < math.inf else 0.0
            how_far = f'closer than {distance:.2f} m' if distance else 'too close to measure'
        text = f'Obstacle near: {how_far} {where}'
        fields = trouble('obstacle', 'obstacle', text, NOTABLE, distance=distance, **more)
        self._condition.suggest(time, 'near', fields, _SEEN_TWICE)


class RangeReader(_ObstacleReader):
    """sensor_msgs/Range."""

    def read(self, message: Any) -> str | None:
        """Judge one range."""
        distance, least, most = float(message.range), message.min_range, message.max_range
        if distance != -math.inf and (not distance > 0 or distance < least):
            return _INVALID
        time = self.time_of(message)
        # Many drivers send their greatest range for no return.
        if distance >= self._limit or 0 < most <= distance:
            self._clear(time)
        elif not self._condition.stays('near'):
            sensor = message.header.frame_id or self.topic
            self._near(time, distance, float(least), f'from {sensor}')
        return None


class ScanReader(_ObstacleReader):
    """sensor_msgs/LaserScan."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._body = Body(scene.config.obstacle_distance * _CLEAR_BEYOND)

    def read(self, message: Any) -> str | None:
        """Look for neighbouring beams that are near, and do not end on the robot itself."""
        if self.twins and self.is_copy(message):
            return COPY
        first, step = float(message.angle_min), float(message.angle_increment)
        if not math.isfinite(first + step):
            raise UnusableError('scan angles are not finite')
        ranges = _cleaned(message)
        if np.isnan(ranges).all():
            return _INVALID
        time = self.time_of(message)
        near = self._body.beyond(ranges) & (ranges < self._limit)
        beams = _in_runs(near, 1 + min(_MOST_SPECKLE_BEAMS, int(_SPECKLE_WIDTH / (abs(step) or 1))))
        if not len(beams):
            self._clear(time)
        elif not self._condition.stays('near'):
            distance = float(ranges[beams].min())
            closest = beams[ranges[beams] == distance]
            bearing = math.remainder(first + step * int(closest[len(closest) // 2]), math.tau)
            where = _DIRECTIONS[round(bearing / math.tau * 8) % 8]
            least = float(message.range_min)
            self._near(time, distance, least, where, bearing_deg=round(math.degrees(bearing)))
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
