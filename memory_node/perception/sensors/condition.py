"""A condition that must last before it is believed."""

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.chronicle import LATE, Chronicle
from memory_node.perception.sensors.events import Fields

NORMAL = 'normal'


class Condition:
    """Makes an event of each change, dated when the change began. It starts as `NORMAL`."""

    def __init__(self, scene: Scene, topic: str) -> None:
        self.name = NORMAL
        self._scene = scene
        self._chronicle = Chronicle(scene, topic)
        self._candidate: tuple[str, float, Fields] | None = None
        self._patience = 0.0

    def stays(self, name: str) -> bool:
        """Tell whether a reading agrees with the condition. If so, a change under way is off."""
        if name == self.name:
            self._candidate = None
        return name == self.name

    def suggest(self, time: float, name: str, fields: Fields, hold: float = 0.0) -> None:
        """Take a reading that does not agree. It counts when such have lasted `hold` seconds."""
        since = self._candidate[1] if self._candidate and self._candidate[0] == name else time
        self._candidate = name, since, fields
        self._patience = self._scene.now + hold + LATE
        if time - since >= hold:
            self._confirm()

    def tick(self) -> None:
        """Believe a recovery after which the topic fell silent."""
        if self._candidate and self._candidate[0] == NORMAL and self._scene.now > self._patience:
            self._confirm()
        self._chronicle.tick()

    def settle(self) -> None:
        """Store the final condition. A trouble that has not lasted may be noise, so it waits."""
        if self._candidate and self._candidate[0] == NORMAL:
            self._confirm()
        self._chronicle.settle()

    def _confirm(self) -> None:
        if self._candidate:
            (self.name, since, fields), self._candidate = self._candidate, None
            self._chronicle.change(since, self.name, fields)
