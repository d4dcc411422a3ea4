"""The log of recalls and feedback: append-only, and compacted by checkpoints.

Saving each count in place would rewrite a page for every hit of every recall.

An entry maps names to lists of rows, in which an episode is the number of its id:

- `uses`: episode, time
- `together`: time, then the episodes that were recalled together
- `feedback`: episode, whether it helped
- `summaries` and `bonds`, in a checkpoint: the totals of all earlier entries
"""

from collections.abc import Iterator
from typing import Any

from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

Entry = dict[str, list[Any]]
_ROWS_PER_VALUE = 4096
_CHECKPOINT = ('summaries', 'bonds')


class UseLog:
    """Entries in order. A checkpoint replaces all before it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._first: bytes | None = None
        self._next = 0
        self._logged = 0
        self._checkpointed = 0

    def read(self) -> Iterator[Entry]:
        """Yield the entries, oldest first."""
        for key, value in self._store.scan(Table.USES):
            self._first = self._first or key
            self._next = int.from_bytes(key, 'big') + 1
            if value is not None:
                entry = values.unpack(value)
                self._count(entry)
                yield entry

    def read_on(self) -> list[Entry] | None:
        """Return what another process has added since; None if the log must be read anew."""
        entries = []
        try:
            while packed := self._store.get(Table.USES, self._next.to_bytes(8, 'big')):
                entries.append(values.unpack(packed))
                self._next += 1
            # A checkpoint deletes all before it.
            return entries if self._first and self._store.get(Table.USES, self._first) else None
        except values.DamagedValueError:
            return None

    @property
    def is_long(self) -> bool:
        """Whether the log has grown enough that a checkpoint is worth its cost."""
        return self._logged > max(
            2 * self._checkpointed, min(self._store.budget.data // 2000, 10**5)
        )

    def append(self, entry: Entry) -> Write:
        """Return the write that logs an entry."""
        return Write([self._put(entry)])

    def checkpoint(self, entry: Entry) -> Write:
        """Return the write that replaces the whole log."""
        self._logged = self._checkpointed = 0
        puts = [
            self._put({name: rows[at : at + _ROWS_PER_VALUE]})
            for name, rows in entry.items()
            for at in range(0, len(rows), _ROWS_PER_VALUE)
        ]
        write = Write(puts, drops=[(Table.USES, b'\0')])
        # It takes the place of the log, so it needs no eviction if the reserve can hold both.
        write.frees = write.measure() <= self._store.budget.commit
        return write

    def _put(self, entry: Entry) -> tuple[Table, bytes, bytes]:
        self._count(entry)
        self._next += 1
        return Table.USES, (self._next - 1).to_bytes(8, 'big'), values.pack(entry)

    def _count(self, entry: Entry) -> None:
        for name, rows in entry.items():
            if name in _CHECKPOINT:
                self._checkpointed += len(rows)
            else:
                self._logged += len(rows)
