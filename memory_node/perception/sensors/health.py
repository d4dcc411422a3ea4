"""What other nodes say of their own health: diagnostics, and errors in the log."""

import math
import re
from collections.abc import Iterable
from typing import Any

from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.perception.clocks import seconds
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.sensors.events import (
    NORMAL,
    NOTABLE,
    SEVERE,
    Buffered,
    Fields,
    RepeatCounter,
    UniqueStamps,
    as_int,
    bad_event,
    good_event,
)
from memory_node.perception.sensors.floods import FloodLimit, cause_of

_BURST, _PERIOD = 10, 30.0
_MAX_CAUSES = 100
_MAX_LINE_LENGTH = 2000

# Diagnostics
_OUR_HARDWARE_ID = 'memory_node'
_LEVELS = {0: NORMAL, 1: 'warning', 2: 'error', 3: 'stale'}
_MAX_COMPONENTS = 1000
_MAX_VALUES = 20
_SETTLES_AFTER = 2.9
_FLAPS_WITHIN = 60.0
_MAX_SETTLING = 600.0

# Logs
_ERROR, _FATAL = 40, 50
_OUR_LOGGER = re.compile(r'memory_node($|\.)')
_SAME_ERROR_GAP = 65.0
_MAX_LOGGERS = 500


class _Causes(Buffered):
    """The episodes of one source's recent faults, by cause, and the limit on new ones."""

    def __init__(self, context: PerceptionContext, topic: str) -> None:
        self.told: dict[str, RepeatCounter] = {}
        self._context = context
        self._topic = topic
        self._limit = FloodLimit(_BURST, _PERIOD)
        self._stamps = UniqueStamps()
        self._latest: RepeatCounter | None = None
        self._unsaved: dict[RepeatCounter, None] = {}

    def store(self, cause: str, time: float, fields: Fields, *, limited: bool = True) -> bool:
        """Store a fault and return True, or in a flood only count it in the latest episode."""
        if limited and not self._limit.admits(cause, self._context.now):
            if self._latest:
                self.count(self._latest, time)
            return False
        episode = self._context.emit(self._topic, self._stamps.after_last(time), **fields)
        self.told.pop(cause, None)
        self._latest = self.told[cause] = RepeatCounter(self._context, episode)
        if len(self.told) > _MAX_CAUSES:
            del self.told[min(self.told, key=lambda one: self.told[one].last)]
        return True

    def count(self, repeats: RepeatCounter, time: float) -> None:
        """Count a fault as seen again."""
        repeats.add(time)
        self._unsaved[repeats] = None

    def tick(self) -> None:
        if self._unsaved:
            super().tick()
            self._unsaved = {one: None for one in self._unsaved if not one.is_saved}

    def _parts(self) -> Iterable[Buffered]:
        return self._unsaved


class DiagnosticsReader(Buffered, TopicReader):
    """diagnostic_msgs/DiagnosticArray. A component is tracked from its first fault."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._components: dict[tuple[str, str], _Component] = {}

    def read(self, message: Any) -> str | None:
        """Give each component its statuses. An OK beside a fault of the same name is ignored."""
        reason = None
        faulty: set[tuple[str, str]] = set()
        # The aggregator gives a fault's level to each group above it, such as /Robot/Motors.
        names = [status.name for status in message.status if as_int(status.level)]
        groups = {name.rpartition('/')[0] for name in names if name.startswith('/')} - {''}
        for status in sorted(message.status, key=lambda status: not as_int(status.level)):
            if status.name in groups:
                continue
            key, level = (status.hardware_id, status.name), _LEVELS.get(as_int(status.level))
            is_ours = status.hardware_id == _OUR_HARDWARE_ID
            if is_ours or (level == NORMAL and (key not in self._components or key in faulty)):
                continue
            if why := self.context.neighbours.why_foreign_status(
                self.topic, status.name, status.hardware_id
            ):
                reason = why
            elif level is None:
                reason = 'unknown diagnostic level'
            elif (component := self._component(key)) is None:
                reason = 'too many components'
            else:
                faulty.add(key)
                # Many nodes share the topic, and their clocks need not agree.
                stream, stamp = f'{self.topic} {key}', seconds(message.header.stamp)
                time = self.context.clocks.time(stream, stamp, self.context.now)
                component.update(time, level, status)
        return reason

    def _component(self, key: tuple[str, str]) -> '_Component | None':
        components = self._components
        if key not in components:
            if len(components) >= _MAX_COMPONENTS:
                well = next((name for name, one in components.items() if one.is_well), None)
                if well is None:
                    return None
                components.pop(well).flush()
            components[key] = _Component(self.context, self.topic)
        return components[key]

    def _parts(self) -> Iterable[Buffered]:
        return self._components.values()


class _Component(Buffered):
    """Stores a new fault at once. Any other change, such as a recovery, must last first.

    It must last longer each time that a fault comes back, so flapping ends as one episode.
    """

    def __init__(self, context: PerceptionContext, topic: str) -> None:
        self._context = context
        self._causes = _Causes(context, topic)
        self._stored = self._current = NORMAL  # Or a level with its cause
        self._since = self._arrival = -math.inf
        self._fields: Fields = {}
        self._settles_after = _SETTLES_AFTER
        self._heard: dict[str, float] = {}  # When each fault that was stored last came
        self._earlier: dict[str, float] = {}  # The same, before the last change that lasted
        self._flaps = 0
        self._owes_recovery = False

    @property
    def is_well(self) -> bool:
        """Whether it is OK, and its last episode says so."""
        return self._stored == self._current == NORMAL

    def update(self, time: float, level: str, status: Any) -> None:
        """Take a status."""
        line = status.message[:_MAX_LINE_LENGTH]
        cause = level if level in (NORMAL, 'stale') else f'{level} {cause_of(line)}'
        if cause != self._current:
            was_ok, self._current = self._current == NORMAL, cause
            self._since, self._arrival = time, self._context.now
            self._fields = _described(status, level)
            if cause in self._heard and (repeats := self._causes.told.get(cause)):
                if was_ok:
                    self._causes.count(repeats, time)
                    self._flaps += 1
                    self._wait_longer(time - self._heard[cause])
            elif cause != NORMAL:
                self._store_fault(time, cause)
        if cause in self._heard:
            self._heard[cause] = time
        if time - self._since >= self._settles_after:
            self._settle()

    def tick(self) -> None:
        """Store a change after which the component said no more."""
        if self._context.now - self._arrival > self._settles_after + 1:
            self._settle()
        self._causes.tick()

    def flush(self) -> None:
        """Store the final condition, unless it is one more swing of a flapping component."""
        if self._flaps < 2 or self._context.now - self._arrival > _SETTLES_AFTER:
            self._settle()
        self._causes.flush()

    def _store_fault(self, time: float, cause: str) -> None:
        away = time - self._earlier.get(cause, -math.inf)
        if away < max(_FLAPS_WITHIN, 2 * self._settles_after):
            self._wait_longer(away)
        elif not self._heard:
            self._settles_after = _SETTLES_AFTER
        if self._causes.store(cause, time, self._fields):
            self._stored, self._owes_recovery = cause, True
            self._heard = {one: at for one, at in self._heard.items() if one in self._causes.told}
            self._heard[cause] = time

    def _wait_longer(self, away: float) -> None:
        self._settles_after = min(max(self._settles_after, 3 * away), _MAX_SETTLING)

    def _settle(self) -> None:
        cause = self._current
        if cause != self._stored:
            is_due = self._owes_recovery if cause == NORMAL else cause in self._causes.told
            if is_due:
                self._causes.store(cause, self._since, self._fields, limited=False)
                self._owes_recovery = cause != NORMAL
            self._stored, self._earlier, self._flaps = cause, self._heard, 0
            self._heard = {} if cause == NORMAL else {cause: self._since}


def _described(status: Any, level: str) -> Fields:
    name = status.name.strip() or status.hardware_id or 'diagnostics'
    detail = f'{name}: {status.message}' if status.message else name
    attributes = {pair.key: pair.value for pair in list(status.values)[:_MAX_VALUES] if pair.key}
    attributes['hardware_id'] = status.hardware_id
    if level == NORMAL:
        return good_event('diagnostic_ok', name, f'Diagnostic OK again: {detail}', **attributes)
    importance = INCIDENT_IMPORTANCE if level == 'error' else NOTABLE
    text = f'Diagnostic {level}: {detail}'
    return bad_event(f'diagnostic_{level}', name, text, importance, **attributes)


class LogReader(Buffered, TopicReader):
    """rcl_interfaces/Log. Lines with one cause are one episode."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._loggers: dict[tuple[str, bool], _Causes] = {}

    def read(self, message: Any) -> str | None:
        """Store an error, or count its repeat."""
        level, name = self._level(message), message.name
        is_taken = any(take(self.topic, message, level) for take in self.context.on_log)
        if is_taken and level < _FATAL:
            return None
        if level < _ERROR:
            return 'not an error'
        if _OUR_LOGGER.search(name):
            return "memory_node's own log"
        if reason := self.context.neighbours.why_foreign_log(self.topic, name):
            return reason
        fatal, line = level >= _FATAL, message.msg.strip()[:_MAX_LINE_LENGTH]
        logger = name if (name, fatal) in self._loggers or len(self._loggers) < _MAX_LOGGERS else ''
        if (logger, fatal) not in self._loggers:
            self._loggers[logger, fatal] = _Causes(self.context, self.topic)
        causes, cause = self._loggers[logger, fatal], cause_of(line)
        stamp = seconds(getattr(message, 'header', message).stamp)
        time = self.context.clocks.time(f'{self.topic} {logger}', stamp, self.context.now)
        repeats = causes.told.get(cause)
        if repeats and time - repeats.last <= _SAME_ERROR_GAP and not repeats.is_gone:
            causes.count(repeats, time)
            return 'repeats an error'
        label, words, importance = (
            ('log_fatal', 'Fatal error', SEVERE) if fatal else ('log_error', 'Error', 0.6)
        )
        text = f'{words} from {name or "a node"}: {line}'
        where = f'{message.file}:{message.line}' if message.file else ''
        fields = bad_event(label, name, text, importance, file=where)
        return None if causes.store(cause, time, fields) else 'part of a flood'

    def _level(self, message: Any) -> int:
        return as_int(message.level)

    def _parts(self) -> Iterable[Buffered]:
        return self._loggers.values()


class Ros1LogReader(LogReader):
    """rosgraph_msgs/Log."""

    def _level(self, message: Any) -> int:
        return 10 * as_int(message.level).bit_length()  # Its levels are 1, 2, 4, 8 and 16.
