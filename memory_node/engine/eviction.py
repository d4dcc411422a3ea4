"""Making room: which episodes go when the budget is full, and removing them."""

import numpy as np

from memory_node.arrays import Mask, Slots, best
from memory_node.derived.evictions import Evictions
from memory_node.draft import Draft
from memory_node.engine.changes import Change, Changes
from memory_node.engine.forgetting import Forgetting
from memory_node.engine.snapshot import LocalSnapshot, SlotRows
from memory_node.episode import INCIDENT_IMPORTANCE, OBJECT
from memory_node.errors import MemoryNodeError
from memory_node.index import filtering, strength
from memory_node.index.index import IndexAt
from memory_node.objects.tracked import PRESENT
from memory_node.retention import Floats
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write

_FRESH_SHARE = 0.1
_INCIDENTS_SHARE, _OBJECTS_SHARE = 0.5, 0.25
_LARGE = 20
_SAMPLE = 8  # Unread episodes to weigh for each that goes
_AS_WEAK = 0.05
_WEAK_SHARE = 0.2
_BLOCK = 16  # The records of about so many slots share a page.


class Evictor:
    """The store calls `evict` and `give_up` during a commit. Each method takes the lock."""

    def __init__(self, snapshot: LocalSnapshot, changes: Changes) -> None:
        self._snapshot, self._changes = snapshot, changes
        self._catalog, self._columns = snapshot.catalog, snapshot.catalog.index.columns
        self._queue = snapshot.catalog.store.queue
        Forgetting(snapshot, changes)

    def evict(self, size: int, most: int) -> bool:
        """Queue the deletion of the first episodes to go, ahead of all other writes."""
        columns, evicted = self._columns, self._catalog.evicted
        with self._snapshot as snapshot:
            slots = self._choose(most)
            if not len(slots):
                return False
            enough = int(np.searchsorted(np.cumsum(columns['size'].take(slots)), size)) + 1
            slots = slots[:enough]
            self._list(slots)
            until = float(columns['last_seen'].take(slots).max())
            evicted['count'] += len(slots)
            evicted['until'] = max(until, evicted['until'] or until)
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
            self._changes.apply(Change(slot, record, self._deletion(slots), before, summary))
            self._remove(slots)

    def _choose(self, most: int) -> Slots:
        """While the indexes are being rebuilt, choose among the routine episodes that they have."""
        catalog, columns, at = self._catalog, self._columns, self._snapshot.at()
        while catalog.unread and at.config.eviction != 'none':
            catalog.read_on(_SAMPLE * most, lowest=True)
            if catalog.unread:
                spared = np.isin(columns['number'], self._queue.owners()) | columns['tracked']
                spared |= (columns['outcome'] != 0) | (columns['change'] >= catalog.first_change)
                spared |= columns['importance'] >= np.float32(INCIDENT_IMPORTANCE)
                if len(slots := first_to_go(at, spared, most)):
                    return slots
        return first_to_go(at, np.isin(columns['number'], self._queue.owners()), most)

    def _list(self, slots: Slots) -> None:
        rows, fixes = list(SlotRows(self._catalog, slots)), set()
        if any(row.outcome == 'succeeded' for row in rows):
            fixes = set(slots[strength.fixes(self._snapshot.at()).take(slots)].tolist())
        self._snapshot.view(Evictions).add(rows, fixes)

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


def first_to_go(at: IndexAt, busy: Mask, most: int) -> Slots:
    """Return up to `most` slots in the order to evict them, none of them `busy` or protected."""
    columns, policy = at.index.columns, at.config.eviction
    if policy == 'none':
        return np.zeros(0, np.intp)
    slots = np.flatnonzero(columns['alive'] & ~busy & ~filtering.having(at.index, 'protected'))
    seen = columns['last_seen'].take(slots)
    merit = seen
    if policy == 'weakest' and len(slots):
        fixes = strength.fixes(at)
        merit = strength.strengths(at, slots, fixes)
        # However strong the old ones are, what has just happened can still be asked about.
        spared = (seen > np.quantile(seen, 1 - _FRESH_SHARE)) | _lasting(at, slots, merit, fixes)
        merit = merit + spared
        if len(slots) > _LARGE * most and np.count_nonzero(~spared) > most:
            return _side_by_side(slots, merit, most)
    if len(slots) > most:
        weak = merit <= merit[best(-merit, most)[-1]]
        slots, merit, seen = slots[weak], merit[weak], seen[weak]
    chosen: Slots = slots[np.lexsort((columns['seq'].take(slots), seen, merit))[:most]]
    return chosen


def _lasting(at: IndexAt, slots: Slots, merit: Floats, fixes: Mask) -> Mask:
    """Mark the incidents and the present objects, which matter however old they are.

    Only the strongest of each within a share of the store count, so a flood crowds out no others.
    """
    columns = at.index.columns
    incidents = columns['importance'] >= np.float32(INCIDENT_IMPORTANCE)
    incidents |= columns.any_of('outcome', ('failed',)) | fixes
    objects = columns.any_of('kind', (OBJECT,)) & columns.any_of('state', (PRESENT,))
    sizes, marked = columns['size'].take(slots), np.zeros(len(slots), np.bool_)
    for mask, share in ((incidents, _INCIDENTS_SHARE), (objects, _OBJECTS_SHARE)):
        some = np.flatnonzero(mask.take(slots))
        some = some[np.argsort(-merit[some])]
        marked[some[np.cumsum(sizes[some]) <= share * sizes.sum()]] = True
    return marked


def _side_by_side(slots: Slots, merit: Floats, most: int) -> Slots:
    """Choose, among those that are about as weak as the weakest, the ones that share pages.

    Flash wears by the page. Scattered slots would each cost some, now and when they are refilled.
    """
    weakest, weak = np.quantile(merit, (most / len(merit), _WEAK_SHARE))
    pool = merit <= min(weakest + _AS_WEAK, weak)
    slots, merit = slots[pool], merit[pool]
    blocks = slots // _BLOCK
    crowd = np.bincount(blocks)
    mean = np.bincount(blocks, merit) / np.maximum(crowd, 1)
    chosen: Slots = slots[np.lexsort((slots, mean[blocks], -crowd[blocks]))[:most]]
    return chosen
