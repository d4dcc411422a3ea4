"""An IMU's jolts into impacts, once they are known to be neither bad samples nor a landing."""

import math
from collections import deque
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from memory_node.perception.sensors.directions import (
    STEEP,
    degrees_between,
    rotated,
    side_of,
)
from memory_node.perception.sensors.events import SEVERE, Buffered, EventThrottle, bad_event
from memory_node.perception.sensors.reader import SensorReader, motion_between
from memory_node.perception.sensors.witnesses import Witnesses
from memory_node.transform import Point, Transform

G = 9.80665
GRAVITY_TOLERANCE = 0.12
JOLT_PER_VIBRATION = 5.0
_PEAK_WITHIN = 0.125
_RINGS_FOR = 0.45
_HARDER_IMPACT = 1.5
_IMPACT_TIMEOUT = 0.4
_UPRIGHT_DEG = 45.0
_HARD_LANDING = 6 * G
_MIN_SHAKE_SAMPLES = 6

# Bad samples, in m/s², rad/s and seconds
_MUST_RING = 7.5 * G  # No body takes such a blow and is still by the next sample.
_MAX_CLIP = 20 * G
_RINGING = 0.2  # Of the threshold
_RINGING_PER_NOISE = 4.0
_GYRO_STIRRED = 0.5
_BIT_UNITS = (G, 0.01)  # A bit is worth a power of two times one of these.
_BIT_TOLERANCE = (0.03, 0.3)
_DISTRUST_FOR = 300.0
_MAX_LONE_AT_REST = 2
_STILL = 0.01  # Metres, and radians, in a second


class Sample(NamedTuple):
    """An acceleration in m/s² less its recent mean, its whole length, and the angular velocity."""

    time: float
    jolt: Point
    felt: float
    gyro: Point

    @property
    def size(self) -> float:
        """The length of the jolt."""
        return math.hypot(*self.jolt)


class ImpactSensor(SensorReader):
    """What `Impacts` needs to know of an IMU.

    Attributes:
        threshold: The smallest jolt, in m/s².
        noise: Its recent RMS, in m/s².
        up: Gravity as it feels it, if it does.
    """

    threshold = math.inf
    noise = 0.1
    up: Point | None = None

    def mount(self, time: float) -> Transform | None:
        """Return its frame in the robot's, if that is known."""
        raise NotImplementedError


class Impacts(Buffered):
    """One impact for each run of jolts, with its peak.

    Attributes:
        samples: Those since a jolt that is not yet judged. While it has any, it needs them all.
    """

    def __init__(self, imu: ImpactSensor, witnesses: Witnesses) -> None:
        self.samples: list[Sample] = []
        self._imu = imu
        self._context = imu.context
        self._aircraft = imu.context.aircraft
        self._throttle = EventThrottle(imu.context, imu.topic, witnesses.emit)
        self._peak = self._arrival = 0.0
        self._rings_until = self._distrust_until = self._bit_sized_at = -math.inf
        self._lone_at_rest: deque[float] = deque(maxlen=_MAX_LONE_AT_REST)

    def add(self, sample: Sample) -> bool:
        """Take a jolt, or a sample after one. Return whether it looks like a measurement."""
        samples = self.samples
        if len(samples) > 1 and sample.time > samples[0].time + _PEAK_WITHIN:
            self._judge()
        is_jolt = sample.size > self._imu.threshold
        if is_jolt or self.samples:
            self.samples.append(sample)
            self._arrival = self._context.now
        return not (is_jolt and self._looks_corrupt(sample))

    def tick(self) -> None:
        """Report an impact after which the sensor fell silent."""
        if self.samples and self._context.now - self._arrival > _IMPACT_TIMEOUT:
            self._judge()
        self._throttle.tick()

    def flush(self) -> None:
        if self.samples:
            self._judge()
        self._throttle.flush()

    def _judge(self) -> None:
        samples, self.samples = self.samples, []
        jolts = self._believable(samples)
        if all(map(self._is_only_gravity, jolts)) or self._is_rotors(samples):
            return
        first, peak = jolts[0], max(one.size for one in jolts)
        is_echo = first.time <= self._rings_until and peak <= _HARDER_IMPACT * self._peak
        self._rings_until = jolts[-1].time + _RINGS_FOR
        if is_echo:
            return
        self._peak = peak
        if not self._is_touchdown(max(jolts, key=lambda one: one.size), first):
            side, bearing = self._side(first)
            text = f'Impact: {peak:.1f} m/s² jolt, a bump or collision {side}'.rstrip()
            facts = {'acceleration': peak, 'direction': side, 'bearing_deg': bearing}
            self._throttle.occur(
                first.time, bad_event('impact', 'impact', text, SEVERE, **facts), peak
            )

    def _believable(self, samples: list[Sample]) -> list[Sample]:
        """Return the jolts that were felt, and note the others as a fault of the sensor."""
        imu, time = self._imu, samples[0].time
        jolts = [one for one in samples if one.size > imu.threshold] or samples[:1]
        sound = [one for one in jolts if not self._looks_corrupt(one)]
        if self._is_shaken(samples):
            return (sound if time < self._distrust_until else jolts) or jolts
        if len(samples) == 1 and time >= self._distrust_until:
            return jolts  # The blow may have silenced the sensor.
        if _has_turned(samples) and not all(map(self._is_bit_flip, jolts)):
            return sound or jolts
        if sound and (len(sound) > 1 or not self._is_spurious(time)):
            return sound
        if not sound and self._is_coincidence(samples):
            return jolts
        self._distrust_until = time + _DISTRUST_FOR
        words = f'sends bad samples: a lone spike of {jolts[0].size:.1f} m/s² that nothing confirms'
        imu.faults.count('spikes', time, words)
        return []

    def _is_shaken(self, samples: list[Sample]) -> bool:
        """Tell whether a blow shows in more than one sample, as a real one nearly always does."""
        imu = self._imu
        stirred = max(_RINGING * imu.threshold, _RINGING_PER_NOISE * imu.noise)
        moved = [at for at, one in enumerate(samples) if one.size > stirred]
        moved = [at for at in moved if not (at and self._is_garbage(samples[at], samples[at - 1]))]
        if samples[0].time >= self._distrust_until:
            return any(second - first <= 2 for first, second in pairwise(moved))
        # Bad samples come in pairs now and then. A clipped blow looks like a longer run of them.
        sound = [at for at in moved if not self._looks_corrupt(samples[at])]
        in_a_row = any(third - first == 2 for first, third in zip(moved, moved[2:], strict=False))
        return in_a_row or any(second - first <= 2 for first, second in pairwise(sound))

    def _is_garbage(self, sample: Sample, before: Sample) -> bool:
        """Tell whether a huge sample confirms nothing. A blow that clips pins only some axes."""
        if sample.size <= _MUST_RING or not self._imu.noise:
            return False
        return sample.jolt == before.jolt or (sample.size > _MAX_CLIP and self._is_bit_flip(sample))

    def _is_spurious(self, time: float) -> bool:
        """Judge a lone jolt of a possible size by the odometry and the sensor's past."""
        if time < self._distrust_until:
            return True
        earlier = self._lone_at_rest
        if self._is_moving(time) is not False:
            return False
        recurs = len(earlier) == _MAX_LONE_AT_REST and time - earlier[0] < _DISTRUST_FOR
        earlier.append(time)
        return recurs

    def _is_coincidence(self, samples: list[Sample]) -> bool:
        """Tell whether a jolt may have a bit's size by chance: once, on a robot that moves."""
        first = samples[0]
        is_first = first.time > max(self._distrust_until, self._bit_sized_at + _DISTRUST_FOR)
        self._bit_sized_at = first.time
        is_braking = all(one.size > 2 * _RINGING_PER_NOISE * self._imu.noise for one in samples)
        is_moving = is_braking or bool(self._is_moving(first.time))
        return is_first and is_moving and first.size < _MUST_RING

    def _is_moving(self, time: float) -> bool | None:
        poses = self._context.poses
        motion = motion_between(poses.pose(time - 1), poses.pose(time))
        return motion and max(motion) > _STILL

    def _looks_corrupt(self, sample: Sample) -> bool:
        return sample.size > _MUST_RING or self._is_bit_flip(sample)

    def _is_bit_flip(self, sample: Sample) -> bool:
        """Tell whether one axis alone is off, by what one bit of a reading is worth."""
        (least, most), noise = _BIT_TOLERANCE, self._imu.noise
        tolerance = min(most, least + _RINGING_PER_NOISE * noise)
        _, second, off = sorted(map(abs, sample.jolt))
        if not noise or off <= self._imu.threshold or second > least + _RINGING_PER_NOISE * noise:
            return False
        bits = (unit * 2 ** round(math.log2(off / unit)) for unit in _BIT_UNITS)
        return any(abs(off - bit) <= tolerance for bit in bits)

    def _is_only_gravity(self, sample: Sample) -> bool:
        """Tell whether a jolt is gravity from a new side, as when the robot is turned over."""
        return self._imu.up is not None and abs(sample.felt - G) < GRAVITY_TOLERANCE * G

    def _is_rotors(self, samples: list[Sample]) -> bool:
        """Tell whether a jolt is only the start of stronger shaking, as when rotors spin up."""
        if len(samples) < _MIN_SHAKE_SAMPLES or not self._aircraft.may_be_powered(samples[0].time):
            return False
        sizes = [one.size for one in samples]
        after = median_low(sizes[len(sizes) // 2 :])
        return max(sizes) < min(JOLT_PER_VIBRATION * after, _HARD_LANDING)

    def _is_touchdown(self, peak: Sample, first: Sample) -> bool:
        """Tell whether an aircraft was pushed up, no harder than its legs are made for."""
        up, hard = self._imu.up, max(_HARD_LANDING, 2 * self._context.config.impact_threshold)
        if up is None or peak.size > hard:
            return False
        vertical = not _UPRIGHT_DEG <= degrees_between(peak.jolt, up) <= 180 - _UPRIGHT_DEG
        return vertical and self._aircraft.may_touch_down(first.time, self._context.poses)

    def _side(self, first: Sample) -> tuple[str, int | None]:
        """Return the side that was struck, which is opposite to the first push, and its bearing."""
        mount, up = self._imu.mount(first.time), self._imu.up
        if mount is None or (up and degrees_between(rotated(mount, up), (0, 0, 1)) > _UPRIGHT_DEG):
            return '', None  # tf does not say, or gravity contradicts it.
        x, y, z = rotated(mount, first.jolt)
        if abs(z) > STEEP * first.size:
            return 'from below' if z > 0 else 'from above', None
        return side_of((-x, -y, -z))


def _has_turned(samples: list[Sample]) -> bool:
    """Tell whether the gyro felt something after a jolt. A bad read may spoil the jolt's own."""
    axes = zip(*(one.gyro for one in samples[1:]), strict=True)
    return any(max(axis) - min(axis) > _GYRO_STIRRED for axis in axes)
