"""One goal, and the episode that it makes."""

import re
from dataclasses import dataclass, field
from typing import Any

from memory_node import validation
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.geometry import Geo, Pose
from memory_node.perception.actions import contents

STATUS = '/_action/status'
FEEDBACK = '/_action/feedback'
_NAVIGATES = re.compile(r'navigat|move_base|(^|_)(go|drive|fly)_?to|waypoints')
_IMPORTANCE = {'failed': INCIDENT_IMPORTANCE, 'canceled': 0.4}
_VALENCE = {'succeeded': 0.5, 'failed': -0.7, 'canceled': -0.1}
_VERBS = {'succeeded': 'succeeded', 'failed': 'failed', 'canceled': 'was canceled'}


@dataclass(eq=False)
class Goal:
    """What is known of a goal. `start` and `end` are None where they went unseen."""

    action: str
    id: str
    noticed: float
    start: float | None
    end: float | None = None
    outcome: str = ''
    preempted: bool = False
    abandoned: bool = False
    subject: str = ''
    place: str = ''
    start_pose: Pose | None = None
    end_pose: Pose | None = None
    geo: Geo | None = None
    target: Pose | None = None
    feedback: Any = None
    error: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The action's name without its namespace."""
        return self.action.rpartition('/')[2][: validation.MAX_NAME_BYTES // 2]

    @property
    def words(self) -> str:
        """The action's name as words."""
        return ' '.join(re.sub(r'(?<=[a-z])(?=[A-Z])|_', ' ', self.name).lower().split())

    @property
    def navigates(self) -> bool:
        """Whether the goal is to get somewhere."""
        return bool(_NAVIGATES.search(self.name.lower()))

    @property
    def stamp(self) -> float:
        """When it started, as near as is known."""
        return self.noticed if self.start is None else self.start

    @property
    def duration(self) -> float | None:
        """The seconds that it took."""
        return None if self.start is None or self.end is None else max(self.end - self.start, 0)

    def fields(self) -> dict[str, Any]:
        """Return the arguments of `Memory.remember`. A place that is not known is None."""
        summary = self._summary()
        attributes = {
            'action': self.action,
            'goal_id': self.id,
            'summary': summary,
            'duration': '' if self.duration is None else f'{self.duration:.3f}',
            'start_pose': _written(self.start_pose),
            'end_pose': _written(self.end_pose),
            'feedback': '' if self.feedback is None else contents.as_text(self.feedback),
            'preempted': 'true' if self.preempted else '',
        } | self.error
        return {
            'kind': 'action',
            'text': summary,
            'subject': self.subject or self.place or self.words,
            'outcome': self.outcome or None,
            'last_seen': self.end,
            'pose': self.end_pose if self.outcome else self.start_pose,
            'geo': self.geo,
            'target': self.target,
            'labels': (self.name,),
            'attributes': {name: value for name, value in attributes.items() if value},
            'importance': _IMPORTANCE.get(self.outcome, 0.5),
            'valence': _VALENCE.get(self.outcome),
        }

    def _summary(self) -> str:
        what = self.subject or (f'navigation to {self.place}' if self.place else self.words)
        if not self.outcome:
            return f'{what} started' + (', and its end was not seen' if self.abandoned else '')
        verb = 'was canceled for a newer goal' if self.preempted else _VERBS[self.outcome]
        took = '' if self.duration is None else f' after {self.duration:.1f} s'
        error = self.error
        why = error.get('error_msg') or error.get('error_name', '').lower().replace('_', ' ')
        # Some types, MoveIt's among them, have a code other than 0 for success.
        code = 'error_code' in error and self.outcome != 'succeeded'
        reasons = ', '.join(filter(None, [f'error {error["error_code"]}' if code else '', why]))
        return f'{what} {verb}{took}' + (f': {reasons}' if reasons else '')


def _written(pose: Pose | None) -> str:
    if pose is None:
        return ''
    return f'x={pose.x:.2f} y={pose.y:.2f} z={pose.z:.2f} yaw={pose.yaw:.2f} frame={pose.frame}'
