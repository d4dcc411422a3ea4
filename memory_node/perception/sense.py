"""What a sense implements, and the context that all senses share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from memory_node.config import Config
from memory_node.engine import EpisodeWriter, ObjectWriter
from memory_node.perception.aircraft import Aircraft
from memory_node.perception.clocks import Clocks, seconds
from memory_node.perception.localization.resolver import PoseResolver
from memory_node.perception.pending import PendingEpisode, PendingEpisodes
from memory_node.perception.robots import Neighbours
from memory_node.perception.topics import TopicInfo
from memory_node.reader import Snapshot


class Sense:
    """One family of inputs, listed in `pipeline.SENSES`. It is made anew when time goes back."""

    def __init__(self, context: 'PerceptionContext') -> None:
        self.context = context

    def asks_for(self, topic: str) -> bool:
        """Tell whether its settings name a topic, which then counts as named by the user."""
        return False

    def readers(self, info: TopicInfo) -> list['TopicReader'] | str:
        """Return readers for a topic, [] if the type is of no use to it, or why it declines."""
        raise NotImplementedError

    def tick(self) -> None:
        """Do periodic work. Called about ten times a second of `context.now`."""

    def flush(self) -> None:
        """Emit all that is buffered. More messages may follow."""


class TopicReader:
    """Reads one topic. A topic may have several readers, from different senses.

    Attributes:
        is_user_defined: A rule or a translator says what the topic's messages mean.
        is_fallback: It is dropped if the topic has a reader that `is_user_defined`.
        reads_any_field: It needs whole messages, not only the fields that the senses know.
    """

    is_user_defined = False
    is_fallback = False
    reads_any_field = False

    def __init__(self, topic: str, context: 'PerceptionContext') -> None:
        self.topic = topic
        self.context = context

    @property
    def is_idle(self) -> bool:
        """Whether it can do without its topic's messages for now."""
        return False

    def read(self, message: Any) -> str | None:
        """Read a message. Return the reason if it is skipped in the ordinary way.

        Raises:
            UnusableError: Something is wrong with it.
        """
        raise NotImplementedError

    def flush(self) -> None:
        """Emit all that is buffered: the input has ended, or a flush was asked for."""

    def time_of(self, message: Any) -> float:
        """Return when a message was made; for one without a header, when it arrived."""
        stamp = getattr(getattr(message, 'header', None), 'stamp', None)
        context = self.context
        return context.clocks.time(self.topic, seconds(stamp) if stamp else 0.0, context.now)

    def emit(self, stamp: float, **fields: Any) -> PendingEpisode:
        """Queue an episode from this topic."""
        return self.context.emit(self.topic, stamp, **fields)


class CallbackReader(TopicReader):
    """Hands each message, with its topic, to the object that keeps what several topics share."""

    def __init__(
        self, topic: str, context: 'PerceptionContext', callback: Callable[[str, Any], None]
    ) -> None:
        super().__init__(topic, context)
        self._callback = callback

    def read(self, message: Any) -> None:
        self._callback(self.topic, message)


@dataclass
class PerceptionContext:
    """The time, the robot's poses, and the way to the store.

    Attributes:
        backlog: How many images wait for the model; always 0 when reading a bag.
        place_at: The name of the known place that a pose is in, or ''.
        warn: Logs a text, the first time that it is given.
        objects: Returns the way into the object map.
        writer: Returns the way into the logbook.
        now: When the message being read arrived.
        identity: For a latched message, what is the same each time that it is delivered.
        on_log: Callbacks for each log message, with its topic and its level as in ROS 2. One that
            returns True has accounted for it.
        on_episode: Callbacks for each episode as it is emitted.
        on_frame: Callbacks for each sampled camera frame, with its topic, time and message.
    """

    config: Config
    clocks: Clocks
    poses: PoseResolver
    pending: PendingEpisodes
    backlog: Callable[[], int]
    place_at: Callable[[Any], str]
    warn: Callable[[str], None]
    snapshot: Callable[[], AbstractContextManager[Snapshot]]
    objects: Callable[[], ObjectWriter]
    writer: Callable[[], EpisodeWriter]
    now: float = 0.0
    identity: str = ''
    neighbours: Neighbours = field(default_factory=Neighbours)
    aircraft: Aircraft = field(default_factory=Aircraft)
    on_log: list[Callable[[str, Any, int], bool]] = field(default_factory=list)
    on_episode: list[Callable[[PendingEpisode], None]] = field(default_factory=list)
    on_frame: list[Callable[[str, float, Any], None]] = field(default_factory=list)

    def emit(self, topic: str, stamp: float, **fields: Any) -> PendingEpisode:
        """Queue an episode of `Memory.remember`'s fields. Its default pose is that at `stamp`."""
        episode = PendingEpisode(topic, stamp, fields, arrival=self.now)
        self.pending.put(episode)
        for callback in self.on_episode:
            callback(episode)
        return episode
