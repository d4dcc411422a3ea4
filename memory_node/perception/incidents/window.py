"""Ring buffers of the low-bandwidth sensors, from which an incident's window is cut."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from memory_node import signals
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo

_BUFFERED = 'kept only around incidents'
_SLOW_PERIOD = 0.095
_MAX_RATE = 2000
_MAX_TOPICS_PER_KIND = 2
_Columns = tuple[tuple[str, str, int | slice], ...]  # Each series' name, unit and place in a row
_IMU: _Columns = (
    (signals.ACCELERATION, 'm/s^2', slice(1, 4)),
    ('angular_velocity', 'rad/s', slice(4, 7)),
)


def _motion(message: Any) -> tuple[float, ...]:
    while hasattr(message, 'twist'):
        message = message.twist
    linear = message.linear
    return math.copysign(math.hypot(linear.x, linear.y, linear.z), linear.x), message.angular.z


def _nearest(scan: Any) -> tuple[float, ...]:
    ranges = np.asarray(scan.ranges, np.float32)
    valid = ranges[(ranges > 0) & (ranges >= scan.range_min)]
    nearest = float(valid.min()) if valid.size else math.nan
    return (nearest if nearest <= scan.range_max else math.nan,)


def _battery(state: Any) -> tuple[float, ...]:
    charge = state.percentage / 100 if state.percentage > 1.5 else state.percentage
    return charge if charge >= 0 else math.nan, state.voltage


_COMMAND = ((('commanded_speed', 'm/s', 1), ('commanded_turn_rate', 'rad/s', 2)), _motion)
_SLOW_SENSORS: dict[str, tuple[_Columns, Callable[[Any], tuple[float, ...]]]] = {
    'nav_msgs/msg/Odometry': ((('speed', 'm/s', 1), ('turn_rate', 'rad/s', 2)), _motion),
    'geometry_msgs/msg/Twist': _COMMAND,
    'geometry_msgs/msg/TwistStamped': _COMMAND,
    'sensor_msgs/msg/LaserScan': ((('nearest_range', 'm', 1),), _nearest),
    'sensor_msgs/msg/BatteryState': ((('battery', '', 1), ('voltage', 'V', 2)), _battery),
}


class _Ring(TopicReader):
    def __init__(
        self, topic: str, context: PerceptionContext, columns: _Columns, seconds: float
    ) -> None:
        super().__init__(topic, context)
        self.columns = columns
        self.rows: deque[tuple[float, ...]] = deque(maxlen=int(seconds * _MAX_RATE))


class _ImuRing(_Ring):
    def read(self, message: Any) -> str | None:
        stamp, a, w = message.header.stamp, message.linear_acceleration, message.angular_velocity
        time = stamp.sec + stamp.nanosec * 1e-9
        if not -1 < self.context.now - time < 1:  # Mapping a stamp is slow at an IMU's rate.
            time = self.time_of(message)
        self.rows.append((time, a.x, a.y, a.z, w.x, w.y, w.z))
        return _BUFFERED


class _Px4ImuRing(_Ring):
    def read(self, message: Any) -> str | None:
        time = self.context.clocks.time(self.topic, message.timestamp * 1e-6, self.context.now)
        a, w = message.accelerometer_m_s2, message.gyro_rad
        self.rows.append((time, a[0], -a[1], -a[2], w[0], -w[1], -w[2]))  # FRD to FLU
        return _BUFFERED


class _SlowRing(_Ring):
    def __init__(self, info: TopicInfo, context: PerceptionContext, seconds: float) -> None:
        columns, self._values = _SLOW_SENSORS[info.type_name]
        super().__init__(info.topic, context, columns, seconds)
        self._next = -math.inf

    def read(self, message: Any) -> str | None:
        if self.context.now >= self._next:
            self._next = self.context.now + _SLOW_PERIOD
            self.rows.append((self.time_of(message), *self._values(message)))
        return _BUFFERED


_IMUS = {'sensor_msgs/msg/Imu': _ImuRing, 'px4_msgs/msg/SensorCombined': _Px4ImuRing}


class IncidentWindow:
    """Rings of every IMU sample, and of ten samples a second of the slower sensors."""

    def __init__(self, context: PerceptionContext, seconds_kept: float) -> None:
        self._context = context
        self._seconds = seconds_kept
        self._rings: list[_Ring] = []

    def readers(self, info: TopicInfo) -> list[TopicReader]:
        """Read the first topics of each kind."""
        ring: _Ring
        if info.type_name in _IMUS:
            ring = _IMUS[info.type_name](info.topic, self._context, _IMU, self._seconds)
        elif info.type_name in _SLOW_SENSORS:
            ring = _SlowRing(info, self._context, self._seconds)
        else:
            return []
        if ring.columns is _COMMAND[0] and not info.topic.endswith(('cmd_vel', 'cmd_vel_stamped')):
            return []
        alike = sum(other.columns is ring.columns for other in self._rings)
        if alike >= _MAX_TOPICS_PER_KIND and not info.named:
            return []
        self._rings.append(ring)
        return [ring]

    def trim(self) -> None:
        """Drop what no incident can ask for any more."""
        for ring in self._rings:
            rows = ring.rows
            while rows and rows[0][0] < rows[-1][0] - self._seconds:
                rows.popleft()

    def between(self, start: float, end: float, moment: float) -> bytes | None:
        """Return a window, or None if no sensor has data in that time."""
        series = []
        for ring in self._rings:
            rows = np.array([row for row in ring.rows if start <= row[0] <= end], np.float64)
            series += [
                signals.Series(name, rows[:, 0], rows[:, place], unit, ring.topic)
                for name, unit, place in ring.columns
                if len(rows) and np.isfinite(rows[:, place]).any()
            ]
        return signals.write_window(moment, series) if series else None
