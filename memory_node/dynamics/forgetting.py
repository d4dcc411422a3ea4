"""The forgetting curve, `exp(-t / S)`. It is a policy, not a fit to human data."""

import math

import numpy as np

from memory_node.dynamics.activation import Floats

DAY = 86_400.0
# Stability beside that of a note
BY_KIND = {'observation': 0.3, 'action': 2.0, 'summary': 8.0, 'insight': 25.0, 'procedure': 50.0}
_SPACED = 3600.0
_FAILURE = 3.0


def retention(age: Floats, stability: Floats) -> Floats:
    """Return the share that is left after `age`. Time that ran backwards counts as none."""
    left: Floats = np.exp(-np.maximum(age, 0) / stability)
    return left


def stability(
    base: Floats, importance: Floats, failed: Floats, rarity: Floats, practice: Floats
) -> Floats:
    """Return `base`, times 1/4 to 4 by importance, 3 for a failure, up to 3 by rarity, and use."""
    slowed = 16 ** (importance - 0.5) * (1 + (_FAILURE - 1) * failed) * (1 + 2 * rarity)
    total: Floats = base * slowed * (1 + practice)
    return total


def practice(gap: float) -> float:
    """Return what a use is worth `gap` seconds after the last: nothing at once, 1 if spaced."""
    return -math.expm1(-max(gap, 0) / _SPACED)
