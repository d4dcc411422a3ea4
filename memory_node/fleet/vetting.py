"""Checks on what comes from another robot or from a file. Each raises `InvalidInputError`."""

import math
import zlib
from typing import Any

import numpy as np

from memory_node import images, validation
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError
from memory_node.fleet.parcel import Embedding, Run
from memory_node.images import IMAGE
from memory_node.knowledge.procedures.ledger import Ledger
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id

LAST_SEQ = 10**15 - 1
_LAST_ORIGIN = 2**62 - 1
_FARTHEST_TIME = 2.0**33
_DEEPEST = 16
_MAX_CORRECTIONS = 4096


def whole(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    """Return an integer. Unlike `checks.integer`, this is exact beyond 53 bits."""
    if type(value) is not int or not low <= value <= high:
        raise InvalidInputError(
            f'{name} must be a whole number from {low} to {high}, not {validation.shown(value)}'
        )
    return value


def row(name: str, value: Any, least: int = 0, most: float = math.inf) -> list[Any]:
    """Return a list of a fitting length."""
    if not isinstance(value, list):
        raise InvalidInputError(f'{name} must be a list, not {validation.shown(value)}')
    if not least <= len(value) <= most:
        raise InvalidInputError(f'{name} cannot have {len(value)} items')
    return value


def table(name: str, value: Any, most: float = math.inf) -> dict[str, Any]:
    """Return a map whose keys are strings."""
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InvalidInputError(f'{name} must be a map of names, not {validation.shown(value)}')
    if len(value) > most:
        raise LimitError(f'{name} has {len(value)} items; the limit is {most}')
    return value


def octets(name: str, value: Any) -> bytes:
    """Return bytes."""
    if not isinstance(value, bytes):
        raise InvalidInputError(f'{name} must be bytes, not {validation.shown(value)}')
    return value


def plain(value: Any, depth: int = 0) -> Any:
    """Return data of any shape that a store can write and read again."""
    if depth > _DEEPEST:
        raise LimitError(f'data is nested more than {_DEEPEST} deep')
    if isinstance(value, dict | list):
        for item in [*table('data', value), *value.values()] if isinstance(value, dict) else value:
            plain(item, depth + 1)
    elif isinstance(value, str):
        validation.text('a string', value, 2**24)
    elif type(value) is int:
        whole('a number', value, -(2**63), 2**64 - 1)
    elif not isinstance(value, bool | float | bytes | None):
        raise InvalidInputError(f'{validation.shown(value)} is not plain data')
    return value


def origin(value: Any) -> int:
    """Return the origin of a run."""
    return whole('origin', value, 0, _LAST_ORIGIN)


def identity(value: Any) -> Id:
    """Return the id that a string spells."""
    parsed = Id.parse(value) if isinstance(value, str) else None
    if parsed is None:
        raise InvalidInputError(f'{validation.shown(value)} is not an id')
    return parsed


def span(value: Any) -> tuple[int, int]:
    """Return the first and the last of a range of sequence numbers."""
    first = whole('the start of a range', row('a range', value, 2)[0], 1, LAST_SEQ)
    return first, whole('the end of a range', value[1], first, LAST_SEQ)


def record(value: Any) -> Record:
    """Return a record with clean fields. Those that this release does not know are kept."""
    given = plain(table('a record', value))
    identity(given.get('id'))
    if 'stamp' not in given:
        raise InvalidInputError('a record needs a stamp')
    clean = _part(given)
    amendments = [_amendment(one) for one in row('amendments', clean.pop('amendments', []))]
    records.join(clean, amendments)
    table('attachments', records.listed(clean), validation.MAX_LIST_ITEMS)
    validation.text('key', clean.get('key', ''), 2 * validation.MAX_TEXT_BYTES)
    validation.number('drive', clean.get('drive', 0), 0, 1)
    validation.words('tags', row('tags', clean.get('tags', [])))
    for name in ('own_vector', 'has_motion', 'peer', 'shed'):
        validation.flag(name, clean.get(name, False))
    for number in row('revision', clean.get('revision', [0, 0]), 2, 2):
        whole('revision', number, 0, _LAST_ORIGIN)
    return clean


def run(value: Any) -> Run:
    """Return a run's record."""
    given: Run = plain(table('a run', value))
    for name in ('simulated', 'local'):
        validation.flag(name, given.get(name, False))
    whole('revision', given.get('revision', 0), 0, 2**32)
    for one in row('corrections', given.get('corrections', []), 0, _MAX_CORRECTIONS):
        low, high, offset = (
            validation.number('a correction', n) for n in row('a correction', one, 4, 4)[:3]
        )
        for moved in (low + offset, high + offset):
            validation.number('a corrected time', moved, -_FARTHEST_TIME, _FARTHEST_TIME)
        if one[3] != math.inf:
            validation.number('a correction', one[3])
    for name in ('forgotten', 'evicted'):
        for one in row(name, given.get(name, [])):
            span(one)
    return given


def embedding(space: str, of: Any, vector: Any) -> Embedding:
    """Return a vector of length one. It is not scaled again, which would change its last bits."""
    if not validation.word('space', space):
        raise InvalidInputError('a space needs a name')
    validation.unit_vector(vector)
    given = np.asarray(vector, np.float64)
    if given.ndim != 1 or abs(math.sqrt(given.dot(given)) - 1) > 0.01:
        raise InvalidInputError(f'the vector in space {space!r} is not of length one')
    return Embedding(validation.word('what a vector is of', of), given.astype(np.float32))


def attachment(name: str, data: bytes, listing: list[Any]) -> bytes:
    """Return the data of an attachment, if it is what its record lists."""
    if [len(data), zlib.crc32(data)] != listing[1:3]:
        raise InvalidInputError(f'attachment {name!r} is damaged: it fails its size or its CRC')
    if name == IMAGE:
        images.inspect(data)
    return data


def _amendment(value: Any) -> Record:
    given = table('an amendment', value)
    identity(given.get('id'))
    whole('turn', given.get('turn'), 1, LAST_SEQ)
    if 'id' in table('the fields of an amendment', given.get('fields')):
        raise InvalidInputError('an amendment cannot change an id')
    return given | {'fields': _part(given['fields'])}


def _part(given: Record) -> Record:
    for name, listing in table('attachments', given.get('attachments', {})).items():
        validation.word('attachment name', name)
        validation.word('media type', row('an attachment', listing, 3)[0])
        whole('the size of an attachment', listing[1], 0, validation.MAX_ATTACHMENT_BYTES)
        whole('the CRC of an attachment', listing[2], 0, 2**32 - 1)
    table('embeddings', given.get('embeddings', {}))
    clean = given | records.checked(given)
    if 'ledger' in clean.get('attributes', ()):
        _ledger(Ledger.of(Episode('', 0, attributes=clean['attributes'])))
    return clean


def _ledger(ledger: Ledger | None) -> None:
    """Check what a procedure keeps as JSON. One that is no ledger at all is only an attribute."""
    if ledger is None:
        return
    lists = ledger.words, ledger.steps, ledger.corrections, ledger.evidence
    texts = [text for one in lists for text in row('a list in a ledger', one)]
    times = [ledger.closed_until, ledger.read_until]
    for use in table('the uses in a ledger', ledger.counted).values():
        texts.append(row('a use in a ledger', use, 2, 2)[0])
        times.append(use[1])
    for text in (ledger.key, ledger.code, ledger.trigger, ledger.success, *texts):
        validation.text('a text in a ledger', text)
    for time in times:
        validation.number('a time in a ledger', time)
    for count in (ledger.successes, ledger.failures):
        whole('a count in a ledger', count)
