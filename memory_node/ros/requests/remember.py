"""The request that stores or amends an episode."""

from collections.abc import Mapping
from typing import Any

from memory_node import draft, msg, srv, validation
from memory_node.errors import InvalidInputError
from memory_node.ros import messages
from memory_node.ros.requests.fields import content

_STRINGS = ('text', 'kind', 'reasoning', 'subject', 'state', 'outcome', 'ns', 'source')
_DEFAULTED = {'importance': 0.5, 'confidence': 1.0, 'valence': 0.0, 'pinned': False}
_OPTIONAL = ('stamp', *messages.OPTIONAL_NUMBERS)


def remember_arguments(request: Any) -> dict[str, Any]:
    """Return what a Remember request sets, without `id` and `durable`."""
    reset = [validation.choice('field to reset', name, _DEFAULTED) for name in request.reset]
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
        **content(request),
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
        id=validation.word('id', episode_id),
        key=validation.text('key', rest.pop('key', None) or ''),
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
