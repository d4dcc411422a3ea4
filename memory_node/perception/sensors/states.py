"""Fields that the `states` setting names."""

import math
from typing import Any

from memory_node.config.rules import StateRule
from memory_node.geometry import Pose
from memory_node.perception.counts import UnusableError
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.events import Fields, clipped
from memory_node.perception.sensors.paths import FieldPath, Value
from memory_node.perception.sensors.series import Series

_SPELLINGS = {True: ('true', 'on', 'yes', '1'), False: ('false', 'off', 'no', '0')}


class StateField(Series):
    """One rule on one topic."""

    def __init__(self, scene: Scene, topic: str, rule: StateRule) -> None:
        super().__init__(scene, topic)
        self._rule = rule
        self._path = FieldPath(rule.field)
        self._side = ''
        self._fields: Fields = {
            'kind': 'state',
            'subject': rule.subject,
            'valid_for': rule.valid_for,
            'importance': rule.importance,
            'extent': rule.extent,
        }
        if rule.target:
            x, y, z = (*rule.target, 0.0)[:3]
            self._fields['target'] = Pose(x, y, z)

    def take(self, time: float, message: Any) -> str | None:
        """Store a new state, or extend the last. Returns the reason if nothing new is stored."""
        rule, state = self._rule, self._state(message)
        if not state:
            return 'no value'
        fields = self._fields | {'state': state, 'text': f'{rule.subject} is {state}'}
        fields = {name: value for name, value in fields.items() if value is not None}
        return None if self.tell(time, state, fields, rule.valid_for) else 'state unchanged'

    def _state(self, message: Any) -> str:
        rule = self._rule
        if rule.above is None and rule.below is None:
            return self._named(self._path.value(message))
        number = self._path.number(message)
        if math.isnan(number):
            return ''
        self._side = rule.side(number, self._side)
        plain = {'above': 'high', 'below': 'low', '': 'normal'}[self._side]
        return rule.values.get('true' if self._side else 'false', plain)

    def _named(self, value: Value) -> str:
        values = self._rule.values
        if isinstance(value, float):
            if not math.isfinite(value):
                return ''
            if not value.is_integer() and f'{value:g}' not in values:
                raise UnusableError(f'{self._rule.field} is a fraction', 'give above or below')
            value = int(value) if value.is_integer() else f'{value:g}'
        word = str(value).lower() if isinstance(value, bool) else str(value).strip()
        spellings = _SPELLINGS[bool(value)] if value in (0, 1) else ()
        keys = (key for key in (word.lower(), f'{word}.0', *spellings) if key in values)
        return next((values[key] for key in keys), clipped(word))
