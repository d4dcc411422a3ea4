"""Batteries: low, charging, and sudden drops."""

from collections import deque
from typing import Any

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.chronicle import Chronicle
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import NOTABLE, SEVERE, news, relief, trouble
from memory_node.perception.sensors.reader import SensorReader

_CHARGING, _DISCHARGING, _NOT_CHARGING, _FULL = 1, 2, 3, 4
_OVERFULL = 1.1
_RECOVERS_BY = 5.0
_RECOVERS_AFTER = 9.5
_DROP = 10.0
_DROP_WITHIN = 4.75
_LONGEST_STEP = 65.0
_MOST_KEPT = 1000


class BatteryReader(SensorReader):
    """sensor_msgs/BatteryState. Levels are in percent."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._level = Condition(scene, topic)
        self._supply = Condition(scene, topic)
        self._drops = Chronicle(scene, topic)
        self.parts += [self._level, self._supply, self._drops]
        self._in_percent = False
        self._last: float | None = None
        self._highs: deque[tuple[float, float]] = deque(maxlen=_MOST_KEPT)

    def read(self, message: Any) -> str | None:
        """Judge the charge, and what the supply is doing."""
        time = self.time_of(message)
        reported, status, voltage = self._reading(message)
        level = self._percent(float(reported))
        figures = {'percent': level, 'voltage': float(voltage) if 0 < voltage < 1e6 else None}
        self._judge_supply(time, status, figures)
        if level is None:
            return 'charge unknown'
        self._last = level
        self._judge_drop(time, level, figures)
        self._judge_level(time, level, figures)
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

    def _judge_supply(self, time: float, status: int, figures: dict[str, float | None]) -> None:
        name = {_CHARGING: 'charging', _DISCHARGING: NORMAL, _NOT_CHARGING: NORMAL}.get(status)
        if status == _FULL and self._supply.name != NORMAL:
            name = 'full'
        if name is None or self._supply.stays(name):
            return
        at = '' if figures['percent'] is None else f': {figures["percent"]:.0f}%'
        if name == NORMAL:
            fields = news('battery_unplugged', 'battery', f'Battery off charge{at}', **figures)
        else:
            fields = relief(f'battery_{name}', 'battery', f'Battery {name}{at}', **figures)
        self._supply.suggest(time, name, fields)

    def _judge_drop(self, time: float, level: float, figures: dict[str, float | None]) -> None:
        highs = self._highs
        # The reading before is kept for longer, since some batteries report rarely.
        while highs and time - highs[0][0] > (_DROP_WITHIN if len(highs) > 1 else _LONGEST_STEP):
            highs.popleft()
        if highs and (fall := highs[0][1] - level) >= _DROP:
            before = highs[0][1]
            text = f'Battery dropped suddenly: from {before:.0f}% to {level:.0f}%'
            fields = trouble('battery_drop', 'battery', text, 0.7, **figures, percent_before=before)
            self._drops.happen(time, fields, fall)
            highs.clear()
        while highs and highs[-1][1] <= level:
            highs.pop()
        highs.append((time, level))

    def _judge_level(self, time: float, level: float, figures: dict[str, float | None]) -> None:
        low, before = round(100 * self.scene.config.battery_low, 2), self._level.name
        if level < low / 2 or (before == 'critical' and level < low + _RECOVERS_BY):
            name = 'critical'
        else:
            name = 'low' if level < low + _RECOVERS_BY * (before != NORMAL) else NORMAL
        if self._level.stays(name):
            return
        if name == NORMAL:
            fields = relief('battery_ok', 'battery', f'Battery recovered: {level:.0f}%', **figures)
            self._level.suggest(time, name, fields, _RECOVERS_AFTER)
            return
        words, importance = ('low', NOTABLE) if name == 'low' else ('critically low', SEVERE)
        text = f'Battery {words}: {level:.0f}%'
        self._level.suggest(
            time, name, trouble('battery_low', 'battery', text, importance, **figures)
        )


class Px4BatteryReader(BatteryReader):
    """px4_msgs/BatteryStatus, which does not say whether it charges."""

    def _reading(self, message: Any) -> tuple[float, int, float]:
        return message.remaining if message.connected else -1, 0, message.voltage_v
