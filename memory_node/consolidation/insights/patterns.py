"""A pattern as a choice of cases, and which patterns are more than chance or one bad day."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from memory_node.arrays import Mask
from memory_node.consolidation.cycle import Sliced
from memory_node.geometry import Geo, Pose

BURST = 150.0  # Seconds within which a repeat is the same occasion
MIN_HITS = 4
_MIN_ODDS_RATIO = 3
_FALSE_ALARMS = 0.01  # The chance that a cycle on random data states anything at all
_CONFIRMED = math.log(0.01)
_UNEXPLAINED = math.log(0.001)
_MIN_SPREAD = 600
_MIN_RATE = 0.1
_MIN_SHARE = 0.2
_MIN_DAYS = 3
_ENOUGH_TO_REFUTE = 8
# Of two that fit about as well, prefer the one that a person would say.
_PLAINNESS = {'spot': 0.6, 'after': 0.95}


class Split(NamedTuple):
    """`hits` of `size` where a condition holds, and `other_hits` of `others` where it does not."""

    hits: int
    size: int
    other_hits: int
    others: int

    @property
    def is_marked(self) -> bool:
        """Whether the odds of a hit are several times higher where it holds."""
        odds = self.hits * (self.others - self.other_hits)
        return odds > 0 and odds >= _MIN_ODDS_RATIO * self.other_hits * (self.size - self.hits)

    def log_chance(self) -> float:
        """Return the log of the p-value of Fisher's exact test, one-sided."""
        hits, count = self.hits, self.size
        total, marked = count + self.others, hits + self.other_hits
        if hits * total <= count * marked:
            return 0.0
        first = _choose(marked, hits) + _choose(total - marked, count - hits)
        tail = term = 1.0
        for k in range(hits, min(count, marked)):
            term *= (marked - k) * (count - k) / ((k + 1) * (total - marked - count + k + 1))
            tail += term
            if term < 1e-12 * tail:
                break
        return min(0.0, first - _choose(total, count) + math.log(tail))


class Case(NamedTuple):
    """One occurrence. `hit` marks a failure among attempts, or the event among all that happened.

    A case without an id stands for `weight` actions that only the tallies still know of.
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


class CaseTable:
    """Cases, and their fields as arrays."""

    def __init__(self, ns: str, cases: list[Case]) -> None:
        self.ns, self.cases = ns, cases
        self.hit = np.array([case.hit for case in cases], np.bool_)
        self.hour = np.array([case.hour for case in cases], np.int64)
        self.day = np.array([case.day for case in cases], np.int64)
        self.time = np.array([case.time for case in cases], np.float64)
        self.weight = np.array([case.weight for case in cases], np.int64)
        self.independent = self.weight * ~np.array([case.repeat for case in cases], np.bool_)

    def where(self, holds: Callable[[Case], object]) -> Mask:
        """Return the cases that something holds for."""
        return np.array([bool(holds(case)) for case in self.cases], np.bool_)

    def split(self, inside: Mask, among: Mask, *, repeats: bool = False) -> Split:
        """Count the hits inside and outside, among some cases."""
        weight = self.weight if repeats else self.independent
        cells = np.bincount((2 * inside + self.hit)[among], weight[among], 4).astype(np.int64)
        other_misses, other_hits, misses, hits = cells.tolist()
        return Split(hits, hits + misses, other_hits, other_hits + other_misses)


class Population(NamedTuple):
    """The cases of one subject or event, which patterns are about. `key` starts their keys."""

    table: CaseTable
    among: Mask
    key: str
    name: str
    subject: str
    of_outcomes: bool


@dataclass(eq=False)
class Pattern:
    """The claim that hits are more common under a condition than in the rest of a population.

    Attributes:
        condition: The rest of its key.
        phrase: The condition in words.
        tallied: Its numbers come from the tallies, and so do not depend on eviction.
        kin: Gives the conditions that would say much the same.
    """

    population: Population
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
        return f'{self.population.key}|{self.condition}'

    def related_keys(self) -> list[str]:
        """Return its own key, and those of its kin."""
        return [self.key, *(f'{self.population.key}|{condition}' for condition in self.kin())]


class Gate:
    """Tests patterns, and corrects for how many there were (Bonferroni).

    Attributes:
        refuted: The standing keys that the episodes now speak against, or that another covers.
    """

    def __init__(self, standing: Iterable[str]) -> None:
        self._standing = set(standing)
        self._promising: list[Pattern] = []
        self.tried = 0
        self.refuted: set[str] = set()

    def test(self, pattern: Pattern) -> None:
        """Keep a pattern if it may pass once all are tried."""
        self.tried += 1
        split = pattern.population.table.split(pattern.inside, pattern.among)
        if split.hits >= MIN_HITS and split.is_marked:
            pattern.log_chance = split.log_chance()
            if pattern.log_chance <= self._bar():
                self._promising.append(pattern)
        elif split.size >= _ENOUGH_TO_REFUTE and not split.is_marked:
            self.refuted |= self._standing & {pattern.key}

    def passed(self, undone: Iterable[Pattern] = ()) -> Sliced[list[Pattern]]:
        """Return those that pass, the strongest first. `undone` ones cover others, unstated."""
        covered: dict[CaseTable, Mask] = {}
        for pattern in undone:
            _cover(covered, pattern)
        passed = []
        ranked = sorted(self.significant(), key=lambda p: p.log_chance * _PLAINNESS.get(p.by, 1))
        for at, pattern in enumerate(ranked):
            if at % 10 == 0:
                yield
            table = pattern.population.table
            if table in covered:
                rest = table.split(pattern.inside, pattern.among & ~covered[table])
                if not rest.is_marked or rest.log_chance() > min(_UNEXPLAINED, self._bar()):
                    self.refuted.add(pattern.key)
                    continue
            lasting = pattern.tallied and pattern.key in self._standing
            if _is_dense(pattern) and _is_spread(pattern, lasting=lasting):
                passed.append(pattern)
                _cover(covered, pattern)
        return passed

    def significant(self) -> list[Pattern]:
        """Return those that chance does not explain."""
        return [pattern for pattern in self._promising if pattern.log_chance <= self._bar()]

    def _bar(self) -> float:
        return math.log(_FALSE_ALARMS / max(1, self.tried))


def _cover(covered: dict[CaseTable, Mask], pattern: Pattern) -> None:
    table = pattern.population.table
    cases = pattern.inside & pattern.among
    covered[table] = covered[table] | cases if table in covered else cases


def _is_dense(pattern: Pattern) -> bool:
    split = pattern.population.table.split(pattern.inside, pattern.among)
    if pattern.population.of_outcomes:
        return split.hits >= _MIN_RATE * split.size
    return split.hits >= _MIN_SHARE * (split.hits + split.other_hits)


def _is_spread(pattern: Pattern, *, lasting: bool) -> bool:
    """Tell whether the evidence is more than one spell. A `lasting` one may have lost its own."""
    table = pattern.population.table
    inside = pattern.inside & pattern.among
    seen = inside & (table.day >= 0)
    if lasting and (inside & ~seen & table.hit).any():
        return True
    hits = seen & table.hit & (table.independent > 0)
    if hits.sum() < MIN_HITS or np.ptp(table.time[hits]) < _MIN_SPREAD:
        return False
    days, counts = np.unique(table.day[hits], return_counts=True)
    if pattern.by == 'hour' and not pattern.population.of_outcomes and len(days) < _MIN_DAYS:
        return False
    if len(np.unique(table.day[seen])) < _MIN_DAYS:
        return True
    # With days to compare, one outage is no pattern: it must hold without its worst day.
    worst = inside & (table.day == days[counts.argmax()])
    rest = table.split(pattern.inside, pattern.among & ~worst)
    return rest.is_marked and rest.log_chance() <= _CONFIRMED


def _choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
