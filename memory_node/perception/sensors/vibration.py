"""Vibration, from the RMS of each quarter of a second of an IMU's readings."""

import math
from collections import deque
from statistics import median_low

from memory_node.config import Config
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import (
    NORMAL,
    NOTABLE,
    Debouncer,
    Emit,
    bad_event,
    good_event,
)

_SPANS = 8
_ENDS_BELOW = 0.6
_ENDS_AFTER = 2.9
_STRONGER = 2.0

# With rotors turning. Sound multicopters shake at 3 to 15 m/s² RMS, and more as they speed up.
_LASTING_SPANS = 20
_MIN_RISE = 3.0
_MAX_IN_FLIGHT = 20.0


class Vibration(Debouncer):
    """`level` is the median RMS of the last two seconds, so that one impact does not move it."""

    def __init__(self, context: PerceptionContext, topic: str, emit: Emit) -> None:
        super().__init__(context, topic, emit)
        self.level = 0.0
        self._aircraft = context.aircraft
        self._threshold = context.config.vibration_threshold
        self._rotors = _Rotors(self._threshold)
        self._spans: deque[tuple[float, float]] = deque(maxlen=_SPANS)
        self._reported = 0.0
        self._grade = 0

    @property
    def noise(self) -> float:
        """The RMS that a jolt must stand out from. A lull in a flight does not lower it."""
        return max(self.level, self._rotors.usual)

    def update(self, start: float, shake: float) -> None:
        """Take the RMS, in m/s², of a short span that began at `start`."""
        self._spans.append((start, shake))
        self.level = median_low(one for _, one in self._spans)
        if self.name == NORMAL:
            self._reported, self._grade = 0.0, 0
        spans, level, threshold, rotors = self._spans, self.level, self._threshold, self._rotors
        if self._aircraft.may_be_powered(start):
            airborne = self._aircraft.is_airborne
            if airborne or (airborne is None and level > threshold):
                rotors.add(start, shake, is_sound=self.name == NORMAL)
            else:
                rotors.forget()
            spans, level, threshold = rotors.spans, rotors.level, rotors.threshold
        else:
            rotors.forget()
        limit = max(threshold, _STRONGER * self._reported)
        if level > limit and len(spans) == spans.maxlen:
            self._report([(time, one) for time, one in spans if one > limit])
        elif not self.agrees(self.name if self.level > _ENDS_BELOW * threshold else NORMAL):
            text = f'Vibration ended: {self.level:.1f} m/s² RMS'
            fields = good_event('vibration_ended', 'vibration', text, rms=self.level)
            self.propose(start, NORMAL, fields, _ENDS_AFTER)

    def _report(self, strong: list[tuple[float, float]]) -> None:
        self._reported = rms = median_low(shake for _, shake in strong)
        self._grade += 1
        text = f'{"Stronger" if self._grade > 1 else "Strong"} vibration: shaking at {rms:.1f}'
        text, usual = f'{text} m/s² RMS', self._rotors.usual
        text += f', up from {usual:.1f} earlier in the flight' * bool(usual)
        fields = bad_event('vibration', 'vibration', text, NOTABLE, rms=rms, usual=usual or None)
        self.propose(strong[0][0], f'grade {self._grade}', fields)


class _Rotors:
    """Learns how much an aircraft shakes on one flight. A fault is a lasting rise above that.

    Attributes:
        spans: Those of the last five seconds in the air. `level` is their median.
        usual: The highest that `level` was before them; 0 while that is not known.
    """

    def __init__(self, configured: float) -> None:
        self.spans: deque[tuple[float, float]] = deque(maxlen=_LASTING_SPANS)
        self.level = self.usual = 0.0
        self._levels: deque[float] = deque(maxlen=_LASTING_SPANS)
        is_default = configured == Config.vibration_threshold  # Which suits wheels
        self._ceiling = _MAX_IN_FLIGHT if is_default else configured

    @property
    def threshold(self) -> float:
        """The level that is a fault."""
        risen = max(_STRONGER * self.usual, self.usual + _MIN_RISE) if self.usual else math.inf
        return min(risen, self._ceiling)

    def add(self, start: float, shake: float, *, is_sound: bool) -> None:
        """Take a span in the air. Nothing is learnt while there is a fault."""
        self.spans.append((start, shake))
        self.level = median_low(one for _, one in self.spans)
        if not is_sound:
            self._levels.clear()
        elif len(self.spans) == _LASTING_SPANS:
            if len(self._levels) == _LASTING_SPANS:
                self.usual = max(self.usual, self._levels[0])
            self._levels.append(self.level)

    def forget(self) -> None:
        """Start afresh, since the next flight may have another load."""
        self.spans.clear()
        self._levels.clear()
        self.level = self.usual = 0.0
