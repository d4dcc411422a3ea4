"""The last seconds of the small sensors, for the window of an incident."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from memory_node import signals
from memory_node.perception.scene import Offer, Reader, Scene

_HELD = 'kept only around incidents'
_THIN_PERIOD = 0.095
_HIGHEST_RATE = 2000
_MOST_OF_A_KIND = 2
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
_THIN: dict[str, tuple[_Columns, Callable[[Any], tuple[float, ...]]]] = {
    'nav_msgs/msg/Odometry': ((('speed', 'm/s', 1), ('turn_rate', 'rad/s', 2)), _motion),
    'geometry_msgs/msg/Twist': _COMMAND,
    'geometry_msgs/msg/TwistStamped': _COMMAND,
    'sensor_msgs/msg/LaserScan': ((('nearest_range', 'm', 1),), _nearest),
    'sensor_msgs/msg/BatteryState': ((('battery', '', 1), ('voltage', 'V', 2)), _battery),
}


class _Ring(Reader):
    def __init__(self, topic: str, scene: Scene, columns: _Columns, seconds: float) -> None:
        super().__init__(topic, scene)
        self.columns = columns
        self.rows: deque[tuple[float, ...]] = deque(maxlen=int(seconds * _HIGHEST_RATE))


class _ImuRing(_Ring):
    def read(self, message: Any) -> str | None:
        stamp, a, w = message.header.stamp, message.linear_acceleration, message.angular_velocity
        time = stamp.sec + stamp.nanosec * 1e-9
        if not -1 < self.scene.now - time < 1:  # Only a doubtful stamp is worth the clocks' time.
            time = self.time_of(message)
        self.rows.append((time, a.x, a.y, a.z, w.x, w.y, w.z))
        return _HELD


class _Px4ImuRing(_Ring):
    def read(self, message: Any) -> str | None:
        time = self.scene.clocks.time(self.topic, message.timestamp * 1e-6, self.scene.now)
        a, w = message.accelerometer_m_s2, message.gyro_rad
        self.rows.append((time, a[0], -a[1], -a[2], w[0], -w[1], -w[2]))  # FRD to FLU
        return _HELD


class _ThinRing(_Ring):
    def __init__(self, offer: Offer, scene: Scene, seconds: float) -> None:
        columns, self._values = _THIN[offer.type_name]
        super().__init__(offer.topic, scene, columns, seconds)
        self._next = -math.inf

    def read(self, message: Any) -> str | None:
        if self.scene.now >= self._next:
            self._next = self.scene.now + _THIN_PERIOD
            self.rows.append((self.time_of(message), *self._values(message)))
        return _HELD


_IMUS = {'sensor_msgs/msg/Imu': _ImuRing, 'px4_msgs/msg/SensorCombined': _Px4ImuRing}


class IncidentWindow:
    """Rings of every IMU sample, and of ten samples a second of the slower sensors."""

    def __init__(self, scene: Scene, seconds_kept: float) -> None:
        self._scene = scene
        self._seconds = seconds_kept
        self._rings: list[_Ring] = []

    def readers(self, offer: Offer) -> list[Reader]:
        """Take the first topics of each kind."""
        ring: _Ring
        if offer.type_name in _IMUS:
            ring = _IMUS[offer.type_name](offer.topic, self._scene, _IMU, self._seconds)
        elif offer.type_name in _THIN:
            ring = _ThinRing(offer, self._scene, self._seconds)
        else:
            return []
        if ring.columns is _COMMAND[0] and not offer.topic.endswith(('cmd_vel', 'cmd_vel_stamped')):
            return []
        alike = sum(other.columns is ring.columns for other in self._rings)
        if alike >= _MOST_OF_A_KIND and not offer.named:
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
        """Return a window, unless no sensor spoke in that time."""
        series = []
        for ring in self._rings:
            rows = np.array([row for row in ring.rows if start <= row[0] <= end], np.float64)
            series += [
                signals.Series(name, rows[:, 0], rows[:, place], unit, ring.topic)
                for name, unit, place in ring.columns
                if len(rows) and np.isfinite(rows[:, place]).any()
            ]
        return signals.write_window(moment, series) if series else None
