"""Where the robot was at a given time, from the best source that knows."""

import math
from collections.abc import Callable, Iterator

from memory_node.config import Config
from memory_node.corrections import PoseCorrection
from memory_node.geometry import Geo, Pose
from memory_node.perception import names
from memory_node.perception.localization.base import TF, BaseFrame, Estimate
from memory_node.perception.localization.gps import GpsHistory, LatLonAlt
from memory_node.perception.localization.jumps import JumpDetector
from memory_node.perception.localization.runs import OdometryRuns
from memory_node.perception.localization.selection import ONLY_VELOCITY, SourceSelector
from memory_node.perception.localization.sources import LOST, PoseSource
from memory_node.perception.localization.transforms import Sample, Span, TfBuffer
from memory_node.perception.robots import Neighbours
from memory_node.transform import Point, Transform

_DENSE_PERIOD = 0.25  # Poses that come this often need no help from odometry.
_MAX_ANCHOR_AGE = 20.0
_SELECTION_PERIOD = 0.5
_STARTS_AT_ORIGIN = 0.25  # Metres
_MAX_LISTED = 4
_NULL_ISLAND = 1e-7


class PoseResolver:
    """The robot's pose, from tf, pose topics and GPS fixes.

    Samples are only buffered as they come. The geometry is done when a pose is asked for.

    Attributes:
        correction: What later news has said about past poses. All but `uncorrected` apply it.
    """

    def __init__(
        self,
        config: Config,
        on_odometry_run: Callable[[str, str], None],
        neighbours: Neighbours | None = None,
    ) -> None:
        self.correction = PoseCorrection.none()
        self.jumps = JumpDetector()
        self._resolved = -math.inf  # The latest time that a pose was asked for
        self._config = config
        self._max_age = config.pose_max_age
        self._on_odometry_run = on_odometry_run
        self._neighbours = neighbours or Neighbours()
        self._runs = runs = OdometryRuns(self._begin_run)
        self._tf = TfBuffer(config.map_frame, self._max_age, runs.span, runs.restarts)
        self._base = BaseFrame(self._tf, config.base_frame, self._neighbours)
        self._selector = SourceSelector(self._tf, self._base, runs, self._neighbours)
        self._next_selection = -math.inf
        self._fixed_root = ''  # The root of tf, once it is known not to start with the robot
        # By topic: the time of a localiser's last pose, and what odometry said then
        self._anchors: dict[str, tuple[float, Estimate]] = {}
        self._receivers: dict[str, GpsHistory] = {}
        self._used: dict[tuple[str, str, str], None] = {}  # Each source, frame and body

    @property
    def has_fixed_map(self) -> bool:
        """Whether AMCL is heard. It localises in a finished map, and closes no loops."""
        return any(topic.endswith('amcl_pose') for topic in self._selector.sources)

    @property
    def ambiguity(self) -> str:
        """A warning if it is not clear which body is the robot, else ''."""
        if self._base.chain and (rivals := self._base.rivals) and not self._selector.ranked:
            return (
                f'{", ".join(rivals[:_MAX_LISTED])} are the frames of several robots, and nothing '
                'says which is this one, so none is used. Set base_frame'
            )
        return self._selector.ambiguity

    def static_copy(self, *, same_runs: bool = False) -> 'PoseResolver':
        """Return a resolver with only the static transforms, which are not published twice."""
        fresh = PoseResolver(self._config, self._on_odometry_run, self._neighbours)
        fresh._tf.edges |= {child: e for child, e in self._tf.edges.items() if e.static}
        fresh._used = self._used
        if same_runs:
            fresh._runs.carry_on(self._runs.current())
        return fresh

    def expect(self, topic: str, *, named: bool = False) -> None:
        """Say that a topic is read, and that evidence must show whose poses it has."""
        self._selector.expected[topic] = named

    def expects(self, topic: str) -> bool:
        """Tell whether a topic is read for poses."""
        return topic in self._selector.expected

    def reconsider(self) -> None:
        """Choose the base frame and the sources again, since more is known of the robots."""
        self._base.reconsider()
        self._next_selection = -math.inf

    def add(
        self,
        topic: str,
        frame: str,
        time: float,
        sample: Sample,
        child: str | None = None,
        *,
        restarted: bool = False,
        fallback: bool = False,
        variance: float = 0.0,
        speed: float = 0.0,
    ) -> str | None:
        """Add a pose, or return why it is not used.

        Only odometry has a `child`, which may be ''. A `fallback` source is used only when no other
        has a pose. `variance` is that of x or y. `speed` matters only while both are 0.
        """
        source = self._selector.sources.get(topic)
        if source is None or source.frame != frame:
            source = self._add_source(topic, frame, sample, child)
            source.is_weak = fallback
        if not source.has_position:
            source.add_speed(time, speed)
        reset = source.screen(time, sample, variance)
        if reset is None:
            return LOST
        source.samples += 1
        if not source.has_position:
            self._note_first_values(source, time, sample)
        if not (source.objection or source.apart_from):
            if source.restarts:
                self._runs.watch(frame, source.cache, time, sample, restarted=restarted or reset)
            self.jumps.watch_pose(source.cache, time, sample, frame if source.restarts else '')
        source.cache.add(time, sample)
        return source.objection or None

    def lose(self, topic: str, time: float) -> None:
        """Say that a topic's message had no pose in it."""
        if source := self._selector.sources.get(topic):
            source.lose(time)

    def add_command(self, time: float, forward: float, left: float, turn_rate: float) -> None:
        """Add a velocity command, which can tell the robot from other tracked bodies."""
        self._selector.add_command(time, forward, left, turn_rate)

    def add_transform(self, parent: str, child: str, time: float, sample: Sample) -> None:
        """Add a transform of /tf."""
        cache = self._tf.cache_for(parent, child, time)
        if cache is None:
            return
        restarts = self._runs.restarts
        if child in self._base.chain and (restarts(parent) or self._starts_here(parent, sample)):
            self._runs.watch(parent, cache, time, sample)
            self.jumps.watch_pose(cache, time, sample, parent)
        if self._tf.is_map(parent) and restarts(child):
            self.jumps.add_correction(cache, child, time, sample, self._resolved)
        else:
            cache.add(time, sample)

    def add_static(self, parent: str, child: str, sample: Sample) -> None:
        """Add a transform of /tf_static."""
        self._tf.set_static(parent, child, sample)

    def add_geo(self, topic: str, time: float, where: LatLonAlt | None) -> None:
        """Add a GPS position, or None for a lost fix."""
        if topic not in self._receivers:
            receivers = [*self._receivers.items(), (topic, GpsHistory())]
            receivers.sort(key=lambda one: (not names.is_fused(one[0]), one[0]))
            self._receivers = dict(receivers)
        self._receivers[topic].add(time, where)

    def tick(self, now: float) -> None:
        """Weigh the sources, and anchor silent localisers to odometry while it is buffered."""
        if now >= self._next_selection:
            self._next_selection = now + _SELECTION_PERIOD
            self._selector.weigh(self._read)
            self._selector.select(now)
            while len(self._used) > _MAX_LISTED:
                del self._used[next(iter(self._used))]
        for source in self._selector.sources.values():
            end, anchor = source.cache.end, self._anchors.get(source.topic)
            due = not source.restarts and _DENSE_PERIOD < now - end < _MAX_ANCHOR_AGE
            settled = anchor and anchor[0] == end <= anchor[1].newest
            if due and not settled and (odometry := self._odometry(end)):
                self._anchors[source.topic] = end, odometry

    def is_odometry(self, frame: str) -> bool:
        """Tell whether a frame starts wherever the robot does."""
        return self._runs.restarts(frame)

    def shows_motion(self, topic: str) -> bool:
        """Tell whether a topic's latest message says how this robot is moving."""
        source = self._selector.sources.get(topic)
        if source is None:
            return False
        return source.objection == ONLY_VELOCITY or not (source.objection or source.is_lost)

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
        self._used[estimate.source, estimate.frame, estimate.body] = None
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

    def body(self, time: float) -> str:
        """Return the robot's body frame, the one that `pose(time)` is of."""
        estimate = self._estimate(time)
        return estimate.body if estimate else self._base.chain[0]

    def mount(self, frame: str, time: float) -> Transform | None:
        """Return a tf frame in the robot's body frame, the one that `pose(time)` is of."""
        frame, sources = frame.lstrip('/'), self._selector.sources.values()
        may_be_body = frame in self._base.chain or any(one.child == frame for one in sources)
        if not (may_be_body or self._tf.has_frame(frame)):  # Far cheaper than finding the body
            return None
        return self._tf.lookup_transform(self.body(time), frame, time)

    def geo(self, time: float) -> Geo | None:
        """Return the robot's latitude and longitude, or None if no source knows them."""
        known = (fixes.at(time, self._max_age) for fixes in self._receivers.values())
        return next(filter(None, known), None)

    def has_caught_up(self, time: float) -> bool:
        """Tell whether the best source has data up to `time`, so that waiting gains nothing."""
        if estimate := self._estimate(time):
            return estimate.newest >= time
        only_geo = not self._selector.sources and len(self._base.chain) == 1
        return only_geo and any(fixes.end >= time for fixes in self._receivers.values())

    def span(self, time: float) -> Span:
        """Return from when to when the source of `pose(time)` has samples."""
        estimate = self._estimate(time)
        return (estimate.oldest, estimate.newest) if estimate else (math.inf, time)

    def describe(self) -> str:
        """Say which sources have placed the robot, or why none has."""
        refused = {topic for topic, source in self._selector.sources.items() if source.objection}
        used = [self._described(*one) for one in reversed(self._used) if one[0] not in refused]
        used += [f'{topic}, for latitude and longitude' for topic in list(self._receivers)[:1]]
        nothing = 'no tf, odometry or pose topic was heard'
        return '; '.join(used) or f'none: {self.why_unplaced(math.inf) or nothing}'

    def why_unplaced(self, time: float) -> str:
        """Say why there is no pose at a time, or '' if there was no source to expect one from."""
        reasons = []
        for source in self._selector.sources.values():
            if source.objection:
                reasons.append(f'{source.topic} {source.objection}')
            elif source.was_lost(time):
                reasons.append(f'{source.topic} had lost tracking')
            elif source.apart_from:
                reasons.append(f'{source.topic} has drifted apart from {source.apart_from}')
            elif source.first and source.first[0] < time:
                reasons.append(f'{source.topic} was silent')
        tf, chain = self._tf, self._base.chain
        if self._base.rivals:
            reasons.insert(0, 'tf has the frames of several robots')
        elif self._base.is_tracked:
            if any(tf.edges[frame].cache.start < time for frame in chain[:-1]):
                reasons.insert(0, f'tf had no recent transform for {chain[0]}')
        elif not reasons and len(chain) == 1 and any(map(tf.is_in_world, tf.edges)):
            reasons.append(f'tf does not place {chain[0]}; set base_frame')
        return ', and '.join(reasons[:_MAX_LISTED])

    def _described(self, source: str, frame: str, body: str) -> str:
        text = f'tf, {body} in {frame}' if source == TF else f'{source}, in {frame}'
        return f'{text}, which starts anew with each run' if self._runs.restarts(frame) else text

    def _add_source(self, topic: str, frame: str, sample: Sample, child: str | None) -> PoseSource:
        body = (child or '').lstrip('/')
        source = PoseSource(topic, frame, '' if body == frame else body, self._runs)
        likely = child is not None or math.hypot(*sample[:2]) < _STARTS_AT_ORIGIN
        source.restarts = self._runs.restarts(frame) or (
            not self._tf.is_map(frame) and names.restarts(frame, topic, likely=likely)
        )
        self._selector.add(source)
        self._next_selection = -math.inf
        return source

    def _note_first_values(self, source: PoseSource, time: float, sample: Sample) -> None:
        """Choose again at once when a source first has a sample, a height or a position."""
        before = source.first, source.has_height, source.has_position
        source.first = source.first or (time, sample)
        source.has_height = source.has_height or bool(sample[2])
        source.has_position = bool(sample[0] or sample[1])
        if before != (source.first, source.has_height, source.has_position):
            self._selector.select(time)

    def _starts_here(self, frame: str, sample: Sample) -> bool:
        """Tell whether the root of tf starts with the robot, from the first transform under it."""
        chain = self._base.chain
        if frame != chain[-1] or frame == self._fixed_root:
            return False
        # Above odometry is a localiser's frame, and a topic has more to go by than tf has.
        known = any(one.frame == frame for one in self._selector.sources.values())
        known = known or any(self._tf.is_map(f) or self._runs.restarts(f) for f in chain)
        likely = math.hypot(*sample[:2]) < _STARTS_AT_ORIGIN
        if known or names.is_on_a_body(frame) or not names.restarts(frame, '', likely=likely):
            self._fixed_root = frame
        return frame != self._fixed_root

    def _begin_run(self, frame: str, run: str, start: float) -> None:
        self.jumps.reset_at = max(self.jumps.reset_at, start)
        self._on_odometry_run(frame, run)

    def _estimate(self, time: float) -> Estimate | None:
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
            key=lambda one: (not self._tf.is_map(one.frame), self._runs.restarts(one.frame)),
            default=None,
        )

    def _candidates(self, time: float) -> Iterator[Estimate]:
        if estimate := self._base.in_own_frame(time):
            yield estimate
        for source in self._selector.ranked:
            carried = None if source.restarts else self._extrapolated(source, time)
            if estimate := carried or self._read(source, time):
                yield estimate

    def _read(self, source: PoseSource, time: float) -> Estimate | None:
        transform = source.at(time, self._max_age)
        return transform and self._of_base(source, transform, time)

    def _of_base(self, source: PoseSource, transform: Transform, time: float) -> Estimate:
        """Turn a sensor's pose into that of the base, if tf has where the sensor is mounted."""
        body, base, cache = source.child, self._base.chain[0], source.cache
        is_mounted = body and body != base and self._base.is_ours(body)
        if is_mounted and (mount := self._tf.lookup_transform(body, base, time)):
            transform, body = transform @ mount, base
        return Estimate(transform, source.frame, body or base, cache.start, cache.end, source.topic)

    def _extrapolated(self, source: PoseSource, time: float) -> Estimate | None:
        """Return a sparse source's last pose, moved on by what odometry has measured since."""
        cache = source.cache
        if cache.at(time, 0, gap=_DENSE_PERIOD) or not (last := cache.last_until(time)):
            return None
        then, anchor = last[0], self._anchors.get(source.topic)
        anchored = anchor[1] if anchor and anchor[0] == then else None
        start, end = self._odometry(then) or anchored, self._odometry(time)
        if not (start and end) or (start.frame, start.body) != (end.frame, end.body):
            return None
        if self._runs.name(end.frame, then) != self._runs.name(end.frame, time):
            return None
        known = self._of_base(source, last[1], then)
        moved = known.transform @ start.transform.inverse() @ end.transform
        oldest = max(cache.start, end.oldest)
        return known._replace(transform=moved, oldest=oldest, newest=end.newest)

    def _odometry(self, time: float) -> Estimate | None:
        estimate = self._base.in_own_frame(time)
        if estimate and self._runs.restarts(estimate.frame):
            return estimate
        sources = (one for one in self._selector.ranked if one.restarts)
        return next(filter(None, (self._read(one, time) for one in sources)), None)


def lat_lon_alt(latitude: float, longitude: float, altitude: float) -> LatLonAlt | None:
    """Return the numbers if they are a position. Receivers with no fix send NaN or zeros."""
    real = abs(latitude) <= 90 and -180 <= longitude <= 360
    if not real or abs(latitude) + abs(longitude) < _NULL_ISLAND:
        return None
    return float(latitude), float(longitude), float(altitude)
