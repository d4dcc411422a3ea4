"""The formulas by which an episode's strength and reliability change with time and use."""

import math
from bisect import bisect
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
DAY = 86_400.0
NEWEST_KEPT = 2  # How many of an episode's uses keep their times
DECAY = 0.5  # ACT-R's d
# Stability beside that of a note
STABILITY = {
    'observation': 0.3,
    'action': 2.0,
    'change': 2.0,
    'object': 8.0,
    'summary': 8.0,
    'insight': 25.0,
    'procedure': 50.0,
}
_SPACED = 3600.0
_FAILURE = 3.0
MU1, MU2, ALPHA = 0.15, 0.005, 0.08  # Per day
_ORDER_SECONDS = 120.0
_AGAINST_ORDER = 0.8
_PASSED_ON = 0.6  # To the next but one
_MAX_STRENGTH = 4.0
_ONE_REPORT = 0.7
_CONTRADICTED = 0.5
_LABELS, _FROM = ('uncertain', 'low', 'medium', 'high'), (0.3, 0.55, 0.85)
_FADED = 0.05
LABELLING = _LABELS, _FROM, _FADED  # For the kernel that does as `confidence_label` does


def base_level(
    newest: Floats, first: Floats, uses: Floats, decay: float = DECAY, floor: float = 1.0
) -> Floats:
    """Return ACT-R's base-level activation, `ln(sum(age ** -decay))` over each item's uses.

    This is Petrov's (2006) form, which needs the ages of only a few of them.

    Args:
        newest: One row an item, with the ages of its newest uses, newest first. Entries past
            the item's number of uses are ignored.
        first: The age of each item's first use.
        uses: How many uses each has had. Those not in `newest` count as evenly spread.
        decay: ACT-R's d.
        floor: The least age, which also absorbs a clock that ran backwards.
    """
    kept = newest.shape[1]
    ages = np.maximum(newest, floor)
    strength = np.where(np.arange(kept) < uses[:, None], ages**-decay, 0).sum(axis=1)
    near = ages[:, -1]
    far = np.maximum(first, near * (1 + 1e-6))
    mean = (far ** (1 - decay) - near ** (1 - decay)) / ((1 - decay) * (far - near))
    level: Floats = np.log(strength + np.maximum(uses - kept, 0) * mean)
    return level


def retained(age: Floats, stability: Floats) -> Floats:
    """Return the share that is left after `age`. Time that ran backwards counts as none.

    This forgetting curve is a policy, not a fit to human data.
    """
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


def traces(days: Floats) -> tuple[Floats, Floats]:
    """Return a quick trace and the slow one that it feeds, some days after they were 1 and 0.

    `dr1/dt = -mu1 r1` and `dr2/dt = alpha r1 - mu2 r2` are solved in closed form, so that nothing
    depends on how often anything runs.
    """
    elapsed = np.maximum(days, 0)
    quick = np.exp(-MU1 * elapsed)
    return quick, ALPHA * (np.exp(-MU2 * elapsed) - quick) / (MU1 - MU2)


def link_strength(fan: int, most: float = _MAX_STRENGTH) -> float:
    """Return ACT-R's `max(0, S - ln(fan))`: a source with many links passes less along each."""
    return max(0.0, most - math.log(fan))


def by_link(fan: int) -> float:
    """Return the share, from 0 to 1, that passes along one of `fan` explicit links."""
    return link_strength(fan) / _MAX_STRENGTH


def by_order(seconds: Floats, steps: NDArray[np.int_]) -> Floats:
    """Return the share that passes to what came `steps` later, or before if that is negative.

    The link is directed, after spike-timing plasticity, and is weaker when followed backwards.
    It shows precedence, not cause.
    """
    along = [(1 if n > 0 else _AGAINST_ORDER) * _PASSED_ON ** (abs(n) - 1) for n in steps.tolist()]
    shares: Floats = np.exp(seconds / -_ORDER_SECONDS) * along
    return shares


@lru_cache(maxsize=256)
def reliability(confidence: float, corroborations: int, contradictions: int) -> float:
    """Return a share from 0 to 1. Repeats are not independent, so each counts for less.

    Recalls do not count, or a planner that polls would come to trust its own stale belief.
    """
    witnesses = 1 + math.log2(1 + corroborations)
    believed = 1 - (1 - _ONE_REPORT * confidence) ** witnesses
    return float(believed * _CONTRADICTED ** math.log2(1 + contradictions))


def confidence_label(salience: float, reliable: float) -> str:
    """Name a reliability; one step lower once the episode has faded."""
    return _LABELS[max(bisect(_FROM, reliable) - int(salience < _FADED), 0)]
