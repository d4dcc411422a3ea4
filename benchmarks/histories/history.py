"""What the generator knows to be true, apart from what a memory is told."""

import math
import random
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from benchmarks.histories.setting import Setting
from memory_node import Geo, Pose

HOUR = 3600.0
# In local time, as a person means "today". No clock changes fall in this week.
NOW = datetime(2025, 2, 14, 15).timestamp()
MIDNIGHT = datetime(2025, 2, 14).timestamp()
START = NOW - 110 * HOUR
PLACE_EXTENT = 6.0
SPACING = 40.0
_METRES_A_DEGREE = 111_195.0
_LATITUDE, _LONGITUDE = 47.4, 8.5


@dataclass(eq=False)
class Fact:
    """An episode's `fields`, and the truth behind them.

    `names` are all that a sighting may rightly be called; a look-alike has none.
    """

    fields: dict[str, Any]
    names: tuple[str, ...] = ()
    place: str = ''
    cause: 'Fact | None' = None
    delay: float = 0.0
    id: str = ''

    @property
    def stamp(self) -> float:
        """When it happened."""
        return float(self.fields['stamp'])

    def metres_from(self, here: Pose | Geo) -> float:
        """Return the distance, or infinity between a map position and one on the Earth."""
        at = self.fields.get('target') or self.fields.get('pose') or self.fields['geo']
        return math.dist(_metres(at), _metres(here)) if type(at) is type(here) else math.inf


@dataclass
class History:
    """The facts of a setting. Places stand in a row, with open ground well to the north."""

    setting: Setting
    random: random.Random
    facts: list[Fact] = field(default_factory=list)
    traps: dict[str, str] = field(default_factory=dict)
    routes: dict[str, tuple[Fact, list[Pose], str]] = field(default_factory=dict)
    incidents: dict[str, tuple[Fact, Fact, Fact]] = field(default_factory=dict)
    busy: list[tuple[float, float]] = field(default_factory=list)

    @property
    def flies(self) -> bool:
        """Whether positions have a height, and some are known only by satellite."""
        return self.setting['moves'] == ['in the air']

    def pick(self, heading: str) -> str:
        """Return any of the setting's entries under a heading."""
        return self.random.choice(self.setting[heading])

    def moment(self, since: float = START, until: float = NOW - 30) -> float:
        """Return a time at which the robot is not in the middle of an action."""
        while True:
            stamp = round(self.random.uniform(since, until), 3)
            if not any(first <= stamp <= last for first, last in self.busy):
                return stamp

    def centre(self, place: str) -> Pose:
        """Return the middle of a place that the robot visits."""
        at = self.setting['places'].index(place)
        return Pose(at * SPACING, 0, 8 + 3 * at if self.flies else 0)

    def spot(self, place: str = '') -> dict[str, Pose | Geo]:
        """Return the field for a position well inside a place, or else well away from all."""
        between = self.random.uniform
        if place:
            at, rise = self.centre(place), between(-2, 2) * self.flies
            return {'pose': Pose(at.x + between(-2.5, 2.5), between(-2.5, 2.5), at.z + rise)}
        if self.flies and self.random.random() < 0.3:
            east = between(0, 60) / math.cos(math.radians(_LATITUDE)) / _METRES_A_DEGREE
            return {'geo': Geo(_LATITUDE + between(0, 40) / _METRES_A_DEGREE, _LONGITUDE + east)}
        return {'pose': Pose(between(0, 80), between(22, 50), between(2, 20) * self.flies)}

    def add(self, text: str, place: str = '', names: tuple[str, ...] = (), **fields: Any) -> Fact:
        """Add a fact; by default at any time, and anywhere in `place`."""
        if not {'pose', 'target'} & fields.keys():
            fields |= self.spot(place)
        fields = {'text': text, 'stamp': self.moment(), 'kind': 'observation'} | fields
        self.facts.append(Fact(fields, names, place))
        return self.facts[-1]

    def where(self, **fields: Any) -> list[Fact]:
        """Return the facts with these field values, oldest first."""
        return [one for one in self.facts if fields.items() <= one.fields.items()]

    def sightings(self, name: str) -> list[Fact]:
        """Return the true sightings of a thing, oldest first."""
        return [one for one in self.facts if name in one.names]


def _metres(at: Pose | Geo) -> tuple[float, ...]:
    if isinstance(at, Pose):
        return at.x, at.y, at.z
    narrowing = math.cos(math.radians(_LATITUDE))
    return at.latitude * _METRES_A_DEGREE, at.longitude * _METRES_A_DEGREE * narrowing
