"""A store with its indexes: opening them, following a writer, and reading its records by slot."""

import math
import threading
import zlib
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from memory_node import kernels, validation
from memory_node.arrays import Scores, Slots, trim_heap, with_room
from memory_node.engine import corrected
from memory_node.engine.loading import Loader
from memory_node.engine.sealed import Sealed
from memory_node.engine.spaces import Spaces
from memory_node.episode import Episode
from memory_node.errors import NotFoundError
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
from memory_node.validation import Vector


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
        opened_under: The corrections that held at opening, or when it last followed a writer.
        passed_over: The slots that a model has given up on in this run. The next tries again.
    """

    def __init__(self, store: Store, *, simulated: bool, earlier: Sealed | None = None) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.version = store.version()
        self.index = Index(lambda slot: self.episodes([slot]).get(slot))
        self.passed_over: set[int] = set()
        self._simulated = simulated
        self._position: Position | None = None
        self._manifest = index_files.manifest_version(store.path)
        sealed = Sealed.read(store, earlier)
        news = sealed and store.changed_since(sealed.position)
        self._read_tables()  # After the journal, so that they are no older than it
        self.first_change = self.runs.change  # Those of earlier runs are lower.
        self.use_log = UseLog(store)
        self.watchers: list[Watcher] = []
        self.refused = 0
        self.in_epoch = np.zeros(0, np.bool_)  # By slot: its position was measured in this epoch
        self.sealed = sealed if news else None
        self.unsaved_rows: list[Arrays] = []
        self.loader = Loader(self)
        urgent: list[int] = []
        if sealed and news:
            sealed.attach(self.index, self.spaces.all)
            self.loader.catch_up([*sealed.unsettled, *news[0]], sealed.corrections, sealed.moved)
            self._position = news[1]
            store.changed.update(() if store.read_only else news[0])
        else:
            urgent = self.loader.survey()
        self.loader.read_first(urgent)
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
        self.loader.catch_up(news[0], before, [])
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
            self.loader.read_unread([slot])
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
            self.loader.read_unread([row.handle])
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
        return self.owned(slot, self.store.get(Table.EPISODES, layout.slot_key(slot)))

    def owned(self, slot: int, packed: bytes | None) -> Record | None:
        """Unpack a slot's record, if it is of the episode that the indexes have there."""
        record: Record | None = values.unpack(packed) if packed else None
        if record and records.number_of(record) == self.index.columns['number'].item(slot):
            return record
        return None

    def intact_record(self, slot: int) -> Record | None:
        """Return the same, or None if it is damaged."""
        try:
            return self.record(slot)
        except values.DamagedValueError:
            return None

    def episodes(self, slots: Sequence[int]) -> dict[int, Episode]:
        """Read some slots in one transaction, without those that are gone or damaged."""
        try:
            packed = self.store.get_many(layout.record_keys(slots))
        except values.DamagedValueError:
            sound = zip(slots, map(self.intact_record, slots), strict=True)
            return {slot: records.to_episode(one, self.runs) for slot, one in sound if one}
        plain = records.plain_episodes(packed, slots, self.index.columns['number'], self.runs)
        if len(plain) == len(slots):
            return plain
        found = {}
        for slot, one in zip(slots, packed, strict=True):
            if slot in plain:
                found[slot] = plain[slot]
            elif record := self.owned(slot, one):
                found[slot] = records.to_episode(record, self.runs)
        return found

    def attachment(self, slot: int, name: str) -> bytes:
        """Return the data of an attachment.

        Raises:
            NotFoundError: The episode has none of that name, or is gone.
            StoreError: It is damaged.
        """
        record_key = layout.slot_key(slot)
        packed = self.store.get(Table.EPISODES, record_key)
        while (record := self.owned(slot, packed)) and (blob := records.blobs(record).get(name)):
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
        owners = self.index.columns['number']
        pairs = zip(slots, self._packed_vectors(slots, space), strict=True)
        found = {slot: one for slot, one in pairs if one and layout.owner_of(one) == owners[slot]}
        vectors = layout.unpack_vectors(list(found.values()))[1] if found else ()
        return dict(zip(found, vectors, strict=True))

    def refine(self, cosines: Scores, slots: Slots, space: str, query: Vector) -> None:
        """Replace some slots' cosines to a query by those of their `stored_vectors`."""
        wanted = slots.tolist()
        if kernels.enabled:
            packed, owners = self._packed_vectors(wanted, space), self.index.columns['number']
            kernels.compiled.stored_cosines(packed, owners.take(slots), query, cosines)
        elif finer := self.stored_vectors(wanted, space):
            found = [at for at, slot in enumerate(wanted) if slot in finer]
            cosines[found] = np.minimum(np.array(list(finer.values())) @ query, 1)

    def _packed_vectors(self, slots: list[int], space: str) -> list[bytes | None]:
        try:
            return self.store.get_many(layout.vector_keys(slots, self.spaces.numbers[space]))
        except values.DamagedValueError:
            return [None] * len(slots)

    def put(self, slot: int, record: Record, episode: Episode | None = None) -> None:
        """Index a record. Without its `episode` it is only read anew, and is no news to peers."""
        if self.index.columns.lacks(slot):
            self.loader.read_unread([slot])
        self.loader.emptied.discard(slot)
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
        self.loader.emptied.add(slot)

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
            self.loader.read_vectors([slot])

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

    def _note_measured(self, slot: int, record: Record, episode: Episode) -> None:
        time = records.measured_at(record, 'target' if episode.target else 'pose', self.runs)
        if time is not None or slot < len(self.in_epoch):
            self.in_epoch = with_room(self.in_epoch, slot + 1)
            self.in_epoch[slot] = time is not None
