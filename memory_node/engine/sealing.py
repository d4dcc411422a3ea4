"""Writing the indexes to files in the background, so that the next start need not rebuild them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from memory_node.arrays import Mask, trim_heap
from memory_node.engine import corrected
from memory_node.engine.catalog import Catalog
from memory_node.engine.sealed import Sealed, segmented
from memory_node.errors import StoreError
from memory_node.index import column_files, segments
from memory_node.index.segments import Segment, Segmented
from memory_node.storage import folder, index_files, layout
from memory_node.storage.index_files import ArrayFile, Arrays, DamagedIndexError

MIN_EPISODES = 4096  # A smaller store is read whole in about a second.
TAIL = 4096  # The changed slots at which to seal. Opening after a crash reads them anew.
TAIL_AT_CLOSE = 256
_RETRY_AFTER = 600.0
_SCRUB_PERIOD = 60.0  # One file is verified anew in each.
_MOVED_AT_ONCE = 256
_SMALL_FILES = 2**16  # The manifest, twice, and the tables of the files


@dataclass
class _Merge:
    """One index's part in a seal: its segments' live rows when that began, and what becomes new."""

    index: Segmented
    lives: dict[Segment, Mask]
    old: list[Segment]
    new: list[Segment]


class Sealer:
    """Seals when the tail is long. It holds the catalog's lock only to swap what is in RAM."""

    def __init__(self, catalog: Catalog) -> None:
        self.last_error = ''
        self._catalog, self._store, self._index = catalog, catalog.store, catalog.index
        self._row_bytes = column_files.row_bytes([*self._sealed.columns] if self._sealed else [])
        self._retry_at, self._scrubbed = 0.0, 0
        self.after_damage: Callable[[], None] = lambda: None
        self._making_room = threading.RLock()
        self._due, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name='memory-seal', daemon=True)
        if self._sealed:
            index_files.keep_only(self._store.path, self._sealed.files())
        else:
            with suppress(OSError):
                index_files.discard(self._store.path)
        self._share_budget()

    @property
    def _sealed(self) -> Sealed | None:
        return self._catalog.sealed

    @property
    def _unsaved_rows(self) -> list[Arrays]:
        return self._catalog.unsaved_rows

    def start(self) -> None:
        """Seal what opening had to read, and from then on whenever that is due."""
        self._store.after_commit = self._after_commit
        self._store.after_compact = self._after_compact
        self._due.set()
        self._thread.start()

    def close(self) -> None:
        """End the thread, and seal unless that would save the next start little."""
        self._stopped.set()
        self._due.set()
        self._thread.join()
        self._retry_at = 0
        self._seal_if_due(TAIL_AT_CLOSE)

    def keep_up(self) -> None:
        """Between the steps of a rebuild: seal what it has read, once that fills a segment."""
        if not self._catalog.unread:
            self._due.set()
        elif self._catalog.loader.read_since_seal > segments.FULL // 2:
            self._catalog.loader.read_since_seal = 0
            self._seal_if_due(0)

    def _run(self) -> None:
        scrub_at = time.monotonic() + _SCRUB_PERIOD
        while not self._stopped.is_set():
            if self._due.wait(max(0, scrub_at - time.monotonic())):
                self._due.clear()
            if self._stopped.is_set():
                return
            if time.monotonic() >= scrub_at:
                self._scrub()
                scrub_at = time.monotonic() + _SCRUB_PERIOD
            self._seal_if_due(TAIL)

    def _scrub(self) -> None:
        """Verify the next file. The kernel reads a mapped page again after it has let go of it."""
        with self._store.sealing, suppress(StoreError):
            files, self._scrubbed = self._sealed.files() if self._sealed else [], self._scrubbed + 1
            if files and not files[self._scrubbed % len(files)].is_sound():
                self._drop_damaged()

    def _drop_damaged(self) -> None:
        self._catalog.loader.drop_damaged_files()
        self.after_damage()

    def _after_commit(self) -> None:
        if self._is_wanted():
            self._share_budget()
            if self._store.tail >= TAIL or not self._sealed:
                self._due.set()

    def _after_compact(self) -> None:
        if threading.current_thread() is not self._thread and not self._stopped.is_set():
            self._retry_at = 0
            self._seal_if_due(TAIL)

    def _is_wanted(self) -> bool:
        return (
            self._index.columns.count + self._catalog.unread >= MIN_EPISODES
            or self._sealed is not None
        )

    def _is_due(self, tail: int) -> bool:
        if not self._is_wanted() or time.monotonic() < self._retry_at:
            return False
        sealed, store = self._sealed, self._store
        if store.environment and store.environment.displaced():
            return False
        if sealed is None or not index_files.manifest_version(store.path) or self._unsaved_rows:
            return True
        if sealed.lost or (sealed.unread and not self._catalog.unread):
            return True
        if not all(file.path.exists() for file in sealed.files()):
            return True
        with self._catalog.lock:
            now = corrected.corrections_of(self._catalog.runs)
            moved = corrected.moved(self._index.columns, sealed.corrections, now)
            is_news = not self._damaged() <= set(sealed.unsettled)
        return is_news or store.tail + len(moved) + self._catalog.loader.read_since_seal >= tail

    def _seal_if_due(self, tail: int) -> None:
        try:
            with self._making_room:
                has_room = self._is_due(tail) and self._make_room()
            if has_room:
                with self._store.sealing:
                    if self._is_due(tail):
                        self._seal_or_rebuild()
                        self.last_error = ''
                trim_heap(of_thread=self._index.columns.slots > segments.FULL)
        except (OSError, StoreError, DamagedIndexError) as error:
            self.last_error = f'cannot write the index files, so the next start is slow: {error}'
            self._retry_at = time.monotonic() + _RETRY_AFTER
            index_files.keep_only(self._store.path, self._sealed.files() if self._sealed else ())

    def _seal_or_rebuild(self) -> None:
        try:
            self._seal()
        except DamagedIndexError:  # The file is mapped, so what is in use cannot be trusted either.
            self._drop_damaged()
            self._seal()

    def _sizes(self) -> tuple[int, int]:
        """Return about the bytes of the index files: if written anew, and at their greatest."""
        with self._catalog.lock:
            columns = self._index.columns
            rows = column_files.with_spare(columns.slots) * self._row_bytes
            rest = sum(one.sealed_bytes() for one in segmented(self._index).values())
            # The reserved slots are taken to be like the others.
            rest += rest * self._catalog.reserved // max(1, columns.count)
        # Segments hold some dead rows, and the old files stay until the new ones are written.
        return rows + rest + _SMALL_FILES, int(2.1 * rows + 1.4 * rest) + 2 * _SMALL_FILES

    def _share_budget(self) -> None:
        if self._is_wanted():
            self._store.share_budget(self._sizes()[1])

    def _make_room(self) -> bool:
        """Shrink the data file if it has taken the files' share, once its data fit the rest."""
        store, (least, most) = self._store, self._sizes()
        if store.index_room() < least * 1.2 and store.budget.index >= 0.9 * most:
            if folder.free_bytes(store.path) < store.used_bytes() + least:
                raise StoreError('the disk has no room to shrink the data file')
            store.compact()
        if store.index_room() < least:
            self.last_error = (
                f'disk_budget_mb {store.budget.mb:g} has no room for the index files yet, '
                'so the next start is slow'
            )
        return store.index_room() >= least

    def _seal(self) -> None:
        before, columns = self._sealed, self._index.columns
        read_under = self._follow_corrections()
        position = self._store.mark(before.position if before else None)
        with self._catalog.lock:  # The indexes now hold all that was committed before the mark.
            corrections = corrected.corrections_of(self._catalog.runs)
            moved = corrected.moved(columns, read_under, corrections).tolist()
            unsettled = self._store.queue.unsettled() | self._damaged() | self._catalog.passed_over
            unread = columns.unread.tobytes() if columns.unread_count else b''
            sealed = Sealed(position, sorted(unsettled), corrections, moved, unread)
            self._catalog.loader.read_since_seal = 0
            rows, names = columns.changed_rows()
            if len(rows['slots']):
                self._unsaved_rows.append(column_files.packed(rows, names))
            slots = columns.slots
            merges = {name: _frozen(one) for name, one in segmented(self._index).items()}
        sealed.columns = before.columns if before else []
        rebased = self._plan(sealed, list(merges.values()), slots)
        sealed.columns = self._write_columns(sealed.columns, slots, rebased=rebased)
        sealed.segments = {name: self._write_segments(merge) for name, merge in merges.items()}
        sealed.write(self._store)
        self._catalog.sealed, self._catalog.unsaved_rows = sealed, []
        self._row_bytes = column_files.row_bytes(self._column_parts(sealed.columns))
        arrays = column_files.mapped(sealed.columns[0]) if rebased else None
        with self._catalog.lock:
            for merge in merges.values():
                merge.index.segments.replace(merge.old, merge.new)
            if arrays:
                columns.rebase(arrays)

    def _follow_corrections(self) -> corrected.Corrections:
        """Read anew the rows that corrections have moved since the last seal; return those."""
        catalog = self._catalog
        with catalog.lock:
            now = corrected.corrections_of(catalog.runs)
            was = self._sealed.corrections if self._sealed else catalog.opened_under
            slots = corrected.moved(self._index.columns, was, now).tolist()
        slots += self._sealed.moved if self._sealed else []
        for at in range(0, len(slots), _MOVED_AT_ONCE):
            with catalog.lock:
                catalog.move(slots[at : at + _MOVED_AT_ONCE])
        return now

    def _damaged(self) -> set[int]:
        indexed = (key for table, key in list(self._store.damaged) if table in layout.INDEXED)
        slots = (slot for slot in map(layout.slot_of, indexed) if slot < self._index.columns.slots)
        return {*slots, *self._index.columns.damaged}

    def _plan(self, sealed: Sealed, merges: list[_Merge], slots: int) -> bool:
        """Choose the segments to write. Returns whether the columns get a new base."""
        store = self._store
        for _ in range(2):
            rebased = column_files.needs_base(sealed.columns, self._unsaved_rows, slots)
            size = _SMALL_FILES + sum(map(segments.size_of, self._unsaved_rows))
            if rebased:
                size = _SMALL_FILES + column_files.base_size(
                    self._column_parts(sealed.columns), slots
                )
            for merge in merges:
                merge.old = segments.to_merge(merge.lives, merge.index.fan_in)
                size += sum(_size_anew(one, merge.lives[one]) for one in merge.old)
            if size + index_files.size_of(store.path) <= store.index_room():
                if size > folder.free_bytes(store.path):
                    raise StoreError('the disk is full')
                return rebased
            index_files.discard(store.path)  # They stay mapped, and are now all written anew.
        raise StoreError(f'disk_budget_mb {store.budget.mb:g} has no room for them')

    def _column_parts(self, files: list[ArrayFile]) -> list[Arrays]:
        return [*files, *self._unsaved_rows]

    def _write_columns(
        self, files: list[ArrayFile], slots: int, *, rebased: bool
    ) -> list[ArrayFile]:
        path = self._store.path
        if not rebased:
            return [*files, *(ArrayFile.write(path, rows.items()) for rows in self._unsaved_rows)]
        for file in files:
            file.verify()
        return [ArrayFile.write(path, column_files.base(self._column_parts(files), slots))]

    def _write_segments(self, merge: _Merge) -> list[tuple[Segment, Mask]]:
        kept = [one for one in merge.lives if one not in merge.old]
        for one in merge.old:
            if one.file:
                one.file.verify()
        for picks in segments.in_batches({one: merge.lives[one] for one in merge.old}):
            arrays = merge.index.merged(picks, [*kept, *merge.new])
            file = ArrayFile.write(self._store.path, arrays.items())
            merge.new.append(Segment(file, file))
        whole = [(one, np.ones(len(one.slots), np.bool_)) for one in merge.new]
        return [*((one, merge.lives[one]) for one in kept), *whole]


def _frozen(index: Segmented) -> _Merge:
    index.freeze()
    return _Merge(
        index, {one: index.segments.live(one) for one in index.segments.all.values()}, [], []
    )


def _size_anew(segment: Segment, live: Mask) -> int:
    """Return at most about the bytes of a segment's live rows. Vectors gain their signs."""
    return int(segments.size_of(segment.arrays) * live.mean() * 1.2) + 4096
