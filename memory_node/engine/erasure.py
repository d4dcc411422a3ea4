"""Erasure: forgetting all that matches a filter, and then writing the store's file anew.

One write marks all of them as forgotten, and says that an erasure is under way. A kill before it
loses nothing, and after it the next writer finishes the job. The filter is never stored, since it
may hold the very words that are to go.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from memory_node.engine.changes import Changes
from memory_node.engine.commit import Committer
from memory_node.engine.slot_rows import SlotRows
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.errors import StoreError, StoreFullError
from memory_node.reader import Rows
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.runs import in_ranges, ranges_of
from memory_node.storage.write_queue import Write

_UNDER_WAY = values.pack('erasing')


class Eraser:
    """Carries out one erasure at a time. `unfinished` says why the last one is not complete."""

    def __init__(self, snapshot: LocalSnapshot, changes: Changes, committer: Committer) -> None:
        self.unfinished = ''
        self._snapshot, self._catalog = snapshot, snapshot.catalog
        self._store, self._changes, self._committer = snapshot.catalog.store, changes, committer
        self._finishing = threading.Lock()
        self._begun = 0

    def resume(self, index_all: Callable[[], None]) -> None:
        """Finish an erasure that was broken off. If it fails again, the store still opens."""
        if self._store.get(Table.META, _UNDER_WAY) is not None:
            index_all()
            self.begin(SlotRows(self._catalog, np.zeros(0, np.intp)))
            with suppress(StoreError):
                self.finish()

    def begin(self, rows: Rows) -> None:
        """Queue the write that dooms some episodes, here and on every peer."""
        runs = self._catalog.runs
        with self._catalog.lock:
            self._changes.begin_run()
            ids = sorted((row.origin, row.seq) for row in rows)
            for origin, first, last in ranges_of(ids):
                runs.mark_forgotten(origin, first, last, own=True)
            puts = [runs.put(origin) for origin in {origin for origin, _ in ids}]
            self._store.queue.push(Write([*puts, (Table.META, _UNDER_WAY, b'1')], frees=True))
            self._begun += 1

    def finish(self) -> None:
        """Delete what is doomed, and return when none of its bytes is left in the folder."""
        with self._finishing:
            try:
                with self._catalog.lock:
                    begun, doomed = self._begun, self._doomed()
                self._delete(doomed)
                self._store.compact()
                with self._catalog.lock:
                    if begun == self._begun:  # Or else another one waits for its turn.
                        self._store.queue.push(Write(drops=[(Table.META, _UNDER_WAY)], frees=True))
                self._committer.commit()
            except StoreError as error:
                self.unfinished = (
                    f'the erasure is not finished, and its bytes may remain: {error}; it needs '
                    'room for a copy of the store, and goes on at the next erase or start'
                )
                kind = StoreFullError if isinstance(error, StoreFullError) else StoreError
                raise kind(self.unfinished) from None
            self.unfinished = ''

    def _delete(self, doomed: Rows) -> None:
        for row in doomed:
            with self._snapshot:  # One at a time, so that queries get their turn
                if self._catalog.holds(row):  # It may have gone with what it was made from.
                    self._changes.forget(row.id, own=True)
            if self._committer.is_behind:
                self._committer.commit()
        with self._catalog.lock:
            self._snapshot.views.finish()
        self._committer.commit()

    def _doomed(self) -> Rows:
        """Return the episodes that are marked as forgotten, and are still stored."""
        columns = self._catalog.index.columns
        spans = sorted(
            (origin + first, origin + last)
            for origin, run in self._catalog.runs.records.items()
            for first, last, *_ in run.get('forgotten', ())
        )
        firsts, lasts = np.array([(-1, -1), *spans], np.int64).T
        slots = np.flatnonzero(columns['alive'])
        numbers = columns['number'].take(slots)
        reach = np.maximum.accumulate(lasts)[np.searchsorted(firsts, numbers, 'right') - 1]
        slots = slots[numbers <= reach]
        records = self._catalog.runs.records
        # A peer's range may be wide enough to span the numbers of another run.
        marked = [
            row.handle
            for row in SlotRows(self._catalog, slots)
            if in_ranges(records.get(row.origin, {}).get('forgotten', []), row.seq)
        ]
        return SlotRows(self._catalog, np.array(marked, np.intp))
