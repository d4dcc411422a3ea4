"""How far the robot went in a span of time, and when it was in each named place."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from memory_node import intervals
from memory_node.derived import path
from memory_node.derived.travel import History, Stretch, Travel
from memory_node.geometry import frame_key
from memory_node.intervals import Span
from memory_node.places import Place
from memory_node.query import EVERYTHING
from memory_node.reader import Reader, Rows, Snapshot
from memory_node.recall.situation import time_of_pose
from memory_node.results import Stay

_MAX_STAYS = 500
_MAX_BLINK = 2.0  # Being out of a place for so long does not end a stay.
_MAX_EPISODE_GAP = 600.0  # Between two episodes of one stay
_MAX_READ = 500
_BLIND_SECONDS, _BLIND_SHARE = 5.0, 0.02  # Without a position for less, no place is in doubt.


class Itinerary:
    """Gathers a span's stays from the tracks, and from episodes where there is no track."""

    def __init__(self, history: History, places: list[Place], since: float, until: float) -> None:
        self._stretches, self._places = history.stretches, places
        self._since, self._until = since, until
        self._distance: float | None = None
        self._stays: dict[str, list[Span]] = defaultdict(list)
        self._known: dict[str, list[Span]] = defaultdict(list)  # By frame
        self._last: dict[str, float] = {}  # The time of the last position in each frame

    def add_tracks(self, reader: Reader) -> None:
        """Read the tracks an hour at a time. GPS gives the distance where there is no pose."""
        posed = [(one.start, one.end) for one in self._stretches['pose']]
        has_geo_places = any(path.frame_of(place) == path.ON_EARTH for place in self._places)
        for stretch in self._stretches['pose']:
            self._add(reader, stretch, (self._since, self._until), metres=True, stays=True)
        for stretch in self._stretches['gps']:
            for span in intervals.within([(stretch.start, stretch.end)], self._since, self._until):
                for part in intervals.outside(span, posed):
                    self._add(reader, stretch, part, metres=True, stays=False)
                self._add(reader, stretch, span, metres=False, stays=has_geo_places)

    def add_episodes(self, snapshot: Snapshot, rows: Rows) -> Rows:
        """Take the poses of those episodes that no track covers, and return their rows."""
        tracked = intervals.union(
            (one.start, one.end) for stretches in self._stretches.values() for one in stretches
        )
        if tracked:
            is_loose = np.searchsorted(np.ravel(tracked), rows.field('stamp'), 'right') % 2 == 0
            handles = np.array(rows.field('handle'), np.intp)[is_loose].tolist()
            rows = snapshot.select(EVERYTHING.where(handles=handles))
        if rows and self._places:
            self._add_samples(*_samples(snapshot, rows))
        return rows

    def fields(self, recorded: list[Span]) -> dict[str, Any]:
        """Return its fields of a story."""
        spans = {name: intervals.union(found, _MAX_BLINK) for name, found in self._stays.items()}
        last = {p.name: self._last.get(path.frame_of(p), math.inf) for p in self._places}
        end = max(self._last.values(), default=math.inf)
        latest = sorted((*span, name) for name, of in spans.items() for span in of[-_MAX_STAYS:])
        kept = set(latest[-_MAX_STAYS:])
        for name, of in spans.items():
            longest = max(of, key=lambda span: span[1] - span[0])
            kept |= {(*span, name) for span in (of[0], of[-1], longest)}
        duration = intervals.length(recorded)
        needed = duration - max(_BLIND_SHARE * duration, min(_BLIND_SECONDS, duration / 2))
        known = {frame: intervals.length(intervals.union(of)) for frame, of in self._known.items()}
        unvisited = [place for place in self._places if place.name not in spans]
        in_order = sorted(spans, key=lambda name: spans[name][0])
        return {
            'distance': self._distance,
            'stays': [
                Stay(name, since, until, until >= last[name] >= end - _MAX_BLINK)
                for since, until, name in sorted(kept)
            ],
            'visits': {name: len(spans[name]) for name in in_order},
            'time_in': {name: intervals.length(spans[name]) for name in in_order},
            'unvisited': sorted(place.name for place in unvisited),
            'unchecked': sorted(
                p.name for p in unvisited if known.get(path.frame_of(p), -1.0) < needed
            ),
        }

    def _add(
        self, reader: Reader, stretch: Stretch, span: Span, *, metres: bool, stays: bool
    ) -> None:
        for hour in stretch.hours(*span) if metres or stays else ():
            with reader.snapshot() as snapshot:
                leg = snapshot.view(Travel).leg(stretch, hour, self._places)
            if metres and leg.frames:
                self._distance = (self._distance or 0.0) + leg.metres
            for name, spans in leg.stays.items() if stays else ():
                self._stays[name] += spans
            for frame, spans in leg.frames.items():
                self._known[frame] += spans
                self._last[frame] = max(self._last.get(frame, -math.inf), spans[-1][1])

    def _add_samples(self, frames: np.ndarray, samples: np.ndarray) -> None:
        """Add rows of time, x, y, z, latitude and longitude. A stay lasts from one to another."""
        order = np.argsort(samples[:, 0], kind='stable')
        order = order[(samples[order, 0] >= self._since) & (samples[order, 0] <= self._until)]
        frames, samples = frames[order], samples[order]
        for frame in {*frames.tolist(), path.ON_EARTH}:
            # NumPy would drop the NUL that ends a frame's key.
            on_earth, in_frame = frame == path.ON_EARTH, [one == frame for one in frames]
            chosen = samples[~np.isnan(samples[:, 4]) if on_earth else in_frame]
            if not len(chosen):
                continue
            times, points = chosen[:, 0], chosen[:, 4:] if on_earth else chosen[:, 1:4]
            self._last[frame] = times.item(-1)
            after_gaps = np.flatnonzero(np.diff(times) > _MAX_EPISODE_GAP) + 1
            times = np.insert(times, after_gaps, np.nan)
            for place in (one for one in self._places if path.frame_of(one) == frame):
                inside = np.insert(path.beyond(place, points, 0.0) <= 0, after_gaps, False)
                if inside.any():
                    firsts, lasts = (times[ends].tolist() for ends in path.runs_of(inside))
                    self._stays[place.name] += zip(firsts, lasts, strict=True)


def _samples(snapshot: Snapshot, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames and the rows that `_add_samples` takes."""
    among = EVERYTHING.where(handles=rows.field('handle'))
    plain = snapshot.select(among.where(lacks=('target',)))
    names = ('stamp', 'x', 'y', 'z', 'latitude', 'longitude')
    samples = np.array([plain.field(name) for name in names], float).T
    has_ended = np.array(plain.field('outcome'), object) != ''
    samples[has_ended, 0] = np.array(plain.field('last_seen'), float)[has_ended]
    frames, more = plain.field('frame'), []
    # The index has the position of a target, so the robot's own must be read.
    for one in snapshot.read(snapshot.select(among.where(has=('target',)), 'newest', _MAX_READ)):
        frames.append(frame_key(one.pose) if one.pose else '')
        local = (one.pose.x, one.pose.y, one.pose.z) if one.pose else (math.nan,) * 3
        fix = (one.geo.latitude, one.geo.longitude) if one.geo else (math.nan,) * 2
        more.append((time_of_pose(one), *local, *fix))
    return np.array(frames, object), np.concatenate((samples, np.reshape(more, (-1, 6))))
