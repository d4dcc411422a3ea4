"""An episode that goes on being seen."""

from memory_node.perception.outbox import Sighting
from memory_node.perception.scene import Scene

SAVE_EVERY = 10.0


class Repeats:
    """Counts the repeats of an episode, and amends it at most once a `period`."""

    def __init__(
        self, scene: Scene, sighting: Sighting, period: float = SAVE_EVERY, count: int = 1
    ) -> None:
        self.last = sighting.stamp
        self._scene = scene
        self._sighting = sighting
        self._period = period
        self._count = self._saved_count = count
        self._saved_at = scene.now
        self._was_stored = False

    @property
    def is_gone(self) -> bool:
        """Whether the episode turned out to be evicted or forgotten."""
        return self._was_stored and not self._sighting.id

    def add(self, time: float, count: int = 1) -> None:
        """Count it as seen again."""
        self._count += count
        self.last = max(self.last, time)
        self.tick()

    def tick(self) -> None:
        """Save the repeats if that is due."""
        if self._scene.now - self._saved_at >= self._period:
            self.settle()

    def settle(self) -> None:
        """Save the repeats so far."""
        if self._count != self._saved_count:
            self._was_stored |= bool(self._sighting.id)
            self._scene.outbox.amend(self._sighting, last_seen=self.last, seen_count=self._count)
            self._saved_count, self._saved_at = self._count, self._scene.now
