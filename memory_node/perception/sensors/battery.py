"""Batteries into events. Charges are in percent."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import (
    NORMAL,
    NOTABLE,
    SEVERE,
    Debouncer,
    EventThrottle,
    bad_event,
    good_event,
    neutral_event,
    truncated,
)
from memory_node.perception.sensors.reader import SensorReader
from memory_node.perception.sensors.witnesses import Witnesses

_CHARGING, _DISCHARGING, _NOT_CHARGING, _FULL = 1, 2, 3, 4
_IS_CHARGING = {_CHARGING: True, _DISCHARGING: False, _NOT_CHARGING: False, _FULL: False}
_MAX_PACKS = 16
_OVERFULL = 1.1
_RECOVERS_BY = 5.0
_RECOVERS_AFTER = 9.5
_DROP = 10.0
_DROP_WITHIN = 4.75
_MAX_READING_GAP = 65.0
_MAX_READINGS = 1000

# A charge that is read off the voltage sags under load, and comes back.
_DIP = 2.5
_DIP_LASTS = 4.75
_DIP_LASTS_UNDER_LOAD = 30.0
_LOAD_RISES_BY = 1.5
_MIN_LOAD_STEP = 0.3  # Amperes
_LONGEST_SAG = 120.0
_SAG_MARGIN = 2.0


class _Reading(NamedTuple):
    time: float
    percent: float
    voltage: float | None
    load: float

    @property
    def attributes(self) -> dict[str, float | None]:
        return {'percent': self.percent, 'voltage': self.voltage}


@dataclass
class _Dip:
    """A quick fall from `before`. Its readings are `held` back until it has lasted."""

    before: _Reading
    start: float
    lowest: float
    held: list[_Reading]
    at_start: bool = False  # A gauge may need some seconds to rise to the true charge.

    def is_over(self, reading: _Reading) -> bool:
        """Tell whether the charge has come most of the way back."""
        top = self.before.percent
        return top - reading.percent <= (top - self.lowest) / 3

    def is_under_load(self, reading: _Reading) -> bool:
        """Tell whether the current is well above what it was before."""
        return reading.load > _LOAD_RISES_BY * self.before.load + _MIN_LOAD_STEP


class BatteryReader(SensorReader):
    """sensor_msgs/BatteryState into events: low, charging, and sudden drops."""

    subject, noun = 'battery', 'Battery gauge'
    min_silence = 20.0

    def __init__(
        self, topic: str, context: PerceptionContext, witnesses: Witnesses, pack: str = ''
    ) -> None:
        super().__init__(topic, context, witnesses)
        self._level = Debouncer(context, topic, witnesses.emit)
        self._supply = Debouncer(context, topic, witnesses.emit)
        self._drops = EventThrottle(context, topic, witnesses.emit)
        self.parts += [self._level, self._supply, self._drops]
        self._witnesses = witnesses
        self._packs: dict[str, BatteryReader] = {}
        self._pack = pack  # Its location, unless it is the topic's first
        self._name = f'Battery {pack}'.rstrip()
        self._was_present = self._in_percent = False
        self._last: float | None = None
        self._believed: _Reading | None = None
        self._highs: deque[_Reading] = deque(maxlen=_MAX_READINGS)
        self._dip: _Dip | None = None
        self._longest_sag = 0.0

    def read(self, message: Any) -> str | None:
        """Give a message to the reader of its pack, since MAVROS sends them all on one topic."""
        self.received += 1
        location = getattr(message, 'location', '')
        if location not in self._packs and len(self._packs) < _MAX_PACKS:
            self._packs[location] = self._add_pack(location) if self._packs else self
        return self._packs.get(location, self).read_pack(message)

    def read_pack(self, message: Any) -> str | None:
        """Check the power supply status and the charge."""
        # Many drivers never set `present`, so it counts only once it has been true.
        is_present = getattr(message, 'present', True)
        self._was_present |= is_present
        if self._was_present and not is_present:
            return 'battery not present'
        time = self.time_of(message)
        reported, status, volts, current = self._reading(message)
        level, voltage = self._percent(float(reported)), float(volts) if 0 < volts < 1e6 else None
        self._check_supply(time, status, {'percent': level, 'voltage': voltage})
        if level is None:
            return 'charge unknown'
        self._last = level
        name = f'{self.topic} {self._pack}'.rstrip()
        self.context.writer().add_battery(name, time, level / 100, _IS_CHARGING.get(status))
        self._doubt(_Reading(time, level, voltage, abs(float(current))))
        return None

    def tick(self) -> None:
        """Believe a dip after which the battery said no more."""
        if self._dip and self._dip.held:
            before, last = self._dip.before.time, self._dip.held[-1].time
            wait = max(_DIP_LASTS, _SAG_MARGIN * (self._dip.start - before))
            if self.context.now - last > wait:
                self._release(self._dip)
        super().tick()

    def flush(self) -> None:
        """Believe a dip, unless this gauge is known to sag."""
        if self._dip and not self._longest_sag:
            self._release(self._dip)
        super().flush()

    def _add_pack(self, location: str) -> 'BatteryReader':
        pack = BatteryReader(self.topic, self.context, self._witnesses, truncated(location, 40))
        self.parts.append(pack)
        return pack

    def _reading(self, message: Any) -> tuple[float, int, float, float]:
        return message.percentage, message.power_supply_status, message.voltage, message.current

    def _doubt(self, reading: _Reading) -> None:
        """Hold back a quick fall until it is known not to be a sag."""
        dip, high = self._dip, self._recent_high(reading.time)
        if not (dip or self._believed) and reading.percent < 50 * self.context.config.battery_low:
            full = reading._replace(percent=100.0)
            dip = self._dip = _Dip(full, reading.time, reading.percent, [], at_start=True)
        elif dip and dip.is_over(reading):
            self._end_sag(dip, reading.time)
            dip = None
        elif not (dip and dip.held) and high and high.percent - reading.percent >= _DIP:
            dip = self._dip = _Dip(high, reading.time, reading.percent, [])
        elif dip and not dip.held:
            dip = None
        if dip is None:
            self._believe(reading)
            return
        dip.held.append(reading)
        dip.lowest = min(dip.lowest, reading.percent)
        lasts = _DIP_LASTS_UNDER_LOAD if dip.is_under_load(reading) else _DIP_LASTS
        if reading.time - dip.start >= max(lasts, _SAG_MARGIN * self._longest_sag):
            self._release(dip)

    def _end_sag(self, dip: _Dip, time: float) -> None:
        self._dip, top, low = None, dip.before.percent, 100 * self.context.config.battery_low
        matters = top - dip.lowest >= _DROP or any(dip.lowest < at <= top for at in (low, low / 2))
        was_charged = not dip.held and self._supply.name != NORMAL
        if matters and not (was_charged or dip.at_start) and time - dip.start <= _LONGEST_SAG:
            self._longest_sag = max(self._longest_sag, time - dip.start)
            words = f'sags and comes back: from {top:.0f}% to {dip.lowest:.0f}%'
            self.faults.count('sags', dip.start, words)

    def _release(self, dip: _Dip) -> None:
        """Believe a dip, but no reading of it that a later one has taken back."""
        held, dip.held, floor = dip.held, [], 0.0
        for at in reversed(range(len(held))):
            floor = max(floor, held[at].percent)
            held[at] = held[at]._replace(percent=floor)
        for reading in held:
            self._believe(reading)
        if held:  # What is left of the fall is no new dip.
            self._highs = deque(held[-1:], maxlen=_MAX_READINGS)

    def _believe(self, reading: _Reading) -> None:
        self._check_drop(reading)
        self._check_level(reading.time, reading.percent, reading.attributes)
        self._believed = reading

    def _recent_high(self, time: float) -> _Reading | None:
        highs = self._highs
        if self._dip and self._dip.held:
            return self._dip.before
        # The reading before is kept for longer, since some batteries report rarely.
        while highs and time - highs[0].time > (
            _DROP_WITHIN if len(highs) > 1 else _MAX_READING_GAP
        ):
            highs.popleft()
        return highs[0] if highs else None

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
            text = f'{self._name} off charge{at}'
            fields = neutral_event('battery_unplugged', 'battery', text, **attributes)
        else:
            fields = good_event(
                f'battery_{name}', 'battery', f'{self._name} {name}{at}', **attributes
            )
        self._supply.propose(time, name, fields)

    def _check_drop(self, reading: _Reading) -> None:
        highs, high, level = self._highs, self._recent_high(reading.time), reading.percent
        if high and (fall := high.percent - level) >= _DROP:
            text = f'{self._name} dropped suddenly: from {high.percent:.0f}% to {level:.0f}%'
            attributes = reading.attributes | {'percent_before': high.percent}
            fields = bad_event('battery_drop', 'battery', text, 0.7, **attributes)
            self._drops.occur(reading.time, fields, fall)
            highs.clear()
        # It takes two readings to make a high, so that the end of a spike is no drop.
        level = min(level, self._believed.percent if self._believed else math.inf)
        while highs and highs[-1].percent <= level:
            highs.pop()
        highs.append(reading._replace(percent=level))

    def _check_level(self, time: float, level: float, attributes: dict[str, float | None]) -> None:
        low, before = round(100 * self.context.config.battery_low, 2), self._level.name
        if level < low / 2 or (before == 'critical' and level < low + _RECOVERS_BY):
            name = 'critical'
        else:
            name = 'low' if level < low + _RECOVERS_BY * (before != NORMAL) else NORMAL
        if self._level.agrees(name):
            return
        if name == NORMAL:
            text = f'{self._name} recovered: {level:.0f}%'
            fields = good_event('battery_ok', 'battery', text, **attributes)
            self._level.propose(time, name, fields, _RECOVERS_AFTER)
            return
        words, importance = ('low', NOTABLE) if name == 'low' else ('critically low', SEVERE)
        text = f'{self._name} {words}: {level:.0f}%'
        fields = bad_event('battery_low', 'battery', text, importance, **attributes)
        self._level.propose(time, name, fields)


class Px4BatteryReader(BatteryReader):
    """px4_msgs/BatteryStatus, which does not say whether it charges."""

    def _reading(self, message: Any) -> tuple[float, int, float, float]:
        share = message.remaining if message.connected else -1
        return share, 0, message.voltage_v, getattr(message, 'current_a', math.nan)
