"""The Subscribe request."""

from typing import Any

from memory_node import srv
from memory_node.query import StandingQuery, check_name
from memory_node.ros import messages
from memory_node.ros.requests import fields


def query_of(request: Any) -> StandingQuery:
    """Return a request's query."""
    return StandingQuery.of(
        request.text,
        kinds=request.kinds,
        namespaces=request.namespaces,
        min_importance=request.min_importance,
        near=fields.place(request, 'near'),
        radius=messages.optional(request, 'radius'),
    )


def subscribe_request(name: str, query: StandingQuery) -> Any:
    """Undo `query_of`."""
    request = srv.Subscribe.Request(
        name=check_name(name),
        text=query.text,
        kinds=list(query.kinds),
        namespaces=list(query.namespaces),
        min_importance=query.min_importance,
    )
    fields.set_place(request, 'near', query.near)
    messages.set_optional(request, 'radius', query.radius)
    return request
