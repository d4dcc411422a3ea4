"""Episodes in the order that they happened."""

import numpy as np
from numpy.typing import NDArray

from memory_node.index.arrays import Slots
from memory_node.index.columns import Columns

STEPS = np.array([-2, -1, 1, 2])
_EDGE = np.full(2, -1, np.int32)


class Order:
    """Each slot's neighbours in time. Pictures are left out: they fall between all the rest."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        slots = np.flatnonzero(columns['alive'] & columns['says'])
        in_time = slots[np.argsort(columns['stamp'].take(slots), kind='stable')]
        self._sorted = np.concatenate((_EDGE, in_time, _EDGE), dtype=np.int32)
        self._position = np.zeros(columns.slots, np.int32)
        self._position[in_time] = np.arange(len(slots)) + len(_EDGE)

    def around(self, slots: Slots) -> tuple[Slots, NDArray[np.float64]]:
        """Return for each slot a row of the slots `STEPS` from it, and of the seconds between.

        Where there is none in the same namespace, the seconds are infinite.
        """
        at = self._position.take(slots)[:, None]
        others = self._sorted.take(at + STEPS).astype(np.intp)
        stamp, ns = self._columns['stamp'], self._columns['ns']
        seconds = np.abs(stamp.take(others) - stamp.take(slots)[:, None])
        seconds[(at == 0) | (others < 0) | (ns.take(others) != ns.take(slots)[:, None])] = np.inf
        return others, seconds
