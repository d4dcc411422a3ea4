"""The history of a GPS receiver's fixes."""

import math
from bisect import bisect_right

from memory_node.geometry import Geo

LatLonAlt = tuple[float, float, float]
_MAX_FIXES = 1500
_MAX_FIX_GAP = 5.0


class GpsHistory:
    """The recent positions from one receiver. None marks a time at which it had no fix."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._positions: list[LatLonAlt | None] = []

    @property
    def end(self) -> float:
        """The time of the last message."""
        return self._times[-1] if self._times else -math.inf

    def add(self, time: float, where: LatLonAlt | None) -> None:
        """Add a position, in its place if it came late."""
        at = bisect_right(self._times, time)
        self._times.insert(at, time)
        self._positions.insert(at, where)
        if len(self._times) > 2 * _MAX_FIXES:
            del self._times[:_MAX_FIXES], self._positions[:_MAX_FIXES]

    def at(self, time: float, max_age: float) -> Geo | None:
        """Interpolate, or else take the nearest fix within `max_age`. None while it is lost."""
        times, positions = self._times, self._positions
        after = bisect_right(times, time)
        beside = [at for at in (after - 1, after) if 0 <= at < len(times)]
        known = [(times[at], where) for at in beside if (where := positions[at])]
        if not known or (after and positions[after - 1] is None):
            return None
        (start, first), (end, second) = known[0], known[-1]
        if 0 < end - start <= _MAX_FIX_GAP:
            return _geo(first, second, (time - start) / (end - start))
        when, nearest = min(known, key=lambda fix: abs(fix[0] - time))
        return _geo(nearest, nearest, 0) if abs(when - time) <= max_age else None


def _geo(first: LatLonAlt, second: LatLonAlt, ratio: float) -> Geo:
    east = math.remainder(second[1] - first[1], 360)  # The short way over the date line
    altitude = first[2] + ratio * (second[2] - first[2]) if ratio else first[2]
    return Geo(
        first[0] + ratio * (second[0] - first[0]),
        math.remainder(first[1] + ratio * east, 360),
        altitude if math.isfinite(altitude) else None,
    )
