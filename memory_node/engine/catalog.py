"""A store with its indexes: opening them, following a writer, and reading its records by slot."""

import math
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.arrays import Slots, trim_heap
from memory_node.engine import corrected
from memory_node.engine.sealed import Sealed
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError, NotFoundError
from memory_node.index.index import Index
from memory_node.index.uses import Uses
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.reader import Row, not_found
from memory_node.storage import index_files, layout, values
from memory_node.storage import record as records
from memory_node.storage.journal import Position
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id, Runs
from memory_node.storage.store import Store
from memory_node.storage.use_log import Entry, UseLog
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

_VECTORS_AT_ONCE = 128
_WIDEST_GAP = 2**16
_SPACES = values.pack('spaces')
_MAX_SPACES = 256
_OF_ONE_EPISODE = ('summaries', 'uses', 'feedback')


class Watcher(Protocol):
    """Is told of each change to the episodes, by handle, while the memory is held still."""

    def after_put(self, handle: int) -> None:
        """Note that an episode was stored or changed."""

    def before_remove(self, handle: int) -> None:
        """Note that an episode is about to go."""


class Catalog:
    """A store and its indexes. Hold `lock` to use them, but never to wait for disk or models.

    Attributes:
        sealed: The index files that it opened from, if any, until the `Sealer` takes them.
        opened_under: The corrections that held then, or when it last followed a writer.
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
        self.use_log = UseLog(store)
        self.watchers: list[Watcher] = []
        self.refused = 0
        # By slot: when its indexed position was measured, if that was in this epoch; else NaN
        self.measured_at = np.zeros(0)
        self.sealed = sealed if news else None
        if sealed and news:
            sealed.attach(self.index, self.spaces.all)
            self._catch_up([*sealed.unsettled, *news[0]], sealed.corrections, sealed.moved)
            self._position = news[1]
            store.changed.update(() if store.read_only else news[0])
        else:
            self._load_episodes()
            self._load_vectors()
        self._load_uses(self.use_log.read())
        trim_heap()
        if store.fault:  # As far as an answer can tell, anything may be missing.
            self.evicted['until'] = math.inf

    def rebuild(self) -> None:
        """Index every record anew, in the same objects, with the writes that are queued."""
        index, queued = self.index, self.store.queue.unsettled()
        alive = index.columns['alive']
        # The queue does not show what it deletes. These rows were written in RAM, and are sound.
        gone = [slot for slot in queued if slot >= len(alive) or not alive[slot]]
        lacking = [
            (name, s) for name, held in index.vectors.items() for s in queued if s not in held
        ]
        kept, slots = (index.uses, self.watchers), index.columns.slots
        index.uses, self.watchers = Uses(), []
        try:
            index.clear()
            self._load_episodes()
            self._load_vectors()
            self._catch_up(list(queued), self.opened_under, [])
            for slot in gone:
                if slot < index.columns.slots and index.columns['alive'][slot]:
                    index.remove(slot)
            for name, slot in lacking:
                if name in index.vectors:
                    index.vectors[name].remove(slot)
            index.columns.extend(slots)  # Others may still hold rows of the last, now free.
        finally:
            index.uses, self.watchers = kept

    def follow(self) -> bool:
        """Take in what a writer elsewhere has committed. Returns False if a new catalog must."""
        store, version = self.store, self.store.version()
        is_same = version[0] == self.version[0]
        if not (
            self._position
            and is_same
            and self._manifest == index_files.manifest_version(store.path)
        ):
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
        self._load_uses(self.use_log.read() if uses is None else uses)
        self.version, self._position = version, news[1]
        return True

    def find(self, identity: Id | None) -> int | None:
        """Return the slot of an id, if it is stored."""
        columns = self.index.columns
        slot = columns.find('number', identity.number) if identity else None
        return (
            slot if identity and slot is not None and columns['seq'][slot] == identity.seq else None
        )

    def slot_of(self, episode_id: str) -> int:
        """Return the slot of an id, or raise `NotFoundError`."""
        slot = self.find(Id.parse(validation.word('id', episode_id)))
        if slot is None:
            raise not_found(episode_id)
        return slot

    def holds(self, row: Row) -> bool:
        """Tell whether a row's episode is still in its slot."""
        numbers = self.index.columns['number']
        return row.handle < len(numbers) and numbers.item(row.handle) == row.number

    def latest(self) -> Row | None:
        """Return the row of the episode that was seen last."""
        columns = self.index.columns
        slots = columns.in_use()
        return (
            columns.row(slots.item(columns['last_seen'].take(slots).argmax()))
            if len(slots)
            else None
        )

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
        is_new = episode is not None or slot >= self.index.columns.slots
        episode = episode or records.to_episode(record, self.runs)
        self.index.put(slot, record, episode)
        # Until this run has written, no pose is of its epoch.
        if self.runs.seq and (episode.pose or episode.target or slot < len(self.measured_at)):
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
        for space in [space for space, vectors in self.index.vectors.items() if not len(vectors)]:
            del self.index.vectors[space]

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
            for vectors in self.index.vectors.values():
                vectors.remove(slot)
            self.put(slot, record, records.to_episode(record, self.runs))
        return bool(record)

    def _read_vectors(self, slots: list[int]) -> None:
        for number in range(len(self.spaces.all)):
            found = {}
            for slot in slots:
                with suppress(values.DamagedValueError):
                    if packed := self.store.get(Table.VECTORS, layout.part_key(slot, number)):
                        found[slot] = packed
            if found:
                self._index_packed(number, found)

    def _note_measured(self, slot: int, record: Record, episode: Episode) -> None:
        time = records.measured_at(record, 'target' if episode.target else 'pose', self.runs)
        if time is not None and slot >= len(self.measured_at):
            more = np.full(slot + 1 + slot // 4 - len(self.measured_at), np.nan)
            self.measured_at = np.concatenate((self.measured_at, more))
        if slot < len(self.measured_at):
            self.measured_at[slot] = math.nan if time is None else time

    def _owned(self, slot: int, packed: bytes | None) -> Record | None:
        record: Record | None = values.unpack(packed) if packed else None
        if record and records.number_of(record) == self.index.columns['number'].item(slot):
            return record
        return None

    def _load_episodes(self) -> None:
        for key, packed in self.store.scan(Table.EPISODES):
            slot = layout.slot_of(key)
            if packed is not None:
                self.put(slot, values.unpack(packed))
            elif slot < self.index.columns.slots + _WIDEST_GAP:  # The key itself may be damaged.
                self.index.columns.set_aside(slot)

    def _load_vectors(self) -> None:
        batches: dict[int, dict[int, bytes]] = defaultdict(dict)
        for key, packed in self.store.scan(Table.VECTORS):
            number = layout.part_of(key)
            if packed is not None and number < len(self.spaces.all):
                batches[number][layout.slot_of(key)] = packed
                if len(batches[number]) == _VECTORS_AT_ONCE:
                    self._index_packed(number, batches.pop(number))
        for number, batch in batches.items():
            self._index_packed(number, batch)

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

    def _load_uses(self, logged: Iterable[Entry]) -> None:
        uses, numbers, entries = self.index.uses, self.index.columns['number'], list(logged)
        named = {row[0] for one in entries for name in _OF_ONE_EPISODE for row in one.get(name, ())}
        found = _among(numbers, named)
        slots = dict(zip(numbers.take(found).tolist(), found.tolist(), strict=True))
        for entry in entries:
            for number, *summary in entry.get('summaries', ()):
                if number in slots:
                    uses.restore(slots[number], summary)
            for bond in entry.get('bonds', ()):
                uses.bonds.put(*bond[:4])
            for number, when in entry.get('uses', ()):
                if number in slots:
                    uses.add(slots[number], when)
            for when, *together in entry.get('together', ()):
                uses.bonds.strengthen(together, when)
            for number, helped in entry.get('feedback', ()):
                if number in slots:
                    uses.judge(slots[number], helped=helped)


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


def _among(numbers: NDArray[np.int64], wanted: set[int]) -> Slots:
    """Return the slots that may have one of some numbers: all that do, and few others."""
    if not wanted:
        return np.zeros(0, np.intp)
    marked = np.zeros(2**20, np.bool_)
    marked[[number % len(marked) for number in wanted]] = True
    return np.flatnonzero(marked.take(numbers & len(marked) - 1))


def wrong_dimension(space: str, given: int, expected: int) -> InvalidInputError:
    """Make the error for a vector of the wrong length."""
    return InvalidInputError(
        f'embedding has dimension {given}, but space {space!r} has dimension {expected}'
    )
