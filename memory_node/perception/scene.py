"""What the readers of all topics share, and what each of them must offer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from memory_node.config import Config
from memory_node.perception.clocks import Clocks, seconds
from memory_node.perception.neighbours import Neighbours
from memory_node.perception.outbox import Outbox, Sighting
from memory_node.perception.whereabouts import Whereabouts


@dataclass
class Scene:
    """The robot's situation.

    Attributes:
        backlog: How many pictures wait for the model; always 0 when reading a bag.
        place_at: The name of the known place that a pose is in, or ''.
        now: When the message being read arrived.
        identity: For a latched message, what is the same each time that it is delivered.
        on_sighting: Told of each episode as it is made.
        on_frame: Told of each camera frame that is looked at: its topic, time and message.
    """

    config: Config
    clocks: Clocks
    whereabouts: Whereabouts
    outbox: Outbox
    backlog: Callable[[], int]
    place_at: Callable[[Any], str]
    warn: Callable[[str], None]
    now: float = 0.0
    identity: str = ''
    neighbours: Neighbours = field(default_factory=Neighbours)
    on_sighting: list[Callable[[Sighting], None]] = field(default_factory=list)
    on_frame: list[Callable[[str, float, Any], None]] = field(default_factory=list)

    def emit(self, topic: str, stamp: float, **fields: Any) -> Sighting:
        """Make an episode of `Memory.remember`'s fields. Its default place is that at `stamp`."""
        sighting = self.outbox.put(Sighting(topic, stamp, fields), self.now)
        for tell in self.on_sighting:
            tell(sighting)
        return sighting


class Reader:
    """Reads one topic. A topic may have several readers, from different senses.

    Attributes:
        gives_meaning: The user has said what the topic's messages mean.
        is_last_resort: It stands aside for a reader that `gives_meaning`.
        reads_any_field: It needs whole messages, not only the fields that the senses know.
    """

    gives_meaning = False
    is_last_resort = False
    reads_any_field = False

    def __init__(self, topic: str, scene: Scene) -> None:
        self.topic = topic
        self.scene = scene

    def read(self, message: Any) -> str | None:
        """Take in a message. Returns the reason if it is passed over in the ordinary way.

        Raises:
            UnusableError: Something is wrong with it.
        """
        raise NotImplementedError

    def settle(self) -> None:
        """Hand over what is held back: the input has ended, or a flush was asked for."""

    def time_of(self, message: Any) -> float:
        """Return when a message was made; for one without a header, when it arrived."""
        stamp = getattr(getattr(message, 'header', None), 'stamp', None)
        return self.scene.clocks.time(self.topic, seconds(stamp) if stamp else 0.0, self.scene.now)

    def emit(self, stamp: float, **fields: Any) -> Sighting:
        """Make an episode from this topic."""
        return self.scene.emit(self.topic, stamp, **fields)


@dataclass(frozen=True)
class Offer:
    """A topic that could be listened to.

    Attributes:
        named: The user asked for it by name or pattern, so its name is not held against it.
        others: All the topics on offer, with their types.
    """

    topic: str
    type_name: str
    named: bool
    others: Mapping[str, str]


class Sense:
    """One family of inputs. It is made anew, with its readers, when time goes back."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def asks_for(self, topic: str) -> bool:
        """Tell whether its settings name a topic, which then counts as asked for."""
        return False

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Return its readers of a topic: none if it has no use for it, or else why it declines."""
        raise NotImplementedError

    def tick(self) -> None:
        """Let time pass. Called about ten times a second of `scene.now`."""

    def settle(self) -> None:
        """Hand over what is held back. More may be read afterwards."""
