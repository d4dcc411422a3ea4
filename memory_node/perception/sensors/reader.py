"""What the readers of sensors have in common."""

import math
import re
from collections.abc import Iterable
from typing import Any, Protocol

from memory_node.perception.scene import Reader, Scene

COPY = 'another topic has the same sensor'
_COPY_TAKES_OVER = 2.0


class Part(Protocol):
    """Something that holds episodes back."""

    def tick(self) -> None:
        """Hand over what is due."""

    def settle(self) -> None:
        """Hand over everything."""


class SensorReader(Reader):
    """A reader whose `parts` are told when time passes and when the input ends."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self.parts: list[Part] = []
        self.twins: list[SensorReader] = []
        self._frame = ''
        self._heard = -math.inf

    def tick(self) -> None:
        """Let time pass."""
        for part in self.parts:
            part.tick()

    def settle(self) -> None:
        """Hand over what is held back."""
        for part in self.parts:
            part.settle()

    def meet(self, others: Iterable['SensorReader']) -> None:
        """Find those that may read the same sensor, as /scan and /scan_filtered do."""
        mine = _words(self.topic)
        for other in others:
            theirs = _words(other.topic)
            if type(other) is type(self) and (mine < theirs or theirs < mine):
                self.twins.append(other)
                other.twins.append(self)

    def is_copy(self, message: Any) -> bool:
        """Tell whether a twin is reading this message's frame already."""
        frame, now = getattr(getattr(message, 'header', None), 'frame_id', ''), self.scene.now
        for twin in self.twins:
            if frame and twin._frame == frame and now - twin._heard < _COPY_TAKES_OVER:
                return True
        self._frame, self._heard = frame, now
        return False


def whole(value: Any) -> int:
    """Return an integer field. rclpy gives a `byte` as bytes."""
    return value[0] if isinstance(value, bytes) else int(value)


def _words(topic: str) -> set[str]:
    return set(re.findall(r'[a-z0-9]+', topic.lower()))
