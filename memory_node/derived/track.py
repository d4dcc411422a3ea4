"""Where the robot went: its positions, thinned, in pages of one frame each."""

import math
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np

from memory_node import validation
from memory_node.corrections import UNMOVED, PoseCorrection, rotate
from memory_node.derived.view import PagedView, ViewKey, ViewTable
from memory_node.geometry import Geo, Pose, distance
from memory_node.reader import Snapshot

MAX_GAP = 30.0  # After so many seconds without a position, where the robot went is not known.
_TURN = math.radians(25)
_STILL = 1 / 8  # Of a step or a turn
_MIN_REST = 0.7
_MAX_LATENESS = 1.0
_POINTS_PER_PAGE = 64


class _Sample(NamedTuple):
    time: float
    position: Any


class ThinnedTrack(PagedView):
    """A point each time that the robot has moved or turned a little, stops, sets off or reverses.

    A point is a time and four numbers. Pages are keyed by their run's origin and their number.

    Attributes:
        sense: The name under which the logbook has the times that positions came.
        step: The metres between two points.
    """

    sense: ClassVar[str]
    step: ClassVar[float]
    _follows: ClassVar[type]

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._pages = self._earlier_pages = 0
        self._page: dict[str, Any] = {'points': []}
        self._last: _Sample | None = None  # The last point
        self._rest: _Sample | None = None  # Since when it has not moved
        self._latest: _Sample | None = None
        self._is_resting = self._has_rested = self._has_reversed = False

    @staticmethod
    def position(page: dict[str, Any], numbers: list[float]) -> Pose | Geo:
        """Return the position that a page's four numbers stand for."""
        raise NotImplementedError

    def points(self, key: ViewKey) -> tuple[dict[str, Any], list[list[float]]] | None:
        """Return a page and its points, with the latest position if it follows them."""
        if not (page := self.page(key)):
            return None
        latest, points = self._latest, page['points']
        if latest and key == (self.snapshot.origin, self._pages) and latest.time > points[-1][0]:
            points = [*points, [latest.time, *self._encoded(latest.position)[1]]]
        return page, points

    def add_position(self, time: float, position: Pose | Geo) -> None:
        last, rest, latest = self._last, self._rest, self._latest
        is_late = latest and 0 < latest.time - time < _MAX_LATENESS
        if is_late or not isinstance(position, self._follows):
            return
        new = self._latest = _Sample(time, position)
        if not (last and rest and latest):
            self._begin_leg(new)
        elif time - latest.time > MAX_GAP or not self._is_near(last, new, 2, math.inf):
            self._add(latest)  # So that a jump shows as one, and not as a slow drive
            self._begin_leg(new)
        elif not self._is_near(rest, new, _STILL, _STILL):
            if self._is_resting:
                self._add(_Sample(latest.time, last.position))
            elif not self._has_reversed and self._has_turned_back(last, rest, new):
                self._add(rest)
                self._has_reversed = True
            self._rest, self._is_resting = new, False
            if not self._is_near(self._last or last, new, 1, 1):
                self._begin_leg(new)
        elif not self._has_rested and time - rest.time >= _MIN_REST:
            self._add(rest)
            # Once for each step, or a noisy position would add points and distance without end.
            self._is_resting = self._has_rested = True

    def finish(self) -> None:
        last, latest = self._last, self._latest
        if last and latest and not self._is_near(last, latest, _STILL / 4, _STILL):
            self._add(latest)

    def correct(self, low: float, high: float, offset: float) -> None:
        self.finish()
        for number in range(1, self._pages + 1):
            if page := self.page(key := (self.snapshot.origin, number)):
                for point in page['points']:
                    point[0] += offset if low <= point[0] <= high else 0
                times = [point[0] for point in page['points']]
                del self.spans[key]
                self.write(key, page, min(times), max(times))
        self._last = self._latest = None

    def begin_epoch(self) -> None:
        self.finish()
        self._earlier_pages, self._last, self._latest = self._pages, None, None

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        for number in validation.as_list('key', key, 2, 2):
            validation.as_int('a page number', number, 0, 2**63)
        page = cls.checked_page(value)
        for name in ('frame', 'map_id'):
            validation.word(name, page.get(name))
        for point in validation.as_list('points', page.get('points'), 1):
            cls.position(page, list(validation.as_numbers(point, 5))[1:])

    @staticmethod
    def _encoded(position: Any) -> tuple[tuple[str, str], list[float]]:
        """Return the frame and the map id of a position's page, and its four numbers."""
        raise NotImplementedError

    def _is_near(self, one: _Sample, other: _Sample, steps: float, turns: float) -> bool:
        a, b = one.position, other.position
        moved = distance(a, b)
        if moved is None or moved >= steps * self.step:
            return False
        if isinstance(a, Geo):
            return (a.altitude is None) == (b.altitude is None) and (
                abs((a.altitude or 0) - (b.altitude or 0)) < 2 * steps * self.step
            )
        return bool(abs(math.remainder(b.yaw - a.yaw, math.tau)) < turns * _TURN)

    def _has_turned_back(self, last: _Sample, before: _Sample, new: _Sample) -> bool:
        far, near = (distance(last.position, one.position) or 0.0 for one in (before, new))
        return near < far - _STILL * self.step / 2

    def _begin_leg(self, sample: _Sample) -> None:
        self._add(sample)
        self._rest = sample
        self._is_resting = self._has_rested = self._has_reversed = False

    def _add(self, sample: _Sample) -> None:
        if sample == self._last:
            return
        (frame, map_id), numbers = self._encoded(sample.position)
        page, time = self._page, sample.time
        if self._last and self._last.time - _MAX_LATENESS - _MIN_REST < time < self._last.time:
            return  # A flush has added a later point.
        if (
            not self._last
            or (page['frame'], page['map_id']) != (frame, map_id)
            or len(page['points']) >= _POINTS_PER_PAGE
            or time < self._last.time
        ):
            self._pages += 1
            self._page = {'frame': frame, 'map_id': map_id, 'points': []}
        self._page['points'].append([time, *numbers])
        self.write((self.snapshot.origin, self._pages), self._page, time, time)
        self._last = sample


class Track(ThinnedTrack):
    """Poses, as x, y, z and yaw."""

    name = 'track'
    sense, step, _follows = 'pose', 0.4, Pose

    @staticmethod
    def position(page: dict[str, Any], numbers: list[float]) -> Pose:
        x, y, z, yaw = numbers
        return Pose(x, y, z, yaw, page['frame'], map_id=page['map_id'])

    def between(self, start: float, end: float, like: Pose) -> list[Pose]:
        """Return the poses of a span of time that are in the frame and the map of `like`."""
        points: dict[float, list[float]] = {}
        for key, (first, last) in self.spans.items():
            page = self.page(key) if first <= end and last >= start else None
            if page and (page['frame'], page['map_id']) == (like.frame, like.map_id):
                points |= {point[0]: point for point in page['points'] if start <= point[0] <= end}
        return [
            Pose(x, y, z, yaw, like.frame, map_id=like.map_id)
            for (x, y, z, yaw), _ in groupby(points[time][1:] for time in sorted(points))
        ]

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
        self._last, self._rest, self._latest = (
            one and _Sample(one.time, correction.apply(one.time, one.position))
            for one in (self._last, self._rest, self._latest)
        )

    @staticmethod
    def _encoded(position: Any) -> tuple[tuple[str, str], list[float]]:
        return (position.frame, position.map_id), [position.x, position.y, position.z, position.yaw]


class GeoTrack(ThinnedTrack):
    """Fixes, as latitude, longitude, altitude and 0. A page's frame tells if it has altitudes."""

    name = 'geo_track'
    share_of_budget = 0.02
    sense, step, _follows = 'gps', 3.0, Geo  # A fix is seldom better.

    @staticmethod
    def position(page: dict[str, Any], numbers: list[float]) -> Geo:
        altitude = numbers[2] if page['frame'] == '3d' else None
        return Geo(numbers[0], math.remainder(numbers[1], 360), altitude)

    @staticmethod
    def _encoded(position: Any) -> tuple[tuple[str, str], list[float]]:
        frame = '2d' if position.altitude is None else '3d'
        return (frame, ''), [position.latitude, position.longitude, position.altitude or 0.0, 0.0]


def _corrected(points: np.ndarray, correction: PoseCorrection) -> np.ndarray:
    """Move rows of time, x, y, z and yaw."""
    times, yaws = points[:, 0], points[:, 4]
    headings = np.column_stack((np.cos(yaws), np.sin(yaws), np.zeros(len(yaws))))
    x, y, _ = rotate(correction.rotations(times), headings).T
    return np.column_stack((times, correction.move(times, points[:, 1:4]), np.arctan2(y, x)))
