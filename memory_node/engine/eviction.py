"""Which episodes go when the budget is full."""

import numpy as np

from memory_node.dynamics.activation import Floats
from memory_node.index.arrays import Mask, Slots, best
from memory_node.knowledge import strength
from memory_node.knowledge.ground import Ground

_FRESH_SHARE = 0.1
_LARGE = 20
_AS_WEAK = 0.05
_WEAK_SHARE = 0.2
_BLOCK = 16  # The records of about so many slots share a page.


def first_to_go(ground: Ground, busy: Mask, most: int) -> Slots:
    """Return up to `most` slots in the order to evict them, none of them `busy` or protected."""
    columns, policy = ground.views.columns, ground.config.eviction
    if policy == 'none':
        return np.zeros(0, np.intp)
    slots = np.flatnonzero(columns['alive'] & ~busy & ~strength.protected(ground))
    seen = columns['last_seen'].take(slots)
    merit = seen
    if policy == 'weakest' and len(slots):
        merit = strength.of(ground, slots, strength.fixes(ground))
        # However strong the old ones are, what has just happened can still be asked about.
        merit = merit + (seen > np.quantile(seen, 1 - _FRESH_SHARE))
        if len(slots) > _LARGE * most:
            return _side_by_side(slots, merit, most)
    if len(slots) > most:
        weak = merit <= merit[best(-merit, most)[-1]]
        slots, merit, seen = slots[weak], merit[weak], seen[weak]
    chosen: Slots = slots[np.lexsort((columns['seq'].take(slots), seen, merit))[:most]]
    return chosen


def _side_by_side(slots: Slots, merit: Floats, most: int) -> Slots:
    """Choose, among those that are about as weak as the weakest, the ones that share pages.

    Flash wears by the page. Scattered slots would each cost some, now and when they are refilled.
    """
    weakest, weak = np.quantile(merit, (most / len(merit), _WEAK_SHARE))
    pool = merit <= min(weakest + _AS_WEAK, weak)
    slots, merit = slots[pool], merit[pool]
    blocks = slots // _BLOCK
    crowd = np.bincount(blocks)
    mean = np.bincount(blocks, merit) / np.maximum(crowd, 1)
    chosen: Slots = slots[np.lexsort((slots, mean[blocks], -crowd[blocks]))[:most]]
    return chosen
