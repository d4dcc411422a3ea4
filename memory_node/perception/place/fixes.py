"""The recent positions on the Earth from one receiver."""

import math
from bisect import bisect_right

from memory_node.geometry import Geo

Position = tuple[float, float, float]
_MOST_KEPT = 1500
_LONGEST_GAP = 5.0
_NULL_ISLAND = 1e-7


def position(latitude: float, longitude: float, altitude: float) -> Position | None:
    """Return a message's numbers if they are a place. Receivers with no fix send NaN or zeros."""
    real = abs(latitude) <= 90 and -180 <= longitude <= 360
    if not real or abs(latitude) + abs(longitude) < _NULL_ISLAND:
        return None
    return float(latitude), float(longitude), float(altitude)


class Fixes:
    """Timed positions. None marks a moment at which the receiver had no fix."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._positions: list[Position | None] = []

    @property
    def end(self) -> float:
        """The time of the last message."""
        return self._times[-1] if self._times else -math.inf

    def add(self, time: float, where: Position | None) -> None:
        """Add a position, in its place if it came late."""
        at = bisect_right(self._times, time)
        self._times.insert(at, time)
        self._positions.insert(at, where)
        if len(self._times) > 2 * _MOST_KEPT:
            del self._times[:_MOST_KEPT], self._positions[:_MOST_KEPT]

    def at(self, time: float, max_age: float) -> Geo | None:
        """Interpolate, or else take the nearest fix within `max_age`. None while it is lost."""
        times, positions = self._times, self._positions
        after = bisect_right(times, time)
        beside = [at for at in (after - 1, after) if 0 <= at < len(times)]
        known = [(times[at], where) for at in beside if (where := positions[at])]
        if not known or (after and positions[after - 1] is None):
            return None
        (start, first), (end, second) = known[0], known[-1]
        if 0 < end - start <= _LONGEST_GAP:
            return _geo(first, second, (time - start) / (end - start))
        when, nearest = min(known, key=lambda fix: abs(fix[0] - time))
        return _geo(nearest, nearest, 0) if abs(when - time) <= max_age else None


def _geo(first: Position, second: Position, share: float) -> Geo:
    east = math.remainder(second[1] - first[1], 360)  # The short way over the date line
    altitude = first[2] + share * (second[2] - first[2]) if share else first[2]
    return Geo(
        first[0] + share * (second[0] - first[0]),
        math.remainder(first[1] + share * east, 360),
        altitude if math.isfinite(altitude) else None,
    )
