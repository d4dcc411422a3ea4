"""One goal and the episode that it makes, with what its feedback and result say."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from memory_node import validation
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.geometry import Geo, Pose
from memory_node.perception.clocks import seconds
from memory_node.perception.topics import field_names

STATUS = '/_action/status'
FEEDBACK = '/_action/feedback'
_NAVIGATES = re.compile(r'navigat|move_base|(^|_)(go|drive|fly)_?to|waypoints')
_IMPORTANCE = {'failed': INCIDENT_IMPORTANCE, 'canceled': 0.4}
_VALENCE = {'succeeded': 0.5, 'failed': -0.7, 'canceled': -0.1}
_VERBS = {'succeeded': 'succeeded', 'failed': 'failed', 'canceled': 'was canceled'}

# Nav2's servers, whose status alone would mislead
_NAV2_STEPS = {'compute_path_to_pose', 'compute_path_through_poses', 'smooth_path', 'follow_path'}
_NAV2_ACTIONS = _NAV2_STEPS | {
    'navigate_to_pose',
    'navigate_through_poses',
    'follow_waypoints',
    'follow_gps_waypoints',
    'dock_robot',
    'undock_robot',
}
_PREEMPTION_WINDOW = 1.0

# Feedback and results, of any type
_MAX_TEXT = 400
_MAX_DEPTH = 4
_MAX_ITEMS = 8
_CODE_FIELDS = ('error_code', 'error', 'code', 'return_code', 'result_code', 'val', 'value')
_MESSAGE_FIELDS = ('error_msg', 'error_message', 'error_string', 'error', 'message', 'reason')
_NESTED_FIELDS = ('error_code', 'error', 'result', 'status')


@dataclass(eq=False)
class ActionGoal:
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
            'start_pose': _pose_as_text(self.start_pose),
            'end_pose': _pose_as_text(self.end_pose),
            'feedback': '' if self.feedback is None else _as_text(self.feedback),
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


def _pose_as_text(pose: Pose | None) -> str:
    if pose is None:
        return ''
    return f'x={pose.x:.2f} y={pose.y:.2f} z={pose.z:.2f} yaw={pose.yaw:.2f} frame={pose.frame}'


def was_preempted(goal: ActionGoal, others: Collection[ActionGoal], feedback_type: str) -> bool:
    """Tell whether Nav2 aborted a goal only because it had just accepted a newer one.

    A retry is accepted after the abort, not before. Other servers may run goals side by side.
    """
    is_nav2 = goal.name in _NAV2_ACTIONS or feedback_type.startswith('nav2_msgs/')
    if not is_nav2 or goal.outcome != 'failed' or goal.end is None:
        return False
    return any(
        new.stamp > goal.stamp and goal.end - new.noticed <= _PREEMPTION_WINDOW for new in others
    )


def is_routine_step(goal: ActionGoal) -> bool:
    """Tell whether it is a step that a navigation sends every second, and it did not fail."""
    return goal.name in _NAV2_STEPS and goal.outcome != 'failed'


def _as_text(message: Any) -> str:
    """Return a message as `name=value` pairs, cut short if it is long."""
    pairs = sorted(_pairs(message, '', _MAX_DEPTH), key=lambda pair: pair[0].count('.'))
    return _truncated(', '.join(f'{name}={value}' for name, value in pairs))


def error_of(result: Any) -> dict[str, str]:
    """Return those of `error_code`, `error_name`, `error_msg` and `success` that a result has."""
    found: dict[str, str] = {}
    parts = [result, *(getattr(result, name, None) for name in _NESTED_FIELDS)]
    for part in filter(field_names, parts):
        # At the top, `value` is the action's product rather than a code.
        names = _CODE_FIELDS[:-2] if part is result else _CODE_FIELDS
        codes = (getattr(part, name, None) for name in names)
        code = next((c for c in codes if isinstance(c, Integral) and not isinstance(c, bool)), 0)
        texts = (getattr(part, name, None) for name in _MESSAGE_FIELDS)
        text = next((t for t in texts if isinstance(t, str) and t.strip()), '')
        if code:
            found.setdefault('error_code', str(code))
            found.setdefault('error_name', _constant_name(part, code))
        if text:
            found.setdefault('error_msg', _truncated(text.strip()))
    if isinstance(success := getattr(result, 'success', None), bool):
        found['success'] = str(success).lower()
    return {name: value for name, value in found.items() if value}


def _constant_name(message: Any, code: Any) -> str:
    """Return the name that a type gives to a code, if it gives just one."""
    names = [
        name
        for name in dir(type(message))
        if name.isupper() and isinstance(value := getattr(message, name), int) and value == code
    ]
    return names[0] if len(names) == 1 else ''


def _pairs(message: Any, prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for name in field_names(message):
        value = getattr(message, name)
        if hasattr(value, 'nanosec'):
            yield prefix + name, f'{seconds(value):.1f}'
        elif not field_names(value):
            yield prefix + name, _shown(value)
        elif depth and name != 'header':
            yield from _pairs(value, f'{prefix}{name}.', depth - 1)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value[:_MAX_TEXT]
    if hasattr(value, '__len__'):
        items = list(value) if len(value) <= _MAX_ITEMS else []
        if len(items) < len(value) or any(map(field_names, items)):
            return f'{len(value)} items'
        return f'[{" ".join(map(_shown, items))}]'
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f'{value:.5g}'
    return str(value)


def _truncated(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 3] + '...'
