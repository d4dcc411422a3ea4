"""ROS 1 bags, format 2.0.

`rosbags` refuses a bag without its index, which is what a killed recorder leaves, so the records
are read here.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from memory_node.bags.compression import decompress
from memory_node.bags.contents import (
    BagFile,
    BagTopic,
    Block,
    FileContents,
    Qos,
    RawMessage,
    Warn,
)
from memory_node.errors import InvalidInputError

MAGIC = b'#ROSBAG V2.0\n'
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b'\x02', b'\x05', b'\x06', b'\x07'
_MAX_HEADER = 2**20
_MALFORMED = (KeyError, struct.error)

_Fields = dict[bytes, bytes]


class _Record(NamedTuple):
    op: bytes
    fields: _Fields
    data: bytes
    whole: bool
    start: int
    end: int


class Ros1File(BagFile):
    """Reads by the index at the end of the file or, without one, by scanning all of it."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self._warn = warn
        self.contents = FileContents()
        with path.open('rb') as file:
            self._size = file.seek(0, io.SEEK_END)
            header = next(_records(file, len(MAGIC), self._size), None)
            if header is None:
                raise InvalidInputError('it is cut short before its first message')
            if header.fields.get(b'encryptor', b'').removeprefix(b'rosbag/NoEncryptor'):
                raise InvalidInputError('it is encrypted; run rosbag decrypt first')
            if not self._read_index(file, header.fields):
                warn('the file is cut short or has no index; reading all that is there')
                self.contents = FileContents()
                self._walk(file, header.end)

    def _read_index(self, file: BinaryIO, header: _Fields) -> bool:
        try:
            index = _number(header[b'index_pos'])
            chunks = 0
            for record in _records(file, index or self._size, self._size):
                if not record.whole:
                    return False
                if record.op == _CONNECTION:
                    self._add_connection(record)
                elif record.op == _CHUNK_INFO:
                    chunks += 1
                    self._add_chunk(record, index)
            wanted = _number(header[b'chunk_count']), _number(header[b'conn_count'])
        except _MALFORMED:
            return False
        return 0 < index <= self._size and (chunks, len(self.contents.topics)) == wanted

    def _walk(self, file: BinaryIO, start: int) -> None:
        for chunk in _records(file, start, self._size):
            messages = []
            for record in self._unpack(chunk):
                with suppress(*_MALFORMED):
                    if record.op == _CONNECTION:
                        self._add_connection(record)
                    elif record.op == _MESSAGE:
                        fields = record.fields
                        messages.append((_number(fields[b'conn']), _time(fields[b'time'])))
            self.contents.add_block(chunk.start, chunk.end, messages)

    def _add_connection(self, record: _Record) -> None:
        details = _fields(record.data)
        self.contents.topics[_number(record.fields[b'conn'])] = BagTopic.recorded(
            record.fields[b'topic'].decode(errors='replace'),
            details[b'type'].decode(errors='replace'),
            'ros1',
            details.get(b'message_definition', b'').decode(errors='replace'),
            Qos(latched=details.get(b'latching') == b'1'),
        )

    def _add_chunk(self, info: _Record, index: int) -> None:
        if counts := dict(struct.iter_unpack('<II', info.data)):
            self.contents.counts.update(counts)
            start, end = _time(info.fields[b'start_time']), _time(info.fields[b'end_time'])
            self.contents.blocks.append(
                Block(start, end, _number(info.fields[b'chunk_pos']), index)
            )

    def _read(self, file: BinaryIO, block: Block) -> list[RawMessage]:
        chunk = next(_records(file, block.first, block.last), None)
        messages = []
        for record in self._unpack(chunk) if chunk else ():
            with suppress(*_MALFORMED):
                if record.op == _MESSAGE:
                    topic = self.contents.topics[_number(record.fields[b'conn'])]
                    messages.append(RawMessage(topic, _time(record.fields[b'time']), record.data))
        return sorted(messages, key=attrgetter('log_time_ns'))

    def _unpack(self, chunk: _Record) -> Iterator[_Record]:
        if chunk.op != _CHUNK:
            return
        method = chunk.fields.get(b'compression', b'').decode(errors='replace')
        size = _number(chunk.fields.get(b'size', b''))
        try:  # A chunk that was left open declares nothing.
            plain = decompress(chunk.data, method, size if chunk.whole else size or None)
        except InvalidInputError as error:
            self._warn(f'a chunk is left out: {error}')
            return
        if chunk.whole and len(plain) != size:
            self._warn('a chunk is damaged; some of its messages are lost')
        yield from (inner for inner in _records(io.BytesIO(plain), 0, len(plain)) if inner.whole)


def _records(file: BinaryIO, start: int, last: int) -> Iterator[_Record]:
    while start + 8 <= last:
        file.seek(start)
        header_length = _number(file.read(4))
        data_start = start + header_length + 8
        if header_length > _MAX_HEADER or data_start > last:
            return
        fields = _fields(file.read(header_length))
        if b'op' not in fields:
            return
        length = _number(file.read(4))
        # A recorder fills in a chunk's length only when it closes the chunk.
        left_open = fields[b'op'] == _CHUNK and not length and fields.get(b'size') == bytes(4)
        end = last if left_open else min(data_start + length, last)
        data = file.read(end - data_start)
        yield _Record(fields[b'op'], fields, data, len(data) == length, start, end)
        start = end


def _fields(header: bytes) -> _Fields:
    fields = {}
    at = 0
    while length := _number(header[at : at + 4]):
        name, _, value = header[at + 4 : at + 4 + length].partition(b'=')
        fields[name] = value
        at += 4 + length
    return fields


def _number(value: bytes) -> int:
    return int.from_bytes(value, 'little')


def _time(value: bytes) -> int:
    seconds, nanoseconds = struct.unpack('<II', value)
    return int(seconds * 10**9 + nanoseconds)
