"""A store with its indexes: opening them, following a writer, and reading its records by slot."""

import math
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from memory_node import validation
from memory_node.arrays import Slots, trim_heap, with_room
from memory_node.engine import corrected
from memory_node.engine.sealed import Sealed
from memory_node.engine.survey import survey
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError, NotFoundError
from memory_node.index import column_files
from memory_node.index.columns import LACKS_RECORD
from memory_node.index.index import Index
from memory_node.index.uses import Uses
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.reader import Row, not_found
from memory_node.storage import index_files, layout, values
from memory_node.storage import record as records
from memory_node.storage.index_files import Arrays
from memory_node.storage.journal import Position
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id, Runs
from memory_node.storage.store import Store
from memory_node.storage.use_log import UseLog
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

READ_AT_OPEN = 20_000  # So many take a few seconds to index. More are left to the `Rebuilder`.
_VECTORS_AT_ONCE = 128
_AHEAD = 4096
_WATCH_SHARE = 0.01  # Of the time, for seeing whether an index file has been written to
_SPACES = values.pack('spaces')
_MAX_SPACES = 256


class Watcher(Protocol):
    """Is told of each change to the episodes, by handle, while the memory is held still."""

    def after_put(self, handle: int) -> None:
        """Note that an episode was stored or changed."""

    def before_remove(self, handle: int) -> None:
        """Note that an episode is about to go."""


class Catalog:
    """A store and its indexes. Hold `lock` to use them, but never to wait for disk or models.

    Attributes:
        sealed: The index files that are in use, if any.
        unsaved_rows: Of the columns, those that are on their way to a file.
        read_since_seal: How many unread slots have been indexed since.
        after_reading: Each is called with the slots that were unread until now.
        opened_under: The corrections that held at opening, or when it last followed a writer.
        passed_over: The slots that a model has given up on in this run. The next tries again.
    """

    def __init__(self, store: Store, *, simulated: bool) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.version = store.version()
        self.index = Index(lambda slot: self.episodes([slot]).get(slot))
        self.passed_over: set[int] = set()
        self._simulated = simulated
        self._position: Position | None = None
        self._manifest = index_files.manifest_version(store.path)
        sealed = Sealed.read(store)
        news = sealed and store.changed_since(sealed.position)
        self._read_tables()  # After the journal, so that they are no older than it
        self.first_change = self.runs.change  # Those of earlier runs are lower.
        self.use_log = UseLog(store)
        self.watchers: list[Watcher] = []
        self.refused = 0
        self.in_epoch = np.zeros(0, np.bool_)  # By slot: its position was measured in this epoch
        self.sealed = sealed if news else None
        self.unsaved_rows: list[Arrays] = []
        self.read_since_seal = 0
        self.after_reading: list[Callable[[Slots], None]] = []
        self._emptied: set[int] = set()  # The queue does not show what it deletes.
        self._ahead: list[int] = []  # The next slots for `read_on`
        self._watch_at = 0.0
        urgent: list[int] = []
        if sealed and news:
            sealed.attach(self.index, self.spaces.all)
            self._catch_up([*sealed.unsettled, *news[0]], sealed.corrections, sealed.moved)
            self._position = news[1]
            store.changed.update(() if store.read_only else news[0])
        else:
            urgent = self._survey()
        self._read_first(urgent)
        self.index.uses.load(list(self.use_log.read()), self.index.columns['number'])
        trim_heap()
        if store.fault:  # As far as an answer can tell, anything may be missing.
            self.evicted['until'] = math.inf

    @property
    def unread(self) -> int:
        """How many episodes the indexes lack, in whole or in part. Searches would miss them."""
        return self.index.columns.unread_count

    @property
    def reserved(self) -> int:
        """How many of those they lack altogether."""
        columns = self.index.columns
        return self.unread and int(np.count_nonzero(columns['number'])) - columns.count

    def is_held(self) -> bool:
        """Tell whether this thread has the lock."""
        return bool(self.lock._is_owned())  # type: ignore[attr-defined]  # noqa: SLF001

    def read_on(self, count: int, *, lowest: bool = False) -> None:
        """Index some of the unread slots: the highest, which are mostly the newest."""
        columns = self.index.columns
        if lowest:
            slots = np.flatnonzero(columns.unread)[:count].tolist()
        else:
            ahead = self._ahead = self._ahead or np.flatnonzero(columns.unread)[-_AHEAD:].tolist()
            slots = ahead[-count:]
            del ahead[-count:]
        self._read_unread(list(filter(columns.lacks, slots)))

    def read_all(self) -> None:
        """Index all the unread slots."""
        self._read_unread(np.flatnonzero(self.index.columns.unread).tolist())

    def has_damaged_files(self) -> bool:
        """Tell whether an index file is known to be damaged, or has just been overwritten."""
        if not self.sealed or (started := time.monotonic()) < self._watch_at:
            return False
        if not all(file.seems_sound() for file in self.sealed.files()):
            return True
        self._watch_at = started + min(1.0, (time.monotonic() - started) / _WATCH_SHARE)
        return False

    def drop_damaged_files(self) -> None:
        """Stop using them, so that what they held is unread. The caller holds `Store.sealing`."""
        files = self.sealed.files() if self.sealed else []
        if not any(file.is_damaged for file in files):
            return
        for file in files:  # Damage seldom comes alone.
            file.is_sound()
        with self.lock:
            assert self.sealed is not None
            if any(file.is_damaged for file in self.sealed.columns):
                self._start_anew()
            else:
                self.sealed.drop_damaged_segments(self.index)
                self._drop_empty_spaces()
                self._read_first([])

    def has_same_files(self) -> bool:
        """Tell whether the store still has the data file and the manifest that this began with."""
        manifest = index_files.manifest_version(self.store.path)
        return (self.store.version()[0], manifest) == (self.version[0], self._manifest)

    def follow(self) -> bool:
        """Take in what a writer elsewhere has committed. Returns False if a new catalog must."""
        store, version = self.store, self.store.version()
        if not (self._position and self.has_same_files()):
            return False
        uses = self.use_log.read_on()  # First, so that their episodes are in the journal
        if not (news := store.changed_since(self._position)):
            return False
        before, self._position = self.opened_under, None  # If this fails, it is not tried again.
        self._read_tables()
        self._catch_up(news[0], before, [])
        if uses is None:
            self.use_log, self.index.uses = UseLog(store), Uses()
            self.index.uses.reset(self.index.columns.slots)
        entries = list(self.use_log.read()) if uses is None else uses
        self.index.uses.load(entries, self.index.columns['number'])
        self.version, self._position = version, news[1]
        return True

    def find(self, identity: Id | None) -> int | None:
        """Return the slot of an id, if it is stored."""
        columns = self.index.columns
        slot = columns.find('number', identity.number) if identity else None
        if not identity or slot is None or columns['seq'][slot] != identity.seq:
            return None
        if columns.lacks(slot):
            self._read_unread([slot])
        return slot if columns['alive'][slot] else None

    def slot_of(self, episode_id: str) -> int:
        """Return the slot of an id, or raise `NotFoundError`."""
        slot = self.find(Id.parse(validation.word('id', episode_id)))
        if slot is None:
            raise not_found(episode_id)
        return slot

    def holds(self, row: Row) -> bool:
        """Tell whether a row's episode is still in its slot."""
        if self.index.columns.lacks(row.handle):
            self._read_unread([row.handle])
        numbers = self.index.columns['number']
        return row.handle < len(numbers) and numbers.item(row.handle) == row.number

    def latest(self) -> Row | None:
        """Return the row of the episode that was seen last."""
        columns = self.index.columns
        if not columns.count:
            return None
        slot = int(columns['last_seen'].argmax())
        if not columns['alive'][slot]:
            slots = columns.in_use()
            slot = slots.item(columns['last_seen'].take(slots).argmax())
        return columns.row(slot)

    def record(self, slot: int) -> Record | None:
        """Return a slot's record; None if a writer elsewhere has since given the slot away."""
        return self._owned(slot, self.store.get(Table.EPISODES, layout.slot_key(slot)))

    def intact_record(self, slot: int) -> Record | None:
        """Return the same, or None if it is damaged."""
        try:
            return self.record(slot)
        except values.DamagedValueError:
            return None

    def episodes(self, slots: Sequence[int]) -> dict[int, Episode]:
        """Read some slots in one transaction, without those that are gone or damaged."""
        try:
            packed = self.store.get_many([(Table.EPISODES, layout.slot_key(one)) for one in slots])
            found = map(self._owned, slots, packed)
        except values.DamagedValueError:
            found = map(self.intact_record, slots)
        return {
            slot: records.to_episode(record, self.runs)
            for slot, record in zip(slots, found, strict=True)
            if record
        }

    def attachment(self, slot: int, name: str) -> bytes:
        """Return the data of an attachment.

        Raises:
            NotFoundError: The episode has none of that name, or is gone.
            StoreError: It is damaged.
        """
        record_key = layout.slot_key(slot)
        packed = self.store.get(Table.EPISODES, record_key)
        while (record := self._owned(slot, packed)) and (blob := records.blobs(record).get(name)):
            key = layout.part_key(slot, blob.number)
            again, data = self.store.blob(record_key, key)
            if again != packed:  # A writer elsewhere has changed it meanwhile.
                packed = again
            elif data is not None and zlib.crc32(data) == blob.crc:
                return data
            else:
                self.store.damaged.add((Table.BLOBS, key))
                raise values.DamagedValueError(
                    f'the attachment {validation.shown(name)} is damaged: it fails its CRC'
                )
        raise NotFoundError(f'the episode has no attachment named {validation.shown(name)}')

    def stored_vectors(self, slots: list[int], space: str) -> dict[int, Vector]:
        """Read vectors as float16 has them on disk, by slot. If one is damaged, none is read."""
        number, owners = self.spaces.numbers[space], self.index.columns['number']
        try:
            packed = self.store.get_many(
                [(Table.VECTORS, layout.part_key(s, number)) for s in slots]
            )
        except values.DamagedValueError:
            return {}
        pairs = zip(slots, packed, strict=True)
        found = {slot: one for slot, one in pairs if one and layout.owner_of(one) == owners[slot]}
        vectors = layout.unpack_vectors(list(found.values()))[1] if found else ()
        return dict(zip(found, vectors, strict=True))

    def put(self, slot: int, record: Record, episode: Episode | None = None) -> None:
        """Index a record. Without its `episode` it is only read anew, and is no news to peers."""
        if self.index.columns.lacks(slot):
            self._read_unread([slot])
        self._emptied.discard(slot)
        is_new = episode is not None or slot >= self.index.columns.slots
        episode = episode or records.to_episode(record, self.runs)
        self.index.put(slot, record, episode)
        # Until this run has written, no pose is of its epoch.
        if self.runs.seq and (episode.pose or episode.target or slot < len(self.in_epoch)):
            self._note_measured(slot, record, episode)
        if is_new:
            self.index.columns['change'][slot] = record.get('change', 0)
        for watcher in self.watchers:
            watcher.after_put(slot)

    def remove(self, slot: int) -> None:
        """Take a slot's episode out of the indexes."""
        for watcher in self.watchers:
            watcher.before_remove(slot)
        self.index.remove(slot)
        self._emptied.add(slot)

    def index_vectors(self, space: str, slots: list[int], vectors: Vector) -> None:
        """Add vectors to the index of their space."""
        if space not in self.index.vectors:
            made_of = self.spaces.all[self.spaces.numbers[space]].get('of', '')
            self.index.vectors[space] = SegmentedVectors(vectors.shape[1], made_of)
        self.index.vectors[space].add(slots, vectors)

    def reindex(self, slot: int) -> None:
        """Make a slot's indexes agree with the store again, after a write to it was given up."""
        record = self.record(slot)
        self.remove(slot)
        if record:
            self.put(slot, record)
            self._read_vectors([slot])

    def move(self, slots: list[int]) -> None:
        """Read the times and the positions of some slots anew."""
        for slot, episode in self.episodes(slots).items():
            self.index.move(slot, episode)

    def _read_tables(self) -> None:
        self.runs = Runs(self.store, simulated=self._simulated)
        self.opened_under = corrected.corrections_of(self.runs)
        self.spaces = Spaces(self.store)
        saved = self.store.get(Table.META, layout.EVICTED)
        self.evicted: dict[str, Any] = (
            values.unpack(saved) if saved else {'count': 0, 'until': None}
        )

    def _catch_up(
        self, slots: list[int], read_under: corrected.Corrections, moved: list[int]
    ) -> None:
        """Read some slots anew, and the times and positions that corrections have changed."""
        moved = [
            *moved,
            *corrected.moved(self.index.columns, read_under, self.opened_under).tolist(),
        ]
        slots, moved = sorted(set(slots)), sorted(set(moved).difference(slots))
        for at in range(0, max(len(slots), len(moved)), _VECTORS_AT_ONCE):
            some = slots[at : at + _VECTORS_AT_ONCE]
            self._read_vectors([slot for slot in some if self._read_anew(slot)])
            self.move(moved[at : at + _VECTORS_AT_ONCE])
        self._drop_empty_spaces()

    def _drop_empty_spaces(self) -> None:
        for space in [space for space, vectors in self.index.vectors.items() if not len(vectors)]:
            del self.index.vectors[space]

    def _survey(self) -> list[int]:
        """Reserve every slot that is in use on disk. Returns those to index first."""
        found, columns = survey(self.store), self.index.columns
        columns.reserve(found.columns)
        self.unsaved_rows = [] if self.store.read_only else [column_files.packed(found.columns, {})]
        for slot in found.damaged:
            columns.set_aside(slot)
        self.index.uses.reset(columns.slots)
        return found.urgent

    def _read_first(self, urgent: list[int]) -> None:
        """Index what no write can do without, or all that is unread if that is quick."""
        if self.unread <= READ_AT_OPEN:
            self.read_all()
        else:
            tracked = np.flatnonzero(self.index.columns['tracked']).tolist()
            self._read_unread(list(filter(self.index.columns.lacks, {*urgent, *tracked})))

    def _start_anew(self) -> None:
        """Index anew in the same objects, with the writes that are queued. No file is read."""
        index, queued = self.index, self.store.queue.unsettled()
        lacking = [
            (name, slot)
            for name, held in index.vectors.items()
            for slot in queued
            if slot not in held and not index.columns.lacks(slot)
        ]
        kept, slots, gone = (index.uses, self.watchers), index.columns.slots, set(self._emptied)
        index.uses, self.watchers, self.sealed = Uses(), [], None
        try:
            index.clear()
            urgent = self._survey()
            self._catch_up(list(queued - gone), self.opened_under, [])
            for slot in gone:
                if slot < index.columns.slots and index.columns['number'][slot]:
                    index.remove(slot)
            for name, slot in lacking:
                if name in index.vectors:
                    index.vectors[name].remove(slot)
            index.columns.extend(slots)  # Others may still hold rows of the last, now free.
        finally:
            index.uses, self.watchers = kept
        index.uses.reset(index.columns.slots)
        self._read_first(urgent)

    def _read_unread(self, slots: list[int]) -> None:
        """Index what some unread slots lack. No watcher is told, since nothing has changed."""
        index, columns = self.index, self.index.columns
        for at in range(0, len(slots), _VECTORS_AT_ONCE):
            some = slots[at : at + _VECTORS_AT_ONCE]
            keys = {s: layout.slot_key(s) for s in some if columns.lacks(s) & LACKS_RECORD}
            for slot, packed in self._intact(Table.EPISODES, keys).items():
                if record := self._owned(slot, packed):
                    is_new = not columns['alive'][slot]
                    episode = records.to_episode(record, self.runs)
                    index.put(slot, record, episode)
                    if is_new:
                        columns['change'][slot] = record.get('change', 0)
                    del keys[slot]
            for slot in keys:  # It is damaged, or a writer elsewhere has given the slot away.
                index.remove(slot)
                if (Table.EPISODES, keys[slot]) in self.store.damaged:
                    columns.set_aside(slot)
            self._read_vectors(some)
            for slot in some:
                columns.mark_read(slot)
            index.revision += 1
            self.read_since_seal += len(some)
            for tell in self.after_reading:
                tell(np.array(some, np.intp))

    def _read_anew(self, slot: int) -> bool:
        """Index whatever a slot holds on disk, without its vectors. Returns False for nothing."""
        columns = self.index.columns
        try:
            packed = self.store.get(Table.EPISODES, layout.slot_key(slot))
        except values.DamagedValueError:
            packed = None
            columns.set_aside(slot)
        record = values.unpack(packed) if packed else None
        held = columns['number'].item(slot) if slot < columns.slots else 0
        if held and not (record and records.number_of(record) == held):
            self.remove(slot)
        if record:
            if columns.lacks(slot):
                self._read_unread([slot])
            for vectors in self.index.vectors.values():
                vectors.remove(slot)
            self.put(slot, record, records.to_episode(record, self.runs))
        return bool(record)

    def _read_vectors(self, slots: list[int]) -> None:
        """Index the vectors that some slots have on disk, and lack in the indexes."""
        for number, space in enumerate(self.spaces.all):
            held = self.index.vectors.get(space['name']) or ()
            keys = {slot: layout.part_key(slot, number) for slot in slots if slot not in held}
            if found := self._intact(Table.VECTORS, keys):
                self._index_packed(number, found)

    def _intact(self, table: Table, keys: dict[int, bytes]) -> dict[int, bytes]:
        """Return by slot the values of some keys, without those that are absent or damaged."""
        try:
            found = self.store.get_many([(table, key) for key in keys.values()])
        except values.DamagedValueError:
            singles = (self._intact(table, {slot: keys[slot]}) for slot in keys if len(keys) > 1)
            return {slot: packed for one in singles for slot, packed in one.items()}
        return {slot: packed for slot, packed in zip(keys, found, strict=True) if packed}

    def _note_measured(self, slot: int, record: Record, episode: Episode) -> None:
        time = records.measured_at(record, 'target' if episode.target else 'pose', self.runs)
        if time is not None or slot < len(self.in_epoch):
            self.in_epoch = with_room(self.in_epoch, slot + 1)
            self.in_epoch[slot] = time is not None

    def _owned(self, slot: int, packed: bytes | None) -> Record | None:
        record: Record | None = values.unpack(packed) if packed else None
        if record and records.number_of(record) == self.index.columns['number'].item(slot):
            return record
        return None

    def _index_packed(self, space_number: int, packed: dict[int, bytes]) -> None:
        owners, vectors = layout.unpack_vectors(list(packed.values()))
        numbers = self.index.columns['number']
        current = [
            (row, slot)
            for row, (slot, owner) in enumerate(zip(packed, owners, strict=True))
            if slot < len(numbers) and numbers[slot] == owner
        ]
        if current:
            rows, slots = map(list, zip(*current, strict=True))
            self.index_vectors(self.spaces.all[space_number]['name'], slots, vectors[rows])


class Spaces:
    """The embedding spaces. A vector's key holds its number here; the first fixes its dimension."""

    def __init__(self, store: Store) -> None:
        self._store = store
        saved = store.get(Table.META, _SPACES)
        self.all: list[dict[str, Any]] = values.unpack(saved) if saved else []
        self.numbers = {space['name']: number for number, space in enumerate(self.all)}

    def check(self, name: str, dimension: int) -> None:
        """Refuse a vector that does not fit its space."""
        number = self.numbers.get(name)
        if number is None and len(self.all) >= _MAX_SPACES:
            raise LimitError(f'space {name!r} is one too many; the limit is {_MAX_SPACES}')
        if number is not None and self.all[number]['dimension'] != dimension:
            raise wrong_dimension(name, dimension, self.all[number]['dimension'])

    def number(self, name: str, dimension: int, of: str) -> int:
        """Return a space's number, adding it if new. `of` is what our model of it reads."""
        self.check(name, dimension)
        if name not in self.numbers:
            self.numbers[name] = len(self.all)
            self.all.append({'name': name, 'dimension': dimension, 'of': of})
            self._store.queue.push(Write([(Table.META, _SPACES, values.pack(self.all))]))
        return self.numbers[name]


def wrong_dimension(space: str, given: int, expected: int) -> InvalidInputError:
    """Make the error for a vector of the wrong length."""
    return InvalidInputError(
        f'embedding has dimension {given}, but space {space!r} has dimension {expected}'
    )
