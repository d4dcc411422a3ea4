"""The way through some points of a track: its positions, its length and its times in places."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from memory_node import intervals
from memory_node.derived.track import GeoTrack, ThinnedTrack
from memory_node.derived.view import ViewKey
from memory_node.geometry import EARTH_RADIUS, Geo, Pose, frame_key, over_ground
from memory_node.intervals import Span
from memory_node.places import Place

ON_EARTH = ''  # In place of a `frame_key`
_Array = NDArray[Any]
_NEIGHBOURS = 3  # Legs on each side, which tell how fast the robot was going
_MAX_SPEED = 100.0
_MAX_CUTS = 50
_BOXED = 32
_MAX_FLICKER = 60.0


def frame_of(place: Place) -> str:
    """Return the frame that a position must be in to be compared with a place."""
    return frame_key(place.centre) if isinstance(place.centre, Pose) else ON_EARTH


def beyond(place: Place, points: _Array, limit: float) -> _Array:
    """Return how far outside a place some rows of coordinates are. Past `limit` it is rough."""
    centre = place.centre
    if place.polygon:
        return place.polygon.distances(points[:, 0], points[:, 1], limit)
    if isinstance(centre, Geo):
        return np.asarray(over_ground(points[:, 0], points[:, 1], centre) - place.extent)
    offsets = points[:, :3] - (centre.x, centre.y, centre.z)
    return np.asarray(np.sqrt(np.einsum('ij,ij->i', offsets, offsets)) - place.extent)


def runs_of(mask: _Array) -> tuple[_Array, _Array]:
    """Return the first and the last index of each run of true values."""
    edges = np.flatnonzero(np.concatenate(([False], mask)) != np.concatenate((mask, [False])))
    return edges[::2], edges[1::2] - 1


class Path:
    """Straight legs between points, through a span in which positions kept coming.

    Over a jump or a change of frame, the robot is taken to stay put until the leg's end.
    """

    def __init__(
        self, track: ThinnedTrack, keys: Sequence[ViewKey], heard: Span, *, marks_rests: bool
    ) -> None:
        """Read some pages that follow each other. It is false if none of them can be read."""
        self._track, self._is_geo = track, isinstance(track, GeoTrack)
        pages = list(filter(None, map(track.points, keys)))
        self._pages = [page for page, _ in pages]
        self._keys = [f'{page["frame"]}\0{page["map_id"]}' for page in self._pages]
        numbers = chain.from_iterable(point for _, points in pages for point in points)
        rows = np.fromiter(numbers, float).reshape(-1, 5)
        frames = np.repeat(
            [self._keys.index(key) for key in self._keys], [len(p) for _, p in pages]
        )
        order = np.argsort(rows[:, 0], kind='stable')
        first, last = np.searchsorted(rows[order, 0], heard, side='right')
        order = order[max(first - 1, 0) : last]
        self._times = np.maximum(rows[order, 0], heard[0])
        self._points, self._frames = rows[order, 1:], frames[order]
        if self:
            turning, period = (1, 360) if self._is_geo else (3, math.tau)
            self._points[:, turning] = np.unwrap(self._points[:, turning], period=period)
            self._lengths, self._jumps = self._legs(marks_rests=marks_rests)

    def __bool__(self) -> bool:
        return bool(len(self._times))

    def at(self, time: float) -> Pose | Geo:
        """Return the position at a time."""
        points, frames = self._at(np.array([time]))
        return self._track.position(self._pages[frames[0]], points[0].tolist())

    def metres(self, since: float, until: float) -> float:
        """Return the distance travelled."""
        travelled = np.concatenate(([0], np.cumsum(self._lengths)))
        start, end = np.interp((since, until), self._times, travelled)
        return float(end - start)

    def odometer(self, since: float, until: float) -> tuple[_Array, _Array]:
        """Return the times of a span's ends and of its points, and the metres gone by each."""
        inside = self._times[(self._times > since) & (self._times < until)]
        times = np.concatenate(([since], inside, [until]))
        travelled = np.interp(times, self._times, np.concatenate(([0], np.cumsum(self._lengths))))
        return times, travelled - travelled[0]

    def frames(self, since: float, until: float) -> dict[str, list[Span]]:
        """Return when the positions were in each frame."""
        if self._is_geo:
            return {ON_EARTH: [(since, until)]}
        starts = np.flatnonzero(np.diff(self._frames, prepend=-1))
        edges = [-math.inf, *self._times[starts[1:]].tolist(), math.inf]
        found: dict[str, list[Span]] = {}
        for at, frame in enumerate(self._frames[starts].tolist()):
            if spans := intervals.within([(edges[at], edges[at + 1])], since, until):
                found.setdefault(self._keys[frame], []).extend(spans)
        return found

    def stays(self, places: Sequence[Place], since: float, until: float) -> dict[str, list[Span]]:
        """Return the spans in each place. Briefly being just outside it does not end one."""
        times = self._fine_times(since, until)
        (points, frames), margin, found = self._at(times), 1.25 * self._track.step, {}
        edges = np.concatenate(([since], (times[1:] + times[:-1]) / 2, [until]))
        # Most of a path is far from any one place, so it is tested by the boxes around its parts.
        starts = np.arange(0, len(times), _BOXED)
        boxes = [bound.reduceat(points[:, :2], starts) for bound in (np.minimum, np.maximum)]
        for place in places:
            if (frame := frame_of(place)) not in ([ON_EARTH] if self._is_geo else self._keys):
                continue
            close = np.arange(len(times))
            if isinstance(centre := place.centre, Pose):
                reach, middle = place.extent + margin, np.array((centre.x, centre.y))
                meets = ((boxes[0] <= middle + reach) & (boxes[1] >= middle - reach)).all(axis=1)
                close = (starts[meets, None] + np.arange(_BOXED)).ravel()
                close = close[close < len(times)]
                close = close[frames[close] == self._keys.index(frame)]
            if not len(close):
                continue
            metres = np.full(len(times), math.inf)
            metres[close] = beyond(place, points[close], margin)
            if spans := _spans_inside(metres, edges, margin):
                found[place.name] = spans
        return found

    def _legs(self, *, marks_rests: bool) -> tuple[_Array, _Array]:
        """Return each leg's metres of travel, and whether it is a jump, which has none."""
        moves, step = np.diff(self._points[:, :3], axis=0), self._track.step
        if not len(moves):
            return np.zeros(0), np.zeros(0, bool)
        if self._is_geo:
            moves = np.radians(moves[:, :2]) * EARTH_RADIUS
            moves[:, 1] *= np.cos(np.radians(self._points[1:, 0]))
        lengths = np.linalg.norm(moves, axis=1)
        speeds = lengths / np.maximum(np.diff(self._times), 1e-6)
        usual = _running_median(speeds)
        jumps = (lengths > 2 * step) & (speeds > np.minimum(3 * usual + 2.5 * step, _MAX_SPEED))
        if not marks_rests:  # Then a jump after standing still looks like a long, slow leg.
            is_long = lengths > 2.5 * np.maximum(_running_median(lengths), step)
            jumps |= is_long & (speeds < usual / 2)
        jumps |= np.diff(self._frames) != 0
        return np.where(jumps, 0.0, lengths), jumps

    def _at(self, times: _Array) -> tuple[_Array, _Array]:
        last = len(self._times) - 1
        before = np.clip(np.searchsorted(self._times, times, side='right') - 1, 0, last)
        after = np.where(np.append(self._jumps, True)[before], before, before + 1)
        took = np.maximum(self._times[after] - self._times[before], 1e-9)
        share = np.clip((times - self._times[before]) / took, 0, 1)[:, None]
        start = self._points[before]
        return start + share * (self._points[after] - start), self._frames[before]

    def _fine_times(self, since: float, until: float) -> _Array:
        """Return times that are at most half a step apart, and on both sides of each jump."""
        cuts = np.clip(np.ceil(2 * self._lengths / self._track.step), 1, _MAX_CUTS).astype(int)
        marks = np.concatenate(([0], np.cumsum(cuts)))
        times = np.interp(np.arange(marks[-1] + 1), marks, self._times)
        times = np.concatenate((times, self._times[1:][self._jumps] - 1e-3, (since, until)))
        return np.unique(times[(times >= since) & (times <= until)])


def _spans_inside(metres: _Array, edges: _Array, margin: float) -> list[Span]:
    """Given the metres outside a place between some times, return the spans inside it."""
    spans: list[Span] = []
    left = 0
    for first, last in zip(*(ends.tolist() for ends in runs_of(metres <= 0)), strict=True):
        start, end = edges.item(first), edges.item(last + 1)
        is_brief = spans and start - spans[-1][1] <= _MAX_FLICKER
        if is_brief and metres[left:first].max() <= margin:
            start = spans.pop()[0]
        spans.append((start, end))
        left = last
    return spans


def _running_median(values: _Array) -> _Array:
    windows = sliding_window_view(np.pad(values, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    return np.asarray(np.sort(windows, axis=1)[:, _NEIGHBOURS])
