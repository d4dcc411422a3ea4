"""Numbers that the `watch` setting names."""

import math
from typing import Any

from memory_node.config.rules import WatchRule
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import relief, trouble
from memory_node.perception.sensors.paths import FieldPath

_FEWEST = 30
_LARGEST = 1e150  # Its square is still a float.
_USUAL_AGAIN = 0.5
_RECOVERS_AFTER = 0.95
_LEARNS_UP_TO = 2.0
_SPACES = str.maketrans('/_.', '   ')


class _Usual:
    """The mean and spread of a number, in which a sample's weight fades over `window` seconds."""

    def __init__(self, window: float) -> None:
        self.mean = self._variance = self._time = 0.0
        self._window = window
        self._count = 0

    def score(self, value: float) -> float:
        """Return how many standard deviations a value is off; 0 until enough are known."""
        spread = max(math.sqrt(self._variance), 1e-6 * abs(self.mean), 1e-9)
        return (value - self.mean) / spread if self._count >= _FEWEST else 0.0

    def learn(self, time: float, value: float, most_deviations: float) -> None:
        self._count += 1
        faded = min(max(0.0, time - self._time) / self._window, 1 / _FEWEST)
        weight, self._time = max(1 / self._count, faded), time
        off = value - self.mean
        if self._count > _FEWEST and self._variance:  # One spike must not hide the next.
            most = most_deviations * math.sqrt(self._variance)
            off = max(-most, min(most, off))
        self.mean += weight * off
        self._variance = (1 - weight) * (self._variance + weight * off * off)


class Watch(Condition):
    """One rule on one topic."""

    def __init__(self, scene: Scene, topic: str, rule: WatchRule) -> None:
        super().__init__(scene, topic)
        self._rule = rule
        self._path = FieldPath(rule.field)
        self._usual = _Usual(rule.window)
        path = topic if rule.field == 'data' else f'{topic} {rule.field}'
        self._subject = rule.subject or ' '.join(path.translate(_SPACES).split())

    def take(self, time: float, message: Any) -> str | None:
        """Judge a message. Returns the reason if it is passed over."""
        rule, value = self._rule, self._path.number(message)
        if not abs(value) < _LARGEST:
            return 'not a finite number'
        name, score, mean = rule.side(value, self.name), 0.0, self._usual.mean
        if rule.z is not None:
            score = self._usual.score(value)
            self._usual.learn(time, value, _LEARNS_UP_TO * rule.z)
            if not name and abs(score) > rule.z * (_USUAL_AGAIN if self.name == 'unusual' else 1):
                name = 'unusual'
        if not self.stays(name or NORMAL):
            self._report(time, name, value, score, mean)
        return None

    def _report(self, time: float, name: str, value: float, score: float, mean: float) -> None:
        rule, subject, shown = self._rule, self._subject, self._shown(value)
        if not name:
            fields = relief('normal', subject, f'{subject} back to normal: {shown}', value=value)
            self.suggest(time, NORMAL, fields, max(rule.hold, _RECOVERS_AFTER))
            return
        if name == 'unusual':
            way = 'high' if score > 0 else 'low'
            text = f'{subject} unusually {way}: {shown}, usually {self._shown(mean)}'
            figures = {'value': value, 'mean': mean, 'z': score}
        else:
            way, limit = ('high', rule.above) if name == 'above' else ('low', rule.below)
            text = f'{subject} too {way}: {shown}, {name} {self._shown(limit or 0.0)}'
            figures = {'value': value, 'limit': limit or 0.0}
        label = 'anomaly' if name == 'unusual' else 'threshold'
        self.suggest(
            time, name, trouble(label, subject, text, rule.importance, **figures), rule.hold
        )

    def _shown(self, value: float) -> str:
        return f'{value:.6g} {self._rule.unit}'.strip()
