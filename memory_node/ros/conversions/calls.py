"""A declared call as a ROS service: its arguments in a request, and its result in a response.

An argument travels in the request field of the same name. A released type never changes, so one
that it has no field for travels in `extra`: text as it is, and any other value as JSON. Only the
services that carry several calls, Remember and Get, need more than that.
"""

import json
from collections.abc import Mapping, Sized
from dataclasses import replace
from types import NoneType
from typing import Any

from rclpy.qos import QoSProfile

from memory_node import draft, images, srv, validation
from memory_node.calls import CALLS, Call, CallArgument
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.query import Scope, StandingQuery, check_name
from memory_node.results import Answer
from memory_node.ros.conversions import messages, packed_hits

SERVICE_QOS = QoSProfile(depth=200)  # The default of 10 silently loses a burst of requests.
NOTIFICATION_QOS = QoSProfile(depth=10)
CALL_SERVICES = {
    name: getattr(srv, call.srv or name.title().replace('_', ''))
    for name, call in CALLS.items()
    if not call.via
}
SUBSCRIPTION_SERVICES = {
    'subscribe': srv.Subscribe,
    'acknowledge': srv.Acknowledge,
    'unsubscribe': srv.Unsubscribe,
}

_HALF_NANOSECOND = 5e-10  # What a stamp may lose on the wire; `since=stamp` must still include it.
_EPISODE_ARGUMENTS = (
    *('text', 'kind', 'reasoning', 'rejected', 'subject', 'state', 'outcome', 'ns', 'source'),
    *('stamp', 'pose', 'geo', 'target', 'extent', 'valid_for', 'labels', 'attributes', 'links'),
    *('image', 'audio', 'embedding', 'space', 'attachments', 'key', 'goal_id'),
)
# These have no `has_` flag, so one that equals its default counts only if `reset` names it.
_EPISODE_DEFAULTS = {'importance': 0.5, 'confidence': 1.0, 'valence': 0.0, 'pinned': False}
_POSE_KEYS = ('x', 'y', 'z', 'frame', 'map_id')
_QUERY_FIELDS = ('text', 'kinds', 'namespaces', 'min_importance', 'near', 'radius')


def write_request(call: Call, arguments: Mapping[str, Any], scope: Scope) -> Any:
    """Return the request for a call's checked arguments, limited to the caller's namespaces."""
    service, values = call.via or call.name, dict(arguments)
    if service == 'remember':
        values = _remember_fields(scope.writing(values, new=not call.via), amends=bool(call.via))
    elif call.via == 'get':
        values['attachments'] = [values.pop('name', images.IMAGE)]
    request = CALL_SERVICES[service].Request()
    if 'namespaces' in call.arguments:
        allowed = Scope(scope.own, scope.own) if call.own_only and scope.own else scope
        values['namespaces'] = allowed.reading(values.get('namespaces'))
    elif 'id' in call.arguments:
        values['namespaces'] = scope.own if call.own_only else scope.readable
    extra = {
        name: value if argument.type == 'text' else json.dumps(value, default=_position_as_json)
        for name, argument in call.arguments.items()
        if not hasattr(request, name)
        and (value := values.pop(name, None)) not in (None, argument.default)
    }
    if call.result is Answer and not call.guard:
        extra[packed_hits.KEY] = packed_hits.FORMAT
    return _filled(request, values | {'extra': extra or None})


def read_request(call: Call, request: Any) -> dict[str, Any]:
    """Return the arguments that a request gives. An empty field leaves an argument's default."""
    arguments = {}
    if call.guard:
        _refuse_others(call, request)
    for name, argument in call.arguments.items():
        if hasattr(request, name):
            value = messages.read(request, name)
        else:
            value = next(
                (_from_extra(argument, e.value) for e in request.extra if e.key == name), None
            )
        if argument.required or _is_given(value):
            if argument.type == 'time':
                value += -_HALF_NANOSECOND if name == 'since' else _HALF_NANOSECOND
            arguments[name] = value
    return arguments


def write_response(call: Call, request: Any, response: Any, result: Any) -> None:
    """Put a call's result in its response."""
    if result is None:
        return
    if call.found:
        setattr(response, call.found, True)
    if call.reply:
        messages.write(response, call.reply, result)
    elif call.result is Answer and packed_hits.are_asked_for(request):
        messages.write_result(response, replace(result, hits=[]))
        packed_hits.write(response, result.hits)
    else:
        messages.write_result(response, result)


def read_response(call: Call, response: Any) -> Any:
    """Return the result that a response holds."""
    if call.via == 'get':
        data = bytes(response.attachments[0].data)
        return data if call.result is bytes else images.decode(data)
    if call.result is NoneType or (call.found and not getattr(response, call.found)):
        return None
    if call.reply:
        return messages.read(response, call.reply)
    hits = packed_hits.read(response) if call.result is Answer else None
    return messages.read_result(response, call.result, {} if hits is None else {'hits': hits})


def read_episode_fields(request: Any) -> dict[str, Any]:
    """Return what a Remember request sets, as arguments of `remember` or `amend`."""
    reset = [validation.choice('field to reset', name, _EPISODE_DEFAULTS) for name in request.reset]
    values = {name: messages.read(request, name) for name in _EPISODE_ARGUMENTS}
    return {name: value for name, value in values.items() if _is_given(value)} | {
        name: getattr(request, name)
        for name, default in _EPISODE_DEFAULTS.items()
        if getattr(request, name) != default or name in reset
    }


def subscribe_request(name: str, query: StandingQuery) -> Any:
    """Return the request that keeps a standing query under a name."""
    request = srv.Subscribe.Request(name=check_name(name))
    return _filled(request, {field: getattr(query, field) for field in _QUERY_FIELDS})


def query_of(request: Any) -> StandingQuery:
    """Return the query of a Subscribe request."""
    return StandingQuery.of(**{field: messages.read(request, field) for field in _QUERY_FIELDS})


def _refuse_others(call: Call, request: Any) -> None:
    """Refuse a request that sets what its call would ignore: it may be meant to narrow it."""
    default, of_position = type(request)(), {'frame', 'map_id', 'near_geo', 'near_place'}
    others = [
        name
        for name in request.get_fields_and_field_types()
        if name.removeprefix('has_') not in {*call.arguments, *of_position, 'extra'}
        and getattr(request, name) != getattr(default, name)
    ]
    others += [
        e.key for e in request.extra if e.key not in call.arguments or hasattr(request, e.key)
    ]
    if others:
        raise InvalidInputError(f'{call.name} does not take {validation.shown(others[0])}')
    for name in request.get_fields_and_field_types():
        is_set = getattr(request, name) != getattr(default, name)
        if is_set and not getattr(request, f'has_{name}', True):
            raise InvalidInputError(f'{name} is given without has_{name}')


def _remember_fields(arguments: Mapping[str, Any], *, amends: bool) -> dict[str, Any]:
    rest = dict(arguments)
    values: dict[str, Any] = {
        'key': validation.text('key', rest.pop('key', None) or ''),
        'durable': bool(rest.pop('durable', True)),
    }
    if amends:
        values['id'] = rest.pop('id')
        if not values['id']:  # The node would store a new episode.
            raise InvalidInputError('amend needs the id of an episode')
    if (goal_id := rest.pop('goal_id', None)) is not None:
        values['goal_id'] = draft.goal_key(goal_id).split()[1]
    checked = draft.of_changes(rest)
    if unsent := sorted(checked.fields.keys() - {*_EPISODE_ARGUMENTS, *_EPISODE_DEFAULTS}):
        raise InvalidInputError(f'{unsent[0]} cannot be set through the service')
    for space, vector in checked.vectors.items():
        values |= {'space': space, 'embedding': vector}
    reset = [name for name in _EPISODE_DEFAULTS if name in checked.fields]
    return values | checked.fields | {'attachments': checked.attachments, 'reset': reset}


def _filled(request: Any, values: Mapping[str, Any]) -> Any:
    first_in: dict[tuple[str, str], str] = {}  # Two poses may have to share one `frame` field.
    for name, value in values.items():
        if isinstance(value, Pose):
            first = first_in.setdefault(messages.frame_fields(request, name), name)
            if (values[first].frame, values[first].map_id) != (value.frame, value.map_id):
                raise InvalidInputError(f'{first} and {name} must be in the same frame')
        messages.write(request, name, value)
    return request


def _position_as_json(position: Pose | Geo) -> dict[str, Any]:
    names = ('latitude', 'longitude') if isinstance(position, Geo) else _POSE_KEYS
    return {name: getattr(position, name) for name in names}


def _from_extra(argument: CallArgument, text: str) -> Any:
    try:
        value = text if argument.type == 'text' else json.loads(text)
        if isinstance(value, dict):
            value = Geo(**value) if 'latitude' in value else Pose(**value)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInputError(
            f'extra {argument.name!r} must be JSON that fits: {error}'
        ) from None
    return argument.check(argument.name, value)


def _is_given(value: Any) -> bool:
    return len(value) > 0 if isinstance(value, Sized) else value is not None
