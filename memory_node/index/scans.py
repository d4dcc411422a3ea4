"""Two layouts of int8 vectors that scan faster than plain rows: packed tiles, and one bit each."""

from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from memory_node.validation import Vector

_ROWS = 2048
_HAS_BIT_COUNT = hasattr(np, 'bitwise_count')  # NumPy 2
_WORDS_AT_ONCE = 2**17  # The working set of one pass stays in the processor's cache.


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
        dots = np.empty(len(rows), np.float32)
        whole = len(rows) // _ROWS * _ROWS
        if whole < len(rows):  # The last rows change with every episode, so they are not packed.
            dots[whole:] = np.asarray(numkong.dot(rows[whole:], query)).reshape(-1)
        for tile, start in enumerate(range(0, whole, _ROWS)):
            if tile not in self._tiles:
                self._tiles[tile] = numkong.dots_pack(rows[start : start + _ROWS], dtype='int8')
            found = numkong.dots_packed(query[None], self._tiles[tile])
            dots[start : start + _ROWS] = np.asarray(found)[0]
        return dots


class BinaryIndex:
    """One bit for each value: whether it is above the mean of its dimension.

    Real embeddings share a large common part; against zero, many bits would never differ.
    """

    def __init__(self, mean: Vector) -> None:
        self._mean = mean
        self._words = -(-len(mean) // 64)
        self._codes = self._empty(0)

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
            found = numkong.hamming(
                self._codes[:rows].view(np.uint8), code[0].view(np.uint8), dtype='uint1'
            )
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
