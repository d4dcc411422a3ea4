"""Copying a store as of one moment, while its writer goes on.

A writer can reuse no page for as long as a reader holds one state, and a full store has few to
spare. So attachments, which are most of the bytes, are copied an episode at a time. One last
transaction then takes the rest, and whatever has changed meanwhile.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Any

from memory_node.storage import folder, layout, new_store, values
from memory_node.storage.environment import Environment
from memory_node.storage.layout import Table
from memory_node.storage.new_store import NewStore
from memory_node.storage.store import Store


def back_up(path: Path, target: Path) -> int:
    """Copy the store at `path` to a new one, and return how many episodes that holds.

    Raises:
        StoreError: The store is damaged, or the copy cannot be written.
    """
    with (
        closing(Store(path, None, read_only=True)) as store,
        new_store.creating(target, path, store.budget) as new,
    ):
        if store.environment:
            return _Copy(store.environment, new).run()
        episodes = 0  # LMDB cannot open it, so nothing is writing it.
        for table in Table:
            for key, value in store.scan(table):
                new.put(table, key, _sound(path, table, value))
                episodes += table is Table.EPISODES
        return episodes


class _Copy:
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
            self._catch_up(txn)
            counts = dict.fromkeys((table for table in Table if table is not Table.BLOBS), 0)
            for table in counts:
                for key, value in self._values(txn, table):
                    self._new.put(table, key, value)
                    counts[table] += 1
        return counts[Table.EPISODES]

    def _catch_up(self, txn: Any) -> None:
        """Copy again the blobs of each slot whose record has changed, as it does with them."""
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
                    yield key, _sound(self._source.path, table, value)


def _sound(path: Path, table: Table, value: bytes | None) -> bytes:
    if value is None:
        raise folder.DamagedStoreError(path, f'a value in {table.value.decode()} fails its CRC')
    return value
