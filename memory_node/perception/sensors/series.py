"""Episodes of one source, of which only the changes are new."""

import math

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.chronicle import Stamps
from memory_node.perception.sensors.events import Fields
from memory_node.perception.sensors.repeats import SAVE_EVERY, Repeats

_SAVES_WHILE_VALID = 4


class Series:
    """Stores every change, with no rate limit. What is unchanged extends its episode."""

    def __init__(self, scene: Scene, topic: str) -> None:
        self._scene = scene
        self._topic = topic
        self._stamps = Stamps()
        self._value: object = None
        self._repeats: Repeats | None = None

    def tell(self, time: float, value: object, fields: Fields, gap: float | None) -> bool:
        """Return whether `value` was new: changed, or told after more than `gap` seconds."""
        repeats, gap = self._repeats, gap or math.inf
        if repeats and value == self._value and time - repeats.last <= gap and not repeats.is_gone:
            repeats.add(time)
            return False
        self.settle()
        sighting = self._scene.emit(self._topic, self._stamps.after_last(time), **fields)
        self._value = value
        self._repeats = Repeats(self._scene, sighting, min(SAVE_EVERY, gap / _SAVES_WHILE_VALID))
        return True

    def tick(self) -> None:
        """Save the repeats if that is due."""
        if self._repeats:
            self._repeats.tick()

    def settle(self) -> None:
        """Save the repeats so far."""
        if self._repeats:
            self._repeats.settle()
