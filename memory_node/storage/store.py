"""A store's tables as keys and values, with queued writes, group commit and a hard budget."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Protocol

import lmdb

from memory_node.config.memory import NEW_STORE_BUDGET_MB
from memory_node.errors import LimitError, MemoryNodeError, StoreError, StoreFullError
from memory_node.storage import commit_log, folder, index_files, values
from memory_node.storage.budget import MIB, DiskBudget
from memory_node.storage.environment import Environment
from memory_node.storage.journal import Journal, Position, is_journal
from memory_node.storage.layout import Table
from memory_node.storage.recovery.check import damaged_pages, damaged_structure
from memory_node.storage.recovery.guard import PageGuard
from memory_node.storage.recovery.salvage import SalvageReader
from memory_node.storage.write_queue import Write, WriteQueue, slots_of

_PAGES_PER_WRITE = 3  # A write changes about one leaf in each of three tables.
_MAX_EVICTED_AT_ONCE = 100
_WAIT_FOR_READERS = 5.0
_REWRITES_PER_SLOT = 4
_SHARE_STEPS = 2048
_TOUCH = values.pack('touch')


class StoreOwner(Protocol):
    """What the store needs from the engine, which decides what may be evicted."""

    def evict(self, size: int, limit: int, /) -> bool:
        """Queue at the front the deletion of about `size` bytes in at most `limit` episodes.

        Returns False if nothing may be evicted.
        """

    def give_up(self, write: Write, error: MemoryNodeError) -> None:
        """Cancel a queued write, and take it out of every view."""


class Store:
    """Reads see queued writes and never wait for a commit. One thread at a time commits.

    Attributes:
        fault: Why the store is open read-only, in salvage mode; '' for an undamaged one.
        refusal: Why the last new episode was refused; '' once one has been stored again.
        damaged: The tables and keys of the values that were found to fail their CRC.
        log: The periodic commits that are on disk, but not yet in LMDB. Reads see them.
        changed: The slots that have been written since the last `mark`.
        sealing: Held while the index files change. Take it before any other lock.
        after_commit, after_compact: Called when that is done, with no lock held.
    """

    def __init__(
        self, path: Path, budget_mb: float | None, *, read_only: bool, fault: str = ''
    ) -> None:
        """Open the store at `path`. A writer makes one if the folder is absent or empty.

        With `fault`, the reason that a normal open failed, it is opened in salvage mode.
        """
        self.path = path
        self.read_only = read_only or bool(fault)
        self.fault = fault
        self.refusal = ''
        self.damaged: set[tuple[Table, bytes]] = set()
        self.queue = WriteQueue()
        self.log = commit_log.CommitLog(path)
        self.changed: set[int] = set()
        self._journaled = 0  # How many times they have, in all
        self.sealing = threading.Lock()
        self.after_commit: Callable[[], None] = lambda: None
        self.after_compact: Callable[[], None] = lambda: None
        self._problems: list[str] | None = []  # Of its pages; None until they are checked
        self._guard: PageGuard | None = None  # After a crash, until then
        self._committing = threading.Lock()
        self.budget: DiskBudget
        self._source: Environment | SalvageReader
        try:
            if fault:
                self._open_to_salvage()
            elif read_only:
                self._open_to_read()
            else:
                self._open_to_write(budget_mb)
            if self.read_only:
                self.log.read_on(self._source.version()[1])
        except OSError as error:
            raise folder.failure(path, 'open', error) from None

    @property
    def environment(self) -> Environment | None:
        """The LMDB environment, or None if the file is read directly."""
        return self._source if isinstance(self._source, Environment) else None

    @property
    def salvage(self) -> SalvageReader | None:
        """The direct reader of the file, or None if LMDB is used."""
        return self._source if isinstance(self._source, SalvageReader) else None

    @property
    def tail(self) -> int:
        """The slots changed since the last `mark`. Repeats count a little: the journal has each."""
        return max(len(self.changed), self._journaled // _REWRITES_PER_SLOT)

    def close(self) -> None:
        """Close the files. Writes still queued are lost."""
        with self._committing:
            self._source.release()
            if not self.read_only:
                if not (self.log.logged or self._environment.displaced()):
                    with contextlib.suppress(OSError):
                        self.log.remove()
                clean = not (self.damaged or self._problems or self._guard)
                if clean and not self._environment.displaced():
                    index_files.note_closed(self.path)
                self.writer_lock.release(clean=clean)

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

    def mark(self, keep: Position | None) -> Position:
        """Return a position after which every commit is in the journal. See `Journal.mark`."""
        with self._committing:
            self._require_sound_pages()
            self._take_in_log()
            try:
                self._allocate(self._environment.reached_bytes() + MIB // 4)
                with self._environment.writing() as txn:
                    position = Journal(self._environment).mark(txn, keep)
            except (OSError, lmdb.Error) as error:
                raise StoreError(f'cannot write the store {self.path}: {error}') from None
            self.changed, self._journaled = set(), 0
            return position

    def share_budget(self, index_bytes: int) -> None:
        """Divide the budget between data and index files, as they stand to each other now.

        Room that the data use is taken a little at a time, so that no commit evicts much for it.
        """
        index_bytes += commit_log.SIZE
        total, used = self.budget.total, self.used_bytes() + self.queue.size
        share = total * index_bytes // (index_bytes + used + used // 9 + 1)
        unused = self.budget.index + max(0, self.budget.data - used + total // _SHARE_STEPS)
        if (room := self.index_room()) >= 0:  # Otherwise it is about to shrink anyway.
            share = min(share, max(room, unused))
        self.budget = DiskBudget(self.budget.mb, share)

    def index_room(self) -> int:
        """Return the bytes of the budget that the data file and the log have not taken."""
        with contextlib.suppress(OSError):  # LMDB grows the file itself if a reader holds pages.
            taken = (self.path / folder.DATA).stat().st_size + self.log.disk_size()
            return self.budget.total - taken
        return 0

    def trouble(self) -> str:
        """Return why the store cannot take new episodes, or ''."""
        if self._problems:
            return str(folder.DamagedStoreError(self.path, self._problems[0]))
        if self.fault or self.refusal or self.read_only:
            return self.fault or self.refusal
        with contextlib.suppress(OSError):
            if self._allocated < self.budget.file and folder.free_bytes(self.path) < MIB // 4:
                return f'the disk of the store {self.path} is full, so the store cannot grow'
        return ''

    def check_fits(self, size: int) -> None:
        """Raise `LimitError` for a write so large that it would evict most of the store."""
        if size > self.budget.data // 2:
            raise LimitError(
                f'the episode is {size / MIB:.1f} MiB; with disk_budget_mb {self.budget.mb:g} '
                f'the limit is {self.budget.data / 2 / MIB:.1f} MiB'
            )

    def commit(self, owner: StoreOwner, promised: Sequence[Write] = ()) -> None:
        """Put all that is queued or logged into LMDB, evicting as the budget demands.

        If the disk fails, the `promised` writes, which a caller waits for, are cancelled: a write
        that raised must not appear later. The others stay queued for the next commit.
        """
        last, was_logged = self.queue.last(), bool(self.log.logged)
        with self._committing:
            try:
                while last is not None and not last.done:
                    self._commit_some(owner)
                self._take_in_log()
            except StoreError as error:
                for write in promised:
                    if not write.done:
                        self.refusal = str(error)
                        owner.give_up(write, error)
                if not promised:
                    raise
        if last is not None or was_logged:
            self.after_commit()
        for write in promised:
            if write.error:
                raise write.error

    def commit_to_log(self) -> bool:
        """Put all that is queued on disk at less cost. Returns False if that takes a `commit`."""
        with self._committing:
            if not (batch := self.queue.head(commit_log.SIZE, 0)):
                return True
            if len(batch) < len(self.queue) or not self._has_room_to_log():
                return False
            self._environment.require_in_place()
            if not self.log.append(batch, self._source.version()[1]):
                return False
            self._environment.require_in_place()
            self._finish(batch)
            return True

    def shrink(self, owner: StoreOwner) -> None:
        """Bring a file that was made under a larger budget within this one."""
        if self._allocated <= self.budget.total:
            return
        while (excess := self.used_bytes() - self.budget.data) > 0:
            if not owner.evict(excess, _MAX_EVICTED_AT_ONCE):
                raise self._full()
            self._write(self.queue.head(self.budget.file, 0))
        self._rewrite('shrink')

    def compact(self) -> None:
        """Write the file anew without its free pages, which still hold what was deleted.

        So do the index files, which are therefore deleted, and written anew.
        """
        try:
            with self.sealing, self._committing:
                self._rewrite('compact')
        finally:
            self.after_compact()

    def _rewrite(self, purpose: str) -> None:
        self._environment.require_in_place()
        self._require_sound_pages()
        self._take_in_log()
        try:
            self.log.remove()
            index_files.discard(self.path)
            self._environment.copy_compacted(self.path / folder.SPARE)
            folder.sync(self.path / folder.SPARE)
            self._record_size((self.path / folder.SPARE).stat().st_size)
            (self.path / folder.SPARE).replace(self.path / folder.DATA)
            folder.sync(self.path)
        except (OSError, lmdb.Error) as error:
            (self.path / folder.SPARE).unlink(missing_ok=True)
            raise StoreFullError(f'cannot {purpose} the store {self.path}: {error}') from None
        self._environment.reopen(self.budget.total)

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

    def _open_to_write(self, budget_mb: float | None) -> None:
        # This raises for a folder that is not a store, before a lock file is put in it.
        if folder.read_marker(self.path) is None:
            folder.make_private(self.path)
        with contextlib.ExitStack() as undo:
            self.writer_lock = folder.WriterLock(self.path)
            undo.callback(self.writer_lock.release, clean=False)
            marker = folder.read_marker(self.path)
            self.budget = DiskBudget(
                budget_mb or (marker.budget_mb if marker else NEW_STORE_BUDGET_MB)
            )
            (self.path / folder.SPARE).unlink(missing_ok=True)
            if marker is None:
                self._record_size(0)
                folder.sync(self.path)
                (self.path / folder.DATA).unlink(missing_ok=True)
                self._allocated = 0
            else:
                if self.writer_lock.was_unclean or not index_files.is_as_closed(self.path):
                    self._guard_or_check_pages(thorough=self.writer_lock.was_unclean)
                else:  # That reads the whole file, so the first answers do not wait for it.
                    self._problems = None
                self._allocated = (self.path / folder.DATA).stat().st_size
            self.writer_lock.mark_in_use()
            # An oversized file needs room to delete in before it can be shrunk.
            oversized = self._allocated > self.budget.file
            map_size = self._allocated + 16 * MIB if oversized else self.budget.file
            self._source = self._environment = Environment.acquire(self.path, map_size)
            undo.callback(self._environment.release)
            self._hand_guard_over()
            self.log.read_on(self._environment.version()[1])
            self._check_essentials()
            if marker is None:
                self._allocate(self._environment.reached_bytes())
                folder.sync(self.path)
                folder.sync(self.path.parent)
            elif marker.budget_mb != self.budget.mb and not oversized:
                self._record_size(marker.allocated)
            undo.pop_all()

    @property
    def _slack(self) -> int:
        """The bytes by which the data may swing about their limit, into the reserve."""
        return self.budget.commit // 8

    def _logged(self) -> commit_log.Logged:
        """Return what is in the log, unless a writer elsewhere has since moved on."""
        after, logged = self.log.after, self.log.logged
        return {} if logged and self.read_only and self._source.version()[1] != after else logged

    def _has_room_to_log(self) -> bool:
        """The log lives in the index files' share, and what it holds can no longer be refused."""
        if not self.budget.index or self._problems != []:
            return False
        if not self.log.disk_size() and (
            self.index_room() - index_files.size_of(self.path) < commit_log.SIZE
        ):
            return False
        # Eviction can wait for the next transaction, as the reserve holds a log many times over.
        room = min(self.budget.data + self._slack, self._allocated - MIB // 4)
        return self.used_bytes() + self.log.end + self.queue.size <= room

    def _take_in_log(self) -> None:
        if self.log.logged:
            self._write([])

    def _commit_some(self, owner: StoreOwner) -> None:
        overhead = _PAGES_PER_WRITE * self._environment.page_size
        batch = self.queue.head(self.budget.commit, overhead)
        if batch[0].frees:
            batch = list(takewhile(lambda write: write.frees, batch))
        elif excess := self._excess(batch):
            limit = min(_MAX_EVICTED_AT_ONCE, max(1, self.budget.commit // overhead - 1))
            evicting = owner.evict(excess + self._slack, limit)
            # A small excess needs no transaction of its own, which would cost a dozen pages.
            together = evicting and excess <= self._slack
            batch = self.queue.head(self.budget.commit if together else 0, overhead)
            if not evicting and batch[0].grows and self._excess(batch):
                self.refusal = str(self._full())
                owner.give_up(batch[0], self._full())
                return
        self._write(batch)

    def _excess(self, batch: list[Write]) -> int:
        """Return the bytes that must be evicted for a batch to fit."""
        room = self.budget.data - sum(write.size for write in batch if not write.frees)
        if self._environment.reached_bytes() <= room:  # Far cheaper than counting pages
            return 0
        return max(0, self.used_bytes() - room)

    def _write(self, batch: list[Write]) -> None:
        """Commit the log, and the first writes of the queue."""
        self._require_sound_pages()
        changed = (
            sum(w.size for w in batch)
            + 8 * sum(w.episodes for w in batch) * self._environment.page_size
        )
        no_room = None
        try:
            self._allocate(self._environment.reached_bytes() + changed + changed // 4 + MIB // 4)
        except OSError as error:  # The free pages within the file may still be enough.
            no_room = folder.failure(self.path, 'grow', error)
        try:
            try:
                self._transact(batch)
            except lmdb.MapFullError:
                self._transact_when_free(batch)
        except lmdb.MapFullError:
            raise StoreFullError(
                f'the store {self.path} has no free page within disk_budget_mb '
                f'{self.budget.mb:g}; a reader in another process may be holding them'
            ) from None
        except lmdb.Error as error:
            raise no_room or StoreError(f'cannot write the store {self.path}: {error}') from None
        self._finish(batch)

    def _finish(self, batch: list[Write]) -> None:
        self.queue.finish(batch)
        if self.refusal and any(write.grows for write in batch):
            self.refusal = ''

    def _transact_when_free(self, batch: list[Write]) -> None:
        """Retry once older read transactions, such as a backup, have released their pages."""
        until = time.monotonic() + _WAIT_FOR_READERS
        while self._environment.has_old_reader() and time.monotonic() < until:
            time.sleep(0.01)
        # The pages freed by the last two commits are not reusable until two more.
        for _ in range(2):
            self._transact([Write([(Table.META, _TOUCH, b'')])])
        self._transact(batch)

    def _transact(self, batch: list[Write]) -> None:
        environment = self._environment
        batch = [self.log.as_write(), *batch]
        slots = slots_of(batch)
        self.changed |= slots
        self._journaled += len(slots)
        puts: dict[Table, dict[bytes, bytes]] = defaultdict(dict)

        def put_all(table: Table) -> None:
            if waiting := puts.pop(table, None):
                values.put_many(txn, environment.tables[table], waiting, environment.page_size)

        with environment.writing() as txn:
            Journal(environment).append(txn, slots)
            for write in batch:
                for table, prefix in write.drops:
                    put_all(table)
                    values.drop(txn, environment.tables[table], prefix)
                for table, key, value in write.puts:
                    puts[table][key] = value
            for table in list(puts):
                put_all(table)
        self.log.clear()

    def _allocate(self, needed: int) -> None:
        if min(needed, self.budget.file) > self._allocated:
            size = self.budget.grown(needed)
            try:
                folder.allocate(self.path / folder.DATA, size)
            except OSError:  # The disk may still have room for a smaller step.
                size = min(needed, self.budget.file)
                folder.allocate(self.path / folder.DATA, size)
            self._record_size(size)

    def _record_size(self, allocated: int) -> None:
        folder.write_marker(self.path, folder.Marker(allocated, self.budget.mb))
        self._allocated = allocated

    def _full(self) -> StoreFullError:
        return StoreFullError(
            f'the store {self.path} is full: disk_budget_mb is {self.budget.mb:g}, '
            'and nothing may be evicted '
            '(pinned episodes, named places, current states, or eviction: none)'
        )
