"""Which patterns are more than chance, one bad day, or another pattern seen from the side."""

import math
from collections.abc import Generator, Iterable

import numpy as np

from memory_node.index.arrays import Mask
from memory_node.sleep.insights.table import LEAST_HITS, Pattern, Table

_FALSE_ALARMS = 0.01  # The chance that a cycle on random data states anything at all
_CONFIRMED = math.log(0.01)
_UNEXPLAINED = math.log(0.001)
_LEAST_SPREAD = 600
_LEAST_RATE = 0.1
_LEAST_SHARE = 0.2
_LEAST_DAYS = 3
_ENOUGH_TO_REFUTE = 8
# Of two that fit about as well, prefer the one that a person would say.
_PLAINNESS = {'spot': 0.6, 'after': 0.95}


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
        split = pattern.topic.table.split(pattern.inside, pattern.among)
        if split.hits >= LEAST_HITS and split.is_marked:
            pattern.log_chance = split.log_chance()
            if pattern.log_chance <= self._bar():
                self._promising.append(pattern)
        elif split.size >= _ENOUGH_TO_REFUTE and not split.is_marked:
            self.refuted |= self._standing & {pattern.key}

    def passed(self, undone: Iterable[Pattern] = ()) -> Generator[None, None, list[Pattern]]:
        """Return those that pass, the strongest first. `undone` ones cover others, unstated."""
        covered: dict[Table, Mask] = {}
        for pattern in undone:
            _cover(covered, pattern)
        passed = []
        ranked = sorted(self.significant(), key=lambda p: p.log_chance * _PLAINNESS.get(p.by, 1))
        for at, pattern in enumerate(ranked):
            if at % 10 == 0:
                yield
            table = pattern.topic.table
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


def _cover(covered: dict[Table, Mask], pattern: Pattern) -> None:
    table = pattern.topic.table
    rows = pattern.inside & pattern.among
    covered[table] = covered[table] | rows if table in covered else rows


def _is_dense(pattern: Pattern) -> bool:
    split = pattern.topic.table.split(pattern.inside, pattern.among)
    if pattern.topic.of_outcomes:
        return split.hits >= _LEAST_RATE * split.size
    return split.hits >= _LEAST_SHARE * (split.hits + split.other_hits)


def _is_spread(pattern: Pattern, *, lasting: bool) -> bool:
    """Tell whether the evidence is more than one spell. A `lasting` one may have lost its own."""
    table = pattern.topic.table
    inside = pattern.inside & pattern.among
    seen = inside & (table.day >= 0)
    if lasting and (inside & ~seen & table.hit).any():
        return True
    hits = seen & table.hit & (table.independent > 0)
    if hits.sum() < LEAST_HITS or np.ptp(table.time[hits]) < _LEAST_SPREAD:
        return False
    days, counts = np.unique(table.day[hits], return_counts=True)
    if pattern.by == 'hour' and not pattern.topic.of_outcomes and len(days) < _LEAST_DAYS:
        return False
    if len(np.unique(table.day[seen])) < _LEAST_DAYS:
        return True
    # With days to compare, one outage is no pattern: it must hold without its worst day.
    worst = inside & (table.day == days[counts.argmax()])
    rest = table.split(pattern.inside, pattern.among & ~worst)
    return rest.is_marked and rest.log_chance() <= _CONFIRMED
