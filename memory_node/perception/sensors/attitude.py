"""Tilt, from a summary of each quarter of a second of an IMU's readings."""

import math

from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.directions import degrees_between, mount_of, rotated
from memory_node.perception.sensors.events import (
    NORMAL,
    NOTABLE,
    SEVERE,
    Debouncer,
    bad_event,
    good_event,
)
from memory_node.perception.sensors.witnesses import Witnesses
from memory_node.transform import Point, Transform

# Tilt, in degrees and seconds
_DANGEROUS = 60.0
_INVERTED = 100.0
_TILT_ENDS_BELOW = 0.7
_TILT_HOLD = 0.45
_TILT_ENDS_AFTER = 0.95
_LEVEL = 5.0
_MOUNT_WITHIN = 30.0
_SETTLED_WITHIN = 1.0
_SETTLED_AFTER = 0.95
_SETTLES_BY = 30.0
_GYRO_SHARE = 1 / 3


class Tilt(Debouncer):
    """How far the robot leans from its attitude at the start, however the IMU is mounted.

    Gravity decides if the IMU measures it. An orientation that changes while gravity does not is
    a filter that converges, or an aircraft that banks.
    """

    def __init__(self, context: PerceptionContext, topic: str, witnesses: Witnesses) -> None:
        super().__init__(context, topic, witnesses.emit)
        self._aircraft = context.aircraft
        self._threshold = context.config.tilt_threshold_deg
        self._start = math.inf
        self._gravity_at_rest: Point | None = None
        self._up_at_rest: Point | None = None
        self._mount_at_rest: Transform | None = None
        self._steady: tuple[float, Point] | None = None
        self._up: Point = (0.0, 0.0, 0.0)

    def by_gravity(self, time: float, gravity: Point, frame: str) -> None:
        """Take a mean acceleration that is gravity alone."""
        self._start = min(self._start, time)
        self._gravity_at_rest = self._gravity_at_rest or gravity
        self._update(time, gravity, self._gravity_at_rest, frame)

    def by_orientation(self, time: float, up: Point, turned: float | None, frame: str) -> None:
        """Take the world's z axis in the IMU's frame, and the degrees that its gyro has turned."""
        self._start, before, self._up = min(self._start, time), self._up, up
        if (rest := self._up_at_rest) is None:
            self._await_settling(time, up)
            return
        if turned is not None and turned < _GYRO_SHARE * degrees_between(before, up):
            x, y, z = (r + now - then for r, now, then in zip(rest, up, before, strict=True))
            rest = self._up_at_rest = (x, y, z)  # The filter moved, and the robot did not.
        self._update(time, up, rest, frame)

    def _await_settling(self, time: float, up: Point) -> None:
        if not self._steady or degrees_between(self._steady[1], up) > _SETTLED_WITHIN:
            self._steady = time, up
        if time - self._steady[0] >= _SETTLED_AFTER or time - self._start > _SETTLES_BY:
            self._up_at_rest = up

    def _update(self, time: float, up: Point, rest: Point, frame: str) -> None:
        angle = self._angle(time, up, rest, frame)
        if angle < _INVERTED and self._aircraft.is_flying(time):
            angle = 0.0
        name = self._name_of(angle)
        if self.agrees(name):
            return
        if name == NORMAL:
            text = f'Level again: tilt of {angle:.0f}°'
            fields = good_event('tilt_ended', 'tilt', text, tilt_deg=angle)
            self.propose(time, name, fields, _TILT_ENDS_AFTER)
            return
        text, importance = f'Tilt: leaning {angle:.0f}° from level', NOTABLE
        if name == 'dangerous':
            text, importance = f'Dangerous tilt: tipped over {angle:.0f}° from level', SEVERE
        fields = bad_event('tilt', 'tilt', text, importance, tilt_deg=angle)
        self.propose(time, name, fields, _TILT_HOLD)

    def _angle(self, time: float, up: Point, rest: Point, frame: str) -> float:
        """Return the lean, less what a joint between the base and the IMU accounts for."""
        angle, at_rest = degrees_between(up, rest), self._mount_at_rest
        if at_rest is None:
            if angle < _LEVEL and time - self._start < _MOUNT_WITHIN:
                self._mount_at_rest = mount_of(self._context, frame, time)
        elif angle > _LEVEL and (mount := mount_of(self._context, frame, time)):
            return min(angle, degrees_between(rotated(mount, up), rotated(at_rest, rest)))
        return angle

    def _name_of(self, angle: float) -> str:
        dangerous = max(_DANGEROUS, self._threshold)
        if angle > dangerous * (_TILT_ENDS_BELOW if self.name == 'dangerous' else 1):
            return 'dangerous'
        if angle > self._threshold * (1 if self.name == NORMAL else _TILT_ENDS_BELOW):
            return 'tilted'
        return NORMAL
