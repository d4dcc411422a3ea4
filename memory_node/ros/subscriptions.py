"""Standing queries as services, and their notifications as topics."""

import math
import time
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from memory_node import msg, srv
from memory_node.errors import UnavailableError
from memory_node.memory import engine_of
from memory_node.ros import diagnostics, messages
from memory_node.ros.deferred import NOTIFICATION_QOS
from memory_node.ros.duty import Active, Duty
from memory_node.ros.handlers import Plan
from memory_node.ros.lanes import Lane
from memory_node.ros.requests.subscribe import query_of
from memory_node.ros.services import Services
from memory_node.subscriptions.registry import SubscriptionRegistry

TYPES = {'subscribe': srv.Subscribe, 'acknowledge': srv.Acknowledge, 'unsubscribe': srv.Unsubscribe}
_RESEND = 2.0
_SENDING_PER_TICK = 0.003


@dataclass
class _Outlet:
    publisher: Any
    listeners: int = 0
    sent: float = -math.inf


class Subscriptions(Duty):
    """Each subscription has one notification under way, so a slow subscriber is never flooded."""

    def __init__(self, node: Node, services: Services) -> None:
        super().__init__(node, services)
        self._open: tuple[SubscriptionRegistry, Active, Lane] | None = None
        self._outlets: dict[str, _Outlet] = {}
        for name, service_type in TYPES.items():
            services.offer(name, service_type, getattr(self, f'_{name}'))

    def start(self, active: Active) -> None:
        """Read the standing queries, and find what they have missed."""
        book = SubscriptionRegistry(engine_of(active.memory))
        self._open = book, active, Lane('saving of subscriptions', 1, 64)
        if book.problem:
            self.node.get_logger().warning(book.problem)
        for name in self._outlets.keys() - book.mailboxes.keys():
            self._withdraw(name)
        for name in book.mailboxes:
            self._advertise(name)

    def tick(self, active: Active) -> None:
        """Test what has arrived, and send what is due. Whoever has waited longest goes first."""
        book, now = self._book(), time.monotonic()
        book.update(now)
        due = []
        for name, outlet in self._outlets.items():
            mailbox = book.mailboxes[name]
            listeners = outlet.publisher.get_subscription_count() if mailbox.has_news else 0
            if listeners > outlet.listeners:
                outlet.sent = -math.inf
            outlet.listeners = listeners
            if listeners and (mailbox.batch is None or now - outlet.sent >= _RESEND):
                due.append(name)
        started = time.monotonic()
        for name in sorted(due, key=lambda name: self._outlets[name].sent):
            self._send(name)
            if time.monotonic() - started > _SENDING_PER_TICK:
                break

    def stop(self) -> None:
        """Save how far each subscriber has come."""
        if self._open:
            (book, _, lane), self._open = self._open, None
            lane.close()
            book.close()

    def status(self) -> DiagnosticStatus | None:
        """List the subscriptions, and warn of those with losses that they have not been told of."""
        book = self._open[0] if self._open else None
        if book is None or not (book.mailboxes or book.problem):
            return None
        values = {
            name: f'waiting {len(mailbox.waiting)}, missed {mailbox.missed}, '
            f'listeners {self._outlets[name].publisher.get_subscription_count()}'
            for name, mailbox in book.mailboxes.items()
        }
        losing = ', '.join(name for name, mailbox in book.mailboxes.items() if mailbox.missed)
        warning = book.problem or (losing and f'matches were lost before delivery to {losing}')
        return diagnostics.status(
            f'{self.node.get_name()}: subscriptions',
            DiagnosticStatus.WARN if warning else DiagnosticStatus.OK,
            warning or f'{len(values)} subscriptions',
            values,
        )

    def _subscribe(self, request: Any, response: Any) -> Plan:
        self._book().check_scope(request.name, request.scope)
        mailbox = self._book().subscribe(
            request.name, query_of(request), needs_acknowledgement=request.needs_acknowledgement
        )
        response.topic = self._advertise(request.name).publisher.topic_name
        response.version, response.waiting = mailbox.version, len(mailbox.waiting)
        return self._commit()

    def _acknowledge(self, request: Any, response: Any) -> Plan:
        book = self._book()
        delivered = book.acknowledge(request.name, request.receipt)
        mailbox = book.mailbox(request.name)
        response.version, response.waiting = mailbox.version, len(mailbox.waiting)
        # The next goes at once, so that catching up is not paced by the tick.
        return None, lambda: self._send(request.name) if delivered else None

    def _unsubscribe(self, request: Any, response: Any) -> Plan:
        self._book().check_scope(request.name, request.scope)
        self._book().unsubscribe(request.name)
        self._withdraw(request.name)
        return self._commit()

    def _book(self) -> SubscriptionRegistry:
        if self._open is None:
            raise UnavailableError('there are no subscriptions while the store is degraded')
        return self._open[0]

    def _commit(self) -> Plan:
        assert self._open is not None
        _, active, lane = self._open
        return lane, engine_of(active.memory).recorder().committer.commit

    def _advertise(self, name: str) -> _Outlet:
        if name not in self._outlets:
            topic = f'~/notifications/{name}'
            publisher = self.node.create_publisher(msg.Notification, topic, NOTIFICATION_QOS)
            self._outlets[name] = _Outlet(publisher)
        return self._outlets[name]

    def _withdraw(self, name: str) -> None:
        self.node.destroy_publisher(self._outlets.pop(name).publisher)

    def _send(self, name: str) -> None:
        book, outlet = self._book(), self._outlets[name]
        if not (offered := book.peek(name)):
            return
        (receipt, news), mailbox = offered, book.mailbox(name)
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
        outlet.publisher.publish(message)
        outlet.sent = time.monotonic()
        if not mailbox.needs_acknowledgement:
            book.acknowledge(name, receipt)
