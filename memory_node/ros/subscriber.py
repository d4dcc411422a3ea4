"""A Python planner's end of a subscription."""

import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from memory_node import msg, srv, validation
from memory_node.errors import InvalidInputError, MemoryNodeError, NotFoundError, UnavailableError
from memory_node.query import Scope, StandingQuery, check_name
from memory_node.results import Notification
from memory_node.ros import messages
from memory_node.ros.connection import Connection, Pending
from memory_node.ros.deferred import NOTIFICATION_QOS
from memory_node.ros.requests.subscribe import subscribe_request

_CHECK_PERIOD = 2.0
_IDS_KEPT = 10_000


def subscribe(
    connection: Connection, timeout: float, scope: Scope, name: str, query: StandingQuery
) -> Pending['AsyncSubscription']:
    """Have the node keep a query, and listen for its matches."""
    request = subscribe_request(name, replace(query, namespaces=scope.reading(query.namespaces)))
    request.scope = list(scope.readable)
    listen = partial(AsyncSubscription, connection, timeout, name)
    return connection.call('subscribe', request, listen, timeout)


def unsubscribe(connection: Connection, timeout: float, scope: Scope, name: str) -> Pending[None]:
    """Have the node remove a query."""
    request = srv.Unsubscribe.Request(name=check_name(name), scope=list(scope.readable))
    return connection.call('unsubscribe', request, lambda _: None, timeout)


@dataclass
class _Wait:
    until: float | None
    result: Pending[Notification | None] = field(default_factory=Pending)


class AsyncSubscription:
    """Notifications one at a time, each of which stays with the node until it is acknowledged.

    It outlasts restarts of the node. All its state belongs to the connection's thread.
    """

    def __init__(self, connection: Connection, timeout: float, name: str, response: Any) -> None:
        self.name = name
        self._connection = connection
        self._timeout = timeout
        self._version = response.version
        self._latest: Any = None  # The message that has come, and is not handed over yet
        self._handed: Any = None  # The one that is handed over, and not acknowledged yet
        self._done = 0  # The last receipt that was acknowledged
        self._told: deque[str] = deque(maxlen=_IDS_KEPT)
        self._wait: _Wait | None = None
        self._ended: Exception | None = None
        self._next_check = time.monotonic() + _CHECK_PERIOD
        self._leave = connection.listen(
            msg.Notification, response.topic, NOTIFICATION_QOS, self._take, self._review, self._end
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
        """Say now that the last notification is dealt with."""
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
                self._finish_last().add_done_callback(pass_on)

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
            _give(wait, self._ended)
        elif self._wait and not self._wait.result.cancelled():
            _give(wait, InvalidInputError('another receive still waits on this subscription'))
        else:
            self._wait = wait
            if self._handed is not None:
                self._finish_last()
            self._review()

    def _take(self, message: Any) -> None:
        if self._ended:
            return
        if message.version != self._version:
            self._ask(0)  # It is a leftover, or meant for whoever has replaced the query.
        elif message.receipt == self._done:
            self._ask(message.receipt)  # The acknowledgement was lost, or is on its way.
        elif self._handed is None or message.receipt != self._handed.receipt:
            self._latest = message
            self._review()

    def _review(self) -> None:
        wait, now = self._wait, time.monotonic()
        if wait is None:
            return
        if self._latest is not None:
            self._hand_over(wait)
        elif wait.until is not None and now >= wait.until:
            self._wait = None
            _give(wait, None)
        if now >= self._next_check:  # Silence must not hide that the query is gone.
            self._next_check = now + _CHECK_PERIOD
            self._ask(0)

    def _hand_over(self, wait: _Wait) -> None:
        message = self._latest
        told = set(self._told)  # A node that was killed repeats what it had not saved.
        episodes = [messages.episode_of(one) for one in message.episodes if one.id not in told]
        if not episodes and message.complete:
            self._latest, self._handed = None, message
            self._finish_last()
            return
        self._wait = None
        if _give(wait, Notification(episodes, message.missed, message.complete, message.waiting)):
            self._latest, self._handed = None, message
            self._told.extend(episode.id for episode in episodes)

    def _finish_last(self) -> Pending[None]:
        self._done, self._handed = self._handed.receipt, None
        return self._ask(self._done)

    def _ask(self, receipt: int) -> Pending[None]:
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
                _give(wait, error)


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


def _give(wait: _Wait, outcome: Notification | Exception | None) -> bool:
    """End a wait. Returns False if its caller had cancelled it."""
    if not wait.result.set_running_or_notify_cancel():
        return False
    if isinstance(outcome, Exception):
        wait.result.set_exception(outcome)
    else:
        wait.result.set_result(outcome)
    return True
