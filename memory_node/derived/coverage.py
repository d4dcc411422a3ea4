"""Where the robot has been, as a grid. It tells 'did not see it' from 'has not looked'."""

import math
import re
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from memory_node import validation
from memory_node.corrections import PoseCorrection
from memory_node.derived.evictions import Evictions
from memory_node.derived.view import PagedView, ViewKey, ViewTable
from memory_node.errors import InvalidInputError
from memory_node.geometry import EARTH_RADIUS, Geo, Pose, distance, frame_key, is_odometry
from memory_node.polygon import Anchor, Polygon, is_within
from memory_node.reader import Row, Snapshot

_TILE = 16  # Cells along a side
_CELL = 1.0
_GEO_CELL = 4.0  # A fix is seldom better.
_LONGEST_FRAME = 110  # Characters, so that a key stays within LMDB's limit
_GEO = ''  # In place of a frame
_DEGREES_PER_CELL = math.degrees(_GEO_CELL / EARTH_RADIUS)
_REVISIT = 30.0  # A stay moves a cell's last visit on only this often, to spare the disk.
_STEP = 0.4  # Between two visits that are kept for corrections
_MAX_VISITS = 50_000
_NEVER = (math.inf, -math.inf)
_CELL_NAME = re.compile(r'-?\d{1,10} -?\d{1,10} -?\d{1,10}', re.ASCII)

_Cell = tuple[str, int, int, int]


class Coverage(PagedView):
    """For each cell that was visited, the times of the first and the last visit.

    A cell does not say whose visits it holds. So this epoch's visits are also kept in RAM, with
    what their cells held without them, and a correction works those cells out again.
    """

    name = 'coverage'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._frame = _GEO
        self._visits = array('d')  # Time, x, y and z of each, in `_frame`
        self._without: dict[_Cell, tuple[float, float]] = {}
        self._last: tuple[float, Pose, _Cell] | None = None

    def visited(self, near: Anchor, radius: float, since: float, until: float) -> bool | None:
        """Tell whether the robot was within `radius` of a place, as far as the grid can tell.

        It is None if the robot was only in cells that the edge of a polygon may run through, or
        if the visit may be in a tile that was dropped.
        """
        found = self._visited(near, radius, since, until)
        dropped = self.snapshot.view(Evictions).latest('view', (self.name,), (), since, until)
        return found if dropped is None else found or None

    def dropped(self, span: tuple[float, float]) -> None:
        self.snapshot.view(Evictions).add_dropped(self.name, (span[0], span[1] + _REVISIT))

    def _visited(self, near: Anchor, radius: float, since: float, until: float) -> bool | None:
        centre, extent = (near.centre, near.extent) if isinstance(near, Polygon) else (near, 0.0)
        cell = _GEO_CELL if isinstance(centre, Geo) else _CELL
        middles = (
            _middle(centre, *map(int, name.split()))
            for key in self._tiles(centre, extent + radius + cell)
            for name, (first, last) in (self.page(key) or {}).items()
            if first <= until and last + _REVISIT >= since
        )
        reach = radius + 0.7 * cell
        if not isinstance(near, Polygon):
            return any(is_within(middle, near, reach) for middle in middles)
        pairs = [(m.x, m.y) if isinstance(m, Pose) else (m.latitude, m.longitude) for m in middles]
        first, second = np.reshape(pairs, (-1, 2)).T
        nearest = near.distances(first, second, reach).min(initial=math.inf)
        return True if nearest <= radius else None if nearest <= reach else False

    def add_position(self, time: float, position: Pose | Geo) -> None:
        cell = _cell(position)
        if isinstance(position, Pose) and not is_odometry(position.frame):
            self._keep_visit(time, position, cell)
        self._visit(time, cell)

    def evict(self, row: Row) -> None:
        for position in row.positions if row.witnessed else ():
            cell = _cell(position)
            if cell[0] == self._frame and self._visits and row.last_seen >= self._visits[0]:
                self.add_position(row.last_seen, position)
            else:
                self._settle(row.last_seen, cell)
                self._visit(row.last_seen, cell)

    def correct(self, low: float, high: float, offset: float) -> None:
        for at in range(0, len(self._visits), 4):
            self._visits[at] += offset if low <= self._visits[at] <= high else 0

    def correct_poses(self, correction: PoseCorrection) -> None:
        if self._frame != f'{correction.frame}\0{correction.map_id}'[:_LONGEST_FRAME]:
            return
        visits = np.array(self._visits).reshape(-1, 4)
        before = np.rint(visits[:, 1:] / _CELL).astype(int)
        visits[:, 1:] = correction.move(visits[:, 0], visits[:, 1:])
        after = np.rint(visits[:, 1:] / _CELL).astype(int)
        self._visits, self._last = array('d', visits.tobytes()), None
        moved = (before != after).any(axis=1)
        times: dict[tuple[int, ...], list[float]] = {
            tuple(xyz): [] for xyz in np.concatenate((before[moved], after[moved])).tolist()
        }
        for time, xyz in zip(visits[:, 0].tolist(), map(tuple, after.tolist()), strict=True):
            if xyz in times:
                times[xyz].append(time)
        for (x, y, z), inside in times.items():
            self._rebuild((self._frame, x, y, z), inside)

    def begin_epoch(self) -> None:
        self._frame, self._visits, self._without, self._last = _GEO, array('d'), {}, None

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.text('frame', validation.as_list('key', key, 3, 3)[0])
        for tile in key[1:]:
            validation.as_int('a tile', tile, -(2**40), 2**40)
        for cell, visits in cls.checked_page(value).items():
            if not _CELL_NAME.fullmatch(cell):
                raise InvalidInputError(f'{validation.shown(cell)} is not a cell')
            validation.as_numbers(visits, 2)

    def _visit(self, time: float, cell: _Cell) -> None:
        key, name = _address(cell)
        tile = self.page(key) or {}
        first, last = tile.get(name, _NEVER)
        if time < first or time > last + _REVISIT:
            tile[name] = [min(first, time), max(last, time)]
            self.write(key, tile, time, time)

    def _keep_visit(self, time: float, pose: Pose, cell: _Cell) -> None:
        if cell[0] != self._frame:
            self.begin_epoch()
            self._frame = cell[0]
        if self._last:
            then, there, same = self._last
            if (
                same == cell
                and abs(time - then) < _REVISIT
                and (distance(there, pose) or 0) < _STEP
            ):
                return
        if cell not in self._without:
            key, name = _address(cell)
            self._without[cell] = tuple((self.page(key) or {}).get(name, _NEVER))
        self._visits.extend((time, pose.x, pose.y, pose.z))
        self._last = time, pose, cell
        if len(self._visits) > 4 * _MAX_VISITS:
            self._drop_oldest_visits()

    def _drop_oldest_visits(self) -> None:
        visits = np.array(self._visits).reshape(-1, 4)
        cells = [
            (self._frame, x, y, z)
            for x, y, z in np.rint(visits[:, 1:] / _CELL).astype(int).tolist()
        ]
        dropped = _MAX_VISITS // 4
        for time, cell in zip(visits[:dropped, 0].tolist(), cells, strict=False):
            self._settle(time, cell)
        self._without = {cell: self._without[cell] for cell in cells[dropped:]}
        del self._visits[: 4 * dropped]

    def _settle(self, time: float, cell: _Cell) -> None:
        """Have a cell keep a visit that no correction will move."""
        if held := self._without.get(cell):
            self._without[cell] = min(held[0], time), max(held[1], time)

    def _rebuild(self, cell: _Cell, times: list[float]) -> None:
        key, name = _address(cell)
        tile = self.page(key) or {}
        first, last = self._without.setdefault(cell, tuple(tile.get(name, _NEVER)))
        first, last = min([first, *times]), max([last, *times])
        if first <= last:
            tile[name] = [first, last]
            self.write(key, tile, first, last)
        elif tile.pop(name, None):
            self.write(key, tile, *self.spans[key])

    def _tiles(self, centre: Pose | Geo, reach: float) -> Iterator[ViewKey]:
        frame, x, y, _ = _cell(centre)
        cells = reach / (_GEO_CELL if frame == _GEO else _CELL)
        # Degrees of longitude narrow towards the poles, so the same metres span more cells.
        wide = (
            cells / max(math.cos(math.radians(centre.latitude)), 0.01)
            if isinstance(centre, Geo)
            else cells
        )
        for key in self.spans:
            across, along = abs(key[1] - x // _TILE), abs(key[2] - y // _TILE)
            if key[0] == frame and across <= wide / _TILE + 1 and along <= cells / _TILE + 1:
                yield key


def _address(cell: _Cell) -> tuple[ViewKey, str]:
    """Return the key of a cell's tile, and its name there."""
    frame, x, y, z = cell
    return (frame, x // _TILE, y // _TILE), f'{x} {y} {z}'


def _cell(position: Pose | Geo) -> _Cell:
    if isinstance(position, Geo):
        east, north = position.longitude, position.latitude
        return _GEO, round(east / _DEGREES_PER_CELL), round(north / _DEGREES_PER_CELL), 0
    x, y, z = (round(metres / _CELL) for metres in (position.x, position.y, position.z))
    return frame_key(position)[:_LONGEST_FRAME], x, y, z


def _middle(like: Pose | Geo, x: int, y: int, z: int) -> Pose | Geo:
    if isinstance(like, Geo):
        north, east = y * _DEGREES_PER_CELL, x * _DEGREES_PER_CELL
        return Geo(min(max(north, -90), 90), min(max(east, -180), 180))
    return Pose(x * _CELL, y * _CELL, z * _CELL, frame=like.frame, map_id=like.map_id)
