"""The file `commit.log`: small periodic commits, until LMDB's next transaction takes them in.

A transaction rewrites a dozen pages however little it stores, and flash wears by the page. A frame
of this log takes one or two. Each frame names the last transaction before it, so the next one
makes them all obsolete in the step that stores their values, and the file is then used again from
its start.
"""

import heapq
import os
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from memory_node.storage import folder, values
from memory_node.storage.layout import INDEXED, Table, slot_of
from memory_node.storage.write_queue import Write

NAME = 'commit.log'
SIZE = 2**16
_BLOCK = 4096  # Frames share none, so a torn write cannot harm an earlier one.
_HEADER = struct.Struct('>IIQ')  # The CRC of all after it, the body's length, and the transaction
_CRC_BYTES = 4
Logged = dict[tuple[Table, bytes], bytes]
_Value = TypeVar('_Value', bytes, bytes | None)


class CommitLog:
    """One thread at a time may append.

    Attributes:
        logged: The newest value of each key. It is replaced and never changed, so needs no lock.
        after: The LMDB transaction that they follow.
        end: The bytes of their frames.
    """

    def __init__(self, store: Path) -> None:
        self.logged: Logged = {}
        self.after = self.end = 0
        self._path = store / NAME
        self._is_listed = False  # Its name is on disk.
        self._reading = threading.Lock()

    @property
    def slots(self) -> set[int]:
        """The slots that it changes."""
        return {slot_of(key) for _, key in self.logged}

    def disk_size(self) -> int:
        """Return the bytes that the file takes."""
        return SIZE if self._path.exists() else 0

    def read_on(self, transaction: int) -> int:
        """Take in the frames that follow a transaction, up to the first that is torn or obsolete.

        A file that cannot be read counts as torn. Returns `end`.
        """
        with self._reading:
            if transaction != self.after:
                self.clear()
                self.after = transaction
            with suppress(OSError), self._path.open('rb', 0) as file:
                while body := _body_at(file.fileno(), self.end, transaction):
                    puts = values.unpack(body)
                    self.logged = self.logged | {(Table(t), key): value for t, key, value in puts}
                    self.end += _padded(_HEADER.size + len(body))
            return self.end

    def append(self, writes: Sequence[Write], transaction: int) -> bool:
        """Put writes on disk. Returns False if they must go to LMDB instead."""
        if self.logged and transaction != self.after:
            return False
        if self.end + sum(write.size for write in writes) > SIZE or not all(map(_suits, writes)):
            return False
        new = {(table, key): value for write in writes for table, key, value in write.puts}
        frame = _frame(new, transaction)
        if self.end + len(frame) > SIZE:
            return False
        try:
            self._write(frame)
        except OSError:
            return False
        self.logged, self.after, self.end = self.logged | new, transaction, self.end + len(frame)
        return True

    def as_write(self) -> Write:
        """Return what the next transaction must begin with."""
        return Write([(table, key, value) for (table, key), value in self.logged.items()])

    def clear(self) -> None:
        """Note that a transaction has taken in all that was logged."""
        self.logged, self.end = {}, 0

    def remove(self) -> None:
        """Delete the file, whose obsolete frames still hold what they once logged."""
        self._path.unlink(missing_ok=True)

    def _write(self, frame: bytes) -> None:
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            # Written whole at first, so that no later sync has to change the file's metadata
            is_new = os.fstat(descriptor).st_size < SIZE
            if is_new and self.end:
                raise OSError('the log has lost its earlier frames')
            data = frame.ljust(SIZE, b'\0') if is_new else frame
            if os.pwrite(descriptor, data, self.end) < len(data):
                raise OSError('the disk is full')
            os.fdatasync(descriptor)
        finally:
            os.close(descriptor)
        if not self._is_listed or is_new:
            self._is_listed = False
            folder.sync(self._path.parent)
            self._is_listed = True


def over(
    stored: Iterator[tuple[bytes, _Value]], logged: Logged, table: Table
) -> Iterator[tuple[bytes, _Value]]:
    """Yield a table's keys and values in order, with the logged ones in place of the stored."""
    newer = sorted((key, value) for (of, key), value in logged.items() if of is table)
    if not newer:
        return stored
    both: Iterable[tuple[bytes, _Value]] = heapq.merge(newer, stored, key=_key)
    return (next(same) for _, same in groupby(both, _key))


def _key(pair: tuple[bytes, bytes | None]) -> bytes:
    return pair[0]


def _suits(write: Write) -> bool:
    """Tell whether a write only puts records and vectors, which readers look for here."""
    return not write.drops and all(table in INDEXED for table, _, _ in write.puts)


def _frame(puts: Logged, transaction: int) -> bytes:
    body = values.pack([(table.value, key, value) for (table, key), value in puts.items()])
    rest = _HEADER.pack(0, len(body), transaction)[_CRC_BYTES:] + body
    frame = zlib.crc32(rest).to_bytes(_CRC_BYTES, 'big') + rest
    return frame.ljust(_padded(len(frame)), b'\0')


def _body_at(descriptor: int, offset: int, transaction: int) -> bytes | None:
    header = os.pread(descriptor, _HEADER.size, offset).ljust(_HEADER.size, b'\0')
    crc, length, after = _HEADER.unpack(header)
    if after != transaction or length > SIZE:
        return None
    body = os.pread(descriptor, length, offset + _HEADER.size)
    return body if zlib.crc32(header[_CRC_BYTES:] + body) == crc else None


def _padded(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
