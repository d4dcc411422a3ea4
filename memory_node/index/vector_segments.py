"""The vectors of one space: sealed segments that are searched where they are mapped, and a tail."""

import math
from collections.abc import Iterator
from typing import NoReturn
from weakref import WeakKeyDictionary

import numkong
import numpy as np

from memory_node import kernels
from memory_node.arrays import Mask, Scores, Slots, best
from memory_node.index.segments import Picks, Segment, Segments, gathered
from memory_node.index.vector_lists import Codes, Lists, Part, clustered
from memory_node.index.vectors import Vectors, signs_pay
from memory_node.storage.index_files import Arrays, DamagedIndexError
from memory_node.validation import Vector

# A search reads a row whole if its signs put it within so many standard errors of the best. It
# ends when it has passed `_PATIENCE` times as many rows as it had when the best last changed.
_ERRORS = 2.5
_PATIENCE = 6.0
_MIN_ROWS, _MIN_ROWS_PER_ROOT = 12_000, 32  # The latter is of the square root of all the rows.
_ERRORS_FOR_ALL = 4.5  # Of the rows that are just good enough, one in 300,000 is then missed.
_FEW = 16  # Up to one in so many rows are quicker to read than to find in the lists.


class SegmentedVectors:
    """Unit vectors by slot."""

    fan_in = 16

    def __init__(self, dimension: int, made_of: str = '') -> None:
        self.dimension = dimension
        self.made_of = made_of  # What our model read: 'text' or an attachment; '' for a caller's
        self.segments = Segments()
        self._tail = Vectors(dimension)
        self._all_held: Slots | None = None
        self._parts: dict[tuple[bool, bool], WeakKeyDictionary[Segment, Part]] = {}

    def __len__(self) -> int:
        return len(self._tail) + self.segments.count

    def __contains__(self, slot: int) -> bool:
        return slot in self._tail or slot in self.segments

    def holds(self, slots: Slots) -> Mask:
        """Tell for each slot whether it has a vector."""
        if not self.segments.count:
            return self._tail.holds(slots)
        held: Mask = self.segments.owners(slots) != 0
        held[~held] = self._tail.holds(slots[~held])
        return held

    def is_known_to_hold(self, slots: Slots | None) -> bool:
        """Tell at no cost whether a scan has just shown that all these slots have a vector."""
        return slots is not None and slots is self._all_held

    def slots(self) -> Slots:
        """Return the slots that have a vector, in no order."""
        return np.concatenate((np.flatnonzero(self.segments.owner), self._tail.part().slots))

    def add(self, slots: list[int], added: Vector) -> None:
        """Add the vectors of slots that have none."""
        self._tail.add(slots, added)

    def remove(self, slot: int) -> None:
        """Drop a slot's vector, if it has one."""
        self._tail.remove(slot)
        self.segments.remove(slot)
        self._all_held = None

    def vector(self, slot: int) -> Vector:
        """Return the vector of a slot that has one."""
        ((_, codes, scale),) = self._rows(np.array([slot]))
        vector: Vector = codes[0] * scale[0]
        return vector

    def cosines(self, query: Vector, slots: Slots) -> Scores:
        """Return the cosine of each slot to a unit vector; NaN where a slot has no vector."""
        is_most = 3 * len(slots) > len(self)
        if kernels.enabled:
            cosines, query = np.empty(len(slots), np.float32), _as_floats(query)
            parts = [*self._sealed_parts(whole=is_most, lists=False), self._tail.part()]
            owners, wanted = (self.segments.owner, self._tail.row), np.ascontiguousarray(slots)
            if not kernels.compiled.cosines(parts, *owners, query, wanted, cosines):
                self._report_damage()
        else:
            cosines = self._scanned(query, slots) if is_most else self._picked(query, slots)
        if is_most and not np.isnan(cosines).any():
            self._all_held = slots
        return cosines

    def nearest(
        self, query: Vector, k: int, among: Mask | None = None, floor: float = -math.inf
    ) -> tuple[Slots, Scores]:
        """Return the `k` slots most like a unit vector, best first, with their cosines.

        Only those count that are marked in `among`, and whose cosine is at least `floor`.
        """
        least = max(_MIN_ROWS, _MIN_ROWS_PER_ROOT * math.sqrt(len(self)))
        return self._search(query, k, among, floor, (_ERRORS, least, _PATIENCE))

    def reaching(self, query: Vector, floor: float, limit: int, among: Mask | None = None) -> Slots:
        """Return the slots with at least a cosine, up to `limit`. No list is passed over."""
        return self._search(query, limit, among, floor, (_ERRORS_FOR_ALL, math.inf, 1))[0]

    def freeze(self) -> None:
        """See `Segmented`."""
        held = self._tail.arrays()
        if len(rows := held['slots'].argsort()):
            self.segments.add(Segment({name: array[rows] for name, array in held.items()}))
        self._tail = Vectors(self.dimension)

    def attach(self, saved: list[tuple[Segment, Mask]]) -> None:
        """See `Segmented`."""
        for segment, live in saved:
            self.segments.add(segment, live)

    def merged(self, picks: Picks, beside: list[Segment]) -> Arrays:
        """See `Segmented`."""
        arrays = gathered(picks, 'codes', 'scale')
        if signs_pay(len(arrays['slots']), self.dimension):
            rows = Part(0, arrays['slots'], arrays['codes'], arrays['scale'])
            arrays |= clustered(rows)._asdict()
            arrays['row_crcs'] = np.empty(len(arrays['slots']), np.uint32)
            kernels.compiled.row_crcs(arrays['codes'], arrays['row_crcs'])
        return arrays

    def sealed_bytes(self) -> int:
        """See `Segmented`."""
        return len(self) * (self.dimension + self.dimension // 7 + 20)

    def _search(
        self,
        query: Vector,
        k: int,
        among: Mask | None,
        floor: float,
        effort: tuple[float, float, float],
    ) -> tuple[Slots, Scores]:
        are_few = among is not None and _FEW * np.count_nonzero(among) < len(self)
        if are_few or not kernels.enabled:
            pool = self.slots() if among is None else np.flatnonzero(among)
            return self._nearest_of(query, k, pool, floor)
        parts = [*self._sealed_parts(whole=False, lists=True), self._tail.part(with_signs=True)]
        slots, cosines = np.empty(k, np.intp), np.empty(k, np.float32)
        owner = self.segments.owner if any(one.dead for one in self.segments.all.values()) else None
        found = kernels.compiled.nearest(
            parts, owner, among, _as_floats(query), floor, *effort, slots, cosines
        )
        if found < 0:
            self._report_damage()
        return slots[:found], cosines[:found]

    def _sealed_parts(self, *, whole: bool, lists: bool) -> list[Part]:
        """Return the segments, with their codes checked `whole` now or else as they are read."""
        if (known := self._parts.get((whole, lists))) is None:
            known = self._parts[whole, lists] = WeakKeyDictionary()
        return [
            known.get(one) or known.setdefault(one, _part(one, whole=whole, lists=lists))
            for one in self.segments.all.values()
        ]

    def _report_damage(self) -> NoReturn:
        for segment in self.segments.all.values():
            if segment.file:
                segment.file.verify()
        raise DamagedIndexError('a vector in an index file failed its CRC')

    def _nearest_of(self, query: Vector, k: int, pool: Slots, floor: float) -> tuple[Slots, Scores]:
        """Compare with every one of some slots."""
        cosines = self.cosines(query, pool)
        held = cosines == cosines
        pool, cosines = pool[held], cosines[held]
        if not kernels.enabled:  # The unrounded query removes half of the rounding error.
            pool = pool[best(cosines, k + k // 2 + 8)]
            cosines = np.empty(len(pool), np.float32)
            for at, codes, scale in self._rows(pool):
                cosines[at] = codes.astype(np.float32) @ query * scale
        top = best(cosines, k)
        top = top[cosines.take(top) >= floor]
        return pool.take(top), np.minimum(cosines.take(top), 1)

    def _picked(self, query: Vector, slots: Slots) -> Scores:
        cosines = np.full(len(slots), np.nan, np.float32)
        for at, codes, scale in self._rows(slots):
            cosines[at] = _cosines(codes, scale, query)
        return cosines

    def _scanned(self, query: Vector, slots: Slots) -> Scores:
        size = max(len(self.segments.owner), len(self._tail.row), 1 + slots.max(initial=0))
        by_slot = np.full(size, np.nan, np.float32)
        for one in self.segments.all.values():
            live = self.segments.live(one) if one.dead else slice(None)
            found = _cosines(one.arrays['codes'], one.arrays['scale'], query)
            by_slot[one.slots[live]] = found[live]
        if len(self._tail):
            tail = self._tail.part()
            by_slot[tail.slots] = _cosines(tail.codes, tail.scale, query)
        return by_slot.take(slots)

    def _rows(self, slots: Slots) -> Iterator[tuple[Slots, Codes, Scores]]:
        """Yield for each segment, and the tail: its positions among some slots, and their rows."""
        owners = self.segments.owners(slots)
        for number in np.flatnonzero(np.bincount(owners)).tolist():
            at = np.flatnonzero(owners == number)
            if one := self.segments.all.get(number):
                rows = one.slots.searchsorted(slots[at].astype(np.int32))
                codes, scale = one.arrays['codes'], one.arrays['scale']
            else:
                rows, (_, _, codes, scale, *_) = self._tail.rows(slots[at]), self._tail.part()
                at, rows = at[rows >= 0], rows[rows >= 0]
            if len(at):
                yield at, codes.take(rows, axis=0), scale.take(rows)


def _part(segment: Segment, *, whole: bool, lists: bool) -> Part:
    arrays = segment.arrays
    by_row = not whole and 'row_crcs' in arrays
    return Part(
        segment.number,
        segment.slots,
        segment.unchecked('codes') if by_row else arrays['codes'],
        arrays['scale'],
        arrays['row_crcs'] if by_row else None,
        Lists(*(arrays[n] for n in Lists._fields)) if lists and 'list_rows' in arrays else None,
    )


def _as_floats(query: Vector) -> Vector:
    return np.ascontiguousarray(query, np.float32)


def _cosines(codes: Codes, scale: Scores, query: Vector) -> Scores:
    """Compare rows with a query that is rounded to int8 too."""
    step = float(np.abs(query).max()) / 127
    products = numkong.dot(codes, np.rint(query / step).astype(np.int8))
    cosines: Scores = np.asarray(products, np.float32).reshape(-1) * scale
    cosines *= step
    return cosines
