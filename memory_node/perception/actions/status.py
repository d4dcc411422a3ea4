"""An action server's goals as they begin and end, from its status topic or from Nav2's log."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from memory_node.perception.actions import nav2
from memory_node.perception.actions.goal import ActionGoal
from memory_node.perception.clocks import MAX_STAMP_AHEAD, seconds
from memory_node.perception.sense import PerceptionContext, TopicReader

_ACCEPTED, _ACTIVE = 'accepted', 'active'
_STATES = {1: _ACCEPTED, 2: _ACTIVE, 3: _ACTIVE, 4: 'succeeded', 5: 'canceled', 6: 'failed'}
_ROS1_STATES = {0: _ACCEPTED, 2: 'canceled', 3: 'succeeded', 4: 'failed', 5: 'failed'}
_ROS1_STATES |= {1: _ACTIVE, 6: _ACTIVE, 7: _ACTIVE, 8: 'canceled'}
_OURS = uuid.UUID('5b0c6a0e-7d0f-4f55-9a53-2f1f6f0d6c11')  # For goals that have no UUID
_ONE_AT_A_TIME = ('nav2_msgs/', 'control_msgs/')
_PREEMPTION_WINDOW = 1.0
_MAX_RUNNING = 256
_MAX_GOAL_DURATION = 86_400.0
_MAX_GOAL_AGE = 30 * 86_400.0

OnGoal = Callable[[ActionGoal], None]


class _Status(NamedTuple):
    id: str
    stamp: float
    state: str
    text: str = ''


def uuid_text(message: Any) -> str:
    """Return a UUID message as text."""
    return str(uuid.UUID(bytes=bytes(message.uuid)))


class GoalServer:
    """The goals that one server is running.

    Attributes:
        feedback_type: The type of its feedback topic, once that is known.
        stock_name: Nav2's own name for an action of that type, if it goes by another.
        has_status: A status message has come.
    """

    def __init__(self, action: str, source: str, on_start: OnGoal, on_end: OnGoal) -> None:
        self.action, self.source = action, source
        self.running: dict[str, ActionGoal] = {}
        self.feedback_type = self.stock_name = ''
        self._on_start, self._on_end = on_start, on_end
        self.has_status = self._runs_side_by_side = False

    def set_stock_name(self, name: str) -> None:
        """Take it for one of Nav2's servers."""
        self.stock_name = name
        for goal in self.running.values():
            goal.stock_name = name

    def goal(self, id: str, now: float, start: float | None) -> ActionGoal:
        """Return a goal of this server's."""
        start = start and min(start, now)
        return ActionGoal(self.action, id, now, start, self.source, self.stock_name)

    def begin(self, id: str, now: float, start: float | None) -> ActionGoal:
        """Add a goal."""
        goal = self.goal(id, now, start)
        self.running[id] = goal
        self._on_start(goal)
        return goal

    def end(self, goal: ActionGoal, outcome: str, now: float, text: str = '') -> None:
        """End a goal, which was canceled if a newer one replaced it. '' is no outcome."""
        if self.running.pop(goal.id, None):
            goal.end = now if outcome else None
        goal.outcome, goal.abandoned = outcome, not outcome
        if outcome in ('failed', 'canceled'):
            if self._was_replaced(goal, now):
                goal.outcome, goal.preempted = 'canceled', True
            if text:
                goal.add_error({'error_msg': text})
        overlaps = (now - max(goal.noticed, other.noticed) for other in self.running.values())
        self._runs_side_by_side |= max(overlaps, default=0) > _PREEMPTION_WINDOW
        self._on_end(goal)

    def _was_replaced(self, goal: ActionGoal, now: float) -> bool:
        """Tell whether it ended just after a newer goal was accepted. A retry comes afterwards."""
        others = self.running.values()
        newer = [new for new in others if new.stamp > goal.stamp]
        newer = [new for new in newer if now - new.noticed <= _PREEMPTION_WINDOW]
        if goal.end is None or not newer:
            return False
        if goal.role in nav2.ACTIONS or self.feedback_type.startswith(_ONE_AT_A_TIME):
            return True
        # Of any other server it must have been seen: one long goal, then both, then the newer.
        is_alone = len(others) == 1 and not self._runs_side_by_side
        return is_alone and goal.noticed + _PREEMPTION_WINDOW < newer[0].noticed < now


class StatusReader(TopicReader):
    """GoalStatusArray. Each message lists every goal that the server still knows of.

    The topic is latched, so the first message may be old: its goals began, and perhaps ended, at
    some time before it came.
    """

    def __init__(self, topic: str, context: PerceptionContext, server: GoalServer) -> None:
        super().__init__(topic, context)
        self.server = server
        self._finished: set[Any] = set()
        self._last_message: float | None = None

    def read(self, message: Any) -> None:
        """Begin the goals that are new, then end those that are over or gone."""
        listed = dict(zip(self._keys(message.status_list), message.status_list, strict=True))
        self._finished &= listed.keys()
        current = {k: self._status(one) for k, one in listed.items() if k not in self._finished}
        for gone in self.server.running.keys() - {one.id for one in current.values()}:
            self.server.end(
                self.server.running[gone], '', self.context.now
            )  # The server has restarted.
        self._apply(current)
        self._last_message, self.server.has_status = self.context.now, True

    def _keys(self, statuses: Iterable[Any]) -> list[Any]:
        return [bytes(one.goal_info.goal_id.uuid) for one in statuses]

    def _status(self, one: Any) -> _Status:
        info = one.goal_info
        return _Status(uuid_text(info.goal_id), seconds(info.stamp), _STATES.get(one.status, ''))

    def _apply(self, statuses: dict[Any, _Status]) -> None:
        for one in statuses.values():
            if not self.server.has_status and (goal := self.server.running.get(one.id)):
                clocks, now = self.context.clocks, self.context.now  # Its feedback began it.
                goal.start = goal.start or clocks.time_if_recent(one.stamp, now, _MAX_GOAL_DURATION)
            is_new = one.state in (_ACCEPTED, _ACTIVE) and one.id not in self.server.running
            if is_new and len(self.server.running) < _MAX_RUNNING:
                self._begin(one)
        for key, one in statuses.items():
            if one.state not in ('', _ACCEPTED, _ACTIVE):
                self._finished.add(key)
                self._end(one)

    def _begin(self, status: _Status) -> None:
        now, clocks, stamp = self.context.now, self.context.clocks, status.stamp
        if self._last_message is not None or status.state == _ACCEPTED or stamp <= 0:
            start: float | None = clocks.time_if_recent(stamp, now, MAX_STAMP_AHEAD) or now
        else:
            start = clocks.time_if_recent(stamp, now, _MAX_GOAL_DURATION)
        self.server.begin(status.id, now, start)

    def _end(self, status: _Status) -> None:
        now, server, last = self.context.now, self.server, self._last_message
        if not (goal := self.server.running.get(status.id)):
            start = self.context.clocks.time_if_recent(status.stamp, now, _MAX_GOAL_AGE)
            if start and last is not None and start >= last - MAX_STAMP_AHEAD:
                goal = server.begin(status.id, now, start)  # It came and went between two messages.
            else:
                goal = server.goal(status.id, now, start)
        server.end(goal, status.state, now, status.text)


class Ros1StatusReader(StatusReader):
    """actionlib's GoalStatusArray, which has a name in place of a UUID, and a text."""

    def _keys(self, statuses: Iterable[Any]) -> list[Any]:
        # Some clients count from 1 at each start, or give all their goals one name.
        return [(one.goal_id.id, seconds(one.goal_id.stamp)) for one in statuses]

    def _status(self, one: Any) -> _Status:
        stamp, state = seconds(one.goal_id.stamp), _ROS1_STATES.get(one.status, '')
        id = uuid.uuid5(_OURS, f'{self.server.action} {one.goal_id.id} {stamp:.6f}')
        return _Status(str(id), stamp, state, one.text.strip())


class LoggedServer(GoalServer):
    """bt_navigator, known only by its log: a bag has no action topics unless they are asked for."""

    def read(self, line: nav2.Line, time: float, stamp: float) -> None:
        """Begin or end a goal. `stamp` is the line's own, which makes the goal's id."""
        before = list(self.running.values())
        if line.kind == 'begin':
            self.action = f'{self.action.rpartition("/")[0]}/{line.words}'
            self.begin(str(uuid.uuid5(_OURS, f'{self.action} {stamp:.6f}')), time, time)
        for goal in before:
            self.end(goal, line.words if line.kind == 'end' else 'canceled', time)
