"""Asks action servers for the results of goals that have ended. No topic carries them."""

import importlib
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node

from memory_node.perception import FEEDBACK, Actions, Perception

_TIMEOUT = 10.0
_RETRY_AFTER = 2.0  # A reply is lost if the server has not yet discovered the client.
_MAX_WAITING = 256
_UNKNOWN_GOAL = 0


@dataclass(eq=False)
class _ResultRequest:
    action: str
    goal_id: str
    deadline: float
    asked: float = 0.0
    future: Any = None


class ActionResultClient:
    """The node's clients of `get_result` services. No call waits for a server."""

    def __init__(self, node: Node, perception: Perception) -> None:
        self._node = node
        self._perception = perception
        self._clients: dict[str, Any] = {}
        self._requests: list[_ResultRequest] = []

    def tick(self, types: Mapping[str, str]) -> None:
        """Ask about goals that have ended, and pass on the replies. `types` is by topic."""
        actions, now = self._perception.sense(Actions), time.monotonic()
        ended = [_ResultRequest(*goal, deadline=now + _TIMEOUT) for goal in actions.take_ended()]
        requests, self._requests = self._requests + ended, []
        for request in requests:
            future = request.future
            if future is not None and future.done():
                reply = None if future.exception() else future.result()
                if reply is not None and reply.status != _UNKNOWN_GOAL:
                    actions.add_result(request.goal_id, reply.result)
            elif now > request.deadline or len(self._requests) >= _MAX_WAITING:
                self._withdraw(request)
            else:
                self._requests.append(request)
                if future is None or now - request.asked > _RETRY_AFTER:
                    self._ask(request, types, now)
        awaited = {request.action for request in self._requests}
        for action in [a for a in self._clients if a not in awaited and a + FEEDBACK not in types]:
            self._node.destroy_client(self._clients.pop(action))

    def close(self) -> None:
        """Give up on the replies that have not come."""
        self._requests.clear()
        while self._clients:
            self._node.destroy_client(self._clients.popitem()[1])

    def _ask(self, request: _ResultRequest, types: Mapping[str, str], now: float) -> None:
        action = request.action
        if action not in self._clients:
            service = _result_service(types.get(action + FEEDBACK, ''))
            if service is None:
                return
            self._clients[action] = self._node.create_client(
                service, f'{action}/_action/get_result'
            )
        client = self._clients[action]
        if client.service_is_ready():
            self._withdraw(request)
            message = client.srv_type.Request()
            message.goal_id.uuid = list(uuid.UUID(request.goal_id).bytes)
            request.asked, request.future = now, client.call_async(message)

    def _withdraw(self, request: _ResultRequest) -> None:
        if request.future is not None:
            self._clients[request.action].remove_pending_request(request.future)


def _result_service(feedback_type: str) -> Any:
    """Return the service type that goes with `pkg/action/Name_FeedbackMessage`, if installed."""
    module, _, name = feedback_type.removesuffix('_FeedbackMessage').rpartition('/')
    try:
        return getattr(
            importlib.import_module(module.replace('/', '.')), name
        ).Impl.GetResultService
    except (ImportError, AttributeError, ValueError):
        return None
