"""Where the robot was at a given time, from the best source that knows."""

import math
import re
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from memory_node.config import Config
from memory_node.corrections import PoseCorrection
from memory_node.geometry import Geo, Pose, is_odometry
from memory_node.perception.localization.jumps import JumpDetector
from memory_node.perception.localization.transforms import ALWAYS, Sample, Span, TfBuffer, TimeCache
from memory_node.transform import Point, Transform

_FUSED = re.compile(r'filtered|fused|ekf|global_position(/global|_v\d+)?$')
_DENSE_PERIOD = 0.25  # Poses that come this often need no help from odometry.
_MAX_ANCHOR_AGE = 20.0

_USUAL_BASES = ('base_link', 'base_footprint')

# Odometry resets, in metres and seconds
_AT_ORIGIN = 0.05
_MIN_JUMP = 1.0
_IMPOSSIBLE_SPEED = 10.0
_RESET_SILENCE = 1.0
_MAX_RUNS = 8

# GPS
LatLonAlt = tuple[float, float, float]
_MAX_FIXES = 1500
_MAX_FIX_GAP = 5.0
_NULL_ISLAND = 1e-7


class _Estimate(NamedTuple):
    """The frame `body` in `frame`, from a source that has samples from `oldest` to `newest`."""

    transform: Transform
    frame: str
    body: str
    oldest: float
    newest: float


@dataclass(eq=False)
class _Source:
    """A pose topic. `anchor` is the time of its last pose, and what odometry said then."""

    frame: str
    child: str
    odometric: bool
    rank: int
    cache: TimeCache = field(default_factory=TimeCache)
    samples: int = 0
    anchor: tuple[float, _Estimate] | None = None


class PoseResolver:
    """The robot's pose, from tf, pose topics and GPS fixes.

    Samples are only buffered as they come. The geometry is done when a pose is asked for.

    Attributes:
        correction: What later news has said about past poses. All but `uncorrected` apply it.
    """

    def __init__(self, config: Config, on_odometry_run: Callable[[str, str], None]) -> None:
        self.correction = PoseCorrection.none()
        self.jumps = JumpDetector()
        self._resolved = -math.inf  # The latest time that a pose was asked for
        self._config = config
        self._max_age = config.pose_max_age
        self._on_odometry_run = on_odometry_run
        self._runs = _OdometryRuns(self._begin_run)
        self._tf = TfBuffer(config.map_frame, self._max_age, self._runs.span)
        self._base = _BaseFrame(self._tf, config.base_frame)
        self._sources: dict[str, _Source] = {}
        self._ranked: list[_Source] = []
        self._receivers: dict[str, _GpsHistory] = {}

    @property
    def has_fixed_map(self) -> bool:
        """Whether AMCL is heard. It localises in a finished map, and closes no loops."""
        return any(topic.endswith('amcl_pose') for topic in self._sources)

    def static_copy(self) -> 'PoseResolver':
        """Return a resolver with only the static transforms, which are not published twice."""
        fresh = PoseResolver(self._config, self._on_odometry_run)
        fresh._tf.edges |= {child: e for child, e in self._tf.edges.items() if e.static}
        return fresh

    def add(
        self,
        topic: str,
        frame: str,
        time: float,
        sample: Sample,
        child: str = '',
        *,
        restarted: bool = False,
        fallback: bool = False,
    ) -> None:
        """Add a pose of the robot. A `fallback` source is used only when no other has one."""
        source = self._sources.get(topic)
        if source is None or source.frame != frame:
            rank = 2 if fallback else 0 if _FUSED.search(topic) else 1
            new = self._sources[topic] = _Source(frame, child.lstrip('/'), is_odometry(frame), rank)
            others = (other for other in self._ranked if other is not source)
            self._ranked, source = sorted([*others, new], key=lambda one: one.rank), new
            self._base.suggest(source.child)
        if source.odometric:
            self._runs.watch(frame, source.cache, time, sample, restarted=restarted)
        self.jumps.watch_pose(source.cache, time, sample, frame if source.odometric else '')
        source.cache.add(time, sample)
        source.samples += 1

    def add_transform(self, parent: str, child: str, time: float, sample: Sample) -> None:
        """Add a transform of /tf."""
        cache = self._tf.cache_for(parent, child, time)
        if cache is None:
            return
        if is_odometry(parent) and child in self._base.chain:
            self._runs.watch(parent, cache, time, sample)
            self.jumps.watch_pose(cache, time, sample, parent)
        if self._tf.is_map(parent) and is_odometry(child):
            self.jumps.add_correction(cache, child, time, sample, self._resolved)
        else:
            cache.add(time, sample)

    def add_static(self, parent: str, child: str, sample: Sample) -> None:
        """Add a transform of /tf_static."""
        self._tf.set_static(parent, child, sample)

    def add_geo(self, topic: str, time: float, where: LatLonAlt | None) -> None:
        """Add a GPS position, or None for a lost fix."""
        if topic not in self._receivers:
            receivers = [*self._receivers.items(), (topic, _GpsHistory())]
            self._receivers = dict(sorted(receivers, key=lambda r: (not _FUSED.search(r[0]), r[0])))
        self._receivers[topic].add(time, where)

    def tick(self, now: float) -> None:
        """Anchor silent localisers to odometry while it is buffered, and prefer faster topics."""
        ranked = self._ranked
        for at, source in enumerate(ranked):
            end = source.cache.end
            due = not source.odometric and _DENSE_PERIOD < now - end < _MAX_ANCHOR_AGE
            if due and not (source.anchor and source.anchor[0] == end <= source.anchor[1].newest):
                odometry = self._odometry(end)
                source.anchor = (end, odometry) if odometry else None
            # By a wide margin, so that topics of one rate do not take turns.
            ahead = ranked[max(at - 1, 0)]
            if ahead.rank == source.rank and source.samples > 2 * ahead.samples + 2:
                ranked[at - 1], ranked[at] = source, ahead

    def pose(self, time: float) -> Pose | None:
        """Return the robot's pose, or None if no source knows it."""
        pose = self.uncorrected(time)
        return pose and self.correction.apply(time, pose)

    def uncorrected(self, time: float) -> Pose | None:
        """Return the robot's pose as its sources gave it at the time."""
        self._resolved = max(self._resolved, time)
        estimate = self._estimate(time)
        if estimate is None:
            return None
        return estimate.transform.pose(estimate.frame, self._runs.name(estimate.frame, time))

    def frame_pose(self, frame: str, time: float) -> Pose | None:
        """Return the pose of any tf frame in the frame of `pose(time)`, if tf joins the two."""
        frame, estimate = frame.lstrip('/'), self._estimate(time)
        target = estimate.frame if estimate else self._config.map_frame
        lookup = self._tf.lookup_transform
        if estimate and frame != target and (mount := lookup(estimate.body, frame, time)):
            transform: Transform | None = estimate.transform @ mount
        else:
            transform = lookup(target, frame, time)
        if transform is None:
            return None
        self._resolved = max(self._resolved, time)
        return self.correction.apply(time, transform.pose(target, self._runs.name(target, time)))

    def locate(self, frame: str, point: Point, time: float) -> Pose | None:
        """Return a point of any tf frame in the frame of `pose(time)`, if tf joins the two."""
        origin = self.frame_pose(frame, time)
        if origin is None or not math.hypot(*point) < 1e8:
            return None
        return Pose(*Transform.of(origin).apply(point), frame=origin.frame, map_id=origin.map_id)

    def mount(self, frame: str, time: float) -> Transform | None:
        """Return a tf frame in the robot's body frame, the one that `pose(time)` is of."""
        estimate = self._estimate(time)
        body = estimate.body if estimate else self._base.chain[0]
        return self._tf.lookup_transform(body, frame.lstrip('/'), time)

    def geo(self, time: float) -> Geo | None:
        """Return the robot's latitude and longitude, or None if no source knows them."""
        known = (fixes.at(time, self._max_age) for fixes in self._receivers.values())
        return next(filter(None, known), None)

    def has_caught_up(self, time: float) -> bool:
        """Tell whether the best source has data up to `time`, so that waiting gains nothing."""
        if estimate := self._estimate(time):
            return estimate.newest >= time
        only_geo = not self._sources and len(self._base.chain) == 1
        return only_geo and any(fixes.end >= time for fixes in self._receivers.values())

    def span(self, time: float) -> Span:
        """Return from when to when the source of `pose(time)` has samples."""
        estimate = self._estimate(time)
        return (estimate.oldest, estimate.newest) if estimate else (math.inf, time)

    def _begin_run(self, frame: str, run: str, start: float) -> None:
        self.jumps.reset_at = max(self.jumps.reset_at, start)
        self._on_odometry_run(frame, run)

    def _estimate(self, time: float) -> _Estimate | None:
        """Return the best pose in the map, else in another fixed frame, else by odometry."""
        map_frame = self._config.map_frame
        if estimate := self._base.in_map(map_frame, time):
            return estimate
        elsewhere = []
        for estimate in self._candidates(time):
            if into_map := self._tf.lookup_transform(map_frame, estimate.frame, time):
                return estimate._replace(transform=into_map @ estimate.transform, frame=map_frame)
            elsewhere.append(estimate)
        return min(
            elsewhere,
            key=lambda estimate: (not self._tf.is_map(estimate.frame), is_odometry(estimate.frame)),
            default=None,
        )

    def _candidates(self, time: float) -> Iterator[_Estimate]:
        if estimate := self._base.in_own_frame(time):
            yield estimate
        for source in self._ranked:
            if source.odometric:
                estimate = self._read(source, time)
            elif self._base.is_on_robot(source.frame):  # Then it is a pose of something else.
                continue
            else:
                estimate = self._extrapolated(source, time) or self._read(source, time)
            if estimate:
                yield estimate

    def _read(self, source: _Source, time: float) -> _Estimate | None:
        transform = source.cache.at(time, self._max_age, self._runs.span(source.frame, time))
        if transform is None:
            return None
        body = source.child or self._base.chain[0]
        return _Estimate(transform, source.frame, body, source.cache.start, source.cache.end)

    def _extrapolated(self, source: _Source, time: float) -> _Estimate | None:
        """Return a sparse source's last pose, moved on by what odometry has measured since."""
        cache = source.cache
        if cache.at(time, 0, gap=_DENSE_PERIOD) or not (last := cache.last_until(time)):
            return None
        then, transform = last
        anchored = source.anchor[1] if source.anchor and source.anchor[0] == then else None
        start, end = self._odometry(then) or anchored, self._odometry(time)
        if not (start and end) or (start.frame, start.body) != (end.frame, end.body):
            return None
        if self._runs.name(end.frame, then) != self._runs.name(end.frame, time):
            return None
        moved = transform @ start.transform.inverse() @ end.transform
        body = source.child or self._base.chain[0]
        return _Estimate(moved, source.frame, body, max(cache.start, end.oldest), end.newest)

    def _odometry(self, time: float) -> _Estimate | None:
        estimate = self._base.in_own_frame(time)
        if estimate and is_odometry(estimate.frame):
            return estimate
        return next(filter(None, (self._read(s, time) for s in self._ranked if s.odometric)), None)


class _BaseFrame:
    """Finds which tf frame is the robot, and looks up where tf says that it is."""

    def __init__(self, tf: TfBuffer, base_frame: str) -> None:
        self._tf = tf
        self._names = (base_frame,) if base_frame else _USUAL_BASES
        self._guessing = not base_frame
        self._odometry_child = ''
        self._chain: list[str] = []
        self._version = -1

    @property
    def chain(self) -> list[str]:
        """The frames from the base frame up to the root."""
        tf = self._tf
        if self._version != tf.version:
            self._version, self._chain = tf.version, tf.ancestors(self._find_base())
            for frame in self._chain[:-1]:
                tf.edges[frame].cache.lengthen()
        return self._chain

    def suggest(self, odometry_child: str) -> None:
        """Record the child frame of an odometry topic, as a candidate for the base frame."""
        if not self._odometry_child:
            self._odometry_child, self._version = odometry_child, -1

    def is_on_robot(self, frame: str) -> bool:
        """Tell whether a frame moves with the robot."""
        return _is_base(frame) or self.chain[0] in self._tf.ancestors(frame)

    def in_map(self, map_frame: str, time: float) -> _Estimate | None:
        """Return the robot's pose in the map."""
        prefixed = (f for f in self.chain if f != map_frame and self._tf.is_map(f))
        return self._in(map_frame, time) or self._in(next(prefixed, ''), time)

    def in_own_frame(self, time: float) -> _Estimate | None:
        """Return the robot's pose in its odometry frame, or with none in the tree's root."""
        above = self.chain[1:]
        frame = next(filter(is_odometry, above), above[-1] if above else '')
        return None if _is_base(frame) else self._in(frame, time)

    def _in(self, frame: str, time: float) -> _Estimate | None:
        tf, chain = self._tf, self.chain
        transform = tf.lookup_transform(frame, chain[0], time) if frame else None
        if transform is None:
            return None
        below = chain[: chain.index(frame)] if frame in chain else chain[:-1]
        moving = [tf.edges[child].cache for child in below if not tf.is_held(child)]
        # Mounts and placeholders alone say nothing of where the robot has gone.
        if not moving:
            return None
        oldest, newest = max(one.start for one in moving), min(one.end for one in moving)
        return _Estimate(transform, frame, chain[0], oldest, newest)

    def _find_base(self) -> str:
        edges, hint = self._tf.edges, self._odometry_child
        prefix = hint[: hint.rfind('/') + 1]
        exact = [*(prefix + name for name in self._names), *self._names]
        if self._guessing:
            exact.append(hint)
        prefixed = (f for name in self._names for f in sorted(edges) if f.endswith('/' + name))
        placed = next((frame for frame in exact if frame in edges), '') or next(prefixed, '')
        if placed:
            return placed
        roots = {edge.parent for edge in edges.values()}
        return next((frame for frame in exact if frame in roots), self._names[0])


def _is_base(frame: str) -> bool:
    return frame.rpartition('/')[2] in _USUAL_BASES


class _OdometryRuns:
    """Names each run: a period in which an odometry frame kept one origin.

    All the sources of one frame, tf and topics, share its runs.
    """

    def __init__(self, on_run: Callable[[str, str, float], None]) -> None:
        self._on_run = on_run
        self._runs: dict[str, list[tuple[float, str]]] = {}

    def watch(
        self, frame: str, cache: TimeCache, time: float, sample: Sample, *, restarted: bool = False
    ) -> None:
        """Begin a run if a sample starts one. Call it before the sample is added to `cache`."""
        runs = self._runs.get(frame)
        if runs is None:
            start = -math.inf
        elif (restarted or _was_reset(cache, time, sample)) and runs[-1][0] <= cache.end:
            start = time  # No other source has told of this reset yet.
        else:
            return
        # Named after its first sample, so that one bag gives one run however often it is read.
        name = f'run-{time:.0f}-{zlib.crc32(repr((time, sample)).encode()):08x}'
        self._runs[frame] = [*(runs or ())[-_MAX_RUNS:], (start, name)]
        self._on_run(frame, name, start)

    def name(self, frame: str, time: float) -> str:
        """Return a frame's run at a moment, or '' if it has none."""
        return next((n for start, n in reversed(self._runs.get(frame, ())) if start <= time), '')

    def span(self, frame: str, time: float) -> Span:
        """Return when that run began and ended."""
        end = math.inf
        for start, _ in reversed(self._runs.get(frame, ())):
            if start <= time:
                return start, end
            end = start
        return ALWAYS if end == math.inf else (end, end)


def _was_reset(cache: TimeCache, time: float, sample: Sample) -> bool:
    """Tell whether odometry has started again: it is at its origin, and did not drive there."""
    # Height is left out, as a base may stand above the floor that its odometry starts on.
    if math.hypot(sample[0], sample[1]) > _AT_ORIGIN or not (last := cache.last_until(math.inf)):
        return False
    jump, gap = math.dist(last[1].position[:2], sample[:2]), time - last[0]
    return jump > _MIN_JUMP and (jump > _IMPOSSIBLE_SPEED * gap or gap > _RESET_SILENCE)


def lat_lon_alt(latitude: float, longitude: float, altitude: float) -> LatLonAlt | None:
    """Return the numbers if they are a position. Receivers with no fix send NaN or zeros."""
    real = abs(latitude) <= 90 and -180 <= longitude <= 360
    if not real or abs(latitude) + abs(longitude) < _NULL_ISLAND:
        return None
    return float(latitude), float(longitude), float(altitude)


class _GpsHistory:
    """The recent positions from one receiver. None marks a time at which it had no fix."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._positions: list[LatLonAlt | None] = []

    @property
    def end(self) -> float:
        """The time of the last message."""
        return self._times[-1] if self._times else -math.inf

    def add(self, time: float, where: LatLonAlt | None) -> None:
        """Add a position, in its place if it came late."""
        at = bisect_right(self._times, time)
        self._times.insert(at, time)
        self._positions.insert(at, where)
        if len(self._times) > 2 * _MAX_FIXES:
            del self._times[:_MAX_FIXES], self._positions[:_MAX_FIXES]

    def at(self, time: float, max_age: float) -> Geo | None:
        """Interpolate, or else take the nearest fix within `max_age`. None while it is lost."""
        times, positions = self._times, self._positions
        after = bisect_right(times, time)
        beside = [at for at in (after - 1, after) if 0 <= at < len(times)]
        known = [(times[at], where) for at in beside if (where := positions[at])]
        if not known or (after and positions[after - 1] is None):
            return None
        (start, first), (end, second) = known[0], known[-1]
        if 0 < end - start <= _MAX_FIX_GAP:
            return _geo(first, second, (time - start) / (end - start))
        when, nearest = min(known, key=lambda fix: abs(fix[0] - time))
        return _geo(nearest, nearest, 0) if abs(when - time) <= max_age else None


def _geo(first: LatLonAlt, second: LatLonAlt, ratio: float) -> Geo:
    east = math.remainder(second[1] - first[1], 360)  # The short way over the date line
    altitude = first[2] + ratio * (second[2] - first[2]) if ratio else first[2]
    return Geo(
        first[0] + ratio * (second[0] - first[0]),
        math.remainder(first[1] + ratio * east, 360),
        altitude if math.isfinite(altitude) else None,
    )
