"""Accelerometers. A message only adds to a few sums; they are judged four times a second."""

import math
from collections import Counter, deque
from statistics import median
from typing import Any

from memory_node.perception.counts import UnusableError
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.impacts import Impacts
from memory_node.perception.sensors.reader import COPY, SensorReader
from memory_node.perception.sensors.tilt import Tilt, Vector, way_up
from memory_node.perception.sensors.vibration import Vibration

_G = 9.80665
_SPAN = 0.2475  # Off the multiples of usual periods, where rounding would pick the last sample
_FEWEST = 3
_GAP = 5.0
_ABOVE_SHAKE = 5.0
_ONLY_GRAVITY = 0.12
_ABSURD = 1e12


class ImuReader(SensorReader):
    """sensor_msgs/Imu into impacts, tilt and vibration."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._impacts = Impacts(scene, topic)
        self._tilt = Tilt(scene, topic)
        self._vibration = Vibration(scene, topic)
        self.parts += [self._impacts, self._tilt, self._vibration]
        self._sizes: Counter[float] = Counter()
        self._gravity = 0.0  # As this sensor reports it: 9.8, 1, or 0 if it is taken out
        self._scale = 1.0
        self._means: deque[Vector] = deque(maxlen=3)
        self._usual: Vector = (0.0, 0.0, 0.0)
        self._jolt_squared = math.inf
        self._start = self._end = -math.inf
        self._count = 0
        self._x = self._y = self._z = self._squares = 0.0

    def read(self, message: Any) -> str | None:
        """Add a sample."""
        if self.twins and self.is_copy(message):
            return COPY
        x, y, z = self._acceleration(message)
        if not x * x + y * y + z * z < _ABSURD:
            raise UnusableError('acceleration is not a finite number')
        time = self.time_of(message)
        if not self._start - _SPAN < time < self._end:
            self._next_span(time, (x, y, z), message)
        usual_x, usual_y, usual_z = self._usual
        x, y, z = x - usual_x, y - usual_y, z - usual_z
        squared = x * x + y * y + z * z
        self._count += 1
        self._x += x
        self._y += y
        self._z += z
        self._squares += squared
        if time > self._impacts.closes:
            self._impacts.close()
        if squared > self._jolt_squared:
            self._impacts.jolt(time, math.sqrt(squared) * self._scale)
        return None

    def _acceleration(self, message: Any) -> Vector:
        a = message.linear_acceleration
        return a.x, a.y, a.z

    def _way_up(self, message: Any) -> Vector | None:
        return way_up(message)

    def _next_span(self, time: float, sample: Vector, message: Any) -> None:
        if not self._start < time < self._end + _GAP:  # The robot may lie otherwise by now.
            self._means.clear()
            self._usual = sample
            self._learn_unit(math.hypot(*sample))
        elif self._count < _FEWEST:
            self._end = time
            return
        else:
            self._judge(message)
        jolt = max(self.scene.config.impact_threshold, _ABOVE_SHAKE * self._vibration.level)
        self._jolt_squared = (jolt / self._scale) ** 2
        self._start, self._end = time, time + _SPAN
        self._count, self._x, self._y, self._z, self._squares = 0, 0.0, 0.0, 0.0, 0.0

    def _judge(self, message: Any) -> None:
        x, y, z = self._x / self._count, self._y / self._count, self._z / self._count
        shake = math.sqrt(max(0.0, self._squares / self._count - x * x - y * y - z * z))
        mean = (self._usual[0] + x, self._usual[1] + y, self._usual[2] + z)
        size = math.hypot(*mean)
        self._learn_unit(size)
        self._means.append(mean)
        x, y, z = map(median, zip(*self._means, strict=True))
        self._usual = (x, y, z)
        only_gravity = abs(size - self._gravity) < _ONLY_GRAVITY * self._gravity
        self._vibration.take(self._start, shake * self._scale)
        self._tilt.take(self._start, mean if only_gravity else None, self._way_up(message))

    def _learn_unit(self, size: float) -> None:
        """Go by what the sensor reads most of the time, which is gravity or nothing."""
        self._sizes[_G if size > _G / 2 else 1.0 if 0.85 < size < 1.15 else 0.0] += 1
        self._gravity = max(self._sizes, key=self._sizes.__getitem__)
        self._scale = _G if self._gravity == 1 else 1.0


class Px4ImuReader(ImuReader):
    """px4_msgs/SensorCombined. Only sizes and angles are used, so its FRD axes can stay."""

    def _acceleration(self, message: Any) -> Vector:
        x, y, z = message.accelerometer_m_s2
        return float(x), float(y), float(z)

    def _way_up(self, message: Any) -> None:
        return None
