"""The track as an index by position: where the robot has stood around a point."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from memory_node.corrections import PoseCorrection
from memory_node.derived.track import Track
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.geometry import Pose
from memory_node.reader import Snapshot

_Points = NDArray[np.float64]  # Rows of x, y and z
_Frame = tuple[str, str]  # With the map id
_CELL = 0.25  # One point is kept for each, so that more laps add nothing.
_MAX_UNINDEXED = 4  # Pages
_SAMPLE = 128


class Footsteps(DerivedView):
    """It stores nothing, and reads the track when it is first asked."""

    name = 'footsteps'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._indexed: set[ViewKey] = set()
        # Apart, since a loop closure moves only this run's. Each is in the order of x.
        self._earlier: dict[_Frame, _Points] = {}
        self._own: dict[_Frame, _Points] = {}

    def around(self, centre: Pose, reach: float) -> tuple[_Points, _Points]:
        """Return the positions in a square around a point, and a few from all over its frame."""
        frame, none = (centre.frame, centre.map_id), np.empty((0, 3))
        recent = self._read(self._catch_up()).get(frame, [])
        indexes = [index.get(frame, none) for index in (self._earlier, self._own)]
        bounds = centre.x - reach, centre.x + reach
        strips = [points[slice(*points[:, 0].searchsorted(bounds))] for points in indexes]
        close = np.concatenate([*strips, *recent])
        close = close[
            (abs(close[:, 0] - centre.x) <= reach) & (abs(close[:, 1] - centre.y) <= reach)
        ]
        sample = [points[:: 1 + len(points) // _SAMPLE] for points in (*indexes, *recent)]
        return _thinned(close), np.concatenate(sample)

    def correct_poses(self, correction: PoseCorrection) -> None:
        if self._own:
            self._own = {}
            self._indexed = {key for key in self._indexed if key[0] != self.snapshot.origin}

    def _catch_up(self) -> list[ViewKey]:
        """Index the pages that are new, and return the few that are left, which may still grow."""
        new = sorted(self.snapshot.view(Track).spans.keys() - self._indexed)
        own = [key for key in new if key[0] == self.snapshot.origin]
        self._add(self._earlier, [key for key in new if key[0] != self.snapshot.origin])
        if len(own) <= _MAX_UNINDEXED:
            return own
        self._add(self._own, own[:-1])
        return own[-1:]

    def _add(self, index: dict[_Frame, _Points], keys: list[ViewKey]) -> None:
        self._indexed.update(keys)
        for frame, pages in self._read(keys).items():
            points = _thinned(np.concatenate([index.get(frame, pages[0]), *pages]))
            index[frame] = np.asfortranarray(points)  # Searching x must not copy it.

    def _read(self, keys: Iterable[ViewKey]) -> dict[_Frame, list[_Points]]:
        found = defaultdict(list)
        for page in filter(None, map(self.snapshot.view(Track).page, keys)):
            found[page['frame'], page['map_id']].append(np.array(page['points'], float)[:, 1:4])
        return found


def _thinned(points: _Points) -> _Points:
    """Return one point of each cell, in the order of x. Their own order makes no difference."""
    points = points[np.lexsort(points.T[::-1])]
    cells = np.floor(points / _CELL).astype(np.int64)
    keys = (cells[:, 0] << 40) + (cells[:, 1] << 16) + cells[:, 2]
    return np.asarray(points[np.sort(np.unique(keys, return_index=True)[1])])
