"""How often and how lately each episode was recalled, with what, and what planners said of it."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import retention
from memory_node.arrays import Slots, with_room
from memory_node.retention import NEWEST_KEPT

_OF_ONE = ('summaries', 'uses', 'feedback')  # Their rows start with an episode.
_STEP = 0.125
_FORMED = 0.3  # Reached by the third recall together
_MAX_TOTAL = 2.0
_MAX_PER_EPISODE = 8
_MAX_EPISODES = 4000
_HALF_LIFE = 14 * 86_400.0
_CAPACITY = 7
_SECONDS = 300.0


class Uses:
    """By slot: the `count` of recalls, the times of the `newest`, newest first, the `practice`
    that their spacing gave, and how often it `helped` or `misled`."""

    def __init__(self) -> None:
        self.count = np.zeros(0, np.uint32)
        self.newest = np.zeros((0, NEWEST_KEPT), np.float64)
        self.practice = np.zeros(0, np.float32)
        self.helped = np.zeros(0, np.uint32)
        self.misled = np.zeros(0, np.uint32)
        self.has_feedback = False
        self.bonds = Bonds()
        self.in_mind = WorkingMemory()

    def reset(self, slot: int) -> None:
        """Start a slot's history afresh."""
        if slot >= len(self.count):
            for name in ('count', 'newest', 'practice', 'helped', 'misled'):
                setattr(self, name, with_room(getattr(self, name), slot + 1))
        if self.count[slot] or self.misled[slot]:
            self._restore([slot], np.zeros((1, 4 + NEWEST_KEPT)))

    def add(self, slot: int, when: float) -> None:
        """Count one recall."""
        gap = when - self.newest[slot, 0] if self.count[slot] else np.inf
        self.practice[slot] += retention.practice(gap)
        self.count[slot] += 1
        self.newest[slot] = [when, *self.newest[slot, :-1]]

    def judge(self, slot: int, *, helped: bool) -> None:
        """Count a planner's word that it helped, or misled."""
        (self.helped if helped else self.misled)[slot] += 1
        self.has_feedback = True

    def load(self, entries: list[dict[str, list[Any]]], numbers: NDArray[np.int64]) -> None:
        """Take in entries of the use log. `numbers` has each slot's episode."""
        rows = (row for entry in entries for name in _OF_ONE for row in entry.get(name, ()))
        found = _among(numbers, np.fromiter((row[0] for row in rows), np.int64))
        slots = dict(zip(numbers.take(found).tolist(), found.tolist(), strict=True))
        for entry in entries:
            if summaries := [row for row in entry.get('summaries', ()) if row[0] in slots]:
                table = np.array([row[1 : 5 + NEWEST_KEPT] for row in summaries], np.float64)
                self._restore([slots[row[0]] for row in summaries], table)
            for bond in entry.get('bonds', ()):
                self.bonds.put(*bond[:4])
            for number, when in entry.get('uses', ()):
                if number in slots:
                    self.add(slots[number], when)
            for when, *together in entry.get('together', ()):
                self.bonds.strengthen(together, when)
            for number, helped in entry.get('feedback', ()):
                if number in slots:
                    self.judge(slots[number], helped=helped)
        if any('bonds' in entry or 'together' in entry for entry in entries):
            self.bonds.keep_among(numbers)

    def summary(self, slot: int) -> list[Any]:
        """Return a slot's history as plain numbers."""
        judged = int(self.helped[slot]), int(self.misled[slot])
        newest = self.newest[slot].tolist()
        return [int(self.count[slot]), *newest, float(self.practice[slot]), *judged]

    def _restore(self, slots: list[int], summaries: NDArray[np.float64]) -> None:
        """Undo `summary`, for a row of each slot."""
        self.count[slots], self.newest[slots] = summaries[:, 0], summaries[:, 1 : 1 + NEWEST_KEPT]
        self.practice[slots], self.helped[slots], self.misled[slots] = summaries[:, -3:].T
        self.has_feedback |= bool(summaries[:, -2:].any())


def _among(numbers: NDArray[np.int64], wanted: NDArray[np.int64]) -> Slots:
    """Return the slots that may have one of some numbers: all that do, and few others."""
    if not len(wanted):
        return np.zeros(0, np.intp)
    marked = np.zeros(2**20, np.bool_)
    marked[wanted % len(marked)] = True
    return np.flatnonzero(marked.take(numbers & len(marked) - 1))


class Bonds:
    """Hebbian links between episodes that are recalled together. They decay, and are bounded."""

    def __init__(self) -> None:
        self._links: dict[int, dict[int, tuple[float, float]]] = {}  # The weight, and as of when

    def __bool__(self) -> bool:
        return bool(self._links)

    def strengthen(self, together: Iterable[int], now: float) -> bool:
        """Count a recall together. Returns False if all were at full weight already."""
        pairs = [
            (a, b, weight)
            for a, b in itertools.permutations(together, 2)
            if (weight := self._weight(a, b, now)) <= 1 - _STEP
        ]
        for a, b, weight in pairs:
            self.put(a, b, weight + _STEP, now)
        return bool(pairs)

    def of(self, number: int, now: float) -> dict[int, float]:
        """Return an episode's formed links, scaled to a bounded sum with their ratios kept."""
        if number not in self._links:
            return {}
        formed = {
            other: weight
            for other, (stored, when) in self._links[number].items()
            if stored >= _FORMED and (weight := _decayed(stored, now - when)) >= _FORMED
        }
        scale = min(1.0, _MAX_TOTAL / (sum(formed.values()) or 1))
        return formed if scale == 1 else {other: weight * scale for other, weight in formed.items()}

    def put(self, a: int, b: int, weight: float, when: float) -> None:
        """Set one direction of a link, dropping the weakest link or the longest unused episode."""
        links = self._links[a] = self._links.pop(a, {})
        links[b] = weight, when
        if len(links) > _MAX_PER_EPISODE:
            del links[min(links.keys() - {b}, key=lambda other: self._weight(a, other, when))]
        if len(self._links) > _MAX_EPISODES:
            del self._links[next(iter(self._links))]

    def drop(self, number: int) -> None:
        """Remove the links of an episode that is gone, and those that its partners have to it."""
        for other in self._links.pop(number, ()):
            if (links := self._links.get(other)) and links.pop(number, None) and not links:
                del self._links[other]

    def keep_among(self, numbers: NDArray[np.int64]) -> None:
        """Drop the episodes that do not have one of some numbers."""
        held = numbers.take(_among(numbers, np.fromiter(self._links, np.int64)))
        for number in self._links.keys() - set(held.tolist()):
            self.drop(number)

    def all(self) -> Iterator[tuple[int, int, float, float]]:
        """Yield the arguments of `put` that would make these links again."""
        for a, links in self._links.items():
            for b, (weight, when) in links.items():
                yield a, b, weight, when

    def _weight(self, a: int, b: int, now: float) -> float:
        weight, when = self._links.get(a, {}).get(b, (0.0, now))
        return _decayed(weight, now - when)


def _decayed(weight: float, age: float) -> float:
    return weight * math.pow(0.5, age / _HALF_LIFE) if age > 0 else weight


class WorkingMemory:
    """The numbers of the last episodes to be recalled first. It is not stored."""

    def __init__(self) -> None:
        self._held: dict[int, float] = {}

    def hold(self, number: int, now: float) -> None:
        """Bring an episode to mind, pushing out the one that has been there longest."""
        self._held.pop(number, None)
        self._held[number] = now
        if len(self._held) > _CAPACITY:
            del self._held[next(iter(self._held))]

    def items(self, now: float) -> dict[int, float]:
        """Return what is in mind, each with a weight that falls from 1 to 0."""
        weights = {n: 1 - abs(now - since) / _SECONDS for n, since in self._held.items()}
        return {number: weight for number, weight in weights.items() if weight > 0}
