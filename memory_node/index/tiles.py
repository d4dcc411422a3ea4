"""int8 rows in numkong's packed layout, which scans over twice as fast as plain rows."""

from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

_ROWS = 2048


class Tiles:
    """A second copy of some rows. It cannot be edited, so a tile that changes is packed again."""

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
