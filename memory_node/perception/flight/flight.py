"""One flight: the evidence of how it ended, its outcome, and the episode that it makes."""

import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memory_node.episode import CONSEQUENCE, INCIDENT_IMPORTANCE
from memory_node.geometry import Geo, Pose
from memory_node.perception.localization.resolver import PoseResolver
from memory_node.perception.pending import PendingEpisode

FAULT_LASTS = 10.0  # A flight that ends this soon after a fault is taken to have ended by it.
_FIRST_REPORTS = 1.5  # Within this time after a silence, each topic has spoken.
_FALL_TIME = 1.5
_DISORDER = 0.5  # Between two topics
_MIN_FALL = 2.0  # In metres, as is the next
_NEAR_GROUND = 2.0
_YEAR_2000 = 946_684_800.0  # An earlier time is counted from a boot or a simulation's start.


class Fix(NamedTuple):
    """Where the vehicle was."""

    pose: Pose | None = None
    geo: Geo | None = None

    @classmethod
    def at(cls, poses: PoseResolver, time: float) -> 'Fix':
        """Look it up."""
        return cls(poses.pose(time), poses.geo(time))

    def height_above(self, other: 'Fix') -> float:
        """Return how many metres it is above another, or NaN if that is not known."""
        a, b = self.pose, other.pose
        if a and b and (a.frame, a.map_id) == (b.frame, b.map_id):
            return a.z - b.z
        ours, theirs = (geo.altitude if geo else None for geo in (self.geo, other.geo))
        return math.nan if ours is None or theirs is None else ours - theirs

    def attributes(self, prefix: str) -> dict[str, str]:
        """Return what is known of it as text."""
        pose, geo, found = self.pose, self.geo, {}
        if pose:
            found[f'{prefix}_pose'] = (
                f'x={pose.x:.2f} y={pose.y:.2f} z={pose.z:.2f} yaw={pose.yaw:.2f} '
                f'frame={pose.frame}'
            )
        if geo:
            found[f'{prefix}_geo'] = f'lat={geo.latitude:.7f} lon={geo.longitude:.7f}'
        return found


@dataclass
class Fault:
    """Something that went wrong in flight. It explains an end from `since` to `until`."""

    words: str
    since: float
    until: float = math.inf
    is_failsafe: bool = False


@dataclass
class Cut:
    """The motors were stopped while the autopilot took the vehicle to be flying.

    `forced_by` is empty for an ordinary disarming.
    """

    time: float
    forced_by: str
    fix: Fix | None = None
    fell: bool = False

    def measure(self, poses: PoseResolver) -> None:
        """Look up where it happened, and whether the vehicle then fell."""
        self.fix = Fix.at(poses, self.time)
        self.fell = self.fix.height_above(Fix.at(poses, self.time + _FALL_TIME)) > _MIN_FALL


@dataclass
class Flight:
    """From take-off to landing.

    Attributes:
        start: The take-off or, unless `start_seen`, when the vehicle was first known to fly.
        heard: The last time that it was known to fly.
        landed, disarmed: When these were reported, or None.
        landing_lag: How long after a disarming the report of the landing before it may come;
            None if landings are not reported.
        by_climb: Its take-off was inferred from the height.
        has_landed: It is known to have come down under control, be it by a failsafe.
        resumed: When the autopilot was last heard again after a silence.
        failed_at: When each thing began that made it fail.
    """

    topic: str
    start: float
    start_seen: bool
    heard: float
    landed: float | None = None
    disarmed: float | None = None
    landing_lag: float | None = None
    by_climb: bool = False
    has_landed: bool = False
    resumed: float = -math.inf
    cut: Cut | None = None
    faults: list[Fault] = field(default_factory=list)
    start_fix: Fix | None = None
    end_fix: Fix = field(default_factory=Fix)
    outcome: str = ''
    cause: str = ''
    failed_at: list[float] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A goal id that is the same whenever its log is read."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f'{self.topic} {self.start:.3f}'))

    @property
    def end(self) -> float | None:
        """When it landed or was disarmed, whichever was first."""
        return min((t for t in (self.landed, self.disarmed) if t is not None), default=None)

    def conclude(self, poses: PoseResolver) -> None:
        """Decide the outcome of a flight that has an `end`, and find where that was."""
        end = self.end or self.heard
        if self.disarmed is not None and self.disarmed - self.resumed < _FIRST_REPORTS:
            self.landed = self.disarmed = None  # It came down while nothing was heard.
            return
        self.end_fix = Fix.at(poses, end)
        cut = self.cut if self.cut and end - self.cut.time <= FAULT_LASTS else None
        self.outcome, why = self._judge(cut, poses) if cut else ('succeeded', '')
        faults = [one for one in self.faults if one.since - _DISORDER <= end <= one.until]
        self.has_landed = self.outcome == 'succeeded' and all(one.is_failsafe for one in faults)
        self.failed_at = [one.since for one in faults]
        self.failed_at += [cut.time] if cut and self.outcome == 'failed' else []
        self.outcome = 'failed' if faults else self.outcome
        self.cause = '; '.join(filter(None, [*(one.words for one in faults), why]))

    def caused_by(self, incidents: Iterable[PendingEpisode]) -> list[PendingEpisode]:
        """Return the incidents that tell why it failed; none unless they tell all of it."""
        causes = []
        for time in self.failed_at:
            told = [one for one in incidents if -_DISORDER <= time - one.stamp <= FAULT_LASTS]
            if not told:
                return []
            causes.append(max(told, key=lambda one: one.stamp))
        return [one.whole or one for one in causes]

    def ended_in(self, incidents: Iterable[PendingEpisode]) -> list[PendingEpisode]:
        """Return the incidents that came of the last thing that made it fail, as of a fall."""
        since = max(self.failed_at, default=math.inf)
        return [one for one in incidents if one.stamp >= since and not one.whole]

    def _judge(self, cut: Cut, poses: PoseResolver) -> tuple[str, str]:
        """Return the outcome and its cause. Pilots often stop the motors as they touch down."""
        if cut.fix is None:
            cut.measure(poses)
        start = self.start_fix if self.start_seen else None
        is_low = bool(cut.fix and start and abs(cut.fix.height_above(start)) <= _NEAR_GROUND)
        by = f' by {cut.forced_by}' if cut.forced_by else ''
        in_the_air = 'failed', f'motors stopped in the air{by}'
        if cut.fell:
            return in_the_air
        if cut.forced_by:
            unclear = '', f'motors stopped{by} near the ground, before a landing was detected'
            return unclear if is_low else in_the_air
        if is_low or (self.landed and self.landed - cut.time <= (self.landing_lag or 0)):
            return 'succeeded', ''
        return ('', 'disarmed, and no landing was seen') if self.landing_lag is None else in_the_air

    def fields(self, *, over: bool, is_consequence: bool) -> dict[str, Any]:
        """Return the arguments of `Memory.remember`. It is `over` if no more will be learnt."""
        is_incident = self.outcome == 'failed' and not is_consequence
        end = self.end if over else None
        start_fix = self.start_fix or Fix()
        fix = start_fix if end is None else self.end_fix
        took = end - self.start if end is not None and self.start_seen else None
        attributes = {
            'duration': '' if took is None else f'{took:.3f}',
            'cause': self.cause,
            'date': 'unknown' if self.start < _YEAR_2000 else '',
            **(start_fix.attributes('start') if self.start_seen else {}),
            **self.end_fix.attributes('end'),
        }
        return {
            'kind': 'action',
            'subject': 'flight',
            'text': self._summary(took, over=over),
            'outcome': self.outcome or None,
            'last_seen': max(self.start, self.heard if end is None else end),
            'pose': fix.pose,
            'geo': fix.geo,
            'labels': ('flight', CONSEQUENCE) if is_consequence else ('flight',),
            'attributes': {name: value for name, value in attributes.items() if value},
            'importance': INCIDENT_IMPORTANCE if is_incident else 0.5,
            'valence': {'succeeded': 0.5, 'failed': -0.7}.get(self.outcome),
        }

    def _summary(self, took: float | None, *, over: bool) -> str:
        if over and self.end is not None:
            text = f'flight {self.outcome or "ended"}'
            text += '' if took is None else f' after {took:.1f} s'
            text += f': {self.cause}' if self.cause else ''
        else:
            text = 'flight started' if self.start_seen else 'flight was under way'
            text += ', and its end was not seen' * over
        others = dict.fromkeys(f.words for f in self.faults if f.words not in self.cause)
        notes = [
            f'On the way: {"; ".join(others)}' * bool(others),
            'Its take-off was not seen' * (not self.start_seen),
            'Its date is unknown' * (self.start < _YEAR_2000),
        ]
        return '. '.join([text, *filter(None, notes)])
