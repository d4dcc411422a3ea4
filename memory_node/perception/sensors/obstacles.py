"""Laser scans and ranges into obstacle events. Special ranges are read as in REP 117."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.geometry import Pose
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.directions import STEEP, mount_of, rotated, side_of
from memory_node.perception.sensors.events import (
    NORMAL,
    NOTABLE,
    Debouncer,
    Fields,
    bad_event,
    good_event,
)
from memory_node.perception.sensors.reader import (
    DUPLICATE,
    FAULT_AFTER,
    FROZEN,
    SensorReader,
    motion_between,
)
from memory_node.perception.sensors.self_filter import Beams, Ranges, SelfFilter, SteadyReturns
from memory_node.perception.sensors.witnesses import Witnesses
from memory_node.perception.topics import UnusableError
from memory_node.transform import Transform

HEIGHT = 'measures height, not obstacles'
_CLEAR_BEYOND = 1.3
_SEEN_TWICE = 1e-3
_CLEAR_AFTER = 0.95
_SPECKLE_WIDTH = math.radians(6)
_MAX_SPECKLE_BEAMS = 2
_INVALID = 'no valid range'
_MOUNT_PERIOD = 0.45
_TF_COMES_WITHIN = 0.95
_FREEZE_PERIOD = 1.0
_NOISY_SHARE = 0.25
_MOVED, _TURNED = 1.0, 0.5


class _ObstacleReader(SensorReader):
    def __init__(self, topic: str, context: PerceptionContext, witnesses: Witnesses) -> None:
        super().__init__(topic, context, witnesses)
        self._condition = Debouncer(context, topic, witnesses.emit)
        self.parts.append(self._condition)
        self._mount: Transform | None = None
        self._mount_at = -math.inf

    @property
    def _limit(self) -> float:
        near = self._condition.name != NORMAL
        return self.context.config.obstacle_distance * (_CLEAR_BEYOND if near else 1)

    def _recent_mount(self, message: Any, time: float) -> Transform | None:
        if self._mount is None or abs(time - self._mount_at) > _MOUNT_PERIOD:
            self._mount = mount_of(self.context, message.header.frame_id, time)
            self._mount_at = time
        return self._mount

    def _clear(self, time: float) -> None:
        if not self._condition.agrees(NORMAL):
            fields = good_event('obstacle_cleared', 'obstacle', 'Obstacle cleared')
            self._condition.propose(time, NORMAL, fields, _CLEAR_AFTER)

    def _described(self, message: Any, distance: float, range_min: float, angle: float) -> Fields:
        """Return the event for a return at an angle in the sensor's plane."""
        how_far = f'{distance:.2f} m'
        if distance < 0:
            distance = range_min if 0 < range_min < math.inf else 0.0
            how_far = f'closer than {distance:.2f} m' if distance else 'too close to measure'
        side, bearing = '', None
        if mount := self._mount:
            beam = rotated(mount, (math.cos(angle), math.sin(angle), 0.0))
            side, bearing = ('above', None) if beam[2] > STEEP else side_of(beam)
        text = f'Obstacle near: {how_far} {side or f"from {message.header.frame_id or self.topic}"}'
        facts = {'distance': distance, 'direction': side, 'bearing_deg': bearing}
        return bad_event('obstacle', 'obstacle', text, NOTABLE, **facts)


class RangeReader(_ObstacleReader):
    """sensor_msgs/Range."""

    subject, noun = 'range sensor', 'Range sensor'
    _first = math.inf

    def read(self, message: Any) -> str | None:
        self.received += 1
        distance, range_min, range_max = float(message.range), message.min_range, message.max_range
        if distance != -math.inf and (not distance > 0 or distance < range_min):
            return _INVALID
        time = self.time_of(message)
        self._first, mount = min(self._first, time), self._recent_mount(message, time)
        upward = rotated(mount, (1.0, 0.0, 0.0))[2] if mount else 0.0
        # MAVROS puts the autopilot's pitch of 270°, which is down, into tf, where it is up.
        if upward < -STEEP or (upward > STEEP and '/mavros/' in self.topic):
            self._clear(time)
            return HEIGHT
        self.log_heard('range')
        # Many drivers send their greatest range for no return.
        if distance >= self._limit or 0 < range_max <= distance:
            self._clear(time)
        elif not self._condition.agrees('near'):
            awaits_tf = mount is None and time - self._first < _TF_COMES_WITHIN
            fields = self._described(message, distance, float(range_min), 0.0)
            self._condition.propose(time, 'near', fields, math.inf if awaits_tf else _SEEN_TWICE)
        return None


class ScanReader(_ObstacleReader):
    """sensor_msgs/LaserScan."""

    subject, noun = 'scanner', 'Laser scanner'

    def __init__(self, topic: str, context: PerceptionContext, witnesses: Witnesses) -> None:
        super().__init__(topic, context, witnesses)
        self._reach = context.config.obstacle_distance * _CLEAR_BEYOND
        self._self_filter = SelfFilter(self._reach)
        self._steady: SteadyReturns | None = None
        self._freeze = _Freeze(self)
        self._invalid_since = math.inf

    def read(self, message: Any) -> str | None:
        """Look for neighbouring beams that are near, and do not end on the robot itself."""
        self.received += 1
        if self.duplicates and self.is_duplicate(message):
            return DUPLICATE
        step = float(message.angle_increment)
        if not math.isfinite(float(message.angle_min) + step):
            raise UnusableError('scan angles are not finite')
        time, ranges = self.time_of(message), _cleaned(message)
        if not self._is_valid(time, ranges):
            return _INVALID
        if self._freeze.is_frozen(time, ranges):
            return 'repeats the last'
        self.log_heard('scan')
        near = self._self_filter.keep(ranges) & (ranges < self._limit)
        if near.any():
            near &= ~self._facing_down(message, time)
        beams = _in_runs(near, step)
        if not len(beams):
            self._clear(time)
            if self._condition.name == NORMAL:
                self._steady = None
        elif self._condition.name == NORMAL:
            self._propose(time, 'near', message, ranges, beams)
        elif len(others := self._others(time, ranges, near, abs(step) or 1.0)):
            name = 'near' if self._condition.name != 'near' else 'near too'
            self._propose(time, name, message, ranges, others)
        else:
            self._condition.agrees(self._condition.name)
        return None

    def _is_valid(self, time: float, ranges: Ranges) -> bool:
        if not np.isnan(ranges).all():
            self._invalid_since = math.inf
            self.faults.end('invalid', time)
            return True
        self._invalid_since = min(self._invalid_since, time)
        if time - self._invalid_since > FAULT_AFTER:
            self.faults.begin('invalid', self._invalid_since, f'gives {_INVALID}')
        return False

    def _facing_down(self, message: Any, time: float) -> Beams | np.bool_:
        """Return the beams that measure the height above the floor."""
        mount = self._recent_mount(message, time)
        if mount is None:
            return np.False_
        x, y = rotated(mount, (1.0, 0.0, 0.0))[2], rotated(mount, (0.0, 1.0, 0.0))[2]
        if math.hypot(x, y) < STEEP:
            return np.False_
        angles = message.angle_min + message.angle_increment * np.arange(len(message.ranges))
        return np.asarray(x * np.cos(angles) + y * np.sin(angles) < -STEEP)

    def _others(self, time: float, ranges: Ranges, near: Beams, step: float) -> NDArray[np.intp]:
        """Return the beams of a new obstacle beside one that stays, which may be a post."""
        steady, pose, apart = self._steady, self.context.poses.pose(time), None
        if steady is None or not steady.update(ranges):
            self._steady = SteadyReturns(time, ranges, near, pose)
        elif (carried := steady.carried(pose, ranges < self._reach, step)) is not None and (
            carried.any()
        ):
            self._self_filter.adopt(ranges, carried)
            self._steady = None
        else:
            apart = steady.apart(time, near & (ranges < self._reach / _CLEAR_BEYOND), step)
        return np.empty(0, np.intp) if apart is None else _in_runs(apart, step)

    def _propose(
        self, time: float, name: str, message: Any, ranges: Ranges, beams: NDArray[np.intp]
    ) -> None:
        distance = float(ranges[beams].min())
        closest = beams[ranges[beams] == distance]
        angle = message.angle_min + message.angle_increment * int(closest[len(closest) // 2])
        if closest[0] == 0 and closest[-1] == len(ranges) - 1:  # It spans the ends of the scan.
            angles = message.angle_min + message.angle_increment * closest
            angle = math.atan2(np.sin(angles).sum(), np.cos(angles).sum())
        fields = self._described(message, distance, float(message.range_min), float(angle))
        self._condition.propose(time, name, fields, _SEEN_TWICE)
        if self._condition.name == name:
            self._steady = None


class _Freeze:
    """Notes a scanner that repeats one scan, noise and all, while the robot moves."""

    def __init__(self, scanner: ScanReader) -> None:
        self._scanner = scanner
        self._scan = b''
        self._since = self._checked = -math.inf
        self._pose: Pose | None = None

    def is_frozen(self, time: float, ranges: Ranges) -> bool:
        """Take a scan."""
        faults, poses, scan = self._scanner.faults, self._scanner.context.poses, ranges.tobytes()
        if scan != self._scan:
            self._scan, self._since, self._checked, self._pose = scan, time, time, None
            faults.end(FROZEN, time)
        elif time - self._checked >= _FREEZE_PERIOD and FROZEN not in faults:
            self._checked, pose = time, poses.pose(time)
            self._pose = self._pose or pose
            metres, radians = motion_between(self._pose, pose) or (0.0, 0.0)
            moved = metres > _MOVED or radians > _TURNED
            if moved and time - self._since > FAULT_AFTER and _is_noisy(ranges):
                faults.begin(FROZEN, self._since, 'is frozen: it repeats one scan')
        return FROZEN in faults


def _is_noisy(ranges: Ranges) -> bool:
    """Tell a real scan from a simulated one, which in a corridor may rightly stay the same."""
    steps = np.diff(ranges[np.isfinite(ranges)])
    return bool((steps[1:] * steps[:-1] < 0).sum() > _NOISY_SHARE * len(steps))


def _cleaned(scan: Any) -> NDArray[np.float32]:
    """Return the ranges with NaN for all that are invalid and inf for all with no return."""
    ranges = np.array(scan.ranges, np.float32)
    ranges[((ranges <= 0) | (ranges < scan.range_min)) & (ranges != -np.inf)] = np.nan
    if scan.range_max > 0:
        ranges[ranges >= scan.range_max] = np.inf
    return ranges


def _in_runs(near: NDArray[np.bool_], step: float) -> NDArray[np.intp]:
    """Return the near beams that are in runs too wide for a speckle."""
    length = 1 + min(_MAX_SPECKLE_BEAMS, int(_SPECKLE_WIDTH / (abs(step) or 1)))
    beams = np.flatnonzero(near)
    if len(beams) < length:
        return beams[:0]
    starts = beams[: len(beams) - length + 1]
    starts = starts[beams[length - 1 :] - starts == length - 1]
    return np.unique(starts[:, None] + np.arange(length))
