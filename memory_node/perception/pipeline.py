"""Hands each message to the reader of its topic, and keeps count."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from memory_node.config import Config
from memory_node.errors import MemoryNodeError, StoreError
from memory_node.geometry import Pose
from memory_node.memory import Memory, core_of
from memory_node.perception import selection
from memory_node.perception.clocks import Clocks
from memory_node.perception.counts import Counts, UnusableError
from memory_node.perception.outbox import Outbox
from memory_node.perception.scene import Reader, Scene
from memory_node.perception.whereabouts import Whereabouts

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
        self._core = core_of(memory)
        self._config = config
        self._live = live
        self._warn = warn
        self._outbox = Outbox(memory, self.counts, self.skip)
        self._kinds: dict[str, type[Reader]] = {}
        self._start_afresh(0.0)

    def choose(self, types: Mapping[str, str]) -> dict[str, str]:
        """Given topics and their types, return for each why it is left out, or '' if it is not."""
        reasons = {}
        for topic, type_name in types.items():
            reasons[topic] = selection.reason_against(topic, type_name, self._config.topics)
            if not reasons[topic] and topic not in self._readers:
                self._kinds[topic] = selection.READERS[type_name]
                self._readers[topic] = self._kinds[topic](topic, self._scene)
        return reasons

    def feed(self, topic: str, message: Any, arrival: float) -> None:
        """Read one message of a chosen topic. A bad one is counted, and logged the first time.

        Raises:
            StoreError: The store failed.
        """
        self._advance(arrival)
        self.counts[topic].received += 1
        try:
            if reason := self._readers[topic].read(message):
                self.counts[topic].skipped[reason] += 1
        except StoreError:
            raise
        except Exception as error:  # Whatever a message holds, the next one must be read.
            self.skip(topic, error)
        if self._outbox:
            self._outbox.release(self._scene.whereabouts, arrival)

    def tick(self, now: float) -> None:
        """Let time pass while no message comes."""
        self._advance(now)
        self._outbox.release(self._scene.whereabouts, now)

    def finish(self) -> None:
        """Store all that is held back. More may be fed afterwards."""
        for reader in self._readers.values():
            reader.settle()
        self._outbox.release(self._scene.whereabouts, None)

    def here(self) -> Pose | None:
        """Return where the robot is now."""
        return self._scene.whereabouts.pose(self._scene.now)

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

    def _advance(self, now: float) -> None:
        back = self._scene.now - now
        if back > _TIME_WENT_BACK:
            self.finish()
            self._start_afresh(now)
            self._warn(
                f'time went back by {back:.1f} s (a bag that looped, or a clock that was set); '
                'buffers were reset'
            )
        self._scene.now = max(now, self._scene.now)

    def _start_afresh(self, now: float) -> None:
        whereabouts = Whereabouts(self._config.pose_max_age, self._core.frames.follow)
        self._scene = Scene(self._config, Clocks(), whereabouts, self._outbox, self._backlog, now)
        self._readers = {topic: kind(topic, self._scene) for topic, kind in self._kinds.items()}

    def _backlog(self) -> int:
        backlog = self._core.recorder().backlogs.get('image')
        return len(backlog) if self._live and backlog is not None else 0
