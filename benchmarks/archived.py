"""Stores as archives, on a PostgreSQL that is started for the purpose."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memory_node import Memory
from memory_node.archive import database, schema
from memory_node.archive.pushing import Pusher
from memory_node.archive.session import Session
from memory_node.archive.trial import Trial
from memory_node.memory import engine_of


@contextmanager
def databases() -> Iterator[Callable[[], str]]:
    """Run a server. Yields what makes a new database on it, and returns its DSN."""
    with tempfile.TemporaryDirectory(prefix='archive-') as folder:
        postgres, numbers = Trial(Path(folder)).postgres, itertools.count()
        try:
            postgres.start()
            yield lambda: postgres.create(f'fleet_{next(numbers)}')
        finally:
            postgres.stop()


def push(memory: Memory, dsn: str, robot: str) -> None:
    """Send all that an open store holds."""
    memory.flush()
    with database.connect(dsn) as connection:
        Pusher(Session(engine_of(memory), None), robot).push(connection)
        schema.tend(connection)


@contextmanager
def copy_of(memory: Memory, dsn: str) -> Iterator[Memory]:
    """Push a store as a robot's, and open the archive with the same settings and clock."""
    push(memory, dsn, 'robot1')
    with engine_of(memory).reader.snapshot() as snapshot:
        now, config = snapshot.now, snapshot.config
    with database.connect(dsn) as connection:
        connection.execute('ANALYZE')  # As autovacuum would within a minute
    with Memory.open_archive(dsn, config, clock=lambda: now) as archive:
        yield archive
