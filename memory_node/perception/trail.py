"""The recent history of one moving frame."""

from bisect import bisect_left

from memory_node.perception.rigid import Rigid

_SECONDS_KEPT = 60.0
_MOST_KEPT = 3000
_LONGEST_GAP = 5.0


class Trail:
    """Timed samples, to be read at any moment between them."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._samples: list[Rigid] = []

    @property
    def newest(self) -> tuple[float, Rigid] | None:
        """The last sample, with its time."""
        return (self._times[-1], self._samples[-1]) if self._times else None

    def add(self, time: float, sample: Rigid) -> None:
        """Add a sample, in its place if it came late."""
        times = self._times
        at = len(times) if not times or time > times[-1] else bisect_left(times, time)
        end = at + (at < len(times) and times[at] == time)
        times[at:end], self._samples[at:end] = [time], [sample]
        if times[-1] - times[0] > 2 * _SECONDS_KEPT or len(times) > 2 * _MOST_KEPT:
            old = max(bisect_left(times, times[-1] - _SECONDS_KEPT) - 1, len(times) - _MOST_KEPT)
            del times[:old], self._samples[:old]

    def at(self, time: float, max_age: float) -> Rigid | None:
        """Interpolate, or else take the nearest sample if it is within `max_age` seconds."""
        times = self._times
        after = bisect_left(times, time)
        if 0 < after < len(times) and times[after] - times[after - 1] <= _LONGEST_GAP:
            share = (time - times[after - 1]) / (times[after] - times[after - 1])
            return self._samples[after - 1].towards(self._samples[after], share)
        beside = [at for at in (after - 1, after) if 0 <= at < len(times)]
        nearest = min(beside, key=lambda at: abs(times[at] - time), default=None)
        if nearest is None or abs(times[nearest] - time) > max_age:
            return None
        return self._samples[nearest]
