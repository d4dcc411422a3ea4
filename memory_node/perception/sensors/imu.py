"""IMUs into impacts, tilt and vibration.

A message only adds to a few sums, which are evaluated four times a second.
"""

import math
from collections import Counter, deque
from statistics import median, median_low
from typing import Any

from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import (
    DUPLICATE,
    NORMAL,
    NOTABLE,
    SEVERE,
    Buffered,
    Debouncer,
    EventThrottle,
    SensorReader,
    bad_event,
    good_event,
)
from memory_node.perception.topics import UnusableError

_Vector = tuple[float, float, float]

_G = 9.80665
_SPAN = 0.2475  # Off the multiples of usual periods, where rounding would pick the last sample
_MIN_SAMPLES = 3
_MAX_GAP = 5.0
_JOLT_PER_VIBRATION = 5.0
_GRAVITY_TOLERANCE = 0.12
_MAX_SQUARED = 1e12

# Impacts
_PEAK_WITHIN = 0.125
_RINGS_FOR = 0.45
_HARDER_IMPACT = 1.5
_IMPACT_TIMEOUT = 0.4

# Tilt
_DANGEROUS_DEG = 60.0
_BANKING_DEG = 50.0
_TILT_ENDS_BELOW = 0.7
_TILT_HOLD = 0.45
_TILT_ENDS_AFTER = 0.95

# Vibration
_VIBRATION_SPANS = 8
_VIBRATION_ENDS_BELOW = 0.6
_VIBRATION_ENDS_AFTER = 2.9
_STRONGER_VIBRATION = 2.0


class ImuReader(SensorReader):
    """sensor_msgs/Imu into impacts, tilt and vibration."""

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._impacts = _Impacts(context, topic)
        self._tilt = _Tilt(context, topic)
        self._vibration = _Vibration(context, topic)
        self.parts += [self._impacts, self._tilt, self._vibration]
        self._sizes: Counter[float] = Counter()
        self._gravity = 0.0  # As this sensor reports it: 9.8, 1, or 0 if it is taken out
        self._scale = 1.0
        self._means: deque[_Vector] = deque(maxlen=3)
        self._baseline: _Vector = (0.0, 0.0, 0.0)
        self._jolt_squared = math.inf
        self._start = self._end = -math.inf
        self._count = 0
        self._x = self._y = self._z = self._squares = 0.0

    def read(self, message: Any) -> str | None:
        if self.duplicates and self.is_duplicate(message):
            return DUPLICATE
        x, y, z = self._acceleration(message)
        if not x * x + y * y + z * z < _MAX_SQUARED:
            raise UnusableError('acceleration is not a finite number')
        time = self.time_of(message)
        if not self._start - _SPAN < time < self._end:
            self._next_span(time, (x, y, z), message)
        base_x, base_y, base_z = self._baseline
        x, y, z = x - base_x, y - base_y, z - base_z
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

    def _acceleration(self, message: Any) -> _Vector:
        a = message.linear_acceleration
        return a.x, a.y, a.z

    def _up(self, message: Any) -> _Vector | None:
        """Return the world's z axis in the IMU's frame, if the message has an orientation."""
        q = message.orientation
        x, y, z, w = q.x, q.y, q.z, q.w
        is_unit = 0.9 < x * x + y * y + z * z + w * w < 1.1
        if message.orientation_covariance[0] == -1 or not is_unit:
            return None
        return 2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z

    def _next_span(self, time: float, sample: _Vector, message: Any) -> None:
        if not self._start < time < self._end + _MAX_GAP:  # The attitude may have changed.
            self._means.clear()
            self._baseline = sample
            self._learn_unit(math.hypot(*sample))
        elif self._count < _MIN_SAMPLES:
            self._end = time
            return
        else:
            self._evaluate(message)
        jolt = max(
            self.context.config.impact_threshold, _JOLT_PER_VIBRATION * self._vibration.level
        )
        self._jolt_squared = (jolt / self._scale) ** 2
        self._start, self._end = time, time + _SPAN
        self.log_heard('imu')
        self._count, self._x, self._y, self._z, self._squares = 0, 0.0, 0.0, 0.0, 0.0

    def _evaluate(self, message: Any) -> None:
        x, y, z = self._x / self._count, self._y / self._count, self._z / self._count
        shake = math.sqrt(max(0.0, self._squares / self._count - x * x - y * y - z * z))
        mean = (self._baseline[0] + x, self._baseline[1] + y, self._baseline[2] + z)
        size = math.hypot(*mean)
        self._learn_unit(size)
        self._means.append(mean)
        x, y, z = map(median, zip(*self._means, strict=True))
        self._baseline = (x, y, z)
        only_gravity = abs(size - self._gravity) < _GRAVITY_TOLERANCE * self._gravity
        self._vibration.update(self._start, shake * self._scale)
        self._tilt.update(self._start, mean if only_gravity else None, self._up(message))

    def _learn_unit(self, size: float) -> None:
        """Infer the unit from the commonest magnitude: g in m/s², g as 1, or none."""
        self._sizes[_G if size > _G / 2 else 1.0 if 0.85 < size < 1.15 else 0.0] += 1
        self._gravity = max(self._sizes, key=self._sizes.__getitem__)
        self._scale = _G if self._gravity == 1 else 1.0


class Px4ImuReader(ImuReader):
    """px4_msgs/SensorCombined. Only sizes and angles are used, so its FRD axes can stay."""

    def _acceleration(self, message: Any) -> _Vector:
        x, y, z = message.accelerometer_m_s2
        return float(x), float(y), float(z)

    def _up(self, message: Any) -> None:
        return None


class _Impacts(Buffered):
    """One impact for each run of jolts, with its peak."""

    def __init__(self, context: PerceptionContext, topic: str) -> None:
        self.closes = math.inf  # When the impact under way has had its peak
        self._context = context
        self._throttle = EventThrottle(context, topic)
        self._peak = self._arrival = 0.0
        self._rings_until = -math.inf

    def jolt(self, time: float, size: float) -> None:
        """Take a sample that is over the threshold, in m/s²."""
        if self.closes != math.inf:
            self._peak = max(self._peak, size)
        elif time > self._rings_until or size > _HARDER_IMPACT * self._peak:
            self.closes, self._peak, self._arrival = time + _PEAK_WITHIN, size, self._context.now
        self._rings_until = time + _RINGS_FOR

    def close(self) -> None:
        """Report the impact under way."""
        if self.closes != math.inf:
            text = f'Impact: {self._peak:.1f} m/s² jolt, a bump or collision'
            fields = bad_event('impact', 'impact', text, SEVERE, acceleration=self._peak)
            self._throttle.occur(self.closes - _PEAK_WITHIN, fields, self._peak)
            self.closes = math.inf

    def tick(self) -> None:
        """Report an impact after which the sensor fell silent."""
        if self._context.now - self._arrival > _IMPACT_TIMEOUT:
            self.close()
        self._throttle.tick()

    def flush(self) -> None:
        self.close()
        self._throttle.flush()


class _Tilt(Debouncer):
    """How far the robot leans from its attitude at the start, however the IMU is mounted."""

    def __init__(self, context: PerceptionContext, topic: str) -> None:
        super().__init__(context, topic)
        self._threshold = context.config.tilt_threshold_deg
        self._rest: dict[str, _Vector] = {}

    def update(self, time: float, gravity: _Vector | None, up: _Vector | None) -> None:
        """Take the up vector in the IMU's frame, by gravity and by the orientation."""
        if gravity is None and up is None:
            return
        rest = self._rest
        by_gravity = _degrees(gravity, rest.setdefault('gravity', gravity)) if gravity else 0.0
        by_orientation = _degrees(up, self._level(up)) if up else 0.0
        # An aircraft that banks feels gravity through its floor, unlike a robot on a slope.
        may_bank = 'gravity' in rest and by_orientation < _BANKING_DEG
        banking = may_bank and by_gravity < by_orientation / 2
        angle = by_gravity if banking and self.name == NORMAL else max(by_gravity, by_orientation)
        name = self._name_of(angle)
        if self.agrees(name):
            return
        if name == NORMAL:
            text = f'Level again: tilt of {angle:.0f}°'
            fields = good_event('tilt_ended', 'tilt', text, tilt_deg=angle)
            self.propose(time, name, fields, _TILT_ENDS_AFTER)
            return
        text, importance = f'Tilt: leaning {angle:.0f}° from level', NOTABLE
        if name == 'dangerous':
            text, importance = f'Dangerous tilt: tipped over {angle:.0f}° from level', SEVERE
        fields = bad_event('tilt', 'tilt', text, importance, tilt_deg=angle)
        self.propose(time, name, fields, _TILT_HOLD)

    def _level(self, up: _Vector) -> _Vector:
        if 'up' not in self._rest:  # Gravity is the better guide if the start is in a bank.
            by_gravity = self._rest.get('gravity', up)
            self._rest['up'] = by_gravity if _degrees(by_gravity, up) < _BANKING_DEG else up
        return self._rest['up']

    def _name_of(self, angle: float) -> str:
        dangerous = max(_DANGEROUS_DEG, self._threshold)
        if angle > dangerous * (_TILT_ENDS_BELOW if self.name == 'dangerous' else 1):
            return 'dangerous'
        if angle > self._threshold * (1 if self.name == NORMAL else _TILT_ENDS_BELOW):
            return 'tilted'
        return NORMAL


def _degrees(a: _Vector, b: _Vector) -> float:
    cosine = (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / (math.hypot(*a) * math.hypot(*b))
    return math.degrees(math.acos(max(-1.0, min(1.0, cosine))))


class _Vibration(Debouncer):
    """`level` is the median RMS of the last two seconds, so that one impact does not move it."""

    def __init__(self, context: PerceptionContext, topic: str) -> None:
        super().__init__(context, topic)
        self.level = 0.0
        self._threshold = context.config.vibration_threshold
        self._spans: deque[tuple[float, float]] = deque(maxlen=_VIBRATION_SPANS)
        self._reported = 0.0
        self._grade = 0

    def update(self, start: float, shake: float) -> None:
        """Take the RMS, in m/s², of a short span that began at `start`."""
        self._spans.append((start, shake))
        self.level = median_low(one for _, one in self._spans)
        if self.name == NORMAL:
            self._reported, self._grade = 0.0, 0
        limit = max(self._threshold, _STRONGER_VIBRATION * self._reported)
        if self.level > limit and len(self._spans) == _VIBRATION_SPANS:
            self._report(limit)
        elif not self.agrees(
            self.name if self.level > _VIBRATION_ENDS_BELOW * self._threshold else NORMAL
        ):
            text = f'Vibration ended: {self.level:.1f} m/s² RMS'
            fields = good_event('vibration_ended', 'vibration', text, rms=self.level)
            self.propose(start, NORMAL, fields, _VIBRATION_ENDS_AFTER)

    def _report(self, limit: float) -> None:
        strong = [(start, shake) for start, shake in self._spans if shake > limit]
        self._reported = rms = median_low(shake for _, shake in strong)
        self._grade += 1
        text = f'{"Stronger" if self._grade > 1 else "Strong"} vibration: shaking at {rms:.1f}'
        fields = bad_event('vibration', 'vibration', f'{text} m/s² RMS', NOTABLE, rms=rms)
        self.propose(strong[0][0], f'grade {self._grade}', fields)
