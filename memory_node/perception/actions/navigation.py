"""Gives each navigation what other topics say of it: its destination, steps and recoveries."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from memory_node.episode import NAVIGATION
from memory_node.geometry import Pose
from memory_node.perception.actions import nav2
from memory_node.perception.actions.goal import ActionGoal
from memory_node.perception.localization.transforms import sample_of
from memory_node.perception.sense import PerceptionContext
from memory_node.steps import RECOVERY, Step
from memory_node.text import wording
from memory_node.transform import Transform

_DISORDER = 0.25  # Two topics need not arrive in the order that they were sent.
_STAMP_SLACK = 0.05
_GOAL_POSE_BEFORE = 2.0
_BEGINS_WITHIN = 5.0  # From a goal's acceptance to the line that names its destination
_AFTERMATH = 1.0
_ROUNDING = 0.01
_SAME_POINT = 0.6  # A planner may stop short of the goal by its tolerance.
_ARRIVED = 1.5
_MAX_WAITING = 64
_MAX_MISSED = 100


class _Clue(NamedTuple):
    """Something that one goal `fits`. It waits until `expires` for that goal's status to come."""

    fits: Callable[[ActionGoal], bool]
    give: Callable[[ActionGoal], object]
    expires: float
    otherwise: Callable[[], None] | None


class Navigations:
    """Nav2 says nothing of which goal a line, a plan or a step is for, so they go by time.

    Args:
        goals: Returns the goals that are running or have just ended.
        on_change: Called with a goal that has learnt something.
    """

    def __init__(
        self,
        context: PerceptionContext,
        goals: Callable[[], Iterable[ActionGoal]],
        on_change: Callable[[ActionGoal], None],
    ) -> None:
        self._context, self._goals, self._on_change = context, goals, on_change
        self._waiting: deque[_Clue] = deque()

    def begin(self, goal: ActionGoal) -> None:
        """Find what a new goal is part of, and give it what came before its status did."""
        if goal.role in nav2.STEPS or goal.role in nav2.RECOVERIES:
            goal.parent = self._newest(lambda one: _contains(one, goal))
        elif goal.role in nav2.NAVIGATORS:
            if dock := self._around(goal, lambda one: one.role in nav2.DOCKING):
                goal.parent = dock
            elif tour := self._around(goal, lambda one: one.has_waypoints):
                tour.steps.legs += 1
        if goal.role in nav2.RECOVERIES:
            goal.as_recovery = self._step(goal.stamp, RECOVERY, nav2.RECOVERIES[goal.role])
            self._add_recovery(goal.namespace, goal.as_recovery)
        for clue in [clue for clue in self._waiting if clue.fits(goal)]:
            self._waiting.remove(clue)
            self._give(clue, goal)

    def end(self, goal: ActionGoal, store: Callable[[], None]) -> None:
        """Count a goal in the one that it was a step of, or else call `store`."""
        self.settle(goal)
        if goal.role in nav2.STEPS or goal.role in nav2.RECOVERIES:
            self._end_step(goal, store)
        elif (dock := goal.parent) and goal.outcome:
            dock.steps.ended[goal.role, goal.outcome] += 1
            if goal.outcome == 'failed' and goal.cause:
                trouble = self._step(self._context.now, NAVIGATION, goal.cause, 'failed')
                dock.steps.add_trouble(trouble, nav2.STATED)
            for step in goal.steps.timeline:
                dock.steps.add(step)
            self._on_change(dock)
        else:
            tour = self._around(goal, lambda one: one.has_waypoints and one.steps.legs > 0)
            if tour and goal.outcome == 'failed' and len(tour.steps.missed_places) < _MAX_MISSED:
                tour.steps.missed_places.append(goal.destination() or 'an unknown place')
                self._on_change(tour)
            store()

    def expire(self, now: float) -> None:
        """Give up on the clues that no goal has come for."""
        while self._waiting and (
            self._waiting[0].expires <= now or len(self._waiting) > _MAX_WAITING
        ):
            if otherwise := self._waiting.popleft().otherwise:
                otherwise()

    def add_goal_pose(self, stamped: Any) -> None:
        """Take a pose that was published for the next navigation. Each serves once."""
        pose, now = self.pose_of(stamped), self._context.now
        self._offer(
            lambda goal: _awaits(goal, 'goal', now - _DISORDER, now + _GOAL_POSE_BEFORE),
            lambda goal: goal.destinations.update(goal=pose),
            wait=_GOAL_POSE_BEFORE,
        )

    def add_plan(self, namespace: str, path: Any) -> None:
        """Take the end of a plan for the destination of the navigation that is running."""
        goal = self._newest(lambda one: _is_navigating(one, namespace, self._context.now))
        if goal and len(path.poses):
            last = path.poses[-1]
            goal.destinations['plan'] = self.pose_of(last, path.header.frame_id)
            self.settle(goal)

    def add_line(self, namespace: str, server: str, line: nav2.Line, time: float) -> bool:
        """Take a server's log line. Return whether a goal has taken it."""
        point = self._logged_point(line, time)
        if line.kind == 'begin' and point:
            # Another server's goal may have sent this one, so the name must fit too.
            return self._offer(
                lambda goal: (
                    (goal.namespace, goal.role) == (namespace, line.words)
                    and _awaits(goal, 'log', time - _BEGINS_WITHIN, time + _DISORDER)
                ),
                lambda goal: _set_logged_destination(goal, point),
            )
        if line.kind == 'recovery':
            words = nav2.RECOVERIES.get(line.words, line.words.replace('_', ' '))
            return self._add_recovery(namespace, self._step(time, RECOVERY, words))

        def fits(goal: ActionGoal) -> bool:
            # The lines that sum a goal up come as it ends, or just after.
            after = _AFTERMATH if line.kind in ('end', 'noise', 'missed') else _STAMP_SLACK
            is_served = _is_served_by(goal, server) and goal.namespace == namespace
            is_other = line.kind == 'end' and goal.stamp > time - _STAMP_SLACK and not goal.end
            return is_served and _spans(goal, time, after) and not is_other

        def give(goal: ActionGoal) -> None:
            if line.kind == 'trouble':
                part = server.removesuffix('_server').replace('_', ' ')
                goal.steps.add_trouble(self._step(time, part, line.words, 'failed'), line.rank)
            elif line.kind == 'missed' and len(goal.steps.missed) < _MAX_MISSED:
                goal.steps.missed.add(int(line.words))
            elif line.kind == 'dock':
                goal.place = line.words
                goal.destinations |= {'log': point} if point else {}
            elif line.error and not goal.error:
                goal.add_error(line.error)

        return self._offer(fits, give)

    def add_missed(self, goal: ActionGoal, missed: dict[int, Any]) -> None:
        """Take the waypoints that a result says were missed."""
        goal.steps.missed |= missed.keys()
        if poses := [self.pose_of(stamped) for stamped in missed.values() if stamped]:
            place_at = self._context.place_at
            goal.steps.missed_places = [place_at(at) or wording.coordinates(at) for at in poses]

    def settle(self, goal: ActionGoal) -> None:
        """Decide where a goal was going, from all that has been said and from where it ended."""
        given, logged, planned = (goal.destinations.get(who) for who in ('goal', 'log', 'plan'))
        arrived = goal.end_pose if goal.outcome == 'succeeded' else None
        if logged:  # The log says which goal, but not which way to face.
            if _gap(given, logged) <= _ROUNDING:
                logged = given
            elif planned and _gap(planned, logged) <= _SAME_POINT:
                logged = replace(logged, orientation=planned.orientation)
        # Humble logs a goal in whatever frame it came in, and any client may ask for a plan.
        said = [at for at in (logged, given, planned) if at]
        likely = [at for at in said if not _ARRIVED < _gap(at, arrived) < math.inf]
        goal.target = next(iter(likely), given)
        if goal.role in nav2.DOCKING:
            self._settle_dock(goal)
        elif goal.navigates:
            at = goal.target or arrived
            goal.place = self._context.place_at(at) if at else ''

    def pose_of(self, stamped: Any, frame: str = '') -> Pose:
        """Return a PoseStamped, in the robot's own map if tf can put it there."""
        context, given = self._context, stamped.pose
        transform = Transform.from_floats(sample_of(given.position, given.orientation))
        pose = transform.pose(stamped.header.frame_id or frame or context.config.map_frame)
        if pose.frame == context.config.map_frame:
            return pose
        return context.poses.locate(pose.frame, transform.position, context.now) or pose

    def _settle_dock(self, goal: ActionGoal) -> None:
        """A dock's id says little of where it is, so it is told by where the robot was."""
        has_come = not goal.steps.ended[nav2.NAVIGATORS[0], 'failed'] and goal.outcome != 'canceled'
        here = goal.start_pose if goal.role == 'undock_robot' else has_come and goal.end_pose
        staging = None if here else goal.destinations.get('staging')
        goal.target = goal.destinations.get('log') or staging
        if at := goal.target or here:
            goal.place = self._context.place_at(at) or goal.place

    def _logged_point(self, line: nav2.Line, time: float) -> Pose | None:
        """Nav2 logs in its global frame, which without a map is the robot's odometry."""
        if not line.point:
            return None
        here = self._context.poses.pose(time)
        if here and (not line.origin or math.dist(line.origin, (here.x, here.y)) <= _ARRIVED):
            return Pose(*line.point, frame=here.frame, map_id=here.map_id)
        return Pose(*line.point, frame=self._context.config.map_frame)

    def _step(self, time: float, part: str, words: str, outcome: str = '') -> Step:
        return Step(time, time, part, words, outcome, self._context.poses.pose(time))

    def _add_recovery(self, namespace: str, recovery: Step) -> bool:
        return self._offer(
            lambda goal: _is_navigating(goal, namespace, recovery.since),
            lambda goal: goal.steps.add(recovery),
        )

    def _end_step(self, step: ActionGoal, store: Callable[[], None]) -> None:
        def give(goal: ActionGoal) -> None:
            step.parent = goal
            if step.outcome and not step.preempted:  # Each new plan replaces a `follow_path`.
                goal.steps.ended[step.role, step.outcome] += 1
            if step.outcome == 'failed' and step.role in nav2.STEPS:
                trouble = self._step(self._context.now, step.role, nav2.STEPS[step.role])
                goal.steps.add_trouble(trouble, nav2.VAGUE)
            if step.as_recovery and step.end:
                step.as_recovery.until, step.as_recovery.outcome = step.end, step.outcome

        if step.subject:
            store()
            self._offer(lambda goal: _contains(goal, step), give)
        elif step.end is not None:  # One from before the node began was most likely a step.
            self._offer(lambda goal: _contains(goal, step), give, otherwise=store)

    def _offer(
        self,
        fits: Callable[[ActionGoal], bool],
        give: Callable[[ActionGoal], object],
        *,
        wait: float = 2 * _DISORDER,
        otherwise: Callable[[], None] | None = None,
    ) -> bool:
        clue = _Clue(fits, give, self._context.now + wait, otherwise)
        if goal := self._newest(fits):
            self._give(clue, goal)
        else:
            self._waiting.append(clue)
            self.expire(self._context.now)
        return goal is not None

    def _give(self, clue: _Clue, goal: ActionGoal) -> None:
        clue.give(goal)
        self.settle(goal)
        self._on_change(goal)

    def _newest(self, fits: Callable[[ActionGoal], bool]) -> ActionGoal | None:
        return max(filter(fits, self._goals()), key=lambda goal: goal.stamp, default=None)

    def _around(self, goal: ActionGoal, fits: Callable[[ActionGoal], bool]) -> ActionGoal | None:
        return self._newest(
            lambda one: (
                one is not goal
                and one.namespace == goal.namespace
                and fits(one)
                and _spans(one, goal.stamp)
            )
        )


def _spans(goal: ActionGoal, time: float, after: float = _STAMP_SLACK) -> bool:
    has_begun = goal.start is None or goal.start - _STAMP_SLACK <= time
    is_over = bool(goal.outcome or goal.abandoned)
    return has_begun and (not is_over or (goal.end is not None and time <= goal.end + after))


def _is_navigating(goal: ActionGoal, namespace: str, time: float) -> bool:
    is_one = goal.navigates and not goal.has_waypoints
    return is_one and goal.namespace == namespace and _spans(goal, time)


def _contains(goal: ActionGoal, step: ActionGoal) -> bool:
    # After a preemption, the older goal's `follow_path` carries on for the newer.
    times = [time for time in (step.start, step.end) if time] or [step.noticed]
    return any(_is_navigating(goal, step.namespace, time) for time in times)


def _awaits(goal: ActionGoal, who: str, since: float, until: float) -> bool:
    is_new = goal.start is not None and since <= goal.start <= until
    return is_new and goal.navigates and not goal.has_waypoints and who not in goal.destinations


def _is_served_by(goal: ActionGoal, server: str) -> bool:
    if server == 'docking_server':
        return goal.role in nav2.DOCKING
    if server == 'waypoint_follower':
        return goal.has_waypoints
    return goal.navigates and not goal.has_waypoints


def _set_logged_destination(goal: ActionGoal, point: Pose) -> None:
    goal.destinations['log'] = point
    if goal.parent:
        goal.parent.destinations['staging'] = point


def _gap(one: Pose | None, other: Pose | None) -> float:
    """Return the metres over the ground between two poses; infinity if that is not known."""
    if not (one and other) or one.frame != other.frame:
        return math.inf
    return math.hypot(one.x - other.x, one.y - other.y)
