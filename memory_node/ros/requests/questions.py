"""The requests about a question, a state, a lesson, outcomes, a route and an episode's context."""

from typing import Any

from memory_node import srv, validation
from memory_node.episode import check_pose
from memory_node.geometry import Geo
from memory_node.query import check_k
from memory_node.ros import messages
from memory_node.ros.requests import fields


def ask_arguments(request: Any) -> dict[str, Any]:
    """Return the arguments of `Memory.ask`."""
    return {
        'question': validation.text('question', request.question, validation.MAX_QUESTION_BYTES),
        'here': fields.place(request, 'here'),
        'namespaces': list(request.namespaces),
        'k': request.k,
        'reinforce': request.reinforce,
        'deadline': messages.optional(request, 'deadline'),
    }


def ask_request(
    question: str, here: Any, namespaces: Any, k: int, reinforce: bool, deadline: Any
) -> Any:
    """Undo `ask_arguments`."""
    request = srv.Ask.Request(
        question=validation.text('question', question, validation.MAX_QUESTION_BYTES),
        namespaces=fields.names('namespaces', namespaces),
        k=check_k(k),
        reinforce=bool(reinforce),
    )
    fields.set_number(request, 'deadline', deadline)
    return with_here(request, here)


def with_here(request: Any, here: Any) -> Any:
    """Return a request, with the robot's position if that is given."""
    if here is not None:
        fields.set_place(
            request, 'here', here if isinstance(here, Geo) else check_pose('here', here)
        )
    return request


def state_arguments(request: Any) -> dict[str, Any]:
    """Return the arguments of `Memory.state`."""
    at = messages.optional(request, 'at')
    return {
        'subject': request.subject,
        'at': None if at is None else at + fields.HALF_NANOSECOND,
        'namespaces': list(request.namespaces),
    }


def state_request(subject: str, at: Any, namespaces: Any) -> Any:
    """Undo `state_arguments`."""
    request = by_names(srv.State, namespaces, subject=subject)
    fields.set_number(request, 'at', at)
    return request


def context_request(episode_id: str, k: int, kinds: Any) -> Any:
    """Return a Context request."""
    return srv.Context.Request(
        id=validation.word('id', episode_id), k=check_k(k), kinds=fields.names('kinds', kinds)
    )


def by_names(service_type: Any, namespaces: Any, **names: str) -> Any:
    """Return a request that holds only namespaces and the name of a subject or a place."""
    return service_type.Request(
        namespaces=fields.names('namespaces', namespaces),
        **{field: validation.word(field, name) for field, name in names.items()},
    )
