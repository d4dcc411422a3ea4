"""Which topics are listened to."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from memory_node.perception.cameras import CameraReader
from memory_node.perception.notes import NoteReader
from memory_node.perception.poses import PoseReader
from memory_node.perception.scene import Reader

READERS: dict[str, type[Reader]] = {
    'sensor_msgs/msg/Image': CameraReader,
    'sensor_msgs/msg/CompressedImage': CameraReader,
    'nav_msgs/msg/Odometry': PoseReader,
    'geometry_msgs/msg/PoseStamped': PoseReader,
    'geometry_msgs/msg/PoseWithCovarianceStamped': PoseReader,
    'std_msgs/msg/String': NoteReader,
}
_AUTO = 'auto'
_NOT_THE_ROBOT = re.compile(
    r'goal|target|setpoint|initial|waypoint|command|cmd|desired|staging|dock|clicked|lookahead'
    r'|tag|marker|aruco|object|detect|grasp|effector|home|origin'
)
_NOT_A_NOTE = re.compile(r'description|urdf|_selector$')


def reason_against(topic: str, type_name: str, wanted: Sequence[str]) -> str:
    """Return why a topic is not listened to, or ''. One that is named is taken on trust."""
    named = any(
        fnmatchcase(_absolute(topic), _absolute(p)) for p in wanted if p != _AUTO and p[0] != '!'
    )
    excluded = any(fnmatchcase(_absolute(topic), _absolute(p[1:])) for p in wanted if p[0] == '!')
    if excluded or not (named or _AUTO in wanted):
        return 'not in topics'
    reader = READERS.get(type_name)
    if reader is None:
        return f'no use for {type_name}'
    if not named and reader is PoseReader and _NOT_THE_ROBOT.search(topic.lower()):
        return "not the robot's own pose"
    if not named and reader is NoteReader and _NOT_A_NOTE.search(topic.lower()):
        return 'configuration, not a note'
    return ''


def _absolute(pattern: str) -> str:
    return pattern if pattern.startswith(('/', '*')) else f'/{pattern}'
