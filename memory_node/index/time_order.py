"""Each text's neighbours in time. Images are left out: they fall between all the rest."""

import numpy as np
from numpy.typing import NDArray

from memory_node import kernels
from memory_node.arrays import Slots, with_room
from memory_node.index.columns import Columns

STEPS = np.array([-2, -1, 1, 2])
_EDGE = np.full(2, -1, np.int32)
_BLOCK = 64  # As in kernels/ranking.c
_BLOCKS_AT_ONCE = 1024


class TimeOrder:
    """It keeps the first and last stamp of each block of slots, so that a search reads few blocks.

    Without the kernels it sorts all the slots, anew after each change.
    """

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._lows, self._highs = np.zeros(0), np.zeros(0)
        self._known = 0  # How many blocks those have been taken for
        self._stale: set[int] = set()
        self._sorted: tuple[NDArray[np.int32], NDArray[np.int32]] | None = None

    def changed(self, slot: int) -> None:
        """Note that a slot's episode has come, gone or moved in time."""
        self._sorted = None
        if slot < self._known * _BLOCK:
            self._stale.add(slot // _BLOCK)

    def around(self, slots: Slots) -> tuple[Slots, NDArray[np.float64]]:
        """Return for each slot a row of the slots `STEPS` from it, and of the seconds between.

        Where there is none in the same namespace, the seconds are infinite.
        """
        others = self._by_blocks(slots) if kernels.enabled else self._by_sorting(slots)
        stamp, ns = self._columns['stamp'], self._columns['ns']
        seconds = np.abs(stamp.take(others) - stamp.take(slots)[:, None])
        seconds[(others < 0) | (ns.take(others) != ns.take(slots)[:, None])] = np.inf
        return others, seconds

    def _by_blocks(self, slots: Slots) -> Slots:
        others = np.empty((len(slots), len(STEPS)), np.intp)
        if len(slots):
            blocks = -(-self._columns.slots // _BLOCK)
            if len(self._stale) > blocks // 16:
                self._known, self._stale = 0, set()
            while self._stale:
                self._measure(block := self._stale.pop(), block + 1)
            for first in range(self._known, blocks, _BLOCKS_AT_ONCE):
                self._measure(first, min(first + _BLOCKS_AT_ONCE, blocks))
            self._known = blocks
            stamp, alive, says = self._columns.several(('stamp', 'alive', 'says'))
            spans = self._lows, self._highs
            kernels.compiled.around_in_time(slots, stamp, alive, says, *spans, others)
        return others

    def _measure(self, first: int, end: int) -> None:
        columns, rows = self._columns, slice(first * _BLOCK, end * _BLOCK)
        stamps, counts = columns['stamp'][rows], columns['alive'][rows] & columns['says'][rows]
        starts, is_whole = np.arange(0, len(stamps), _BLOCK), counts.all()
        self._lows, self._highs = with_room(self._lows, end), with_room(self._highs, end)
        for out, fold, none in (self._lows, np.minimum, np.inf), (self._highs, np.maximum, -np.inf):
            counted = stamps if is_whole else np.where(counts, stamps, none)
            out[first:end] = fold.reduceat(counted, starts)

    def _by_sorting(self, slots: Slots) -> Slots:
        columns = self._columns
        if self._sorted is None or len(self._sorted[1]) != columns.slots:
            texts = np.flatnonzero(columns['alive'] & columns['says'])
            in_time = texts[np.argsort(columns['stamp'].take(texts), kind='stable')]
            position = np.zeros(columns.slots, np.int32)
            position[in_time] = np.arange(len(texts)) + len(_EDGE)
            self._sorted = np.concatenate((_EDGE, in_time, _EDGE), dtype=np.int32), position
        order, position = self._sorted
        at = position.take(slots)[:, None]
        return np.where(at == 0, -1, order.take(at + STEPS)).astype(np.intp)
