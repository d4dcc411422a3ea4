"""Validation of data from another robot or a file. Each check raises `InvalidInputError`."""

import math
import zlib
from typing import Any

import numpy as np

from memory_node import images, validation
from memory_node.corrections import KNOT_SIZE
from memory_node.derived.procedures.ledger import Ledger
from memory_node.engine import Embedding, Run
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError
from memory_node.fleet.sync_record import SITE
from memory_node.images import IMAGE
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import MAX_EPOCHS, MAX_KNOTS, Id
from memory_node.validation import as_int, as_list, as_map

MAX_SEQ = 10**15 - 1
_MAX_ORIGIN = 2**62 - 1
_MAX_TIME = 2.0**33
_MAX_METRES = 2e8
_MAX_DEPTH = 16
_MAX_CORRECTIONS = 4096


def as_bytes(name: str, value: Any) -> bytes:
    """Return bytes."""
    if not isinstance(value, bytes):
        raise InvalidInputError(f'{name} must be bytes, not {validation.shown(value)}')
    return value


def plain_data(value: Any, depth: int = 0) -> Any:
    """Return nested data, if a store can write it and read it back."""
    if depth > _MAX_DEPTH:
        raise LimitError(f'data is nested more than {_MAX_DEPTH} deep')
    if isinstance(value, dict | list):
        for item in [*as_map('data', value), *value.values()] if isinstance(value, dict) else value:
            plain_data(item, depth + 1)
    elif isinstance(value, str):
        validation.text('a string', value, 2**24)
    elif type(value) is int:
        as_int('a number', value, -(2**63), 2**64 - 1)
    elif not isinstance(value, bool | float | bytes | None):
        raise InvalidInputError(f'{validation.shown(value)} is not plain data')
    return value


def origin(value: Any) -> int:
    """Return a run's origin, the number that starts each of its episodes' ids."""
    return as_int('origin', value, 0, _MAX_ORIGIN)


def episode_id(value: Any) -> Id:
    """Parse an episode's id."""
    parsed = Id.parse(value) if isinstance(value, str) else None
    if parsed is None:
        raise InvalidInputError(f'{validation.shown(value)} is not an id')
    return parsed


def seq_range(value: Any) -> tuple[int, int]:
    """Return the first and the last of a range of sequence numbers."""
    first = as_int('the start of a range', as_list('a range', value, 2)[0], 1, MAX_SEQ)
    return first, as_int('the end of a range', value[1], first, MAX_SEQ)


def record(value: Any) -> Record:
    """Return a record with its fields normalised. Fields unknown to this release are kept."""
    given = plain_data(as_map('a record', value))
    episode_id(given.get('id'))
    if 'stamp' not in given:
        raise InvalidInputError('a record needs a stamp')
    clean = _part(given)
    amendments = [_amendment(one) for one in as_list('amendments', clean.pop('amendments', []))]
    records.join(clean, amendments)
    as_map('attachments', records.listed(clean), validation.MAX_LIST_ITEMS)
    validation.text('key', clean.get('key', ''), 2 * validation.MAX_TEXT_BYTES)
    validation.number('drive', clean.get('drive', 0), 0, 1)
    validation.words('tags', as_list('tags', clean.get('tags', [])))
    for name in ('own_vector', 'has_motion', 'peer', 'shed', SITE):
        validation.flag(name, clean.get(name, False))
    for number in as_list('revision', clean.get('revision', [0, 0]), 2, 2):
        as_int('revision', number, 0, _MAX_ORIGIN)
    return clean


def run(value: Any) -> Run:
    """Return a run's record."""
    given: Run = plain_data(as_map('a run', value))
    for name in ('simulated', 'local'):
        validation.flag(name, given.get(name, False))
    as_int('revision', given.get('revision', 0), 0, 2**32)
    for one in as_list('corrections', given.get('corrections', []), 0, _MAX_CORRECTIONS):
        low, high, offset = (
            validation.number('a correction', n) for n in as_list('a correction', one, 4, 4)[:3]
        )
        for moved in (low + offset, high + offset):
            validation.number('a corrected time', moved, -_MAX_TIME, _MAX_TIME)
        if one[3] != math.inf:
            validation.number('a correction', one[3])
    as_int('pose_revision', given.get('pose_revision', 0), 0, 2**32)
    for one in as_list('poses', given.get('poses', []), 0, MAX_EPOCHS):
        _pose_correction(as_map('a pose correction', one))
    for name in ('forgotten', 'evicted'):
        for one in as_list(name, given.get(name, [])):
            seq_range(one)
    return given


def embedding(space: str, of: Any, vector: Any) -> Embedding:
    """Return a unit vector. It is not normalised again, which would change its last bits."""
    if not validation.word('space', space):
        raise InvalidInputError('a space needs a name')
    validation.unit_vector(vector)
    given = np.asarray(vector, np.float64)
    if given.ndim != 1 or abs(math.sqrt(given.dot(given)) - 1) > 0.01:
        raise InvalidInputError(f'the vector in space {space!r} is not a unit vector')
    return Embedding(validation.word('the input of a vector', of), given.astype(np.float32))


def attachment(name: str, data: bytes, listing: list[Any]) -> bytes:
    """Return an attachment's data, if its size and CRC match its record's listing."""
    if [len(data), zlib.crc32(data)] != listing[1:3]:
        raise InvalidInputError(f'attachment {name!r} is damaged: its size or its CRC is wrong')
    if name == IMAGE:
        images.inspect(data)
    return data


def _pose_correction(given: dict[str, Any]) -> None:
    as_int('an epoch', given.get('epoch'))
    for name in ('frame', 'map_id'):
        validation.word(name, given.get(name))
    rows = as_list('knots', given.get('knots'), 1, MAX_KNOTS)
    knots = np.array([validation.as_numbers(row, KNOT_SIZE) for row in rows])
    if (np.diff(knots[:, 0]) <= 0).any() or np.abs(knots[:, 1:]).max() > _MAX_METRES:
        raise InvalidInputError('the knots of a pose correction are out of order or out of range')
    if np.abs(np.linalg.norm(knots[:, -4:], axis=1) - 1).max() > 0.01:
        raise InvalidInputError('a pose correction has a rotation that is not a unit quaternion')


def _amendment(value: Any) -> Record:
    given = as_map('an amendment', value)
    episode_id(given.get('id'))
    as_int('turn', given.get('turn'), 1, MAX_SEQ)
    if 'id' in as_map('the fields of an amendment', given.get('fields')):
        raise InvalidInputError('an amendment cannot change an id')
    return given | {'fields': _part(given['fields'])}


def _part(given: Record) -> Record:
    for name, listing in as_map('attachments', given.get('attachments', {})).items():
        validation.word('attachment name', name)
        validation.word('media type', as_list('an attachment', listing, 3)[0])
        as_int('the size of an attachment', listing[1], 0, validation.MAX_ATTACHMENT_BYTES)
        as_int('the CRC of an attachment', listing[2], 0, 2**32 - 1)
    as_map('embeddings', given.get('embeddings', {}))
    for name, mark in as_map('measured', given.get(records.MEASURED, {})).items():
        validation.choice('a measured field', name, ('pose', 'target'))
        as_int('an epoch', as_list('a measured pose', mark, 2, 2)[0])
        validation.number('the time of a pose', mark[1], -_MAX_TIME, _MAX_TIME)
    clean = given | records.checked(given)
    if 'ledger' in clean.get('attributes', ()):
        _ledger(Ledger.of(Episode('', 0, attributes=clean['attributes'])))
    return clean


def _ledger(ledger: Ledger | None) -> None:
    """Check a procedure's ledger. None means that the attribute is a caller's, of the same name."""
    if ledger is None:
        return
    lists = ledger.words, ledger.steps, ledger.corrections, ledger.evidence
    texts = [text for one in lists for text in as_list('a list in a ledger', one)]
    times = [ledger.closed_until, ledger.read_until]
    for use in as_map('the uses in a ledger', ledger.counted).values():
        texts.append(as_list('a use in a ledger', use, 2, 2)[0])
        times.append(use[1])
    for text in (ledger.key, ledger.code, ledger.trigger, ledger.success, *texts):
        validation.text('a text in a ledger', text)
    for time in times:
        validation.number('a time in a ledger', time)
    for count in (ledger.successes, ledger.failures):
        as_int('a count in a ledger', count)
