"""The rate limit: a burst of events is stored in full, and a flood is counted."""

import math
from dataclasses import dataclass

from memory_node.perception.outbox import Sighting
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.events import Fields
from memory_node.perception.sensors.repeats import Repeats

BURST = 12
REFILL = 30.0
LATE = 1.0  # A decision that waits for a message is taken without one this much later.
_INSTANT = 1e-5


class Stamps:
    """Keeps stamps apart. With equal ones, order is lost and a repeat is taken for a duplicate."""

    def __init__(self) -> None:
        self._last = -math.inf

    def after_last(self, time: float) -> float:
        """Return `time`, or the first moment after the stamp before."""
        self._last = max(time, self._last + _INSTANT)
        return self._last


@dataclass
class _Held:
    time: float
    fields: Fields
    count: int
    size: float = 0.0


class Chronicle:
    """Stores `burst` events of one source at once, and then one every `REFILL` seconds.

    Give it either changes of a condition or happenings, not both.
    """

    def __init__(self, scene: Scene, topic: str, burst: int = BURST) -> None:
        self._scene = scene
        self._topic = topic
        self._credit = (burst - 1) * REFILL
        self._paid_until = -math.inf
        self._stamps = Stamps()
        self._held: dict[str, _Held] = {}
        self._stored: dict[str, Repeats] = {}
        self._condition: str | None = None
        self._size = math.inf

    def change(self, time: float, condition: str, fields: Fields) -> None:
        """Tell of a new condition. One that was never stored before is not held back."""
        self._release_by(time)
        if condition not in self._stored or time >= self._due:
            self.settle()
            self._store(condition, _Held(time, fields, 1), time)
        else:
            before = self._held.pop(condition, None)
            self._held[condition] = _Held(time, fields, before.count + 1 if before else 1)

    def happen(self, time: float, fields: Fields, size: float = 0.0) -> Sighting | None:
        """Tell of something momentary. Of those held back, the largest is stored for them all."""
        self._release_by(time)
        if time >= self._due or size > 2 * self._size:
            self.settle()
            return self._store('', _Held(time, fields, 1, size), time)
        before = self._held.get('', _Held(time, fields, 0, size))
        self._held[''] = before if before.size > size else _Held(time, fields, before.count, size)
        self._held[''].count += 1
        return None

    def tick(self) -> None:
        """Store what is held back once the limit allows."""
        if self._held:
            self._release_by(self._scene.now - LATE)

    def settle(self) -> None:
        """Store the final condition, and count the others in their latest episodes."""
        held, self._held = self._held, {}
        for at, (condition, one) in enumerate(held.items(), start=1):
            if at == len(held) and (not condition or condition != self._condition):
                self._store(condition, one, min(self._due, self._scene.now))
            else:
                self._stored[condition].add(one.time, one.count)
                self._stored[condition].settle()

    @property
    def _due(self) -> float:
        return self._paid_until - self._credit

    def _release_by(self, time: float) -> None:
        if self._held and time >= self._due:
            self.settle()

    def _store(self, condition: str, one: _Held, paid_at: float) -> Sighting:
        # What is stored ahead of its turn runs up no debt beyond one wait.
        self._paid_until = min(max(self._paid_until, paid_at), paid_at + self._credit) + REFILL
        stamp = self._stamps.after_last(one.time)
        sighting = self._scene.emit(self._topic, stamp, **one.fields, seen_count=one.count)
        self._stored[condition] = Repeats(self._scene, sighting, count=one.count)
        self._condition, self._size = condition, one.size
        return sighting
