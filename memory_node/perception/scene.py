"""What the readers of all topics share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from memory_node.config import Config
from memory_node.perception.clocks import Clocks, seconds
from memory_node.perception.outbox import Outbox, Sighting
from memory_node.perception.whereabouts import Whereabouts


@dataclass
class Scene:
    """The robot's situation. `now` is when the message being read arrived."""

    config: Config
    clocks: Clocks
    whereabouts: Whereabouts
    outbox: Outbox
    backlog: Callable[[], int]
    now: float = 0.0


class Reader:
    """Reads one topic."""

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
        header = getattr(message, 'header', None)
        stamp = 0.0 if header is None else seconds(header.stamp)
        return self.scene.clocks.time(self.topic, stamp, self.scene.now)

    def emit(self, stamp: float, **fields: Any) -> Sighting:
        """Make an episode. It gets the pose at `stamp` unless `fields` has one."""
        return self.scene.outbox.put(Sighting(self.topic, stamp, fields), self.scene.now)
