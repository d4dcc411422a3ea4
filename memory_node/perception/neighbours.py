"""Whose line it is, on the log and diagnostics topics that several robots share."""

import re
from collections.abc import Iterable

from memory_node.perception import robots

_UNKNOWN = '_NODE_NAMESPACE_UNKNOWN_'  # What ROS says until it has discovered a publisher's node
_ANOTHER = 'of another robot'
_DOUBTFUL = 'may be of another robot'


class Neighbours:
    """The other robots in the domain. A node without a namespace has none."""

    def __init__(self) -> None:
        self.namespace = '/'
        self._robots: set[str] = set()
        self._their_topics: set[str] = set()
        self._publishers: dict[str, set[tuple[str, str]]] = {}
        self._senders: dict[str, tuple[set[str], set[str]]] = {}

    def meet(self, namespace: str, foreign: dict[str, str]) -> None:
        """Take note of our namespace, and of what `robots.of_others` has found."""
        self.namespace, self._their_topics = namespace, set(foreign)
        self._robots = set(foreign.values()) - {''}
        self._senders.clear()

    def hear_from(self, topic: str, nodes: Iterable[tuple[str, str]]) -> None:
        """Take note of the namespace and name of each node that publishes diagnostics on a topic.

        One that has gone is not forgotten, since its last messages may be still unread.
        """
        before = self._publishers.get(topic, set())
        now = {node for node in before if node[0] != _UNKNOWN} | set(nodes)
        if now != before:
            self._publishers[topic] = now
            self._senders.pop(topic, None)

    def disown_log(self, topic: str, logger: str) -> str | None:
        """Return why a logger is not this robot's, if it is not."""
        if topic in self._their_topics:  # It is read only because the user named it.
            return None
        path = '/' + logger.strip('/').replace('.', '/')
        return _ANOTHER if self._robot_at(path.rpartition('/')[0]) else None

    def disown_status(self, topic: str, name: str, hardware_id: str) -> str | None:
        """Return why a diagnostic status cannot be taken for this robot's, if it cannot.

        A message does not say who sent it. But a status's name usually begins with that of its
        node, and the name or the hardware id may begin with the namespace.
        """
        if self.namespace == '/' or topic in self._their_topics:
            return None
        node = name.partition(':')[0].strip()
        if self._robot_at('/' + node.strip('/').rpartition('/')[0]):
            return _ANOTHER
        if any(_begins_with(robot, name, hardware_id) for robot in self._robots):
            return _ANOTHER
        ours, theirs = self._senders_on(topic)
        if not theirs or (node in ours and node not in theirs and '' not in theirs):
            return None
        if _begins_with(self._our_robot(topic), name, hardware_id):
            return None
        return _ANOTHER if node in theirs and node not in ours else _DOUBTFUL

    def _robot_at(self, namespace: str) -> str:
        """Return the other robot that a namespace is in, or ''."""
        known = (robot for robot in self._robots if f'{namespace}/'.startswith(f'{robot}/'))
        return next(known, '') or robots.namesake(namespace, self.namespace)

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
