"""Turns the goals of every action server into episodes."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from memory_node.config.perception import subjects_of
from memory_node.geometry import Pose
from memory_node.perception.actions import contents, nav2
from memory_node.perception.actions.entry import Entry, is_complete
from memory_node.perception.actions.goal import FEEDBACK, STATUS, Goal
from memory_node.perception.actions.statuses import StatusReader, goal_id
from memory_node.perception.place.readers import GOAL_POSES
from memory_node.perception.rigid import Rigid
from memory_node.perception.scene import Offer, Reader, Scene, Sense
from memory_node.perception.selection import fits
from memory_node.perception.trail import floats

_GOAL_POSE_BEFORE = 2.0
_GOAL_POSE_AFTER = 0.25  # Two topics need not arrive in the order that they were sent.
_LATE_FEEDBACK = 0.5
_MOST_ENDED = 256
_CLOCK_JUMP = 86_400.0


class Actions(Sense):
    """What the robot set out to do, and how it went."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._subjects = subjects_of(scene.config.actions)
        self._servers: dict[str, StatusReader] = {}
        self._feedback_types: dict[str, str] = {}
        self._early_feedback: dict[str, tuple[str, Any]] = {}
        self._goal_pose: tuple[float, Pose] | None = None
        self._navigated = -math.inf
        self._ended: dict[str, Entry] = {}
        self._unsettled: set[Entry] = set()
        self._unasked: deque[Goal] = deque(maxlen=_MOST_ENDED)
        self._ticked = scene.now

    def asks_for(self, topic: str) -> bool:
        """Ask for the topics of the actions that the settings name."""
        action = topic.removesuffix(STATUS).removesuffix(FEEDBACK)
        return action != topic and action in self._subjects

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take each action's status and feedback, and the topic of navigation goals."""
        topic, scene = offer.topic, self.scene
        if topic.endswith(STATUS) and offer.type_name == 'action_msgs/msg/GoalStatusArray':
            server = StatusReader(topic, scene, self._begin, self._end)
            self._servers[topic.removesuffix(STATUS)] = server
            return [server]
        if topic.endswith(FEEDBACK) and offer.type_name.endswith('_FeedbackMessage'):
            self._feedback_types[topic.removesuffix(FEEDBACK)] = offer.type_name
            return [_Relay(topic, scene, self._read_feedback)]
        if topic.endswith(GOAL_POSES) and offer.type_name == 'geometry_msgs/msg/PoseStamped':
            return [_Relay(topic, scene, self._read_goal_pose)]
        return []

    def doing(self) -> str:
        """Return the subject of the newest goal that is running, or ''."""
        goals = [goal for goal in self._running() if not nav2.is_routine_step(goal)]
        newest = max(goals, key=lambda goal: goal.stamp, default=None)
        return (newest.subject or newest.place or newest.words) if newest else ''

    def take_ended(self) -> list[tuple[str, str]]:
        """Return the action and the id of each goal that has ended since the last call."""
        ended = [(goal.action, goal.id) for goal in self._unasked]
        self._unasked.clear()
        return ended

    def add_result(self, goal_id: str, result: Any) -> None:
        """Add the error that a server's result tells of to a goal that has ended."""
        if (entry := self._ended.get(goal_id)) and (error := contents.error_of(result)):
            entry.goal.error = error
            entry.revise()

    def tick(self) -> None:
        """Keep goals up with a clock that is set, and entries up with their planner."""
        step, self._ticked = self.scene.now - self._ticked, self.scene.now
        if step > _CLOCK_JUMP:
            for goal in self._running():
                goal.noticed += step
                goal.start = goal.start and goal.start + step
        self._revise()

    def settle(self) -> None:
        """Store the goals that are still running, without an outcome."""
        for goal in self._running():
            if not nav2.is_routine_step(goal) and not is_complete(
                known := self.scene.outbox.stored_goal(goal.id)
            ):
                Entry(goal, self.scene, known)
        self._revise()

    def _subject_of(self, action: str) -> str:
        """Return what the settings call an action: by its name, or else by the first pattern."""
        fitting = (subject for name, subject in self._subjects.items() if fits(action, name[1:]))
        return self._subjects.get(action) or next(fitting, '')

    def _revise(self) -> None:
        for entry in self._unsettled:
            entry.revise()
        self._unsettled = {entry for entry in self._unsettled if entry.is_waiting}

    def _running(self) -> Iterator[Goal]:
        return (goal for server in self._servers.values() for goal in server.running.values())

    def _begin(self, goal: Goal) -> None:
        if goal.start is not None:
            goal.start_pose = self.scene.whereabouts.pose(goal.start)
            goal.geo = self.scene.whereabouts.geo(goal.start)
        goal.subject = self._subject_of(goal.action)
        early_id, feedback = self._early_feedback.pop(goal.action, ('', None))
        goal.feedback = feedback if early_id == goal.id else None
        self._aim(goal)

    def _aim(self, goal: Goal) -> None:
        """Give a goal the goal pose that was published as it began. Each pose serves once."""
        if self._goal_pose and goal.navigates and goal.start is not None and not goal.target:
            time, pose = self._goal_pose
            if -_GOAL_POSE_AFTER <= goal.start - time <= _GOAL_POSE_BEFORE:
                goal.target, goal.place, self._goal_pose = pose, self.scene.place_at(pose), None

    def _end(self, goal: Goal) -> None:
        scene = self.scene
        others = self._servers[goal.action].running.values()
        if nav2.was_preempted(goal, others, self._feedback_types.get(goal.action, '')):
            goal.outcome, goal.preempted = 'canceled', True
        if goal.navigates:
            self._navigated = scene.now
        goal.subject = self._subject_of(goal.action)
        if not goal.subject and nav2.is_routine_step(goal) and self._is_navigating(goal):
            return
        if is_complete(known := scene.outbox.stored_goal(goal.id)):
            return
        if goal.end is not None:
            goal.end_pose = scene.whereabouts.pose(goal.end)
            goal.geo = scene.whereabouts.geo(goal.end)
        if goal.navigates and goal.outcome == 'succeeded' and goal.end_pose and not goal.place:
            goal.place = scene.place_at(goal.end_pose)
        entry = self._ended[goal.id] = Entry(goal, scene, known)
        self._unsettled.add(entry)
        if len(self._ended) > _MOST_ENDED:
            del self._ended[next(iter(self._ended))]
        if goal.outcome:
            self._unasked.append(goal)

    def _is_navigating(self, step: Goal) -> bool:
        """Tell whether a step is part of a navigation. One from before the node began may be."""
        lately = self.scene.now - self._navigated <= _GOAL_POSE_BEFORE
        return step.end is None or lately or any(goal.navigates for goal in self._running())

    def _read_feedback(self, topic: str, message: Any) -> None:
        action, name = topic.removesuffix(FEEDBACK), goal_id(message.goal_id)
        server = self._servers.get(action)
        if server and (goal := server.running.get(name)):
            goal.feedback = message.feedback
        elif entry := self._ended.get(name):
            if self.scene.now - (entry.goal.end or 0) <= _LATE_FEEDBACK:
                entry.goal.feedback = message.feedback
                self._unsettled.add(entry)
        else:
            self._early_feedback[action] = name, message.feedback

    def _read_goal_pose(self, topic: str, message: Any) -> None:
        scene = self.scene
        rigid = Rigid.from_floats(floats(message.pose.position, message.pose.orientation))
        pose = rigid.pose(message.header.frame_id or scene.config.map_frame)
        if pose.frame != scene.config.map_frame:
            pose = scene.whereabouts.locate(pose.frame, rigid.position, scene.now) or pose
        self._goal_pose = scene.now, pose
        for goal in self._running():
            if scene.now - goal.noticed <= _GOAL_POSE_AFTER:
                self._aim(goal)


class _Relay(Reader):
    """Hands each message to the sense, as it bears on goals of another topic."""

    def __init__(self, topic: str, scene: Scene, take: Callable[[str, Any], None]) -> None:
        super().__init__(topic, scene)
        self._take = take

    def read(self, message: Any) -> None:
        self._take(self.topic, message)
