"""A store with its indexes: building them when it opens, and reading its records by slot."""

import math
import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from memory_node import validation
from memory_node.arrays import trim_heap
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError, NotFoundError
from memory_node.index.index import Index
from memory_node.index.vectors import Vectors
from memory_node.reader import Row, not_found
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id, Runs
from memory_node.storage.store import Store
from memory_node.storage.use_log import UseLog
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

_VECTORS_AT_ONCE = 128
_WIDEST_GAP = 2**16
_SPACES = values.pack('spaces')
_MAX_SPACES = 256


class Watcher(Protocol):
    """Is told of each change to the episodes, by handle, while the memory is held still."""

    def after_put(self, handle: int) -> None:
        """Note that an episode was stored or changed."""

    def before_remove(self, handle: int) -> None:
        """Note that an episode is about to go."""


class Catalog:
    """A store and its indexes. Hold `lock` to use them, but never to wait for disk or models."""

    def __init__(self, store: Store, *, simulated: bool) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.version = store.version()
        self.index = Index()
        self.runs = Runs(store, simulated=simulated)
        self.spaces = Spaces(store)
        self.use_log = UseLog(store)
        self.watchers: list[Watcher] = []
        self.refused = 0
        # By slot: when its indexed position was measured, if that was in this epoch; else NaN
        self.measured_at = np.zeros(0)
        saved = store.get(Table.META, layout.EVICTED)
        self.evicted: dict[str, Any] = (
            values.unpack(saved) if saved else {'count': 0, 'until': None}
        )
        self._load_episodes()
        self._load_vectors()
        self._load_uses()
        trim_heap()
        if store.fault:  # As far as an answer can tell, anything may be missing.
            self.evicted['until'] = math.inf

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
        if self.runs.seq:  # Until this run has written, no pose is of its epoch.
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
            self.index.vectors[space] = Vectors(vectors.shape[1], made_of)
        self.index.vectors[space].add(slots, vectors)

    def reindex(self, slot: int) -> None:
        """Make a slot's indexes agree with the store again, after a write to it was given up."""
        record = self.record(slot)
        self.remove(slot)
        if record:
            self.put(slot, record)
            for number in range(len(self.spaces.all)):
                if packed := self.store.get(Table.VECTORS, layout.part_key(slot, number)):
                    self._index_packed(number, {slot: packed})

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

    def _load_uses(self) -> None:
        slots: dict[int, int] = {}
        uses = self.index.uses
        for entry in self.use_log.read():
            slots = slots or {n: at for at, n in enumerate(self.index.columns['number'].tolist())}
            for number, *summary in entry.get('summaries', ()):
                if number in slots:
                    uses.restore(slots[number], summary)
            for bond in entry.get('bonds', ()):
                uses.bonds.put(*bond[:4])
            for number, when in entry.get('uses', ()):
                if number in slots:
                    uses.add(slots[number], when)
            for when, *numbers in entry.get('together', ()):
                uses.bonds.strengthen(numbers, when)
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


def wrong_dimension(space: str, given: int, expected: int) -> InvalidInputError:
    """Make the error for a vector of the wrong length."""
    return InvalidInputError(
        f'embedding has dimension {given}, but space {space!r} has dimension {expected}'
    )
