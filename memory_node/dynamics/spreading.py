"""How much activation passes along a link."""

import math

_ORDER_SECONDS = 120.0
_AGAINST_ORDER = 0.6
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


def by_order(gap: float) -> float:
    """Return the share that passes to what came next, `gap` seconds later; or before, if negative.

    The link is directed, after spike-timing plasticity, and is weaker when followed backwards.
    It shows precedence, not cause.
    """
    return math.exp(-abs(gap) / _ORDER_SECONDS) * (1 if gap >= 0 else _AGAINST_ORDER)
