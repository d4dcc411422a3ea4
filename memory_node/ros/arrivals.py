"""When a message arrived, by the node's clock, which may be a simulator's."""

import time
from collections.abc import Callable

_CLOCK_GRACE = 3.0


class Arrivals:
    """Reads the node's clock once a batch, and places each message between two readings."""

    def __init__(
        self, clock: Callable[[], float], *, simulated: bool, warn: Callable[[str], None]
    ) -> None:
        self.problem = ''
        self._clock = clock
        self.simulated = simulated
        self._warn = warn
        self._unclocked_since: float | None = None
        self._before = self._now = (time.time(), clock())

    @property
    def now(self) -> float:
        """The last reading."""
        return self._now[1]

    def hear(self, seconds: float) -> None:
        """Go by this time from /clock until the next is heard."""
        self._clock = lambda: seconds

    def read_clock(self, *, has_messages: bool) -> bool:
        """Take a reading. Returns False while messages should wait for a first /clock."""
        wall, reading = time.time(), self._clock()
        if self.simulated and not reading:
            if has_messages and self._unclocked_since is None:
                self._unclocked_since = wall
            if self._unclocked_since is None or wall - self._unclocked_since < _CLOCK_GRACE:
                return False
            if not self.problem:
                self.problem = (
                    'use_sim_time is set but nothing publishes /clock; using the system time. '
                    'Play the bag with --clock, or unset use_sim_time'
                )
                self._warn(self.problem)
            reading = wall
        else:
            self.problem = ''
        continuous = self._now[1] and 0 <= reading - self._now[1] < 60
        self._before, self._now = self._now if continuous else (wall, reading), (wall, reading)
        return True

    def of(self, received: float) -> float:
        """Return the node's time at a moment of the system's, since the reading before last."""
        (start, first), (end, last) = self._before, self._now
        if end <= start:
            return last
        return first + (last - first) * min(max((received - start) / (end - start), 0), 1)
