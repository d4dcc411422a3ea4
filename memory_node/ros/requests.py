"""Service requests as the arguments of `Memory`'s calls, and those arguments as requests."""

from collections.abc import Mapping
from typing import Any

from memory_node import checks, msg, pictures, srv
from memory_node.engine import draft
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo
from memory_node.query import Filters, check_k
from memory_node.ros import messages

_STRINGS = ('text', 'kind', 'reasoning', 'subject', 'state', 'outcome', 'ns', 'source')
_DEFAULTED = {'importance': 0.5, 'confidence': 1.0, 'valence': 0.0, 'pinned': False}
_OPTIONAL = ('stamp', *messages.OPTIONAL_NUMBERS)
_FILTER_LISTS = ('kinds', 'labels', 'namespaces')
_FILTERS = ('near', 'radius', 'since', 'until', 'subject', 'outcome', *_FILTER_LISTS)
_HALF_NANOSECOND = 5e-10  # What a stamp may lose on the wire; `since=stamp` must still include it.


def remember_arguments(request: Any) -> dict[str, Any]:
    """Return what a Remember request sets, without `id` and `durable`."""
    reset = [checks.choice('field to reset', name, _DEFAULTED) for name in request.reset]
    place = (request.frame, request.map_id)
    arguments = {
        **{name: getattr(request, name) or None for name in (*_STRINGS, 'key', 'goal_id', 'space')},
        **{name: list(getattr(request, name)) or None for name in ('rejected', 'labels')},
        **{name: messages.optional(request, name) for name in _OPTIONAL},
        **{
            name: getattr(request, name)
            for name, default in _DEFAULTED.items()
            if getattr(request, name) != default or name in reset
        },
        **_content(request),
        'pose': messages.pose_of(request.pose, *place) if request.has_pose else None,
        'target': messages.pose_of(request.target, *place) if request.has_target else None,
        'geo': messages.geo_of(request.geo) if request.has_geo else None,
        'attributes': messages.pairs_of(request.attributes) or None,
        'links': [(link.type, link.id) for link in request.links] or None,
        'attachments': {a.name: (bytes(a.data), a.media_type) for a in request.attachments} or None,
    }
    return {name: value for name, value in arguments.items() if value is not None}


def remember_request(arguments: Mapping[str, Any], episode_id: str = '') -> Any:
    """Undo `remember_arguments`."""
    rest = dict(arguments)
    request = srv.Remember.Request(
        id=checks.word('id', episode_id),
        key=checks.text('key', rest.pop('key', None) or ''),
        durable=bool(rest.pop('durable', True)),
    )
    if (goal_id := rest.pop('goal_id', None)) is not None:
        request.goal_id = draft.goal_key(goal_id).split()[1]
    checked = draft.of_changes(rest)
    fields = checked.fields
    if unsent := sorted(fields.keys() & {'last_seen', 'seen_count'}):
        raise InvalidInputError(f'{unsent[0]} cannot be set through the service')
    for name in fields.keys() & {*_STRINGS, *_DEFAULTED}:
        setattr(request, name, fields[name])
    for name in _OPTIONAL:
        messages.set_optional(request, name, fields.get(name))
    request.reset = [name for name in _DEFAULTED if name in fields]
    request.rejected = list(fields.get('rejected', ()))
    request.labels = list(fields.get('labels', ()))
    request.attributes = messages.pair_messages(fields.get('attributes', {}))
    request.links = [msg.Link(type=link.type, id=link.id) for link in fields.get('links', ())]
    request.attachments = [
        msg.Attachment(name=name, media_type=media_type, data=messages.octets(data))
        for name, (data, media_type) in checked.attachments.items()
    ]
    for space, vector in checked.vectors.items():
        request.space, request.embedding = space, vector.tolist()
    _set_places(request, fields)
    return request


def recall_arguments(request: Any) -> dict[str, Any]:
    """Return the arguments of `Memory.recall`."""
    since, until = messages.optional(request, 'since'), messages.optional(request, 'until')
    return {
        'text': request.text,
        **_content(request),
        'space': request.space or None,
        'k': request.k,
        'near': _near(request),
        'radius': messages.optional(request, 'radius'),
        'since': None if since is None else since - _HALF_NANOSECOND,
        'until': None if until is None else until + _HALF_NANOSECOND,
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
        raise checks.unknown('argument', min(unknown), _FILTERS)
    filters = Filters(**filter_arguments)
    request = srv.Recall.Request(
        text=checks.text('text', text),
        space=checks.word('space', space or ''),
        k=check_k(k),
        order=checks.word('order', order),
        reinforce=bool(reinforce),
        subject=filters.subject or '',
        outcome=filters.outcome or '',
        **{name: list(getattr(filters, name) or ()) for name in _FILTER_LISTS},
    )
    if image is not None:
        data, media_type = pictures.as_file(image)
        request.image.data, request.image.format = messages.octets(data), media_type.split('/')[1]
    if embedding is not None:
        request.embedding = checks.unit_vector(embedding).tolist()
    if isinstance(filters.near, Geo):
        request.has_near_geo, request.near_geo = True, messages.geo_message(filters.near)
    elif filters.near is not None:
        request.has_near, request.near = True, messages.point_message(filters.near)
        request.frame, request.map_id = filters.near.frame, filters.near.map_id
    for name in ('radius', 'since', 'until'):
        messages.set_optional(request, name, getattr(filters, name))
    if deadline is not None:
        messages.set_optional(request, 'deadline', checks.number('deadline', deadline))
    return request


def _content(request: Any) -> dict[str, Any]:
    return {
        'image': bytes(request.image.data) or None,
        'embedding': request.embedding if len(request.embedding) else None,
    }


def _near(request: Any) -> Any:
    if request.has_near and request.has_near_geo:
        raise InvalidInputError('give near or near_geo, not both')
    if request.has_near_geo:
        return messages.geo_of(request.near_geo)
    if request.has_near:
        return messages.pose_of(request.near, request.frame, request.map_id)
    return None


def _set_places(request: Any, fields: Mapping[str, Any]) -> None:
    pose, target = fields.get('pose'), fields.get('target')
    if pose and target and (pose.frame, pose.map_id) != (target.frame, target.map_id):
        raise InvalidInputError('pose and target must be in the same frame')
    if place := pose or target:
        request.frame, request.map_id = place.frame, place.map_id
    if pose:
        request.has_pose, request.pose = True, messages.pose_message(pose)
    if target:
        request.has_target, request.target = True, messages.point_message(target)
    if 'geo' in fields:
        request.has_geo, request.geo = True, messages.geo_message(fields['geo'])
