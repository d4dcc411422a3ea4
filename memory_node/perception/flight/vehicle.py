"""What any autopilot reports, made into states, take-offs, landings and flights."""

import math
import re
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from memory_node.config.rules import state_rule
from memory_node.perception.flight.failsafes import Failsafes
from memory_node.perception.flight.flight import FAULT_LASTS, Cut, Fault, Fix, Flight
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import ChangeRecorder, neutral_event, truncated
from memory_node.perception.topics import matches

KILL_SWITCH = 'the kill switch'
_SETTLE = 2.5  # For the other topics to catch up. A shorter stay on the ground is a bounce.
_SILENCE = 5.0
_MAX_SILENCE = 300.0  # After a longer one it may well be on another flight.
_AIRBORNE_VALID_FOR = 30.0
_SAVE_PERIOD = 30.0
_MAX_FAULTS = 20
_FALL_LASTS = 3.0
_CLIMB = 3.0  # Metres within `_CLIMB_TIME` seconds, which no ground vehicle makes
_CLIMB_TIME = 5
_LIFTED = 0.3
_CRASH = 150.0  # In m/s², about the range of an autopilot's accelerometer
_ENDS_FLIGHTS = {'failsafe', 'flight_failure', 'impact', 'tilt'}
_KILLED = re.compile(r'\bkill(.switch)? engaged')
_CRASHED = re.compile(r'^crash(:| detected)|^parachute: released')


class Status(NamedTuple):
    """An autopilot's heartbeat.

    Attributes:
        mode_name: The autopilot's own name for `mode`, if that is another.
        can_fly: False for a rover or a boat.
        airborne: What it implies, for want of a land detector; None if nothing. While disarmed,
            False means that a landing came first.
        stopped_by: What has forced the motors to stop, if anything.
    """

    armed: bool
    mode: str
    failsafe: bool | None
    mode_name: str = ''
    can_fly: bool = True
    airborne: bool | None = None
    stopped_by: str = ''


class Vehicle:
    """Follows one autopilot.

    `landing_lag` is how long after a disarming it may report the landing that came before.
    `names_failures` is whether it says which limit its failure detector found exceeded.
    """

    def __init__(self, context: PerceptionContext, landing_lag: float) -> None:
        self.failsafes = Failsafes(context, self._add_fault)
        self.names_failures = False
        self._context = context
        self._landing_lag = landing_lag
        self._rules = [state_rule(entry) for entry in context.config.states]
        self._states: dict[str, ChangeRecorder | None] = {}
        self._armed: bool | None = None
        self._can_fly = True
        self._has_detector = False
        self._heard = self._on_ground = self._saved = -math.inf
        self._failures: dict[str, set[str]] = {}
        self._flight: Flight | None = None
        self._incidents: deque[PendingEpisode] = deque(maxlen=_MAX_FAULTS)
        context.on_episode.append(self._on_episode)

    def report_status(self, topic: str, time: float, status: Status) -> None:
        """Take a heartbeat."""
        self._hear(time)
        self._armed, self._can_fly = status.armed, status.can_fly
        self._context.aircraft.is_expected = status.can_fly
        self._context.aircraft.set_armed(time, armed=status.armed)
        self._record(topic, time, 'motors', 'armed' if status.armed else 'disarmed')
        if status.failsafe is not None:
            self._record(topic, time, 'failsafe', 'active' if status.failsafe else 'inactive')
        if status.mode:
            self._record(topic, time, 'flight mode', truncated(status.mode), status.mode_name)
        if not status.can_fly:
            self._flight = None
        elif status.armed:
            self._follow_armed(topic, time, status)
        else:
            self._disarm(topic, time, status)
        active = bool(status.failsafe)
        self.failsafes.update(topic, time, status.mode, armed=status.armed, active=active)

    def report_airborne(self, topic: str, time: float, *, airborne: bool) -> None:
        """Take what the land detector says."""
        self._hear(time)
        self._has_detector = True
        if airborne:
            self._fly(topic, time)
        else:
            self._land(topic, time)

    def report_free_fall(self, time: float) -> None:
        """Take note that the vehicle is falling."""
        self._add_fault(Fault('free fall', time, time + _FALL_LASTS))

    def report_failures(self, topic: str, time: float, failures: set[str]) -> None:
        """Take all that the autopilot's failure detector has found, in words."""
        for words in sorted(failures) if self._flight else ():
            self._add_fault(Fault(words, time, time + FAULT_LASTS))
            if words not in self._failures.get(topic, ()):
                self.failsafes.report_failure(topic, time, words)
        self._failures[topic] = failures

    def report_text(self, time: float, text: str) -> None:
        """Take a line that the autopilot has logged."""
        if _KILLED.search(text.lower()):
            self._cut(time, KILL_SWITCH)
        elif _CRASHED.search(text.lower()):
            self._add_fault(Fault(text, time, time + FAULT_LASTS))
        else:
            self.failsafes.hear(time, text)

    def tick(self) -> None:
        """Store what has settled."""
        self.failsafes.tick()
        flight, now = self._flight, self._context.now
        if flight is None:
            return
        if flight.cut and flight.cut.fix is None and now - flight.cut.time >= _SETTLE:
            flight.cut.measure(self._context.poses)
        if flight.end is not None:
            if now - flight.end >= _SETTLE:
                self._finish(flight)
        elif now - flight.heard > _MAX_SILENCE:
            self._finish(flight)
        elif now - flight.start >= _SETTLE and flight.heard - self._saved >= _SAVE_PERIOD:
            self._save(flight, over=False)

    def flush(self) -> None:
        """Store all that waits. A flight that is under way gets no outcome."""
        self.failsafes.flush()
        for recorder in filter(None, self._states.values()):
            recorder.flush()
        if flight := self._flight:
            if flight.end is None:
                self._save(flight, over=True)
            else:
                self._finish(flight)

    def _on_episode(self, episode: PendingEpisode) -> None:
        """Note what may end a flight. The land detector would take a crash for a landing."""
        labels = episode.fields.get('labels') or ()
        if (episode.is_incident or episode.whole) and not _ENDS_FLIGHTS.isdisjoint(labels):
            self._incidents.append(episode)
        if self._flight and 'impact' in labels:
            jolt = episode.fields.get('attributes', {}).get('acceleration', '')
            with suppress(ValueError):  # A translator may write anything.
                if float(jolt) >= _CRASH:
                    words = f'crash, with an impact of {float(jolt):.0f} m/s²'
                    self._add_fault(Fault(words, episode.stamp, episode.stamp + FAULT_LASTS))

    def _hear(self, time: float) -> None:
        if self._flight and time - self._heard > _SILENCE:
            self._flight.resumed = time
        self._heard = max(self._heard, time)

    def _follow_armed(self, topic: str, time: float, status: Status) -> None:
        flight = self._flight
        if flight and flight.disarmed is not None:
            self._finish(flight)
        elif self._has_detector or status.airborne is None or (flight and flight.by_climb):
            if flight and flight.end is None:
                self._fly(flight.topic, time)
            elif not self._has_detector:
                self._watch_climb(topic, time)
            elif time - self._on_ground <= _SILENCE:  # An old detector speaks only of changes.
                self._on_ground = time
        elif status.airborne:
            self._fly(topic, time)
        else:
            self._land(topic, time)
            self._watch_climb(topic, time)
        if status.stopped_by:
            self._cut(time, status.stopped_by)

    def _watch_climb(self, topic: str, time: float) -> None:
        """Take a steep climb for a take-off, where the autopilot reports none."""
        if self._flight:
            return
        poses = self._context.poses
        fixes = [Fix(poses.pose(time - ago)) for ago in range(_CLIMB_TIME + 1)]
        if fixes[0].height_above(fixes[-1]) >= _CLIMB and fixes[0].pose and fixes[0].pose.z > 0:
            ago = next(n for n, fix in enumerate(fixes) if fix.height_above(fixes[-1]) < _LIFTED)
            if self._on_ground > -math.inf:  # Else the climb may have begun in the air.
                self._on_ground = time - ago
            self._fly(topic, time - ago, by_climb=True)

    def _fly(self, topic: str, time: float, *, by_climb: bool = False) -> None:
        flight = self._flight
        if self._armed is False or not self._can_fly:
            return
        if flight and flight.end is not None and time - flight.end >= _SETTLE:
            self._finish(flight)
            flight = None
        if flight is None:
            seen = time - self._on_ground <= _SILENCE
            flight = self._flight = Flight(topic, time, seen, time, by_climb=by_climb)
            flight.faults += self.failsafes.in_force
            self._saved = -math.inf
        flight.landed, flight.heard = None, max(flight.heard, time)
        self._context.aircraft.set_airborne(time, airborne=True)
        self._record(topic, time, 'drone', 'airborne', valid_for=_AIRBORNE_VALID_FOR)

    def _land(self, topic: str, time: float) -> None:
        self._on_ground = time
        if self._flight and self._flight.landed is None:
            self._flight.landed = time
        self._context.aircraft.set_airborne(time, airborne=False)
        if self._can_fly:
            self._record(topic, time, 'drone', 'landed')

    def _disarm(self, topic: str, time: float, status: Status) -> None:
        flight = self._flight
        if flight and flight.disarmed is None:
            self._cut(time, status.stopped_by)
            flight.disarmed = time
            if self._has_detector:
                flight.landing_lag = self._landing_lag
            elif status.airborne is False and flight.landed is None:
                flight.landed = time
        self._on_ground = time
        if not self._has_detector and 'drone' in self._states:
            self._context.aircraft.set_airborne(time, airborne=False)
            self._record(topic, time, 'drone', 'landed')

    def _cut(self, time: float, forced_by: str) -> None:
        flight = self._flight
        is_flying = flight and (flight.end is None or time < flight.end)
        if flight and is_flying and (not flight.cut or time - flight.cut.time > FAULT_LASTS):
            flight.cut = Cut(time, forced_by)

    def _add_fault(self, fault: Fault) -> None:
        if flight := self._flight:
            kept = [one for one in flight.faults if one.words != fault.words]
            for one in flight.faults:
                if one.words == fault.words and one.until >= fault.since:
                    fault.since = min(fault.since, one.since)
            flight.faults = [*kept[-_MAX_FAULTS:], fault]

    def _finish(self, flight: Flight) -> None:
        self._flight = None
        self.failsafes.flush()
        self._locate_start(flight)
        if flight.end is not None:
            flight.conclude(self._context.poses)
        self._save(flight, over=True)
        if flight.end is not None and flight.has_landed:
            self._emit_event(flight, flight.end, 'landing', 'Landed: the flight is over')

    def _locate_start(self, flight: Flight) -> None:
        if flight.start_fix is None:
            flight.start_fix = Fix.at(self._context.poses, flight.start)
            if flight.start_seen:
                self._emit_event(
                    flight, flight.start, 'takeoff', 'Take-off: the drone took off on a flight'
                )

    def _save(self, flight: Flight, *, over: bool) -> None:
        self._saved = flight.heard
        self._locate_start(flight)
        known = self._context.pending.stored_goal(flight.id)
        if known and known.outcome:
            return
        causes = flight.caused_by(self._incidents)
        fields = flight.fields(over=over, is_consequence=bool(causes))
        episode = self._context.emit(flight.topic, flight.start, goal_id=flight.id, **fields)
        for cause in dict.fromkeys(causes):
            self._context.pending.link(episode, 'caused_by', cause)
        for part in () if causes else flight.ended_in(self._incidents):
            self._context.pending.make_part(part, of=episode)

    def _emit_event(self, flight: Flight, time: float, label: str, text: str) -> None:
        self._context.emit(flight.topic, time, **neutral_event(label, label, text))

    def _record(
        self,
        topic: str,
        time: float,
        subject: str,
        state: str,
        also: str = '',
        valid_for: float | None = None,
    ) -> None:
        """Record a state, unless one of the user's rules makes it from the same topic."""
        if subject not in self._states:
            rules = (rule for rule in self._rules if rule.subject.casefold() == subject)
            is_theirs = any(matches(topic, rule.topic) for rule in rules)
            self._states[subject] = None if is_theirs else ChangeRecorder(self._context, topic)
        if recorder := self._states[subject]:
            text = f'{subject} is {state}' + f' ({also})' * bool(also)
            fields = {'kind': 'state', 'subject': subject, 'state': state, 'text': text}
            recorder.record(time, state, fields | {'valid_for': valid_for}, valid_for)
