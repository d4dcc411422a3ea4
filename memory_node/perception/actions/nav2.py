"""Habits of Nav2's servers, which their status alone would give a wrong picture of."""

from collections.abc import Collection

from memory_node.perception.actions.goal import Goal

_STEPS = {'compute_path_to_pose', 'compute_path_through_poses', 'smooth_path', 'follow_path'}
_ACTIONS = _STEPS | {
    'navigate_to_pose',
    'navigate_through_poses',
    'follow_waypoints',
    'follow_gps_waypoints',
    'dock_robot',
    'undock_robot',
}
_HANDOVER = 1.0


def was_preempted(goal: Goal, others: Collection[Goal], feedback_type: str) -> bool:
    """Tell whether a goal was aborted only to make way for one that has just been accepted.

    A retry is accepted after the abort, not before. Other servers may run goals side by side.
    """
    is_nav2 = goal.name in _ACTIONS or feedback_type.startswith('nav2_msgs/')
    if not is_nav2 or goal.outcome != 'failed' or goal.end is None:
        return False
    return any(new.stamp > goal.stamp and goal.end - new.noticed <= _HANDOVER for new in others)


def is_routine_step(goal: Goal) -> bool:
    """Tell whether it is of those that a navigation sends every second, and did not fail."""
    return goal.name in _STEPS and goal.outcome != 'failed'
