"""The history of each frame's transform, and the tf tree."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from memory_node import geometry
from memory_node.perception.clocks import MAX_STAMP_AHEAD
from memory_node.perception.topics import UnusableError
from memory_node.transform import IDENTITY, Transform, angle_between

Sample = tuple[float, float, float, float, float, float, float]  # A position, then a quaternion
Span = tuple[float, float]
ALWAYS: Span = (-math.inf, math.inf)
_SAMPLE_SIZE = 7
_LONG_CACHE = 3000
_MAX_GAP = 5.0

# A step is a jump if it is longer than the pace beside it explains. Metres, then radians.
_MIN_JUMP, _MIN_JUMP_TURN = 0.3, 0.5
_MAX_SPEED, _MAX_TURN_RATE = 10.0, 6.0  # Where there is no pace beside it to go by
_SPEED_CHANGE, _TURN_RATE_CHANGE = 1.0, 1.5

_MAX_FRAMES = 512
_SHORT_CACHE = 250
_REPARENT_AFTER = 0.5


def sample_of(position: Any, rotation: Any) -> Sample:
    """Return a Point or a Vector3, and a Quaternion, as a checked sample."""
    return checked_sample(
        (position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)
    )


def checked_sample(sample: Sample) -> Sample:
    """Return a sample as it is.

    Raises:
        UnusableError: It holds NaN, or a number that no pose has.
    """
    if not math.hypot(*sample) < 1e8:
        raise UnusableError('pose is not finite')
    return sample


class TimeCache:
    """The recent samples of one moving frame, which can be read at any time between them.

    Far more are added than read, so they are kept as bare floats. A lookup uses only those within
    its `span`, since one odometry run says nothing about another.
    """

    def __init__(self, length: int = _LONG_CACHE) -> None:
        self.end = -math.inf
        self.has_moved = False
        self._length = length
        self._times = array('d')
        self._floats = array('d')
        self._first: Sample | None = None

    @property
    def start(self) -> float:
        """The time of the oldest sample."""
        return self._times[0] if self._times else math.inf

    def lengthen(self) -> None:
        """Keep as many samples as the robot's own pose needs."""
        self._length = _LONG_CACHE

    def add(self, time: float, sample: Sample) -> None:
        """Add a sample, in its place if it came late."""
        times = self._times
        if not self.has_moved:
            self._first = self._first or sample
            self.has_moved = sample != self._first
        if time > self.end:
            self.end = time
            times.append(time)
            self._floats.extend(sample)
        else:
            at = bisect_left(times, time)
            end = at + (times[at] == time)
            times[at:end] = array('d', [time])
            self._floats[at * _SAMPLE_SIZE : end * _SAMPLE_SIZE] = array('d', sample)
        if len(times) > 2 * self._length:
            del times[: self._length], self._floats[: self._length * _SAMPLE_SIZE]

    def at(
        self, time: float, max_age: float, span: Span = ALWAYS, gap: float = _MAX_GAP
    ) -> Transform | None:
        """Interpolate over at most `gap` seconds, or else take the nearest within `max_age`."""
        times, neighbours = self._times, self._neighbours(time, span)
        if len(neighbours) == 2 and times[neighbours[1]] - times[neighbours[0]] <= gap:
            return self._interpolate(neighbours[0], time)
        nearest = min(neighbours, key=lambda at: abs(times[at] - time), default=None)
        if nearest is None or abs(times[nearest] - time) > max_age:
            return None
        return self._transform(nearest)

    def held(self, time: float, ahead: float, span: Span) -> Transform | None:
        """Like `at`, but a sample holds until the next. The first counts from `ahead` before."""
        times, neighbours = self._times, self._neighbours(time, span)
        if len(neighbours) == 2 and times[neighbours[1]] - times[neighbours[0]] <= _MAX_GAP:
            return self._interpolate(neighbours[0], time)
        begun = neighbours and times[neighbours[0]] <= time + ahead
        return self._transform(neighbours[0]) if begun else None

    def last_until(self, time: float) -> tuple[float, Transform] | None:
        """Return the last sample that is not after `time`, with its own time."""
        at = bisect_right(self._times, time) - 1
        return (self._times[at], self._transform(at)) if at >= 0 else None

    def leaps_to(self, time: float, sample: Sample) -> bool:
        """Tell whether a new sample is further from the last than the frame can have gone."""
        last = len(self._times) - 1
        if last < 0:
            return False
        metres = math.dist(self._position(last), sample[:3])
        return _is_jump(metres, time - self.end, self._speeds(last - 1))

    def _position(self, at: int) -> Sequence[float]:
        return self._floats[at * _SAMPLE_SIZE : at * _SAMPLE_SIZE + 3]

    def _speeds(self, *starts: int) -> list[float]:
        """Return the speed from each of some samples to the next, where there are both."""
        times = self._times
        return [
            math.dist(self._position(at), self._position(at + 1)) / (times[at + 1] - times[at])
            for at in starts
            if 0 <= at < len(times) - 1
        ]

    def _jumps(self, before: int, first: Transform, second: Transform) -> bool:
        times, beside = self._times, (before - 1, before + 1)
        gap, metres = times[before + 1] - times[before], math.dist(first.position, second.position)
        if metres > _MIN_JUMP and _is_jump(metres, gap, self._speeds(*beside)):
            return True
        turn = angle_between(first.rotation, second.rotation)
        if turn <= _MIN_JUMP_TURN:
            return False
        rates = (
            angle_between(self._transform(at).rotation, self._transform(at + 1).rotation)
            / (times[at + 1] - times[at])
            for at in beside
            if 0 <= at < len(times) - 1
        )
        rate = min(rates, default=_MAX_TURN_RATE / 2)
        return turn > _MIN_JUMP_TURN + (2 * rate + _TURN_RATE_CHANGE) * gap

    def _neighbours(self, time: float, span: Span) -> list[int]:
        times = self._times
        after = bisect_right(times, time)
        return [
            at
            for at in (after - 1, after)
            if 0 <= at < len(times) and span[0] <= times[at] < span[1]
        ]

    def _interpolate(self, before: int, time: float) -> Transform:
        start, end = self._times[before : before + 2]
        first, second = self._transform(before), self._transform(before + 1)
        if time == start or first == second:
            return first
        ratio = (time - start) / (end - start)
        if self._jumps(before, first, second):  # It was never halfway.
            return first if ratio < 0.5 else second
        return first.interpolate(second, ratio)

    def _transform(self, at: int) -> Transform:
        return Transform.from_floats(self._floats[at * _SAMPLE_SIZE : (at + 1) * _SAMPLE_SIZE])


def _is_jump(metres: float, gap: float, speeds: list[float]) -> bool:
    # The slower side counts, since the other may be the jump back.
    speed = 2 * min(speeds) + _SPEED_CHANGE * min(gap, 1.0) if speeds else _MAX_SPEED
    return metres > _MIN_JUMP + speed * gap


@dataclass(slots=True)
class _Edge:
    """A frame's transform in its parent: `static` if it came so, else in `cache`."""

    parent: str
    cache: TimeCache
    static: Transform | None = None


class TfBuffer:
    """The tf tree. `version` changes whenever a frame is added or gets another parent."""

    def __init__(
        self,
        map_frame: str,
        max_age: float,
        run_span: Callable[[str, float], Span],
        is_odometry: Callable[[str], bool] = geometry.is_odometry,
    ) -> None:
        self.is_odometry = is_odometry
        self.edges: dict[str, _Edge] = {}
        self.version = 0
        self._map_frame = map_frame
        self._max_age = max_age
        self._run_span = run_span

    def set_static(self, parent: str, child: str, sample: Sample) -> None:
        """Add a static transform."""
        self._attach(child, _Edge(parent, TimeCache(), Transform.from_floats(sample)))

    def cache_for(self, parent: str, child: str, time: float) -> TimeCache | None:
        """Return the cache for a transform, or None while the child has another live parent."""
        edge = self.edges.get(child)
        if edge is not None and edge.static is None:
            if edge.parent == parent:
                return edge.cache
            # Two nodes that each claim the frame would otherwise wipe its history in turn.
            if time - edge.cache.end < _REPARENT_AFTER:
                return None
        return self._attach(child, _Edge(parent, TimeCache(_SHORT_CACHE))).cache

    def has_frame(self, frame: str) -> bool:
        """Tell whether any transform names a frame."""
        return frame in self.edges or any(edge.parent == frame for edge in self.edges.values())

    def ancestors(self, frame: str) -> list[str]:
        """Return a frame and those above it, up to the root or to where a cycle closes."""
        frames = {frame: None}
        while (edge := self.edges.get(frame)) and edge.parent not in frames:
            frame = edge.parent
            frames[frame] = None
        return list(frames)

    def is_map(self, frame: str) -> bool:
        """Tell whether a frame is the map, with or without a robot's prefix."""
        return frame == self._map_frame or frame.endswith('/' + self._map_frame)

    def lookup_transform(self, target: str, source: str, time: float) -> Transform | None:
        """Return the transform of `source` in `target`, or None if tf does not have it."""
        if target == source:
            return IDENTITY
        from_source, from_target = self.ancestors(source), self.ancestors(target)
        shared = (frame for frame in from_source if frame in from_target)
        common = target if target in from_source else next(shared, None)
        if common is None:
            return None
        down = self._chain(from_source[: from_source.index(common)], time)
        if down is None or common == target:
            return down
        up = self._chain(from_target[: from_target.index(common)], time)
        return None if up is None else up.inverse() @ down

    def is_held(self, child: str) -> bool:
        """Tell whether a frame's last transform stays valid, however old it is.

        That goes for a localiser's correction, and for a mount that is republished on /tf.
        """
        edge = self.edges[child]
        if edge.static is not None or self.is_odometry(child) or self.is_map(child):
            return True
        return not (edge.cache.has_moved or self.is_in_world(child))

    def is_in_world(self, child: str) -> bool:
        """Tell whether /tf gives a frame in a frame that stands still."""
        edge = self.edges[child]
        parent = edge.parent
        still = self.is_odometry(parent) or self.is_map(parent) or parent == 'world'
        return still and edge.static is None

    def _chain(self, children: list[str], time: float) -> Transform | None:
        whole = IDENTITY
        for child in children:
            step = self._step(child, time)
            if step is None:
                return None
            whole = step if whole is IDENTITY else step @ whole
        return whole

    def _step(self, child: str, time: float) -> Transform | None:
        edge = self.edges[child]
        if edge.static is not None:
            return edge.static
        if not self.is_held(child):
            return edge.cache.at(time, self._max_age, self._run_span(edge.parent, time))
        span = self._run_span(child, time)
        return edge.cache.held(time, max(self._max_age, MAX_STAMP_AHEAD), span)

    def _attach(self, child: str, edge: _Edge) -> _Edge:
        if child not in self.edges and len(self.edges) >= _MAX_FRAMES:
            # A tracker may give each object a frame of its own. The longest silent ones go.
            for frame in sorted(self.edges, key=self._priority)[: _MAX_FRAMES // 8]:
                del self.edges[frame]
        self.edges[child] = edge
        self.version += 1
        return edge

    def _priority(self, child: str) -> tuple[bool, float]:
        edge = self.edges[child]
        vital = self.is_odometry(child) or child.rpartition('/')[2].startswith('base_')
        return vital, math.inf if edge.static else edge.cache.end
