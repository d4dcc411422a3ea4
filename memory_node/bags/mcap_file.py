"""MCAP files.

The readers of `mcap` and `rosbags` stop at the first fault and drop a chunk that is cut short, so
the records are walked here and `mcap` parses them.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, ChunkIndex, Schema, Statistics

from memory_node.bags.compression import decompress
from memory_node.bags.contents import (
    BagFile,
    BagTopic,
    Block,
    FileContents,
    RawMessage,
    Warn,
    parse_qos,
)
from memory_node.errors import InvalidInputError

MAGIC = b'\x89MCAP0\r\n'
_RECORD = struct.Struct('<BQ')  # opcode, length
_FOOTER = struct.Struct('<BQQQI8s')  # opcode, length, summary, its offsets, its CRC, magic
_CHUNK = struct.Struct('<QQQII')  # start, end, plain size, CRC, length of the compression's name
_MESSAGE = struct.Struct('<HIQQ')  # channel, sequence, log time, publish time
_BLOCK_BYTES = 2**20
_MALFORMED = (McapError, struct.error, ValueError, OverflowError)


class McapFile(BagFile):
    """Reads by the summary at the end of the file or, without one, by scanning all of it."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self._warn = warn
        self._schemas: dict[int, Schema] = {}
        self.contents = FileContents()
        with path.open('rb') as file:
            size = file.seek(0, io.SEEK_END)
            if not self._read_summary(file, size):
                declared = self.contents.counts.total()
                self.contents = FileContents(self.contents.topics)
                self._walk(file, size)
                if declared and declared != (found := self.contents.counts.total()):
                    warn(f'the file declares {declared} messages, but {found} were found')

    def _read_summary(self, file: BinaryIO, size: int) -> bool:
        footer = file.seek(max(size - _FOOTER.size, len(MAGIC)))
        _, _, start, _, crc, magic = _FOOTER.unpack(file.read(_FOOTER.size).ljust(_FOOTER.size))
        if magic != MAGIC:
            self._warn('the file is cut short; reading all that is there')
            return False
        if not start:  # The summary is optional.
            return False
        if not self._parse_summary(file, start, footer, crc):
            self._warn('its index is damaged; reading without it')
            return False
        found = self.contents
        return bool(found.blocks and found.counts) and all(
            number in found.topics and found.topics[number].type_name for number in found.counts
        )

    def _parse_summary(self, file: BinaryIO, start: int, footer: int, crc: int) -> bool:
        if start > footer:
            return False
        file.seek(start)
        if crc and zlib.crc32(file.read()[: -4 - len(MAGIC)]) != crc:
            return False
        try:
            for opcode, body in self._records(file, start, footer):
                self._parse_record(opcode, body)
        except _MALFORMED:
            return False
        return all(block.last <= start for block in self.contents.blocks)

    def _walk(self, file: BinaryIO, size: int) -> None:
        first = last = len(MAGIC)
        messages: list[tuple[int, int]] = []
        for opcode, start, end in _spans(file, first, size):
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                break
            for inner, body in self._records(file, start, end):
                with suppress(*_MALFORMED):
                    if inner == Opcode.MESSAGE:
                        number, _, log_time, _ = _MESSAGE.unpack_from(body)
                        messages.append((number, log_time))
                    elif inner in (Opcode.SCHEMA, Opcode.CHANNEL):
                        self._parse_record(inner, body)
            last = end
            if last - first > _BLOCK_BYTES or opcode == Opcode.CHUNK:
                self.contents.add_block(first, last, messages)
                first, messages = last, []
        else:
            file.seek(max(size - len(MAGIC), len(MAGIC)))
            if file.read() == MAGIC:
                self._warn('the file is damaged; reading what comes before the fault')
        self.contents.add_block(first, last, messages)

    def _parse_record(self, opcode: int, body: bytes) -> None:
        stream = ReadDataStream(io.BytesIO(body))
        if opcode == Opcode.SCHEMA:
            schema = Schema.read(stream)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = Channel.read(stream)
            known = self._schemas.get(channel.schema_id)
            self.contents.topics[channel.id] = BagTopic.recorded(
                channel.topic,
                known.name if known else '',
                channel.message_encoding,
                known.data.decode(errors='replace') if known else '',
                parse_qos(channel.metadata.get('offered_qos_profiles', '')),
            )
        elif opcode == Opcode.STATISTICS:
            self.contents.counts.update(Statistics.read(stream).channel_message_counts)
        elif opcode == Opcode.CHUNK_INDEX:
            index = ChunkIndex.read(stream)
            first, last = index.chunk_start_offset, index.chunk_start_offset + index.chunk_length
            # A chunk of definitions alone has no span of time.
            if index.message_index_offsets or index.message_end_time:
                block = Block(index.message_start_time, index.message_end_time, first, last)
                self.contents.blocks.append(block)

    def _read(self, file: BinaryIO, block: Block) -> list[RawMessage]:
        messages = []
        for opcode, body in self._records(file, block.first, block.last):
            if opcode == Opcode.MESSAGE and len(body) >= _MESSAGE.size:
                number, _, log_time, _ = _MESSAGE.unpack_from(body)
                topic = self.contents.topics.get(number)
                if topic and block.start_ns <= log_time <= block.end_ns:
                    messages.append(RawMessage(topic, log_time, body[_MESSAGE.size :]))
        return sorted(messages, key=attrgetter('log_time_ns'))

    def _records(self, file: BinaryIO, first: int, last: int) -> Iterator[tuple[int, bytes]]:
        """Yield the whole records between two offsets, with those of a chunk in its place."""
        for opcode, start, end in _spans(file, first, last):
            if opcode == Opcode.ATTACHMENT:
                continue
            file.seek(start)
            _, length = _RECORD.unpack(file.read(_RECORD.size))
            body = file.read(end - start - _RECORD.size)
            if opcode == Opcode.CHUNK:
                yield from _inner_records(self._unpack(body, whole=len(body) == length))
            elif len(body) == length:
                yield opcode, body

    def _unpack(self, chunk: bytes, whole: bool) -> bytes:
        if len(chunk) < _CHUNK.size:
            return b''
        _, _, size, crc, name_length = _CHUNK.unpack_from(chunk)
        name_end = _CHUNK.size + name_length
        method = chunk[_CHUNK.size : name_end].decode(errors='replace')
        try:
            plain = decompress(chunk[name_end + 8 :], method, size if whole else size or None)
        except InvalidInputError as error:
            if whole or name_end <= len(chunk):
                self._warn(f'a chunk is left out: {error}')
            return b''
        if whole and (len(plain) != size or (crc and zlib.crc32(plain) != crc)):
            self._warn('a chunk is damaged; some of its messages may be lost or wrong')
        return plain


def _spans(file: BinaryIO, start: int, last: int) -> Iterator[tuple[int, int, int]]:
    """Yield each record's opcode, start and end. The end of one that is cut short is `last`."""
    while start + _RECORD.size <= last:
        file.seek(start)
        head = file.read(_RECORD.size)
        if len(head) < _RECORD.size or not head[0]:  # A power loss can leave a run of zeros.
            return
        opcode, length = _RECORD.unpack(head)
        end = min(start + _RECORD.size + length, last)
        yield opcode, start, end
        start = end


def _inner_records(plain: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + _RECORD.size <= len(plain):
        opcode, length = _RECORD.unpack_from(plain, at)
        at += _RECORD.size + length
        if not opcode or at > len(plain):
            return
        yield opcode, plain[at - length : at]
