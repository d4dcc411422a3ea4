"""Each change to one episode: its record, its write, the derived views and the indexes."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from memory_node import signals, validation
from memory_node.draft import Draft
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.episode import Episode, passage
from memory_node.errors import LimitError, UnavailableError
from memory_node.images import CAMERA, DEPTH, IMAGE, REGIONS
from memory_node.index.columns import key_hash
from memory_node.reader import not_found
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.budget import MIB
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

Stored = tuple[str, Write | None]  # An id; and no write, if its key was stored before
_MAX_QUEUED = 96 * MIB
_MAX_RECORD_BYTES = MIB


@dataclass(slots=True)
class Change:
    """A record that is about to be written to a slot.

    Attributes:
        before: The record that it replaces.
        draft: Its new vectors, and the data of its new attachments.
        stale: What has changed, of 'text' and the attachments. The vectors made of it are dropped.
        own: It is this robot's news, and is not only passed on from another.
        derived: The derived views already hold it, as in an export that is being restored.
        outdated: The spaces of the dropped vectors, once it has been applied.
    """

    slot: int
    record: Record
    write: Write
    before: Record | None = None
    draft: Draft = field(default_factory=lambda: Draft({}))
    stale: Set[str] = frozenset()
    own: bool = True
    derived: bool = False
    outdated: Sequence[str] = ()


class Changes:
    """Turns drafts into changes and applies them, under the catalog's lock."""

    def __init__(self, snapshot: LocalSnapshot) -> None:
        self._catalog, self._views = snapshot.catalog, snapshot.views
        self._index, self._store = snapshot.catalog.index, snapshot.catalog.store
        self._run_saved = False
        self.after_forget: Callable[[Episode], None] = lambda episode: None

    def apply(self, change: Change) -> Write:
        """Make a change. Nothing has changed if this raises."""
        self._apply_but_for_vectors(change)
        self._index_vectors(change.slot, change.draft, change.outdated)
        return change.write

    def insert(self, drafts: list[Draft]) -> list[Stored]:
        """Store new episodes, until one raises. A draft that `merges` must come alone."""
        stored: list[Stored] = []
        added: list[Change] = []
        with self._catalog.lock:
            try:
                for draft in drafts:
                    if known := self.id_for(draft.key):
                        stored.append((known, self.amend(known, draft) if draft.merges else None))
                    else:
                        self._apply_but_for_vectors(change := self._new(draft))
                        added.append(change)
                        stored.append((change.record['id'], change.write))
            finally:
                self._index_new_vectors(added)
        return stored

    def amend(self, episode_id: str, draft: Draft) -> Write | None:
        """Add to an episode. Returns no write if that changes nothing."""
        catalog = self._catalog
        with catalog.lock:
            slot = catalog.slot_of(episode_id)
            before = catalog.record(slot)
            if before is None:
                raise not_found(episode_id)
            record = dict(before)
            changes = records.new_part(draft.fields, draft.measured, catalog.runs)
            _list_attachments(record, changes, draft)
            if draft.vectors:  # So that peers can tell which of two is the later
                changes['embeddings'] = {
                    s: zlib.crc32(v.tobytes()) for s, v in draft.vectors.items()
                }
            records.amend(record, self.next_id(), changes)
            was, now = (records.to_episode(one, catalog.runs) for one in (before, record))
            if now == was and not (draft.attachments or draft.vectors):
                return None
            stale = {*draft.attachments, *(['text'] if passage(now) != passage(was) else [])}
            if IMAGE in stale:
                record.pop('tags', None)
            if stale & {IMAGE, DEPTH, CAMERA} or (now.pose and not was.pose):
                stale.add(REGIONS)
            if 'target' in changes:
                record[records.SIGHTED] = True
            write = Write(grows=bool(draft.attachments))
            return self.apply(Change(slot, record, write, before, draft, stale))

    def restate(self, episode_id: str, draft: Draft) -> None:
        """Replace fields of a conclusion."""
        catalog = self._catalog
        with catalog.lock:
            slot = catalog.slot_of(episode_id)
            before = catalog.record(slot)
            if before and (record := before | records.to_disk(draft.fields)) != before:
                record['revision'] = [before.get('revision', [0])[0] + 1, catalog.runs.origin]
                stale = {'text'} if record.get('text') != before.get('text') else set()
                self.apply(Change(slot, record, Write(), before, stale=stale))

    def embed(self, slot: int, vectors: dict[str, Vector], of: str, gained: Record) -> None:
        """Give a slot the vectors, by space, that a model made `of` its text or an attachment.

        `gained` is what follows from them for its record: 'tags' and a 'drive'.
        """
        catalog = self._catalog
        with catalog.lock:
            draft = Draft({}, vectors=vectors, made_of=dict.fromkeys(vectors, of))
            # An image's vector is news for peers, which may lack the image to make their own.
            if (gained or of == IMAGE) and (before := catalog.record(slot)):
                drive = max(gained.get('drive', 0), before.get('drive', 0))
                record = before | gained | ({'drive': drive} if drive else {})
                self.apply(Change(slot, record, Write(), before, draft, {of}, 'peer' not in record))
                return
            write = Write(owner=self._index.columns['number'].item(slot))
            outdated = self._drop_vectors(slot, write, {of})  # Another model's
            if not any(slot in self._index.vectors.get(space, ()) for space in outdated):
                write.drops.clear()  # So that it can go to the log
            self._add_vectors(slot, write, draft)
            self._store.queue.push(write)
            self._index_vectors(slot, draft, outdated)

    def mark_anew(self, slot: int) -> None:
        """Rewrite a record if the views would mark it otherwise, as its pose has been corrected."""
        with self._catalog.lock:
            if before := self._catalog.intact_record(slot):
                record = dict(before)
                self._views.mark(record, records.to_episode(record, self._catalog.runs))
                if record != before:
                    with suppress(LimitError, UnavailableError):  # Then it keeps its old marks.
                        self.apply(Change(slot, record, Write(), before, own=False))

    def shed(self, slot: int) -> bool:
        """Drop an episode's attachments, and keep its record and its vectors."""
        with self._catalog.lock:
            if before := self._catalog.record(slot):
                records.shed(record := dict(before))
                write = Write(drops=[(Table.BLOBS, layout.slot_key(slot))], frees=True)
                self.apply(Change(slot, record, write, before, stale={REGIONS}, own=False))
            return bool(before)

    def forget(self, episode_id: str, *, own: bool) -> None:
        """Delete an episode, and note in its run's record that this was meant."""
        catalog = self._catalog
        with catalog.lock:
            slot = catalog.slot_of(episode_id)
            origin, seq = records.id_of({'id': episode_id})
            self.begin_run()
            news = catalog.runs.mark_forgotten(origin, seq, seq, own=own)
            puts = [catalog.runs.put(origin)] if news else []
            write = Write(puts, layout.everything_in(slot), frees=True)
            record = catalog.intact_record(slot)
            self._views.change(write, record, None, forgotten=True)
            self._store.queue.push(write)
            catalog.remove(slot)
            damaged = Episode(episode_id, 0.0)
            self.after_forget(records.to_episode(record, catalog.runs) if record else damaged)

    def id_for(self, key: str) -> str:
        """Return the id of the episode that was stored with a key, or ''."""
        if not key:
            return ''
        with self._catalog.lock:
            slot = self._index.columns.find('key', key_hash(key))
            record = None if slot is None else self._catalog.record(slot)
            return record['id'] if record and record['key'] == key else ''

    def save_run(self) -> None:
        """Queue this run's record."""
        self._store.queue.push(Write([self._catalog.runs.put(self._catalog.runs.origin)]))
        self._run_saved = True

    def begin_run(self) -> None:
        """Queue this run's record, before the first thing that depends on it."""
        if not self._run_saved:
            self.save_run()

    def next_id(self) -> Id:
        """Hand out this run's next id."""
        self.begin_run()
        return self._catalog.runs.next_id()

    def _new(self, draft: Draft) -> Change:
        part = records.new_part(draft.defaults | draft.fields, draft.measured, self._catalog.runs)
        record = {'id': str(self.next_id()), **part}
        if draft.key:
            record['key'] = draft.key
        if 'target' in part:
            record[records.SIGHTED] = True
        _list_attachments(record, record, draft)
        return Change(self._index.columns.free_slot(), record, Write(grows=True), None, draft)

    def _apply_but_for_vectors(self, change: Change) -> None:
        """Queue a change, and index all of it but its vectors, which are quicker in groups."""
        record, write = change.record, change.write
        write.owner = records.number_of(record)
        if change.draft.attachments:
            self._add_attachments(change)
        if change.stale:
            change.outdated = self._drop_vectors(change.slot, write, change.stale)
        episode = self._finish_record(change)
        self._encode(change)
        self._check_room(write)
        if not change.derived:
            self._views.change(write, change.before, record, episode)
        self._store.queue.push(write)
        self._catalog.put(change.slot, record, episode)

    def _add_attachments(self, change: Change) -> None:
        for name, (data, _) in change.draft.attachments.items():
            held = change.record.setdefault('blobs', {})
            if name not in held:
                held[name] = next(n for n in itertools.count() if n not in held.values())
            change.write.puts.append((Table.BLOBS, layout.part_key(change.slot, held[name]), data))

    def _drop_vectors(self, slot: int, write: Write, stale: Set[str]) -> list[str]:
        """Have a write drop the vectors that were made of what it changes. Returns their spaces."""
        spaces = self._catalog.spaces.all
        numbers = [number for number, space in enumerate(spaces) if space.get('of') in stale]
        write.drops += [(Table.VECTORS, layout.part_key(slot, number)) for number in numbers]
        return [spaces[number]['name'] for number in numbers]

    def _finish_record(self, change: Change) -> Episode:
        record, draft = change.record, change.draft
        if draft.own_vector:
            record['own_vector'] = True
        if draft.drive > record.get('drive', 0):
            record['drive'] = draft.drive
        if signals.WINDOW in draft.attachments:
            record['has_motion'] = draft.has_motion
        episode = records.to_episode(record, self._catalog.runs)
        if not change.derived:
            self._views.mark(record, episode)
        self.begin_run()
        record['change'] = self._catalog.runs.next_change(own=change.own)
        return episode

    def _encode(self, change: Change) -> None:
        packed = values.pack(change.record)
        if len(packed) > _MAX_RECORD_BYTES:
            raise LimitError(f'the episode and its amendments exceed {_MAX_RECORD_BYTES} bytes')
        change.write.puts.append((Table.EPISODES, layout.slot_key(change.slot), packed))
        self._add_vectors(change.slot, change.write, change.draft)

    def _add_vectors(self, slot: int, write: Write, draft: Draft) -> None:
        for space, vector in draft.vectors.items():
            number = self._catalog.spaces.number(space, len(vector), draft.made_of.get(space, ''))
            packed = layout.pack_vector(write.owner or 0, vector)
            write.puts.append((Table.VECTORS, layout.part_key(slot, number), packed))

    def _check_room(self, write: Write) -> None:
        self._store.check_fits(write.measure())
        if self._store.queue.size > _MAX_QUEUED:
            raise UnavailableError(
                f'{_MAX_QUEUED // MIB} MiB wait to be written; the disk is slow or full'
            )

    def _index_new_vectors(self, added: list[Change]) -> None:
        by_space: dict[str, dict[int, Vector]] = defaultdict(dict)
        for change in added:
            for space, vector in change.draft.vectors.items():
                by_space[space][change.slot] = vector
        for space, vectors in by_space.items():
            self._catalog.index_vectors(space, list(vectors), np.array(list(vectors.values())))

    def _index_vectors(self, slot: int, draft: Draft, outdated: Sequence[str]) -> None:
        for space in (*outdated, *draft.vectors):
            if (vectors := self._index.vectors.get(space)) is not None and slot in vectors:
                vectors.remove(slot)
                if not len(vectors):
                    del self._index.vectors[space]
        for space, vector in draft.vectors.items():
            self._catalog.index_vectors(space, [slot], vector[None])


def _list_attachments(record: Record, part: Record, draft: Draft) -> None:
    """List a draft's attachments in `part` of a record."""
    if not draft.attachments:
        return
    if len(records.listed(record).keys() | draft.attachments.keys()) > validation.MAX_LIST_ITEMS:
        raise LimitError(f'an episode may have at most {validation.MAX_LIST_ITEMS} attachments')
    part['attachments'] = {
        name: [media_type, len(data), zlib.crc32(data)]
        for name, (data, media_type) in draft.attachments.items()
    }
