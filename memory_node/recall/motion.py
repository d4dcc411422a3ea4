"""How fast the robot went in a span of time, and when it stood still, from its track."""

import math
from typing import NamedTuple

import numpy as np

from memory_node import intervals
from memory_node.derived.travel import Travel
from memory_node.intervals import Span
from memory_node.query import Filters
from memory_node.reader import Reader, resolve

_CRAWL = 0.05  # m/s. Slower than this, it stands or turns on the spot.
_MIN_REST = 1.0
_HELD = 2.0  # The seconds over which a top speed is taken, so that a jitter is none


class Motion(NamedTuple):
    """What the track shows of a span.

    Attributes:
        known: The spans in which the position was known.
        rests: Those in which the robot stayed where it was.
        top, top_at: The highest speed in m/s, and when it was.
        is_exact: False for a track of the first release, which does not mark where a rest ends.
        complete: False if the limit on the track's size may have cut it.
    """

    known: list[Span]
    metres: float
    rests: list[Span]
    top: float
    top_at: float
    is_exact: bool
    complete: bool

    @property
    def seconds(self) -> float:
        """For how long the position was known."""
        return intervals.length(self.known)

    @property
    def moving(self) -> float:
        """For how much of that the robot was moving."""
        return max(self.seconds - intervals.length(self.rests), 0.0)


def motion(reader: Reader, span: Filters) -> Motion | None:
    """Read the poses of a span an hour at a time, or else its fixes. None if there are neither."""
    with reader.snapshot() as snapshot:
        span = resolve(snapshot, span)
        history = snapshot.view(Travel).history(span.namespaces)
    since = -math.inf if span.since is None else span.since
    until = math.inf if span.until is None else span.until
    for sense in ('pose', 'gps'):
        known, rests, metres, top, is_exact = list[Span](), list[Span](), 0.0, (0.0, 0.0), True
        for stretch in history.stretches[sense]:
            for start, end in stretch.hours(since, until):
                with reader.snapshot():
                    path = stretch.path(start, end)
                if not path or end <= start:
                    continue
                times, gone = path.odometer(start, end)
                is_still = np.diff(gone) <= _CRAWL * np.diff(times)
                rests += zip(
                    times[:-1][is_still].tolist(), times[1:][is_still].tolist(), strict=True
                )
                known.append((start, end))
                metres, top = metres + gone.item(-1), max(top, _fastest(times, gone))
                is_exact &= stretch.marks_rests
        if known:
            rests = [(a, b) for a, b in intervals.union(rests) if b - a >= _MIN_REST]
            is_cut = history.cut_until > -math.inf and since <= history.cut_until
            return Motion(intervals.union(known), metres, rests, *top, is_exact, not is_cut)
    return None


def _fastest(times: np.ndarray, gone: np.ndarray) -> tuple[float, float]:
    held = min(_HELD, times.item(-1) - times.item(0))
    starts = np.minimum(times, times[-1] - held)
    speeds = (np.interp(starts + held, times, gone) - np.interp(starts, times, gone)) / held
    return float(speeds.max()), starts.item(int(speeds.argmax())) + held / 2
