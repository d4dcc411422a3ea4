"""One goal, and the fields of the episode that it makes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from memory_node import validation
from memory_node.episode import INCIDENT_IMPORTANCE, NAVIGATION
from memory_node.geometry import Geo, Pose
from memory_node.perception.actions import nav2
from memory_node.perception.actions.results import as_text, truncated
from memory_node.perception.pending import PendingEpisode
from memory_node.steps import MAX_STEPS, RECOVERY, TIMELINE, Step, packed
from memory_node.text import wording

STATUS = '/_action/status'
FEEDBACK = '/_action/feedback'
_NAVIGATES = re.compile(r'navigat|move_base|(^|_)(go|drive|fly|nav)_?to|waypoints')
_IMPORTANCE = {'failed': INCIDENT_IMPORTANCE, 'canceled': 0.4}
_VALENCE = {'succeeded': 0.5, 'failed': -0.7, 'canceled': -0.1}
_VERBS = {'succeeded': 'succeeded', 'failed': 'failed', 'canceled': 'was canceled'}
_REPLACED = re.compile(
    r'(?:cancel|preempt|abort)\w*\b.*\b(?:new|newer|another)\b.*\b(?:goal|action)'
)
_CAUSE_HOLDS = 15.0  # A trouble from longer before the end was got over.
_MAX_TROUBLES = 8
_AT_ONCE = 0.1
_MAX_NAMED = 5


@dataclass(eq=False)
class Steps:
    """What went on inside a goal.

    Attributes:
        ended: How many goals of other servers ended, by action and outcome.
        troubles: How often each thing went wrong, in words.
        timeline: The latest troubles and recoveries, in order.
        missed: For a goal of waypoints, the indexes of those that it gave up on.
        missed_places: Where those are, as far as is known.
        legs: How many navigations it sent, which are episodes of their own.
    """

    ended: Counter[tuple[str, str]] = field(default_factory=Counter)
    troubles: Counter[str] = field(default_factory=Counter)
    timeline: list[Step] = field(default_factory=list)
    missed: set[int] = field(default_factory=set)
    missed_places: list[str] = field(default_factory=list)
    legs: int = 0
    _causes: dict[int, tuple[float, str]] = field(default_factory=dict)

    @property
    def recoveries(self) -> list[str]:
        """The names of the recoveries in order, without immediate repeats."""
        names = (one.words for one in self.timeline if one.part == RECOVERY)
        return [name for name, _ in groupby(names)]

    def add_trouble(self, trouble: Step, rank: int) -> None:
        """Count a trouble. Of the recent ones, the highest `rank` is the cause of a failure."""
        words = trouble.words
        self._causes[rank] = trouble.since, words
        if rank > nav2.VAGUE and (words in self.troubles or len(self.troubles) < _MAX_TROUBLES):
            self.troubles[words] += self.add(trouble) or words not in self.troubles

    def add(self, step: Step) -> bool:
        """Put a step on the timeline, unless it is a second line about the same trouble."""
        for last in self.timeline[-1:] if step.part != RECOVERY else ():
            if last.words == step.words and abs(step.since - last.since) < _AT_ONCE:
                return False
        self.timeline = sorted([*self.timeline, step], key=lambda one: one.since)[-MAX_STEPS:]
        return True

    def cause(self, end: float) -> str:
        """Return why a goal that ended at a time failed, or ''."""
        recent = [rank for rank, (time, _) in self._causes.items() if end - time <= _CAUSE_HOLDS]
        return self._causes[max(recent)][1] if recent else ''


@dataclass(eq=False)
class ActionGoal:
    """What is known of a goal. `start` and `end` are None where they went unseen.

    Attributes:
        subject: What the settings call its action.
        stock_name: Nav2's own name for an action of its type, if it goes by another.
        place: The name of its destination.
        destinations: Where it was going, by who said so: `goal`, `log` or `plan`.
        parent: The goal that it is a step of.
        as_recovery: Its place on that goal's timeline.
        stalls: The events that said that the robot was stuck meanwhile.
        written: What its episode was last given, to tell that from what a planner wrote.
    """

    action: str
    id: str
    noticed: float
    start: float | None
    source: str = ''
    stock_name: str = ''
    end: float | None = None
    outcome: str = ''
    preempted: bool = False
    abandoned: bool = False
    subject: str = ''
    place: str = ''
    start_place: str = ''
    end_place: str = ''
    start_pose: Pose | None = None
    end_pose: Pose | None = None
    geo: Geo | None = None
    target: Pose | None = None
    destinations: dict[str, Pose] = field(default_factory=dict)
    feedback: Any = None
    error: dict[str, str] = field(default_factory=dict)
    steps: Steps = field(default_factory=Steps)
    parent: 'ActionGoal | None' = None
    as_recovery: Step | None = None
    stalls: list[PendingEpisode] = field(default_factory=list)
    written: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The action's name without its namespace."""
        return self.action.rpartition('/')[2][: validation.MAX_NAME_BYTES // 2]

    @property
    def role(self) -> str:
        """The name that tells what it does."""
        return self.stock_name or self.name

    @property
    def namespace(self) -> str:
        """The action's namespace; '' for the root."""
        return self.action.rpartition('/')[0]

    @property
    def words(self) -> str:
        """The action's name as words."""
        return ' '.join(re.sub(r'(?<=[a-z])(?=[A-Z])|_', ' ', self.name).lower().split())

    @property
    def navigates(self) -> bool:
        """Whether the goal is to get somewhere, and not by navigations of its own."""
        return bool(_NAVIGATES.search(self.role.lower())) and not self.steps.legs

    @property
    def has_waypoints(self) -> bool:
        """Whether it has several destinations."""
        return 'waypoints' in self.role.lower()

    @property
    def title(self) -> str:
        """Its episode's subject."""
        return self.subject or (self.navigates and self.place) or self.words

    @property
    def stamp(self) -> float:
        """When it started, as near as is known."""
        return self.noticed if self.start is None else self.start

    @property
    def duration(self) -> float | None:
        """The seconds that it took."""
        return None if self.start is None or self.end is None else max(self.end - self.start, 0)

    @property
    def cause(self) -> str:
        """What its result says went wrong; or else, if it failed, what its steps do."""
        told = self.error.get('error_msg')
        named = self.error.get('error_name', '').lower().replace('_', ' ').removeprefix('unknown')
        logged = self.steps.cause(self.end or 0) if self.outcome == 'failed' else ''
        if named and self.role in nav2.ACTIONS:  # Its messages are full of coordinates.
            return named
        return told or named or logged

    def shift(self, step: float) -> None:
        """Move its times, since the clock has been set."""
        self.noticed += step
        self.start = self.start and self.start + step
        for one in self.steps.timeline:
            one.since, one.until = one.since + step, one.until + step

    def add_error(self, error: dict[str, str]) -> None:
        """Take in what its result says, which may be that a newer goal replaced it."""
        self.error = nav2.with_error_name(error) if self.role in nav2.ACTIONS else error
        if self.outcome != 'succeeded' and _REPLACED.search(error.get('error_msg', '').lower()):
            self.outcome, self.preempted = 'canceled', True

    def fields(self) -> dict[str, Any]:
        """Return the arguments of `Memory.remember`. A place that is not known is None."""
        summary, steps = self.summary(), self.steps
        attributes = {
            'action': self.action,
            'goal_id': self.id,
            'summary': summary,
            'duration': '' if self.duration is None else f'{self.duration:.3f}',
            'start_pose': _pose_as_text(self.start_pose),
            'end_pose': _pose_as_text(self.end_pose),
            'start_place': self.start_place,
            'end_place': self.end_place,
            'destination': self.place,
            'cause': self.cause if self.outcome == 'failed' else '',
            'steps': ', '.join(f'{name} {how}: {n}' for (name, how), n in steps.ended.items()),
            'troubles': '; '.join(f'{words}: {n}' for words, n in steps.troubles.items()),
            'recoveries': ', '.join(steps.recoveries),
            TIMELINE: packed(steps.timeline, self.stamp),
            'legs': str(steps.legs or ''),
            'missed_waypoints': ', '.join(map(str, sorted(steps.missed))),
            'missed_places': '; '.join(steps.missed_places),
            'feedback': '' if self.feedback is None else as_text(self.feedback),
            'preempted': 'true' if self.preempted else '',
        } | self.error
        is_partial = self.outcome == 'succeeded' and (steps.missed or steps.missed_places)
        # The leg that failed is the incident.
        follows_a_leg = self.outcome == 'failed' and steps.missed_places and steps.legs
        return {
            'kind': 'action',
            'text': summary,
            'subject': self.title,
            'outcome': self.outcome or None,
            'last_seen': self.end,
            'pose': self.end_pose if self.outcome else self.start_pose,
            'geo': self.geo,
            'target': self.target,
            'labels': (self.name, NAVIGATION) if self.navigates else (self.name,),
            'attributes': {name: value for name, value in attributes.items() if value},
            'importance': 0.6
            if is_partial or follows_a_leg
            else _IMPORTANCE.get(self.outcome, 0.5),
            'valence': -0.2 if is_partial else _VALENCE.get(self.outcome),
        }

    def destination(self) -> str:
        """Say where it was going, or ''."""
        return self.place or (wording.coordinates(self.target) if self.target else '')

    def summary(self) -> str:
        """Say how it went."""
        what, to = self.subject or self.words, self.destination()
        if to:
            what = f'{self.subject or NAVIGATION} to {to}' if self.navigates else f'{what} at {to}'
        if not self.outcome:
            return f'{what} started' + (', and its end was not seen' if self.abandoned else '')
        verb = 'was canceled for a newer goal' if self.preempted else _VERBS[self.outcome]
        took = '' if self.duration is None else f' after {self.duration:.1f} s'
        # Some types, MoveIt's among them, have a code other than 0 for success.
        code = self.error.get('error_code') if self.outcome != 'succeeded' else ''
        reasons = ', '.join(filter(None, [code and f'error {code}', self.cause]))
        why = f': {reasons}' if reasons and not self.preempted else ''
        return '; '.join([f'{what} {verb}{took}{why}', *map(truncated, self._remarks())])

    def _remarks(self) -> list[str]:
        steps, remarks = self.steps, []
        if missed := max(len(steps.missed), len(steps.missed_places)):
            where = wording.listed(steps.missed_places[:_MAX_NAMED], len(steps.missed_places))
            remarks.append(
                f'missed {wording.counted(missed, "waypoint")}' + (where and f': {where}')
            )
        if others := [words for words in steps.troubles if words != self.cause]:
            remarks.append(f'on the way: {", ".join(others)}')
        if steps.recoveries:
            remarks.append(f'recoveries: {", ".join(dict.fromkeys(steps.recoveries))}')
        return remarks


def _pose_as_text(pose: Pose | None) -> str:
    if pose is None:
        return ''
    return f'x={pose.x:.2f} y={pose.y:.2f} z={pose.z:.2f} yaw={pose.yaw:.2f} frame={pose.frame}'


def is_routine_step(goal: ActionGoal) -> bool:
    """Tell whether it is told as part of another goal. Nav2 sends some every second."""
    return not goal.subject and (goal.parent is not None or goal.role in nav2.STEPS)
