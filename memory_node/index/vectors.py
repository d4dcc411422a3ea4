"""The vectors of one space, as int8 for a SIMD scan, and two layouts that scan faster still."""

from collections.abc import Callable
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask, Scores, Slots, best, with_room
from memory_node.storage.index_files import Arrays
from memory_node.validation import Vector

_ROWS = 2048
_HAS_BIT_COUNT = hasattr(np, 'bitwise_count')  # NumPy 2
_WORDS_AT_ONCE = 2**17  # The working set of one pass stays in the processor's cache.
# Tiles are the fastest scan while they fit in the processor's cache, but double the memory.
# Beyond that, a shortlist by signs wins.
_TILES_FROM = 2048
SHORTLIST_FROM = 30_000
_SHORTLIST_DIMENSIONS = 128
_ROWS_AT_ONCE = 512


class PackedTiles:
    """A copy of the rows in numkong's packed layout, which scans over twice as fast.

    It cannot be edited, so a tile that changes is packed again.
    """

    def __init__(self) -> None:
        self._tiles: dict[int, Any] = {}

    def changed(self, start: int, end: int) -> None:
        """Note that the rows from `start` up to `end` are no longer what was packed."""
        for tile in range(start // _ROWS, (end - 1) // _ROWS + 1):
            self._tiles.pop(tile, None)

    def dots(self, rows: NDArray[np.int8], query: NDArray[np.int8]) -> NDArray[np.float32]:
        """Return each row's dot product with a query."""
        products = np.empty(len(rows), np.float32)
        whole = len(rows) // _ROWS * _ROWS
        if whole < len(rows):  # The last rows change with every episode, so they are not packed.
            products[whole:] = np.asarray(numkong.dot(rows[whole:], query)).reshape(-1)
        for tile, start in enumerate(range(0, whole, _ROWS)):
            if tile not in self._tiles:
                self._tiles[tile] = numkong.dots_pack(rows[start : start + _ROWS], dtype='int8')
            found = numkong.dots_packed(query[None], self._tiles[tile])
            products[start : start + _ROWS] = np.asarray(found)[0]
        return products


class BinaryIndex:
    """One bit for each value: whether it is above the mean of its dimension.

    Real embeddings share a large common part; against zero, many bits would never differ.
    """

    def __init__(self, mean: Vector) -> None:
        self._mean = mean
        self._words = -(-len(mean) // 64)
        self._codes = self._empty(0)

    @classmethod
    def of(cls, codes: NDArray[np.int8], scale: Scores, mean: Vector | None) -> 'BinaryIndex':
        """Take the signs of quantised rows, by default about the mean of a sample of them."""
        if mean is None:
            sample = slice(None, None, max(1, len(codes) // _ROWS_AT_ONCE))
            mean = (codes[sample] * scale[sample, None]).mean(axis=0)
        signs = cls(mean)
        signs._codes = signs._empty(len(codes))
        for at in range(0, len(codes), _ROWS_AT_ONCE):
            rows = slice(at, at + _ROWS_AT_ONCE)
            signs.put(at, codes[rows] * scale[rows, None])
        return signs

    @classmethod
    def over(cls, arrays: Arrays) -> 'BinaryIndex':
        """Undo `arrays`, without a copy."""
        signs = cls(arrays['mean'])
        signs._codes = arrays['signs'] if 'signs' in arrays else arrays['signs_by_word'].T
        return signs

    def arrays(self) -> Arrays:
        """Return the mean, and the codes in the order that they have in memory."""
        codes = {'signs_by_word': self._codes.T} if _HAS_BIT_COUNT else {'signs': self._codes}
        return {'mean': self._mean, **codes}

    def put(self, row: int, vectors: Vector) -> None:
        """Set the codes of rows from `row` on."""
        end = row + len(vectors)
        if end > len(self._codes):
            longer = self._empty(max(end, 2 * len(self._codes)))
            longer[: len(self._codes)] = self._codes
            self._codes = longer
        self._codes[row:end] = self._encode(vectors)

    def move(self, source: int, to: int) -> None:
        """Copy one row's code over another's."""
        self._codes[to] = self._codes[source]

    def distances(self, query: Vector, rows: int) -> NDArray[np.uint16]:
        """Return the Hamming distance from a query to each of the first `rows` rows."""
        code = self._encode(query[None])
        if not _HAS_BIT_COUNT:
            codes = np.ascontiguousarray(self._codes[:rows])
            found = numkong.hamming(codes.view(np.uint8), code[0].view(np.uint8), dtype='uint1')
            return np.asarray(found).astype(np.uint16)
        distances = np.empty(rows, np.uint16)
        step = _WORDS_AT_ONCE // self._words
        for at in range(0, rows, step):
            differing = self._codes[at : min(at + step, rows)].T ^ code.T
            counts = np.bitwise_count(differing)
            np.add.reduce(counts, axis=0, dtype=np.uint16, out=distances[at : at + step])
        return distances

    def _empty(self, rows: int) -> NDArray[np.uint64]:
        # NumPy is fastest over one word of every row at a time, numkong over whole rows.
        return np.zeros((rows, self._words), np.uint64, order='F' if _HAS_BIT_COUNT else 'C')

    def _encode(self, vectors: Vector) -> NDArray[np.uint64]:
        bits = np.zeros((len(vectors), self._words * 64), np.bool_)
        np.greater(vectors, self._mean, out=bits[:, : len(self._mean)])
        return np.packbits(bits, axis=1).view(np.uint64)


class Vectors:
    """Unit vectors by slot. Rows stay packed, so that a scan reads no gaps."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self._count = 0
        self._codes = np.zeros((0, dimension), np.int8)
        self._scale = np.zeros(0, np.float32)
        self._slot = np.zeros(0, np.int32)  # By row
        self._row = np.zeros(0, np.int32)  # By slot, plus one: zero is no vector
        self._tiles = PackedTiles()
        self._signs: BinaryIndex | None = None
        self._added_since_signs = 0
        self._all_in_order: Slots | None = None  # Slots known to be those of the rows

    def __len__(self) -> int:
        return self._count

    def __contains__(self, slot: int) -> bool:
        return slot < len(self._row) and bool(self._row[slot])

    def holds(self, slots: Slots) -> Mask:
        """Tell for each slot whether it has a vector."""
        return self._rows(slots) >= 0

    def is_known_to_hold(self, slots: Slots | None) -> bool:
        """Tell at no cost whether a scan has just shown that all these slots have a vector."""
        return slots is not None and slots is self._all_in_order

    def add(self, slots: list[int], vectors: Vector) -> None:
        """Add the vectors of slots that have none."""
        start = self._count
        self.add_rows(slots, *_quantise(vectors))
        if self._signs:
            self._signs.put(start, vectors)

    def arrays(self) -> Arrays:
        """Return the `slots`, `codes` and `scale` of the rows, without a copy."""
        held: Arrays = {'slots': self._slot, 'codes': self._codes, 'scale': self._scale}
        return {name: array[: self._count] for name, array in held.items()}

    def add_rows(self, slots: Any, codes: NDArray[np.int8], scale: Scores) -> None:
        """Add rows as `arrays` gives them, before any search."""
        start, end = self._count, self._count + len(slots)
        self._codes = with_room(self._codes, end)
        self._scale = with_room(self._scale, end)
        self._slot = with_room(self._slot, end)
        self._row = with_room(self._row, max(slots, default=0) + 1)
        self._codes[start:end], self._scale[start:end] = codes, scale
        self._slot[start:end] = slots
        self._row[slots] = np.arange(start + 1, end + 1)
        self._count, self._all_in_order = end, None
        self._added_since_signs += len(slots)
        self._tiles.changed(0 if start < SHORTLIST_FROM <= end else start, end)

    def remove(self, slot: int) -> None:
        """Drop a slot's vector, if it has one, and move the last row into the gap."""
        if slot not in self:
            return
        row, last = int(self._row[slot]) - 1, self._count - 1
        for column in (self._codes, self._scale, self._slot):
            column[row] = column[last]
        self._tiles.changed(row, row + 1)
        self._tiles.changed(last, last + 1)
        if self._signs:
            self._signs.move(last, row)
        self._row[self._slot[row]] = row + 1
        self._row[slot] = 0
        self._count, self._all_in_order = last, None

    def vector(self, slot: int) -> Vector:
        """Return the vector of a slot that has one."""
        vector: Vector = self._restored(self._row[slot : slot + 1] - 1)[0]
        return vector

    def cosines(self, query: Vector, slots: Slots) -> Scores:
        """Return the cosine of each slot to a unit vector; NaN where a slot has no vector."""
        if not self._count or not len(slots):
            return np.full(len(slots), np.nan, np.float32)
        if self.is_known_to_hold(slots):
            return self._scan(query, None)
        rows = self._rows(slots)
        if len(rows) == self._count and (rows == np.arange(self._count)).all():
            self._all_in_order = slots
        cosines = self._scan(query, rows)
        cosines[rows < 0] = np.nan
        return cosines

    def nearest(self, query: Vector, k: int, among: Slots | None) -> tuple[Slots, Scores]:
        """Return the `k` slots most like a unit vector, of all or `among` some, with cosines."""
        rows = None
        if among is not None:
            rows = self._rows(among)
            rows = rows[rows >= 0]
        count = self._count if rows is None else len(rows)
        if not count:
            return np.zeros(0, np.intp), np.zeros(0, np.float32)
        last = self._shortlisted(query, k, rows, count)
        if last is None:
            last = best(self._scan(query, rows), finalists(k))
            last = last if rows is None else rows[last]
        # The unrounded query removes half of the rounding error, which reorders close ties.
        cosines = self._codes.take(last, axis=0).astype(np.float32) @ query
        cosines *= self._scale.take(last)
        top = best(cosines, k)
        return self._slot.take(last[top]).astype(np.intp), np.minimum(cosines[top], 1)

    def _shortlisted(self, query: Vector, k: int, rows: Slots | None, count: int) -> Slots | None:
        """Return the best rows among those nearest by signs, or None where that does not pay."""
        size = shortlist_size(k, count, self._count, self.dimension)
        if not size:
            return None
        distances = self._fresh_signs().distances(query, self._count)
        if rows is None:
            return best_of_shortlist(distances, size, k, lambda near: self._scan(query, near))
        among = rows
        top = best_of_shortlist(distances[rows], size, k, lambda at: self._scan(query, among[at]))
        return None if top is None else rows[top]

    def _fresh_signs(self) -> BinaryIndex:
        """Return the signs, made anew once half the rows came after their mean was taken."""
        if self._signs is None or 2 * self._added_since_signs > self._count:
            held = self.arrays()
            self._signs = BinaryIndex.of(held['codes'], held['scale'], None)
            self._added_since_signs = 0
        return self._signs

    def _rows(self, slots: Slots) -> Slots:
        self._row = with_room(self._row, int(slots.max(initial=0)) + 1)
        return self._row.take(slots).astype(np.intp) - 1

    def _restored(self, rows: NDArray[Any]) -> Vector:
        restored: Vector = self._codes[rows] * self._scale[rows, None]
        return restored

    def _scan(self, query: Vector, rows: Slots | None) -> Scores:
        code, step = query_code(query)
        tiled = _TILES_FROM <= self._count < SHORTLIST_FROM
        if rows is not None and len(rows) < self._count // (5 if tiled else 2):
            cosines = dots(self._codes.take(rows, axis=0), code) * self._scale.take(rows)
        else:
            codes = self._codes[: self._count]
            cosines = self._tiles.dots(codes, code) if tiled else dots(codes, code)
            cosines *= self._scale[: self._count]
            cosines = cosines if rows is None else cosines.take(rows)
        cosines *= step
        return cosines


def shortlist_size(k: int, count: int, total: int, dimension: int) -> int:
    """Return how many of `count` rows, among a `total`, to pick by signs; 0 if it does not pay."""
    size = max(40 * k, count // 50, 400)
    worthwhile = count >= max(SHORTLIST_FROM, total // 3, 4 * size)
    return size if worthwhile and dimension >= _SHORTLIST_DIMENSIONS else 0


def best_of_shortlist(
    distances: NDArray[np.uint16], size: int, k: int, scan: Callable[[Slots], Scores]
) -> Slots | None:
    """Return the positions that `scan` scores best of the nearest by signs; None if in doubt."""
    within = np.cumsum(np.bincount(distances))
    near = np.flatnonzero(distances <= int(np.searchsorted(within, size)))
    top = near[best(scan(near), finalists(k))]
    # Signs say little about a query that is unlike all that is stored. That shows as winners
    # from the far end of the shortlist, and then others lie beyond it.
    ahead = within[distances[top]]
    return top if ahead[:k].max() < size / 2 and ahead.mean() < size / 5 else None


def query_code(query: Vector) -> tuple[NDArray[np.int8], float]:
    """Round a query to int8. Returns that, and the size of one step."""
    step = float(np.abs(query).max()) / 127
    return np.rint(query / step).astype(np.int8), step


def dots(codes: NDArray[np.int8], query: NDArray[np.int8]) -> Scores:
    """Return each row's dot product with a query."""
    return np.asarray(numkong.dot(codes, query), np.float32).reshape(-1)


def finalists(k: int) -> int:
    """Return how many rows to score again with the unrounded query, for the best `k`."""
    return k + k // 2 + 8


def _quantise(vectors: Vector) -> tuple[NDArray[np.int8], Scores]:
    """Round rows to int8. The scale brings each back to length one, undoing that much error."""
    codes = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)))
    return codes.astype(np.int8), 1 / np.sqrt(np.einsum('ij,ij->i', codes, codes))
