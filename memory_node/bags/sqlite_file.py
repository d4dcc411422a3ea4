"""rosbag2's SQLite files of every schema version, even those that SQLite calls malformed."""

import io
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from memory_node.bags.contents import (
    BagFile,
    BagTopic,
    Block,
    FileContents,
    RawMessage,
    Warn,
    in_time_order,
    parse_qos,
)
from memory_node.errors import InvalidInputError

MAGIC = b'SQLite format 3\0'
_BLOCK_ROWS = 4096
# SQLite's own error text may quote damaged bytes, which Python then fails to decode.
_MALFORMED = (sqlite3.Error, UnicodeDecodeError)
# Blocks are ranges of row ids, so that nothing depends on the index of timestamps being sound.
_ROWS = "SELECT id, topic_id, timestamp FROM messages WHERE typeof(timestamp) = 'integer'"

_TABLE_LEAF = 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_MALFORMED_ROW = (IndexError, KeyError, ValueError, struct.error)


class SqliteFile(BagFile):
    """Reads through SQLite or, if it rejects the table of messages, page by page."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self._warn = warn
        with _connect(path) as database, path.open('rb') as file:
            topics = _read_topics(database)
            pages = _PageReader(file)
            self.contents = FileContents(topics)
            self._by_page = (pages.cut_short and not _wal_of(path)) or not self._list_rows(database)
            if self._by_page:
                warn('the file is cut short or damaged; reading all that is there')
                self.contents = FileContents(topics)
                for number in range(2, pages.count + 1):
                    found = [(topic, time) for topic, time, _ in pages.messages(number)]
                    self.contents.add_block(number, number, found)

    def messages(self, path: Path) -> Iterator[RawMessage]:
        blocks, start = self.contents.blocks, attrgetter('start_ns')
        if self._by_page:
            with path.open('rb') as file:
                pages = _PageReader(file)
                yield from in_time_order(blocks, start, lambda block: self._page(pages, block))
        else:
            with _connect(path) as database:
                yield from in_time_order(blocks, start, lambda block: self._rows(database, block))

    def _list_rows(self, database: sqlite3.Connection) -> bool:
        try:
            cursor = database.execute(f'{_ROWS} ORDER BY id')
            while rows := cursor.fetchmany(_BLOCK_ROWS):
                self.contents.add_block(rows[0][0], rows[-1][0], [row[1:] for row in rows])
        except _MALFORMED:
            return False
        return True

    def _rows(self, database: sqlite3.Connection, block: Block) -> Iterator[RawMessage]:
        query = f'{_ROWS} AND id BETWEEN ? AND ? ORDER BY +timestamp, id'
        for row, number, log_time in database.execute(query, block[2:]).fetchall():
            try:
                (data,) = database.execute('SELECT data FROM messages WHERE id=?', [row]).fetchone()
            except (*_MALFORMED, TypeError):
                data = None
            if isinstance(data, bytes) and number in self.contents.topics:
                yield RawMessage(self.contents.topics[number], log_time, data)
            else:
                self._warn('the file is damaged; some of its messages are lost')

    def _page(self, pages: '_PageReader', block: Block) -> list[RawMessage]:
        topics = self.contents.topics
        rows = pages.messages(block.first)
        found = [RawMessage(topics[key], time, data) for key, time, data in rows if key in topics]
        return sorted(found, key=attrgetter('log_time_ns'))


def _wal_of(path: Path) -> Path | None:
    """Return the write-ahead log, which holds the last messages of a recorder that was killed."""
    log = path.with_name(f'{path.name}-wal')
    return log if log.is_file() and log.stat().st_size else None


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with ExitStack() as stack:
        address = f'{path.resolve().as_uri()}?immutable=1'
        if log := _wal_of(path):
            # SQLite cannot apply a log without writing beside it, so it gets a copy of both.
            folder = Path(stack.enter_context(TemporaryDirectory(prefix='memory_node_')))
            shutil.copyfile(log, folder / 'bag-wal')
            address = Path(shutil.copyfile(path, folder / 'bag')).as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        database.text_factory = lambda text: text.decode(errors='replace')
        # This also makes SQLite accept a file that is shorter than its header says.
        database.execute('PRAGMA writable_schema=ON')
        yield database


def _read_topics(database: sqlite3.Connection) -> dict[int, BagTopic]:
    definitions = {}
    with suppress(*_MALFORMED):  # The table exists from Iron on.
        query = 'SELECT topic_type, encoded_message_definition FROM message_definitions'
        for type_name, definition in database.execute(query):
            definitions[type_name] = definition
    topics = {}
    try:
        cursor = database.execute('SELECT * FROM topics')
        columns = [column[0] for column in cursor.description]
        for values in cursor:
            row = dict(zip(columns, values, strict=True))
            topics[row['id']] = BagTopic.recorded(
                str(row['name']),
                str(row['type']),
                str(row['serialization_format'] or 'cdr'),
                str(definitions.get(row['type']) or ''),
                parse_qos(str(row.get('offered_qos_profiles', ''))),
            )
    except (*_MALFORMED, KeyError) as error:
        if not topics:
            raise InvalidInputError('it has no readable table of topics') from error
    return topics


class _PageReader:
    """Finds the messages in the pages of an SQLite file, which are numbered 1 to `count`.

    In a truncated file, the tree that leads to the rows is often lost while the leaves that hold
    them are intact. The layout is that of https://www.sqlite.org/fileformat2.html.
    """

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
            with suppress(*_MALFORMED_ROW):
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
        max_local, min_local = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        here = size if size <= max_local else min_local + (size - min_local) % (self._usable - 4)
        here = here if here <= max_local else min_local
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
