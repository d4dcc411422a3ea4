"""How a value is stored in LMDB: in chunks of at most one page, each with a CRC.

A value of several pages would need contiguous free pages, and a store that has evicted for a
while has none left. A chunk's key is the value's key and a 16-bit index, so no key of a
table may be the start of another.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgpack

from memory_node.errors import StoreError

_PAGE_HEADER = 16
_CHUNK_HEADER = struct.Struct('>I?')  # The CRC of the key and of all after it; whether more follow
_INDEX = struct.Struct('>H')
_FIRST = _INDEX.pack(0)
_MAX_CHUNKS = 2**16


class DamagedValueError(StoreError):
    """A value fails its CRC, or one of its chunks is missing."""

    key = b''


def pack(value: Any) -> bytes:
    """Serialise plain data."""
    packed: bytes = msgpack.packb(value)
    return packed


def unpack(data: bytes) -> Any:
    """Undo `pack`."""
    return msgpack.unpackb(data)


def put(txn: Any, table: Any, key: bytes, value: bytes, page_size: int) -> None:
    """Write a value, and remove what is left of a longer one."""
    room = page_size - _PAGE_HEADER - _CHUNK_HEADER.size
    count = max(1, -(-len(value) // room))
    for index in range(count):
        chunk_key = key + _INDEX.pack(index)
        body = (b'\1' if index + 1 < count else b'\0') + value[index * room : (index + 1) * room]
        crc = zlib.crc32(body, zlib.crc32(chunk_key))
        txn.put(chunk_key, crc.to_bytes(4, 'big') + body, db=table)
    while txn.delete(key + _INDEX.pack(count), db=table):
        count += 1


def put_many(txn: Any, table: Any, pairs: Mapping[bytes, bytes], page_size: int) -> None:
    """Write values by key. Those that are short and new, as most are, take one call in all."""
    room = page_size - _PAGE_HEADER - _CHUNK_HEADER.size
    chunks = []
    for key, value in pairs.items():
        if len(value) > room:
            put(txn, table, key, value, page_size)
        else:
            chunk_key, body = key + _FIRST, b'\0' + value
            crc = zlib.crc32(body, zlib.crc32(chunk_key))
            chunks.append((chunk_key, crc.to_bytes(4, 'big') + body))
    with txn.cursor(table) as cursor:
        _, added = cursor.putmulti(chunks, overwrite=False)
    if added < len(chunks):
        for key, value in pairs.items():
            if len(value) <= room:
                put(txn, table, key, value, page_size)


def get(txn: Any, table: Any, key: bytes) -> bytes | None:
    """Read a value, or None if there is none."""
    first = txn.get(chunk_key := key + _FIRST, None, table)
    if first is not None and is_sound(chunk_key, first) and not first[4]:  # Most are one chunk.
        return bytes(first[_CHUNK_HEADER.size :])
    parts: list[bytes] = []
    while True:
        chunk_key = key + _INDEX.pack(len(parts))
        chunk = txn.get(chunk_key, None, table)
        if chunk is None and not parts:
            return None
        if chunk is None or not is_sound(chunk_key, chunk):
            error = DamagedValueError(f'the value at key {key.hex()} is damaged: it fails its CRC')
            error.key = key
            raise error
        parts.append(chunk[_CHUNK_HEADER.size :])
        if not chunk[4]:
            return b''.join(parts)


def get_unchecked(txn: Any, table: Any, key: bytes) -> bytes | None:
    """Read a long value without checking its chunks, for a caller that has a CRC of the whole."""
    with txn.cursor(table) as cursor:
        if not cursor.set_key(key + _INDEX.pack(0)):
            return None
        parts = []
        for chunk in cursor.iternext(keys=False):
            parts.append(chunk[_CHUNK_HEADER.size :])
            if len(chunk) < _CHUNK_HEADER.size or not chunk[4] or len(parts) == _MAX_CHUNKS:
                break
        return b''.join(parts)


def drop(txn: Any, table: Any, prefix: bytes) -> None:
    """Delete every value whose key starts with `prefix`."""
    with txn.cursor(table) as cursor:
        while cursor.set_range(prefix) and cursor.key().startswith(prefix):
            cursor.delete()


def join(chunks: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes | None]]:
    """Turn a table's chunks, in key order, into its values. A damaged value is None."""
    key: bytes | None = None
    parts: list[bytes] | None = None
    for chunk_key, chunk in chunks:
        if chunk_key[:-2] != key:
            if key is not None and parts is not None:
                yield key, None
            key, parts = chunk_key[:-2], []
        if parts is None:
            continue
        if chunk_key[-2:] != _INDEX.pack(len(parts)) or not is_sound(chunk_key, chunk):
            parts = None
            yield key, None
            continue
        parts.append(chunk[_CHUNK_HEADER.size :])
        if not chunk[4]:
            yield key, b''.join(parts)
            parts = None
    if key is not None and parts is not None:
        yield key, None


def is_sound(key: bytes, chunk: bytes) -> bool:
    """Tell whether a chunk passes its CRC."""
    crc = zlib.crc32(chunk[4:], zlib.crc32(key))
    return len(chunk) >= _CHUNK_HEADER.size and crc == int.from_bytes(chunk[:4], 'big')
