"""Fisher's exact test, and how large a difference is worth stating."""

import math
from typing import NamedTuple

_LEAST_ODDS_RATIO = 3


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
        return odds > 0 and odds >= _LEAST_ODDS_RATIO * self.other_hits * (self.size - self.hits)

    def log_chance(self) -> float:
        """Return the log of the chance of at least so many hits, if the condition did nothing."""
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


def _choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
