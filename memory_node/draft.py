"""A caller's arguments to `remember` or `amend`, checked and ready to store."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memory_node import images, polygon, signals, validation
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT_MAP, check_fields
from memory_node.errors import InvalidInputError, LimitError
from memory_node.geometry import Pose
from memory_node.images import IMAGE
from memory_node.query import check_space
from memory_node.validation import Vector

Attachments = dict[str, tuple[bytes, str]]  # By name: the data and the media type
_OPAQUE = 'application/octet-stream'
_WAV_TYPES = ('audio/x-wav', 'audio/wave', 'audio/vnd.wave')
_CONTENT = ('text', 'reasoning', 'rejected', 'subject', 'state', 'outcome', 'labels', 'attributes')


class MeasuredPose(NamedTuple):
    """A `pose` or a `target` that rests on the robot's pose at `time`, and is corrected with it."""

    pose: Pose
    time: float


@dataclass(slots=True)
class Draft:
    """Episode fields, attachments as data and media type, and vectors by space."""

    fields: dict[str, Any]
    attachments: Attachments = field(default_factory=dict)
    vectors: dict[str, Vector] = field(default_factory=dict)
    made_of: dict[str, str] = field(default_factory=dict)  # By space: what our model of it read
    own_vector: bool = False
    has_motion: bool = False
    drive: float = 0.0
    key: str = ''
    merges: bool = False  # Into the episode that has its key, if there is one
    defaults: dict[str, Any] = field(default_factory=dict)  # Fields for a new episode only
    measured: dict[str, float] = field(default_factory=dict)  # The time of each `MeasuredPose`


def of_changes(arguments: Mapping[str, Any]) -> Draft:
    """Check the arguments that `remember` and `amend` share."""
    return _checked(dict(arguments))


def of_episode(arguments: Mapping[str, Any]) -> Draft:
    """Check the arguments of a new episode, and give it a kind if it has none."""
    if not isinstance(arguments, (dict, Mapping)):  # The abstract class is slow to test.
        raise InvalidInputError(f'an episode must be a dict, not {validation.shown(arguments)}')
    rest = dict(arguments)
    key, goal_id = rest.pop('key', None), rest.pop('goal_id', None)
    draft = _checked(rest)
    draft.key = '' if key is None else validation.text('key', key)
    if goal_id is not None:
        if draft.key:
            raise InvalidInputError('give key or goal_id, not both')
        draft.key, draft.merges = goal_key(goal_id), True
    fields = draft.fields = {n: v for n, v in draft.fields.items() if v not in ('', (), {})}
    if not fields.get('text', 'x').strip():
        del fields['text']
    if not (draft.attachments or draft.vectors or any(name in fields for name in _CONTENT)):
        raise InvalidInputError(
            'the episode is empty: give it text, an image, an embedding, a subject or an attachment'
        )
    if fields.get('kind') == 'place':
        draft.fields = polygon.with_disc(fields)
    draft.defaults['kind'] = _kind_of(draft)
    return draft


def refuse_grants(draft: Draft) -> Draft:
    """Return a caller's draft, unless it would forge a procedure, an object or an approval."""
    if draft.fields.get('kind') == 'procedure':
        raise InvalidInputError("the kind 'procedure' is made by consolidate alone")
    if draft.fields.get('source') == OBJECT_MAP:
        raise InvalidInputError(f'the source {OBJECT_MAP!r} is for the objects that memory tracks')
    attributes = draft.fields.get('attributes')
    if attributes and any(name.startswith('approval') for name in attributes):
        raise InvalidInputError("attributes that start with 'approval' are set by approve alone")
    return draft


def key_in(ns: str, key: str) -> str:
    """Return a caller's key as it is stored, since each namespace has its own."""
    return key if ns in ('', DEFAULT_NAMESPACE) or not key else f'{ns}\0{key}'


def goal_key(goal_id: Any) -> str:
    """Return the key of a goal's episode, given its UUID as text, 16 bytes or a UUID message."""
    try:
        if isinstance(goal_id, str | uuid.UUID):
            return f'goal {uuid.UUID(str(goal_id)).hex}'
        return f'goal {uuid.UUID(bytes=bytes(list(getattr(goal_id, "uuid", goal_id)))).hex}'
    except (TypeError, ValueError):
        raise InvalidInputError(
            f'goal_id must be a UUID, not {validation.shown(goal_id)}'
        ) from None


def _checked(rest: dict[str, Any]) -> Draft:
    """Check arguments, which are used up."""
    image, attachments = rest.pop('image', None), rest.pop('attachments', None)
    embedding, audio = rest.pop('embedding', None), rest.pop('audio', None)
    space = check_space(rest.pop('space', None), embedding)
    measured = {}
    for name in ('pose', 'target'):
        if isinstance(rest.get(name), MeasuredPose):
            rest[name], measured[name] = rest[name]
    draft = Draft(check_fields(rest), measured=measured)
    if attachments is not None or image is not None or audio is not None:
        _attach(draft, attachments, image, audio)
    if embedding is not None:
        draft.vectors[space] = validation.unit_vector(embedding)
        draft.own_vector = True
    return draft


def _attach(draft: Draft, attachments: Any, image: Any, audio: Any) -> None:
    if attachments is not None:
        draft.attachments = _attachments(attachments)
    if image is None and IMAGE in draft.attachments:
        image = draft.attachments[IMAGE][0]
    if image is not None:
        draft.attachments[IMAGE] = images.as_file(image)
    _add_signals(draft, audio)
    size = sum(len(data) for data, _ in draft.attachments.values())
    if size > validation.MAX_ATTACHMENT_BYTES:
        raise LimitError(
            f'attachments are {size} bytes; the limit is {validation.MAX_ATTACHMENT_BYTES}'
        )


def _add_signals(draft: Draft, audio: Any) -> None:
    """Mark the attachments that can be embedded. Any other may have the same names."""
    if audio is not None:
        signals.check_wav(audio)
        draft.attachments[signals.AUDIO] = bytes(audio), signals.WAV
    for name, (data, media_type) in draft.attachments.items():
        is_wav = data[:4] == b'RIFF' and data[8:12] == b'WAVE'
        if is_wav and media_type in (_OPAQUE, signals.WAV, *_WAV_TYPES):
            draft.attachments[name] = data, signals.WAV
            if name == signals.AUDIO:
                signals.check_wav(data)
    if signals.WINDOW in draft.attachments:
        draft.has_motion = signals.has_motion(draft.attachments[signals.WINDOW][0])


def _kind_of(draft: Draft) -> str:
    if 'state' in draft.fields:
        return 'state'
    if 'outcome' in draft.fields or draft.merges:
        return 'action'
    return 'observation' if IMAGE in draft.attachments else 'note'


def _attachments(given: Any) -> Attachments:
    if not isinstance(given, Mapping):
        raise InvalidInputError(
            f'attachments must map names to bytes, not {validation.shown(given)}'
        )
    checked = {}
    for name in validation.items('attachments', given.keys()):
        value = given[name]
        data, media_type = value if isinstance(value, tuple) and len(value) == 2 else (value, '')
        if not validation.word('attachment name', name):
            raise InvalidInputError('an attachment needs a name')
        if not isinstance(data, bytes | bytearray | memoryview):
            raise InvalidInputError(f'attachment {name!r} must be bytes, or (bytes, media type)')
        checked[name] = bytes(data), validation.word('media type', media_type) or _OPAQUE
    return checked
