"""The robot's health: its battery, its GPS fix, diagnostics, and errors in the log."""

import math
import re
from collections import deque
from collections.abc import Iterable
from typing import Any

from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.perception.clocks import seconds
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import (
    DUPLICATE,
    NORMAL,
    NOTABLE,
    ROUTINE,
    SEVERE,
    Buffered,
    Debouncer,
    EventThrottle,
    Fields,
    RepeatCounter,
    SensorReader,
    as_int,
    bad_event,
    good_event,
    neutral_event,
)

# Batteries, in percent and seconds
_CHARGING, _DISCHARGING, _NOT_CHARGING, _FULL = 1, 2, 3, 4
_IS_CHARGING = {_CHARGING: True, _DISCHARGING: False, _NOT_CHARGING: False, _FULL: False}
_OVERFULL = 1.1
_RECOVERS_BY = 5.0
_RECOVERS_AFTER = 9.5
_DROP = 10.0
_DROP_WITHIN = 4.75
_MAX_READING_GAP = 65.0
_MAX_READINGS = 1000

# GPS
_NO_FIX, _UNSET = -1, -2
_PX4_FIXES = range(2, 7)  # From 2-D to RTK. 8 is a guess from earlier fixes.
_REGAINED_AFTER = 1.9

# Diagnostics
_OUR_HARDWARE_ID = 'memory_node'
_LEVELS = {0: NORMAL, 1: 'warning', 2: 'error', 3: 'stale'}
_MAX_COMPONENTS = 1000
_MAX_VALUES = 20

# Logs
_OUR_LOGGER = re.compile(r'memory_node($|\.)')
_NUMBER = re.compile(r'[-+]?(0x[0-9a-f]+|\b(?=[a-f]*\d)[0-9a-f]{4,}\b|\d+(\.\d+)?(e[-+]?\d+)?)')
_SAME_ERROR_GAP = 65.0
_LOG_BURST = 30
_MAX_LOGGERS = 500
_MAX_LINES = 200
_MAX_LINE_LENGTH = 2000


class BatteryReader(SensorReader):
    """sensor_msgs/BatteryState into events: low, charging, and sudden drops."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._level = Debouncer(context, topic)
        self._supply = Debouncer(context, topic)
        self._drops = EventThrottle(context, topic)
        self.parts += [self._level, self._supply, self._drops]
        self._in_percent = False
        self._last: float | None = None
        self._highs: deque[tuple[float, float]] = deque(maxlen=_MAX_READINGS)

    def read(self, message: Any) -> str | None:
        """Check the power supply status and the charge."""
        time = self.time_of(message)
        reported, status, voltage = self._reading(message)
        level = self._percent(float(reported))
        attributes = {'percent': level, 'voltage': float(voltage) if 0 < voltage < 1e6 else None}
        self._check_supply(time, status, attributes)
        if level is None:
            return 'charge unknown'
        self._last = level
        self.context.writer().add_battery(self.topic, time, level / 100, _IS_CHARGING.get(status))
        self._check_drop(time, level, attributes)
        self._check_level(time, level, attributes)
        return None

    def _reading(self, message: Any) -> tuple[float, int, float]:
        return message.percentage, message.power_supply_status, message.voltage

    def _percent(self, reported: float) -> float | None:
        # Zero is also what a driver sends before it has measured, or when it never does.
        if reported == 0 and (self._last is None or self._last > _DROP):
            return None
        if not 0 <= reported <= 100 * _OVERFULL:
            return None
        # Up to 1 it is a share, unless a battery that reports percent has run down that far.
        in_percent = reported > _OVERFULL or (self._in_percent and (self._last or 0) <= _DROP)
        if in_percent != self._in_percent:
            self._in_percent = in_percent
            self._highs.clear()
        return round(min(100.0, reported if self._in_percent else 100 * reported), 2)

    def _check_supply(self, time: float, status: int, attributes: dict[str, float | None]) -> None:
        name = {_CHARGING: 'charging', _DISCHARGING: NORMAL, _NOT_CHARGING: NORMAL}.get(status)
        if status == _FULL and self._supply.name != NORMAL:
            name = 'full'
        if name is None or self._supply.agrees(name):
            return
        at = '' if attributes['percent'] is None else f': {attributes["percent"]:.0f}%'
        if name == NORMAL:
            text = f'Battery off charge{at}'
            fields = neutral_event('battery_unplugged', 'battery', text, **attributes)
        else:
            fields = good_event(f'battery_{name}', 'battery', f'Battery {name}{at}', **attributes)
        self._supply.propose(time, name, fields)

    def _check_drop(self, time: float, level: float, attributes: dict[str, float | None]) -> None:
        highs = self._highs
        # The reading before is kept for longer, since some batteries report rarely.
        while highs and time - highs[0][0] > (_DROP_WITHIN if len(highs) > 1 else _MAX_READING_GAP):
            highs.popleft()
        if highs and (fall := highs[0][1] - level) >= _DROP:
            before = highs[0][1]
            text = f'Battery dropped suddenly: from {before:.0f}% to {level:.0f}%'
            fields = bad_event(
                'battery_drop', 'battery', text, 0.7, **attributes, percent_before=before
            )
            self._drops.occur(time, fields, fall)
            highs.clear()
        while highs and highs[-1][1] <= level:
            highs.pop()
        highs.append((time, level))

    def _check_level(self, time: float, level: float, attributes: dict[str, float | None]) -> None:
        low, before = round(100 * self.context.config.battery_low, 2), self._level.name
        if level < low / 2 or (before == 'critical' and level < low + _RECOVERS_BY):
            name = 'critical'
        else:
            name = 'low' if level < low + _RECOVERS_BY * (before != NORMAL) else NORMAL
        if self._level.agrees(name):
            return
        if name == NORMAL:
            text = f'Battery recovered: {level:.0f}%'
            fields = good_event('battery_ok', 'battery', text, **attributes)
            self._level.propose(time, name, fields, _RECOVERS_AFTER)
            return
        words, importance = ('low', NOTABLE) if name == 'low' else ('critically low', SEVERE)
        text = f'Battery {words}: {level:.0f}%'
        fields = bad_event('battery_low', 'battery', text, importance, **attributes)
        self._level.propose(time, name, fields)


class Px4BatteryReader(BatteryReader):
    """px4_msgs/BatteryStatus, which does not say whether it charges."""

    def _reading(self, message: Any) -> tuple[float, int, float]:
        return message.remaining if message.connected else -1, 0, message.voltage_v


class GpsStatusReader(SensorReader):
    """sensor_msgs/NavSatFix into events: a fix lost, and regained."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._status = Debouncer(context, topic)
        self.parts.append(self._status)
        self._had_fix = False
        self._lost_at = 0.0
        self._back_at: float | None = None

    def read(self, message: Any) -> str | None:
        """Note whether there is a fix. A flickering one stays lost until it holds."""
        if self.duplicates and self.is_duplicate(message):
            return DUPLICATE
        time, fixed = self.time_of(message), self._has_fix(message)
        if not fixed:
            self._back_at = None
            if not self._status.agrees('lost'):
                self._lose(time)
        elif self._status.agrees(NORMAL):
            self._had_fix = True
        else:
            self._regain(time)
        return None

    def _has_fix(self, message: Any) -> bool:
        status, latitude, longitude = message.status.status, message.latitude, message.longitude
        if status == _NO_FIX or not math.isfinite(latitude + longitude):
            return False
        return status != _UNSET or bool(latitude or longitude)

    def _lose(self, time: float) -> None:
        text, importance = ('fix lost', NOTABLE) if self._had_fix else ('has no fix yet', ROUTINE)
        self._status.propose(time, 'lost', bad_event('gps_lost', 'gps', f'GPS {text}', importance))
        self._lost_at = time

    def _regain(self, time: float) -> None:
        self._back_at = time if self._back_at is None else self._back_at
        outage = round(self._back_at - self._lost_at, 1)
        text = f'GPS fix {"regained" if self._had_fix else "acquired"} after {outage:.0f} s'
        fields = good_event('gps_regained', 'gps', text, outage=outage)
        self._status.propose(time, NORMAL, fields, _REGAINED_AFTER)
        self._had_fix |= self._status.name == NORMAL


class Px4GpsStatusReader(GpsStatusReader):
    """px4_msgs/SensorGps."""

    def _has_fix(self, message: Any) -> bool:
        return int(message.fix_type) in _PX4_FIXES


class DiagnosticsReader(SensorReader):
    """diagnostic_msgs/DiagnosticArray. A component is tracked from its first fault."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._components: dict[tuple[str, str], Debouncer] = {}

    def read(self, message: Any) -> str | None:
        """Make an event of each status whose level has changed."""
        reason = None
        for status in message.status:
            key, level = (status.hardware_id, status.name), _LEVELS.get(as_int(status.level))
            is_ours = status.hardware_id == _OUR_HARDWARE_ID
            if is_ours or (level == NORMAL and key not in self._components):
                continue
            if why := self.context.neighbours.why_foreign_status(
                self.topic, status.name, status.hardware_id
            ):
                reason = why
            elif level is None:
                reason = 'unknown diagnostic level'
            elif (condition := self._condition(key)) is None:
                reason = 'too many components'
            elif not condition.agrees(level):
                # Many nodes share the topic, and their clocks need not agree.
                stream, stamp = f'{self.topic} {key}', seconds(message.header.stamp)
                time = self.context.clocks.time(stream, stamp, self.context.now)
                condition.propose(time, level, _described(status, level))
        return reason

    def _condition(self, key: tuple[str, str]) -> Debouncer | None:
        if key not in self._components and len(self._components) < _MAX_COMPONENTS:
            self._components[key] = Debouncer(self.context, self.topic)
            self.parts.append(self._components[key])
        return self._components.get(key)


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


class LogReader(SensorReader):
    """rcl_interfaces/Log. Lines that differ only in their numbers are one episode."""

    error_level, fatal_level = 40, 50

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._loggers: dict[tuple[str, bool], EventThrottle] = {}
        self._lines: dict[tuple[str, bool, str], RepeatCounter] = {}

    def read(self, message: Any) -> str | None:
        """Store an error, or count its repeat."""
        level, name = as_int(message.level), message.name
        line = message.msg.strip()[:_MAX_LINE_LENGTH]
        if level < self.error_level:
            return 'not an error'
        if _OUR_LOGGER.search(name):
            return "memory_node's own log"
        if reason := self.context.neighbours.why_foreign_log(self.topic, name):
            return reason
        fatal = level >= self.fatal_level
        if not fatal and any(claims(name) for claims in self.context.goal_claims):
            return 'part of a goal'
        logger = name if (name, fatal) in self._loggers or len(self.parts) < _MAX_LOGGERS else ''
        stamp = seconds(getattr(message, 'header', message).stamp)
        time = self.context.clocks.time(f'{self.topic} {logger}', stamp, self.context.now)
        key = name, fatal, _NUMBER.sub('#', line.lower())
        if repeats := self._lines.pop(key, None):
            if time - repeats.last <= _SAME_ERROR_GAP and not repeats.is_gone:
                self._lines[key] = repeats
                repeats.add(time)
                return 'repeats an error'
            repeats.flush()
        label, words, importance = (
            ('log_fatal', 'Fatal error', SEVERE) if fatal else ('log_error', 'Error', 0.6)
        )
        text = f'{words} from {name or "a node"}: {line}'
        where = f'{message.file}:{message.line}' if message.file else ''
        fields = bad_event(label, name, text, importance, file=where)
        if episode := self._throttle(logger, fatal).occur(time, fields):
            self._lines[key] = RepeatCounter(self.context, episode)
            if len(self._lines) > _MAX_LINES:
                self._lines.pop(next(iter(self._lines))).flush()
        return None

    def _parts(self) -> Iterable[Buffered]:
        return [*self.parts, *self._lines.values()]

    def _throttle(self, logger: str, fatal: bool) -> EventThrottle:
        if (logger, fatal) not in self._loggers:
            self._loggers[logger, fatal] = EventThrottle(self.context, self.topic, _LOG_BURST)
            self.parts.append(self._loggers[logger, fatal])
        return self._loggers[logger, fatal]


class Ros1LogReader(LogReader):
    """rosgraph_msgs/Log."""

    error_level, fatal_level = 8, 16
