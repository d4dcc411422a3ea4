"""What Nav2 and move_base are known to send: their servers, error codes and log lines.

A goal's request and its result are on no topic, so in a bag the log is all that tells where a goal
was going and why it failed. The lines are those of Nav2 from Foxy on, and of move_base.
"""

import re
from typing import NamedTuple

PLANNING, FOLLOWING = 'planning failed', 'path following failed'
# The servers that a navigation calls, and what can be said of one that aborts without a word
STEPS = {
    'compute_path_to_pose': PLANNING,
    'compute_path_through_poses': PLANNING,
    'compute_route': PLANNING,
    'compute_and_track_route': PLANNING,
    'smooth_path': 'path smoothing failed',
    'follow_path': FOLLOWING,
}
RECOVERIES = {
    'spin': 'spin',
    'backup': 'back up',
    'wait': 'wait',
    'drive_on_heading': 'drive on heading',
    'assisted_teleop': 'assisted teleop',
}
NAVIGATORS = ('navigate_to_pose', 'navigate_through_poses')
DOCKING = ('dock_robot', 'undock_robot')
ACTIONS = {*STEPS, *NAVIGATORS, *DOCKING, 'follow_waypoints', 'follow_gps_waypoints', 'move_base'}
_FEEDBACK_TYPE = re.compile(r'(?:nav2|opennav_docking)_msgs/action/(\w+)_FeedbackMessage')
_BY_TYPE = {name.replace('_', ''): name for name in (*ACTIONS, *RECOVERIES)}

# How well a trouble explains a failure: a step aborted, something else erred, a step said why
VAGUE, INCIDENTAL, STATED = range(3)

# A navigation's result has the code of the step that failed, and its own type has no name for it.
_PLANNER_ERRORS = (
    'INVALID_PLANNER TF_ERROR START_OUTSIDE_MAP GOAL_OUTSIDE_MAP START_OCCUPIED GOAL_OCCUPIED '
    'PLANNER_TIMEOUT NO_VALID_PATH NO_VIAPOINTS_GIVEN'
)
_ERRORS_FROM = {
    101: 'INVALID_CONTROLLER TF_ERROR INVALID_PATH PATIENCE_EXCEEDED FAILED_TO_MAKE_PROGRESS '
    'NO_VALID_CONTROL CONTROLLER_TIMED_OUT TIMEOUT',
    201: _PLANNER_ERRORS,
    301: _PLANNER_ERRORS,
    401: 'TF_ERROR NO_VALID_GRAPH INDETERMINANT_NODES_ON_GRAPH TIMEOUT NO_VALID_ROUTE '
    'OPERATION_FAILED INVALID_EDGE_SCORER_USE',
    501: 'INVALID_SMOOTHER TIMEOUT SMOOTHED_PATH_IN_COLLISION FAILED_TO_SMOOTH_PATH INVALID_PATH',
    701: 'TIMEOUT TF_ERROR COLLISION_AHEAD',
    711: 'TIMEOUT TF_ERROR INVALID_INPUT COLLISION_AHEAD',
    721: 'TIMEOUT TF_ERROR COLLISION_AHEAD INVALID_INPUT',
    9001: 'FAILED_TO_LOAD_BEHAVIOR_TREE TF_ERROR TIMEOUT',
    9101: 'FAILED_TO_LOAD_BEHAVIOR_TREE TF_ERROR TIMEOUT',
}
_ERROR_NAMES = {
    str(code): name
    for first, names in _ERRORS_FROM.items()
    for code, name in enumerate(names.split(), first)
}
# Each planner and controller has its own words for the same error. The first that fits counts.
_CAUSES = tuple(
    (re.compile(pattern, re.IGNORECASE), words)
    for pattern, words in (
        (r'start.*(outside bounds|off the global)', 'start outside map'),
        (r'goal.*(outside bounds|off the global)', 'goal outside map'),
        (r'start occupied|start.* in lethal', 'start occupied'),
        (r'goal occupied|goal.* in lethal', 'goal occupied'),
        (r'exceeded maximum iterations', 'planner timeout'),
        (r'create plan|valid (path|plan)|generate path|empty path|get a plan', 'no valid path'),
        (r'failed to make progress', 'failed to make progress'),
        (r'patience exceeded', 'patience exceeded'),
        (r'collision ahead', 'collision ahead'),
        (r'legal trajectory|valid (control|trajector)|optimizer fail', 'no valid control'),
        (r'oscillating', 'oscillating'),
        (r'path is empty|zero length|0 poses', 'invalid path'),
        (r'transform|obtain robot pose|get start pose|pose is not available', 'tf error'),
    )
)

_SERVER = re.compile(
    r'((?:[^.]+\.)*?)(bt_navigator|(?:planner|controller|behavior|recoveries|smoother|route|docking)_server'
    r'|waypoint_follower|(?:global|local)_costmap|move_base)'
)
_XY = r'\((-?\d+\.\d+), (-?\d+\.\d+)\)'
_BEGIN = re.compile(rf'Begin navigating from current location (?:{_XY} |(through).* )?to {_XY}')
_END = re.compile(
    r"(?:Goal|Navigation) (succeeded|failed|canceled)(?: error_code:(\d+) error_msg:'(.*)')?", re.S
)
_DOCK = re.compile(rf'Attempting to dock robot at (?:position {_XY}|(.+))\.')
_MISSED = re.compile(r'Failed to (?:process|execute task at) waypoint (\d+)')
_RUNNING = re.compile(r'(?:Running|Attempting) (\w+)$')
_CLEARING = re.compile(r'Received request to clear|Clearing .*costmap')
_PLAN_FAILED = re.compile(r'failed to (plan|create plan|generate a valid)', re.IGNORECASE)
_QUOTED = re.compile(r'"(.+)"\s*$', re.S)
_NUMBER = re.compile(r'-?\d+\.\d+')
_BEHAVIORS = ('behavior_server', 'recoveries_server')
_HALTING = 'in node halt'  # The tree stopped waiting for a step that it canceled.
_WARNING, _ERROR = 30, 40
_MAX_WORDS = 120


class Line(NamedTuple):
    """What a log line says of a goal.

    Attributes:
        kind: `begin`, `end`, `dock`, `missed`, `recovery`, `trouble`, or `noise` for an error that
            adds nothing to the goal's outcome.
        words: The action, the outcome, the dock, the waypoint's index, the recovery or the trouble.
        point: Where the goal is going.
        origin: Where Nav2 had the robot.
    """

    kind: str
    words: str = ''
    rank: int = STATED
    point: tuple[float, float] | None = None
    origin: tuple[float, float] | None = None
    error: dict[str, str] | None = None


def stock_name(feedback_type: str) -> str:
    """Return what Nav2 calls the action that has a type of feedback, or ''."""
    found = _FEEDBACK_TYPE.fullmatch(feedback_type)
    return _BY_TYPE.get(found[1].lower(), '') if found else ''


def server_of(logger: str) -> tuple[str, str] | None:
    """Return the namespace and the name of the server that a logger belongs to, if it is one's."""
    found = _SERVER.match(logger.strip('/').replace('/', '.'))
    return (f'/{found[1]}'.replace('.', '/').rstrip('/'), found[2]) if found else None


def read_line(server: str, level: int, text: str) -> Line | None:
    """Return what a server's line says, if anything. `level` is as in ROS 2."""
    if begin := _BEGIN.match(text):
        origin = (float(begin[1]), float(begin[2])) if begin[1] else None
        point = float(begin[4]), float(begin[5])
        return Line('begin', NAVIGATORS[bool(begin[3])], point=point, origin=origin)
    if server == 'bt_navigator' and (end := _END.match(text)):
        error = {'error_code': (end[2] or '').lstrip('0'), 'error_msg': end[3]}
        return Line('end', end[1], error={name: value for name, value in error.items() if value})
    if dock := _DOCK.match(text):
        at = None if dock[3] else (float(dock[1]), float(dock[2]))
        return Line('dock', dock[3] or '', point=at)
    if missed := _MISSED.match(text):
        return Line('missed', missed[1])
    if server in _BEHAVIORS and (running := _RUNNING.match(text)):
        return Line('recovery', running[1])
    if _CLEARING.match(text):
        return Line('recovery', 'clear costmap')
    if text.startswith('Rotate recovery behavior started'):
        return Line('recovery', 'rotate')
    if server.endswith('costmap'):  # Its errors are about sensors, whatever the goal.
        return None
    if _HALTING in text or text.startswith('Failed to dock, all retries'):
        return Line('noise')
    if level >= _ERROR or (level >= _WARNING and _PLAN_FAILED.search(text)):
        return _trouble(server, text)
    return None


def with_error_name(error: dict[str, str]) -> dict[str, str]:
    """Add the name that Nav2 has for an error's code, or for its message."""
    name = _ERROR_NAMES.get(error.get('error_code', ''), '')
    name = error.get('error_name') or name or _known_cause(error.get('error_msg', ''))
    return error | {'error_name': name.upper().replace(' ', '_')} if name else error


def _trouble(server: str, text: str) -> Line:
    quoted = _QUOTED.search(text)
    text = quoted[1] if quoted else text
    known = '' if server == 'docking_server' else _known_cause(text)
    words = known or ' '.join(_NUMBER.sub('#', text).split()).rstrip('.!')[:_MAX_WORDS]
    # A recovery that fails is not why it was needed. move_base logs all through one name.
    is_incidental = server in _BEHAVIORS or (server == 'move_base' and not known)
    return Line('trouble', words, INCIDENTAL if is_incidental else STATED)


def _known_cause(text: str) -> str:
    return next((words for pattern, words in _CAUSES if pattern.search(text)), '')
