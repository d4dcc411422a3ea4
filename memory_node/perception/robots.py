"""Which topics, log lines and diagnostics belong to other robots in the ROS domain."""

import re
import time
from collections.abc import Iterable, Mapping

HARDWARE_TYPES = ('nav_msgs/', 'sensor_msgs/', 'tf2_msgs/', 'px4_msgs/')
ROBOT_TYPES = ('nav_msgs/msg/Odometry', 'tf2_msgs/', 'px4_msgs/')
_SHARED_TOPICS = ('/rosout', '/diagnostics')
_SERIAL_SUFFIX = re.compile(r'\d+|_[a-z]$')

_UNKNOWN = '_NODE_NAMESPACE_UNKNOWN_'  # What ROS says until it has discovered a publisher's node
_DISCOVERY_TIME = 5.0  # A publisher that is unknown for longer may have no node.
ANOTHER_ROBOT = 'of another robot'
_DOUBTFUL = 'may be of another robot'


def foreign_topics(types: Mapping[str, str], namespace: str) -> dict[str, str]:
    """Return the topics of other robots, each with that robot's namespace if it has one.

    A sibling of our namespace is a robot's if it is named like ours, as /robot2 is like /robot1.
    Any other may be just a driver's, as /zed is, unless our own namespace has hardware topics.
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
        has_hardware = any(type_name.startswith(HARDWARE_TYPES) for type_name in ours.values())
        for head, theirs in groups.items():
            prefix = f'{parent}/{head}' if head else parent
            alike = bool(head) and _are_alike(head, part)
            whole = alike or (has_hardware and bool(head) and _is_robot(theirs, ours))
            for name in theirs:
                topic = f'{prefix}/{name}'
                # A robot without a namespace is known only by topics that ours has too.
                in_ours = topic[len(parent) + 1 :] in ours
                twin = has_hardware and in_ours and topic not in _SHARED_TOPICS
                if whole or twin:
                    found[topic] = prefix if whole else ''
        parent = f'{parent}/{part}'
    return found


def are_siblings(theirs: str, ours: str) -> bool:
    """Tell whether two namespaces are those of two robots, by their names alone."""
    return bool(_sibling_namespace(theirs, ours))


def _sibling_namespace(theirs: str, ours: str) -> str:
    """Return the start of a namespace if that is another robot's by its name alone, else ''."""
    prefix = ''
    for their_part, our_part in zip(theirs.split('/')[1:], ours.split('/')[1:], strict=False):
        prefix = f'{prefix}/{their_part}'
        if their_part != our_part:
            return prefix if their_part and our_part and _are_alike(their_part, our_part) else ''
    return ''


def _are_alike(one: str, other: str) -> bool:
    return _SERIAL_SUFFIX.sub('', one) == _SERIAL_SUFFIX.sub('', other)


def _is_robot(theirs: Mapping[str, str], ours: Mapping[str, str]) -> bool:
    return any(
        kind.startswith(ROBOT_TYPES) or (name in ours and kind.startswith(HARDWARE_TYPES))
        for name, kind in theirs.items()
    )


class Neighbours:
    """Attributes topics, frames, log lines and diagnostics to this robot or another.

    Attributes:
        namespace: That of the robot that is followed.
        own_names: What that robot is called in the names of topics and frames.
    """

    def __init__(self) -> None:
        self.namespace = '/'
        self.own_names: frozenset[str] = frozenset()
        self._robots: set[str] = set()
        self._their_topics: set[str] = set()
        self._publishers: dict[str, set[tuple[str, str]]] = {}
        self._discovering_until: dict[str, float] = {}
        self._senders: dict[str, tuple[set[str], set[str]]] = {}

    def update(self, namespace: str, foreign: dict[str, str]) -> None:
        """Set our namespace, and the topics that `foreign_topics` has found."""
        if namespace != self.namespace:
            self.own_names = frozenset()
        self.namespace, self._their_topics = namespace, set(foreign)
        self._robots = set(foreign.values()) - {''}
        self._senders.clear()

    def robot_of(self, topic: str) -> str:
        """Return the other robot that a topic is of, or ''."""
        return self._robot_at(topic.rpartition('/')[0]) if topic in self._their_topics else ''

    def is_our_prefix(self, prefix: str) -> bool:
        """Tell whether the prefix of a frame, such as `robot1/`, is this robot's namespace."""
        return bool(prefix) and f'/{prefix[:-1]}/' in f'{self.namespace}/'

    def is_foreign_prefix(self, prefix: str) -> bool:
        """Tell whether the prefix of a frame is another robot's namespace."""
        return bool(prefix and self._robot_at(f'/{prefix[:-1]}'))

    def hear_from(self, topic: str, nodes: Iterable[tuple[str, str]]) -> None:
        """Record the namespace and name of each node that publishes diagnostics on a topic.

        A node that has gone is kept, since its last messages may be still unread.
        """
        before = self._publishers.get(topic, set())
        now = {node for node in before if node[0] != _UNKNOWN} | set(nodes)
        if now != before:
            self._publishers[topic] = now
            self._senders.pop(topic, None)
            is_unknown = any(namespace == _UNKNOWN for namespace, _ in now)
            self._discovering_until[topic] = time.monotonic() + _DISCOVERY_TIME if is_unknown else 0

    def why_foreign_log(self, topic: str, logger: str) -> str | None:
        """Return why a logger is not this robot's, if it is not."""
        if topic in self._their_topics:  # It is read only because the user named it.
            return None
        path = '/' + logger.strip('/').replace('.', '/')
        return ANOTHER_ROBOT if self._robot_at(path.rpartition('/')[0]) else None

    def why_foreign_status(self, topic: str, name: str, hardware_id: str) -> str | None:
        """Return why a diagnostic status cannot be taken for this robot's, if it cannot.

        A message does not say who sent it. But a status's name usually begins with that of its
        node, and the name or the hardware id may begin with the namespace.
        """
        if (self.namespace == '/' and not self._robots) or topic in self._their_topics:
            return None
        node = name.partition(':')[0].strip()
        if self._robot_at('/' + node.strip('/').rpartition('/')[0]):
            return ANOTHER_ROBOT
        if any(_begins_with(robot, name, hardware_id) for robot in self._robots):
            return ANOTHER_ROBOT
        ours, theirs = self._senders_on(topic)
        if not theirs and time.monotonic() < self._discovering_until.get(topic, 0):
            return _DOUBTFUL  # The publisher may prove to be the first of another robot.
        if not theirs or (node in ours and node not in theirs and '' not in theirs):
            return None
        if _begins_with(self._our_robot(topic), name, hardware_id):
            return None
        return ANOTHER_ROBOT if node in theirs and node not in ours else _DOUBTFUL

    def _robot_at(self, namespace: str) -> str:
        """Return the other robot that a namespace is in, or ''."""
        known = (robot for robot in self._robots if f'{namespace}/'.startswith(f'{robot}/'))
        return next(known, '') or _sibling_namespace(namespace, self.namespace)

    def _our_robot(self, topic: str) -> str:
        """Return our namespace, down to where it parts from those of the other robots."""
        others = self._robots | {self._robot_at(space) for space, _ in self._publishers[topic]}
        depth = max(robot.count('/') for robot in others)
        return '/'.join(self.namespace.split('/')[: depth + 1])

    def _senders_on(self, topic: str) -> tuple[set[str], set[str]]:
        """Return the names of our nodes and of other robots'; '' for one not yet discovered."""
        if topic not in self._senders:
            ours, theirs = self._senders[topic] = set(), set()
            for namespace, name in self._publishers.get(topic, ()):
                if namespace == _UNKNOWN:
                    theirs.update([''] if self._robots else [])
                elif name != 'memory_node':  # Its statuses are known by their hardware id.
                    (theirs if self._robot_at(namespace) else ours).add(name)
        return self._senders[topic]


def _begins_with(namespace: str, *texts: str) -> bool:
    start = namespace.strip('/')
    return any(
        text.lstrip('/').startswith(start)
        and not re.match(r'[^\W_]', text.lstrip('/')[len(start) :])
        for text in texts
    )
