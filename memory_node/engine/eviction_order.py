"""Which episodes go first when the budget is full."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask, Slots, best
from memory_node.episode import INCIDENT_IMPORTANCE, OBJECT
from memory_node.index import filtering, strength
from memory_node.index.index import IndexAt
from memory_node.objects.tracked import PRESENT
from memory_node.places import KIND as PLACE
from memory_node.retention import Floats

_FRESH_SHARE = 0.1
_INCIDENTS_SHARE, _OBJECTS_SHARE = 0.5, 0.25
_LARGE = 20
# As weak as the weakest: within this of them and in the weakest share; or within the ratio
_AS_WEAK, _WEAK_SHARE, _WEAK_RATIO = 0.05, 0.2, 1.25
_BLOCK = 64  # The records of so many slots share a few pages.
_LISTED_SHARE = 1 / 64
_WEIGHED_AT_ONCE = 2**14  # Each takes a dozen temporary arrays.


class _Shortlist(NamedTuple):
    """Slots in the order to evict them, with what each held and was worth when it was listed."""

    slots: Slots
    changes: NDArray[np.int64]
    numbers: NDArray[np.int64]
    merits: Floats
    fixes: Mask

    def at(self, which: slice | Slots) -> '_Shortlist':
        return _Shortlist(*(array[which] for array in self))  # type: ignore[arg-type]


class EvictionOrder:
    """Weighs the whole store only once for each share of it that goes.

    So the cost of evicting an episode does not grow with the store. One that has changed or
    grown stronger since it was listed stays.
    """

    def __init__(self) -> None:
        self._listed: _Shortlist | None = None
        self._policy = ''

    def take(self, at: IndexAt, busy: list[int], size: int, most: int) -> tuple[Slots, set[int]]:
        """Choose about `size` bytes in up to `most` slots, none protected or with a `busy` number.

        Returns them, and those of them that are fixes: see `strength.fixes`.
        """
        listed = self._listed if at.config.eviction == self._policy else None
        due = np.zeros(0, np.intp)
        while listed and len(listed.slots) >= most and not len(due):
            due = np.flatnonzero(_still_due(at, listed.at(slice(most)), busy))
            listed = listed if len(due) else listed.at(slice(most, None))
        if not (listed and len(due)):
            listed, self._policy = _survey(at, busy, most), at.config.eviction
            due = np.arange(min(most, len(listed.slots)))
        due = due[: enough(at, listed.slots[due], size)]
        rest = listed.at(slice(due.max(initial=-1) + 1, None))
        self._listed = rest if len(listed.slots) > most else None  # A small store is weighed anew.
        chosen = listed.at(due)
        return chosen.slots, set(chosen.slots[chosen.fixes].tolist())


def first_to_go(at: IndexAt, busy: Mask, most: int, share: float = 0.0) -> Slots:
    """Return up to `most` slots in the order to evict them, none of them `busy` or protected.

    Of a large store it returns a `share`, if that is more.
    """
    columns, policy = at.index.columns, at.config.eviction
    if policy == 'none':
        return np.zeros(0, np.intp)
    slots = np.flatnonzero(columns['alive'] & ~busy & ~filtering.having(at.index, 'protected'))
    count = max(most, int(share * len(slots)))
    if policy == 'oldest' or not len(slots):
        return _lowest(at, slots, _merits(at, slots, None), count)
    fixes = strength.fixes(at)
    merit = _merits(at, slots, fixes)
    spared = _fresh(at, slots) | _lasting(at, slots, merit, fixes)
    if len(slots) > _LARGE * most and np.count_nonzero(~spared) > most:
        return _side_by_side(slots, merit, spared, count)
    return _lowest(at, slots, merit + spared, most)


def enough(at: IndexAt, slots: Slots, size: int) -> int:
    """Return how many of some slots, from the first, hold about `size` bytes."""
    return int(np.searchsorted(np.cumsum(at.index.columns['size'].take(slots)), size)) + 1


def _survey(at: IndexAt, busy: list[int], most: int) -> _Shortlist:
    columns = at.index.columns
    slots = first_to_go(at, np.isin(columns['number'], busy), most, _LISTED_SHARE)
    fixes = np.zeros(columns.slots, np.bool_)
    if columns.code('succeeded') in columns['outcome'].take(slots):
        fixes = strength.fixes(at)
    changes, numbers = columns['change'].take(slots), columns['number'].take(slots)
    return _Shortlist(slots, changes, numbers, _merits(at, slots, fixes), fixes.take(slots))


def _still_due(at: IndexAt, some: _Shortlist, busy: list[int]) -> Mask:
    columns = at.index.columns
    due: Mask = columns['number'].take(some.slots) == some.numbers
    due &= (columns['change'].take(some.slots) == some.changes) & ~np.isin(some.numbers, busy)
    slots = some.slots[due]
    weak = _merits(at, slots, None) <= some.merits[due] + _AS_WEAK
    # A report or a place is protected again if the one that replaced it has been forgotten.
    if columns['state'].take(slots).any() or columns.code(PLACE) in columns['kind'].take(slots):
        weak &= ~filtering.having(at.index, 'protected').take(slots)
    due[due] = weak
    return due


def _merits(at: IndexAt, slots: Slots, fixes: Mask | None) -> Floats:
    if at.config.eviction == 'oldest':
        return at.index.columns['last_seen'].take(slots)
    merits = np.empty(len(slots))
    for start in range(0, len(slots), _WEIGHED_AT_ONCE):
        some = slice(start, start + _WEIGHED_AT_ONCE)
        merits[some] = strength.strengths(at, slots[some], fixes)
    return merits


def _lowest(at: IndexAt, slots: Slots, merit: Floats, count: int) -> Slots:
    """Return the slots of least merit; of equals, the oldest."""
    if len(slots) > count:
        weak = merit <= merit[best(-merit, count)[-1]]
        slots, merit = slots[weak], merit[weak]
    ages = (at.index.columns[name].take(slots) for name in ('seq', 'last_seen'))
    chosen: Slots = slots[np.lexsort((*ages, merit))[:count]]
    return chosen


def _fresh(at: IndexAt, slots: Slots) -> Mask:
    """Mark the newest. However strong the old ones are, these can still be asked about."""
    seen = at.index.columns['last_seen'].take(slots)
    fresh: Mask = seen > np.quantile(seen, 1 - _FRESH_SHARE)
    return fresh


def _lasting(at: IndexAt, slots: Slots, merit: Floats, fixes: Mask) -> Mask:
    """Mark the incidents and the present objects, which matter however old they are.

    Only the strongest of each within a share of the store count, so a flood crowds out no others.
    """
    columns = at.index.columns
    incidents = columns['importance'] >= np.float32(INCIDENT_IMPORTANCE)
    incidents |= columns.any_of('outcome', ('failed',)) | fixes
    objects = columns.any_of('kind', (OBJECT,)) & columns.any_of('state', (PRESENT,))
    sizes, marked = columns['size'].take(slots), np.zeros(len(slots), np.bool_)
    for mask, share in ((incidents, _INCIDENTS_SHARE), (objects, _OBJECTS_SHARE)):
        some = np.flatnonzero(mask.take(slots))
        some = some[np.argsort(-merit[some])]
        marked[some[np.cumsum(sizes[some]) <= share * sizes.sum()]] = True
    return marked


def _side_by_side(slots: Slots, merit: Floats, spared: Mask, count: int) -> Slots:
    """Choose, among those that are about as weak as the weakest, the ones that share pages.

    Flash wears by the page. Scattered slots would each cost some, now and when they are refilled.
    """
    shares = count / len(merit), _WEAK_SHARE
    weakest, weak = np.quantile(merit + spared, shares, overwrite_input=True)
    pool = (merit <= max(min(weakest + _AS_WEAK, weak), _WEAK_RATIO * weakest)) & ~spared
    slots, merit = slots[pool], merit[pool]
    blocks = slots // _BLOCK
    crowd = np.bincount(blocks)
    mean = np.bincount(blocks, merit) / np.maximum(crowd, 1)
    quarters = crowd * 4 // (_BLOCK + 1)  # One that stays does not save a block of older ones.
    ranked = np.lexsort((mean, -quarters))
    is_needed = np.zeros(len(crowd), np.bool_)
    is_needed[ranked[: np.searchsorted(np.cumsum(crowd[ranked]), count) + 1]] = True
    can_wait = merit >= weakest - _AS_WEAK
    some = np.flatnonzero(is_needed.take(blocks) | ~can_wait)
    rank = np.argsort(ranked).take(blocks[some])
    chosen: Slots = slots[some[np.lexsort((rank, can_wait[some]))[:count]]]
    return chosen
