"""The archive's `Reader`: its connections, and the transaction that each question runs in."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from memory_node import validation
from memory_node.archive import attachments, database, schema
from memory_node.archive.attachments import Attachments
from memory_node.archive.database import ArchiveError, one_line_errors
from memory_node.archive.snapshot import ArchiveSnapshot
from memory_node.archive.sql import Connection
from memory_node.archive.transaction import Transaction
from memory_node.config import Config
from memory_node.errors import NotFoundError
from memory_node.places import KIND, Places

_Result = TypeVar('_Result')
# The planner would often scan a table in the hope of meeting a LIMIT early, which for a word that
# is not there reads all of it. Compiling and workers cost more than these statements take.
_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_seqscan = 0;
    SET LOCAL jit = 0; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL work_mem = '32MB';
    SET LOCAL random_page_cost = 1.5
"""
_MAX_IDLE = 8


class ArchiveReader:
    """Threads may share one. It connects anew after the server has been away."""

    unread = 0

    def __init__(self, dsn: str, config: Config, clock: Callable[[], float] | None) -> None:
        self.config, self._dsn, self._clock = config, dsn, clock
        self._held: ContextVar[ArchiveSnapshot | None] = ContextVar('snapshot', default=None)
        self._places: tuple[Any, Places] = None, Places()
        self._attachments: Attachments | None = None
        self._closed = False
        self._idle = [self._connect()]

    @contextmanager
    def snapshot(self, robots: tuple[str, ...] | None = None) -> Iterator[ArchiveSnapshot]:
        """See `Reader.snapshot`. Those within it are of the same moment and the same `robots`.

        Raises:
            NotFoundError: No robot has one of the names.
        """
        held = self._held.get()
        if held is None:
            with (
                self._txn() as txn,
                self._holding(ArchiveSnapshot(self, txn)),
                self.snapshot(robots) as snapshot,
            ):
                yield snapshot
        elif not robots or robots == held.named_robots:
            yield held
        elif unknown := set(robots).difference(held.robots):
            raise NotFoundError(str(validation.unknown('robot', min(unknown), held.robots)))
        else:
            with self._holding(ArchiveSnapshot(self, held.txn, robots)) as snapshot:
                yield snapshot

    def partial_snapshot(self) -> AbstractContextManager[ArchiveSnapshot]:
        """The same: the archive's indexes are always whole."""
        return self.snapshot()

    def attempt(self, work: Callable[[], _Result], *, waits: bool = False) -> tuple[_Result, int]:
        """Do some reading in one transaction. It misses no episode."""
        return self.retried(work), 0

    def retried(self, work: Callable[[], _Result]) -> _Result:
        """Do some reading in one transaction."""
        with self.snapshot():
            return work()

    def revision(self) -> int:
        """Return a number that changes with each push."""
        with self.snapshot() as snapshot:
            return snapshot.revision

    def version(self) -> str:
        """The same, as `EpisodeReader.version` has it."""
        return str(self.revision())

    def is_simulated(self) -> bool:
        """Tell whether every run took its time from a simulator or a bag."""
        with self.snapshot() as snapshot:
            return bool(snapshot.txn.value('SELECT bool_and(simulated) FROM memory.runs'))

    def places(self, txn: Transaction) -> Places:
        """Return every robot's places. They are read again only when one has changed."""
        named = 'SELECT number, change FROM memory.episodes WHERE kind = {} ORDER BY 1'
        version, known = txn.rows(named, KIND), self._places
        if known[0] != version:
            known = version, Places()
            for row, _, episode in txn.load(number for number, _ in version):
                known[1].put(row.handle, episode)
            known[1].current()  # Threads then only read it.
            self._places = known
        return known[1]

    def attachments(self, txn: Transaction) -> Attachments:
        """Return where the data of attachments is."""
        if self._attachments is None:
            with txn.connected() as connection:
                self._attachments = attachments.of(connection)
        return self._attachments

    def close(self) -> None:
        """Close the connections. One that is in use closes when its question ends."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _holding(self, snapshot: ArchiveSnapshot) -> Iterator[ArchiveSnapshot]:
        token = self._held.set(snapshot)
        try:
            yield snapshot
        finally:
            self._held.reset(token)

    @contextmanager
    def _txn(self) -> Iterator[Transaction]:
        with self._lend() as connection:
            txn = Transaction(connection, self._lend, (self._clock or time.time)())
            if self.config.use_sim_time and not self._clock:
                latest = """
                    SELECT greatest((SELECT max(last_seen) FROM memory.episodes),
                        (SELECT max(last) FROM memory.views WHERE view = 'logbook'),
                        (SELECT max(last) FROM memory.views WHERE view = 'track'), 0)
                """
                txn.now = txn.value(latest)
            try:
                yield txn
            finally:
                txn.connection = None

    @contextmanager
    def _lend(self) -> Iterator[Connection]:
        connection = self._begin()
        try:
            yield connection
        finally:
            with suppress(ArchiveError), one_line_errors():
                connection.execute('ROLLBACK')
            if self._closed or connection.closed or len(self._idle) >= _MAX_IDLE:
                connection.close()
            else:
                self._idle.append(connection)

    def _begin(self) -> Connection:
        if self._closed:
            raise ArchiveError(f'the archive {database.address(self._dsn)} is closed')
        with suppress(IndexError):
            while connection := self._idle.pop():
                with suppress(ArchiveError), one_line_errors():
                    connection.execute(_BEGIN)
                    return connection
                connection.close()
        connection = self._connect()
        with one_line_errors():
            connection.execute(_BEGIN)
        return connection

    def _connect(self) -> Connection:
        connection = database.connect(self._dsn)
        try:
            schema.check(connection)
        except ArchiveError:
            connection.close()
            raise
        connection.prepare_threshold = None
        return connection
