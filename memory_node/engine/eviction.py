"""Making room: removing episodes when the budget is full, or when sleep has merged them."""

import numpy as np

from memory_node.arrays import Slots
from memory_node.derived.evictions import Evictions
from memory_node.draft import Draft
from memory_node.engine.changes import Change, Changes
from memory_node.engine.eviction_order import EvictionOrder, enough, first_to_go
from memory_node.engine.forgetting import Forgetting
from memory_node.engine.slot_rows import SlotRows
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.errors import MemoryNodeError
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write

_SAMPLE = 8  # Unread episodes to weigh for each that goes


class Evictor:
    """The store calls `evict` and `give_up` during a commit. Each method takes the lock."""

    def __init__(self, snapshot: LocalSnapshot, changes: Changes) -> None:
        self._snapshot, self._changes = snapshot, changes
        self._catalog, self._columns = snapshot.catalog, snapshot.catalog.index.columns
        self._queue = snapshot.catalog.store.queue
        self._order = EvictionOrder()
        Forgetting(snapshot, changes)

    def evict(self, size: int, most: int) -> bool:
        """Queue the deletion of the first episodes to go, ahead of all other writes."""
        columns, evicted = self._columns, self._catalog.evicted
        with self._snapshot as snapshot:
            slots, fixes = self._choose(size, most)
            if not len(slots):
                return False
            snapshot.view(Evictions).add(SlotRows(self._catalog, slots), fixes)
            until = float(columns['last_seen'].take(slots).max())
            evicted['count'] += len(slots)
            evicted['until'] = max(until, evicted['until'] or until)
            self._note_dropped(slots.tolist())
            write = self._deletion(slots.tolist())
            snapshot.views.add_changes(write)
            self._remove(slots.tolist())
            write.puts.append((Table.META, layout.EVICTED, values.pack(evicted)))
            # An older copy of one of these values that waits in the queue would undo this one.
            waiting = [put for put in write.puts if self._queue.get(*put[:2]) is not None]
            self._queue.push(write, first=True)
            if waiting:
                self._queue.push(Write(waiting, frees=True))
            return True

    def give_up(self, write: Write, error: MemoryNodeError) -> None:
        """Cancel a queued write, and take it out of the derived views and the indexes."""
        with self._catalog.lock:
            self._catalog.refused += 1
            slot = self._columns.find('number', write.owner) if write.owner else None
            if slot is None:
                self._queue.cancel(write, error)
            else:
                self._snapshot.views.cancel(write, slot, error)
                self._catalog.reindex(slot)

    def discard(self, episode_id: str) -> None:
        """Evict one episode."""
        with self._catalog.lock:
            slots = [self._catalog.slot_of(episode_id)]
            self._queue.push(self._deletion(slots))
            self._remove(slots)

    def merge(self, slots: list[int], summary: Draft) -> None:
        """Evict episodes, and in the same write store what stands for them, or restate it."""
        catalog, columns = self._catalog, self._columns
        with catalog.lock:
            known = self._changes.id_for(summary.key)
            slot = catalog.slot_of(known) if known else columns.free_slot()
            before = catalog.record(slot) if known else None
            record = before or {'id': str(self._changes.next_id()), 'key': summary.key}
            record = record | records.to_disk(summary.fields)
            if not any(catalog.runs.is_local(columns.origin(one)) for one in slots):
                record['peer'] = True
            self._note_dropped(slots)
            self._changes.apply(Change(slot, record, self._deletion(slots), before, summary))
            self._remove(slots)

    def _choose(self, size: int, most: int) -> tuple[Slots, set[int]]:
        """While the indexes are being rebuilt, choose among the routine episodes that they have."""
        catalog, columns, at = self._catalog, self._columns, self._snapshot.at()
        while catalog.unread and at.config.eviction != 'none':
            catalog.loader.read_on(_SAMPLE * most, lowest=True)
            if catalog.unread:
                spared = np.isin(columns['number'], self._queue.owners()) | columns['tracked']
                spared |= (columns['outcome'] != 0) | (columns['change'] >= catalog.first_change)
                spared |= columns['importance'] >= np.float32(INCIDENT_IMPORTANCE)
                if len(slots := first_to_go(at, spared, most)):
                    return slots[: enough(at, slots, size)], set()
        return self._order.take(at, self._queue.owners(), size, most)

    def _note_dropped(self, slots: list[int]) -> None:
        for slot in slots:
            seq, seen = (self._columns[name].item(slot) for name in ('seq', 'last_seen'))
            self._catalog.runs.mark_dropped(self._columns.origin(slot), seq, seen)

    def _deletion(self, slots: list[int]) -> Write:
        runs = self._catalog.runs
        ids = [Id(self._columns.origin(slot), int(self._columns['seq'][slot])) for slot in slots]
        for origin, seq in ids:
            runs.mark_evicted(origin, seq, seq)
        puts = [runs.put(origin) for origin in {one.origin for one in ids}]
        return Write(puts, [drop for s in slots for drop in layout.everything_in(s)], frees=True)

    def _remove(self, slots: list[int]) -> None:
        for row in list(SlotRows(self._catalog, np.array(slots, np.intp))):
            self._snapshot.views.evict(row)
            self._catalog.remove(row.handle)
