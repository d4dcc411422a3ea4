"""Episodes as raw records, with their runs: what sync, export and import read and write.

Each method takes the catalog's lock, and is quick. Inside a snapshot, several are atomic.
"""

from collections.abc import Iterable, Iterator, Set
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from memory_node.arrays import best
from memory_node.corrections import UNMOVED, PoseCorrection
from memory_node.draft import Draft
from memory_node.engine.catalog import Catalog
from memory_node.engine.changes import Change, Changes
from memory_node.engine.slot_rows import SlotRows
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.engine.views import key_prefixes
from memory_node.episode import INCIDENT_IMPORTANCE, Episode
from memory_node.errors import InvalidInputError, MemoryNodeError, NotFoundError
from memory_node.reader import Row, Rows
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id, Runs
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

Run = dict[str, Any]
_REBUILT_RUN_FIELDS = ('forgotten', 'evicted', 'dropped', 'ordinal', 'change')
_RECENT_CORRECTIONS = 8
_INCIDENT = np.float32(INCIDENT_IMPORTANCE)  # As its column has it


class Embedding(NamedTuple):
    """A vector and its input: 'text', an attachment's name, or '' if a caller supplied it."""

    of: str
    vector: Vector


class Receipt(Protocol):
    """Tells when a queued write is settled, and whether the store refused it."""

    done: bool
    error: MemoryNodeError | None


class RecordReader:
    """Reads records. What is gone or damaged is left out."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._index, self._runs = catalog, catalog.index, catalog.runs

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator['RecordReader']:
        """Read the episodes that a store holds now, even while a node writes it."""
        with closing(Store(path, None, read_only=True)) as store:
            catalog = Catalog(store, simulated=False)
            catalog.loader.read_all()
            yield cls(catalog)

    @property
    def origin(self) -> int:
        """This run."""
        return self._runs.origin

    @property
    def evicted(self) -> dict[str, Any]:
        """The `count` of evicted episodes, and the time `until` which some are missing."""
        return dict(self._catalog.evicted)

    @property
    def damaged(self) -> int:
        """How many values have failed their CRC so far."""
        return len(self._catalog.store.damaged)

    def is_simulated(self) -> bool | None:
        """Tell whether the latest episode has a simulator's or a bag's time; None with none."""
        with self._catalog.lock:
            latest = self._catalog.latest()
        return self._runs.is_simulated(latest.origin) if latest else None

    def rows(self) -> Rows:
        """Return every row, in the order of their ids."""
        with self._catalog.lock:
            slots = self._index.columns.in_use()
            return SlotRows(self._catalog, slots[self._index.columns['number'][slots].argsort()])

    def find(self, identity: Id) -> tuple[Row, Record] | None:
        """Return the row and the record of an id."""
        with self._catalog.lock:
            slot = self._catalog.find(identity)
            record = None if slot is None else self._catalog.intact_record(slot)
            return (self._index.columns.row(slot), record) if slot is not None and record else None

    def read(self, row: Row) -> Record | None:
        """Return a row's record."""
        with self._catalog.lock:
            return self._catalog.intact_record(row.handle) if self._catalog.holds(row) else None

    def to_episode(self, record: Record) -> Episode:
        """Apply a record's amendments and corrections."""
        return records.to_episode(record, self._runs)

    def attachment(self, row: Row, name: str) -> bytes | None:
        """Return the data of an attachment."""
        with self._catalog.lock, suppress(NotFoundError, values.DamagedValueError):
            return self._catalog.attachment(row.handle, name) if self._catalog.holds(row) else None
        return None

    def has_vector(self, row: Row, space: str) -> bool:
        """Tell whether a row has a vector in a space."""
        with self._catalog.lock:
            return row.handle in self._index.vectors.get(space, ())

    def vectors(self, row: Row) -> dict[str, Embedding]:
        """Return a row's vectors by space, at their stored precision."""
        with self._catalog.lock:
            return {
                space['name']: Embedding(space.get('of', ''), vector)
                for space in self._catalog.spaces.all
                if self.has_vector(row, space['name'])
                for vector in self._catalog.stored_vectors([row.handle], space['name']).values()
            }

    def fits_space(self, space: str, dimension: int) -> bool:
        """Tell whether the store can take a vector."""
        with suppress(InvalidInputError):
            self._catalog.spaces.check(space, dimension)
            return True
        return False

    def is_taken(self, identity: Id) -> bool:
        """Tell whether an id's number is in use, even by a damaged episode or another id."""
        with self._catalog.lock:
            return self._index.columns.find('number', identity.number) is not None

    def is_gone(self, identity: Id) -> bool:
        """Tell whether an episode that is not stored was forgotten or evicted."""
        with self._catalog.lock:
            return self._runs.is_gone(identity)

    def run(self, origin: int) -> Run:
        """Return a run's record; an empty one if it is not known."""
        with self._catalog.lock:
            return dict(self._runs.records.get(origin, {}))

    def origins(self) -> list[int]:
        """Return every run that the store knows of, its peers' too."""
        with self._catalog.lock:
            return list(self._runs.records)

    def stored_runs(self) -> dict[int, Run]:
        """Read the runs' records from disk, where a writer elsewhere may have added some."""
        runs = Runs(self._catalog.store, simulated=False)
        return {origin: run for origin, run in runs.records.items() if origin != runs.origin}

    def lineage(self) -> list[int]:
        """Return the runs that have counted this store's changes, newest first."""
        with self._catalog.lock:
            return self._runs.lineage()

    def latest_changes(self) -> tuple[int, int]:
        """Return the number of the latest change, and of the latest that was this robot's news."""
        with self._catalog.lock:
            return self._runs.change, self._runs.own_change

    def changes(self, after: int, limit: int) -> tuple[list[tuple[Any, ...]], int]:
        """Return the first changes after a number, and the number that they reach to.

        Each is its number and then: 'episode' and a row; 'corrected' and a run; or 'forgotten', a
        run, and the first and the last sequence number.
        """
        with self._catalog.lock:
            episodes = self.changed_episodes(after, limit + 1)
            found = [*((n, 'episode', row) for n, row in episodes), *self.changed_runs(after)]
            found.sort()
            return found[:limit], found[limit - 1][0] if len(found) > limit else self._runs.change

    def changed_episodes(
        self, after: int, limit: int, *, incidents: bool | None = None
    ) -> list[tuple[int, Row]]:
        """Return the first of `changes` that are episodes: any, only incidents, or only others."""
        with self._catalog.lock:
            columns = self._index.columns
            slots = np.flatnonzero((columns['change'] > after) & columns['alive'])
            if incidents is not None:
                slots = slots[(columns['importance'].take(slots) >= _INCIDENT) == incidents]
            slots = slots[best(-columns['change'].take(slots), limit)]
            numbers = columns['change'].take(slots).tolist()
            return sorted(zip(numbers, SlotRows(self._catalog, slots), strict=True))

    def changed_runs(self, after: int) -> list[tuple[Any, ...]]:
        """Return all the other `changes`, in any order."""
        found: list[tuple[Any, ...]] = []
        with self._catalog.lock:
            for origin, run in self._runs.records.items():
                if run.get('change', 0) > after:
                    found.append((run['change'], 'corrected', origin))
                for first, last, change in run.get('forgotten', ()):
                    if change > after:
                        found.append((change, 'forgotten', origin, first, last))
        return found

    def count_changed(self, after: int, incidents_after: int) -> tuple[int, float]:
        """Count this robot's episodes that changed after a number. Also gives the oldest's time."""
        with self._catalog.lock:
            columns = self._index.columns
            slots = np.flatnonzero(columns['change'] > min(after, incidents_after))
            is_incident = columns['importance'].take(slots) >= _INCIDENT
            slots = slots[
                columns['change'].take(slots) > np.where(is_incident, incidents_after, after)
            ]
            slots = slots[columns['alive'].take(slots) & ~columns['from_peer'].take(slots)]
            return len(slots), float(columns['last_seen'].take(slots).min(initial=np.inf))

    def last_stored_change(self) -> int:
        """Return the highest number among `changes`. To a reader, `latest_changes` is too high."""
        with self._catalog.lock:
            of_runs = max((change[0] for change in self.changed_runs(0)), default=0)
            return max(int(self._index.columns['change'].max(initial=0)), int(of_runs))

    def uses(self) -> Iterator[tuple[Id, list[Any]]]:
        """Yield each recall history: the count, newest times, practice, and helped and misled."""
        uses = self._index.uses
        for row in self.rows():
            if uses.count[row.handle] or uses.misled[row.handle]:
                yield Id(row.origin, row.seq), uses.summary(row.handle)

    def associations(self) -> Iterator[tuple[Id, Id, float, float]]:
        """Yield each link that recalls have formed between stored episodes, its weight and time."""
        columns = self._index.columns
        for *numbers, weight, time in self._index.uses.bonds.all():
            slots = (columns.find('number', int(number)) for number in numbers)
            ids = [Id(columns.origin(s), int(columns['seq'][s])) for s in slots if s is not None]
            if len(ids) == 2:
                yield ids[0], ids[1], weight, time

    def view_values(self, name: str = '') -> Iterator[tuple[list[Any], Any]]:
        """Yield what one derived view has stored, or all. Each key starts with its view's name."""
        for prefix in key_prefixes(name) if name else (b'',):
            yield from self._scan(Table.FIGURES, prefix)

    def saved(self, key: Any) -> Any:
        """Return what `RecordWriter.save` stored under a key, or None. Raises if it is damaged."""
        packed = self._catalog.store.get(Table.META, values.pack(key))
        return values.unpack(packed) if packed else None

    def all_saved(self) -> Iterator[tuple[Any, Any]]:
        """Yield every such key and value that is on disk."""
        return self._scan(Table.META)

    def _scan(self, table: Table, prefix: bytes = b'') -> Iterator[tuple[Any, Any]]:
        for key, packed in self._catalog.store.scan(table, prefix):
            if packed is not None:
                yield values.unpack(key), values.unpack(packed)


class RecordWriter:
    """Queues records that were made elsewhere. Call `EpisodeWriter.keep_up` between them."""

    def __init__(self, snapshot: LocalSnapshot, changes: Changes) -> None:
        self._catalog, self._views, self._changes = snapshot.catalog, snapshot.views, changes
        self._columns, self._runs = snapshot.catalog.index.columns, snapshot.catalog.runs

    def begin(self) -> None:
        """Save this run, and number anew the changes of runs that a repair has lost."""
        with self._catalog.lock:
            self._changes.save_run()
            numbers = self._columns['change']
            lost = self._columns['alive'] & ((numbers <= 0) | (numbers > self._runs.change))
            for slot in np.flatnonzero(lost).tolist():
                numbers[slot] = self._runs.next_change(own=True)

    def put(
        self, record: Record, draft: Draft, stale: Set[str], *, restored: bool = False
    ) -> Receipt:
        """Store a record, in the place of any with its id.

        Args:
            draft: Vectors, and the data of attachments that the record lists.
            stale: What has changed, of 'text' and the attachments.
            restored: It comes with the derived views' values, which already count it.
        """
        with self._catalog.lock:
            known = self._columns.find('number', records.number_of(record))
            slot = self._columns.free_slot() if known is None else known
            before = None if known is None else self._catalog.intact_record(slot)
            write = Write(grows=known is None or bool(draft.attachments))
            for name in stale & record.get('blobs', {}).keys():
                write.drops.append((Table.BLOBS, layout.part_key(slot, record['blobs'].pop(name))))
            change = Change(slot, record, write, before, draft, stale, own=False, derived=restored)
            return self._changes.apply(change)

    def mark_forgotten(self, origin: int, first: int, last: int) -> Rows:
        """Keep a range of a run's episodes out for good. Returns those that are still stored."""
        runs, columns = self._runs, self._columns
        with self._catalog.lock:
            last = min(last, runs.seq) if origin == runs.origin else last
            if first <= last and runs.mark_forgotten(origin, first, last, own=False):
                self._changes.begin_run()
                self._save_run(origin)
            seqs = columns['seq']
            inside = (columns['number'] - seqs == origin) & (first <= seqs) & (seqs <= last)
            return SlotRows(self._catalog, np.flatnonzero(inside & columns['alive']))

    def forget(self, row: Row) -> bool:
        """Delete an episode that another robot forgot, if it is still stored."""
        with self._catalog.lock:
            if held := self._catalog.holds(row):
                self._changes.forget(row.id, own=False)
            return held

    def set_clock(self, origin: int, clock: Run) -> Iterable[Row]:
        """Store a run's clock, unless it is known. Returns the rows to `reindex` if it changed."""
        runs, columns = self._runs, self._columns
        with self._catalog.lock:
            run = runs.records.setdefault(origin, {})
            newer = clock.get('revision', 0) > run.get('revision', 0) and origin != runs.origin
            if 'simulated' in run and not newer:
                return ()
            run.setdefault('simulated', clock.get('simulated', False))
            affected = (columns['number'] - columns['seq'] == origin) & newer
            if newer:
                corrections = clock.get('corrections', [])
                both = [*run.get('corrections', ()), *corrections][-_RECENT_CORRECTIONS:]
                for low, high, offset, _ in both:  # It may have amended other runs' times too.
                    for shift in (0, offset):
                        after = columns['last_seen'] >= low + shift
                        affected |= after & (columns['stamp'] <= high + shift)
                run.update(corrections=corrections, revision=clock['revision'])
                run['change'] = runs.next_change(own=False)
                self._changes.begin_run()
            self._save_run(origin)
            return SlotRows(self._catalog, np.flatnonzero(affected & columns['alive']))

    def set_poses(self, origin: int, given: Run) -> Iterable[Row]:
        """Store a run's pose corrections if they are newer. Returns the rows to `reindex`."""
        runs, columns = self._runs, self._columns
        with self._catalog.lock:
            run = runs.records.setdefault(origin, {})
            if (
                given.get('pose_revision', 0) <= run.get('pose_revision', 0)
                or origin == runs.origin
            ):
                return ()
            before = runs.pose_corrections(origin)
            run.update(poses=given.get('poses', []), pose_revision=given['pose_revision'])
            run['change'] = runs.next_change(own=False)
            self._changes.begin_run()
            self._save_run(origin)
            after, none = runs.pose_corrections(origin), PoseCorrection.none()
            affected = np.zeros(columns.slots, np.bool_)
            for epoch in before.keys() | after.keys():
                step = before.get(epoch, none).inverse().then(after.get(epoch, none))
                if times := step.trimmed(UNMOVED).times:
                    affected |= (columns['last_seen'] >= times[0]) & (columns['stamp'] <= times[-1])
            if run.get('corrections'):  # Then its stamps are not the times of its knots.
                affected |= columns['number'] - columns['seq'] == origin
            placed = columns['alive'] & (columns['frame'] != 0)
            return SlotRows(self._catalog, np.flatnonzero(affected & placed))

    def reindex(self, row: Row) -> None:
        """Read an episode's times and poses anew."""
        with self._catalog.lock:
            if self._catalog.holds(row) and (record := self._catalog.intact_record(row.handle)):
                self._catalog.put(row.handle, record)
                if row.outcome:
                    self._changes.mark_anew(row.handle)

    def restore_run(self, origin: int, run: Run) -> Receipt:
        """Store an exported run, but for its evicted ranges."""
        runs = self._runs
        with self._catalog.lock:
            kept = {name: value for name, value in run.items() if name not in _REBUILT_RUN_FIELDS}
            runs.records[origin] = kept | runs.records.get(origin, {})
            if run.get('corrections') or run.get('poses'):
                runs.records[origin]['change'] = runs.next_change(own=True)
            for first, last, *_ in run.get('forgotten', ()):
                runs.mark_forgotten(origin, first, last, own=True)
            return self._save_run(origin)

    def restore_evicted(self, origin: int, run: Run) -> Receipt:
        """Store an exported run's evicted ranges. They keep out any episode that comes later."""
        with self._catalog.lock:
            for first, last, *_ in run.get('evicted', ()):
                self._runs.mark_evicted(origin, first, last)
            return self._save_run(origin)

    def restore_view_value(self, key: list[Any], value: Any) -> Receipt:
        """Store one of `RecordReader.view_values`."""
        with self._catalog.lock:
            return self._queue(self._views.restore(key, value))

    def restore_uses(self, name: str, rows: list[list[Any]]) -> Receipt:
        """Store recall histories ('summaries') or associations ('bonds') for the next opening."""
        with self._catalog.lock:
            return self._queue(self._catalog.use_log.append({name: rows}))

    def save(self, changes: Iterable[tuple[Any, Any]], evicted: Run | None = None) -> Receipt:
        """Store a component's own plain values by key, all or none. None deletes one.

        `evicted`, as `RecordReader` gives it, is added to this store's in the same write.
        """
        write = Write()
        for key, value in changes:
            if value is None:
                write.drops.append((Table.META, values.pack(key)))
            else:
                write.puts.append((Table.META, values.pack(key), values.pack(value)))
        with self._catalog.lock:
            if evicted:
                ours = self._catalog.evicted
                times = [one['until'] for one in (ours, evicted) if one['until'] is not None]
                ours.update(count=ours['count'] + evicted['count'], until=max(times, default=None))
                write.puts.append((Table.META, layout.EVICTED, values.pack(ours)))
            return self._queue(write)

    def _save_run(self, origin: int) -> Write:
        return self._queue(Write([self._runs.put(origin)]))

    def _queue(self, write: Write) -> Write:
        self._catalog.store.queue.push(write)
        return write
