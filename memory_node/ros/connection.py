"""A client's link to the node: a ROS context, a node and a thread of its own."""

import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import rclpy
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.validate_full_topic_name import validate_full_topic_name

from memory_node import errors
from memory_node.calls import Pending
from memory_node.errors import InvalidInputError, MemoryNodeError, TimedOutError, UnavailableError
from memory_node.ros.conversions.calls import CALL_SERVICES, SERVICE_QOS, SUBSCRIPTION_SERVICES

_Result = TypeVar('_Result')
_ERRORS = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, MemoryNodeError)
}
_POLL = 0.05


@dataclass(eq=False)
class _Request:
    client: Any
    request: Any
    convert: Callable[[Any], Any]
    result: Pending[Any]
    allowed: float
    extra: float | None
    started: float
    sent: Any = None

    def is_late(self, now: float) -> bool:
        if self.sent is None or (self.extra is None and not self.client.service_is_ready()):
            return now - self.started > self.allowed
        return self.extra is not None and now - self.started > self.allowed + self.extra


class _WhileAsked(MutuallyExclusiveCallbackGroup):
    """Leaves out the clients that were never used: the executor is slower for each that it has."""

    def __init__(self) -> None:
        super().__init__()
        self.asked: set[Any] = set()

    def can_execute(self, entity: Any) -> bool:
        return entity in self.asked and bool(super().can_execute(entity))


class NodeConnection:
    """Spins by itself, so a call may be made from any thread, a ROS callback's included."""

    def __init__(self, node_name: str, domain_id: int | None) -> None:
        try:
            expanded = expand_topic_name(f'{node_name}/recall', 'memory_client', '/')
            validate_full_topic_name(expanded, is_service=True)
        except Exception as error:  # rclpy's errors for names have no common base.
            raise InvalidInputError(f'{node_name!r} is not the name of a node') from error
        self._context = Context()
        rclpy.init(
            args=[],
            context=self._context,
            domain_id=domain_id,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self._node = Node(
            f'memory_client_{os.getpid()}_{secrets.token_hex(3)}',
            context=self._context,
            start_parameter_services=False,
            enable_rosout=False,
        )
        self._group = _WhileAsked()
        self._clients: dict[str, Any] = {}
        self._denied: dict[str, str] = {}
        for name, kind in (CALL_SERVICES | SUBSCRIPTION_SERVICES).items():
            service = f'{node_name}/{name}'
            try:
                self._clients[name] = self._node.create_client(
                    kind, service, qos_profile=SERVICE_QOS, callback_group=self._group
                )
            except Exception as error:  # A policy that denies one service leaves the others.
                self._denied[name] = _refusal(service, error)
        self._calls: list[_Request] = []
        self._tasks: deque[Callable[[], None]] = deque()
        self._listeners: dict[Any, tuple[Callable[[], None], Callable[[Exception], None]]] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._node.create_timer(_POLL, self._poll)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)
        self._thread = threading.Thread(target=self._spin, name='memory-client', daemon=True)
        self._thread.start()

    def call(
        self,
        service: str,
        request: Any,
        convert: Callable[[Any], _Result],
        timeout: float,
        extra: float | None = 0.0,
    ) -> Pending[_Result]:
        """Send a request as soon as the service is there.

        The reply may take `extra` seconds more than `timeout`; with None, for as long as the
        service is still there.
        """
        if service in self._denied:
            raise UnavailableError(self._denied[service])
        result: Pending[_Result] = Pending()
        result.set_running_or_notify_cancel()
        client = self._clients[service]
        call = _Request(client, request, convert, result, timeout, extra, time.monotonic())
        with self._lock:
            if self._closed:
                raise UnavailableError('the client is closed')
            self._calls.append(call)
            self._send(call)
        return result

    def soon(self, task: Callable[[], None]) -> None:
        """Run a task on the connection's thread, in the order given."""
        with self._lock:
            if self._closed:
                raise UnavailableError('the client is closed')
            self._tasks.append(task)
            self._executor.create_task(self._run_tasks)

    def listen(
        self,
        kind: Any,
        topic: str,
        qos: Any,
        take: Callable[[Any], None],
        poll: Callable[[], None],
        end: Callable[[Exception], None],
    ) -> Callable[[], None]:
        """Subscribe, and return what unsubscribes. Call both on the connection's thread.

        `take` is given each message, `poll` is called often, and `end` if the connection closes.
        """
        try:
            subscription = self._node.create_subscription(kind, topic, take, qos)
        except Exception as error:
            raise UnavailableError(_refusal(topic, error)) from None
        self._listeners[subscription] = poll, end

        def leave() -> None:
            del self._listeners[subscription]
            self._node.destroy_subscription(subscription)

        return leave

    def close(self) -> None:
        """Fail the calls that still wait, and leave ROS."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        self._executor.wake()
        self._thread.join()
        for _, end in list(self._listeners.values()):
            end(UnavailableError('the client was closed'))
        self._run_tasks()
        for call in self._calls:
            call.result.set_exception(UnavailableError('the client was closed'))
        self._executor.shutdown()
        self._node.destroy_node()
        self._context.try_shutdown()

    def _spin(self) -> None:
        while not self._closed and self._context.ok():
            self._executor.spin_once()
            # A future's own callback would come only after two more turns of the executor.
            with self._lock:
                replied = [call for call in self._calls if call.sent and call.sent.done()]
            for call in replied:
                self._deliver(call)
            if replied:
                time.sleep(0)  # Let the callers go on before the next turn.

    def _run_tasks(self) -> None:
        while self._tasks:
            self._tasks.popleft()()

    def _send(self, call: _Request) -> None:
        if call.sent is None and call.client.service_is_ready():
            call.sent = call.client.call_async(call.request)
            if call.client not in self._group.asked:
                self._group.asked.add(call.client)
                self._executor.wake()

    def _deliver(self, call: _Request) -> None:
        with self._lock:
            if call not in self._calls:
                return
            self._calls.remove(call)
        response = call.sent.result()
        try:
            if response.error_code:
                raise _ERRORS.get(response.error_code, MemoryNodeError)(response.error_msg)
            converted = call.convert(response)
        except MemoryNodeError as error:
            call.result.set_exception(error)
        else:
            call.result.set_result(converted)

    def _poll(self) -> None:
        """Send what waited for its service, and fail what has waited too long."""
        now = time.monotonic()
        with self._lock:
            late = [call for call in self._calls if call.is_late(now)]
            self._calls = [call for call in self._calls if call not in late]
            for call in self._calls:
                self._send(call)
        for call in late:
            name = f'{call.client.srv_name} within {call.allowed:g} s'
            if call.sent is None:
                call.result.set_exception(UnavailableError(f'found no service {name}'))
            else:
                call.client.remove_pending_request(call.sent)
                call.result.set_exception(TimedOutError(f'no reply from {name}'))
        for poll, _ in list(self._listeners.values()):
            poll()


def _refusal(name: str, error: Exception) -> str:
    return f'ROS refused this client the use of {name}, as a security policy may: {error}'
