"""Getting attachments from other robots, a piece at a time, so that records can pass between."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError
from memory_node.fleet import pacing, vetting, wire
from memory_node.fleet import parcel as parcels
from memory_node.fleet.conversations import Conversation, Peer, digest
from memory_node.fleet.intake import Intake
from memory_node.images import IMAGE
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id

_MAX_BEGUN = 4
_MAX_ORDERS = 16
_LOOKED_AT_ONCE = 512


@dataclass(eq=False)
class Order:
    """Attachments that a caller asked for. `done` is set once they are here, or nobody has them."""

    id: Id
    names: Sequence[str]
    done: threading.Event = field(default_factory=threading.Event)
    tried: set[int] = field(default_factory=set)


class Downloads:
    """What is wanted: a caller's orders, pictures to embed, or with `sync_attachments` all."""

    def __init__(self, core: Engine, intake: Intake) -> None:
        self.fetched = 0
        self.lacking: dict[Id, None] = {}
        self._archive = core.archive()
        self._intake = intake
        self._wants_all = core.config.sync_attachments
        self._pictures = core.encoders.image.space if core.encoders.image else ''
        self._orders: list[Order] = []
        self._begun: dict[tuple[Id, str, int], bytearray] = {}
        self._busy: set[Id] = set()

    def note(self, slot: int, record: Record) -> None:
        """Take note of a record whose attachments a newly met peer might have."""
        if self._wanted(slot, record, embedded_there=False):
            self.lacking[records.id_of(record)] = None

    def order(self, identity: Id, names: Sequence[str]) -> Order:
        """Ask for attachments. Any thread may call this."""
        order = Order(identity, names)
        with self._archive.lock:
            if self._missing(order) and len(self._orders) < _MAX_ORDERS:
                self._orders.append(order)
            else:
                order.done.set()
        return order

    def settle(self, peers: Iterable[Peer]) -> None:
        """End the orders that are filled, or that none of these peers can fill."""
        origins = {peer.origin for peer in peers}
        with self._archive.lock:
            for order in self._orders:
                if origins <= order.tried or not self._missing(order):
                    order.done.set()
            self._orders = [order for order in self._orders if not order.done.is_set()]

    def ordered(self, peer: Peer) -> Conversation | None:
        """Return the next step towards a caller's order that a peer might help with."""
        with self._archive.lock:
            for order in self._orders:
                free = peer.origin not in order.tried and order.id not in self._busy
                if free and (missing := self._missing(order)):
                    return self._read(peer, order.id, *next(iter(missing.items())), order)
        return None

    def other(self, peer: Peer) -> Conversation | None:
        """Return the next step towards an attachment that is wanted unasked."""
        if not (self._wants_all or self._pictures):
            peer.may_hold.clear()
        same_model = peer.hello.pictures == digest(self._pictures)
        for _ in range(_LOOKED_AT_ONCE):
            identity = next((one for one in peer.may_hold if one not in self._busy), None)
            if identity is None:
                break
            pacing.pause()
            with self._archive.lock:
                found = parcels.held(self._archive, identity)
                wanted = self._wanted(*found, embedded_there=same_model) if found else []
                if not (found and self._wanted(*found, embedded_there=False)):
                    self.lacking.pop(identity, None)
                else:
                    self.lacking[identity] = None
            if found and wanted:
                return self._read(peer, identity, wanted[0], records.listed(found[1])[wanted[0]])
            del peer.may_hold[identity]
        return None

    def _wanted(self, slot: int, record: Record, *, embedded_there: bool) -> list[str]:
        """A peer with this robot's image model will offer the vector, which is far smaller."""
        absent = [] if record.get('shed') else records.absent(record)
        if self._wants_all or not absent:
            return absent
        to_embed = self._pictures and not (embedded_there or record.get('own_vector'))
        if to_embed and not parcels.has_vector(self._archive, slot, self._pictures):
            return [IMAGE] if IMAGE in absent else []
        return []

    def _missing(self, order: Order) -> dict[str, list[Any]]:
        _, record = parcels.held(self._archive, order.id) or (0, {})
        return {n: records.listed(record)[n] for n in records.absent(record) if n in order.names}

    def _read(
        self, peer: Peer, identity: Id, name: str, listing: list[Any], order: Order | None = None
    ) -> Conversation:
        _, size, crc = listing[:3]
        key = identity, name, crc
        data = self._begun[key] = self._begun.pop(key, bytearray())
        if len(self._begun) > _MAX_BEGUN:
            del self._begun[next(iter(self._begun))]
        self._busy.add(identity)
        helped = False
        try:
            piece: wire.Piece = yield wire.Read(identity, name, crc, len(data))
            if piece.data is not None and (piece.data or not size):
                data += piece.data
                if len(data) >= size:
                    self._begun.pop(key, None)
                    whole = vetting.attachment(name, bytes(data), listing)
                    self._intake.attach(identity, name, listing, whole)
                    self.fetched += 1
                helped = True
            elif not data:
                self._begun.pop(key, None)
        except InvalidInputError:
            self._give_up(peer, identity, order)
            raise
        finally:
            self._busy.discard(identity)
        if not helped:
            self._give_up(peer, identity, order)

    def _give_up(self, peer: Peer, identity: Id, order: Order | None) -> None:
        peer.may_hold.pop(identity, None)
        if order:
            order.tried.add(peer.origin)
