"""Finding the messages in the pages of an SQLite file that SQLite itself calls malformed.

In a file that is cut short, the tree that leads to the rows is often lost while the leaves that
hold them are intact. The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

_TABLE_LEAF = 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_MALFORMED = (IndexError, KeyError, ValueError, struct.error)


class Pages:
    """An SQLite file as numbered pages, from 1 to `count`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(0)
        header = file.read(100).ljust(100, b'\0')
        size = int.from_bytes(header[16:18], 'big')
        self._size = 65536 if size == 1 else max(size, 512)
        self._usable = self._size - header[20]
        self.count = file.seek(0, io.SEEK_END) // self._size
        self.cut_short = self.count < int.from_bytes(header[28:32], 'big')

    def messages(self, number: int) -> Iterator[tuple[int, int, bytes]]:
        """Yield the topic id, log time and data of each whole row of `messages` on a page."""
        page = self._page(number)
        if not page or page[0] != _TABLE_LEAF:
            return
        cells = min(int.from_bytes(page[3:5], 'big'), (len(page) - 8) // 2)
        for offset in struct.unpack_from(f'>{cells}H', page, 8):
            with suppress(*_MALFORMED):
                yield _message(self._payload(page, offset))

    def _page(self, number: int) -> bytes:
        if not 1 <= number <= self.count:
            return b''
        self._file.seek((number - 1) * self._size)
        return self._file.read(self._usable)

    def _payload(self, page: bytes, at: int) -> bytes:
        size, at = _varint(page, at)
        _, at = _varint(page, at)  # The row id.
        if size > self.count * self._size:
            raise ValueError('a row is larger than its file')
        most, least = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        here = size if size <= most else least + (size - least) % (self._usable - 4)
        here = here if here <= most else least
        payload, link = bytearray(page[at : at + here]), page[at + here : at + here + 4]
        while len(payload) < size:
            overflow = self._page(int.from_bytes(link, 'big'))
            if not overflow:
                raise ValueError('the rest of a row is lost')
            link = overflow[:4]
            payload += overflow[4:]
        return bytes(payload[:size])


def _message(row: bytes) -> tuple[int, int, bytes]:
    """Read a row of (id, topic_id, timestamp, data). Rows of the other tables fail to fit."""
    header_size, at = _varint(row, 0)
    kinds: list[int] = []
    while at < header_size and len(kinds) < 5:
        kind, at = _varint(row, at)
        kinds.append(kind)
    row_id, topic_kind, time_kind, data_kind = kinds
    numbers = []
    for kind in (topic_kind, time_kind):
        size = _INTEGER_SIZES[kind]
        value = int.from_bytes(row[at : at + size], 'big', signed=True)
        numbers.append(value if size else kind - 8)
        at += size
    if row_id or data_kind != 12 + 2 * (len(row) - at):
        raise ValueError('not a message')
    return numbers[0], numbers[1], row[at:]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9
