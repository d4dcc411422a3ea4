"""What has changed in this store since a peer last asked, and the records that it then wants."""

from typing import Any

import numpy as np

from memory_node.engine.engine import Engine
from memory_node.errors import NotFoundError
from memory_node.fleet import pacing, wire
from memory_node.fleet import parcel as parcels
from memory_node.fleet.parcel import Parcel, Run
from memory_node.fleet.terms import Terms
from memory_node.index.arrays import with_room
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record
from memory_node.storage.runs import Id

_CARD_BYTES = 16
_OLDEST_RUN_TOLD = 200


class Feed:
    """Answers peers. It keeps each slot's latest change in RAM, so an answer reads only news."""

    def __init__(self, core: Engine, reply_bytes: int) -> None:
        self._archive = core.archive()
        self._terms = Terms.of(core.config)
        self._reply_bytes = reply_bytes
        self._changes = np.zeros(0, np.int64)
        self._sending: tuple[wire.Read, bytes] | None = None

    def note(self, slot: int, record: Record) -> None:
        """Take note of a slot's record. The caller holds the archive's lock."""
        if slot >= len(self._changes):
            self._changes = with_room(self._changes, slot + 1)
        runs, change = self._archive.runs, record.get('change', 0)
        # A repair may have lost the run that counted it.
        self._changes[slot] = change if 0 < change <= runs.change else runs.next_change(own=True)

    def answer(self, request: wire.Request) -> wire.Reply:
        """Return the reply to a peer's request."""
        if isinstance(request, wire.Pull):
            return self._offer(request)
        if isinstance(request, wire.Want):
            return self._records(request)
        if isinstance(request, wire.Read):
            return self._piece(request)
        with self._archive.lock:
            return wire.Lineage(self._archive.runs.lineage()[:_OLDEST_RUN_TOLD])

    def _offer(self, pull: wire.Pull) -> wire.Offer:
        archive = self._archive
        most = min(wire.MAX_CARDS, self._reply_bytes // _CARD_BYTES)
        with archive.lock:
            news = sorted([*self._episodes(pull.after, most + 1), *self._runs(pull.after)])
            until = news[most - 1][0] if len(news) > most else archive.runs.change
        offer = wire.Offer(until, [], {}, {})
        for _, what, subject, *span in news[:most]:
            pacing.pause()
            with archive.lock:
                if what == 'forgotten':
                    offer.forgotten.setdefault(subject, []).append((span[0], span[1]))
                elif what == 'corrected':
                    offer.runs[subject] = self._run(subject)
                elif card := self._card(subject, pull):
                    offer.cards.append(card)
        offer.cards.sort()  # By run, whose origin is then sent once
        return offer

    def _episodes(self, after: int, most: int) -> list[tuple[Any, ...]]:
        alive = self._archive.views.columns['alive']
        slots = np.flatnonzero(self._changes[: len(alive)] > after)
        slots = slots[alive[slots]]
        if len(slots) > most:
            slots = slots[np.argpartition(self._changes[slots], most)[:most]]
        return [(int(self._changes[slot]), 'episode', slot) for slot in slots.tolist()]

    def _runs(self, after: int) -> list[tuple[Any, ...]]:
        news: list[tuple[Any, ...]] = []
        for origin, run in self._archive.runs.records.items():
            if run.get('change', 0) > after:
                news.append((run['change'], 'corrected', origin))
            for first, last, change in run.get('forgotten', ()):
                if change > after:
                    news.append((change, 'forgotten', origin, first, last))
        return news

    def _card(self, slot: int, pull: wire.Pull) -> wire.Card | None:
        record = parcels.readable(self._archive, slot)
        if not record or not (self._terms.admit(record) and pull.terms.admit(record)):
            return None
        seen = parcels.has_vector(self._archive, slot, pull.pictures)
        return wire.Card(records.id_of(record), parcels.version(parcels.shared(record)), seen)

    def _records(self, want: wire.Want) -> wire.Records:
        found: list[Parcel] = []
        runs: dict[int, Run] = {}
        size = done = 0
        for identity in want.ids:
            pacing.pause()
            with self._archive.lock:
                if parcel := self._parcel(identity, want.spaces):
                    size += len(values.pack(parcel.record))
                    size += sum(2 * len(one.vector) for one in parcel.vectors.values())
                    if found and size > self._reply_bytes:
                        break
                    found.append(parcel)
                    runs |= {one: self._run(one) for one in parcels.origins(parcel.record)}
            done += 1
        return wire.Records(done, found, runs)

    def _parcel(self, identity: Id, spaces: list[str]) -> Parcel | None:
        slot, record = parcels.held(self._archive, identity) or (0, None)
        if not record or not self._terms.admit(record):
            return None
        vectors = parcels.vectors_in(self._archive, slot)
        usable = [(space, one) for space, one in vectors.items() if space in spaces or not one.of]
        return Parcel(parcels.shared(record), dict(usable[: wire.MAX_VECTORS]))

    def _piece(self, read: wire.Read) -> wire.Piece:
        whole = read._replace(offset=0)
        with self._archive.lock:
            slot, record = parcels.held(self._archive, read.id) or (0, None)
            blob = records.blobs(record).get(read.name) if record else None
            if not record or not blob or blob.crc != read.crc or not self._terms.admit(record):
                return wire.Piece(None)
            if self._sending is None or self._sending[0] != whole:
                try:
                    self._sending = whole, self._archive.attachment(slot, read.name)
                except (NotFoundError, values.DamagedValueError):
                    return wire.Piece(None)
        data, end = self._sending[1], read.offset + self._reply_bytes
        if end >= len(data):
            self._sending = None
        return wire.Piece(data[read.offset : end])

    def _run(self, origin: int) -> Run:
        return parcels.run_of(self._archive.runs.records.get(origin, {}))
