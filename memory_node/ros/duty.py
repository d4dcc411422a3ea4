"""What the node does beside recording topics and answering for the memory."""

from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from memory_node.memory import Memory
from memory_node.perception import Perception
from memory_node.ros.handlers import Handlers
from memory_node.ros.services import Services

LATCHED = QoSProfile(
    depth=1, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL
)


@dataclass(frozen=True)
class Active:
    """What the node has while it is active."""

    memory: Memory
    perception: Perception
    handlers: Handlers


class Duty:
    """Lives as long as the node. All its methods run on the executor's thread, so each is quick."""

    def __init__(self, node: Node, services: Services) -> None:
        self.node = node
        self.services = services

    def start(self, active: Active) -> None:
        """Begin, as the node is activated."""

    def tick(self, active: Active) -> None:
        """Go on. Called ten times a second while the node is active."""

    def stop(self) -> None:
        """End, before the memory is closed. It may be called when it has not begun."""

    def status(self) -> DiagnosticStatus | None:
        """Return its part of /diagnostics."""
        return None
