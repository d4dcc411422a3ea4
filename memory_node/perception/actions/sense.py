"""Follows the goals of every action server, and makes one episode of each."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from memory_node.config.perception import subjects_of
from memory_node.engine import EpisodeWriter
from memory_node.perception.actions import nav2
from memory_node.perception.actions.episode import GoalEpisode, as_running, is_complete
from memory_node.perception.actions.goal import FEEDBACK, STATUS, ActionGoal, is_routine_step
from memory_node.perception.actions.navigation import Navigations
from memory_node.perception.actions.results import error_of, missed_waypoints
from memory_node.perception.actions.status import (
    GoalServer,
    LoggedServer,
    Ros1StatusReader,
    StatusReader,
    uuid_text,
)
from memory_node.perception.clocks import MAX_STAMP_AHEAD, seconds
from memory_node.perception.localization.sense import GOAL_POSES
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import CallbackReader, PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, matches

_LATE_FEEDBACK = 0.5
_STATUS_WITHIN = 0.3
_MAX_LOG_DELAY = 60.0
_JUST_ENDED = 3.0
_MAX_ENDED = 256
_MAX_SERVERS = 256
_MAX_STALLS = 16
_CLOCK_JUMP = 86_400.0


class Actions(Sense):
    """Makes an episode of each goal: what the robot set out to do, and how it went."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._subjects = subjects_of(context.config.actions)
        self._servers: dict[str, GoalServer] = {}
        self._logged: dict[str, LoggedServer] = {}  # By namespace
        self._feedback_types: dict[str, str] = {}
        self._early_feedback: dict[str, tuple[str, float, Any]] = {}  # Id, since when, latest
        self._navigations = Navigations(context, self._current, self._on_change)
        self._just_ended: deque[ActionGoal] = deque(maxlen=16)
        self._ended: dict[str, GoalEpisode] = {}
        self._to_revise: set[GoalEpisode] = set()
        self._awaiting_result: deque[ActionGoal] = deque(maxlen=_MAX_ENDED)
        self._ticked = context.now
        context.on_episode.append(self._on_episode)
        context.on_log.append(self._read_log)

    def asks_for(self, topic: str) -> bool:
        """Ask for the topics of the actions that the settings name."""
        action = topic.removesuffix(STATUS).removesuffix(FEEDBACK)
        return action != topic and action in self._subjects

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read each action's status and feedback, and what says where a navigation is going."""
        topic, kind, context = info.topic, info.type_name, self.context
        if topic.endswith(STATUS) and kind == 'action_msgs/msg/GoalStatusArray':
            server = self._server(topic.removesuffix(STATUS), topic)
            self._identify(server.action, info.others)
            return [StatusReader(topic, context, server)]
        if topic.endswith('/status') and kind == 'actionlib_msgs/msg/GoalStatusArray':
            server = self._server(topic.removesuffix('/status'), topic)
            return [Ros1StatusReader(topic, context, server)]
        if topic.endswith(FEEDBACK) and kind.endswith('_FeedbackMessage'):
            self._feedback_types[topic.removesuffix(FEEDBACK)] = kind
            self._identify(topic.removesuffix(FEEDBACK), info.others)
            callback = self._read_feedback
        elif (
            topic.endswith(GOAL_POSES) and kind == 'geometry_msgs/msg/PoseStamped'
        ) or kind == 'move_base_msgs/msg/MoveBaseActionGoal':
            callback = self._read_goal_pose
        elif topic.endswith('/plan') and kind == 'nav_msgs/msg/Path':
            callback = self._read_plan
        else:
            return []
        return [CallbackReader(topic, context, callback)]

    def running(self) -> list[ActionGoal]:
        """Return the goals that are under way, without their steps."""
        return [goal for goal in self._running() if not is_routine_step(goal)]

    def report_running(self, writer: EpisodeWriter, ns: str) -> None:
        """Tell memory of the goals that are under way, since they are stored only when they end."""
        writer.set_running([as_running(goal, writer, ns) for goal in self.running()])

    def resume(self, goals: list[ActionGoal], step: float) -> None:
        """Take over the goals that were running when the clock took a step forward."""
        for goal in goals:
            if server := self._servers.get(goal.action):
                goal.shift(step)
                server.running[goal.id] = goal

    def doing(self) -> str:
        """Return the subject of the newest goal that is running, or ''."""
        newest = max(self.running(), key=lambda goal: goal.stamp, default=None)
        return newest.title if newest else ''

    def take_ended(self) -> list[tuple[str, str]]:
        """Return the action and the id of each goal that has ended since the last call."""
        ended = [(goal.action, goal.id) for goal in self._awaiting_result]
        self._awaiting_result.clear()
        return ended

    def add_result(self, goal_id: str, result: Any) -> None:
        """Add the error and the missed waypoints of a server's result to a goal that has ended."""
        error, missed = error_of(result), missed_waypoints(result)
        if (entry := self._ended.get(goal_id)) and (error or missed):
            entry.goal.add_error(error)
            self._navigations.add_missed(entry.goal, missed)
            entry.revise()

    def tick(self) -> None:
        """Shift running goals if the clock jumped, and revise the episodes that are waiting."""
        now = self.context.now
        step, self._ticked = now - self._ticked, now
        if step > _CLOCK_JUMP:
            for goal in self._running():
                goal.shift(step)
        while self._just_ended and now - (self._just_ended[0].end or 0) > _JUST_ENDED:
            self._just_ended.popleft()
        self._navigations.expire(now)
        self._revise()

    def flush(self) -> None:
        """Store the goals that are still running, without an outcome."""
        self._navigations.expire(math.inf)
        for goal in self.running():
            if not is_complete(known := self.context.pending.stored_goal(goal.id)):
                GoalEpisode(goal, self.context, known)
        self._revise()

    def _server(self, action: str, topic: str) -> GoalServer:
        namespace, _, name = action.rpartition('/')
        if name in nav2.NAVIGATORS:
            self._logged.pop(namespace, None)  # The status will list its running goal again.
        self._servers[action] = GoalServer(action, topic, self._begin, self._end)
        return self._servers[action]

    def _identify(self, action: str, topics: Mapping[str, str]) -> None:
        """Know one of Nav2's servers by its type, if it has been given another name."""
        kind = topics.get(action + FEEDBACK) or self._feedback_types.get(action, '')
        stock, server = nav2.stock_name(kind), self._servers.get(action)
        # Beside Nav2's own navigator, another of its type only passes goals on to it.
        is_wrapper = stock in nav2.NAVIGATORS and any(
            name.endswith(f'/{stock}{STATUS}') for name in (*topics, *self._status_topics())
        )
        if server and stock and not is_wrapper:
            server.set_stock_name(stock)
            if stock in nav2.NAVIGATORS:
                self._logged.pop(action.rpartition('/')[0], None)

    def _status_topics(self) -> Iterator[str]:
        return (server.source for server in self._servers.values())

    def _navigators(self) -> dict[str, GoalServer]:
        """Return Nav2's navigator in each namespace, or else a server that may be it, renamed."""
        found: dict[str, GoalServer] = {}
        for server in self._servers.values():
            goal = server.goal('', 0.0, None)
            is_untyped = server.source.endswith(STATUS) and goal.action not in self._feedback_types
            if goal.role in nav2.NAVIGATORS:
                found[goal.namespace] = server
            elif is_untyped and goal.navigates and not goal.has_waypoints:
                found.setdefault(goal.namespace, server)
        return found

    def _home_of(self, namespace: str) -> str:
        """Return the namespace of a logger's topics. Remapping them leaves its name as it was."""
        homes = [] if namespace else list(self._navigators())
        return homes[0] if len(homes) == 1 else namespace

    def _logged_server(self, namespace: str, topic: str) -> LoggedServer | None:
        """Return what follows bt_navigator by its log, unless its status is being read."""
        if server := self._navigators().get(namespace):
            if server.goal('', 0.0, None).role not in nav2.NAVIGATORS:
                server.set_stock_name(nav2.NAVIGATORS[0])
            return None
        if namespace not in self._logged and len(self._logged) < _MAX_SERVERS:
            self._logged[namespace] = LoggedServer(
                f'{namespace}/{nav2.NAVIGATORS[0]}', topic, self._begin, self._end
            )
        return self._logged.get(namespace)

    def _subject_of(self, action: str) -> str:
        """Return what the settings call an action: by its name, or else by the first pattern."""
        fitting = (subject for name, subject in self._subjects.items() if matches(action, name[1:]))
        return self._subjects.get(action) or next(fitting, '')

    def _on_change(self, goal: ActionGoal) -> None:
        if entry := self._ended.get(goal.id):
            self._to_revise.add(entry)

    def _on_episode(self, episode: PendingEpisode) -> None:
        if 'stuck' in (episode.fields.get('labels') or ()):
            for goal in self.running():
                if goal.navigates:
                    goal.stalls = [*goal.stalls[1 - _MAX_STALLS :], episode]

    def _revise(self) -> None:
        for entry in self._to_revise:
            entry.revise()
        self._to_revise = {entry for entry in self._to_revise if entry.is_waiting}

    def _running(self) -> Iterator[ActionGoal]:
        servers = (*self._servers.values(), *self._logged.values())
        return (goal for server in servers for goal in server.running.values())

    def _current(self) -> list[ActionGoal]:
        return [*self._running(), *self._just_ended]

    def _begin(self, goal: ActionGoal) -> None:
        context = self.context
        if server := self._servers.get(goal.action):
            server.feedback_type = self._feedback_types.get(goal.action, '')
        if goal.start is not None:
            goal.start_pose = context.poses.pose(goal.start)
            goal.start_place = context.place_at(goal.start_pose) if goal.start_pose else ''
            goal.geo = context.poses.geo(goal.start)
        goal.subject = self._subject_of(goal.action)
        early_id, _, feedback = self._early_feedback.pop(goal.action, ('', 0.0, None))
        goal.feedback = feedback if early_id == goal.id else None
        self._navigations.begin(goal)

    def _end(self, goal: ActionGoal) -> None:
        context = self.context
        goal.subject = self._subject_of(goal.action)
        if goal.end is not None:
            goal.end_pose = context.poses.pose(goal.end)
            goal.end_place = context.place_at(goal.end_pose) if goal.end_pose else ''
            goal.geo = context.poses.geo(goal.end)
            if goal.role not in nav2.STEPS:
                self._just_ended.append(goal)
        self._navigations.end(goal, lambda: self._store(goal))

    def _store(self, goal: ActionGoal) -> None:
        if is_complete(known := self.context.pending.stored_goal(goal.id)):
            return
        entry = self._ended[goal.id] = GoalEpisode(goal, self.context, known)
        self._to_revise.add(entry)
        if goal.outcome == 'failed':
            entry.absorb(goal.stalls)
        if len(self._ended) > _MAX_ENDED:
            del self._ended[next(iter(self._ended))]
        if goal.outcome and goal.source.endswith(STATUS):
            self._awaiting_result.append(goal)

    def _read_feedback(self, topic: str, message: Any) -> None:
        action, name = topic.removesuffix(FEEDBACK), uuid_text(message.goal_id)
        server = self._servers.get(action)
        if server and (goal := server.running.get(name)):
            goal.feedback = message.feedback
        elif entry := self._ended.get(name):
            if self.context.now - (entry.goal.end or 0) <= _LATE_FEEDBACK:
                entry.goal.feedback = message.feedback
                self._to_revise.add(entry)
        else:
            now, before = self.context.now, self._early_feedback.get(action)
            since = before[1] if before and before[0] == name else now
            self._early_feedback[action] = name, since, message.feedback
            # A later file of a split recording lacks the status of the goal that was under way.
            is_silent = server and not (server.has_status or server.running)
            if server and is_silent and now - since >= _STATUS_WITHIN:
                server.begin(name, since, None)

    def _read_goal_pose(self, topic: str, message: Any) -> None:
        is_of_move_base = hasattr(message, 'goal')
        self._navigations.add_goal_pose(message.goal.target_pose if is_of_move_base else message)

    def _read_plan(self, topic: str, message: Any) -> None:
        # move_base's global planner publishes on <namespace>/move_base/<its name>/plan.
        namespace = topic.removesuffix('/plan').partition('/move_base/')[0]
        self._navigations.add_plan(namespace, message)

    def _read_log(self, topic: str, message: Any, level: int) -> bool:
        """Read a log line. Return whether it tells of a goal."""
        context = self.context
        owner = nav2.server_of(message.name)
        line = owner and nav2.read_line(owner[1], level, message.msg.strip())
        if not (owner and line) or context.neighbours.why_foreign_log(topic, message.name):
            return False
        namespace = self._home_of(owner[0])
        stamp = seconds(getattr(message, 'header', message).stamp)
        # In a simulation the log keeps the wall clock, whose pace against ours is unsteady.
        is_ours = -MAX_STAMP_AHEAD <= context.now - stamp <= _MAX_LOG_DELAY
        time = min(stamp, context.now) if is_ours else context.now
        if line.kind == 'recovery' and f'{namespace}/{line.words}' in self._servers:
            return True  # Its status tells of it.
        if line.kind in ('begin', 'end') and (logged := self._logged_server(namespace, topic)):
            logged.read(line, time, stamp)
        return self._navigations.add_line(namespace, owner[1], line, time)
