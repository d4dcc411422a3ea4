"""Offers the services, and sees that every request gets a reply and every error a code."""

import threading
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from rclpy.node import Node

from memory_node.calls import CALLS, Call
from memory_node.errors import MemoryNodeError, UnavailableError
from memory_node.ros.conversions.calls import CALL_SERVICES, SERVICE_QOS


class BoundedExecutor:
    """A few threads with a bounded queue, so that a slow request holds up no fast one."""

    def __init__(self, name: str, threads: int, max_waiting: int) -> None:
        self._name = name
        self._max_waiting = max_waiting
        self._room = threading.BoundedSemaphore(max_waiting)
        self._pool = ThreadPoolExecutor(threads, f'memory-{name}')

    def submit(self, work: Callable[[], None]) -> Future[None]:
        """Queue work.

        Raises:
            UnavailableError: The queue is full.
        """
        if not self._room.acquire(blocking=False):
            raise UnavailableError(
                f'the node is busy: {self._max_waiting} requests already wait for the {self._name}'
            )
        future = self._pool.submit(work)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def close(self) -> None:
        """Finish what is queued."""
        self._pool.shutdown()


# Where a request runs, and the work that fills its response in. With no executor, the work is
# quick and runs at once on the node's own thread.
Job = tuple[BoundedExecutor | None, Callable[[], None]]
_Handler = Callable[[Any, Any], Job]
_Reply = Callable[[Any], None]


class ServiceServer:
    """Offers a service for each declared call, for the node's whole life.

    `handle_call` is set while the node is active. Otherwise every service replies that it is not.
    """

    def __init__(self, node: Node) -> None:
        self.handle_call: Callable[[Call, Any, Any], Job] | None = None
        self.counts: Counter[str] = Counter()
        self._node = node
        self._logger = node.get_logger()
        for name, service_type in CALL_SERVICES.items():
            self.offer(name, service_type, partial(self._handle_call, CALLS[name]))

    def offer(self, name: str, service_type: Any, handle: _Handler) -> None:
        """Serve `~/name` with `handle(request, response)`, which is called only while active.

        rclpy's own way to reply later is a coroutine, which its executor polls without sleeping: a
        whole core for as long as the reply takes. So the executor's call to `send_response`, the
        one place that is given the request's header, starts the work instead of ending it.
        """
        taken: list[Any] = []

        def take(request: Any, response: Any) -> Any:
            taken.append(request)
            return response

        def start(response: Any, header: Any) -> None:
            self._accept(handle, taken.pop(), response, lambda finished: send(finished, header))

        service = self._node.create_service(
            service_type, f'~/{name}', take, qos_profile=SERVICE_QOS
        )
        send, service.send_response = service.send_response, start

    def _handle_call(self, call: Call, request: Any, response: Any) -> Job:
        assert self.handle_call is not None
        return self.handle_call(call, request, response)

    def _accept(self, handle: _Handler, request: Any, response: Any, reply: _Reply) -> None:
        self.counts['requests'] += 1
        try:
            if self.handle_call is None:
                raise UnavailableError('the node is not active; configure and activate it')
            executor, work = handle(request, response)
            if executor is None:
                self._finish(work, response, reply)
            else:
                executor.submit(partial(self._finish, work, response, reply))
        except Exception as error:
            self._send(self._error_response(response, error), reply)

    def _finish(self, work: Callable[[], None], response: Any, reply: _Reply) -> None:
        try:
            work()
        except Exception as error:
            response = self._error_response(response, error)
        self._send(response, reply)

    def _error_response(self, response: Any, error: Exception) -> Any:
        self.counts['requests refused'] += 1
        if isinstance(error, MemoryNodeError):
            return type(response)(error_code=error.code, error_msg=str(error))
        self._logger.error(f'a request failed:\n{traceback.format_exc()}')
        return type(response)(error_code=MemoryNodeError.code, error_msg=repr(error))

    def _send(self, response: Any, reply: _Reply) -> None:
        try:
            reply(response)
        except Exception as error:  # The caller has gone.
            self.counts['replies lost'] += 1
            self._logger.warning(f'a reply could not be sent: {error}', throttle_duration_sec=10)
