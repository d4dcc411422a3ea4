"""A robot's motion as a list of legs: drive straight, turn on the spot, wait."""

import math
from bisect import bisect_right
from typing import NamedTuple

from memory_node.geometry import Pose

SPEED = 1.5
TURN_RATE = 1.6
_RAMP = 0.4  # The seconds taken to speed up, and to slow down.


class Motion(NamedTuple):
    """Where the robot is, and how fast it drives (m/s) and turns (rad/s)."""

    pose: Pose
    speed: float
    turn_rate: float


class _Leg(NamedTuple):
    start: float
    duration: float
    x: float
    y: float
    yaw: float
    distance: float
    angle: float


class Route:
    """Built leg by leg. Each method that adds a leg returns the time at which it ends."""

    def __init__(self, x: float, y: float, yaw_deg: float, frame: str) -> None:
        self.duration = 0.0
        self._frame = frame
        self._x, self._y, self._yaw = x, y, math.radians(yaw_deg)
        self._legs: list[_Leg] = []

    def drive(self, distance: float, speed: float = SPEED) -> float:
        """Drive ahead or, for a negative distance, back."""
        return self._add(abs(distance) / speed + _RAMP, distance, 0.0)

    def turn(self, angle_deg: float) -> float:
        """Turn left or, for a negative angle, right."""
        angle = math.radians(angle_deg)
        return self._add(abs(angle) / TURN_RATE + _RAMP, 0.0, angle)

    def wait(self, seconds: float) -> float:
        """Stand still."""
        return self._add(seconds, 0.0, 0.0)

    def at(self, time: float) -> Motion:
        """Return the motion at a time in seconds from the start."""
        leg = self._legs[max(bisect_right(self._legs, time, key=lambda leg: leg.start) - 1, 0)]
        share, rate = _progress(min(max(time - leg.start, 0.0), leg.duration), leg.duration)
        pose = Pose(
            leg.x + share * leg.distance * math.cos(leg.yaw),
            leg.y + share * leg.distance * math.sin(leg.yaw),
            yaw=leg.yaw + share * leg.angle,
            frame=self._frame,
        )
        return Motion(pose, rate * leg.distance, rate * leg.angle)

    def _add(self, duration: float, distance: float, angle: float) -> float:
        leg = _Leg(self.duration, duration, self._x, self._y, self._yaw, distance, angle)
        self._legs.append(leg)
        self._x += distance * math.cos(self._yaw)
        self._y += distance * math.sin(self._yaw)
        self._yaw += angle
        self.duration += duration
        return self.duration


def _progress(elapsed: float, duration: float) -> tuple[float, float]:
    """Return the share of a leg that is done and its rate, under a trapezoidal speed profile."""
    ramp = min(_RAMP, duration / 2)
    top = 1 / (duration - ramp)
    left = duration - elapsed
    if elapsed < ramp:
        return top * elapsed**2 / (2 * ramp), top * elapsed / ramp
    if left < ramp:
        return 1 - top * left**2 / (2 * ramp), top * left / ramp
    return top * (elapsed - ramp / 2), top
