"""How much activation passes along a link."""

import math

import numpy as np
from numpy.typing import NDArray

from memory_node.dynamics.activation import Floats

_ORDER_SECONDS = 120.0
_AGAINST_ORDER = 0.8
_PASSED_ON = 0.6  # To the next but one
_MOST_STRENGTH = 4.0


def strength(fan: int, most: float = _MOST_STRENGTH) -> float:
    """Return ACT-R's `max(0, S - ln(fan))`: a source with many links passes less along each."""
    return max(0.0, most - math.log(fan))


def received(fans: list[int], most: float = _MOST_STRENGTH) -> float:
    """Return what an item gets from sources with these fans, which share the attention equally."""
    return sum(strength(fan, most) for fan in fans) / len(fans) if fans else 0.0


def by_link(fan: int) -> float:
    """Return the share, from 0 to 1, that passes along one of `fan` explicit links."""
    return strength(fan) / _MOST_STRENGTH


def by_order(seconds: Floats, steps: NDArray[np.int_]) -> Floats:
    """Return the share that passes to what came `steps` later, or before if that is negative.

    The link is directed, after spike-timing plasticity, and is weaker when followed backwards.
    It shows precedence, not cause.
    """
    along = [(1 if n > 0 else _AGAINST_ORDER) * _PASSED_ON ** (abs(n) - 1) for n in steps.tolist()]
    shares: Floats = np.exp(seconds / -_ORDER_SECONDS) * along
    return shares
