"""The vectors of one space that are not sealed yet, as int8 in RAM."""

from typing import Any

import numpy as np

from memory_node import kernels
from memory_node.arrays import Mask, Slots, with_room
from memory_node.index.vector_lists import Lists, Part, one_list, quantise
from memory_node.storage.index_files import Arrays
from memory_node.validation import Vector

SHORTLIST_FROM = 256  # Fewer rows are as quick to read whole as by their signs.
_SHORTLIST_DIMENSIONS = 128


class Vectors:
    """Unit vectors by slot. Rows stay packed, so that a scan reads no gaps."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self.row = np.zeros(0, np.int32)  # By slot, plus one: zero is no vector
        self._count = 0
        self._codes = np.zeros((0, dimension), np.int8)
        self._scale = np.zeros(0, np.float32)
        self._slot = np.zeros(0, np.int32)  # By row
        self._lists: Lists | None = None
        self._signed = 0  # How many of the rows have their signs there
        self._added_since_mean = 0

    def __len__(self) -> int:
        return self._count

    def __contains__(self, slot: int) -> bool:
        return slot < len(self.row) and bool(self.row[slot])

    def holds(self, slots: Slots) -> Mask:
        """Tell for each slot whether it has a vector."""
        return self.rows(slots) >= 0

    def rows(self, slots: Slots) -> Slots:
        """Return each slot's row, or -1."""
        self.row = with_room(self.row, int(slots.max(initial=0)) + 1)
        return self.row.take(slots).astype(np.intp) - 1

    def add(self, slots: list[int], vectors: Vector) -> None:
        """Add the vectors of slots that have none."""
        start, end = self._count, self._count + len(slots)
        self._codes = with_room(self._codes, end)
        self._scale = with_room(self._scale, end)
        self._slot = with_room(self._slot, end)
        self.row = with_room(self.row, max(slots, default=0) + 1)
        self._codes[start:end], self._scale[start:end] = quantise(vectors)
        self._slot[start:end] = slots
        self.row[slots] = np.arange(start + 1, end + 1)
        self._count = end
        self._added_since_mean += len(slots)

    def remove(self, slot: int) -> None:
        """Drop a slot's vector, if it has one, and move the last row into the gap."""
        if slot not in self:
            return
        row, last = int(self.row[slot]) - 1, self._count - 1
        columns: tuple[Any, ...] = self._codes, self._scale, self._slot
        for column in columns:
            column[row] = column[last]
        self.row[self._slot[row]] = row + 1
        self.row[slot] = 0
        self._count, self._signed = last, min(self._signed, last)
        if row < self._signed:
            self._encode(row, row + 1)

    def vector(self, slot: int) -> Vector:
        """Return the vector of a slot that has one."""
        vector: Vector = self._codes[self.row[slot] - 1] * self._scale[self.row[slot] - 1]
        return vector

    def arrays(self) -> Arrays:
        """Return the `slots`, `codes` and `scale` of the rows, without a copy."""
        return dict(zip(('slots', 'codes', 'scale'), self.part()[1:4], strict=True))

    def part(self, *, with_signs: bool = False) -> Part:
        """Return the rows for a search. Signs are made only when they are asked for."""
        count = self._count
        part = Part(0, self._slot[:count], self._codes[:count], self._scale[:count])
        if not (with_signs and signs_pay(count, self.dimension)):
            return part
        if not self._lists or count > len(self._lists.gains) or 2 * self._added_since_mean > count:
            self._lists, self._signed, self._added_since_mean = one_list(part, 2 * count), 0, 0
        if self._signed < count:
            self._encode(self._signed, count)
            self._signed = count
        return Part(*part[:5], self._lists)

    def _encode(self, first: int, end: int) -> None:
        part = Part(0, self._slot[:end], self._codes, self._scale, None, self._lists)
        kernels.compiled.encode_signs(part, self.dimension, first, end)


def signs_pay(rows: int, dimension: int) -> bool:
    """Tell whether some rows are quicker to search by their signs."""
    return kernels.enabled and rows >= SHORTLIST_FROM and dimension >= _SHORTLIST_DIMENSIONS
