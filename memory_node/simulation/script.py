"""The patrol's route and timeline, which every topic follows, and its ground truth.

Times are in seconds from the start; a stamp in the bag is `START` plus such a time.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from memory_node.geometry import Pose
from memory_node.simulation.world import WarehouseObject

_SPEED = 1.5
_TURN_RATE = 1.6
_RAMP = 0.4  # The seconds taken to speed up, and to slow down.


class _Motion(NamedTuple):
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


class _Route:
    """Legs of driving, turning on the spot and waiting. Adding one returns its end time."""

    def __init__(self, x: float, y: float, yaw_deg: float) -> None:
        self.duration = 0.0
        self._x, self._y, self._yaw = x, y, math.radians(yaw_deg)
        self._legs: list[_Leg] = []

    def drive(self, distance: float, speed: float = _SPEED) -> float:
        """Drive ahead or, for a negative distance, back."""
        return self._add(abs(distance) / speed + _RAMP, distance, 0.0)

    def turn(self, angle_deg: float) -> float:
        """Turn left or, for a negative angle, right."""
        angle = math.radians(angle_deg)
        return self._add(abs(angle) / _TURN_RATE + _RAMP, 0.0, angle)

    def wait(self, seconds: float) -> float:
        """Stand still."""
        return self._add(seconds, 0.0, 0.0)

    def at(self, time: float) -> _Motion:
        """Return the motion at a time in seconds from the start."""
        leg = self._legs[max(bisect_right(self._legs, time, key=lambda leg: leg.start) - 1, 0)]
        share, rate = _progress(min(max(time - leg.start, 0.0), leg.duration), leg.duration)
        pose = Pose(
            leg.x + share * leg.distance * math.cos(leg.yaw),
            leg.y + share * leg.distance * math.sin(leg.yaw),
            yaw=leg.yaw + share * leg.angle,
        )
        return _Motion(pose, rate * leg.distance, rate * leg.angle)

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


START = 1_750_000_000.0
ROUTE = _Route(5.5, 2.0, yaw_deg=180)
SETS_OFF = ROUTE.wait(1.0)
AT_BARRELS = ROUTE.drive(3.0)
ROUTE.wait(0.8)
ROUTE.turn(-90)
AT_EXTINGUISHER = ROUTE.drive(5.5)
ROUTE.wait(0.8)
ROUTE.turn(-90)
CORRIDOR_BLOCKED = ROUTE.drive(2.5)
TURNS_BACK = ROUTE.wait(2.0)
ROUTE.turn(180)
ROUTE.drive(2.5)
ROUTE.turn(90)
AT_CONE = ROUTE.drive(5.5)
PALLET_MOVED = ROUTE.wait(0.8)
ROUTE.turn(90)
AT_FORKLIFT = ROUTE.drive(9.5)
ROUTE.wait(0.8)
ROUTE.turn(90)
AT_MOVED_PALLET = ROUTE.drive(5.5)
ROUTE.wait(0.8)
ROUTE.turn(90)
CORRIDOR_CLEAR = ROUTE.drive(5.0)
FIRST_APPROACH = ROUTE.drive(4.8)
DOCKING_FAILED = ROUTE.drive(0.9, speed=0.9)
ROUTE.wait(1.0)
SECOND_APPROACH = ROUTE.drive(-0.7, speed=0.9)
DOCKED = ROUTE.drive(1.0, speed=0.4)
DURATION = ROUTE.wait(1.5)


@dataclass(frozen=True)
class KnownView:
    """An object, words that describe it, and the time at which the camera sees it best."""

    words: str
    item: WarehouseObject
    time: float


_PALLET = 'wooden pallet with cardboard boxes'
SIGHTINGS = (
    KnownView('blue barrels', WarehouseObject('barrels', 0.6, 2.0, until=TURNS_BACK), AT_BARRELS),
    KnownView('red fire extinguisher', WarehouseObject('extinguisher', 2.5, 8.55), AT_EXTINGUISHER),
    KnownView(_PALLET, WarehouseObject('pallet', 6.6, 7.5, until=PALLET_MOVED), CORRIDOR_BLOCKED),
    KnownView('orange traffic cone', WarehouseObject('cone', 2.5, 0.7), AT_CONE),
    KnownView('yellow forklift', WarehouseObject('forklift', 15.4, 2.0), AT_FORKLIFT),
    KnownView(_PALLET, WarehouseObject('pallet', 12.0, 9.5, since=PALLET_MOVED), AT_MOVED_PALLET),
    KnownView('charging station', WarehouseObject('dock', 0.1, 7.5), DOCKING_FAILED),
)


def objects_at(time: float) -> list[WarehouseObject]:
    """Return what stands in the warehouse at a time."""
    return [seen.item for seen in SIGHTINGS if seen.item.since <= time < seen.item.until]


def ticks(rate: float) -> Iterator[float]:
    """Yield the times of a sensor that runs at `rate` Hz throughout."""
    return (index / rate for index in range(int(DURATION * rate) + 1))
