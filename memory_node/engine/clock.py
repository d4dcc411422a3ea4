"""What time it is, on a computer whose clock may start behind, even in 1970, and then jump."""

import ctypes
import math
import time
from collections.abc import Callable

from memory_node import validation
from memory_node.storage.runs import Correction

Clock = Callable[[], float]
_PLAUSIBLE_FROM = 1_577_836_800.0  # 2020. A clock without a battery starts years before.
_YEAR = 365 * 86_400.0
_MIN_STEP = 2.0
SLACK = 60.0
GAP = 0.001  # Between two runs, of which one is placed by the other
_TIME_ERROR = 5  # From adjtimex: the clock is not synchronised
_TIMEX_BYTES = 512
_adjtimex = ctypes.CDLL(None).adjtimex


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _is_synchronised(reading: float) -> bool:
    """Tell whether the kernel says that NTP or PTP keeps its clock, and a reading is of that."""
    state = _adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))  # All zeros only asks.
    is_kernels = abs(reading - time.clock_gettime(time.CLOCK_REALTIME)) < _MIN_STEP
    return bool(0 <= state < _TIME_ERROR and is_kernels)


class Timeline:
    """Reads a clock, and turns its jumps into corrections of this run's earlier stamps.

    The system's clock has jumped when it disagrees with the time since boot. A caller's clock may
    run at any pace, so it has jumped only when it leaves an implausible year for the present.
    Simulated time jumps only when `correct` is told so.
    """

    def __init__(self, *, simulated: bool) -> None:
        self.guess = 0.0
        # It is given all the run's corrections, and how times that were read through the earlier
        # ones must move.
        self.on_correction: Callable[[list[Correction], Correction], None] | None = None
        self._simulated = simulated
        self.corrections: list[Correction] = []

    def start(
        self, clock: Clock | None, latest: Callable[[], float], next_seq: Callable[[], int]
    ) -> None:
        """Start a run. `latest` gives the last moment that the store already holds."""
        self._clock, self._next_seq = clock, next_seq
        self._start = self._last = self._read()
        self._last_uptime = _uptime()
        if not self._simulated and self._start < _PLAUSIBLE_FROM <= (last := latest()):
            self.follow(last + 1)

    def follow(self, moment: float) -> None:
        """Take this run to have started at a later moment, until the clock is set."""
        self.guess = moment - self._start
        self.corrections = [
            Correction(self._start - SLACK, self._start + _YEAR, self.guess, math.inf)
        ]

    @property
    def is_system(self) -> bool:
        """Whether the time is the computer's own, and not a caller's or a simulator's."""
        return self._clock is None and not self._simulated

    @property
    def started(self) -> float:
        """When this run started, on the timeline that stamps are read on."""
        return self._start + self.guess

    @property
    def latest(self) -> float:
        """The last reading, on that timeline."""
        return self._last + self.guess

    def is_synchronised(self) -> bool:
        """Tell whether the clock is known to be right."""
        return self.is_system and _is_synchronised(self._last)

    def reading(self) -> float:
        """Return the clock's own time, which is what a new record holds."""
        reading, uptime = self._read(), _uptime()
        expected = self._last + uptime - self._last_uptime
        step = reading - expected
        if self._clock is None:
            jumped = abs(step) > _MIN_STEP
        else:
            jumped = step > _YEAR and expected < _PLAUSIBLE_FROM <= reading
        self._last, self._last_uptime = reading, uptime
        if jumped and not self._simulated:
            self.correct(expected, step)
        elif self.guess and self.is_synchronised():  # It was right all along.
            self.correct(reading, 0.0)
        return reading

    def now(self) -> float:
        """Return the present, on the timeline that stamps are read on."""
        return self.reading() + self.guess

    def stored(self, reading: float) -> float:
        """Return the stored time of an earlier reading, taken since the clock last went back."""
        for low, high, offset, before in self.corrections:
            if low <= reading <= high and (
                before == math.inf or (offset > 0 and reading <= high - SLACK)
            ):
                reading += offset
        return reading

    def _read(self) -> float:
        return time.time() if self._clock is None else validation.number('the clock', self._clock())

    def correct(self, expected: float, step: float) -> None:
        """Move the stamps so far, since the clock took a step when it read `expected`."""
        low, high = self._start - SLACK, expected + SLACK
        # After a long step forward, a stamp from before it is known for one whenever it is stored.
        before = math.inf if step > high - low else self._next_seq()
        earlier = [] if self.guess else self.corrections
        self.corrections = [*earlier, Correction(low, high, step, before)]
        moved = Correction(low + self.guess, high + self.guess, step - self.guess, before)
        self._start += step
        self.guess = 0.0
        if self.on_correction:
            self.on_correction(self.corrections, moved)
