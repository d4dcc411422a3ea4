"""Follows the goals of every action server through its status and feedback topics."""

import math
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from memory_node.config.perception import subjects_of
from memory_node.episode import Episode
from memory_node.geometry import Pose
from memory_node.perception.actions.goal import (
    FEEDBACK,
    STATUS,
    ActionGoal,
    error_of,
    is_routine_step,
    was_preempted,
)
from memory_node.perception.clocks import MAX_STAMP_AHEAD, seconds
from memory_node.perception.localization.sense import GOAL_POSES
from memory_node.perception.localization.transforms import sample_of
from memory_node.perception.sense import CallbackReader, PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, matches
from memory_node.transform import Transform

_GOAL_POSE_BEFORE = 2.0
_GOAL_POSE_AFTER = 0.25  # Two topics need not arrive in the order that they were sent.
_LATE_FEEDBACK = 0.5
_MAX_ENDED = 256
_CLOCK_JUMP = 86_400.0

# GoalStatus
_ACCEPTED = 1
_ACTIVE = (1, 2, 3)
_OUTCOMES = {4: 'succeeded', 5: 'canceled', 6: 'failed'}
_MAX_RUNNING = 256
_MAX_GOAL_DURATION = 86_400.0
_MAX_GOAL_AGE = 30 * 86_400.0


class Actions(Sense):
    """Makes an episode of each goal: what the robot set out to do, and how it went."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._subjects = subjects_of(context.config.actions)
        self._servers: dict[str, _StatusReader] = {}
        self._feedback_types: dict[str, str] = {}
        self._early_feedback: dict[str, tuple[str, Any]] = {}
        self._goal_pose: tuple[float, Pose] | None = None
        self._navigated = -math.inf
        self._ended: dict[str, _GoalEpisode] = {}
        self._to_revise: set[_GoalEpisode] = set()
        self._awaiting_result: deque[ActionGoal] = deque(maxlen=_MAX_ENDED)
        self._ticked = context.now

    def asks_for(self, topic: str) -> bool:
        """Ask for the topics of the actions that the settings name."""
        action = topic.removesuffix(STATUS).removesuffix(FEEDBACK)
        return action != topic and action in self._subjects

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read each action's status and feedback, and the topic of navigation goals."""
        topic, context = info.topic, self.context
        if topic.endswith(STATUS) and info.type_name == 'action_msgs/msg/GoalStatusArray':
            server = _StatusReader(topic, context, self._begin, self._end)
            self._servers[topic.removesuffix(STATUS)] = server
            return [server]
        if topic.endswith(FEEDBACK) and info.type_name.endswith('_FeedbackMessage'):
            self._feedback_types[topic.removesuffix(FEEDBACK)] = info.type_name
            return [CallbackReader(topic, context, self._read_feedback)]
        if topic.endswith(GOAL_POSES) and info.type_name == 'geometry_msgs/msg/PoseStamped':
            return [CallbackReader(topic, context, self._read_goal_pose)]
        return []

    def doing(self) -> str:
        """Return the subject of the newest goal that is running, or ''."""
        goals = [goal for goal in self._running() if not is_routine_step(goal)]
        newest = max(goals, key=lambda goal: goal.stamp, default=None)
        return (newest.subject or newest.place or newest.words) if newest else ''

    def take_ended(self) -> list[tuple[str, str]]:
        """Return the action and the id of each goal that has ended since the last call."""
        ended = [(goal.action, goal.id) for goal in self._awaiting_result]
        self._awaiting_result.clear()
        return ended

    def add_result(self, goal_id: str, result: Any) -> None:
        """Add the error in a server's result to a goal that has ended."""
        if (entry := self._ended.get(goal_id)) and (error := error_of(result)):
            entry.goal.error = error
            entry.revise()

    def tick(self) -> None:
        """Shift running goals if the clock jumped, and revise the episodes that are waiting."""
        step, self._ticked = self.context.now - self._ticked, self.context.now
        if step > _CLOCK_JUMP:
            for goal in self._running():
                goal.noticed += step
                goal.start = goal.start and goal.start + step
        self._revise()

    def flush(self) -> None:
        """Store the goals that are still running, without an outcome."""
        for goal in self._running():
            if is_routine_step(goal):
                continue
            if not _is_complete(known := self.context.pending.stored_goal(goal.id)):
                _GoalEpisode(goal, self.context, known)
        self._revise()

    def _subject_of(self, action: str) -> str:
        """Return what the settings call an action: by its name, or else by the first pattern."""
        fitting = (subject for name, subject in self._subjects.items() if matches(action, name[1:]))
        return self._subjects.get(action) or next(fitting, '')

    def _revise(self) -> None:
        for entry in self._to_revise:
            entry.revise()
        self._to_revise = {entry for entry in self._to_revise if entry.is_waiting}

    def _running(self) -> Iterator[ActionGoal]:
        return (goal for server in self._servers.values() for goal in server.running.values())

    def _begin(self, goal: ActionGoal) -> None:
        if goal.start is not None:
            goal.start_pose = self.context.poses.pose(goal.start)
            goal.geo = self.context.poses.geo(goal.start)
        goal.subject = self._subject_of(goal.action)
        early_id, feedback = self._early_feedback.pop(goal.action, ('', None))
        goal.feedback = feedback if early_id == goal.id else None
        self._attach_goal_pose(goal)

    def _attach_goal_pose(self, goal: ActionGoal) -> None:
        """Give a goal the goal pose that was published as it began. Each pose serves once."""
        if self._goal_pose and goal.navigates and goal.start is not None and not goal.target:
            time, pose = self._goal_pose
            if -_GOAL_POSE_AFTER <= goal.start - time <= _GOAL_POSE_BEFORE:
                goal.target, goal.place, self._goal_pose = pose, self.context.place_at(pose), None

    def _end(self, goal: ActionGoal) -> None:
        context = self.context
        others = self._servers[goal.action].running.values()
        if was_preempted(goal, others, self._feedback_types.get(goal.action, '')):
            goal.outcome, goal.preempted = 'canceled', True
        if goal.navigates:
            self._navigated = context.now
        goal.subject = self._subject_of(goal.action)
        if not goal.subject and is_routine_step(goal) and self._is_navigating(goal):
            return
        if _is_complete(known := context.pending.stored_goal(goal.id)):
            return
        if goal.end is not None:
            goal.end_pose = context.poses.pose(goal.end)
            goal.geo = context.poses.geo(goal.end)
        if goal.navigates and goal.outcome == 'succeeded' and goal.end_pose and not goal.place:
            goal.place = context.place_at(goal.end_pose)
        entry = self._ended[goal.id] = _GoalEpisode(goal, context, known)
        self._to_revise.add(entry)
        if len(self._ended) > _MAX_ENDED:
            del self._ended[next(iter(self._ended))]
        if goal.outcome:
            self._awaiting_result.append(goal)

    def _is_navigating(self, step: ActionGoal) -> bool:
        """Tell whether a step is part of a navigation. One from before the node began may be."""
        lately = self.context.now - self._navigated <= _GOAL_POSE_BEFORE
        return step.end is None or lately or any(goal.navigates for goal in self._running())

    def _read_feedback(self, topic: str, message: Any) -> None:
        action, name = topic.removesuffix(FEEDBACK), _uuid_text(message.goal_id)
        server = self._servers.get(action)
        if server and (goal := server.running.get(name)):
            goal.feedback = message.feedback
        elif entry := self._ended.get(name):
            if self.context.now - (entry.goal.end or 0) <= _LATE_FEEDBACK:
                entry.goal.feedback = message.feedback
                self._to_revise.add(entry)
        else:
            self._early_feedback[action] = name, message.feedback

    def _read_goal_pose(self, topic: str, message: Any) -> None:
        context = self.context
        given = message.pose
        transform = Transform.from_floats(sample_of(given.position, given.orientation))
        pose = transform.pose(message.header.frame_id or context.config.map_frame)
        if pose.frame != context.config.map_frame:
            pose = context.poses.locate(pose.frame, transform.position, context.now) or pose
        self._goal_pose = context.now, pose
        for goal in self._running():
            if context.now - goal.noticed <= _GOAL_POSE_AFTER:
                self._attach_goal_pose(goal)


def _uuid_text(message: Any) -> str:
    """Return a UUID message as text."""
    return str(uuid.UUID(bytes=bytes(message.uuid)))


class _StatusReader(TopicReader):
    """GoalStatusArray. Each message lists every goal that the server still knows of.

    The topic is latched, so the first message may be old: its goals began, and perhaps ended, at
    some time before it came.
    """

    def __init__(
        self,
        topic: str,
        context: PerceptionContext,
        on_start: Callable[[ActionGoal], None],
        on_end: Callable[[ActionGoal], None],
    ) -> None:
        super().__init__(topic, context)
        self.running: dict[str, ActionGoal] = {}
        self._action = topic.removesuffix(STATUS)
        self._on_start = on_start
        self._on_end = on_end
        self._finished: set[bytes] = set()
        self._last_message: float | None = None

    def read(self, message: Any) -> None:
        """Begin the goals that are new, then end those that are over or gone."""
        listed = {bytes(one.goal_info.goal_id.uuid): one for one in message.status_list}
        self._finished &= listed.keys()
        current = {
            _uuid_text(one.goal_info.goal_id): (raw, one)
            for raw, one in listed.items()
            if raw not in self._finished
        }
        for gone in self.running.keys() - current.keys():  # The server has restarted.
            goal = self.running.pop(gone)
            goal.abandoned = True
            self._on_end(goal)
        for name, (_, one) in current.items():
            is_new = one.status in _ACTIVE and name not in self.running
            if is_new and len(self.running) < _MAX_RUNNING:
                self._begin(name, one)
        for name, (raw, one) in current.items():
            if one.status in _OUTCOMES:
                self._finished.add(raw)
                self._end(name, one)
        self._last_message = self.context.now

    def _begin(self, name: str, status: Any) -> None:
        now, clocks, stamp = self.context.now, self.context.clocks, seconds(status.goal_info.stamp)
        if self._last_message is not None or status.status == _ACCEPTED or stamp <= 0:
            start: float | None = clocks.time_if_recent(stamp, now, MAX_STAMP_AHEAD) or now
        else:
            start = clocks.time_if_recent(stamp, now, _MAX_GOAL_DURATION)
        goal = self.running[name] = ActionGoal(self._action, name, now, start and min(start, now))
        self._on_start(goal)

    def _end(self, name: str, status: Any) -> None:
        now = self.context.now
        if goal := self.running.pop(name, None):
            goal.end = now
        else:
            stamp, last = seconds(status.goal_info.stamp), self._last_message
            start = self.context.clocks.time_if_recent(stamp, now, _MAX_GOAL_AGE)
            goal = ActionGoal(self._action, name, now, start and min(start, now))
            if start and last is not None and start >= last - MAX_STAMP_AHEAD:
                goal.end = now  # It came and went between two messages.
                self._on_start(goal)
        goal.outcome = _OUTCOMES[status.status]
        self._on_end(goal)


class _GoalEpisode:
    """A goal's episode. A planner may write to it too, and what it wrote is kept."""

    def __init__(self, goal: ActionGoal, context: PerceptionContext, known: Episode | None) -> None:
        self.goal = goal
        self._context = context
        stamp = known.stamp if known and goal.start is None else goal.stamp
        fields = _merged_fields(goal, known)
        self._episode = context.emit(goal.action + STATUS, stamp, goal_id=goal.id, **fields)

    @property
    def is_waiting(self) -> bool:
        """Whether it has yet to reach the store."""
        return self._episode.waiting

    def revise(self) -> None:
        """Update it with what is new of the goal, or in what a planner wrote."""
        fields = _merged_fields(self.goal, self._context.pending.stored_goal(self.goal.id))
        if self._episode.waiting:
            self._episode.fields |= fields
        else:
            self._context.pending.amend(self._episode, **fields)


def _is_complete(known: Episode | None) -> bool:
    """Tell whether an episode has the outcome of a goal that was watched."""
    return bool(known and known.outcome and 'summary' in known.attributes)


def _merged_fields(goal: ActionGoal, known: Episode | None) -> dict[str, Any]:
    """Return a goal's fields, less those that a planner has set. None leaves a field as it is."""
    fields = goal.fields()
    if known is None:
        return fields
    earlier = known.attributes.get('summary', '')
    if theirs := known.text.removesuffix(earlier).removesuffix('\n'):
        fields['text'] = f'{theirs}\n{fields["text"]}'
    if known.subject not in ('', goal.words):
        fields['subject'] = None
    if known.target:
        fields['target'] = None
    if known.valence:
        fields['valence'] = None
    if known.kind != 'action':
        fields['kind'] = None
    if known.importance != Episode('', 0).importance:
        failed = goal.outcome == 'failed'
        fields['importance'] = max(known.importance, fields['importance'] if failed else 0)
    return fields
