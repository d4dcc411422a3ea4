"""Backup: copying a store as of one moment into a new one, while its writer goes on.

The writer cannot reuse pages while a read transaction is open, and a full store has few to spare.
So attachments, which are most of the bytes, are copied one episode per transaction. A last
transaction then copies the other tables, and the attachments that changed meanwhile.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import lmdb

from memory_node.errors import InvalidInputError, StoreError
from memory_node.storage import commit_log, folder, layout, values
from memory_node.storage.budget import MIB, DiskBudget
from memory_node.storage.environment import Environment, open_lmdb
from memory_node.storage.journal import is_journal
from memory_node.storage.layout import Table
from memory_node.storage.store import Store

_BYTES_PER_COMMIT = 4 * MIB


def back_up(path: Path, target: Path) -> int:
    """Copy the store at `path` to a new one, and return how many episodes that holds.

    Raises:
        StoreError: The store is damaged, or the copy cannot be written.
    """
    with (
        closing(Store(path, None, read_only=True)) as store,
        create_store(target, path, store.budget) as new,
    ):
        if store.environment:
            return _LiveCopy(store.environment, new).run()
        episodes = 0  # LMDB cannot open it, so nothing is writing it.
        for table in Table:
            for key, value in store.scan(table):
                new.put(table, key, _undamaged(path, table, value))
                episodes += table is Table.EPISODES
        return episodes


class NewStore:
    """A store that a backup or a repair is writing. It is not valid until its marker is written."""

    def __init__(self, env: Any) -> None:
        self.tables = {table: env.open_db(table.value) for table in Table}
        self.txn = env.begin(write=True)
        self._env = env
        self._page_size = env.stat()['psize']
        self._uncommitted = 0

    def put(self, table: Table, key: bytes, value: bytes) -> None:
        """Write a value, unless it is the journal's: the new store has no index files."""
        if is_journal(table, key):
            return
        values.put(self.txn, self.tables[table], key, value, self._page_size)
        self._uncommitted += len(value) + len(key)
        if self._uncommitted > _BYTES_PER_COMMIT:  # LMDB holds a transaction's pages in RAM.
            self.txn.commit()
            self.txn, self._uncommitted = self._env.begin(write=True), 0


@contextmanager
def create_store(path: Path, source: Path, budget: DiskBudget) -> Iterator[NewStore]:
    """Make a store in an absent or empty folder. If that fails, its files are removed.

    Raises:
        InvalidInputError: The folder is in use, or is within `source`.
        StoreError: It cannot be written.
    """
    try:
        _check_target(path, source)
        existed = path.exists()
        folder.make_private(path)
        try:
            # A copy of a live store can exceed the budget. Its first writer shrinks it.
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


def _check_target(path: Path, source: Path) -> None:
    if path.is_relative_to(source):
        raise InvalidInputError(f'{path} is within the store; name a folder outside it')
    if path.exists() and (not path.is_dir() or folder.contents(path)):
        raise InvalidInputError(f'{path} is not an empty folder; name a new one')


def _seal(path: Path, budget: DiskBudget) -> None:
    size = (path / folder.DATA).stat().st_size
    folder.allocate(path / folder.DATA, size)
    folder.write_marker(path, folder.Marker(size, budget.mb))
    folder.WriterLock(path).release(clean=True)
    folder.sync(path)
    folder.sync(path.parent)


class _LiveCopy:
    def __init__(self, source: Environment, new: NewStore) -> None:
        self._source = source
        self._new = new
        self._records: dict[int, int] = {}  # By slot: a hash of the record that its blobs go with

    def run(self) -> int:
        slot: int | None = -1
        while slot is not None:
            with self._source.reading() as txn:
                slot = self._next_with_blobs(txn, slot)
                blobs = [] if slot is None else list(self._blobs(txn, slot))
            for key, blob in blobs:
                self._new.put(Table.BLOBS, key, blob)
        with self._source.reading() as txn:
            log = commit_log.CommitLog(self._source.path)
            log.read_on(txn.id())
            self._catch_up(txn)
            counts = dict.fromkeys((table for table in Table if table is not Table.BLOBS), 0)
            for table in counts:
                for key, value in commit_log.over(self._values(txn, table), log.logged, table):
                    self._new.put(table, key, value)
                    counts[table] += 1
        return counts[Table.EPISODES]

    def _catch_up(self, txn: Any) -> None:
        """Copy again the blobs of each changed record: a blob never changes without its record."""
        for slot, copied in list(self._records.items()):
            if self._record(txn, slot) != copied:
                del self._records[slot]
                values.drop(self._new.txn, self._new.tables[Table.BLOBS], layout.slot_key(slot))
        at = self._next_with_blobs(txn, -1)
        while at is not None:
            for key, blob in () if at in self._records else self._blobs(txn, at):
                self._new.put(Table.BLOBS, key, blob)
            at = self._next_with_blobs(txn, at)

    def _next_with_blobs(self, txn: Any, after: int) -> int | None:
        with txn.cursor(self._source.tables[Table.BLOBS]) as cursor:
            found = cursor.set_range(layout.slot_key(after + 1))
            return layout.slot_of(cursor.key()) if found else None

    def _blobs(self, txn: Any, slot: int) -> Iterator[tuple[bytes, bytes]]:
        self._records[slot] = self._record(txn, slot)
        return self._values(txn, Table.BLOBS, layout.slot_key(slot))

    def _record(self, txn: Any, slot: int) -> int:
        return hash(values.get(txn, self._source.tables[Table.EPISODES], layout.slot_key(slot)))

    def _values(self, txn: Any, table: Table, prefix: bytes = b'') -> Iterator[tuple[bytes, bytes]]:
        with txn.cursor(self._source.tables[table]) as cursor:
            if cursor.set_range(prefix):
                chunks = takewhile(lambda chunk: chunk[0].startswith(prefix), cursor)
                for key, value in values.join(chunks):
                    yield key, _undamaged(self._source.path, table, value)


def _undamaged(path: Path, table: Table, value: bytes | None) -> bytes:
    if value is None:
        raise folder.DamagedStoreError(path, f'a value in {table.value.decode()} fails its CRC')
    return value
