"""The interface of the node's parts, other than the topic listener and the calls' services."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from memory_node.memory import Memory
from memory_node.perception import Perception
from memory_node.ros.services.handlers import CallHandlers
from memory_node.ros.services.server import ServiceServer

LATCHED = QoSProfile(
    depth=1, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL
)


@dataclass(frozen=True)
class ActiveNode:
    """What the node has while it is active."""

    memory: Memory
    perception: Perception
    handlers: CallHandlers


class NodeComponent:
    """Lives as long as the node. All its methods run on the executor's thread, so each is quick."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        self.node = node

    def start(self, active: ActiveNode) -> None:
        """Called when the node is activated."""

    def tick(self, active: ActiveNode) -> None:
        """Called ten times a second while the node is active."""

    def stop(self) -> None:
        """Called before the memory is closed, even if `start` was not."""

    def status(self) -> DiagnosticStatus | None:
        """Return its part of /diagnostics."""
        return None


def diagnostic_status(
    node: Node, part: str, level: Any, message: str, values: Mapping[str, Any]
) -> DiagnosticStatus:
    """Return the /diagnostics status of one part of the node."""
    return DiagnosticStatus(
        level=level,
        name=f'{node.get_name()}: {part}',
        message=message,
        hardware_id='memory_node',
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )
