"""Checks on the figures in an export. One of the wrong shape would keep a store from opening."""

import re
from collections.abc import Callable
from typing import Any

from memory_node import validation
from memory_node.errors import InvalidInputError, LimitError
from memory_node.fleet import vetting
from memory_node.fleet.vetting import row, table, whole
from memory_node.geometry import Pose
from memory_node.knowledge import coverage, tallies, track, trends
from memory_node.storage import values

_LONGEST_KEY = 509  # LMDB's limit, less a chunk's index
_CELL = re.compile(r'-?\d{1,10} -?\d{1,10} -?\d{1,10}', re.ASCII)


def checked(line: Any) -> tuple[list[Any], Any]:
    """Return a figure's key and value. One of a kind that this release does not know is kept."""
    key = row('key', vetting.plain(table('a line', line)).get('key'), 1)
    if not all(isinstance(part, str | int | float) for part in key):
        raise InvalidInputError('a key must be of strings and numbers')
    _check_length(key)
    if check := _CHECKS.get(validation.word('the kind of a figure', key[0])):
        check(key[1:], line.get('value'))
    return key, line.get('value')


def check_tally(value: Any) -> None:
    """Check what an action is counted under."""
    *names, hour, outcome = row('a tally', value, 5, 5)
    for name in (*names, outcome):
        validation.word('a name in a tally', name)
    whole('the hour', hour, 0, 23)
    _check_length([tallies.NAME, *value])


def _check_length(key: list[Any]) -> None:
    if len(values.pack(key)) > _LONGEST_KEY:
        raise LimitError(f'a key is longer than {_LONGEST_KEY} bytes')


def _tally(key: list[Any], count: Any) -> None:
    check_tally(key)
    whole('a count', count)


def _trend(key: list[Any], value: Any) -> None:
    for name in (*row('key', key, 3, 3), row('a trend', value, 2, 2)[0]):
        validation.word('a name in a trend', name)
    for ended in row('outcomes', value[1], 1):
        validation.number('a time', row('an outcome', ended, 2, 2)[0])
        validation.flag('an outcome', ended[1])


def _undone(key: list[Any], value: Any) -> None:
    validation.word('a digest', row('key', key, 1, 1)[0])


def _page(value: Any) -> dict[str, Any]:
    *span, page = row('a page', value, 3, 3)
    _numbers(span, 2)
    return table('a page', page)


def _track(key: list[Any], value: Any) -> None:
    page = _page(value)
    frame, map_id = (validation.word(name, page.get(name)) for name in ('frame', 'map_id'))
    for point in row('points', page.get('points'), 1):
        _, x, y, z, yaw = _numbers(point, 5)
        Pose(x, y, z, yaw, frame, map_id=map_id)


def _coverage(key: list[Any], value: Any) -> None:
    validation.text('frame', row('key', key, 3, 3)[0])
    for tile in key[1:]:
        whole('a tile', tile, -(2**40), 2**40)
    for cell, visits in _page(value).items():
        if not _CELL.fullmatch(cell):
            raise InvalidInputError(f'{validation.shown(cell)} is not a cell')
        _numbers(visits, 2)


def _numbers(value: Any, count: int) -> list[float]:
    return [validation.number('a number', one) for one in row('numbers', value, count, count)]


_CHECKS: dict[str, Callable[[list[Any], Any], None]] = {
    tallies.NAME: _tally,
    trends.NAME: _trend,
    'undone': _undone,
    track.NAME: _track,
    coverage.NAME: _coverage,
}
