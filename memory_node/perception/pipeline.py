"""Chooses a robot's topics, and takes each message through its readers to the store.

A camera frame goes from `Perception.feed` to `ImageReader.read` in camera/frames.py, and, if it
is a keyframe, through `PendingEpisodes` in pending.py to `Memory.remember`.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from memory_node.config import Config
from memory_node.derived.unread import UnreadTopic, UnreadTopics
from memory_node.errors import MemoryNodeError, StoreError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.perception.actions.sense import Actions
from memory_node.perception.advice import NO_USE, looks_like_an_alarm
from memory_node.perception.camera.sense import Cameras
from memory_node.perception.clock_steps import MIN_STEP, Gap, leaves_the_past
from memory_node.perception.clocks import Clocks
from memory_node.perception.flight.sense import Flights
from memory_node.perception.following import RobotChooser, own_names
from memory_node.perception.incidents.sense import Incidents
from memory_node.perception.localization.closure import LoopClosures
from memory_node.perception.localization.px4 import Px4Localization
from memory_node.perception.localization.resolver import PoseResolver
from memory_node.perception.localization.sense import Localization
from memory_node.perception.notes import Notes
from memory_node.perception.occupancy import Occupancy
from memory_node.perception.pending import PendingEpisodes
from memory_node.perception.robots import ANOTHER_ROBOT, Neighbours
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.sensors.rules import FieldRules
from memory_node.perception.sensors.sense import Sensors
from memory_node.perception.sensors.stuck import StuckDetector
from memory_node.perception.topics import (
    AUTO,
    TopicCounts,
    TopicInfo,
    UnusableError,
    is_excluded,
    is_named,
)

# In the order that they read a message. Localization is first, since the others ask it for poses.
SENSES: list[type[Sense]] = [
    Localization,
    Px4Localization,
    LoopClosures,
    Actions,
    Flights,
    Cameras,
    Notes,
    Occupancy,
    Sensors,
    StuckDetector,
    Incidents,
    FieldRules,
]

_Sense = TypeVar('_Sense', bound=Sense)
_TICK_PERIOD = 0.1
_TRACK_PERIOD = 0.25  # Between two poses of the robot's track
_RELEASE_PERIOD = 0.02  # Waiting episodes need not look for their pose at every IMU sample.
_MAX_TIME_STEP_BACK = 1.0
_MAX_REASONS = 20
_MAX_WARNINGS = 200
# Topics of these types say nothing of what happened to the robot.
_PLUMBING = (
    *('lifecycle_msgs/', 'memory_node/', 'rosgraph_msgs/', 'visualization_msgs/'),
    'rcl_interfaces/msg/ParameterEvent',
)


class Perception:
    """Turns a robot's topics into episodes. One thread feeds it.

    When `live`, keyframes are taken more rarely while their models are behind. Otherwise the
    result depends on the messages alone.
    """

    def __init__(
        self, memory: Memory, config: Config, *, live: bool, warn: Callable[[str], None]
    ) -> None:
        self.counts: dict[str, TopicCounts] = defaultdict(TopicCounts)
        self.neighbours = Neighbours()
        self._engine = engine_of(memory)
        self._config = config
        self._map_id = self._engine.config.map_id
        self._live = live
        self._is_recording = not live and self._engine.config.use_sim_time
        self._warn = warn
        self._warned: deque[str] = deque(maxlen=_MAX_WARNINGS)
        self._pending = PendingEpisodes(memory, self.counts, self.skip)
        self._chosen: dict[str, TopicInfo] = {}
        self._senses: list[Sense] = []
        self._gap: Gap | None = None
        self._next_tick = self._next_track = self._next_release = 0.0
        self._robots = RobotChooser(config, self._warn_once)
        self._reset(0.0, self._new_resolver())

    def choose(self, types: Mapping[str, str], namespace: str = '/') -> dict[str, str]:
        """Given topics and their types, return for each why it is left out, or '' if it is not.

        A topic stays chosen unless it proves to be of another robot than that of `namespace`. Then
        all buffers are reset, and latched topics must be fed again.
        """
        wanted = self._config.topics
        allowed = {t: kind for t, kind in types.items() if not is_excluded(t, wanted)}
        named = {t for t in allowed if is_named(t, wanted) or self._is_asked_for(t)}
        offered = allowed if AUTO in wanted else {topic: types[topic] for topic in named}
        theirs = self._robots.others(types, offered, namespace, self._chosen)
        self.neighbours.update(self._robots.ours, theirs)
        # A rule such as */state matches any namespace, so it does not ask for another robot's.
        named -= {
            topic
            for topic in named & theirs.keys()
            if not is_named(topic, wanted) and self._is_asked_for(f'/anywhere{topic}')
        }
        foreign = {t: robot for t, robot in theirs.items() if t not in named}
        if foreign.keys() & self._chosen.keys():
            self.finish()
            self._chosen.clear()
            self._reset(self._context.now, self._new_resolver())
        picked = allowed.keys() - foreign.keys() if AUTO in wanted else named
        others = {topic: kind for topic, kind in allowed.items() if topic in picked}
        ours = {topic: kind for topic, kind in others.items() if topic not in theirs}
        self._learn_names(own_names(ours, self.neighbours.namespace, self._config.base_frame))
        reasons = dict.fromkeys(types, 'not in topics')
        reasons |= dict.fromkeys(foreign, ANOTHER_ROBOT)
        for topic, type_name in sorted(others.items()):
            info = TopicInfo(topic, type_name, topic in named, others)
            reasons[topic] = '' if topic in self._readers else self._add_readers(info)
        return reasons

    def note_unread(self, types: Mapping[str, str], reasons: Mapping[str, str]) -> None:
        """Store which of the robot's topics are not read. Those with no reason are."""
        unread = [
            UnreadTopic(topic, why, looks_like_an_alarm(topic, type_name))
            for topic, type_name in types.items()
            if (why := reasons.get(topic)) and why != ANOTHER_ROBOT
            if not type_name.startswith(_PLUMBING)
        ]
        read = [topic for topic in types if not reasons.get(topic)]
        with self._engine.reader.partial_snapshot() as snapshot:
            snapshot.view(UnreadTopics).note(snapshot.now, read, unread)

    def needs_every_field(self, topic: str) -> bool:
        """Tell whether a chosen topic goes to the user's rules or code, which may read anything."""
        return any(reader.reads_any_field for reader in self._readers[topic])

    def is_idle(self, topic: str) -> bool:
        """Tell whether a chosen topic is not needed for now, as a camera's spare stream is not."""
        readers = self._readers.get(topic, [])
        return bool(readers) and all(reader.is_idle for reader in readers)

    def sense(self, kind: type[_Sense]) -> _Sense:
        """Return one of the senses."""
        return next(sense for sense in self._senses if isinstance(sense, kind))

    def feed(self, topic: str, message: Any, arrival: float, identity: str = '') -> None:
        """Read one message of a chosen topic. A bad one is counted, and logged the first time.

        `identity` is the same whenever a latched message is delivered again.

        Raises:
            StoreError: The store failed.
        """
        self._advance_time(arrival)
        self._context.identity = identity
        self._run_readers(topic, message)
        self._store_due_episodes(arrival)

    def tick(self, now: float) -> None:
        """Advance time while no message comes."""
        self._advance_time(now)
        self._pending.release(self._context.poses, now)

    def finish(self) -> None:
        """Store all that is buffered. More may be fed afterwards."""
        for readers in self._readers.values():
            for reader in readers:
                reader.flush()
        for sense in self._senses:
            sense.flush()
        self._pending.release(self._context.poses, None)
        self._pending.correct_late_poses(self._context.poses, None)
        if self._context.now:
            self._log_position(self._context.now)

    def here(self) -> Pose | None:
        """Return the robot's current pose."""
        return self._context.poses.pose(self._context.now)

    def position(self) -> Pose | Geo | None:
        """Return the robot's current pose, or else its latitude and longitude."""
        return self.here() or self._context.poses.geo(self._context.now)

    def pose_source(self) -> str:
        """Say what the robot's poses come from, or why there are none."""
        return self._context.poses.describe()

    def keyframes_waiting(self) -> int:
        """Count this run's keyframes that wait for the slower of their models."""
        return max(map(self._engine.writer.backlog_size, ('image', 'regions')))

    def skip(self, topic: str, error: Exception) -> None:
        """Count a message that could not be used."""
        skipped = self.counts[topic].skipped
        if isinstance(error, UnusableError):
            reason = error.reason
        elif isinstance(error, MemoryNodeError):
            reason = f'refused by the store: {type(error).__name__}'
        else:
            reason = f'malformed message: {type(error).__name__}'
        if reason not in skipped and len(skipped) >= _MAX_REASONS:
            reason = 'other reasons'
        if reason not in skipped:
            self._warn(f'{topic}: skipped a message: {error}')
        skipped[reason] += 1

    def _learn_names(self, called: frozenset[str]) -> None:
        if not called <= self.neighbours.own_names:
            self.neighbours.own_names |= called
            self._context.poses.reconsider()

    def _new_resolver(self) -> PoseResolver:
        return PoseResolver(self._config, self._follow_odometry, self.neighbours)

    def _advance_time(self, now: float) -> None:
        """Reset if time went back, tick the senses, and add the robot's pose to its track."""
        back = self._context.now - now
        if back > _MAX_TIME_STEP_BACK:
            self.finish()
            self._reset(now, self._context.poses.static_copy())
            self._warn(
                f'time went back by {back:.1f} s (a bag that looped, or a clock that was set); '
                'buffers were reset'
            )
        elif -back > MIN_STEP:
            self._cross_gap(self._context.now, now)
        self._context.now = max(now, self._context.now)
        if self._map_id != self._engine.config.map_id:
            self._map_id = self._engine.config.map_id
            self._pending.begin_epoch()
            self.sense(LoopClosures).begin_epoch()
        if now >= self._next_tick:
            self._next_tick = now + _TICK_PERIOD
            for sense in self._senses:
                sense.tick()
        if now >= self._next_track:
            self._next_track = now + _TRACK_PERIOD
            self._log_position(now - _TRACK_PERIOD)
            self._pending.correct_late_poses(self._context.poses, now)
            if (gap := self._gap) and now >= gap.due:
                self._gap = None
                if gap.took_no_time(self._context.poses):
                    self._clock_was_set(gap.before, gap.after)

    def _cross_gap(self, before: float, after: float) -> None:
        """Start afresh if the clock has left 1970, or else see whether a recording was paused."""
        if leaves_the_past(before, after):
            self.finish()
            goals = self.sense(Actions).running()
            self._reset(after, self._context.poses.static_copy(same_runs=True))
            self.sense(Actions).resume(goals, after - before)
            self._clock_was_set(before, after)
        elif before and self._is_recording:
            self._gap = Gap(before, after, self._context.poses)

    def _clock_was_set(self, before: float, after: float) -> None:
        if self._is_recording:  # The engine watches the system's clock by itself.
            self._engine.writer.set_clock(before, after)
            step = timedelta(seconds=round(after - before))
            self._warn(
                f'the clock was set forward by {step}; earlier episodes were moved by as much'
            )

    def _log_position(self, time: float) -> None:
        poses, writer = self._context.poses, self._engine.writer
        writer.add_pose(time, poses.pose(time), poses.geo(time))
        self.sense(Actions).report_running(writer, self._engine.config.ns)

    def _run_readers(self, topic: str, message: Any) -> None:
        """Give a message to each reader of its topic, and count it as skipped if none uses it."""
        counts = self.counts[topic]
        counts.received += 1
        skipped, used, problem = None, False, None
        for reader in self._readers.get(topic, ()):
            try:
                reason = reader.read(message)
            except StoreError:
                raise
            except Exception as error:  # Whatever a message holds, the next one must be read.
                problem = problem or error
            else:
                skipped, used = skipped or reason, used or not reason
        if problem:
            self.skip(topic, problem)
        elif skipped and not used:
            counts.skipped[skipped] += 1

    def _store_due_episodes(self, now: float) -> None:
        if now >= self._next_release and self._pending:
            self._next_release = now + _RELEASE_PERIOD
            self._pending.release(self._context.poses, now)

    def _is_asked_for(self, topic: str) -> bool:
        return any(sense.asks_for(topic) for sense in self._senses)

    def _add_readers(self, info: TopicInfo) -> str:
        """Give a topic its readers, or return why it has none."""
        answers = [sense.readers(info) for sense in self._senses]
        readers = [reader for answer in answers if isinstance(answer, list) for reader in answer]
        if any(reader.is_user_defined for reader in readers):
            readers = [reader for reader in readers if not reader.is_fallback]
            self._pending.user_defined.add(info.topic)
        if not readers:
            reasons = (answer for answer in answers if isinstance(answer, str))
            return next(reasons, f'{NO_USE} {info.type_name}')
        self._chosen[info.topic], self._readers[info.topic] = info, readers
        return ''

    def _reset(self, now: float, poses: PoseResolver) -> None:
        self._pending.begin_epoch()
        self._context = PerceptionContext(
            self._config,
            Clocks(),
            poses,
            self._pending,
            self._backlog,
            self._engine.reader.place_at,
            self._warn_once,
            self._engine.reader.partial_snapshot,
            lambda: self._engine.writer.objects,
            lambda: self._engine.writer,
            now,
            neighbours=self.neighbours,
        )
        self._gap = None
        self._next_tick = self._next_track = self._next_release = now
        self._senses = [kind(self._context) for kind in SENSES]
        self._readers: dict[str, list[TopicReader]] = {}
        for info in list(self._chosen.values()):
            self._add_readers(info)

    def _follow_odometry(self, frame: str, run: str) -> None:
        self._engine.writer.follow_odometry(frame, run)  # A read-only node is never fed.

    def _backlog(self) -> int:
        return self.keyframes_waiting() if self._live else 0

    def _warn_once(self, text: str) -> None:
        """Pass on a sense's warning, unless it was given before, even before a reset."""
        if text not in self._warned:
            self._warned.append(text)
            self._warn(text)
