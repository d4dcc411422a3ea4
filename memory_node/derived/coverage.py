"""Where the robot has been, as a grid. It tells 'did not see it' from 'has not looked'."""

import math
import re
from collections.abc import Iterator
from typing import Any

from memory_node import validation
from memory_node.derived.view import PagedView, ViewKey
from memory_node.errors import InvalidInputError
from memory_node.geometry import EARTH_RADIUS, Geo, Pose, distance, frame_key
from memory_node.reader import Row

_TILE = 16  # Cells along a side
_CELL = 1.0
_GEO_CELL = 4.0  # A fix is seldom better.
_LONGEST_FRAME = 110  # Characters, so that a key stays within LMDB's limit
_GEO = ''  # In place of a frame
_DEGREES_PER_CELL = math.degrees(_GEO_CELL / EARTH_RADIUS)
_REVISIT = 30.0  # A stay moves a cell's last visit on only this often, to spare the disk.
_CELL_NAME = re.compile(r'-?\d{1,10} -?\d{1,10} -?\d{1,10}', re.ASCII)


class Coverage(PagedView):
    """For each cell that was visited, the times of the first and the last visit."""

    name = 'coverage'

    def visited(self, centre: Pose | Geo, radius: float, since: float, until: float) -> bool:
        """Tell whether the robot was within `radius` of a place, as far as the grid can tell."""
        cell = _GEO_CELL if isinstance(centre, Geo) else _CELL
        for key in self._tiles(centre, radius + cell):
            for name, (first, last) in (self.page(key) or {}).items():
                if first <= until and last + _REVISIT >= since:
                    metres = distance(_middle(centre, *map(int, name.split())), centre)
                    if metres is not None and metres <= radius + 0.7 * cell:
                        return True
        return False

    def add_position(self, time: float, position: Pose | Geo) -> None:
        frame, x, y, z = _cell(position)
        key, name = (frame, x // _TILE, y // _TILE), f'{x} {y} {z}'
        tile = self.page(key) or {}
        first, last = tile.get(name, (math.inf, -math.inf))
        if time < first or time > last + _REVISIT:
            tile[name] = [min(first, time), max(last, time)]
            self.write(key, tile, time, time)

    def evict(self, row: Row) -> None:
        for position in row.positions if row.witnessed else ():
            self.add_position(row.last_seen, position)

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.text('frame', validation.as_list('key', key, 3, 3)[0])
        for tile in key[1:]:
            validation.as_int('a tile', tile, -(2**40), 2**40)
        for cell, visits in cls.checked_page(value).items():
            if not _CELL_NAME.fullmatch(cell):
                raise InvalidInputError(f'{validation.shown(cell)} is not a cell')
            validation.as_numbers(visits, 2)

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


def _cell(position: Pose | Geo) -> tuple[str, int, int, int]:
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
