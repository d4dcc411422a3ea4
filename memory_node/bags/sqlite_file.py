"""rosbag2's SQLite files, of every schema version."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from memory_node.bags.contents import BagTopic, Block, Contents, RawMessage, Warn
from memory_node.bags.order import in_time_order
from memory_node.bags.qos import parse_qos
from memory_node.bags.sqlite_pages import Pages
from memory_node.errors import InvalidInputError

MAGIC = b'SQLite format 3\0'
_BLOCK_ROWS = 4096
# SQLite's own error text may quote damaged bytes, which Python then fails to decode.
_MALFORMED = (sqlite3.Error, UnicodeDecodeError)
# Blocks are ranges of row ids, so that nothing depends on the index of timestamps being sound.
_ROWS = "SELECT id, topic_id, timestamp FROM messages WHERE typeof(timestamp) = 'integer'"


class SqliteFile:
    """Reads through SQLite or, if it rejects the table of messages, page by page."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self._warn = warn
        with _connect(path) as database, path.open('rb') as file:
            topics = _read_topics(database)
            pages = Pages(file)
            self.contents = Contents(topics)
            self._by_page = (pages.cut_short and not _log_of(path)) or not self._list_rows(database)
            if self._by_page:
                warn('the file is cut short or damaged; reading all that is there')
                self.contents = Contents(topics)
                for number in range(2, pages.count + 1):
                    found = [(topic, time) for topic, time, _ in pages.messages(number)]
                    self.contents.add_block(number, number, found)

    def messages(self, path: Path) -> Iterator[RawMessage]:
        """Yield every readable message in order of log time."""
        blocks, start = self.contents.blocks, attrgetter('start_ns')
        if self._by_page:
            with path.open('rb') as file:
                pages = Pages(file)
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

    def _page(self, pages: Pages, block: Block) -> list[RawMessage]:
        topics = self.contents.topics
        rows = pages.messages(block.first)
        found = [RawMessage(topics[key], time, data) for key, time, data in rows if key in topics]
        return sorted(found, key=attrgetter('log_time_ns'))


def _log_of(path: Path) -> Path | None:
    """Return the write-ahead log, which holds the last messages of a recorder that was killed."""
    log = path.with_name(f'{path.name}-wal')
    return log if log.is_file() and log.stat().st_size else None


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with ExitStack() as stack:
        address = f'{path.resolve().as_uri()}?immutable=1'
        if log := _log_of(path):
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
