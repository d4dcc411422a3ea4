"""Reading a store: its views, built when it opens, and its episodes by slot or by id."""

import math
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from memory_node import validation
from memory_node.encoders import heap
from memory_node.engine.spaces import Spaces
from memory_node.episode import Episode
from memory_node.errors import NotFoundError
from memory_node.index.vectors import Vectors
from memory_node.index.views import Views
from memory_node.knowledge.figures import Figures
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id, Runs
from memory_node.storage.store import Store
from memory_node.storage.use_log import UseLog
from memory_node.validation import Vector

EVICTED = layout.EVICTED
_VECTORS_AT_ONCE = 128
_WIDEST_GAP = 2**16


class Archive:
    """A store with its views. Hold `lock` to use the views, but never to wait for a commit."""

    def __init__(self, store: Store, *, simulated: bool) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.version = store.version()
        self.views = Views()
        self.runs = Runs(store, simulated=simulated)
        self.spaces = Spaces(store)
        self.use_log = UseLog(store)
        self.figures = Figures(store, self.runs.origin)
        self.counts: Counter[str] = Counter()
        saved = store.get(Table.META, EVICTED)
        self.evicted: dict[str, Any] = (
            values.unpack(saved) if saved else {'count': 0, 'until': None}
        )
        self._load_episodes()
        self._load_vectors()
        self._load_uses()
        heap.trim()
        if store.fault:  # As far as an answer can tell, anything may be missing.
            self.evicted['until'] = math.inf

    def slot_of(self, episode_id: str) -> int:
        """Return the slot of an id.

        Raises:
            NotFoundError: No episode has it.
        """
        parsed = Id.parse(validation.word('id', episode_id))
        slot = self.views.columns.find('number', parsed.number) if parsed else None
        if slot is None or parsed is None or self.views.columns['seq'][slot] != parsed.seq:
            raise not_found(episode_id)
        return slot

    def record(self, slot: int) -> Record | None:
        """Return a slot's record; None if a writer elsewhere has since given the slot away."""
        return self._owned(slot, self.store.get(Table.EPISODES, layout.slot_key(slot)))

    def episode(self, slot: int, *, strict: bool = False) -> Episode | None:
        """Return a slot's episode, or None if it is gone or, unless `strict`, damaged."""
        try:
            record = self.record(slot)
        except values.DamagedValueError:
            if strict:
                raise
            return None
        return records.to_episode(record, self.runs) if record else None

    def episodes(self, slots: Sequence[int]) -> dict[int, Episode]:
        """Return the same for several slots, in one transaction and without those that are gone."""
        try:
            packed = self.store.get_many([(Table.EPISODES, layout.slot_key(one)) for one in slots])
        except values.DamagedValueError:
            return {slot: episode for slot in slots if (episode := self.episode(slot))}
        return {
            slot: records.to_episode(record, self.runs)
            for slot, value in zip(slots, packed, strict=True)
            if (record := self._owned(slot, value))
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

    def index(self, slot: int, record: Record) -> Episode:
        """Bring the views up to date with a record."""
        episode = records.to_episode(record, self.runs)
        self.views.put(slot, record, episode)
        return episode

    def index_vectors(self, space: str, slots: list[int], vectors: Vector) -> None:
        """Add vectors to the view of their space."""
        if space not in self.views.vectors:
            self.views.vectors[space] = Vectors(vectors.shape[1])
        self.views.vectors[space].add(slots, vectors)

    def reindex(self, slot: int) -> None:
        """Make a slot's views agree with the store again, after a write to it was given up."""
        record = self.record(slot)
        self.views.remove(slot)
        if record:
            self.index(slot, record)
            for number in range(len(self.spaces.all)):
                if packed := self.store.get(Table.VECTORS, layout.part_key(slot, number)):
                    self._index_packed(number, {slot: packed})

    def _owned(self, slot: int, packed: bytes | None) -> Record | None:
        record: Record | None = values.unpack(packed) if packed else None
        if record and records.number_of(record) == self.views.columns['number'].item(slot):
            return record
        return None

    def _load_episodes(self) -> None:
        for key, packed in self.store.scan(Table.EPISODES):
            slot = layout.slot_of(key)
            if packed is not None:
                self.index(slot, values.unpack(packed))
            elif slot < self.views.columns.slots + _WIDEST_GAP:  # The key itself may be damaged.
                self.views.columns.set_aside(slot)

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
        numbers = self.views.columns['number']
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
        uses = self.views.uses
        for entry in self.use_log.read():
            slots = slots or {n: at for at, n in enumerate(self.views.columns['number'].tolist())}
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


def not_found(episode_id: str) -> NotFoundError:
    """Make the error for an id that names nothing."""
    return NotFoundError(f'unknown id {validation.shown(episode_id)}: no episode has it')
