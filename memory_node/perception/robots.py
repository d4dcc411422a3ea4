"""Which topics are another robot's, as seen from a node in a namespace."""

import re
from collections.abc import Mapping

_OF_A_MACHINE = ('nav_msgs/', 'sensor_msgs/', 'tf2_msgs/', 'px4_msgs/')
_OF_A_ROBOT = ('nav_msgs/msg/Odometry', 'tf2_msgs/', 'px4_msgs/')
_SHARED = ('/rosout', '/diagnostics')
_SERIAL = re.compile(r'\d+|_[a-z]$')


def of_others(types: Mapping[str, str], namespace: str) -> dict[str, str]:
    """Return the topics of other robots, each with that robot's namespace if it has one.

    A namespace beside ours is a robot's if it is named like ours, as /robot2 is like /robot1.
    Otherwise it may be a mere driver's, as /zed is, unless ours holds a robot of its own.
    """
    found: dict[str, str] = {}
    parent = ''
    for part in filter(None, namespace.split('/')):
        groups: dict[str, dict[str, str]] = {}
        for topic, type_name in types.items():
            if topic.startswith(f'{parent}/'):
                head, slash, rest = topic[len(parent) + 1 :].partition('/')
                groups.setdefault(head if slash else '', {})[rest or head] = type_name
        ours = groups.pop(part, {})
        inhabited = any(type_name.startswith(_OF_A_MACHINE) for type_name in ours.values())
        for head, theirs in groups.items():
            prefix = f'{parent}/{head}' if head else parent
            alike = bool(head) and _are_alike(head, part)
            whole = alike or (inhabited and bool(head) and _is_robot(theirs, ours))
            for name in theirs:
                topic = f'{prefix}/{name}'
                # A robot without a namespace shows only by having what ours has too.
                twin = inhabited and topic[len(parent) + 1 :] in ours and topic not in _SHARED
                if whole or twin:
                    found[topic] = prefix if whole else ''
        parent = f'{parent}/{part}'
    return found


def namesake(theirs: str, ours: str) -> str:
    """Return the start of a namespace if that is another robot's by its name alone, else ''."""
    prefix = ''
    for their_part, our_part in zip(theirs.split('/')[1:], ours.split('/')[1:], strict=False):
        prefix = f'{prefix}/{their_part}'
        if their_part != our_part:
            return prefix if their_part and our_part and _are_alike(their_part, our_part) else ''
    return ''


def _are_alike(one: str, other: str) -> bool:
    return _SERIAL.sub('', one) == _SERIAL.sub('', other)


def _is_robot(theirs: Mapping[str, str], ours: Mapping[str, str]) -> bool:
    return any(
        kind.startswith(_OF_A_ROBOT) or (name in ours and kind.startswith(_OF_A_MACHINE))
        for name, kind in theirs.items()
    )
