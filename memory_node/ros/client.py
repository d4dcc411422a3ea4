"""Python clients of a running node. They take `Memory`'s arguments and raise its errors.

Neither needs `rclpy.init()` or a spinning node. Their calls are declared in `memory_node.calls`.
"""

import copy
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from memory_node import msg, srv, validation
from memory_node.calls import BlockingCalls, Call, Calls, Pending
from memory_node.errors import InvalidInputError, MemoryNodeError, NotFoundError, UnavailableError
from memory_node.query import Names, Scope, StandingQuery, check_name
from memory_node.results import Notification
from memory_node.ros.connection import NodeConnection
from memory_node.ros.conversions import messages
from memory_node.ros.conversions.calls import (
    NOTIFICATION_QOS,
    read_response,
    subscribe_request,
    write_request,
)

__all__ = ['AsyncMemoryClient', 'AsyncSubscription', 'MemoryClient', 'Notification', 'Subscription']

_Self = TypeVar('_Self', bound='_Client')
_CHECK_PERIOD = 2.0
_IDS_KEPT = 10_000


class _Client(Calls):
    def __init__(
        self, node: str = '/memory_node', *, timeout: float = 30.0, domain_id: int | None = None
    ) -> None:
        self._timeout = validation.number('timeout', timeout, 0)
        self._connection = NodeConnection(validation.word('node', node).rstrip('/'), domain_id)
        self._scope = Scope()

    def close(self) -> None:
        """Leave ROS. Closing a scoped client does nothing."""
        if not self._scope.own:
            self._connection.close()

    def scoped(self: _Self, ns: str, read: Names = None) -> _Self:
        """Return this client for a caller that writes to `ns`, and reads it and `read` only."""
        narrower = copy.copy(self)
        narrower._scope = self._scope.narrowed(ns, read)  # noqa: SLF001
        return narrower

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _invoke(self, call: Call, arguments: dict[str, Any]) -> Any:
        request = write_request(call, arguments, self._scope)
        extra = None if call.long_running else 0.0
        if 'timeout' in arguments:  # The node itself waits this long, and then replies.
            extra = validation.number('timeout', arguments['timeout'], 0)
        return self._connection.call(
            call.via or call.name, request, partial(read_response, call), self._timeout, extra
        )

    def _subscribe(self, name: str, query: StandingQuery) -> Pending['AsyncSubscription']:
        query = replace(query, namespaces=self._scope.reading(query.namespaces))
        request = subscribe_request(name, query)
        request.scope = list(self._scope.readable)
        listen = partial(AsyncSubscription, self._connection, self._timeout, name)
        return self._connection.call('subscribe', request, listen, self._timeout)

    def _unsubscribe(self, name: str) -> Pending[None]:
        request = srv.Unsubscribe.Request(name=check_name(name), scope=list(self._scope.readable))
        return self._connection.call('unsubscribe', request, lambda _: None, self._timeout)


class AsyncMemoryClient(_Client):
    """Each call returns at once with a `concurrent.futures.Future`, which can also be awaited.

    A call fails with `UnavailableError` if the node is not there within `timeout` seconds, and
    with `TimedOutError` if it is there but does not reply. For `ask` and `reminders`, `here` is by
    default where the node knows the robot to be.
    """

    def subscribe(self, /, name: str, text: str = '', **query: Any) -> Pending['AsyncSubscription']:
        """Keep a standing query under a name, and hear of its new matches and of those missed.

        `query` takes `kinds`, `namespaces`, `min_importance`, `near` and `radius`.
        """
        return self._subscribe(name, StandingQuery.of(text, **query))

    def unsubscribe(self, name: str) -> Pending[None]:
        """Remove a standing query, with all that waits for it."""
        return self._unsubscribe(name)


class MemoryClient(_Client, BlockingCalls):
    """The calls of `AsyncMemoryClient`, each waiting for its result."""

    def subscribe(self, /, name: str, text: str = '', **query: Any) -> 'Subscription':
        """See `AsyncMemoryClient.subscribe`."""
        return Subscription(self._subscribe(name, StandingQuery.of(text, **query)).result())

    def unsubscribe(self, name: str) -> None:
        """See `AsyncMemoryClient.unsubscribe`."""
        self._unsubscribe(name).result()

    def _invoke(self, call: Call, arguments: dict[str, Any]) -> Any:
        return super()._invoke(call, arguments).result()


@dataclass
class _Wait:
    until: float | None
    result: Pending[Notification | None] = field(default_factory=Pending)


class AsyncSubscription:
    """Notifications one at a time, each of which stays with the node until it is acknowledged.

    It outlasts restarts of the node. All its state belongs to the connection's thread.
    """

    def __init__(
        self, connection: NodeConnection, timeout: float, name: str, response: Any
    ) -> None:
        self.name = name
        self._connection = connection
        self._timeout = timeout
        self._version = response.version
        self._latest: Any = None  # The message that has come, and is not handed over yet
        self._handed: Any = None  # The one that is handed over, and not acknowledged yet
        self._done = 0  # The last receipt that was acknowledged
        self._delivered: deque[str] = deque(maxlen=_IDS_KEPT)
        self._wait: _Wait | None = None
        self._ended: Exception | None = None
        self._next_check = time.monotonic() + _CHECK_PERIOD
        self._leave = connection.listen(
            msg.Notification, response.topic, NOTIFICATION_QOS, self._take, self._poll, self._end
        )

    def receive(self, timeout: float | None = None) -> Pending[Notification | None]:
        """Acknowledge the last notification, and wait for the next: None after `timeout` seconds.

        Raises:
            NotFoundError: Someone has removed or replaced the query.
            UnavailableError: This subscription, or its client, is closed.
        """
        waiting = None if timeout is None else validation.number('timeout', timeout, 0)
        wait = _Wait(None if waiting is None else time.monotonic() + waiting)
        self._connection.soon(partial(self._begin, wait))
        return wait.result

    def acknowledge(self) -> Pending[None]:
        """Acknowledge the last notification now, without waiting for the next."""
        result: Pending[None] = Pending()
        result.set_running_or_notify_cancel()

        def pass_on(reply: Any) -> None:
            error = reply.exception()
            result.set_exception(error) if error else result.set_result(None)

        def send() -> None:
            if self._ended:
                result.set_exception(self._ended)
            elif self._handed is None:
                result.set_result(None)
            else:
                self._acknowledge_last().add_done_callback(pass_on)

        self._connection.soon(send)
        return result

    def close(self) -> None:
        """Stop listening. The node keeps the query, and all that is not acknowledged."""
        with suppress(UnavailableError):
            self._connection.soon(lambda: self._end(UnavailableError('the subscription is closed')))

    async def __aiter__(self) -> AsyncIterator[Notification]:
        while notification := await self.receive():
            yield notification

    def _begin(self, wait: _Wait) -> None:
        if self._ended:
            _finish(wait, self._ended)
        elif self._wait and not self._wait.result.cancelled():
            _finish(wait, InvalidInputError('another receive still waits on this subscription'))
        else:
            self._wait = wait
            if self._handed is not None:
                self._acknowledge_last()
            self._poll()

    def _take(self, message: Any) -> None:
        if self._ended:
            return
        if message.version != self._version:
            self._send_receipt(0)  # It is a leftover, or meant for whoever has replaced the query.
        elif message.receipt == self._done:
            self._send_receipt(message.receipt)  # The acknowledgement was lost, or is on its way.
        elif self._handed is None or message.receipt != self._handed.receipt:
            self._latest = message
            self._poll()

    def _poll(self) -> None:
        wait, now = self._wait, time.monotonic()
        if wait is None:
            return
        if self._latest is not None:
            self._hand_over(wait)
        elif wait.until is not None and now >= wait.until:
            self._wait = None
            _finish(wait, None)
        if now >= self._next_check:  # Silence must not hide that the query is gone.
            self._next_check = now + _CHECK_PERIOD
            self._send_receipt(0)

    def _hand_over(self, wait: _Wait) -> None:
        message = self._latest
        delivered = set(self._delivered)  # A node that was killed repeats what it had not saved.
        episodes = [messages.episode_of(one) for one in message.episodes if one.id not in delivered]
        if not episodes and message.complete:
            self._latest, self._handed = None, message
            self._acknowledge_last()
            return
        self._wait = None
        if _finish(wait, Notification(episodes, message.missed, message.complete, message.waiting)):
            self._latest, self._handed = None, message
            self._delivered.extend(episode.id for episode in episodes)

    def _acknowledge_last(self) -> Pending[None]:
        self._done, self._handed = self._handed.receipt, None
        return self._send_receipt(self._done)

    def _send_receipt(self, receipt: int) -> Pending[None]:
        request = srv.Acknowledge.Request(name=self.name, receipt=receipt)
        try:
            reply = self._connection.call('acknowledge', request, self._check, self._timeout)
        except UnavailableError as error:
            reply = Pending()
            reply.set_exception(error)
        reply.add_done_callback(self._end_if_gone)
        return reply

    def _check(self, response: Any) -> None:
        if response.version != self._version:
            raise NotFoundError(f'the subscription {self.name!r} was replaced by another query')

    def _end_if_gone(self, reply: Any) -> None:
        if isinstance(error := reply.exception(), NotFoundError):
            self._end(error)

    def _end(self, error: Exception) -> None:
        if self._ended is None:
            self._ended = error
            self._leave()
            wait, self._wait = self._wait, None
            if wait:
                _finish(wait, error)


class Subscription:
    """An `AsyncSubscription` whose calls wait. Iterating gives notifications without end.

    Leaving its `with` block acknowledges the last one, unless by an exception.
    """

    def __init__(self, subscription: AsyncSubscription) -> None:
        self.name = subscription.name
        self._subscription = subscription

    def receive(self, timeout: float | None = None) -> Notification | None:
        """See `AsyncSubscription.receive`."""
        pending = self._subscription.receive(timeout)
        try:
            return pending.result()
        finally:
            pending.cancel()  # After Ctrl-C, nobody is there to take what comes.

    def acknowledge(self) -> None:
        """See `AsyncSubscription.acknowledge`."""
        self._subscription.acknowledge().result()

    def close(self) -> None:
        """See `AsyncSubscription.close`."""
        self._subscription.close()

    def __iter__(self) -> Iterator[Notification]:
        while notification := self.receive():
            yield notification

    def __enter__(self) -> 'Subscription':
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                with suppress(MemoryNodeError):  # At worst it is sent again.
                    self.acknowledge()
        finally:
            self.close()


def _finish(wait: _Wait, outcome: Notification | Exception | None) -> bool:
    """End a wait. Returns False if its caller had cancelled it."""
    if not wait.result.set_running_or_notify_cancel():
        return False
    if isinstance(outcome, Exception):
        wait.result.set_exception(outcome)
    else:
        wait.result.set_result(outcome)
    return True
