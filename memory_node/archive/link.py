"""A running robot's link to the archive: a thread that pushes and pulls, and never holds it up."""

import os
import random
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from memory_node.archive import database, outbox, schema
from memory_node.archive.outbox import Behind, Cursor
from memory_node.archive.pulling import Puller
from memory_node.archive.pushing import Pusher
from memory_node.archive.session import Session, StoppedError
from memory_node.archive.sql import Connection
from memory_node.config.memory import NODE_BANDWIDTH_KB
from memory_node.engine import Engine, RecordReader
from memory_node.errors import MemoryNodeError
from memory_node.fleet import pacing

_AT_ONCE = 25  # Episodes, which hold the GIL while they are made into rows
_CURSOR = 'archive cursor'  # A copy in the store, for the figures while the archive is down
# In seconds
_LOOK = 1.0
_PUSH_PERIOD = 10.0
_VIEWS_PERIOD = 60.0
_TURN = 30.0  # Of a long push, before a pull may go
_TEND_PERIOD = 3600.0
_GIVE_UP_AFTER = 180.0  # Of silence on a connection that is still open
_MIN_RETRY, _MAX_RETRY = 2.0, 60.0


class ArchiveLink:
    """Holds a connection only while it has something to do.

    Attributes:
        address: The archive's, without a password.
        problem: Why the last attempt failed; '' once one has not.
    """

    def __init__(self, engine: Engine, robot: str, on_fault: Callable[[], None]) -> None:
        """`on_fault` is called while an unexpected exception is being handled."""
        config = self._config = engine.config
        self.address = database.address(config.archive)
        self.problem = ''
        self._engine, self._on_fault = engine, on_fault
        self._session = Session(engine, config.archive_bandwidth_kb or NODE_BANDWIDTH_KB)
        engine.writer.records.begin()
        self._pusher = Pusher(self._session, robot, at_once=_AT_ONCE)
        self._puller = Puller(self._session, simulated=config.use_sim_time)
        stored = engine.reader.records
        *whose, packed = stored.saved(_CURSOR) or [None]
        is_ours = whose == [self.address, robot]
        runs = outbox.runs_of(stored, read_only=False)
        self._saved = Cursor.unpacked(packed if is_ours else None).for_store(runs)
        self._due = dict.fromkeys(('push', 'views', 'pull'), 0.0)
        self._due['tend'] = time.monotonic() + random.uniform(0, _TEND_PERIOD)
        self._pushed = self._looked = -1  # The store's latest change at those times
        self._is_busy = False
        self._socket: socket.socket | None = None
        self._thread = threading.Thread(target=self._run, name='memory-archive', daemon=True)

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def stop(self) -> None:
        """Return once the store is left alone. The thread may still be waiting for the archive."""
        self._session.stop()

    def behind(self) -> Behind:
        """Measure how much waits. Call it from the thread that calls `stop`."""
        with self._engine.reader.snapshot() as snapshot:
            cursor = self._pusher.cursor or self._saved
            return outbox.behind(self._engine.reader.records, cursor, snapshot.now)

    def silence(self) -> float:
        """Return for how many seconds the attempt that is under way has got no further."""
        return time.monotonic() - self._session.last_active if self._is_busy else 0.0

    def end_if_silent(self) -> None:
        """Break off a connection that takes data and never answers, as a stuck proxy's does."""
        if (held := self._socket) and self.silence() > _GIVE_UP_AFTER:
            with suppress(OSError):
                held.shutdown(socket.SHUT_RDWR)

    def namesake_at(self) -> float | None:
        """Return the monotonic time at which another store was last seen to use its name."""
        return self._pusher.namesake_at

    def figures(self) -> dict[str, Any]:
        """Return this run's counters."""
        pushed, pulled = self._pusher.counts, self._puller.counts
        return {
            'robot': self._pusher.robot,
            'pushed': pushed['episodes'],
            **{name: pushed[name] for name in ('attachments', 'attachments_dropped')},
            'pulled': pulled['new'] + pulled['updated'],
            'bytes': self._session.spent,
        }

    def _run(self) -> None:
        pacing.enable(until=self._session.stopping)
        wait, retry = 0.0, _MIN_RETRY
        while not self._session.stopping.wait(wait):
            try:
                self._step()
            except StoppedError:
                return
            except Exception as error:  # One fault must not end the link for the rest of the run.
                if self._session.stopping.is_set():
                    return
                is_ours = isinstance(error, MemoryNodeError)
                self.problem = str(error) if is_ours else f'unexpected {type(error).__name__}'
                if not is_ours:
                    self._on_fault()
                # At random, or a fleet would come back all at once.
                wait, retry = random.uniform(retry / 2, retry), min(2 * retry, _MAX_RETRY)
            else:
                wait, retry = _LOOK, _MIN_RETRY
            finally:
                self._is_busy = False

    def _step(self) -> None:
        now, due = time.monotonic(), self._due
        with self._session.store() as stored:
            latest, cursor = stored.latest_changes()[0], self._pusher.cursor
            is_urgent = bool(cursor and latest != self._looked and _is_urgent(stored, cursor))
        self._looked = latest
        views = now >= due['views']
        push = views or is_urgent or self.problem or (latest != self._pushed and now >= due['push'])
        pull = self._config.archive_pull_period and now >= due['pull']
        if not (push or pull):
            return
        self._is_busy = True
        with self._connected() as connection:
            try:
                if push:
                    self._push(connection, latest, views=views)
            finally:  # A bucket that is down must not keep the robot from learning.
                if pull and not (connection.closed or self._session.stopping.is_set()):
                    schema.ensure(connection)
                    self._puller.pull(connection)
                    due['pull'] = time.monotonic() + self._config.archive_pull_period
        self.problem = ''
        if now >= due['tend']:
            due['tend'] = now + _TEND_PERIOD
            threading.Thread(target=self._tend, name='memory-archive-index', daemon=True).start()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        with (
            database.connect(self._config.archive) as connection,
            socket.socket(fileno=os.dup(connection.fileno())) as self._socket,
        ):
            yield connection

    def _push(self, connection: Connection, latest: int, *, views: bool) -> None:
        try:
            if self._pusher.push(connection, views=views, seconds=_TURN):
                now, self._pushed = time.monotonic(), latest
                self._due['push'] = now + _PUSH_PERIOD
                self._due['views'] = now + _VIEWS_PERIOD if views else self._due['views']
        finally:
            if (cursor := self._pusher.cursor) and cursor != self._saved:
                with self._session.store():
                    copy = [self.address, self._pusher.robot, cursor.packed()]
                    self._engine.writer.records.save([(_CURSOR, copy)])
                self._saved = cursor

    def _tend(self) -> None:
        """The server may take minutes over an index, in which the robot goes on pushing."""
        with suppress(MemoryNodeError), database.connect(self._config.archive) as connection:
            schema.tend(connection)


def _is_urgent(stored: RecordReader, cursor: Cursor) -> bool:
    """Tell whether an incident waits, or something was forgotten."""
    runs = stored.changed_runs(cursor.corrections)
    return any(what == 'forgotten' for _, what, *_ in runs) or bool(
        stored.changed_episodes(cursor.incidents, 1, incidents=True)
    )
