"""Maps header stamps from any clock onto the node's timeline, and buffers data by time."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

MAX_STAMP_AHEAD = 3.0  # A localiser stamps its transforms a little in the future.
_MAX_FIRST_LATENCY = 15.0
_MAX_LATENCY = 60.0  # A large frame that DDS must send again, in a bag that is played fast
_MAX_STEP_BACK = 0.3
_LATENCY_TOLERANCE = 0.25
_SEGMENT = 1.0
_CATCH_UP_TIME = 4.0
_MAX_SEGMENTS = 120
_MAX_CLOCKS = 16
_MAX_STREAMS = 2048

_Item = TypeVar('_Item')
STAMP_TOLERANCE = 0.005


def seconds(time: Any) -> float:
    """Return a Time or a Duration message as seconds."""
    return float(time.sec + time.nanosec * 1e-9)


class _ForeignClock:
    """A sender's clock that differs from ours and may run at another rate, as in simulation.

    All topics on it share one mapping, which is continuous and never revised. So two messages with
    the same stamp get the same time, however late one of them comes.
    """

    def __init__(self, stamp: float, arrival: float) -> None:
        self._starts = [stamp]
        self._segments = [(arrival, 1.0)]  # The time at each start, and the pace from there
        self._anchor = (stamp, arrival)
        self._newest = stamp

    def time(self, stamp: float) -> float:
        at = max(0, bisect_right(self._starts, stamp) - 1)
        time, rate = self._segments[at]
        return time + (stamp - self._starts[at]) * rate

    def observe(self, stamp: float, arrival: float) -> None:
        if stamp <= self._newest:
            return
        self._newest = stamp
        if stamp - self._anchor[0] >= _SEGMENT:
            rate = (arrival - self._anchor[1]) / (stamp - self._anchor[0])
            time = self.time(stamp)
            rate = max(rate + (arrival - time) / _CATCH_UP_TIME, rate / 2, 0.01)
            self._starts = [*self._starts[-_MAX_SEGMENTS:], stamp]
            self._segments = [*self._segments[-_MAX_SEGMENTS:], (time, rate)]
            self._anchor = (stamp, arrival)


@dataclass(slots=True)
class _Stream:
    clock: _ForeignClock | None
    stamp: float
    latency: float
    arrival: float


class Clocks:
    """Uses a stamp as it is if it is near its arrival, else estimates the sender's clock."""

    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._foreign: list[_ForeignClock] = []

    def time(self, stream: str, stamp: float, arrival: float) -> float:
        """Return when a message was made. `stream` names a sender whose stamps should ascend."""
        if stamp <= 0:
            return arrival
        known = self._streams.get(stream)
        if known is None:
            if len(self._streams) >= _MAX_STREAMS:  # Each tf frame is one, without limit.
                recent = sorted(self._streams.items(), key=lambda pair: -pair[1].arrival)
                self._streams = dict(recent[: _MAX_STREAMS // 2])
            clock = self._find(stamp, arrival, -MAX_STAMP_AHEAD, _MAX_FIRST_LATENCY)
        elif stamp < known.stamp - _MAX_STEP_BACK or not _is_likely(known.clock, stamp, arrival):
            # The sender's clock was set. How long its messages take has not changed.
            latency = min(max(known.latency, 0), 1)
            low, high = latency - _LATENCY_TOLERANCE, latency + _LATENCY_TOLERANCE
            clock = self._find(stamp, arrival, low, high)
        else:
            clock = known.clock
        if clock is not None:
            clock.observe(stamp, arrival)
        time = stamp if clock is None else clock.time(stamp)
        self._streams[stream] = _Stream(clock, stamp, arrival - time, arrival)
        return time

    def time_if_recent(
        self, stamp: float, now: float, oldest: float = _MAX_FIRST_LATENCY
    ) -> float | None:
        """Map a stamp that is not the moment of sending, without updating any clock estimate.

        Return None unless a known clock puts it within the last `oldest` seconds, or just ahead.
        """
        times = [stamp, *(clock.time(stamp) for clock in self._foreign)] if stamp > 0 else []
        fitting = (time for time in times if -MAX_STAMP_AHEAD <= now - time <= oldest)
        return min(fitting, key=lambda time: abs(now - time), default=None)

    def _find(self, stamp: float, arrival: float, low: float, high: float) -> _ForeignClock | None:
        """Return a clock by which the message took from `low` to `high` seconds; None is ours."""
        if min(low, -_LATENCY_TOLERANCE) <= arrival - stamp <= high:
            return None
        for clock in reversed(self._foreign):
            if low <= arrival - clock.time(stamp) <= high:
                return clock
        self._foreign = [*self._foreign[-_MAX_CLOCKS:], _ForeignClock(stamp, arrival)]
        return self._foreign[-1]


def _is_likely(clock: _ForeignClock | None, stamp: float, arrival: float) -> bool:
    latency = arrival - (stamp if clock is None else clock.time(stamp))
    return -MAX_STAMP_AHEAD <= latency <= _MAX_LATENCY


class RecentBuffer(Generic[_Item]):
    """The latest items of a topic, within a count and a size. The newest always stays."""

    def __init__(self, max_count: int, max_bytes: int = 32 * 2**20) -> None:
        self.max_count = max_count
        self._max_bytes = max_bytes
        self._bytes = 0
        self._items: deque[tuple[float, _Item, int]] = deque()

    def add(self, time: float, item: _Item, size: int = 0) -> None:
        """Keep an item."""
        items = self._items
        items.append((time, item, size))
        self._bytes += size
        while len(items) > self.max_count or (self._bytes > self._max_bytes and len(items) > 1):
            self._bytes -= items.popleft()[2]

    def has_reached(self, time: float) -> bool:
        """Tell whether it has an item at or after `time`, so that no nearer one can arrive."""
        return bool(self._items) and self._items[-1][0] >= time - STAMP_TOLERANCE

    def nearest(self, time: float, within: float) -> tuple[float, _Item] | None:
        """Return the item nearest to `time`, with its own time."""
        near = self.between(time - within, time + within)
        return min(near, key=lambda found: abs(found[0] - time), default=None)

    def between(self, start: float, end: float) -> list[tuple[float, _Item]]:
        """Return the items from `start` to `end`, with their times."""
        return [(time, item) for time, item, _ in self._items if start <= time <= end]
