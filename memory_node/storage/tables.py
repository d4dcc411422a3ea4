"""Reading a store's tables as keys and values: what is queued, then the log, then LMDB."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from memory_node.config.memory import NEW_STORE_BUDGET_MB
from memory_node.errors import StoreError
from memory_node.storage import commit_log, folder, index_files, values
from memory_node.storage.budget import DiskBudget
from memory_node.storage.environment import Environment
from memory_node.storage.journal import Journal, Position, is_journal
from memory_node.storage.layout import Table
from memory_node.storage.recovery.check import damaged_pages, damaged_structure
from memory_node.storage.recovery.guard import PageGuard
from memory_node.storage.recovery.salvage import SalvageReader
from memory_node.storage.write_queue import WriteQueue


class Tables:
    """The reading half of a `Store`. Reads see queued writes, and never wait for a commit.

    Attributes:
        fault: Why the store is open read-only, in salvage mode; '' for an undamaged one.
        damaged: The tables and keys of the values that were found to fail their CRC.
        log: The periodic commits that are on disk, but not yet in LMDB.
    """

    def __init__(self, path: Path, *, read_only: bool, fault: str) -> None:
        self.path = path
        self.read_only = read_only or bool(fault)
        self.fault = fault
        self.damaged: set[tuple[Table, bytes]] = set()
        self.queue = WriteQueue()
        self.log = commit_log.CommitLog(path)
        self._problems: list[str] | None = []  # Of its pages; None until they are checked
        self._guard: PageGuard | None = None  # After a crash, until then
        self.budget: DiskBudget
        self._source: Environment | SalvageReader
        self._environment: Environment

    @property
    def environment(self) -> Environment | None:
        """The LMDB environment, or None if the file is read directly."""
        return self._source if isinstance(self._source, Environment) else None

    @property
    def salvage(self) -> SalvageReader | None:
        """The direct reader of the file, or None if LMDB is used."""
        return self._source if isinstance(self._source, SalvageReader) else None

    def get(self, table: Table, key: bytes) -> bytes | None:
        """Return one value."""
        return self.get_many([(table, key)])[0]

    def get_many(self, keys: Sequence[tuple[Table, bytes]]) -> list[bytes | None]:
        """Return several values, as of one moment."""
        if keys and not len(self.queue) and self.log.logged.keys().isdisjoint(keys):
            return self._stored(keys)
        queued = [self.queue.get(table, key) for table, key in keys]
        if self.log.logged and not self.log.logged.keys().isdisjoint(keys):
            logged = map(self._logged().get, keys)
            queued = [old if new is None else new for new, old in zip(queued, logged, strict=True)]
        if None not in queued:
            return queued
        wanted = [key for key, value in zip(keys, queued, strict=True) if value is None]
        stored = iter(self._stored(wanted))
        return [next(stored) if value is None else value for value in queued]

    def _stored(self, keys: Sequence[tuple[Table, bytes]]) -> list[bytes | None]:
        try:
            return self._source.get_many(keys)
        except values.DamagedValueError as error:
            self.damaged.update(key for key in keys if key[1] == error.key)
            raise

    def blob(self, record_key: bytes, key: bytes) -> tuple[bytes | None, bytes | None]:
        """Return a record and one of its blobs, as of one moment. The caller checks the blob."""
        is_settled = not len(self.queue) and (Table.EPISODES, record_key) not in self.log.logged
        if self.environment and is_settled:
            return self.environment.blob(record_key, key)
        record, data = self.get_many([(Table.EPISODES, record_key), (Table.BLOBS, key)])
        return record, data

    def scan(self, table: Table, prefix: bytes = b'') -> Iterator[tuple[bytes, bytes | None]]:
        """Yield what a table holds on disk, under the keys that start so. Damaged is None."""
        logged = {at: value for at, value in self._logged().items() if at[1].startswith(prefix)}
        for key, value in commit_log.over(self._source.scan(table, prefix), logged, table):
            if value is None:
                self.damaged.add((table, key))
            yield key, value

    def version(self) -> tuple[int, int, int]:
        """Return the inode, the last transaction and the end of the log, which a reader follows."""
        inode, transaction = self._source.version()
        return inode, transaction, self.log.read_on(transaction) if self.read_only else self.log.end

    def used_bytes(self) -> int:
        """Return the size of the data on disk, without the room that is allocated ahead."""
        return self._source.used_bytes()

    def changed_since(self, position: Position) -> tuple[list[int], Position] | None:
        """See `Journal.since`. The slots in the log count as changed until LMDB has them."""
        logged = self.log.slots  # First, as they may move to the journal meanwhile
        news = Journal(self.environment).since(position) if self.environment else None
        return news and (sorted(logged.union(news[0])), news[1])

    def _open_to_read(self) -> None:
        marker = folder.read_marker(self.path)
        if marker is None:
            raise StoreError(f'there is no store at {self.path}')
        self.budget = DiskBudget(marker.budget_mb)
        is_watched = index_files.manifest_version(self.path) and folder.has_writer(self.path)
        if not (
            Environment.is_open(self.path) or is_watched or index_files.is_as_closed(self.path)
        ):
            self._guard_or_check_pages(thorough=False)
        try:
            self._source = self._environment = Environment.acquire(self.path, None)
        except (folder.UnwritableStoreError, OSError):  # Even a reader of LMDB writes its lock.
            self._source = SalvageReader(self.path)
        with contextlib.ExitStack() as undo:
            undo.callback(self._source.release)
            self._hand_guard_over()
            self._check_essentials()
            undo.pop_all()

    def _open_to_salvage(self) -> None:
        marker = None
        with contextlib.suppress(folder.DamagedStoreError):
            marker = folder.read_marker(self.path, whole=False)
        self.budget = DiskBudget(marker.budget_mb if marker else NEW_STORE_BUDGET_MB)
        self._source = SalvageReader(self.path)

    def _hand_guard_over(self) -> None:
        if self._guard and self.environment:
            self.environment.drop_guard()
            self.environment.guard = self._guard
        elif self._guard:
            self._guard.close()

    def _guard_or_check_pages(self, *, thorough: bool) -> None:
        """Without index files, opening is about to read every record anyway."""
        if index_files.manifest_version(self.path) and (guard := PageGuard.of(self.path)):
            self._guard, self._problems = guard, None
        elif problems := damaged_pages(self.path, thorough=thorough):
            raise folder.DamagedStoreError(self.path, problems[0])

    def _require_sound_pages(self) -> None:
        """Make the check that opening has put off. Writing would spread any damage."""
        if self._problems is None:
            try:
                self._problems = damaged_structure(self.path, thorough=bool(self._guard))
            except OSError as error:
                raise folder.failure(self.path, 'read', error) from None
        if self._problems:
            raise folder.DamagedStoreError(self.path, self._problems[0])
        if self._guard:
            self._guard = None
            self._environment.drop_guard()

    def _check_essentials(self) -> None:
        """Raise if the spaces or the runs are damaged: vectors and stamps depend on them."""
        for table in (Table.META, Table.RUNS):
            if any(value is None and not is_journal(table, key) for key, value in self.scan(table)):
                name = table.value.decode()
                raise folder.DamagedStoreError(self.path, f'a value in {name} fails its CRC')

    def _logged(self) -> commit_log.Logged:
        """Return what is in the log, unless a writer elsewhere has since moved on."""
        after, logged = self.log.after, self.log.logged
        return {} if logged and self.read_only and self._source.version()[1] != after else logged
