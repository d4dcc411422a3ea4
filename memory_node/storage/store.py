"""Writing a store's tables: queued writes, group commit and a hard budget."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Protocol

import lmdb

from memory_node.config.memory import NEW_STORE_BUDGET_MB
from memory_node.errors import LimitError, MemoryNodeError, StoreError, StoreFullError
from memory_node.storage import commit_log, folder, index_files, values
from memory_node.storage.budget import MIB, DiskBudget
from memory_node.storage.environment import Environment
from memory_node.storage.journal import Journal, Position
from memory_node.storage.layout import Table
from memory_node.storage.tables import Tables
from memory_node.storage.write_queue import Write, slots_of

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


class Store(Tables):
    """One thread at a time commits.

    Attributes:
        refusal: Why the last new episode was refused; '' once one has been stored again.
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
        super().__init__(path, read_only=read_only, fault=fault)
        self.refusal = ''
        self.changed: set[int] = set()
        self._journaled = 0  # How many times they have, in all
        self.sealing = threading.Lock()
        self.after_commit: Callable[[], None] = lambda: None
        self.after_compact: Callable[[], None] = lambda: None
        self._committing = threading.Lock()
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
