"""Changes of level in diagnostics."""

from typing import Any

from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.perception.clocks import seconds
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import NOTABLE, Fields, relief, trouble
from memory_node.perception.sensors.reader import SensorReader, whole

_OURS = 'memory_node'
_LEVELS = {0: NORMAL, 1: 'warning', 2: 'error', 3: 'stale'}
_MOST_COMPONENTS = 1000
_MOST_VALUES = 20


class DiagnosticsReader(SensorReader):
    """diagnostic_msgs/DiagnosticArray. A component is kept track of from its first trouble."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._components: dict[tuple[str, str], Condition] = {}

    def read(self, message: Any) -> str | None:
        """Make an event of each status whose level has changed."""
        reason = None
        for status in message.status:
            key, level = (status.hardware_id, status.name), _LEVELS.get(whole(status.level))
            if status.hardware_id == _OURS or (level == NORMAL and key not in self._components):
                continue
            if why := self.scene.neighbours.disown_status(
                self.topic, status.name, status.hardware_id
            ):
                reason = why
            elif level is None:
                reason = 'unknown diagnostic level'
            elif (condition := self._condition(key)) is None:
                reason = 'too many components'
            elif not condition.stays(level):
                # Many nodes share the topic, and their clocks need not agree.
                stream, stamp = f'{self.topic} {key}', seconds(message.header.stamp)
                time = self.scene.clocks.time(stream, stamp, self.scene.now)
                condition.suggest(time, level, _described(status, level))
        return reason

    def _condition(self, key: tuple[str, str]) -> Condition | None:
        if key not in self._components and len(self._components) < _MOST_COMPONENTS:
            self._components[key] = Condition(self.scene, self.topic)
            self.parts.append(self._components[key])
        return self._components.get(key)


def _described(status: Any, level: str) -> Fields:
    name = status.name.strip() or status.hardware_id or 'diagnostics'
    detail = f'{name}: {status.message}' if status.message else name
    figures = {pair.key: pair.value for pair in list(status.values)[:_MOST_VALUES] if pair.key}
    figures['hardware_id'] = status.hardware_id
    if level == NORMAL:
        return relief('diagnostic_ok', name, f'Diagnostic OK again: {detail}', **figures)
    importance = INCIDENT_IMPORTANCE if level == 'error' else NOTABLE
    text = f'Diagnostic {level}: {detail}'
    return trouble(f'diagnostic_{level}', name, text, importance, **figures)
