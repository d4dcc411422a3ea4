"""The vectors of one space: sealed segments that are scanned where they are mapped, and a tail."""

from collections.abc import Iterator

import numpy as np

from memory_node.arrays import Mask, Scores, Slots, best
from memory_node.index import vectors
from memory_node.index.segments import Picks, Segment, Segments, gathered
from memory_node.index.vectors import BinaryIndex, Vectors
from memory_node.storage.index_files import Arrays
from memory_node.validation import Vector

_FAR = np.iinfo(np.int16).max  # The Hamming distance of a row that is left out


class SegmentedVectors:
    """Has the methods of `Vectors`. A small space is all copied to RAM, where it scans faster."""

    fan_in = 16

    def __init__(self, dimension: int, made_of: str = '') -> None:
        self.dimension = dimension
        self.made_of = made_of  # What our model read: 'text' or an attachment; '' for a caller's
        self.segments = Segments()
        self._ram = Vectors(dimension)  # The tail, and the sealed rows too unless `_is_mapped`
        self._is_mapped = False
        self._all_held: Slots | None = None

    def __len__(self) -> int:
        return len(self._ram) + self.segments.count * self._is_mapped

    def __contains__(self, slot: int) -> bool:
        return slot in self._ram or slot in self.segments

    def holds(self, slots: Slots) -> Mask:
        """See `Vectors`."""
        if not self._is_mapped:
            return self._ram.holds(slots)
        held: Mask = self.segments.owners(slots) != 0
        held[~held] = self._ram.holds(slots[~held])
        return held

    def is_known_to_hold(self, slots: Slots | None) -> bool:
        """See `Vectors`."""
        if self._is_mapped:
            return slots is not None and slots is self._all_held
        return self._ram.is_known_to_hold(slots)

    def add(self, slots: list[int], added: Vector) -> None:
        """See `Vectors`."""
        self._ram.add(slots, added)

    def remove(self, slot: int) -> None:
        """See `Vectors`."""
        self._ram.remove(slot)
        self.segments.remove(slot)
        self._all_held = None

    def vector(self, slot: int) -> Vector:
        """See `Vectors`."""
        if slot in self._ram:
            return self._ram.vector(slot)
        ((_, arrays, rows),) = self._sealed_rows(np.array([slot]))
        vector: Vector = (arrays['codes'][rows] * arrays['scale'][rows, None])[0]
        return vector

    def cosines(self, query: Vector, slots: Slots) -> Scores:
        """See `Vectors`."""
        if not self._is_mapped:
            return self._ram.cosines(query, slots)
        code, step = vectors.query_code(query)
        if 3 * len(slots) < len(self):
            cosines = self._ram.cosines(query, slots)
            for at, arrays, rows in self._sealed_rows(slots):
                dots = vectors.dots(arrays['codes'].take(rows, axis=0), code)
                cosines[at] = dots * arrays['scale'].take(rows) * step
            return cosines
        tail = self._ram.arrays()
        size = max(
            len(self.segments.owner), 1 + slots.max(initial=0), 1 + tail['slots'].max(initial=0)
        )
        by_slot = np.full(size, np.nan, np.float32)
        for one in (*self.segments.all.values(), *([Segment(tail)] if len(self._ram) else ())):
            found = vectors.dots(one.arrays['codes'], code)
            found *= one.arrays['scale']
            found *= step
            live = self.segments.live(one) if one.dead else slice(None)
            by_slot[one.slots[live]] = found[live]
        cosines = by_slot.take(slots)
        if not np.isnan(cosines).any():
            self._all_held = slots
        return cosines

    def nearest(self, query: Vector, k: int, among: Slots | None) -> tuple[Slots, Scores]:
        """See `Vectors`."""
        if not self._is_mapped:
            return self._ram.nearest(query, k, among)
        finalists = self._shortlisted(query, k, among)
        if finalists is None:
            pool = np.flatnonzero(self.segments.owner) if among is None else among
            pool = pool[self.segments.owners(pool) != 0]
            finalists = pool[best(self.cosines(query, pool), vectors.finalists(k))]
        cosines = np.empty(len(finalists), np.float32)
        for at, arrays, rows in self._sealed_rows(finalists):
            cosines[at] = arrays['codes'][rows].astype(np.float32) @ query * arrays['scale'][rows]
        newer, their_cosines = self._ram.nearest(query, k, among)
        cosines = np.concatenate((cosines, their_cosines))
        top = best(cosines, k)
        return np.concatenate((finalists, newer))[top], np.minimum(cosines[top], 1)

    def freeze(self) -> None:
        """See `Segmented`."""
        held = self._ram.arrays()
        rows = np.flatnonzero(self.segments.owners(held['slots']) == 0)
        is_large = self._is_mapped or len(self) >= vectors.SHORTLIST_FROM
        if len(rows):
            rows = rows[held['slots'].take(rows).argsort()]
            self.segments.add(Segment({name: array[rows] for name, array in held.items()}))
        if is_large:
            self._ram, self._is_mapped = Vectors(self.dimension), True

    def attach(self, saved: list[tuple[Segment, Mask]]) -> None:
        """See `Segmented`."""
        for segment, live in saved:
            self.segments.add(segment, live)
        self._is_mapped = self.segments.count >= vectors.SHORTLIST_FROM
        for segment, live in () if self._is_mapped else saved:
            self._ram.add_rows(*(segment.arrays[n][live] for n in ('slots', 'codes', 'scale')))

    def merged(self, picks: Picks, beside: list[Segment]) -> Arrays:
        """See `Segmented`. Distances by signs compare best about one mean, so that is handed on."""
        arrays = gathered(picks, 'codes', 'scale')
        larger = max(beside, key=lambda segment: len(segment.slots), default=None)
        inherits = larger is not None and 2 * len(larger.slots) > len(arrays['slots'])
        mean = larger.arrays['mean'] if larger and inherits else None
        return {**arrays, **BinaryIndex.of(arrays['codes'], arrays['scale'], mean).arrays()}

    def sealed_bytes(self) -> int:
        """See `Segmented`."""
        return len(self) * (self.dimension + self.dimension // 8 + 16)

    def _sealed_rows(self, slots: Slots) -> Iterator[tuple[Slots, Arrays, Slots]]:
        """Yield for each segment the positions of its own among some slots, and their rows."""
        owners = self.segments.owners(slots)
        for number in np.flatnonzero(np.bincount(owners)).tolist():
            if segment := self.segments.all.get(number):
                at = np.flatnonzero(owners == number)
                yield at, segment.arrays, segment.slots.searchsorted(slots[at].astype(np.int32))

    def _shortlisted(self, query: Vector, k: int, among: Slots | None) -> Slots | None:
        """Return the best sealed slots of those nearest by signs, or None if that does not pay."""
        segments, total = list(self.segments.all.values()), self.segments.count
        count = total if among is None else len(among)
        size = vectors.shortlist_size(k, count, total, self.dimension)
        if not size or not all(segment.file for segment in segments):
            return None
        allowed = self.segments.owner
        if among is not None:
            owners = self.segments.owners(among)
            allowed = np.zeros_like(self.segments.owner)
            allowed[among] = owners
        distances = []
        for one in segments:
            distances.append(BinaryIndex.over(one.arrays).distances(query, len(one.slots)))
            if one.dead or among is not None:
                distances[-1][allowed.take(one.slots) != one.number] = _FAR
        every = np.concatenate(distances)
        if among is not None and np.count_nonzero(every < _FAR) < 4 * size:
            return None
        starts = np.cumsum([0, *map(len, distances)])
        code, _ = vectors.query_code(query)

        def split(near: Slots) -> Iterator[tuple[Arrays, Slots]]:
            cuts = near.searchsorted(starts)
            for at, one in enumerate(segments):
                if cuts[at] < cuts[at + 1]:
                    yield one.arrays, near[cuts[at] : cuts[at + 1]] - starts[at]

        def scan(near: Slots) -> Scores:
            return np.concatenate([
                vectors.dots(arrays['codes'].take(rows, axis=0), code) * arrays['scale'].take(rows)
                for arrays, rows in split(near)
            ])  # fmt: skip

        top = vectors.best_of_shortlist(every, size, k, scan)
        if top is None:
            return None
        found = [arrays['slots'].take(rows) for arrays, rows in split(np.sort(top))]
        return np.concatenate(found).astype(np.intp)
