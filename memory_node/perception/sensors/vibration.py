"""Lasting shake into vibration events."""

from collections import deque
from statistics import median_low

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import NOTABLE, relief, trouble

_SPANS = 8
_ENDS_BELOW = 0.6
_ENDS_AFTER = 2.9
_WORSE = 2.0


class Vibration(Condition):
    """`level` is the median shake of the last two seconds, so that one blow does not move it."""

    def __init__(self, scene: Scene, topic: str) -> None:
        super().__init__(scene, topic)
        self.level = 0.0
        self._threshold = scene.config.vibration_threshold
        self._spans: deque[tuple[float, float]] = deque(maxlen=_SPANS)
        self._reported = 0.0
        self._grade = 0

    def take(self, start: float, shake: float) -> None:
        """Take the RMS, in m/s², of a short span that began at `start`."""
        self._spans.append((start, shake))
        self.level = median_low(one for _, one in self._spans)
        if self.name == NORMAL:
            self._reported, self._grade = 0.0, 0
        limit = max(self._threshold, _WORSE * self._reported)
        if self.level > limit and len(self._spans) == _SPANS:
            self._report(limit)
        elif not self.stays(self.name if self.level > _ENDS_BELOW * self._threshold else NORMAL):
            text = f'Vibration ended: {self.level:.1f} m/s² RMS'
            fields = relief('vibration_ended', 'vibration', text, rms=self.level)
            self.suggest(start, NORMAL, fields, _ENDS_AFTER)

    def _report(self, limit: float) -> None:
        strong = [(start, shake) for start, shake in self._spans if shake > limit]
        self._reported = rms = median_low(shake for _, shake in strong)
        self._grade += 1
        text = f'{"Stronger" if self._grade > 1 else "Strong"} vibration: shaking at {rms:.1f}'
        fields = trouble('vibration', 'vibration', f'{text} m/s² RMS', NOTABLE, rms=rms)
        self.suggest(strong[0][0], f'grade {self._grade}', fields)
