"""Episodes in the order that they happened."""

import numpy as np

from memory_node.index.columns import Columns


class Order:
    """Each slot's neighbours in time. Pictures are left out: they fall between all the rest."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        slots = np.flatnonzero(columns['alive'] & columns['says'])
        self._sorted = slots[np.argsort(columns['stamp'].take(slots), kind='stable')].astype(
            np.int32
        )
        self._position = np.full(columns.slots, -1, np.int32)
        self._position[self._sorted] = np.arange(len(slots))

    def neighbours(self, slot: int) -> tuple[int | None, int | None]:
        """Return the slots just before and after one, if they are in its namespace."""
        at, ns = int(self._position[slot]), self._columns['ns']
        found = [
            int(self._sorted[to]) if at >= 0 and 0 <= to < len(self._sorted) else None
            for to in (at - 1, at + 1)
        ]
        before, after = (one if one is not None and ns[one] == ns[slot] else None for one in found)
        return before, after
