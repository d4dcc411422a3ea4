"""Hebbian links: episodes that are recalled together come to call each other up."""

import itertools
import math
from collections.abc import Iterable, Iterator

_STEP = 0.125
_FORMED = 0.3  # Reached by the third recall together
_MOST_TOTAL = 2.0
_MOST_PER_EPISODE = 8
_MOST_EPISODES = 4000
_HALF_LIFE = 14 * 86_400.0


class Bonds:
    """Two-way weights between the numbers of episodes. They decay on read, and are bounded."""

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
        formed = {
            other: weight
            for other, (stored, when) in self._links.get(number, {}).items()
            if stored >= _FORMED and (weight := _decayed(stored, now - when)) >= _FORMED
        }
        scale = min(1.0, _MOST_TOTAL / (sum(formed.values()) or 1))
        return formed if scale == 1 else {other: weight * scale for other, weight in formed.items()}

    def put(self, a: int, b: int, weight: float, when: float) -> None:
        """Set one direction of a link, dropping the weakest link or the longest unused episode."""
        links = self._links[a] = self._links.pop(a, {})
        links[b] = weight, when
        if len(links) > _MOST_PER_EPISODE:
            del links[min(links.keys() - {b}, key=lambda other: self._weight(a, other, when))]
        if len(self._links) > _MOST_EPISODES:
            del self._links[next(iter(self._links))]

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
