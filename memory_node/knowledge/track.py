"""Where the robot went: its poses, thinned, in pages of one frame each."""

import math
from collections.abc import Iterator
from typing import Any

from memory_node.geometry import Pose, distance
from memory_node.knowledge.shelf import Key, Shelf

NAME = 'track'
_STEP = 0.4
_TURN = math.radians(25)
_POINTS_PER_PAGE = 64


class Track:
    """A point each time that the robot has moved or turned a little."""

    def __init__(self, shelf: Shelf, origin: int) -> None:
        self._shelf = shelf
        self._origin = origin
        self._pages = 0
        self._page: dict[str, Any] = {'points': []}
        self._last: Pose | None = None

    def add(self, time: float, pose: Pose) -> None:
        """Take in the robot's pose."""
        last = self._last
        moved = distance(last, pose) if last else None
        if last and moved is not None and moved < _STEP:
            turned = math.remainder(pose.yaw - last.yaw, math.tau)
            if abs(turned) < _TURN:
                return
        points = self._page['points']
        if moved is None or len(points) >= _POINTS_PER_PAGE or time < points[-1][0]:
            self._pages += 1
            self._page = {'frame': pose.frame, 'map_id': pose.map_id, 'points': []}
        self._page['points'].append([time, pose.x, pose.y, pose.z, pose.yaw])
        self._shelf.write(self._key(self._pages), self._page, time, time)
        self._last = pose

    def shift(self, low: float, high: float, offset: float) -> None:
        """Correct the times of this run that a wrong clock gave."""
        for key in map(self._key, range(1, self._pages + 1)):
            if page := self._shelf.read(key):
                for point in page['points']:
                    point[0] += offset if low <= point[0] <= high else 0
                times = [point[0] for point in page['points']]
                del self._shelf.spans[key]
                self._shelf.write(key, page, min(times), max(times))
        self._last = None

    def between(self, start: float, end: float, like: Pose) -> list[Pose]:
        """Return the poses of a span of time that are in the frame and the map of `like`."""
        points: dict[float, list[float]] = {}
        for key, (first, last) in self._shelf.spans.items():
            page = self._shelf.read(key) if first <= end and last >= start else None
            if page and (page['frame'], page['map_id']) == (like.frame, like.map_id):
                points |= {point[0]: point for point in page['points'] if start <= point[0] <= end}
        return [
            Pose(x, y, z, yaw, like.frame, map_id=like.map_id)
            for _, (_, x, y, z, yaw) in sorted(points.items())
        ]

    def pages(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield every page with the origin of its run, each run's in order."""
        for key in sorted(self._shelf.spans):
            if page := self._shelf.read(key):
                yield key[1], page

    def _key(self, page: int) -> Key:
        return NAME, self._origin, page
