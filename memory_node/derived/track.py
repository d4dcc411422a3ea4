"""Where the robot went: its poses, thinned, in pages of one frame each."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from memory_node import validation
from memory_node.corrections import UNMOVED, PoseCorrection, rotate
from memory_node.derived.view import PagedView, ViewTable
from memory_node.geometry import Geo, Pose, distance
from memory_node.reader import Snapshot

_STEP = 0.4
_TURN = math.radians(25)
_POINTS_PER_PAGE = 64


class Track(PagedView):
    """A point each time that the robot has moved or turned a little."""

    name = 'track'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._pages = self._earlier_pages = 0
        self._page: dict[str, Any] = {'points': []}
        self._last: Pose | None = None

    def between(self, start: float, end: float, like: Pose) -> list[Pose]:
        """Return the poses of a span of time that are in the frame and the map of `like`."""
        points: dict[float, list[float]] = {}
        for key, (first, last) in self.spans.items():
            page = self.page(key) if first <= end and last >= start else None
            if page and (page['frame'], page['map_id']) == (like.frame, like.map_id):
                points |= {point[0]: point for point in page['points'] if start <= point[0] <= end}
        return [
            Pose(x, y, z, yaw, like.frame, map_id=like.map_id)
            for _, (_, x, y, z, yaw) in sorted(points.items())
        ]

    def pages(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield every page with the origin of its run, each run's in order."""
        for key in sorted(self.spans):
            if page := self.page(key):
                yield key[0], page

    def add_position(self, time: float, position: Pose | Geo) -> None:
        if not isinstance(position, Pose):
            return
        last = self._last
        moved = distance(last, position) if last else None
        if last and moved is not None and moved < _STEP:
            turned = math.remainder(position.yaw - last.yaw, math.tau)
            if abs(turned) < _TURN:
                return
        points = self._page['points']
        if moved is None or len(points) >= _POINTS_PER_PAGE or time < points[-1][0]:
            self._pages += 1
            self._page = {'frame': position.frame, 'map_id': position.map_id, 'points': []}
        self._page['points'].append([time, position.x, position.y, position.z, position.yaw])
        self.write((self.snapshot.origin, self._pages), self._page, time, time)
        self._last = position

    def correct(self, low: float, high: float, offset: float) -> None:
        for number in range(1, self._pages + 1):
            if page := self.page(key := (self.snapshot.origin, number)):
                for point in page['points']:
                    point[0] += offset if low <= point[0] <= high else 0
                times = [point[0] for point in page['points']]
                del self.spans[key]
                self.write(key, page, min(times), max(times))
        self._last = None

    def correct_poses(self, correction: PoseCorrection) -> None:
        pages = {}
        for number in range(self._earlier_pages + 1, self._pages + 1):
            span = self.spans.get(key := (self.snapshot.origin, number))
            page = self.page(key) if span and correction.affects(*span) else None
            if page and correction.covers(page['frame'], page['map_id']):
                pages[key] = self._page if number == self._pages else page
        if not pages:
            return
        before = np.array([point for page in pages.values() for point in page['points']])
        after, start = _corrected(before, correction), 0
        for key, page in pages.items():
            rows = slice(start, start := start + len(page['points']))
            if np.abs(after[rows] - before[rows]).max() > UNMOVED:
                page['points'] = after[rows].tolist()
                self.write(key, page, *self.spans[key])
        if self._last:
            self._last = correction.apply(self._page['points'][-1][0], self._last)

    def begin_epoch(self) -> None:
        self._earlier_pages, self._last = self._pages, None

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        page = cls.checked_page(value)
        frame, map_id = (validation.word(name, page.get(name)) for name in ('frame', 'map_id'))
        for point in validation.as_list('points', page.get('points'), 1):
            _, x, y, z, yaw = validation.as_numbers(point, 5)
            Pose(x, y, z, yaw, frame, map_id=map_id)


def _corrected(points: np.ndarray, correction: PoseCorrection) -> np.ndarray:
    """Move rows of time, x, y, z and yaw."""
    times, yaws = points[:, 0], points[:, 4]
    headings = np.column_stack((np.cos(yaws), np.sin(yaws), np.zeros(len(yaws))))
    x, y, _ = rotate(correction.rotations(times), headings).T
    return np.column_stack((times, correction.move(times, points[:, 1:4]), np.arctan2(y, x)))
