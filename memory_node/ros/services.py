"""The services' boundary: every request gets a reply, and every error a code."""

import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from memory_node import srv
from memory_node.errors import MemoryNodeError, UnavailableError
from memory_node.ros.deferred import Reply, create_deferred_service
from memory_node.ros.handlers import Handlers, Plan

Handle = Callable[[Any, Any], Plan]
TYPES = {
    'remember': srv.Remember,
    'recall': srv.Recall,
    'ask': srv.Ask,
    'state': srv.State,
    'lesson': srv.Lesson,
    'outcomes': srv.Outcomes,
    'attempts': srv.Attempts,
    'route': srv.Route,
    'context': srv.Context,
    'reminders': srv.Reminders,
    'feedback': srv.Feedback,
    'consolidate': srv.Consolidate,
    'procedures': srv.Procedures,
    'approve': srv.Approve,
    'get': srv.Get,
    'forget': srv.Forget,
    'flush': srv.Flush,
}


class Services:
    """Offered for the node's whole life. Without `handlers` they reply that it is not active."""

    def __init__(self, node: Node) -> None:
        self.handlers: Handlers | None = None
        self.counts: Counter[str] = Counter()
        self._node = node
        self._logger = node.get_logger()
        for name, service_type in TYPES.items():
            self.offer(name, service_type, partial(self._of_memory, name))

    def offer(self, name: str, service_type: Any, handle: Handle) -> None:
        """Serve `~/name`. `handle` is like one of `Handlers`, and is called only while active."""
        create_deferred_service(
            self._node, service_type, f'~/{name}', partial(self._accept, handle)
        )

    def _of_memory(self, name: str, request: Any, response: Any) -> Plan:
        handle: Handle = getattr(self.handlers, name)
        return handle(request, response)

    def _accept(self, handle: Handle, request: Any, response: Any, reply: Reply) -> None:
        self.counts['requests'] += 1
        try:
            if self.handlers is None:
                raise UnavailableError('the node is not active; configure and activate it')
            lane, work = handle(request, response)
            if lane is None:
                self._finish(work, response, reply)
            else:
                lane.submit(partial(self._finish, work, response, reply))
        except Exception as error:
            self._send(self._refusal(response, error), reply)

    def _finish(self, work: Callable[[], None], response: Any, reply: Reply) -> None:
        try:
            work()
        except Exception as error:
            response = self._refusal(response, error)
        self._send(response, reply)

    def _refusal(self, response: Any, error: Exception) -> Any:
        self.counts['requests refused'] += 1
        if isinstance(error, MemoryNodeError):
            return type(response)(error_code=error.code, error_msg=str(error))
        self._logger.error(f'a request failed:\n{traceback.format_exc()}')
        return type(response)(error_code=MemoryNodeError.code, error_msg=repr(error))

    def _send(self, response: Any, reply: Reply) -> None:
        try:
            reply(response)
        except Exception as error:  # The caller has gone.
            self.counts['replies lost'] += 1
            self._logger.warning(f'a reply could not be sent: {error}', throttle_duration_sec=10)
