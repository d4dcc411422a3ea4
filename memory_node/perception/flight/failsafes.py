"""Failsafes and detected failures, each an incident with its cause."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from memory_node.perception.flight.flight import FAULT_LASTS, Fault
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import SEVERE, EventThrottle, bad_event

OFFBOARD_LOST = 'offboard signal lost'
_CAUSE_BEFORE = 3.0
_CAUSE_AFTER = 1.0  # The topic with the cause may come later than that with the failsafe.
_MAX_CAUSES = 32
_CAUSE = re.compile(r'failsafe|lost|\bloss|batter|fence|variance|terminat|parachute')
_NO_CAUSE = re.compile(
    r'clear|regain|recover|resolved|preflight|prearm|off$|^failsafe( mode)? (activated|enabled)$'
)
COMES_DOWN = re.compile(r'rtl|return|land|descend', re.IGNORECASE)


@dataclass
class _Failsafe:
    topic: str
    time: float
    mode_before: str
    fault: Fault
    is_followup: bool = False


class Failsafes:
    """Finds a failsafe's cause among the autopilot's flags, or else in what it said.

    Many flags stay set all flight and mean nothing, such as a lost RC signal on a vehicle that has
    no RC. So a flag counts by when it was raised.
    """

    def __init__(self, context: PerceptionContext, on_fault: Callable[[Fault], None]) -> None:
        self.in_force: list[Fault] = []  # Those that still decide what the vehicle does
        self._context = context
        self._on_fault = on_fault
        self._flags: dict[str, dict[str, float]] = {}  # By topic, when each was raised
        self._texts: deque[tuple[float, str]] = deque(maxlen=20)
        self._throttles: dict[str, EventThrottle] = {}
        self._waiting: _Failsafe | None = None
        self._failures: dict[str, tuple[str, float]] = {}  # They wait for a failsafe to follow.
        self._named: set[str] = set()
        self._active = False
        self._armed_at = math.inf
        self._mode = self._mode_before = ''
        self._mode_at = -math.inf

    def set_flags(self, topic: str, time: float, raised: Iterable[str]) -> None:
        """Take all the conditions that a topic reports, in words."""
        before = self._flags.get(topic)
        self._flags[topic] = {
            words: -math.inf if before is None else before.get(words, time) for words in raised
        }

    def hear(self, time: float, text: str) -> None:
        """Take a warning of the autopilot's."""
        if _CAUSE.search(text.lower()) and not _NO_CAUSE.search(text.lower()):
            self._texts.append((time, text))

    def update(self, topic: str, time: float, mode: str, *, armed: bool, active: bool) -> None:
        """Take a status. A failsafe of a disarmed vehicle is no incident."""
        self._armed_at = min(self._armed_at, time) if armed else math.inf
        active, changed = active and armed, mode != self._mode
        if changed:
            self._mode_before, self._mode, self._mode_at = self._mode, mode, time
        if active and not self._waiting and (changed or not self._active):
            before = self._mode_before if time - self._mode_at <= _CAUSE_BEFORE else mode
            fault = Fault('failsafe', time, is_failsafe=True)
            self._waiting = _Failsafe(topic, time, before, fault, self._active)
            if not self._active:
                self._named.clear()
                self._failures.clear()
                self._begin(fault)
        # A return goes on after its cause has cleared, until the pilot chooses another mode.
        if not active and (changed or not armed or not COMES_DOWN.search(mode)):
            for fault in self.in_force:
                fault.until = time + FAULT_LASTS
            self.in_force.clear()
        self._active = active

    def report_failure(self, topic: str, time: float, words: str) -> None:
        """Store a failure that the autopilot has detected, unless a failsafe will name it."""
        if not self._waiting:
            self._failures.setdefault(words, (topic, time))

    def tick(self) -> None:
        """Store a failsafe once its cause has had time to come."""
        if self._waiting and self._context.now - self._waiting.time >= _CAUSE_AFTER:
            self._explain()
        self._store_failures(self._context.now - _CAUSE_AFTER)
        for throttle in self._throttles.values():
            throttle.tick()

    def flush(self) -> None:
        """Store all that waits."""
        self._explain()
        self._store_failures(math.inf)
        for throttle in self._throttles.values():
            throttle.flush()

    def _store_failures(self, until: float) -> None:
        for words, (topic, time) in list(self._failures.items()):
            if time <= until:
                del self._failures[words]
                self._store(topic, time, 'flight_failure', f'Failure in flight: {words}', words)

    def _begin(self, fault: Fault) -> None:
        self.in_force.append(fault)
        del self.in_force[:-_MAX_CAUSES]
        self._on_fault(fault)

    def _explain(self) -> None:
        one, self._waiting = self._waiting, None
        if one is None:
            return
        causes = [cause for cause in self._causes(one) if cause not in self._named]
        if one.is_followup and not causes:
            return
        self._named.update(causes)
        cause = ', '.join(causes)
        one.fault.words = f'failsafe ({cause})' if cause else 'failsafe'
        if one.is_followup:
            self._begin(one.fault)
        text = f'Failsafe: {cause or "its cause was not reported"}'
        text += f'. Flight mode: {self._mode}' * bool(self._mode)
        self._store(one.topic, one.time, 'failsafe', text, cause)

    def _causes(self, one: _Failsafe) -> list[str]:
        flags = {words: time for raised in self._flags.values() for words, time in raised.items()}
        if one.mode_before and one.mode_before.lower() != 'offboard':
            flags.pop(OFFBOARD_LOST, None)
        since = one.time - _CAUSE_BEFORE
        lately = [words for words, time in flags.items() if time >= since]
        said = list(dict.fromkeys(text for time, text in self._texts if time >= since))
        if lately or said or one.is_followup:
            return lately or said
        suspects = [words for words, time in flags.items() if time >= self._armed_at] or list(flags)
        return [f'possibly {" or ".join(suspects)}'] if suspects else []

    def _store(self, topic: str, time: float, label: str, text: str, cause: str) -> None:
        """Limit each cause apart, so that one that flaps cannot hide another."""
        key = re.sub(r'\d', '', f'{label} {cause}')
        if key not in self._throttles:
            if len(self._throttles) >= _MAX_CAUSES:
                self._throttles.pop(next(iter(self._throttles))).flush()
            self._throttles[key] = EventThrottle(self._context, topic)
        fields = bad_event(label, 'autopilot', text, SEVERE, cause=cause, mode=self._mode)
        self._throttles[key].occur(time, fields)
