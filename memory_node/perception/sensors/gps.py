"""GPS receivers into events."""

import math
from typing import Any

from memory_node.geometry import Pose
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import (
    NORMAL,
    NOTABLE,
    ROUTINE,
    Debouncer,
    bad_event,
    good_event,
)
from memory_node.perception.sensors.reader import (
    DUPLICATE,
    FAULT_AFTER,
    FROZEN,
    SILENT,
    SensorReader,
    motion_between,
)
from memory_node.perception.sensors.witnesses import Witnesses

_NO_FIX = -1
_FROZEN_AFTER_METRES = 20.0
_PX4_FIXES = range(2, 7)  # From 2-D to RTK. 8 is a guess from earlier fixes.
_REGAINED_AFTER = 1.9


class GpsStatusReader(SensorReader):
    """sensor_msgs/NavSatFix into events: a fix lost, and regained."""

    subject, noun = 'gps', 'GPS'

    def __init__(self, topic: str, context: PerceptionContext, witnesses: Witnesses) -> None:
        super().__init__(topic, context, witnesses)
        self._status = Debouncer(context, topic, witnesses.emit)
        self.parts.append(self._status)
        self._had_fix = False
        self._lost_at = 0.0
        self._back_at: float | None = None
        self._position: tuple[float, float] | None = None
        self._unchanged_since = 0.0
        self._pose: Pose | None = None

    def read(self, message: Any) -> str | None:
        """Note whether there is a fix. A flickering one stays lost until it holds."""
        self.received += 1
        if self.duplicates and self.is_duplicate(message):
            return DUPLICATE
        time, fixed = self.time_of(message), self._has_fix(message)
        if not fixed:
            self._back_at = None
            if not self._status.agrees('lost'):
                self._lose(time)
        elif self._status.agrees(NORMAL):
            self._had_fix = True
            self._check_frozen(time, message)
        else:
            self._regain(time)
        return None

    def fall_silent(self, since: float) -> None:
        """Note a lost fix, since some drivers send nothing without one."""
        if self._status.name == NORMAL:
            self.faults.begin(SILENT, since, 'fell silent: no fix', 'gps_lost')

    def _has_fix(self, message: Any) -> bool:
        status, latitude, longitude = message.status.status, message.latitude, message.longitude
        if status == _NO_FIX or not math.isfinite(latitude + longitude):
            return False
        return bool(latitude or longitude)

    def _check_frozen(self, time: float, message: Any) -> None:
        """Note a driver that repeats its last fix while the robot drives on."""
        position = message.latitude, message.longitude
        if position != self._position:
            self._position, self._unchanged_since, self._pose = position, time, None
            self.faults.end(FROZEN, time)
        elif time - self._unchanged_since > FAULT_AFTER and FROZEN not in self.faults:
            pose = self.context.poses.pose(time)
            self._pose = self._pose or pose
            if (motion := motion_between(self._pose, pose)) and motion[0] > _FROZEN_AFTER_METRES:
                self.faults.begin(FROZEN, self._unchanged_since, 'is frozen: it repeats one fix')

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

    def _check_frozen(self, time: float, message: Any) -> None:
        """Leave it to the autopilot, whose estimator checks the fix against its other sensors."""
