"""What is worth knowing where the robot is, published whenever it changes."""

import time
from typing import Any

from rclpy.node import Node

from memory_node import msg
from memory_node.geometry import Geo, Pose, distance
from memory_node.memory import engine_of
from memory_node.perception import Actions
from memory_node.ros.component import LATCHED, ActiveNode, NodeComponent
from memory_node.ros.conversions import messages
from memory_node.ros.services.server import ServiceServer

_PERIOD = 0.5
_STALE_AFTER = 10.0  # With nothing new and no motion, a state may still lapse.
_MOVED = 0.25


class ReminderPublisher(NodeComponent):
    """It does no work while the topic has no subscriber."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._publisher = node.create_publisher(msg.Reminders, '~/reminders', LATCHED)
        self._looked = 0.0
        self._here: Pose | Geo | None = None
        self._seen: tuple[int, str] | None = None
        self._said: Any = None

    def tick(self, active: ActiveNode) -> None:
        """Look again if the robot, its goal or its memory has changed."""
        waited = time.monotonic() - self._looked
        if waited < _PERIOD or not self._publisher.get_subscription_count():
            return
        here, doing = active.perception.position(), active.perception.sense(Actions).doing()
        seen = engine_of(active.memory).reader.revision(), doing
        if seen == self._seen and waited < _STALE_AFTER and not has_moved(self._here, here, _MOVED):
            return
        self._looked, self._here, self._seen = time.monotonic(), here, seen
        answer = active.memory.reminders(here, doing=doing)
        if (said := (answer.summary, [hit.episode.id for hit in answer.hits])) != self._said:
            self._said, message = said, msg.Reminders()
            message.header.stamp = self.node.get_clock().now().to_msg()
            messages.write_result(message, answer)
            self._publisher.publish(message)


def has_moved(before: Pose | Geo | None, now: Pose | Geo | None, metres: float) -> bool:
    """Tell whether two positions differ by more than a distance, or cannot be compared."""
    if before is None or now is None:
        return before is not now
    apart = distance(before, now)
    return apart is None or apart > metres
