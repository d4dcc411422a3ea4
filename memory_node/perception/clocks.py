"""Header stamps, from whatever clock, onto the one timeline that messages arrive on."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

MOST_EARLY = 3.0  # A localiser dates its transforms a little ahead.
_MOST_LATE_AT_FIRST = 15.0
_MOST_LATE = 60.0  # A large frame that DDS must send again, in a bag that is played fast
_STEP_BACK = 0.3
_SAME_LATENCY = 0.25
_SEGMENT = 1.0
_CATCH_UP = 4.0
_SEGMENTS_KEPT = 120
_CLOCKS_KEPT = 16
_STREAMS_KEPT = 2048


def seconds(time: Any) -> float:
    """Return a Time or a Duration message as seconds."""
    return float(time.sec + time.nanosec * 1e-9)


class _ForeignClock:
    """A clock that is not ours and may run at another pace, such as a simulator's.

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
        time, pace = self._segments[at]
        return time + (stamp - self._starts[at]) * pace

    def observe(self, stamp: float, arrival: float) -> None:
        if stamp <= self._newest:
            return
        self._newest = stamp
        if stamp - self._anchor[0] >= _SEGMENT:
            pace = (arrival - self._anchor[1]) / (stamp - self._anchor[0])
            time = self.time(stamp)
            pace = max(pace + (arrival - time) / _CATCH_UP, pace / 2, 0.01)
            self._starts = [*self._starts[-_SEGMENTS_KEPT:], stamp]
            self._segments = [*self._segments[-_SEGMENTS_KEPT:], (time, pace)]
            self._anchor = (stamp, arrival)


@dataclass(slots=True)
class _Stream:
    clock: _ForeignClock | None
    stamp: float
    latency: float
    arrival: float


class Clocks:
    """Trusts a stamp that is near its arrival, and otherwise works out the sender's clock."""

    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._foreign: list[_ForeignClock] = []

    def time(self, stream: str, stamp: float, arrival: float) -> float:
        """Return when a message was made. `stream` names a sender whose stamps should ascend."""
        if stamp <= 0:
            return arrival
        known = self._streams.get(stream)
        if known is None:
            if len(self._streams) >= _STREAMS_KEPT:  # Each tf frame is one, and they may not end.
                recent = sorted(self._streams.items(), key=lambda pair: -pair[1].arrival)
                self._streams = dict(recent[: _STREAMS_KEPT // 2])
            clock = self._find(stamp, arrival, -MOST_EARLY, _MOST_LATE_AT_FIRST)
        elif stamp < known.stamp - _STEP_BACK or not _is_likely(known.clock, stamp, arrival):
            # The sender's clock was set. How long its messages take has not changed.
            latency = min(max(known.latency, 0), 1)
            clock = self._find(stamp, arrival, latency - _SAME_LATENCY, latency + _SAME_LATENCY)
        else:
            clock = known.clock
        if clock is not None:
            clock.observe(stamp, arrival)
        time = stamp if clock is None else clock.time(stamp)
        self._streams[stream] = _Stream(clock, stamp, arrival - time, arrival)
        return time

    def placed(self, stamp: float, now: float, oldest: float = _MOST_LATE_AT_FIRST) -> float | None:
        """Return the time of a stamp that is not the moment of sending, and so sets no clock.

        It is None unless a known clock puts it within the last `oldest` seconds, or just ahead.
        """
        times = [stamp, *(clock.time(stamp) for clock in self._foreign)] if stamp > 0 else []
        fitting = (time for time in times if -MOST_EARLY <= now - time <= oldest)
        return min(fitting, key=lambda time: abs(now - time), default=None)

    def _find(self, stamp: float, arrival: float, low: float, high: float) -> _ForeignClock | None:
        """Return a clock by which the message took from `low` to `high` seconds; None is ours."""
        if min(low, -_SAME_LATENCY) <= arrival - stamp <= high:
            return None
        for clock in reversed(self._foreign):
            if low <= arrival - clock.time(stamp) <= high:
                return clock
        self._foreign = [*self._foreign[-_CLOCKS_KEPT:], _ForeignClock(stamp, arrival)]
        return self._foreign[-1]


def _is_likely(clock: _ForeignClock | None, stamp: float, arrival: float) -> bool:
    return -MOST_EARLY <= arrival - (stamp if clock is None else clock.time(stamp)) <= _MOST_LATE
