"""Satellite fixes, lost and regained."""

import math
from typing import Any

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import NOTABLE, ROUTINE, relief, trouble
from memory_node.perception.sensors.reader import COPY, SensorReader

_NO_FIX, _UNSET = -1, -2
_PX4_FIXES = range(2, 7)  # From 2-D to RTK. 8 is a guess from earlier fixes.
_REGAINED_AFTER = 1.9


class FixReader(SensorReader):
    """sensor_msgs/NavSatFix."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._condition = Condition(scene, topic)
        self.parts.append(self._condition)
        self._had_fix = False
        self._lost_at = 0.0
        self._back_at: float | None = None

    def read(self, message: Any) -> str | None:
        """Note whether there is a fix. A flickering one stays lost until it holds."""
        if self.twins and self.is_copy(message):
            return COPY
        time, fixed = self.time_of(message), self._has_fix(message)
        if not fixed:
            self._back_at = None
            if not self._condition.stays('lost'):
                self._lose(time)
        elif self._condition.stays(NORMAL):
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
        self._condition.suggest(time, 'lost', trouble('gps_lost', 'gps', f'GPS {text}', importance))
        self._lost_at = time

    def _regain(self, time: float) -> None:
        self._back_at = time if self._back_at is None else self._back_at
        outage = round(self._back_at - self._lost_at, 1)
        text = f'GPS fix {"regained" if self._had_fix else "acquired"} after {outage:.0f} s'
        fields = relief('gps_regained', 'gps', text, outage=outage)
        self._condition.suggest(time, NORMAL, fields, _REGAINED_AFTER)
        self._had_fix |= self._condition.name == NORMAL


class Px4FixReader(FixReader):
    """px4_msgs/SensorGps."""

    def _has_fix(self, message: Any) -> bool:
        return int(message.fix_type) in _PX4_FIXES
