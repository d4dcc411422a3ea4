"""The requests that search: Recall and Attempts."""

from typing import Any

from memory_node import signals, srv, validation
from memory_node.query import Filters, check_k
from memory_node.ros import messages
from memory_node.ros.requests import fields

_FILTER_LISTS = ('kinds', 'labels', 'namespaces')
_FILTERS = ('near', 'radius', 'since', 'until', 'subject', 'outcome', *_FILTER_LISTS)


def recall_arguments(request: Any) -> dict[str, Any]:
    """Return the arguments of `Memory.recall`."""
    since, until = messages.optional(request, 'since'), messages.optional(request, 'until')
    return {
        'text': request.text,
        **fields.content(request),
        'like': request.like or None,
        'space': request.space or None,
        'k': request.k,
        'near': fields.place(request, 'near'),
        'radius': messages.optional(request, 'radius'),
        'since': None if since is None else since - fields.HALF_NANOSECOND,
        'until': None if until is None else until + fields.HALF_NANOSECOND,
        **{name: list(getattr(request, name)) or None for name in _FILTER_LISTS},
        'subject': request.subject or None,
        'outcome': request.outcome or None,
        'order': request.order or 'relevance',
        'reinforce': request.reinforce,
        'deadline': messages.optional(request, 'deadline'),
    }


def recall_request(
    text: str = '',
    *,
    image: Any = None,
    audio: bytes | None = None,
    like: str | None = None,
    embedding: Any = None,
    space: str | None = None,
    k: int = 10,
    order: str = 'relevance',
    reinforce: bool = True,
    deadline: float | None = None,
    **filter_arguments: Any,
) -> Any:
    """Undo `recall_arguments`."""
    if unknown := filter_arguments.keys() - _FILTERS:
        raise validation.unknown('argument', min(unknown), _FILTERS)
    filters = Filters(**filter_arguments)
    request = srv.Recall.Request(
        text=validation.text('text', text),
        like=validation.word('like', like or ''),
        space=validation.word('space', space or ''),
        k=check_k(k),
        order=validation.word('order', order),
        reinforce=bool(reinforce),
        subject=filters.subject or '',
        outcome=filters.outcome or '',
        **{name: list(getattr(filters, name) or ()) for name in _FILTER_LISTS},
    )
    fields.set_image(request, image)
    if audio is not None:
        signals.check_wav(audio)
        request.audio = messages.octets(bytes(audio))
    if embedding is not None:
        request.embedding = validation.unit_vector(embedding).tolist()
    fields.set_place(request, 'near', filters.near)
    for name in ('radius', 'since', 'until'):
        messages.set_optional(request, name, getattr(filters, name))
    fields.set_number(request, 'deadline', deadline)
    return request


def attempts_arguments(request: Any) -> dict[str, Any]:
    """Return the arguments of `Memory.attempts`."""
    return {
        'goal': request.goal,
        'image': bytes(request.image.data) or None,
        'near': fields.place(request, 'near'),
        'radius': messages.optional(request, 'radius'),
        'namespaces': list(request.namespaces) or None,
        'k': request.k,
        'deadline': messages.optional(request, 'deadline'),
    }


def attempts_request(goal: str, image: Any, filters: Filters, k: int, deadline: Any) -> Any:
    """Undo `attempts_arguments`."""
    request = srv.Attempts.Request(
        goal=validation.text('goal', goal), namespaces=list(filters.namespaces or ()), k=check_k(k)
    )
    fields.set_image(request, image)
    fields.set_place(request, 'near', filters.near)
    fields.set_number(request, 'radius', filters.radius)
    fields.set_number(request, 'deadline', deadline)
    return request
