"""Hands each message to the reader of its topic, and keeps count."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from memory_node.config import Config
from memory_node.errors import MemoryNodeError, StoreError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.perception import robots, selection
from memory_node.perception.clocks import Clocks
from memory_node.perception.counts import Counts, UnusableError
from memory_node.perception.neighbours import Neighbours
from memory_node.perception.outbox import Outbox
from memory_node.perception.scene import Offer, Reader, Scene, Sense
from memory_node.perception.senses import SENSES
from memory_node.perception.whereabouts import Whereabouts

_Sense = TypeVar('_Sense', bound=Sense)
_TICK = 0.1
_STEP = 0.25  # The seconds between two looks at where the robot is, for the track
_RELEASE = 0.02  # Waiting episodes need not look for their pose at every IMU sample.
_TIME_WENT_BACK = 1.0
_MOST_REASONS = 20


class Perception:
    """Turns a robot's topics into episodes. One thread feeds it.

    When `live`, keyframes are taken more rarely while the image model is behind. Otherwise the
    result depends on the messages alone.
    """

    def __init__(
        self, memory: Memory, config: Config, *, live: bool, warn: Callable[[str], None]
    ) -> None:
        self.counts: dict[str, Counts] = defaultdict(Counts)
        self.neighbours = Neighbours()
        self._engine = engine_of(memory)
        self._config = config
        self._live = live
        self._warn = warn
        self._outbox = Outbox(memory, self.counts, self.skip)
        self._offers: dict[str, Offer] = {}
        self._foreign: dict[str, str] = {}
        self._senses: list[Sense] = []
        self._next_tick = self._next_step = self._next_release = 0.0
        self._start_afresh(0.0, Whereabouts(config, self._follow_odometry))

    def choose(self, types: Mapping[str, str], namespace: str = '/') -> dict[str, str]:
        """Given topics and their types, return for each why it is left out, or '' if it is not.

        A topic stays chosen unless it proves to be of another robot than that of `namespace`.
        Then all that was read is set aside, and latched topics must be fed again.
        """
        wanted = self._config.topics
        allowed = {t: kind for t, kind in types.items() if not selection.is_excluded(t, wanted)}
        named = {t for t in allowed if selection.is_named(t, wanted) or self._is_asked_for(t)}
        self._foreign = {t: robot for t, robot in self._foreign.items() if t in types}
        self._foreign |= robots.of_others(types, namespace)
        self.neighbours.meet(namespace, self._foreign)
        # A rule such as */state fits any namespace, so it is not a request for another robot's.
        named -= {
            topic
            for topic in named & self._foreign.keys()
            if not selection.is_named(topic, wanted) and self._is_asked_for(f'/anywhere{topic}')
        }
        foreign = {t: robot for t, robot in self._foreign.items() if t not in named}
        if foreign.keys() & self._offers.keys():
            self.finish()
            self._offers.clear()
            self._start_afresh(self._scene.now, Whereabouts(self._config, self._follow_odometry))
        picked = allowed.keys() - foreign.keys() if selection.AUTO in wanted else named
        others = {topic: kind for topic, kind in allowed.items() if topic in picked}
        reasons = dict.fromkeys(types, 'not in topics')
        reasons |= dict.fromkeys(foreign, 'of another robot')
        for topic, type_name in sorted(others.items()):
            offer = Offer(topic, type_name, topic in named, others)
            reasons[topic] = '' if topic in self._readers else self._take(offer)
        return reasons

    def needs_every_field(self, topic: str) -> bool:
        """Tell whether a chosen topic goes to the user's rules or code, which may read anything."""
        return any(reader.reads_any_field for reader in self._readers[topic])

    def sense(self, kind: type[_Sense]) -> _Sense:
        """Return one of the senses."""
        return next(sense for sense in self._senses if isinstance(sense, kind))

    def feed(self, topic: str, message: Any, arrival: float, identity: str = '') -> None:
        """Read one message of a chosen topic. A bad one is counted, and logged the first time.

        `identity` is the same whenever a latched message is delivered again.

        Raises:
            StoreError: The store failed.
        """
        self._advance(arrival)
        self._scene.identity = identity
        counts = self.counts[topic]
        counts.received += 1
        passed_over, used, problem = None, False, None
        for reader in self._readers.get(topic, ()):
            try:
                reason = reader.read(message)
            except StoreError:
                raise
            except Exception as error:  # Whatever a message holds, the next one must be read.
                problem = problem or error
            else:
                passed_over, used = passed_over or reason, used or not reason
        if problem:
            self.skip(topic, problem)
        elif passed_over and not used:
            counts.skipped[passed_over] += 1
        if arrival >= self._next_release and self._outbox:
            self._next_release = arrival + _RELEASE
            self._outbox.release(self._scene.whereabouts, arrival)

    def tick(self, now: float) -> None:
        """Let time pass while no message comes."""
        self._advance(now)
        self._outbox.release(self._scene.whereabouts, now)

    def finish(self) -> None:
        """Store all that is held back. More may be fed afterwards."""
        for readers in self._readers.values():
            for reader in readers:
                reader.settle()
        for sense in self._senses:
            sense.settle()
        self._outbox.release(self._scene.whereabouts, None)
        self._outbox.place_late(self._scene.whereabouts, None)

    def here(self) -> Pose | None:
        """Return where the robot is now."""
        return self._scene.whereabouts.pose(self._scene.now)

    def position(self) -> Pose | Geo | None:
        """Return the same, or else its latitude and longitude."""
        return self.here() or self._scene.whereabouts.geo(self._scene.now)

    def skip(self, topic: str, error: Exception) -> None:
        """Count a message that could not be used."""
        skipped = self.counts[topic].skipped
        if isinstance(error, UnusableError):
            reason = error.reason
        elif isinstance(error, MemoryNodeError):
            reason = f'refused by the store: {type(error).__name__}'
        else:
            reason = f'malformed message: {type(error).__name__}'
        if reason not in skipped and len(skipped) >= _MOST_REASONS:
            reason = 'other reasons'
        if reason not in skipped:
            self._warn(f'{topic}: skipped a message: {error}')
        skipped[reason] += 1

    def _is_asked_for(self, topic: str) -> bool:
        return any(sense.asks_for(topic) for sense in self._senses)

    def _take(self, offer: Offer) -> str:
        """Give a topic its readers, or return why it has none."""
        answers = [sense.readers(offer) for sense in self._senses]
        readers = [reader for answer in answers if isinstance(answer, list) for reader in answer]
        if any(reader.gives_meaning for reader in readers):
            readers = [reader for reader in readers if not reader.is_last_resort]
        if not readers:
            reasons = (answer for answer in answers if isinstance(answer, str))
            return next(reasons, f'no use for {offer.type_name}')
        self._offers[offer.topic], self._readers[offer.topic] = offer, readers
        return ''

    def _advance(self, now: float) -> None:
        back = self._scene.now - now
        if back > _TIME_WENT_BACK:
            self.finish()
            self._start_afresh(now, self._scene.whereabouts.afresh())
            self._warn(
                f'time went back by {back:.1f} s (a bag that looped, or a clock that was set); '
                'buffers were reset'
            )
        self._scene.now = max(now, self._scene.now)
        if now >= self._next_tick:
            self._next_tick = now + _TICK
            for sense in self._senses:
                sense.tick()
        if now >= self._next_step:
            self._next_step, then = now + _STEP, now - _STEP
            whereabouts = self._scene.whereabouts
            self._engine.writer.add_pose(then, whereabouts.pose(then), whereabouts.geo(then))
            self._outbox.place_late(whereabouts, now)

    def _start_afresh(self, now: float, whereabouts: Whereabouts) -> None:
        self._outbox.expect_no_poses()
        self._scene = Scene(
            self._config,
            Clocks(),
            whereabouts,
            self._outbox,
            self._backlog,
            self._engine.reader.place_at,
            self._warn,
            now,
            neighbours=self.neighbours,
        )
        self._next_tick = self._next_step = self._next_release = now
        self._senses = [kind(self._scene) for kind in SENSES]
        self._readers: dict[str, list[Reader]] = {}
        for offer in list(self._offers.values()):
            self._take(offer)

    def _follow_odometry(self, frame: str, run: str) -> None:
        self._engine.writer.follow_odometry(frame, run)  # A read-only node is never fed.

    def _backlog(self) -> int:
        return self._engine.writer.backlog_size('image') if self._live else 0
