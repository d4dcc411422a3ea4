"""The rows that patterns are sought in, and a pattern as a choice of them."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from memory_node.geometry import Geo, Pose
from memory_node.index.arrays import Mask
from memory_node.sleep.insights.exact import Split

BURST = 150.0  # Seconds within which a repeat is the same occasion
LEAST_HITS = 4


class Row(NamedTuple):
    """A failure or a success; or an event, or something else that happened.

    A row without an id stands for `weight` actions that only the tallies still know of.
    """

    hit: bool
    hour: int
    id: str = ''
    time: float = np.nan
    day: int = -1
    where: Pose | Geo | None = None
    place: str = ''
    subject: str = ''
    repeat: bool = False  # A prompt retry: counted in what is said, but no evidence
    weight: int = 1
    start: float = np.nan
    traits: tuple[tuple[str, str], ...] = ()  # Attributes, and labels under the name ''
    causes: tuple[str, ...] = ()


def calendar(stamp: float) -> tuple[int, int]:
    """Return the local hour, and a number for the local day."""
    local = time.localtime(max(stamp, 0))
    return local.tm_hour, local.tm_year * 366 + local.tm_yday


class Table:
    """Rows, and their fields as arrays."""

    def __init__(self, ns: str, rows: list[Row]) -> None:
        self.ns, self.rows = ns, rows
        self.hit = np.array([row.hit for row in rows], np.bool_)
        self.hour = np.array([row.hour for row in rows], np.int64)
        self.day = np.array([row.day for row in rows], np.int64)
        self.time = np.array([row.time for row in rows], np.float64)
        self.weight = np.array([row.weight for row in rows], np.int64)
        self.independent = self.weight * ~np.array([row.repeat for row in rows], np.bool_)

    def where(self, holds: Callable[[Row], object]) -> Mask:
        """Return the rows that something holds for."""
        return np.array([bool(holds(row)) for row in self.rows], np.bool_)

    def split(self, inside: Mask, among: Mask, *, repeats: bool = False) -> Split:
        """Count the hits inside and outside, among some rows."""
        weight = self.weight if repeats else self.independent
        cells = np.bincount((2 * inside + self.hit)[among], weight[among], 4).astype(np.int64)
        other_misses, other_hits, misses, hits = cells.tolist()
        return Split(hits, hits + misses, other_hits, other_hits + other_misses)


class Topic(NamedTuple):
    """What patterns are about: some rows of a table, and the start of each pattern's key."""

    table: Table
    among: Mask
    key: str
    name: str
    subject: str
    of_outcomes: bool


@dataclass(eq=False)
class Pattern:
    """That hits are more common in some of a topic's rows.

    Attributes:
        condition: The rest of its key.
        phrase: The condition in words.
        tallied: Its numbers come from the tallies, and so do not depend on eviction.
        kin: Gives the conditions that would say much the same.
    """

    topic: Topic
    by: str
    condition: str
    phrase: str
    inside: Mask
    among: Mask
    tallied: bool = False
    centre: Pose | Geo | None = None
    extent: float | None = None
    details: Mapping[str, str] = field(default_factory=dict)
    kin: Callable[[], Iterable[str]] = tuple
    log_chance: float = 0.0

    @property
    def key(self) -> str:
        """What it is stored under."""
        return f'{self.topic.key}|{self.condition}'

    def related_keys(self) -> list[str]:
        """Return its own key, and those of its kin."""
        return [self.key, *(f'{self.topic.key}|{condition}' for condition in self.kin())]
