"""What other nodes publish."""

from contextlib import suppress
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node


class Graph:
    """The topics that another node publishes, hidden ones included.

    Attributes:
        types: Each such topic's type.
        unpublished: The topics that only have subscribers.
    """

    def __init__(self, node: Node) -> None:
        self.types: dict[str, str] = {}
        self.unpublished: set[str] = set()
        self._node = node
        self._name = node.get_name(), node.get_namespace()
        self._listed: dict[str, list[str]] = {}
        self._counts: dict[str, int] = {}

    def look(self, *, thoroughly: bool) -> set[str]:
        """Return the topics whose publishers have changed.

        Unless `thoroughly`, a topic that had a publisher is taken to have it still.
        """
        before, self._listed = self._listed, dict(self._node.get_topic_names_and_types())
        changed = before.keys() - self._listed.keys()
        for topic in changed:
            self._counts.pop(topic, None)
            self.types.pop(topic, None)
        for topic, names in self._listed.items():
            retyped = names != before.get(topic)
            if thoroughly or retyped or topic not in self.types:
                count = self._count(topic)
                if retyped or count != self._counts[topic]:
                    self._counts[topic] = count
                    self._identify(topic)
                    changed.add(topic)
        if changed:
            self.unpublished = {topic for topic, count in self._counts.items() if not count}
        return changed

    def publishers(self, topic: str) -> list[Any]:
        """Return the endpoints that publish a topic."""
        return list(self._node.get_publishers_info_by_topic(topic))

    def _count(self, topic: str) -> int:
        with suppress(InvalidTopicNameException):  # A bare DDS program may use any name.
            return int(self._node.count_publishers(topic))
        return 0

    def _identify(self, topic: str) -> None:
        """Go by a publisher's type, since a subscriber may expect another."""
        publishers = self.publishers(topic) if self._counts[topic] else []
        kinds = {p.topic_type for p in publishers if (p.node_name, p.node_namespace) != self._name}
        if not kinds:
            self.types.pop(topic, None)
        elif self.types.get(topic) not in kinds:
            self.types[topic] = min(kinds)
