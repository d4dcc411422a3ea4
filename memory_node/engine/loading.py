"""Bringing the indexes in line with the disk: slots that are unread, have changed or were lost."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from memory_node.arrays import Slots
from memory_node.engine import corrected
from memory_node.engine.survey import survey
from memory_node.index import column_files
from memory_node.index.columns import LACKS_RECORD
from memory_node.index.uses import Uses
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table

if TYPE_CHECKING:
    from memory_node.engine.catalog import Catalog

READ_AT_OPEN = 20_000  # So many take a few seconds to index. More are left to the `Rebuilder`.
_AT_ONCE = 128
_AHEAD = 4096
_WATCH_SHARE = 0.01  # Of the time, for seeing whether an index file has been written to


class Loader:
    """Reads records into a catalog's indexes. The caller holds its lock, unless told otherwise.

    Attributes:
        read_since_seal: How many unread slots have been indexed since the last seal.
        after_reading: Each is called with the slots that were unread until now.
        emptied: The slots that were freed, which the queue does not show.
    """

    def __init__(self, catalog: 'Catalog') -> None:
        self.read_since_seal = 0
        self.after_reading: list[Callable[[Slots], None]] = []
        self.emptied: set[int] = set()
        self._catalog, self._store, self._index = catalog, catalog.store, catalog.index
        self._ahead: list[int] = []  # The next slots for `read_on`
        self._watch_at = 0.0

    def read_on(self, count: int, *, lowest: bool = False) -> None:
        """Index some of the unread slots: the highest, which are mostly the newest."""
        columns = self._index.columns
        if lowest:
            slots = np.flatnonzero(columns.unread)[:count].tolist()
        else:
            ahead = self._ahead = self._ahead or np.flatnonzero(columns.unread)[-_AHEAD:].tolist()
            slots = ahead[-count:]
            del ahead[-count:]
        self.read_unread(list(filter(columns.lacks, slots)))

    def read_all(self) -> None:
        """Index all the unread slots."""
        self.read_unread(np.flatnonzero(self._index.columns.unread).tolist())

    def has_damaged_files(self) -> bool:
        """Tell whether an index file is known to be damaged, or has just been overwritten."""
        if not self._catalog.sealed or (started := time.monotonic()) < self._watch_at:
            return False
        if not all(file.seems_sound() for file in self._catalog.sealed.files()):
            return True
        self._watch_at = started + min(1.0, (time.monotonic() - started) / _WATCH_SHARE)
        return False

    def drop_damaged_files(self) -> None:
        """Stop using them, so that what they held is unread. Hold only `Store.sealing`."""
        files = self._catalog.sealed.files() if self._catalog.sealed else []
        if not any(file.is_damaged for file in files):
            return
        for file in files:  # Damage seldom comes alone.
            file.is_sound()
        with self._catalog.lock:
            assert self._catalog.sealed is not None
            if any(file.is_damaged for file in self._catalog.sealed.columns):
                self._start_anew()
            else:
                self._catalog.sealed.drop_damaged_segments(self._index)
                self._drop_empty_spaces()
                self.read_first([])

    def catch_up(
        self, slots: list[int], read_under: corrected.Corrections, moved: list[int]
    ) -> None:
        """Read some slots anew, and the times and positions that corrections have changed."""
        moved = [
            *moved,
            *corrected.moved(self._index.columns, read_under, self._catalog.opened_under).tolist(),
        ]
        slots, moved = sorted(set(slots)), sorted(set(moved).difference(slots))
        for at in range(0, max(len(slots), len(moved)), _AT_ONCE):
            some = slots[at : at + _AT_ONCE]
            self.read_vectors([slot for slot in some if self._read_anew(slot)])
            self._catalog.move(moved[at : at + _AT_ONCE])
        self._drop_empty_spaces()

    def survey(self) -> list[int]:
        """Reserve every slot that is in use on disk. Returns those to index first."""
        found, columns = survey(self._store), self._index.columns
        columns.reserve(found.columns)
        self._catalog.unsaved_rows = (
            [] if self._store.read_only else [column_files.packed(found.columns, {})]
        )
        for slot in found.damaged:
            columns.set_aside(slot)
        self._index.uses.reset(columns.slots)
        return found.urgent

    def read_first(self, urgent: list[int]) -> None:
        """Index what no write can do without, or all that is unread if that is quick."""
        if self._catalog.unread <= READ_AT_OPEN:
            self.read_all()
        else:
            tracked = np.flatnonzero(self._index.columns['tracked']).tolist()
            self.read_unread(list(filter(self._index.columns.lacks, {*urgent, *tracked})))

    def read_unread(self, slots: list[int]) -> None:
        """Index what some unread slots lack. No watcher is told, since nothing has changed."""
        index, columns = self._index, self._index.columns
        for at in range(0, len(slots), _AT_ONCE):
            some = slots[at : at + _AT_ONCE]
            keys = {s: layout.slot_key(s) for s in some if columns.lacks(s) & LACKS_RECORD}
            for slot, packed in self._intact(Table.EPISODES, keys).items():
                if record := self._catalog.owned(slot, packed):
                    is_new = not columns['alive'][slot]
                    episode = records.to_episode(record, self._catalog.runs)
                    index.put(slot, record, episode)
                    if is_new:
                        columns['change'][slot] = record.get('change', 0)
                    del keys[slot]
            for slot in keys:  # It is damaged, or a writer elsewhere has given the slot away.
                index.remove(slot)
                if (Table.EPISODES, keys[slot]) in self._store.damaged:
                    columns.set_aside(slot)
            self.read_vectors(some)
            for slot in some:
                columns.mark_read(slot)
            index.revision += 1
            self.read_since_seal += len(some)
            for tell in self.after_reading:
                tell(np.array(some, np.intp))

    def read_vectors(self, slots: list[int]) -> None:
        """Index the vectors that some slots have on disk, and lack in the indexes."""
        for number, space in enumerate(self._catalog.spaces.all):
            held = self._index.vectors.get(space['name']) or ()
            keys = {slot: layout.part_key(slot, number) for slot in slots if slot not in held}
            if found := self._intact(Table.VECTORS, keys):
                self._index_packed(number, found)

    def _drop_empty_spaces(self) -> None:
        for space in [space for space, vectors in self._index.vectors.items() if not len(vectors)]:
            del self._index.vectors[space]

    def _start_anew(self) -> None:
        """Index anew in the same objects, with the writes that are queued. No file is read."""
        index, queued = self._index, self._store.queue.unsettled()
        lacking = [
            (name, slot)
            for name, held in index.vectors.items()
            for slot in queued
            if slot not in held and not index.columns.lacks(slot)
        ]
        kept, slots, gone = (
            (index.uses, self._catalog.watchers),
            index.columns.slots,
            set(self.emptied),
        )
        index.uses, self._catalog.watchers, self._catalog.sealed = Uses(), [], None
        try:
            index.clear()
            urgent = self.survey()
            self.catch_up(list(queued - gone), self._catalog.opened_under, [])
            for slot in gone:
                if slot < index.columns.slots and index.columns['number'][slot]:
                    index.remove(slot)
            for name, slot in lacking:
                if name in index.vectors:
                    index.vectors[name].remove(slot)
            index.columns.extend(slots)  # Others may still hold rows of the last, now free.
        finally:
            index.uses, self._catalog.watchers = kept
        index.uses.reset(index.columns.slots)
        self.read_first(urgent)

    def _read_anew(self, slot: int) -> bool:
        """Index whatever a slot holds on disk, without its vectors. Returns False for nothing."""
        columns = self._index.columns
        try:
            packed = self._store.get(Table.EPISODES, layout.slot_key(slot))
        except values.DamagedValueError:
            packed = None
            columns.set_aside(slot)
        record = values.unpack(packed) if packed else None
        held = columns['number'].item(slot) if slot < columns.slots else 0
        if held and not (record and records.number_of(record) == held):
            self._catalog.remove(slot)
        if record:
            if columns.lacks(slot):
                self.read_unread([slot])
            for vectors in self._index.vectors.values():
                vectors.remove(slot)
            self._catalog.put(slot, record, records.to_episode(record, self._catalog.runs))
        return bool(record)

    def _intact(self, table: Table, keys: dict[int, bytes]) -> dict[int, bytes]:
        """Return by slot the values of some keys, without those that are absent or damaged."""
        try:
            found = self._store.get_many([(table, key) for key in keys.values()])
        except values.DamagedValueError:
            singles = (self._intact(table, {slot: keys[slot]}) for slot in keys if len(keys) > 1)
            return {slot: packed for one in singles for slot, packed in one.items()}
        return {slot: packed for slot, packed in zip(keys, found, strict=True) if packed}

    def _index_packed(self, space_number: int, packed: dict[int, bytes]) -> None:
        owners, vectors = layout.unpack_vectors(list(packed.values()))
        numbers = self._index.columns['number']
        current = [
            (row, slot)
            for row, (slot, owner) in enumerate(zip(packed, owners, strict=True))
            if slot < len(numbers) and numbers[slot] == owner
        ]
        if current:
            rows, slots = map(list, zip(*current, strict=True))
            self._catalog.index_vectors(
                self._catalog.spaces.all[space_number]['name'], slots, vectors[rows]
            )
