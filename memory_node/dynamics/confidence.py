"""How far an episode can be trusted. Recalling it changes nothing here.

If it did, a planner that polls would come to trust its own stale belief.
"""

import math

_ONE_REPORT = 0.7
_CONTRADICTED = 0.5
_LABELS = ((0.85, 'high'), (0.55, 'medium'), (0.3, 'low'), (0.0, 'uncertain'))
_FADED = 0.05


def reliability(confidence: float, corroborations: int, contradictions: int) -> float:
    """Return a share from 0 to 1. Repeats are not independent, so each counts for less."""
    witnesses = 1 + math.log2(1 + corroborations)
    believed = 1 - (1 - _ONE_REPORT * confidence) ** witnesses
    return float(believed * _CONTRADICTED ** math.log2(1 + contradictions))


def label(salience: float, reliable: float) -> str:
    """Put both axes in a word: that of the reliability, one step lower once it has faded."""
    step = next(at for at, (least, _) in enumerate(_LABELS) if reliable >= least)
    return _LABELS[min(step + (salience < _FADED), len(_LABELS) - 1)][1]
