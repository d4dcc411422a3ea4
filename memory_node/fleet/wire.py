"""The sync messages and their encoding: a msgpack list of version, type, serial, fields.

A reply has the serial of its request. Fields that a later release appends are ignored, and those
with a default are absent from release 0.1's messages.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack
import numpy as np

from memory_node import validation
from memory_node.engine import Run
from memory_node.errors import InvalidInputError, LimitError
from memory_node.fleet import checks, pacing, sync_record
from memory_node.fleet.sync_record import SyncFilter, SyncRecord, Version
from memory_node.storage import values
from memory_node.storage.runs import Id
from memory_node.validation import as_int, as_list, as_map

VERSION = 1
MAX_BYTES = 2 * 2**20
MAX_EPISODES = 512
MAX_VECTORS = 16
_MAX_ITEMS = 2**16


class Hello(NamedTuple):
    """A robot's broadcast: its latest change number, its latest own one, and its settings.

    Those two leave out the changes to objects, of which `object_change` is the latest.
    """

    change: int
    own_change: int
    simulated: bool
    filter_digest: int
    image_space_digest: int
    object_change: int = 0


class LineageRequest(NamedTuple):
    """Asks which runs wrote the peer's store."""


class LineageReply(NamedTuple):
    """The runs of the sender's store, newest first. A cursor into an earlier run stays valid."""

    origins: list[int]


class ChangesRequest(NamedTuple):
    """Asks what changed after a change number, given the requester's filter and image space.

    It lists either the `objects` alone, or all else. So release 0.1, which would take an object's
    state for a report on its subject, never hears of one.
    """

    after: int
    filter: SyncFilter
    image_space: str
    objects: bool = False


class ChangedEpisode(NamedTuple):
    """An episode's id and version, and whether it has a vector in the requester's image space."""

    id: Id
    version: Version
    has_image_vector: bool


class ChangesReply(NamedTuple):
    """The changes up to `until`: episodes, and by run the forgotten ranges and corrected clocks."""

    until: int
    episodes: list[ChangedEpisode]
    forgotten: dict[int, list[tuple[int, int]]]
    runs: dict[int, Run]


class RecordsRequest(NamedTuple):
    """Asks for episodes' records, with their vectors in the given spaces."""

    ids: list[Id]
    spaces: list[str]


class RecordsReply(NamedTuple):
    """The records that the sender has among the first `done` requested ids, and their runs."""

    done: int
    items: list[SyncRecord]
    runs: dict[int, Run]


class ChunkRequest(NamedTuple):
    """Asks for a chunk of an attachment."""

    id: Id
    name: str
    crc: int
    offset: int


class ChunkReply(NamedTuple):
    """A chunk of an attachment, or None if the sender does not have it."""

    data: bytes | None


Request = LineageRequest | ChangesRequest | RecordsRequest | ChunkRequest
Reply = LineageReply | ChangesReply | RecordsReply | ChunkReply
Message = Hello | Request | Reply
REPLY_TYPES: dict[type, type] = {
    LineageRequest: LineageReply,
    ChangesRequest: ChangesReply,
    RecordsRequest: RecordsReply,
    ChunkRequest: ChunkReply,
}


class Envelope(NamedTuple):
    """A message whose fields are not yet checked."""

    type: str
    serial: int
    fields: list[Any]


def encode(message: Message, serial: int = 0) -> bytes:
    """Return a message's bytes."""
    fields: Any = message
    if isinstance(message, Hello | ChangesRequest) and not message[-1]:
        fields = message[:-1]  # Its default
    elif isinstance(message, ChangesReply):
        episodes = _grouped(
            [(c.id, _trimmed([*c.version, int(c.has_image_vector)])) for c in message.episodes]
        )
        fields = message.until, episodes, [*message.forgotten.items()], [*message.runs.items()]
    elif isinstance(message, RecordsRequest):
        fields = _grouped([(identity, []) for identity in message.ids]), message.spaces
    elif isinstance(message, RecordsReply):
        fields = message.done, [*map(_flat, message.items)], [*message.runs.items()]
    return values.pack([VERSION, _TYPE_NAMES[type(message)], serial, *fields])


def envelope(data: bytes) -> Envelope:
    """Unpack a message as far as its type and serial.

    Raises:
        InvalidInputError: It is too large, is not msgpack, or has another version.
    """
    check_size(len(data))
    try:
        content = msgpack.unpackb(data, max_array_len=_MAX_ITEMS, max_map_len=_MAX_ITEMS)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise InvalidInputError('the message is not msgpack') from None
    if as_int('the version', as_list('a message', content, 1)[0]) != VERSION:
        raise InvalidInputError(
            f'the message has version {content[0]}, and this release reads version {VERSION}'
        )
    _, kind, serial, *fields = as_list('a message', content, 3)
    return Envelope(validation.choice('type', kind, _TYPES), as_int('serial', serial), fields)


def decode(opened: Envelope) -> Message:
    """Check every field of a message.

    Raises:
        InvalidInputError: A field is invalid.
    """
    cls, read = _TYPES[opened.type]
    needed = len(cls._fields) - len(cls._field_defaults)
    fields = as_list(f'a message of the type {opened.type}', opened.fields, needed)
    return read(*fields[: len(cls._fields)])


def check_size(size: int) -> None:
    """Refuse a message that is over the limit."""
    if size > MAX_BYTES:
        raise LimitError(f'the message is {size} bytes; the limit is {MAX_BYTES}')


def _grouped(entries: list[tuple[Id, list[int]]]) -> list[list[Any]]:
    """Encode ids compactly: the origin once for consecutive ids, and no list for a lone number."""
    groups: list[list[Any]] = []
    for (origin, seq), more in entries:
        if not groups or groups[-1][0] != origin:
            groups.append([origin])
        groups[-1].append([seq, *more] if more else seq)
    return groups


def _ungrouped(groups: Any) -> list[tuple[Id, list[int]]]:
    entries = []
    for group in as_list('ids', groups):
        origin = checks.origin(as_list('ids', group, 1)[0])
        for entry in group[1:]:
            seq, *more = as_list('an id', entry, 1) if isinstance(entry, list) else [entry]
            identity = Id(origin, as_int('a sequence number', seq, 1, checks.MAX_SEQ))
            entries.append((identity, [as_int('a version', n) for n in [*more, 0, 0, 0][:3]]))
    return as_list('ids', entries, 0, MAX_EPISODES)


def _trimmed(numbers: list[int]) -> list[int]:
    return numbers if any(numbers) else []


def _flat(item: SyncRecord) -> list[Any]:
    vectors = {s: [of, v.astype('<f2').tobytes()] for s, (of, v) in item.vectors.items()}
    return [item.record, vectors]


def _by_origin(name: str, pairs: Any, check: Callable[[Any], Any]) -> dict[int, Any]:
    checked = (as_list(name, pair, 2) for pair in as_list(name, pairs))
    return {checks.origin(pair[0]): check(pair[1]) for pair in checked}


def _hello(change: Any, own_change: Any, simulated: Any, *numbers: Any) -> Hello:
    changes = as_int('change', change), as_int('change', own_change)
    checked = (as_int('a digest or a change', number) for number in numbers)
    return Hello(*changes, validation.flag('simulated', simulated), *checked)


def _lineage(origins: Any) -> LineageReply:
    return LineageReply([checks.origin(one) for one in as_list('origins', origins)])


def _changes_request(
    after: Any, sync_filter: Any, image_space: Any, objects: Any = False
) -> ChangesRequest:
    importance, kinds, namespaces = as_list('a filter', sync_filter, 3)[:3]
    checked = SyncFilter(
        validation.number('importance', importance, 0, 1),
        validation.words('kinds', kinds),
        validation.words('namespaces', namespaces),
    )
    space, flag = validation.word('space', image_space), validation.flag('objects', objects)
    return ChangesRequest(as_int('after', after), checked, space, flag)


def _changes_reply(until: Any, episodes: Any, forgotten: Any, runs: Any) -> ChangesReply:
    ranges = _by_origin(
        'forgotten', forgotten, lambda v: [*map(checks.seq_range, as_list('ranges', v))]
    )
    if sum(1 + len(some) for some in ranges.values()) > 2 * MAX_EPISODES:
        raise LimitError(f'the message forgets more than {MAX_EPISODES} ranges')
    return ChangesReply(
        as_int('until', until),
        [
            ChangedEpisode(id, Version(*more[:2]), bool(more[2]))
            for id, more in _ungrouped(episodes)
        ],
        ranges,
        _by_origin('runs', runs, checks.run),
    )


def _records_request(ids: Any, spaces: Any) -> RecordsRequest:
    return RecordsRequest(
        [identity for identity, _ in _ungrouped(ids)], [*validation.words('spaces', spaces)]
    )


def _records_reply(done: Any, flat: Any, runs: Any) -> RecordsReply:
    checked_runs = _by_origin('runs', runs, checks.run)
    found = [
        _sync_record(*as_list('a record', one, 2)[:2])
        for one in as_list('records', flat, 0, MAX_EPISODES)
    ]
    if not all(sync_record.origins(item.record) <= checked_runs.keys() for item in found):
        raise InvalidInputError('a record came without its run')
    return RecordsReply(as_int('done', done, 1, MAX_EPISODES), found, checked_runs)


def _sync_record(record: Any, vectors: Any) -> SyncRecord:
    pacing.pause()
    item = SyncRecord(checks.record(record))
    for space, pair in as_map('vectors', vectors, MAX_VECTORS).items():
        data = checks.as_bytes('a vector', as_list('a vector', pair, 2)[1])
        if len(data) % 2:
            raise InvalidInputError('a vector must hold 16-bit floats')
        item.vectors[space] = checks.embedding(space, pair[0], np.frombuffer(data, '<f2'))
    return item


def _chunk_request(identity: Any, name: Any, crc: Any, offset: Any) -> ChunkRequest:
    origin, seq = as_list('an id', identity, 2, 2)
    checked = Id(checks.origin(origin), as_int('a sequence number', seq, 1, checks.MAX_SEQ))
    return ChunkRequest(
        checked, validation.word('name', name), as_int('crc', crc), as_int('offset', offset)
    )


def _chunk_reply(data: Any) -> ChunkReply:
    return ChunkReply(None if data is None else checks.as_bytes('a chunk', data))


# By a message's type on the wire: its class, and what builds one from unchecked fields
_TYPES: dict[str, tuple[Any, Callable[..., Message]]] = {
    'hello': (Hello, _hello),
    'who': (LineageRequest, LineageRequest),
    'lineage': (LineageReply, _lineage),
    'pull': (ChangesRequest, _changes_request),
    'offer': (ChangesReply, _changes_reply),
    'want': (RecordsRequest, _records_request),
    'records': (RecordsReply, _records_reply),
    'read': (ChunkRequest, _chunk_request),
    'piece': (ChunkReply, _chunk_reply),
}
_TYPE_NAMES = {cls: name for name, (cls, _) in _TYPES.items()}
