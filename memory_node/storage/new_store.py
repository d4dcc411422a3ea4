"""A store that is written in one go, as by a backup or a repair. It is none until it is whole."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb

from memory_node.errors import InvalidInputError, StoreError
from memory_node.storage import folder, values
from memory_node.storage.budget import MIB, Budget
from memory_node.storage.environment import open_lmdb
from memory_node.storage.layout import Table

_PER_COMMIT = 4 * MIB


class NewStore:
    """The tables of a store in the making. Nothing is synced until the end."""

    def __init__(self, env: Any) -> None:
        self.tables = {table: env.open_db(table.value) for table in Table}
        self.txn = env.begin(write=True)
        self._env = env
        self._page_size = env.stat()['psize']
        self._uncommitted = 0

    def put(self, table: Table, key: bytes, value: bytes) -> None:
        """Write a value."""
        values.put(self.txn, self.tables[table], key, value, self._page_size)
        self._uncommitted += len(value) + len(key)
        if self._uncommitted > _PER_COMMIT:  # LMDB holds a transaction's pages in RAM.
            self.txn.commit()
            self.txn, self._uncommitted = self._env.begin(write=True), 0


@contextlib.contextmanager
def creating(path: Path, source: Path, budget: Budget) -> Iterator[NewStore]:
    """Make a store in an absent or empty folder. If that fails, its files are removed.

    Raises:
        InvalidInputError: The folder is in use, or is within `source`.
        StoreError: It cannot be written.
    """
    try:
        _check_place(path, source)
        existed = path.exists()
        folder.make_private(path)
        try:
            # The copy of a store that is changing can pass its budget. Its first writer shrinks it.
            room = 2 * budget.file + 16 * MIB
            with open_lmdb(path, room, sync=False) as env:
                new = NewStore(env)
                yield new
                new.txn.commit()
            _seal(path, budget)
        except BaseException:
            folder.remove(path, keep_folder=existed)
            raise
    except OSError as error:
        raise folder.failure(path, 'write', error) from None
    except lmdb.Error as error:
        full = ' (is its disk full?)' if isinstance(error, lmdb.DiskError) else ''
        raise StoreError(f'cannot write the store {path}: {error}{full}') from None


def _check_place(path: Path, source: Path) -> None:
    if path.is_relative_to(source):
        raise InvalidInputError(f'{path} is within the store; name a folder outside it')
    if path.exists() and (not path.is_dir() or folder.contents(path)):
        raise InvalidInputError(f'{path} is not an empty folder; name a new one')


def _seal(path: Path, budget: Budget) -> None:
    size = (path / folder.DATA).stat().st_size
    folder.allocate(path / folder.DATA, size)
    folder.write_marker(path, folder.Marker(size, budget.mb))
    folder.WriterLock(path).release(clean=True)
    folder.sync(path)
    folder.sync(path.parent)
