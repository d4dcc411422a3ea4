"""Errors that other nodes log."""

import re
from typing import Any

from memory_node.perception.clocks import seconds
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.chronicle import Chronicle
from memory_node.perception.sensors.events import SEVERE, trouble
from memory_node.perception.sensors.reader import SensorReader, whole
from memory_node.perception.sensors.repeats import Repeats

_OURS = re.compile(r'memory_node($|\.)')
_NUMBER = re.compile(r'[-+]?(0x[0-9a-f]+|\b(?=[a-f]*\d)[0-9a-f]{4,}\b|\d+(\.\d+)?(e[-+]?\d+)?)')
_SAME_TROUBLE = 65.0
_BURST = 30
_MOST_LOGGERS = 500
_MOST_LINES = 200
_LONGEST = 2000


class LogReader(SensorReader):
    """rcl_interfaces/Log. Lines that differ only in their numbers are one episode."""

    error_level, fatal_level = 40, 50

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._loggers: dict[tuple[str, bool], Chronicle] = {}
        self._lines: dict[tuple[str, bool, str], Repeats] = {}

    def read(self, message: Any) -> str | None:
        """Store an error, or count its repeat."""
        level, name, line = whole(message.level), message.name, message.msg.strip()[:_LONGEST]
        if level < self.error_level:
            return 'not an error'
        if _OURS.search(name):
            return "memory_node's own log"
        if reason := self.scene.neighbours.disown_log(self.topic, name):
            return reason
        fatal = level >= self.fatal_level
        logger = name if (name, fatal) in self._loggers or len(self.parts) < _MOST_LOGGERS else ''
        stamp = seconds(getattr(message, 'header', message).stamp)
        time = self.scene.clocks.time(f'{self.topic} {logger}', stamp, self.scene.now)
        key = name, fatal, _NUMBER.sub('#', line.lower())
        if repeats := self._lines.pop(key, None):
            if time - repeats.last <= _SAME_TROUBLE and not repeats.is_gone:
                self._lines[key] = repeats
                repeats.add(time)
                return 'repeats an error'
            repeats.settle()
        label, words, importance = (
            ('log_fatal', 'Fatal error', SEVERE) if fatal else ('log_error', 'Error', 0.6)
        )
        text = f'{words} from {name or "a node"}: {line}'
        where = f'{message.file}:{message.line}' if message.file else ''
        fields = trouble(label, name, text, importance, file=where)
        if sighting := self._chronicle(logger, fatal).happen(time, fields):
            self._lines[key] = Repeats(self.scene, sighting)
            if len(self._lines) > _MOST_LINES:
                self._lines.pop(next(iter(self._lines))).settle()
        return None

    def tick(self) -> None:
        """Save the repeats that are due."""
        super().tick()
        for repeats in self._lines.values():
            repeats.tick()

    def settle(self) -> None:
        """Save all repeats."""
        super().settle()
        for repeats in self._lines.values():
            repeats.settle()

    def _chronicle(self, logger: str, fatal: bool) -> Chronicle:
        if (logger, fatal) not in self._loggers:
            self._loggers[logger, fatal] = Chronicle(self.scene, self.topic, _BURST)
            self.parts.append(self._loggers[logger, fatal])
        return self._loggers[logger, fatal]


class Ros1LogReader(LogReader):
    """rosgraph_msgs/Log."""

    error_level, fatal_level = 8, 16
