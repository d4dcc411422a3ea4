"""The asking side of sync. A conversation yields requests, and is sent each one's reply."""

import zlib
from collections import OrderedDict
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError
from memory_node.fleet import pacing, wire
from memory_node.fleet import parcel as parcels
from memory_node.fleet.cursors import Cursors
from memory_node.fleet.intake import Intake
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write

Conversation = Generator[wire.Request, Any, None]
MIN_PATIENCE = 2.0
_BYTES_PER_RECORD = 200  # About the least, so that a request names no more than can come


@dataclass(eq=False)
class Peer:
    """Another robot's current run.

    Attributes:
        patience: The seconds that a reply is waited for.
        rest_until: It is not asked before this.
        may_hold: Episodes whose attachments it has not been asked for since it last offered them.
    """

    origin: int
    hello: wire.Hello
    heard: float
    patience: float = MIN_PATIENCE
    rest_until: float = 0.0
    last_asked: float = 0.0
    is_silent: bool = False
    is_behind: bool = False
    may_hold: OrderedDict[Id, None] = field(default_factory=OrderedDict)


def digest(*data: Any) -> int:
    """Return a number that changes when some plain data does."""
    return zlib.crc32(values.pack(data))


class CatchingUp:
    """Reads peers' feeds, and takes the records that this store lacks."""

    def __init__(self, core: Engine, intake: Intake, reply_bytes: int) -> None:
        self.cursors = Cursors(core.store)
        self._archive = core.archive()
        self._intake = intake
        self._at_once = reply_bytes // _BYTES_PER_RECORD
        config, encoders = core.config, core.encoders
        self.pictures = encoders.image.space if encoders.image else ''
        self._spaces = [model.space for model in (encoders.text, encoders.image) if model]
        clocks = config.use_sim_time, config.sync_mix_simulated
        self._terms = digest(intake.terms, config.allow_forget, clocks)

    def reached(self, peer: Peer) -> int | None:
        """Return the last change that was read of a peer's run."""
        return self.cursors.get(peer.origin, self._terms_with(peer))

    def with_peer(self, peer: Peer) -> Conversation:
        """Read one offer, and take what it has that is new."""
        terms, after = self._terms_with(peer), self.reached(peer)
        if after is None:
            lineage: wire.Lineage = yield wire.Who()
            earlier = (self.cursors.get(origin, terms) for origin in lineage.origins)
            after = next((change for change in earlier if change is not None), 0)
        offer: wire.Offer = yield wire.Pull(after, self._intake.terms, self.pictures)
        for origin, spans in offer.forgotten.items():
            self._intake.forget(origin, spans)
        for origin, run in offer.runs.items():
            self._intake.correct(origin, run)
        writes = yield from self._take([card.id for card in offer.cards if self._is_news(card)])
        self.cursors.advance(peer.origin, offer.until, terms, writes)
        peer.is_behind = after < offer.until < peer.hello.change
        peer.may_hold |= dict.fromkeys(card.id for card in offer.cards)

    def _take(self, ids: list[Id]) -> Generator[wire.Request, Any, list[Write]]:
        writes: list[Write] = []
        at_once = self._at_once
        while ids:
            asked = ids[:at_once]
            try:
                reply: wire.Records = yield wire.Want(asked, self._spaces)
            except InvalidInputError:
                # One record that cannot be read must not keep all the later ones out.
                ids, at_once = (
                    (ids[1:], self._at_once) if len(asked) == 1 else (ids, len(asked) // 2)
                )
                continue
            for parcel in reply.parcels:
                pacing.pause()
                if records.id_of(parcel.record) in asked:
                    write = self._intake.take(parcel, reply.runs)
                    writes += [write] if write else []
            ids = ids[min(reply.done, len(asked)) :]
        return writes

    def _is_news(self, card: wire.Card) -> bool:
        pacing.pause()
        with self._archive.lock:
            found = parcels.held(self._archive, card.id)
            if found is None:
                return not self._archive.runs.is_gone(card.id)
            if card.seen and not parcels.has_vector(self._archive, found[0], self.pictures):
                return True
        ours = parcels.version(parcels.shared(found[1]))
        # A peer with fewer edits will take ours, and then offer again whatever it has besides.
        return ours.digest != card.version.digest and ours.edits <= card.version.edits

    def _terms_with(self, peer: Peer) -> int:
        return digest(self._terms, peer.hello.terms)
