"""Python clients of a running node. They take `Memory`'s arguments and raise its errors.

Neither needs `rclpy.init()` or a spinning node.
"""

import copy
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from memory_node import images, srv, validation
from memory_node.episode import Episode, check_fields
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.images import IMAGE, BgrImage
from memory_node.query import Filters, Names, Scope, StandingQuery
from memory_node.results import (
    Answer,
    Consolidation,
    Context,
    Lesson,
    Notification,
    Outcomes,
    Procedure,
    Route,
    State,
)
from memory_node.ros import answers, findings, messages, subscriber
from memory_node.ros.connection import Connection, Pending
from memory_node.ros.requests import questions
from memory_node.ros.requests.recall import attempts_request, recall_request
from memory_node.ros.requests.remember import remember_request
from memory_node.ros.subscriber import AsyncSubscription, Subscription

__all__ = ['AsyncMemoryClient', 'AsyncSubscription', 'MemoryClient', 'Notification', 'Subscription']

_Arguments = ParamSpec('_Arguments')
_Result = TypeVar('_Result')


class AsyncMemoryClient:
    """Each call returns at once with a `concurrent.futures.Future`, which can also be awaited.

    A call fails with `UnavailableError` if the node is not there within `timeout` seconds, and
    with `TimedOutError` if it is there but does not reply.
    """

    def __init__(
        self, node: str = '/memory_node', *, timeout: float = 30.0, domain_id: int | None = None
    ) -> None:
        self._timeout = validation.number('timeout', timeout, 0)
        self._connection = Connection(validation.word('node', node).rstrip('/'), domain_id)
        self._scope = Scope()

    def close(self) -> None:
        """Leave ROS."""
        if not self._scope.own:
            self._connection.close()

    def scoped(self, ns: str, read: Names = None) -> 'AsyncMemoryClient':
        """See `Memory.scoped`."""
        narrower = copy.copy(self)
        narrower._scope = self._scope.narrowed(ns, read)
        return narrower

    def __enter__(self) -> 'AsyncMemoryClient':
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def remember(self, /, text: str = '', **fields: Any) -> Pending[str]:
        """See `Memory.remember`."""
        request = remember_request(self._scope.writing({'text': text, **fields}))
        return self._call('remember', request, lambda response: response.id)

    def amend(self, /, id: str, **fields: Any) -> Pending[None]:
        """See `Memory.amend`."""
        if not id:
            raise InvalidInputError('amend needs the id of an episode')
        request = remember_request(self._scope.writing(fields, new=False), id)
        return self._change('remember', request, _nothing)

    def recall(self, /, text: str = '', **arguments: Any) -> Pending[Answer]:
        """See `Memory.recall`."""
        arguments['namespaces'] = self._scope.reading(arguments.get('namespaces'))
        return self._call('recall', recall_request(text, **arguments), answers.answer_of)

    def ask(
        self,
        question: str,
        *,
        here: Pose | Geo | None = None,
        namespaces: Names = None,
        k: int = 10,
        reinforce: bool = True,
        deadline: float | None = None,
    ) -> Pending[Answer]:
        """See `Memory.ask`. By default `here` is where the node knows the robot to be."""
        request = questions.ask_request(
            question, here, self._scope.reading(namespaces), k, reinforce, deadline
        )
        return self._call('ask', request, answers.answer_of)

    def state(
        self, subject: str, *, at: float | None = None, namespaces: Names = None
    ) -> Pending[State]:
        """See `Memory.state`."""
        request = questions.state_request(subject, at, self._scope.reading(namespaces))
        return self._call('state', request, findings.state_of)

    def lesson(self, subject: str, *, namespaces: Names = None) -> Pending[Lesson | None]:
        """See `Memory.lesson`."""
        request = questions.by_names(srv.Lesson, self._scope.reading(namespaces), subject=subject)
        return self._call('lesson', request, _lesson)

    def outcomes(
        self, subject: str = '', *, place: str = '', namespaces: Names = None
    ) -> Pending[Outcomes]:
        """See `Memory.outcomes`."""
        request = questions.by_names(
            srv.Outcomes, self._scope.reading(namespaces), subject=subject, place=place
        )
        return self._call('outcomes', request, findings.outcomes_of)

    def attempts(
        self,
        goal: str = '',
        *,
        image: BgrImage | bytes | None = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        namespaces: Names = None,
        k: int = 10,
        deadline: float | None = None,
    ) -> Pending[Answer]:
        """See `Memory.attempts`."""
        filters = Filters(near, radius, namespaces=self._scope.reading(namespaces))
        request = attempts_request(goal, image, filters, k, deadline)
        return self._call('attempts', request, answers.answer_of)

    def route(self, place: str, *, namespaces: Names = None) -> Pending[Route | None]:
        """See `Memory.route`."""
        return self._call(
            'route',
            questions.by_names(srv.Route, self._scope.reading(namespaces), place=place),
            _route,
        )

    def context(self, id: str, *, k: int = 3, kinds: Names = None) -> Pending[Context]:
        """See `Memory.context`."""
        return self._read('context', questions.context_request(id, k, kinds), findings.context_of)

    def reminders(
        self, here: Pose | Geo | None = None, *, doing: str = '', namespaces: Names = None
    ) -> Pending[Answer]:
        """See `Memory.reminders`. By default `here` is where the node knows the robot to be."""
        request = questions.by_names(srv.Reminders, self._scope.reading(namespaces), doing=doing)
        return self._call('reminders', questions.with_here(request, here), answers.reminders_of)

    def feedback(self, id: str, *, helped: bool) -> Pending[None]:
        """See `Memory.feedback`."""
        request = srv.Feedback.Request(
            id=validation.word('id', id), helped=validation.flag('helped', helped)
        )
        return self._read('feedback', request, _nothing)

    def consolidate(self) -> Pending[Consolidation]:
        """See `Memory.consolidate`. It waits for as long as the node is there."""
        request, convert = srv.Consolidate.Request(), findings.consolidation_of
        return self._connection.call('consolidate', request, convert, self._timeout, extra=None)

    def procedures(
        self, subject: str = '', *, failure: str = '', namespaces: Names = None
    ) -> Pending[list[Procedure]]:
        """See `Memory.procedures`."""
        request = questions.by_names(
            srv.Procedures, self._scope.reading(namespaces), subject=subject
        )
        request.failure = validation.text('failure', failure)
        return self._call('procedures', request, _procedures)

    def approve(
        self, id: str, level: str, *, bounds: Mapping[str, str] | None = None
    ) -> Pending[Procedure]:
        """See `Memory.approve`. The node must have `allow_approvals` on."""
        request = srv.Approve.Request(
            id=validation.word('id', id),
            level=validation.word('level', level),
            bounds=messages.pair_messages(check_fields({'attributes': bounds or {}})['attributes']),
        )
        return self._change(
            'approve', request, lambda reply: findings.procedure_of(reply.procedure)
        )

    def get(self, id: str) -> Pending[Episode]:
        """See `Memory.get`."""
        request = srv.Get.Request(id=validation.word('id', id))
        return self._read('get', request, lambda response: messages.episode_of(response.episode))

    def attachment(self, id: str, name: str) -> Pending[bytes]:
        """See `Memory.attachment`."""
        return self._read('get', _attachment_request(id, name), _data)

    def image(self, id: str) -> Pending[BgrImage]:
        """See `Memory.image`."""
        request = _attachment_request(id, IMAGE)
        return self._read('get', request, lambda response: images.decode(_data(response)))

    def forget(self, id: str) -> Pending[None]:
        """See `Memory.forget`."""
        return self._change('forget', srv.Forget.Request(id=validation.word('id', id)), _nothing)

    def flush(self, timeout: float | None = None) -> Pending[None]:
        """See `Memory.flush`. With no `timeout`, it waits for as long as the node is there."""
        request = srv.Flush.Request()
        waiting = None if timeout is None else validation.number('timeout', timeout, 0)
        messages.set_optional(request, 'timeout', waiting)
        return self._connection.call('flush', request, _nothing, self._timeout, extra=waiting)

    def subscribe(self, /, name: str, text: str = '', **query: Any) -> Pending[AsyncSubscription]:
        """Keep a standing query under a name, and hear of its new matches and of those missed.

        `query` takes `kinds`, `namespaces`, `min_importance`, `near` and `radius`.
        """
        standing = StandingQuery.of(text, **query)
        return subscriber.subscribe(self._connection, self._timeout, self._scope, name, standing)

    def unsubscribe(self, name: str) -> Pending[None]:
        """Remove a standing query, with all that waits for it."""
        return subscriber.unsubscribe(self._connection, self._timeout, self._scope, name)

    def _read(self, service: str, request: Any, convert: Any) -> Pending[Any]:
        request.namespaces = list(self._scope.readable)
        return self._call(service, request, convert)

    def _change(self, service: str, request: Any, convert: Any) -> Pending[Any]:
        request.namespaces = list(self._scope.own)
        return self._call(service, request, convert)

    def _call(self, service: str, request: Any, convert: Any) -> Pending[Any]:
        return self._connection.call(service, request, convert, self._timeout)


def _waiting(
    call: Callable[Concatenate[AsyncMemoryClient, _Arguments], Pending[_Result]],
) -> Callable[Concatenate['MemoryClient', _Arguments], _Result]:
    @wraps(call)
    def wait(
        self: 'MemoryClient', /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        return call(self._client, *args, **kwargs).result()

    return wait


class MemoryClient:
    """The calls of `AsyncMemoryClient`, each waiting for its result."""

    def __init__(
        self, node: str = '/memory_node', *, timeout: float = 30.0, domain_id: int | None = None
    ) -> None:
        self._client = AsyncMemoryClient(node, timeout=timeout, domain_id=domain_id)

    def close(self) -> None:
        """Leave ROS."""
        self._client.close()

    def scoped(self, ns: str, read: Names = None) -> 'MemoryClient':
        """See `Memory.scoped`."""
        narrower = copy.copy(self)
        narrower._client = self._client.scoped(ns, read)
        return narrower

    def __enter__(self) -> 'MemoryClient':
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def subscribe(self, /, name: str, text: str = '', **query: Any) -> Subscription:
        """See `AsyncMemoryClient.subscribe`."""
        return Subscription(self._client.subscribe(name, text, **query).result())

    unsubscribe = _waiting(AsyncMemoryClient.unsubscribe)
    remember = _waiting(AsyncMemoryClient.remember)
    amend = _waiting(AsyncMemoryClient.amend)
    recall = _waiting(AsyncMemoryClient.recall)
    ask = _waiting(AsyncMemoryClient.ask)
    state = _waiting(AsyncMemoryClient.state)
    lesson = _waiting(AsyncMemoryClient.lesson)
    outcomes = _waiting(AsyncMemoryClient.outcomes)
    attempts = _waiting(AsyncMemoryClient.attempts)
    route = _waiting(AsyncMemoryClient.route)
    context = _waiting(AsyncMemoryClient.context)
    reminders = _waiting(AsyncMemoryClient.reminders)
    feedback = _waiting(AsyncMemoryClient.feedback)
    consolidate = _waiting(AsyncMemoryClient.consolidate)
    procedures = _waiting(AsyncMemoryClient.procedures)
    approve = _waiting(AsyncMemoryClient.approve)
    get = _waiting(AsyncMemoryClient.get)
    attachment = _waiting(AsyncMemoryClient.attachment)
    image = _waiting(AsyncMemoryClient.image)
    forget = _waiting(AsyncMemoryClient.forget)
    flush = _waiting(AsyncMemoryClient.flush)


def _attachment_request(episode_id: str, name: str) -> Any:
    return srv.Get.Request(
        id=validation.word('id', episode_id), attachments=[validation.word('attachment name', name)]
    )


def _lesson(response: Any) -> Lesson | None:
    return findings.lesson_of(response) if response.has_failure else None


def _route(response: Any) -> Route | None:
    return findings.route_of(response) if response.has_path else None


def _procedures(response: Any) -> list[Procedure]:
    return [findings.procedure_of(one) for one in response.procedures]


def _data(response: Any) -> bytes:
    return bytes(response.attachments[0].data)


def _nothing(response: Any) -> None:
    return None
