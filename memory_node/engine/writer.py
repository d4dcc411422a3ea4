"""Changing a store. Each change shows in the views at once and is queued for the disk."""

import contextlib
import itertools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from memory_node import signals, validation
from memory_node.draft import Draft
from memory_node.engine import eviction
from memory_node.engine.archive import EVICTED, Archive, not_found
from memory_node.episode import CONCLUSIONS
from memory_node.errors import LimitError, MemoryNodeError, UnavailableError
from memory_node.images import IMAGE
from memory_node.index.columns import key_hash
from memory_node.index.views import passage
from memory_node.knowledge.ground import Ground
from memory_node.knowledge.tallies import Tally
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.budget import MIB
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

_MOST_QUEUED = 96 * MIB
_LARGEST_RECORD = MIB


class Writer:
    """The changes that an archive can undergo. Each takes the archive's lock and is quick.

    `on_change` is told, under that lock, of each slot whose record is written.
    """

    def __init__(self, archive: Archive, ground: Callable[[], Ground]) -> None:
        self.on_change: Callable[[int, Record], None] | None = None
        self._ground = ground
        self._archive = archive
        self._views = archive.views
        self._store = archive.store
        self._run_saved = False

    def add(self, draft: Draft) -> tuple[str, Write | None]:
        """Store a new episode. Returns its id, and no write if its key was stored before."""
        archive = self._archive
        with archive.lock:
            if known := self.id_for(draft.key):
                return known, self.amend(known, draft) if draft.merges else None
            slot = self._views.columns.free_slot()
            identity = self._next_id()
            record = {'id': str(identity), **records.to_disk(draft.defaults | draft.fields)}
            if draft.key:
                record['key'] = draft.key
            write = Write(owner=identity.number, grows=True)
            self._attach(slot, record, record, draft, write)
            self._queue(slot, record, draft, write)
            archive.counts['stored'] += 1
            return str(identity), write

    def id_for(self, key: str) -> str:
        """Return the id of the episode that was stored with a key, or ''."""
        if not key:
            return ''
        with self._archive.lock:
            slot = self._views.columns.find('key', key_hash(key))
            record = None if slot is None else self._archive.record(slot)
            return record['id'] if record and record['key'] == key else ''

    def amend(self, episode_id: str, draft: Draft) -> Write | None:
        """Add to an episode. The vectors of what changed are dropped, to be made again."""
        archive = self._archive
        with archive.lock:
            slot = archive.slot_of(episode_id)
            record = archive.record(slot)
            if record is None:
                raise not_found(episode_id)
            before = records.to_episode(record, archive.runs)
            changes = records.to_disk(draft.fields)
            write = Write(owner=records.id_of(record).number, grows=bool(draft.attachments))
            self._attach(slot, record, changes, draft, write)
            if draft.vectors:  # So that peers can tell which of two is the later
                changes['embeddings'] = {
                    s: zlib.crc32(v.tobytes()) for s, v in draft.vectors.items()
                }
            records.amend(record, self._next_id(), changes)
            stale = set(draft.attachments)  # A space is `of` the attachment that its model reads.
            after = records.to_episode(record, archive.runs)
            if after == before and not (draft.attachments or draft.vectors):
                return None
            if passage(after) != passage(before):
                stale.add('text')
            if IMAGE in stale:
                record.pop('tags', None)
            outdated = [*self._outdate(slot, write, stale), *draft.vectors]
            self._queue(slot, record, draft, write, outdated)
            return write

    def embed(
        self, slot: int, space: str, vector: Vector, of: str, derived: dict[str, Any]
    ) -> None:
        """Give a slot the vector that a model made `of` its text or of an attachment.

        `derived` is what follows from that vector for its record: 'tags' and a 'drive'.
        """
        archive = self._archive
        with archive.lock:
            owner = int(self._views.columns['number'][slot])
            write = Write([self._vector_put(slot, owner, space, vector, of)], owner=owner)
            # A picture's vector is news for peers, which may lack the picture to make their own.
            if (derived or of == IMAGE) and (record := archive.record(slot)):
                drive = max(derived.get('drive', 0), record.get('drive', 0))
                record |= derived | ({'drive': drive} if drive else {})
                record['change'] = self._next_change(own='peer' not in record)
                write.puts.append((Table.EPISODES, layout.slot_key(slot), values.pack(record)))
                if derived:
                    archive.index(slot, record)
                if self.on_change:
                    self.on_change(slot, record)
            for earlier in set(self._outdate(slot, write, {of})) - {space}:  # Another model's
                if (vectors := self._views.vectors.get(earlier)) is not None:
                    vectors.remove(slot)
                    if not len(vectors):
                        del self._views.vectors[earlier]
            self._store.queue.push(write)
            archive.index_vectors(space, [slot], vector[None])

    def forget(self, episode_id: str, *, own: bool = True) -> None:
        """Delete an episode, and note in its run's record that this was meant."""
        archive = self._archive
        with archive.lock:
            slot = archive.slot_of(episode_id)
            identity = records.id_of({'id': episode_id})
            self._begin_run()
            news = archive.runs.mark_forgotten(identity.origin, identity.seq, identity.seq, own=own)
            puts = [archive.runs.put(identity.origin)] if news else []
            puts += archive.figures.tallies.change(self._tally(slot), None)
            columns = self._views.columns
            if columns.name(columns['kind'][slot]) in CONCLUSIONS and columns['key'][slot]:
                puts.append(archive.figures.undo((archive.record(slot) or {}).get('key', '')))
            self._store.queue.push(Write(puts, layout.everything_in(slot), frees=True))
            self._views.remove(slot)

    def restate(self, episode_id: str, draft: Draft) -> None:
        """Replace fields of a conclusion. What others have amended stays on top of them."""
        archive = self._archive
        with archive.lock:
            slot = archive.slot_of(episode_id)
            record = archive.record(slot)
            if record and (restated := record | records.to_disk(draft.fields)) != record:
                restated['revision'] = [record.get('revision', [0])[0] + 1, archive.runs.origin]
                write = Write(owner=records.id_of(record).number)
                changed = restated.get('text') != record.get('text')
                outdated = self._outdate(slot, write, {'text'} if changed else set())
                self._queue(slot, restated, Draft({}), write, outdated)

    def take(
        self, record: Record, draft: Draft, stale: set[str], *, counted: bool = False
    ) -> Write:
        """Store a record that was made elsewhere, in the place of any with its id.

        Args:
            draft: Vectors, and the data of attachments that the record lists.
            stale: What has changed, of 'text' and the attachments.
            counted: The tallies already count it as its `tally` says.
        """
        with self._archive.lock:
            columns, number = self._views.columns, records.id_of(record).number
            known = columns.find('number', number)
            slot = columns.free_slot() if known is None else known
            write = Write(owner=number, grows=known is None or bool(draft.attachments))
            outdated = [] if known is None else [*self._outdate(slot, write, stale), *draft.vectors]
            for name in stale & record.get('blobs', {}).keys():
                write.drops.append((Table.BLOBS, layout.part_key(slot, record['blobs'].pop(name))))
            self._hold(slot, record, draft, write)
            self._queue(slot, record, draft, write, outdated, own=False, counted=counted)
            return write

    def discard(self, slots: list[int]) -> None:
        """Delete episodes as eviction does, with no mark that they were meant to be forgotten."""
        with self._archive.lock:
            self._store.queue.push(self._removal(slots))

    def replace(self, slots: Sequence[int], draft: Draft) -> None:
        """Delete episodes, and in the same write store what stands for them, or restate it."""
        archive, columns = self._archive, self._views.columns
        with archive.lock:
            known = self.id_for(draft.key)
            slot = archive.slot_of(known) if known else columns.free_slot()
            record: Record | None = (
                archive.record(slot) if known else {'id': str(self._next_id()), 'key': draft.key}
            )
            if record is None:
                return
            write = Write(drops=[drop for one in slots for drop in layout.everything_in(one)])
            write.owner, write.frees = records.id_of(record).number, True
            write.puts += self._mark_evicted(slots)
            if not any(archive.runs.is_local(columns.origin(one)) for one in slots):
                record['peer'] = True
            self._queue(slot, record | records.to_disk(draft.fields), draft, write)
            self._remove(slots)

    def shed(self, slot: int) -> None:
        """Drop an episode's attachments, and keep its record and its vectors."""
        with self._archive.lock:
            if record := self._archive.record(slot):
                records.shed(record)
                drops = [(Table.BLOBS, layout.slot_key(slot))]
                write = Write(drops=drops, owner=records.id_of(record).number, frees=True)
                self._queue(slot, record, Draft({}), write, own=False)

    def save_run(self) -> None:
        """Queue this run's record."""
        self._store.queue.push(Write([self._archive.runs.put(self._archive.runs.origin)]))
        self._run_saved = True

    def evict(self, size: int, most: int) -> bool:
        """Queue the deletion of the first episodes to go, ahead of all other writes."""
        archive, columns = self._archive, self._views.columns
        with archive.lock:
            busy = np.isin(columns['number'], self._store.queue.owners())
            slots = eviction.first_to_go(self._ground(), busy, most)
            if not len(slots):
                return False
            enough = int(np.searchsorted(np.cumsum(columns['size'].take(slots)), size)) + 1
            slots = slots[:enough]
            until = float(columns['last_seen'].take(slots).max())
            archive.evicted['count'] += len(slots)
            archive.evicted['until'] = max(until, archive.evicted['until'] or until)
            write = self._removal(slots.tolist())
            write.puts.append((Table.META, EVICTED, values.pack(archive.evicted)))
            # An older copy of a run's record that waits in the queue would undo this one.
            waiting = [put for put in write.puts if self._store.queue.get(*put[:2]) is not None]
            self._store.queue.push(write, first=True)
            if waiting:
                self._store.queue.push(Write(waiting, frees=True))
            return True

    def give_up(self, write: Write, error: MemoryNodeError) -> None:
        """Cancel a queued write, and take it out of the views."""
        with self._archive.lock:
            slot = self._views.columns.find('number', write.owner) if write.owner else None
            counted = None if slot is None else self._tally(slot)
            self._store.queue.cancel(write, error)
            self._archive.counts['refused'] += 1
            if slot is not None:
                if puts := self._archive.figures.tallies.change(counted, self._tally(slot)):
                    self._store.queue.push(Write(puts))
                self._archive.reindex(slot)

    def _removal(self, slots: list[int]) -> Write:
        drops = [drop for slot in slots for drop in layout.everything_in(slot)]
        write = Write(self._mark_evicted(slots), drops, frees=True)
        self._remove(slots)
        return write

    def _remove(self, slots: Sequence[int]) -> None:
        for slot in slots:
            self._note_visit(slot)
            self._views.remove(slot)

    def _mark_evicted(self, slots: Sequence[int]) -> list[tuple[Table, bytes, bytes]]:
        columns, runs = self._views.columns, self._archive.runs
        ids = [Id(columns.origin(slot), int(columns['seq'][slot])) for slot in slots]
        for origin, seq in ids:
            runs.mark_evicted(origin, seq, seq)
        return [runs.put(origin) for origin in {one.origin for one in ids}]

    def _outdate(self, slot: int, write: Write, stale: set[str]) -> list[str]:
        """Have a write drop the vectors that were made of what it changes. Returns their spaces."""
        spaces = self._archive.spaces.all
        numbers = [number for number, space in enumerate(spaces) if space.get('of') in stale]
        write.drops += [(Table.VECTORS, layout.part_key(slot, number)) for number in numbers]
        return [spaces[number]['name'] for number in numbers]

    def _tally(self, slot: int) -> Any:
        """Return what a slot's episode is counted under, if anything."""
        if not self._views.columns['outcome'][slot]:
            return None
        with contextlib.suppress(values.DamagedValueError):
            return (self._archive.record(slot) or {}).get('tally')
        return None

    def _note_visit(self, slot: int) -> None:
        """Leave it in the coverage grid that the robot was where an evicted episode was."""
        columns = self._views.columns
        if columns['witnessed'][slot]:
            for position in columns.positions(slot):
                self._archive.figures.coverage.add(float(columns['last_seen'][slot]), position)

    def _begin_run(self) -> None:
        if not self._run_saved:
            self.save_run()

    def _next_id(self) -> Id:
        self._begin_run()
        return self._archive.runs.next_id()

    def _next_change(self, *, own: bool) -> int:
        self._begin_run()
        return self._archive.runs.next_change(own=own)

    def _attach(self, slot: int, record: Record, part: Record, draft: Draft, write: Write) -> None:
        """Add a draft's attachments to a write, and list them in `part` of the record."""
        if not draft.attachments:
            return
        if (
            len(records.listed(record).keys() | draft.attachments.keys())
            > validation.MAX_LIST_ITEMS
        ):
            raise LimitError(f'an episode may have at most {validation.MAX_LIST_ITEMS} attachments')
        part['attachments'] = {
            name: [media_type, len(data), zlib.crc32(data)]
            for name, (data, media_type) in draft.attachments.items()
        }
        self._hold(slot, record, draft, write)

    def _hold(self, slot: int, record: Record, draft: Draft, write: Write) -> None:
        """Add the data of a draft's attachments to a write, and give each a number."""
        for name, (data, _) in draft.attachments.items():
            held = record.setdefault('blobs', {})
            if name not in held:
                held[name] = next(n for n in itertools.count() if n not in held.values())
            write.puts.append((Table.BLOBS, layout.part_key(slot, held[name]), data))

    def _queue(
        self,
        slot: int,
        record: Record,
        draft: Draft,
        write: Write,
        outdated: list[str] | None = None,
        *,
        own: bool = True,
        counted: bool = False,
    ) -> None:
        """Finish a write and queue it. Nothing has changed if this raises."""
        if draft.own_vector:
            record['own_vector'] = True
        if draft.drive > record.get('drive', 0):
            record['drive'] = draft.drive
        if signals.WINDOW in draft.attachments:
            record['has_motion'] = draft.has_motion
        episode = records.to_episode(record, self._archive.runs)
        was, tally = record.get('tally'), None if counted else Tally.of(episode, self._views.places)
        if (tally or was) and not counted:
            record['tally'] = tally and list(tally)
        record['change'] = self._next_change(own=own)
        packed = values.pack(record)
        if len(packed) > _LARGEST_RECORD:
            raise LimitError(f'the episode and its amendments exceed {_LARGEST_RECORD} bytes')
        write.puts.append((Table.EPISODES, layout.slot_key(slot), packed))
        for space, vector in draft.vectors.items():
            of = draft.made_of.get(space, '')
            write.puts.append(self._vector_put(slot, write.owner or 0, space, vector, of))
        self._store.check_fits(write.size)
        if self._store.queue.size > _MOST_QUEUED:
            raise UnavailableError(
                f'{_MOST_QUEUED // MIB} MiB wait to be written; the disk is slow or full'
            )
        write.puts += self._archive.figures.tallies.change(was, record.get('tally'))
        if tally and not was and 'peer' not in record:
            ended = tally.ns, tally.subject, tally.place, tally.outcome, episode.last_seen
            write.puts += self._archive.figures.trends.add(*ended)
        self._store.queue.push(write)
        self._views.put(slot, record, episode)
        if self.on_change:
            self.on_change(slot, record)
        for space in outdated or ():
            if space in self._views.vectors:
                self._views.vectors[space].remove(slot)
        for space, vector in draft.vectors.items():
            self._archive.index_vectors(space, [slot], vector[None])

    def _vector_put(
        self, slot: int, owner: int, space: str, vector: Vector, of: str
    ) -> tuple[Table, bytes, bytes]:
        number = self._archive.spaces.number(space, len(vector), of)
        return Table.VECTORS, layout.part_key(slot, number), layout.pack_vector(owner, vector)
