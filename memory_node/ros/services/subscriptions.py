"""Standing queries as services, and their notifications as topics."""

import math
import time
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from memory_node import msg
from memory_node.errors import UnavailableError
from memory_node.memory import engine_of
from memory_node.ros.component import ActiveNode, NodeComponent, diagnostic_status
from memory_node.ros.conversions import messages
from memory_node.ros.conversions.calls import NOTIFICATION_QOS, SUBSCRIPTION_SERVICES, query_of
from memory_node.ros.services.server import BoundedExecutor, Job, ServiceServer
from memory_node.subscriptions.registry import SubscriptionRegistry

_RESEND = 2.0
_SENDING_PER_TICK = 0.003


@dataclass
class _Topic:
    publisher: Any
    listeners: int = 0
    sent: float = -math.inf


class SubscriptionServer(NodeComponent):
    """Each subscription has one notification under way, so a slow subscriber is never flooded."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._open: tuple[SubscriptionRegistry, ActiveNode, BoundedExecutor] | None = None
        self._topics: dict[str, _Topic] = {}
        for name, service_type in SUBSCRIPTION_SERVICES.items():
            services.offer(name, service_type, getattr(self, f'_{name}'))

    def start(self, active: ActiveNode) -> None:
        """Read the standing queries, and find what they have missed."""
        registry = SubscriptionRegistry(engine_of(active.memory))
        self._open = registry, active, BoundedExecutor('saving of subscriptions', 1, 64)
        if registry.problem:
            self.node.get_logger().warning(registry.problem)
        for name in self._topics.keys() - registry.mailboxes.keys():
            self._withdraw(name)
        for name in registry.mailboxes:
            self._advertise(name)

    def tick(self, active: ActiveNode) -> None:
        """Match the new episodes, and send what is due. The longest wait goes first."""
        registry, now = self._registry(), time.monotonic()
        registry.update(now)
        due = []
        for name, topic in self._topics.items():
            mailbox = registry.mailboxes[name]
            listeners = topic.publisher.get_subscription_count() if mailbox.has_news else 0
            if listeners > topic.listeners:
                topic.sent = -math.inf
            topic.listeners = listeners
            if listeners and (mailbox.batch is None or now - topic.sent >= _RESEND):
                due.append(name)
        started = time.monotonic()
        for name in sorted(due, key=lambda name: self._topics[name].sent):
            self._send(name)
            if time.monotonic() - started > _SENDING_PER_TICK:
                break

    def stop(self) -> None:
        """Save how far each subscriber has come."""
        if self._open:
            (registry, _, executor), self._open = self._open, None
            executor.close()
            registry.close()

    def status(self) -> DiagnosticStatus | None:
        """List the subscriptions, and warn of those with losses that they have not been told of."""
        registry = self._open[0] if self._open else None
        if registry is None or not (registry.mailboxes or registry.problem):
            return None
        values = {
            name: f'waiting {len(mailbox.waiting)}, missed {mailbox.missed}, '
            f'listeners {self._topics[name].publisher.get_subscription_count()}'
            for name, mailbox in registry.mailboxes.items()
        }
        losing = ', '.join(name for name, mailbox in registry.mailboxes.items() if mailbox.missed)
        warning = registry.problem or (losing and f'matches were lost before delivery to {losing}')
        return diagnostic_status(
            self.node,
            'subscriptions',
            DiagnosticStatus.WARN if warning else DiagnosticStatus.OK,
            warning or f'{len(values)} subscriptions',
            values,
        )

    def _subscribe(self, request: Any, response: Any) -> Job:
        self._registry().check_scope(request.name, request.scope)
        mailbox = self._registry().subscribe(
            request.name, query_of(request), needs_acknowledgement=request.needs_acknowledgement
        )
        response.topic = self._advertise(request.name).publisher.topic_name
        response.version, response.waiting = mailbox.version, len(mailbox.waiting)
        return self._commit()

    def _acknowledge(self, request: Any, response: Any) -> Job:
        registry = self._registry()
        delivered = registry.acknowledge(request.name, request.receipt)
        mailbox = registry.mailbox(request.name)
        response.version, response.waiting = mailbox.version, len(mailbox.waiting)
        # The next goes at once, so that catching up is not paced by the tick.
        return None, lambda: self._send(request.name) if delivered else None

    def _unsubscribe(self, request: Any, response: Any) -> Job:
        self._registry().check_scope(request.name, request.scope)
        self._registry().unsubscribe(request.name)
        self._withdraw(request.name)
        return self._commit()

    def _registry(self) -> SubscriptionRegistry:
        if self._open is None:
            raise UnavailableError(
                'there are no subscriptions while the store is degraded or being indexed'
            )
        return self._open[0]

    def _commit(self) -> Job:
        assert self._open is not None
        _, active, executor = self._open
        return executor, engine_of(active.memory).writer.commit

    def _advertise(self, name: str) -> _Topic:
        if name not in self._topics:
            publisher = self.node.create_publisher(
                msg.Notification, f'~/notifications/{name}', NOTIFICATION_QOS
            )
            self._topics[name] = _Topic(publisher)
        return self._topics[name]

    def _withdraw(self, name: str) -> None:
        self.node.destroy_publisher(self._topics.pop(name).publisher)

    def _send(self, name: str) -> None:
        registry, topic = self._registry(), self._topics[name]
        if not (offered := registry.peek(name)):
            return
        (receipt, news), mailbox = offered, registry.mailbox(name)
        message = msg.Notification(
            name=name,
            version=mailbox.version,
            receipt=receipt,
            episodes=[messages.episode_message(episode) for episode in news.episodes],
            missed=news.missed,
            complete=news.complete,
            waiting=news.waiting,
        )
        message.header.stamp = self.node.get_clock().now().to_msg()
        topic.publisher.publish(message)
        topic.sent = time.monotonic()
        if not mailbox.needs_acknowledgement:
            registry.acknowledge(name, receipt)
