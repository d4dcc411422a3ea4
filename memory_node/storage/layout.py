"""The tables of a store and their keys. An episode's keys start with its slot, a reused number."""

import struct
from collections.abc import Iterable
from enum import Enum
from itertools import repeat

import numpy as np

from memory_node.storage import values
from memory_node.validation import Vector

_SLOT = struct.Struct('>I')
_PART = struct.Struct('>IH')
_OWNER = struct.Struct('>Q')
# Keys in the table `meta`
SPACES = values.pack('spaces')
EVICTED = values.pack('evicted')


class Table(Enum):
    """The named databases of format 1. A file that lacks one of them is damaged."""

    META = b'meta'
    RUNS = b'runs'
    EPISODES = b'episodes'
    VECTORS = b'vectors'
    BLOBS = b'blobs'
    USES = b'uses'
    FIGURES = b'figures'

    __hash__ = object.__hash__  # Enum's own is slow, and tables are keys on every write.


INDEXED = (Table.EPISODES, Table.VECTORS)  # What the indexes are made from


def slot_key(slot: int) -> bytes:
    """Return a record's key, which is also the start of its vectors' and blobs' keys."""
    return _SLOT.pack(slot)


def record_keys(slots: Iterable[int]) -> list[tuple[Table, bytes]]:
    """Return the table and the key of some slots' records."""
    return list(zip(repeat(Table.EPISODES), map(_SLOT.pack, slots)))


def vector_keys(slots: Iterable[int], number: int) -> list[tuple[Table, bytes]]:
    """Return the table and the key of some slots' vectors in the space of a number."""
    return list(zip(repeat(Table.VECTORS), map(_PART.pack, slots, repeat(number))))


def part_key(slot: int, number: int) -> bytes:
    """Return the key of a vector or a blob. `number` is that of the space, or of the blob."""
    return _PART.pack(slot, number)


def slot_of(key: bytes) -> int:
    """Return the slot that a key belongs to."""
    return int.from_bytes(key[: _SLOT.size], 'big')


def part_of(key: bytes) -> int:
    """Return the number that `part_key` was given."""
    return int.from_bytes(key[_SLOT.size :], 'big')


def everything_in(slot: int) -> list[tuple[Table, bytes]]:
    """Return the key prefixes to drop in order to delete a slot's episode."""
    return [(table, slot_key(slot)) for table in (Table.EPISODES, Table.VECTORS, Table.BLOBS)]


def pack_vector(owner: int, vector: Vector) -> bytes:
    """Serialise a vector as float16, prefixed with `owner`, its episode's `Id.number`."""
    return _OWNER.pack(owner) + vector.astype('<f2').tobytes()


def unpack_vectors(packed: list[bytes]) -> tuple[list[int], Vector]:
    """Undo `pack_vector` for vectors of one length."""
    rows = np.frombuffer(b''.join(packed), '<f2').reshape(len(packed), -1)
    owners = [_OWNER.unpack_from(value)[0] for value in packed]
    return owners, rows[:, _OWNER.size // 2 :].astype(np.float32)


def owner_of(packed: bytes) -> int:
    """Return the `Id.number` of a packed vector's episode."""
    return int.from_bytes(packed[: _OWNER.size], 'big')


def is_vector(value: bytes) -> bool:
    """Tell whether some bytes could have come from `pack_vector`, which is given unit vectors."""
    if len(value) % 2 or len(value) <= _OWNER.size:
        return False
    with np.errstate(all='ignore'):
        return bool(abs(np.linalg.norm(unpack_vectors([value])[1]) - 1) < 0.01)
