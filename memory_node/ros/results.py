"""Asks action servers for the results of goals that have ended. A result is on no topic."""

import importlib
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node

from memory_node.perception import FEEDBACK, Actions, Perception

_TIMEOUT = 10.0
_ASK_AGAIN = 2.0  # A reply is lost if the server has not yet discovered the client.
_MOST_WAITING = 256
_UNKNOWN_GOAL = 0


@dataclass(eq=False)
class _Question:
    action: str
    goal_id: str
    deadline: float
    asked: float = 0.0
    future: Any = None


class Results:
    """The node's clients of `get_result` services. No call waits for a server."""

    def __init__(self, node: Node, perception: Perception) -> None:
        self._node = node
        self._perception = perception
        self._clients: dict[str, Any] = {}
        self._questions: list[_Question] = []

    def tick(self, types: Mapping[str, str]) -> None:
        """Ask about goals that have ended, and pass on the replies. `types` is by topic."""
        actions, now = self._perception.sense(Actions), time.monotonic()
        ended = [_Question(*goal, deadline=now + _TIMEOUT) for goal in actions.take_ended()]
        questions, self._questions = self._questions + ended, []
        for question in questions:
            future = question.future
            if future is not None and future.done():
                reply = None if future.exception() else future.result()
                if reply is not None and reply.status != _UNKNOWN_GOAL:
                    actions.add_result(question.goal_id, reply.result)
            elif now > question.deadline or len(self._questions) >= _MOST_WAITING:
                self._withdraw(question)
            else:
                self._questions.append(question)
                if future is None or now - question.asked > _ASK_AGAIN:
                    self._ask(question, types, now)
        awaited = {question.action for question in self._questions}
        for action in [a for a in self._clients if a not in awaited and a + FEEDBACK not in types]:
            self._node.destroy_client(self._clients.pop(action))

    def close(self) -> None:
        """Give up on the replies that have not come."""
        self._questions.clear()
        while self._clients:
            self._node.destroy_client(self._clients.popitem()[1])

    def _ask(self, question: _Question, types: Mapping[str, str], now: float) -> None:
        action = question.action
        if action not in self._clients:
            service = _result_service(types.get(action + FEEDBACK, ''))
            if service is None:
                return
            self._clients[action] = self._node.create_client(
                service, f'{action}/_action/get_result'
            )
        client = self._clients[action]
        if client.service_is_ready():
            self._withdraw(question)
            request = client.srv_type.Request()
            request.goal_id.uuid = list(uuid.UUID(question.goal_id).bytes)
            question.asked, question.future = now, client.call_async(request)

    def _withdraw(self, question: _Question) -> None:
        if question.future is not None:
            self._clients[question.action].remove_pending_request(question.future)


def _result_service(feedback_type: str) -> Any:
    """Return the service type that goes with `pkg/action/Name_FeedbackMessage`, if installed."""
    module, _, name = feedback_type.removesuffix('_FeedbackMessage').rpartition('/')
    try:
        return getattr(
            importlib.import_module(module.replace('/', '.')), name
        ).Impl.GetResultService
    except (ImportError, AttributeError, ValueError):
        return None
