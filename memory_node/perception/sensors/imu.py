"""IMUs into impacts, tilt and vibration, and into notes of their own faults.

A message only adds to a few sums, which are evaluated four times a second.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable
from statistics import median
from typing import Any

from memory_node.geometry import Pose
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.attitude import Tilt
from memory_node.perception.sensors.directions import mount_of
from memory_node.perception.sensors.impacts import (
    GRAVITY_TOLERANCE,
    JOLT_PER_VIBRATION,
    G,
    Impacts,
    ImpactSensor,
    Sample,
)
from memory_node.perception.sensors.reader import (
    DUPLICATE,
    FAULT_AFTER,
    FROZEN,
    motion_between,
)
from memory_node.perception.sensors.vibration import Vibration
from memory_node.perception.sensors.witnesses import Witnesses
from memory_node.perception.topics import UnusableError
from memory_node.transform import Point, Transform

_ZERO = (0.0, 0.0, 0.0)
_SPAN = 0.2475  # Off the multiples of usual periods, where rounding would pick the last sample
_MIN_SAMPLES = 3
_MAX_GAP = 5.0
_MAX_SQUARED = 1e12
_MAX_RANGE = 16 * G
_MAX_GRAVITY = 1.6 * G
_SIZES_PER_OCTAVE = 4
_ODD_AFTER_SPANS = 12
_STILL = 1e-6  # Less than any real accelerometer's noise
_MIN_NOISY_SPANS = 8
_MOVED, _TURNED = 1.0, 0.5
_FRD = Transform(_ZERO, (1.0, 0.0, 0.0, 0.0))


class ImuReader(ImpactSensor):
    """sensor_msgs/Imu into impacts, tilt and vibration."""

    subject, noun = 'imu', 'IMU'

    def __init__(self, topic: str, context: PerceptionContext, witnesses: Witnesses) -> None:
        super().__init__(topic, context, witnesses)
        self._impacts = Impacts(self, witnesses)
        self._tilt = Tilt(context, topic, witnesses)
        self._vibration = Vibration(context, topic, witnesses.emit)
        self.parts += [self._impacts, self._tilt, self._vibration]
        self._unit = _Unit()
        self._freeze = _Freeze(self)
        self._frame_id = ''
        self._first: list[tuple[float, Point]] = []
        self._means: deque[Point] = deque(maxlen=3)
        self._baseline: Point = _ZERO
        self._jolt_squared = math.inf
        self._start = self._end = -math.inf
        self._count = 0
        self._x = self._y = self._z = self._squares = 0.0
        self._rates: list[Point] | None = None  # Kept only if there is no gravity to go by
        self._invalid_since = math.inf

    def read(self, message: Any) -> str | None:
        self.received += 1
        if self.duplicates and self.is_duplicate(message):
            return DUPLICATE
        x, y, z = self._acceleration(message)
        if not x * x + y * y + z * z < _MAX_SQUARED:
            self._note_invalid()
            raise UnusableError('acceleration is not a finite number')
        time = self.time_of(message)
        in_span = self._start - _SPAN < time < self._end
        if not in_span and not self._next_span(time, (x, y, z), message):
            return None
        base_x, base_y, base_z = self._baseline
        x, y, z = x - base_x, y - base_y, z - base_z
        squared = x * x + y * y + z * z
        is_notable = squared > self._jolt_squared or self._impacts.samples
        if is_notable and not self._add_jolt(time, (x, y, z), message):
            return None
        self._count += 1
        self._x += x
        self._y += y
        self._z += z
        self._squares += squared
        if self._rates is not None:
            self._rates.append(self._gyro(message))
        return None

    def mount(self, time: float) -> Transform | None:
        return mount_of(self.context, self._frame_id, time)

    def _acceleration(self, message: Any) -> Point:
        a = message.linear_acceleration
        return a.x, a.y, a.z

    def _gyro(self, message: Any) -> Point:
        w = message.angular_velocity
        return w.x, w.y, w.z

    def _up(self, message: Any) -> Point | None:
        """Return the world's z axis in the IMU's frame, if the message has an orientation."""
        q = message.orientation
        x, y, z, w = q.x, q.y, q.z, q.w
        is_unit = 0.9 < x * x + y * y + z * z + w * w < 1.1
        if message.orientation_covariance[0] == -1 or not is_unit:
            return None
        return 2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z

    def _note_invalid(self) -> None:
        self._invalid_since = min(self._invalid_since, self.context.now)
        if self.context.now - self._invalid_since > FAULT_AFTER:
            self.faults.begin('invalid', self._invalid_since, 'gives no valid acceleration')

    def _add_jolt(self, time: float, jolt: Point, message: Any) -> bool:
        """Pass a sample on to the impacts, and tell whether it belongs in the sums."""
        if not (self._unit.gravity or any(self._baseline)) and math.hypot(*jolt) > _MAX_RANGE:
            self._start = self._end = -math.inf  # It sent zeros, and now gravity in raw units.
            return False
        (x, y, z), scale = jolt, self._unit.scale
        felt = math.hypot(*self._acceleration(message)) * scale
        sample = Sample(time, (x * scale, y * scale, z * scale), felt, self._gyro(message))
        lasts = not self._count and time - self._start > _SPAN  # Then it is a new baseline.
        return self._impacts.add(sample) or lasts

    def _next_span(self, time: float, sample: Point, message: Any) -> bool:
        """Evaluate the span that has ended. Return False while there is no baseline."""
        if not self._start < time < self._end + _MAX_GAP:  # The attitude may have changed.
            self._first.append((time, sample))
            if len(self._first) < _MIN_SAMPLES:  # One of them may be bad.
                return False
            time, self._baseline = self._first[0][0], _median(one for _, one in self._first)
            self._first.clear()
            self._frame_id = getattr(getattr(message, 'header', None), 'frame_id', '')
            self._means.clear()
            self._unit.learn(math.hypot(*self._baseline))
        elif self._count < _MIN_SAMPLES:
            self._end = time
            return True
        else:
            self._evaluate(time, sample, message)
            self.noise = self._vibration.noise
        self.threshold = max(self.context.config.impact_threshold, JOLT_PER_VIBRATION * self.noise)
        self.up = self._baseline if self._unit.gravity else None
        self._jolt_squared = (self.threshold / self._unit.scale) ** 2
        self._start, self._end, self._invalid_since = time, time + _SPAN, math.inf
        self.faults.end('invalid', time)
        if FROZEN not in self.faults and (any(sample) or any(self._baseline)):
            self.log_heard('imu')
        self._count, self._x, self._y, self._z, self._squares = 0, 0.0, 0.0, 0.0, 0.0
        self._rates = None if self._unit.gravity else []
        return True

    def _evaluate(self, time: float, sample: Point, message: Any) -> None:
        x, y, z = self._x / self._count, self._y / self._count, self._z / self._count
        shake = math.sqrt(max(0.0, self._squares / self._count - x * x - y * y - z * z))
        mean = (self._baseline[0] + x, self._baseline[1] + y, self._baseline[2] + z)
        size, unit = math.hypot(*mean), self._unit
        unit.learn(size)
        self._means.append(mean)
        self._baseline = _median(self._means)
        self._vibration.update(self._start, shake * unit.scale)
        if unit.is_odd:
            words = f'is implausible: it reads gravity as {unit.gravity:.4g} m/s²'
            self.faults.begin('scale', self._start, words)
        elif shake > _STILL:
            self._freeze.add_change(self._start, noisy=True)
        else:
            self._freeze.add(self._start, sample, self._gyro(message), self._up(message))
        if not unit.gravity:
            if up := self._up(message):
                self._tilt.by_orientation(self._start, up, self._turned(time), self._frame_id)
        elif abs(size - unit.gravity) < GRAVITY_TOLERANCE * unit.gravity:
            self._tilt.by_gravity(self._start, mean, self._frame_id)

    def _turned(self, time: float) -> float | None:
        """Return the degrees that the gyro has turned in this span, or None if it has no gyro."""
        if not self._rates or not any(map(any, self._rates)):
            return None
        rate = math.hypot(*map(sum, zip(*self._rates, strict=True))) / len(self._rates)
        return math.degrees(rate * (time - self._start))


class Px4ImuReader(ImuReader):
    """px4_msgs/SensorCombined, whose axes are the body's forward, right and down."""

    def mount(self, time: float) -> Transform:
        return _FRD

    def _acceleration(self, message: Any) -> Point:
        x, y, z = message.accelerometer_m_s2
        return float(x), float(y), float(z)

    def _gyro(self, message: Any) -> Point:
        x, y, z = getattr(message, 'gyro_rad', _ZERO)
        return float(x), float(y), float(z)

    def _up(self, message: Any) -> None:
        return None


def _median(vectors: Iterable[Point]) -> Point:
    x, y, z = map(median, zip(*vectors, strict=True))
    return x, y, z


class _Unit:
    """Infers an accelerometer's unit from its commonest magnitude, which is gravity.

    Attributes:
        gravity: As the sensor reports it: 9.8, 1, 0 if it is taken out, or any other in raw units.
        scale: The m/s² in one of its units.
        is_odd: It has long been in no unit that is usual.
    """

    def __init__(self) -> None:
        self.gravity = 0.0
        self.scale = 1.0
        self.is_odd = False
        self._votes: Counter[float] = Counter()
        self._sums: dict[float, float] = {}

    def learn(self, size: float) -> None:
        """Take the length of a mean acceleration."""
        if not size:  # A driver that has not measured yet
            return
        kind = G if size > G / 2.5 else 1.0 if 0.85 < size < 1.15 else 0.0
        if size > _MAX_GRAVITY:
            kind = 2 ** (round(math.log2(size) * _SIZES_PER_OCTAVE) / _SIZES_PER_OCTAVE)
        self._votes[kind] += 1
        self._sums[kind] = self._sums.get(kind, 0.0) + size
        kind = max(self._votes, key=self._votes.__getitem__)
        mean = self._sums[kind] / self._votes[kind]
        is_usual = kind in (0, 1) or G / 1.5 < mean < 1.5 * G
        self.gravity = kind if is_usual else mean
        self.scale = G / self.gravity if self.gravity == 1 or self.gravity > G else 1.0
        self.is_odd = not is_usual and self._votes[kind] >= _ODD_AFTER_SPANS


class _Freeze:
    """Notes an IMU that repeats one reading.

    A simulated one with no noise does too, so something else must show that it ought to change.
    """

    def __init__(self, imu: ImuReader) -> None:
        self._imu = imu
        self._reading: object = None
        self._since = 0.0
        self._pose: Pose | None = None
        self._noisy_spans = 0
        self._was_noisy = False

    def add_change(self, time: float, *, noisy: bool) -> None:
        """Take a span in which the reading changed."""
        self._reading = None
        self._noisy_spans = self._noisy_spans + 1 if noisy else 0
        self._was_noisy |= self._noisy_spans >= _MIN_NOISY_SPANS
        self._imu.faults.end(FROZEN, time)

    def add(self, time: float, acceleration: Point, gyro: Point, up: Point | None) -> None:
        """Take the last reading of a span in which the acceleration was constant."""
        imu = self._imu
        if self._reading != (acceleration, gyro, up):
            self.add_change(time, noisy=False)
            self._reading, self._since, self._pose = (acceleration, gyro, up), time, None
        elif time - self._since > FAULT_AFTER and FROZEN not in imu.faults:
            if not any(acceleration + gyro):
                imu.faults.begin(FROZEN, self._since, 'reads only zeros')
            elif self._was_noisy or self._has_moved(time, acceleration, gyro):
                imu.faults.begin(FROZEN, self._since, 'is frozen: it repeats one reading')

    def _has_moved(self, time: float, acceleration: Point, gyro: Point) -> bool:
        poses = self._imu.context.poses
        self._pose = self._pose or poses.pose(self._since) or poses.pose(time)
        metres, radians = motion_between(self._pose, poses.pose(time)) or (0.0, 0.0)
        is_ideal = 0 in acceleration  # Then it may be right, at a steady speed or rate of turn.
        return (metres > _MOVED and not is_ideal) or (radians > _TURNED and not any(gyro))
