"""How far an episode can be trusted. Recalling it changes nothing here.

If it did, a planner that polls would come to trust its own stale belief.
"""

import math
from bisect import bisect
from functools import lru_cache

_ONE_REPORT = 0.7
_CONTRADICTED = 0.5
_LABELS, _FROM = ('uncertain', 'low', 'medium', 'high'), (0.3, 0.55, 0.85)
_FADED = 0.05


@lru_cache(maxsize=256)
def reliability(confidence: float, corroborations: int, contradictions: int) -> float:
    """Return a share from 0 to 1. Repeats are not independent, so each counts for less."""
    witnesses = 1 + math.log2(1 + corroborations)
    believed = 1 - (1 - _ONE_REPORT * confidence) ** witnesses
    return float(believed * _CONTRADICTED ** math.log2(1 + contradictions))


def label(salience: float, reliable: float) -> str:
    """Put both axes in a word: that of the reliability, one step lower once it has faded."""
    return _LABELS[max(bisect(_FROM, reliable) - (salience < _FADED), 0)]
