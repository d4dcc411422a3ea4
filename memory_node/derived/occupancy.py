"""The robot's occupancy map: the latest of each frame and `map_id`, kept to choose goals on."""

import base64
import hashlib
import math
import zlib
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose, frame_key
from memory_node.reader import Snapshot

FREE, UNKNOWN, OCCUPIED = 0, 1, 2  # Of several cells that become one, the highest counts.
_MAX_FREE, _MIN_OCCUPIED = 25, 65  # In per cent, as Nav2's map saver has them
_MAX_CELLS = 4_000_000
_MAX_MAPS = 16
_SHARE_OF_BUDGET = 0.02


@dataclass(frozen=True)
class OccupancyMap:
    """A grid of free, unknown and occupied cells, compressed.

    Attributes:
        x: With `y` and `yaw`, the pose of the first cell's corner. Rows run along its x axis.
        packed: A byte for each cell, through zlib, in base 64.
    """

    x: float
    y: float
    yaw: float
    resolution: float
    width: int
    height: int
    packed: str

    @classmethod
    def of(cls, percent: NDArray[np.int8], resolution: float, origin: Pose) -> 'OccupancyMap':
        """Pack the rows of an OccupancyGrid. A very large one gets larger cells."""
        cells = np.full(percent.shape, UNKNOWN, np.uint8)
        cells[(percent >= 0) & (percent <= _MAX_FREE)] = FREE
        cells[percent >= _MIN_OCCUPIED] = OCCUPIED
        known = cells != UNKNOWN
        rows, columns = (np.flatnonzero(known.any(axis=axis)) for axis in (1, 0))
        if not len(rows):  # As when SLAM has only just started
            rows = columns = np.zeros(1, np.intp)
        cells = cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        along, across = int(columns[0]) * resolution, int(rows[0]) * resolution
        cos, sin = math.cos(origin.yaw), math.sin(origin.yaw)
        x, y = origin.x + along * cos - across * sin, origin.y + along * sin + across * cos
        while cells.size > _MAX_CELLS:
            cells, resolution = _halved(cells), 2 * resolution
        packed = base64.b64encode(zlib.compress(cells.tobytes())).decode()
        return cls(x, y, origin.yaw, resolution, len(cells.T), len(cells), packed)

    def cells(self) -> NDArray[np.uint8]:
        """Return the rows of `FREE`, `UNKNOWN` and `OCCUPIED`."""
        data = zlib.decompressobj().decompress(base64.b64decode(self.packed), _MAX_CELLS + 1)
        return np.frombuffer(data, np.uint8).reshape(self.height, self.width)


class OccupancyMaps(DerivedView):
    """The latest maps. Those that changed longest ago are dropped beyond a share of the budget."""

    name = 'occupancy'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._maps: dict[ViewKey, tuple[int, OccupancyMap]] = {}  # With the order of their changes
        self._unsaved: set[ViewKey] = set()

    def under(self, pose: Pose) -> OccupancyMap | None:
        """Return the map of a pose's frame and `map_id`."""
        found = self._maps.get(_key(pose))
        return found[1] if found else None

    def update(self, like: Pose, grid: OccupancyMap) -> None:
        """Take a map as the latest for a pose's frame and `map_id`."""
        if grid != self.under(like):
            turn = 1 + max((turn for turn, _ in self._maps.values()), default=0)
            self._maps[_key(like)] = turn, grid
            self._unsaved.add(_key(like))

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        self._maps[key] = value[0], OccupancyMap(**value[1])

    def save(self) -> None:
        if not self._unsaved:
            return
        room = _SHARE_OF_BUDGET * self.table.budget
        newest_first = sorted(self._maps.items(), key=lambda item: -item[1][0])
        for rank, (key, (turn, grid)) in enumerate(newest_first):
            if rank < _MAX_MAPS and len(grid.packed) <= room:
                room -= len(grid.packed)
                if key in self._unsaved:
                    self.table.put(key, [turn, asdict(grid)])
            else:
                self.table.delete(key)
                if rank:  # The map in use serves this run, even if the disk has no room for it.
                    del self._maps[key]
        self._unsaved.clear()

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.word('the key of a map', validation.as_list('key', key, 1, 1)[0])
        turn, given = validation.as_list('a map', value, 2, 2)
        validation.as_int('its order', turn, 0, 2**62)
        if validation.as_map('a map', given).keys() != {one.name for one in fields(OccupancyMap)}:
            raise InvalidInputError(f'a map cannot have the fields {validation.shown(list(given))}')
        grid = OccupancyMap(**given)
        Pose(grid.x, grid.y, yaw=grid.yaw)
        check_resolution(grid.resolution)
        for side in (grid.width, grid.height):
            validation.as_int('a side of a map', side, 1, _MAX_CELLS)
        try:
            grid.cells()
        except (TypeError, ValueError, zlib.error):
            raise InvalidInputError('the cells of a map are damaged') from None


def check_resolution(value: Any) -> float:
    """Return the side of a cell, in metres."""
    return validation.number("the map's resolution", value, 1e-3, 1e3)


def _key(pose: Pose) -> ViewKey:
    """Hash the frame and the map id, which together may be longer than a key."""
    return (hashlib.sha256(frame_key(pose).encode()).hexdigest()[:32],)


def _halved(cells: NDArray[np.uint8]) -> NDArray[np.uint8]:
    even = np.pad(cells, [(0, side % 2) for side in cells.shape], constant_values=UNKNOWN)
    rows = np.maximum(even[::2], even[1::2])
    return np.asarray(np.maximum(rows[:, ::2], rows[:, 1::2]))
