"""Notices a sensor that stops while the rest of the robot goes on."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.reader import SILENT, SensorReader

_CHECK_PERIOD = 0.45
_MAX_STEP = 2.5  # A longer gap in all topics at once is a pause, and counts as no more than this.
_MIN_GAPS = 3
_MAX_GAPS = 50
_MISSED_MESSAGES = 5


@dataclass
class _Watched:
    reader: SensorReader
    received: int = 0
    heard_at: float = 0.0
    uptime: float = 0.0  # The robot's, when it was last heard
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=_MAX_GAPS))


class SilenceWatchdog:
    """Times each sensor by the robot's uptime, which runs only while some input arrives.

    So neither the end of a bag, nor a pause, nor a clock that is set ahead is silence.
    """

    def __init__(self, context: PerceptionContext) -> None:
        self._context = context
        self._watched: list[_Watched] = []
        self._uptime = self._checked = self._active_at = self._newest_pose = 0.0
        self._has_frame = False
        context.on_frame.append(self._on_frame)

    def watch(self, reader: SensorReader) -> None:
        """Add a sensor."""
        self._watched.append(_Watched(reader))

    def tick(self) -> None:
        """Note the sensors that have stopped, and those that are back."""
        now = self._context.now
        if not self._watched or now - self._checked < _CHECK_PERIOD:
            return
        heard = [one for one in self._watched if one.reader.received != one.received]
        if heard or self._has_frame or self._has_new_pose():
            self._uptime += min(now - self._active_at, _MAX_STEP)
            self._active_at = now
        for one in heard:
            if SILENT in one.reader.faults:
                one.reader.faults.end(SILENT, now)
            elif one.received:
                one.gaps.append(self._uptime - one.uptime)
            one.received, one.uptime, one.heard_at = one.reader.received, self._uptime, now
        for one in self._watched:
            gap = self._uptime - one.uptime
            is_long = gap > one.reader.min_silence and len(one.gaps) >= _MIN_GAPS
            if is_long and gap > _MISSED_MESSAGES * max(one.gaps):
                one.reader.fall_silent(one.heard_at)
        self._checked, self._has_frame = now, False

    def _has_new_pose(self) -> bool:
        oldest, newest = self._context.poses.span(self._checked)
        if oldest > newest or newest == self._newest_pose:
            return False
        self._newest_pose = newest
        return True

    def _on_frame(self, topic: str, time: float, message: Any) -> None:
        self._has_frame = True
