"""The patrol's one timeline, which every stream reads, and its ground truth.

Times are in seconds from the start; a stamp in the bag is `START` plus such a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from memory_node.geometry import Pose
from memory_node.simulation.route import Route
from memory_node.simulation.world import Thing

START = 1_750_000_000.0
FRAME = 'map'

ROUTE = Route(5.5, 2.0, yaw_deg=180, frame=FRAME)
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
class Sighting:
    """A thing, words that describe it, and the time at which the camera sees it best."""

    words: str
    thing: Thing
    time: float

    @property
    def stamp(self) -> float:
        """That time as a stamp in the bag."""
        return START + self.time

    @property
    def robot(self) -> Pose:
        """Where the robot is then."""
        return ROUTE.at(self.time).pose


_PALLET = 'wooden pallet with cardboard boxes'
SIGHTINGS = (
    Sighting('blue barrels', Thing('barrels', 0.6, 2.0), AT_BARRELS),
    Sighting('red fire extinguisher', Thing('extinguisher', 2.5, 8.55), AT_EXTINGUISHER),
    Sighting(_PALLET, Thing('pallet', 6.6, 7.5, until=PALLET_MOVED), CORRIDOR_BLOCKED),
    Sighting('orange traffic cone', Thing('cone', 2.5, 0.7), AT_CONE),
    Sighting('yellow forklift', Thing('forklift', 15.4, 2.0), AT_FORKLIFT),
    Sighting(_PALLET, Thing('pallet', 12.0, 9.5, since=PALLET_MOVED), AT_MOVED_PALLET),
    Sighting('charging station', Thing('dock', 0.1, 7.5), DOCKING_FAILED),
)


class Entry(NamedTuple):
    """A message of one of the streams, and the time at which it is published."""

    time: float
    topic: str
    message: Any
    latched: bool = False


def things_at(time: float) -> list[Thing]:
    """Return what stands in the warehouse at a time."""
    return [seen.thing for seen in SIGHTINGS if seen.thing.since <= time < seen.thing.until]


def ticks(rate: float) -> Iterator[float]:
    """Yield the times of a sensor that runs at `rate` Hz throughout."""
    return (index / rate for index in range(int(DURATION * rate) + 1))
