"""The messages of sync, and their bytes: a msgpack list of version, type, serial and fields.

A reply has the serial of its request. Fields that a later release adds at the end are ignored.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack
import numpy as np

from memory_node import validation
from memory_node.errors import InvalidInputError, LimitError
from memory_node.fleet import pacing, vetting
from memory_node.fleet import parcel as parcels
from memory_node.fleet.parcel import Parcel, Run, Version
from memory_node.fleet.terms import Terms
from memory_node.fleet.vetting import row, whole
from memory_node.storage import values
from memory_node.storage.runs import Id

VERSION = 1
MAX_BYTES = 2 * 2**20
MAX_CARDS = 512
MAX_VECTORS = 16
_LONGEST_LIST = 2**16


class Hello(NamedTuple):
    """To all: a robot's latest change and its latest own one, and what decides its offers."""

    change: int
    own_change: int
    simulated: bool
    terms: int  # A digest
    pictures: int  # A digest of its image model's space


class Who(NamedTuple):
    """Asks for `Lineage`."""


class Lineage(NamedTuple):
    """The runs of the sender's store, newest first. A cursor of an earlier one still holds."""

    origins: list[int]


class Pull(NamedTuple):
    """Asks for an `Offer` of the changes after one. `pictures` is the asker's image space."""

    after: int
    terms: Terms
    pictures: str


class Card(NamedTuple):
    """An episode on offer. It is `seen` if it has a vector in the asker's image space."""

    id: Id
    version: Version
    seen: bool


class Offer(NamedTuple):
    """The changes up to `until`: episodes, and by origin what was forgotten or corrected."""

    until: int
    cards: list[Card]
    forgotten: dict[int, list[tuple[int, int]]]
    runs: dict[int, Run]


class Want(NamedTuple):
    """Asks for `Records`, with their vectors in some spaces."""

    ids: list[Id]
    spaces: list[str]


class Records(NamedTuple):
    """What the sender has of the first `done` episodes that were wanted, and their runs."""

    done: int
    parcels: list[Parcel]
    runs: dict[int, Run]


class Read(NamedTuple):
    """Asks for a `Piece` of an attachment."""

    id: Id
    name: str
    crc: int
    offset: int


class Piece(NamedTuple):
    """Some of an attachment; None if the sender does not hold it."""

    data: bytes | None


Request = Who | Pull | Want | Read
Reply = Lineage | Offer | Records | Piece
Message = Hello | Request | Reply


class Envelope(NamedTuple):
    """A message whose fields are not yet checked."""

    type: str
    serial: int
    fields: list[Any]


def encode(message: Message, serial: int = 0) -> bytes:
    """Return a message's bytes."""
    fields: Any = message
    if isinstance(message, Offer):
        cards = _grouped([(c.id, _trimmed([*c.version, int(c.seen)])) for c in message.cards])
        fields = message.until, cards, [*message.forgotten.items()], [*message.runs.items()]
    elif isinstance(message, Want):
        fields = _grouped([(identity, []) for identity in message.ids]), message.spaces
    elif isinstance(message, Records):
        fields = message.done, [*map(_flat, message.parcels)], [*message.runs.items()]
    return values.pack([VERSION, type(message).__name__.lower(), serial, *fields])


def envelope(data: bytes) -> Envelope:
    """Begin to read a message.

    Raises:
        InvalidInputError: It is too large, is not msgpack, or has another version.
    """
    check_size(len(data))
    try:
        content = msgpack.unpackb(data, max_array_len=_LONGEST_LIST, max_map_len=_LONGEST_LIST)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise InvalidInputError('the message is not msgpack') from None
    if whole('the version', row('a message', content, 1)[0]) != VERSION:
        raise InvalidInputError(
            f'the message has version {content[0]}, and this release reads version {VERSION}'
        )
    _, kind, serial, *fields = row('a message', content, 3)
    return Envelope(validation.choice('type', kind, _READERS), whole('serial', serial), fields)


def decode(opened: Envelope) -> Message:
    """Check every field of a message.

    Raises:
        InvalidInputError: One does not fit.
    """
    count, read = _READERS[opened.type]
    return read(*row(f'a message of the type {opened.type}', opened.fields, count)[:count])


def check_size(size: int) -> None:
    """Refuse a message that is over the limit."""
    if size > MAX_BYTES:
        raise LimitError(f'the message is {size} bytes; the limit is {MAX_BYTES}')


def _grouped(entries: list[tuple[Id, list[int]]]) -> list[list[Any]]:
    """Give each origin once for a stretch of its ids, and a bare number for a plain entry."""
    groups: list[list[Any]] = []
    for (origin, seq), more in entries:
        if not groups or groups[-1][0] != origin:
            groups.append([origin])
        groups[-1].append([seq, *more] if more else seq)
    return groups


def _ungrouped(groups: Any) -> list[tuple[Id, list[int]]]:
    entries = []
    for group in row('ids', groups):
        origin = vetting.origin(row('ids', group, 1)[0])
        for entry in group[1:]:
            seq, *more = row('an id', entry, 1) if isinstance(entry, list) else [entry]
            identity = Id(origin, whole('a sequence number', seq, 1, vetting.LAST_SEQ))
            entries.append((identity, [whole('a version', n) for n in [*more, 0, 0, 0][:3]]))
    return row('ids', entries, 0, MAX_CARDS)


def _trimmed(numbers: list[int]) -> list[int]:
    return numbers if any(numbers) else []


def _flat(parcel: Parcel) -> list[Any]:
    vectors = {s: [of, v.astype('<f2').tobytes()] for s, (of, v) in parcel.vectors.items()}
    return [parcel.record, vectors]


def _by_origin(name: str, pairs: Any, check: Callable[[Any], Any]) -> dict[int, Any]:
    checked = (row(name, pair, 2) for pair in row(name, pairs))
    return {vetting.origin(pair[0]): check(pair[1]) for pair in checked}


def _hello(change: Any, own_change: Any, simulated: Any, terms: Any, pictures: Any) -> Hello:
    changes = whole('change', change), whole('change', own_change)
    digests = whole('a digest', terms), whole('a digest', pictures)
    return Hello(*changes, validation.flag('simulated', simulated), *digests)


def _lineage(origins: Any) -> Lineage:
    return Lineage([vetting.origin(one) for one in row('origins', origins)])


def _pull(after: Any, terms: Any, pictures: Any) -> Pull:
    return Pull(whole('after', after), Terms.read(terms), validation.word('space', pictures))


def _offer(until: Any, cards: Any, forgotten: Any, runs: Any) -> Offer:
    spans = _by_origin('forgotten', forgotten, lambda v: [*map(vetting.span, row('ranges', v))])
    if sum(1 + len(some) for some in spans.values()) > 2 * MAX_CARDS:
        raise LimitError(f'the offer forgets more than {MAX_CARDS} ranges')
    return Offer(
        whole('until', until),
        [Card(id, Version(*more[:2]), bool(more[2])) for id, more in _ungrouped(cards)],
        spans,
        _by_origin('runs', runs, vetting.run),
    )


def _want(ids: Any, spaces: Any) -> Want:
    return Want(
        [identity for identity, _ in _ungrouped(ids)], [*validation.words('spaces', spaces)]
    )


def _records(done: Any, flat: Any, runs: Any) -> Records:
    told = _by_origin('runs', runs, vetting.run)
    found = [_parcel(*row('a record', one, 2)[:2]) for one in row('records', flat, 0, MAX_CARDS)]
    if not all(parcels.origins(parcel.record) <= told.keys() for parcel in found):
        raise InvalidInputError('a record came without its run')
    return Records(whole('done', done, 1, MAX_CARDS), found, told)


def _parcel(record: Any, vectors: Any) -> Parcel:
    pacing.pause()
    parcel = Parcel(vetting.record(record))
    for space, pair in vetting.table('vectors', vectors, MAX_VECTORS).items():
        data = vetting.octets('a vector', row('a vector', pair, 2)[1])
        if len(data) % 2:
            raise InvalidInputError('a vector must be of 16-bit numbers')
        parcel.vectors[space] = vetting.embedding(space, pair[0], np.frombuffer(data, '<f2'))
    return parcel


def _read(identity: Any, name: Any, crc: Any, offset: Any) -> Read:
    origin, seq = row('an id', identity, 2, 2)
    checked = Id(vetting.origin(origin), whole('a sequence number', seq, 1, vetting.LAST_SEQ))
    return Read(checked, validation.word('name', name), whole('crc', crc), whole('offset', offset))


def _piece(data: Any) -> Piece:
    return Piece(None if data is None else vetting.octets('a piece', data))


_READERS: dict[str, tuple[int, Callable[..., Message]]] = {
    'hello': (5, _hello),
    'who': (0, Who),
    'lineage': (1, _lineage),
    'pull': (3, _pull),
    'offer': (4, _offer),
    'want': (2, _want),
    'records': (3, _records),
    'read': (4, _read),
    'piece': (1, _piece),
}
