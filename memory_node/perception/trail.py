"""The recent history of one moving frame."""

import math
from array import array
from bisect import bisect_left, bisect_right
from typing import Any

from memory_node.perception.counts import UnusableError
from memory_node.perception.rigid import Rigid

Sample = tuple[float, float, float, float, float, float, float]  # A position, then a quaternion
Span = tuple[float, float]
ALWAYS: Span = (-math.inf, math.inf)
_WIDTH = 7
_LONG_TRAIL = 3000
_LONGEST_GAP = 5.0


def floats(position: Any, rotation: Any) -> Sample:
    """Return the numbers of a Point or a Vector3, and of a Quaternion, checked by `finite`."""
    return finite(
        (position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)
    )


def finite(sample: Sample) -> Sample:
    """Return a sample as it is.

    Raises:
        UnusableError: It holds NaN, or a number that no pose has.
    """
    if not math.hypot(*sample) < 1e8:
        raise UnusableError('pose is not finite')
    return sample


class Trail:
    """Timed samples, to be read at any moment between them.

    Far more are added than read, so they are kept as bare floats. Only those within a `span`
    count in a reading: one odometry run says nothing about another.
    """

    def __init__(self, length: int = _LONG_TRAIL) -> None:
        self.end = -math.inf
        self.has_moved = False
        self._length = length
        self._times = array('d')
        self._floats = array('d')
        self._first: Sample | None = None

    def lengthen(self) -> None:
        """Keep as many samples as the robot's own pose needs."""
        self._length = _LONG_TRAIL

    def add(self, time: float, sample: Sample) -> None:
        """Add a sample, in its place if it came late."""
        times = self._times
        if not self.has_moved:
            self._first = self._first or sample
            self.has_moved = sample != self._first
        if time > self.end:
            self.end = time
            times.append(time)
            self._floats.extend(sample)
        else:
            at = bisect_left(times, time)
            end = at + (times[at] == time)
            times[at:end] = array('d', [time])
            self._floats[at * _WIDTH : end * _WIDTH] = array('d', sample)
        if len(times) > 2 * self._length:
            del times[: self._length], self._floats[: self._length * _WIDTH]

    def at(
        self, time: float, max_age: float, span: Span = ALWAYS, gap: float = _LONGEST_GAP
    ) -> Rigid | None:
        """Interpolate over at most `gap` seconds, or else take the nearest within `max_age`."""
        times, beside = self._times, self._beside(time, span)
        if len(beside) == 2 and times[beside[1]] - times[beside[0]] <= gap:
            return self._blend(beside[0], time)
        nearest = min(beside, key=lambda at: abs(times[at] - time), default=None)
        if nearest is None or abs(times[nearest] - time) > max_age:
            return None
        return self._rigid(nearest)

    def held(self, time: float, ahead: float, span: Span) -> Rigid | None:
        """Like `at`, but a sample holds until the next. The first counts from `ahead` before."""
        times, beside = self._times, self._beside(time, span)
        if len(beside) == 2 and times[beside[1]] - times[beside[0]] <= _LONGEST_GAP:
            return self._blend(beside[0], time)
        return self._rigid(beside[0]) if beside and times[beside[0]] <= time + ahead else None

    def last_until(self, time: float) -> tuple[float, Rigid] | None:
        """Return the last sample that is not after `time`, with its own time."""
        at = bisect_right(self._times, time) - 1
        return (self._times[at], self._rigid(at)) if at >= 0 else None

    def _beside(self, time: float, span: Span) -> list[int]:
        times = self._times
        after = bisect_right(times, time)
        return [
            at
            for at in (after - 1, after)
            if 0 <= at < len(times) and span[0] <= times[at] < span[1]
        ]

    def _blend(self, before: int, time: float) -> Rigid:
        start, end = self._times[before : before + 2]
        first, second = self._rigid(before), self._rigid(before + 1)
        if time == start or first == second:
            return first
        return first.towards(second, (time - start) / (end - start))

    def _rigid(self, at: int) -> Rigid:
        return Rigid.from_floats(self._floats[at * _WIDTH : (at + 1) * _WIDTH])
