"""One robot's part in sync, over any transport that may lose, repeat or delay a message.

Each robot says hello with its latest change. One that is behind pulls a list of the episodes that
changed, whoever first recorded them, and asks for those that it lacks.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError, MemoryNodeError, StoreError
from memory_node.fleet import pacing, wire
from memory_node.fleet import parcel as parcels
from memory_node.fleet.allowance import Allowance
from memory_node.fleet.conversations import MIN_PATIENCE, CatchingUp, Conversation, Peer, digest
from memory_node.fleet.downloads import Downloads, Order
from memory_node.fleet.feed import Feed
from memory_node.fleet.intake import Intake
from memory_node.storage.runs import Id

Send = Callable[[int | None, bytes], None]  # To a run, or with None to all
MAX_PEERS = 256
_LARGEST_REPLY = 32 * 1024
_HELLO_WITH_NEWS, _HELLO_WITH_RELAYS, _HELLO_IDLE = 0.5, 2.0, 5.0
_HELLO_SHARE = 0.25
_RELAY_PERIOD = 1.0
_EXCLUSIVE = 1.0  # While a reply is this fresh no other peer is asked, so nothing comes twice.
_MAX_PATIENCE = 64.0
_REST = 30.0
_IN_REACH = 20.0
_FORGET_PEER_AFTER = 300.0
_REPLY_TO: dict[type, type] = {
    wire.Who: wire.Lineage,
    wire.Pull: wire.Offer,
    wire.Want: wire.Records,
    wire.Read: wire.Piece,
}


@dataclass
class _Open:
    """A conversation, and the request whose reply it waits for. `sent` is None until it may go."""

    steps: Conversation
    request: wire.Request
    serial: int
    sent: float | None = None


class Replica:
    """One thread calls `receive` and `step`. `problem` is the last thing that went wrong."""

    def __init__(
        self, core: Engine, send: Send, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Read through the store once."""
        self.counts: Counter[str] = Counter()
        self.problem, self.problem_at = '', -math.inf
        self._archive, self._recorder = core.archive(), core.recorder()
        self.origin = self._archive.runs.origin
        self._transport, self._clock = send, clock
        self._simulated = core.config.use_sim_time
        self._allowance = Allowance(core.config.sync_bandwidth_kb * 1024, clock())
        reply_bytes = int(min(_LARGEST_REPLY, self._allowance.rate / 2))
        self._intake = Intake(core, simulated=self._simulated)
        self._feed = Feed(core, reply_bytes)
        self._catching_up = CatchingUp(core, self._intake, reply_bytes)
        self._downloads = Downloads(core, self._intake)
        self._peers: dict[int, Peer] = {}
        self._open: dict[Peer, _Open] = {}
        self._requests: dict[int, tuple[int, wire.Request]] = {}  # By sender, oldest first
        self._serial = int(clock() * 1000) % 2**16  # Unlike that of an earlier activation
        self._said: tuple[wire.Hello | None, float] = None, -math.inf
        self._is_unknown = False
        self._relayed = -math.inf
        self._take_stock()

    def receive(self, sender: int, data: bytes) -> None:
        """Take a message. One that is malformed is counted, and nothing of it is stored."""
        if sender == self.origin:
            return
        self.counts['bytes_received'] += len(data)
        peer, opened = self._peers.get(sender), None
        try:
            opened = wire.envelope(data)
            message = wire.decode(opened)
        except InvalidInputError as error:
            self.refuse(error)
            if peer and opened and opened.type == 'records' and self._awaits(peer, opened.serial):
                self._resume(peer, error)
            return
        if isinstance(message, wire.Hello):
            self._meet(sender, message)
        elif isinstance(message, wire.Request):
            if sender in self._requests or len(self._requests) < MAX_PEERS:
                self._requests[sender] = opened.serial, message
        elif peer and self._awaits(peer, opened.serial):
            if isinstance(message, _REPLY_TO[type(self._open[peer].request)]):
                self._resume(peer, message)
            else:
                self.refuse(
                    InvalidInputError(f'a reply of the type {opened.type} was not asked for')
                )

    def refuse(self, error: Exception) -> None:
        """Count a message that cannot be used."""
        self.counts['refused'] += 1
        self._report(f'refused a message: {error}')

    def step(self) -> None:
        """Send what is due. Call it after each message, and about ten times a second."""
        now = self._clock()
        self._expire(now)
        self._greet(now)
        self._begin(now)
        for peer, waiting in self._open.items():
            if waiting.sent is None and self._allowance.is_open(now):
                waiting.sent = peer.last_asked = now
                self._send(peer.origin, wire.encode(waiting.request, waiting.serial))
        while self._requests and self._allowance.is_open(now):
            # Records go before attachments.
            sender = min(self._requests, key=lambda s: isinstance(self._requests[s][1], wire.Read))
            serial, request = self._requests.pop(sender)
            self._send(sender, wire.encode(self._feed.answer(request), serial))

    def download(self, episode_id: str, names: Sequence[str]) -> Order | None:
        """Ask the peers for an episode's attachments. Any thread may call this."""
        identity = Id.parse(episode_id)
        return self._downloads.order(identity, names) if identity else None

    def stats(self) -> dict[str, int]:
        """Return what sync has done in this run."""
        now, taken = self._clock(), self._intake.counts
        near = [peer for peer in self._peers.values() if now - peer.heard < _IN_REACH]
        suited = [peer for peer in near if self._intake.suits(peer.hello.simulated)]
        return {
            'peers': len(suited),
            'peers_ahead': sum(self._reached(peer) < peer.hello.change for peer in suited),
            'peers_on_other_clock': len(near) - len(suited),
            **{name: taken[name] for name in ('new', 'updated', 'forgotten', 'unfit')},
            'attachments': self._downloads.fetched,
            **{name: self.counts[name] for name in ('refused', 'bytes_sent', 'bytes_received')},
        }

    def close(self) -> None:
        """Stop following the store, and queue the cursors."""
        with self._archive.lock:
            self._recorder.writer.on_change = None
        self._downloads.settle([])
        with suppress(StoreError):  # Closing the memory reports it.
            self._recorder.committer.commit()
        self._catching_up.cursors.save()

    def _take_stock(self) -> None:
        with self._archive.lock:
            self._recorder.writer.on_change = self._feed.note
            self._recorder.writer.save_run()
        for slot in range(self._archive.views.columns.slots):
            pacing.pause()
            with self._archive.lock:
                if record := parcels.readable(self._archive, slot):
                    self._feed.note(slot, record)
                    self._downloads.note(slot, record)

    def _meet(self, sender: int, hello: wire.Hello) -> None:
        peer, now = self._peers.get(sender), self._clock()
        if peer is None:
            if len(self._peers) >= MAX_PEERS:
                self._drop(min(self._peers.values(), key=lambda one: one.heard))
            peer = self._peers[sender] = Peer(sender, hello, now)
            peer.may_hold.update(self._downloads.lacking)
            self._is_unknown = True
        peer.hello, peer.heard, peer.is_silent = hello, now, False

    def _drop(self, peer: Peer) -> None:
        del self._peers[peer.origin]
        if waiting := self._open.pop(peer, None):
            waiting.steps.close()

    def _expire(self, now: float) -> None:
        for peer, waiting in list(self._open.items()):
            if waiting.sent is not None and now - waiting.sent > peer.patience:
                self._open.pop(peer).steps.close()
                peer.patience, peer.is_silent = min(2 * peer.patience, _MAX_PATIENCE), True
        for peer in [p for p in self._peers.values() if now - p.heard > _FORGET_PEER_AFTER]:
            self._drop(peer)
        for origin in self._catching_up.cursors.save():
            self._report("the store has no room for other robots' episodes")
            if origin in self._peers:
                self._drop(peer := self._peers[origin])
                self._peers[origin], peer.rest_until = peer, now + _REST
        self._downloads.settle(self._askable(now))

    def _greet(self, now: float) -> None:
        (said, when), runs = self._said, self._archive.runs
        if said is None or self._is_unknown or said.own_change != runs.own_change:
            period = _HELLO_WITH_NEWS
        else:
            period = _HELLO_WITH_RELAYS if said.change != runs.change else _HELLO_IDLE
        if now - when < period or not self._allowance.is_open(now):
            return
        digests = digest(self._intake.terms), digest(self._catching_up.pictures)
        with self._archive.lock:
            hello = wire.Hello(runs.change, runs.own_change, self._simulated, *digests)
        data, copies = wire.encode(hello), max(1, len(self._peers))
        if now - when >= len(data) * copies / (_HELLO_SHARE * self._allowance.rate):
            self._said, self._is_unknown = (hello, now), False
            self._send(None, data, copies)

    def _askable(self, now: float) -> list[Peer]:
        return [
            peer
            for peer in self._peers.values()
            if not peer.is_silent
            and now >= peer.rest_until
            and self._intake.suits(peer.hello.simulated)
        ]

    def _begin(self, now: float) -> None:
        if any(one.sent is None or now - one.sent < _EXCLUSIVE for one in self._open.values()):
            return
        free = [peer for peer in self._askable(now) if peer not in self._open]
        free.sort(key=lambda peer: peer.last_asked)
        if chosen := self._choose(free, now):
            peer, steps = chosen
            self._serial += 1
            self._open[peer] = _Open(steps, next(steps), self._serial)

    def _choose(self, free: list[Peer], now: float) -> tuple[Peer, Conversation] | None:
        """A peer's own news is read at once. What it only passes on has mostly come already."""
        ahead = [peer for peer in free if self._reached(peer) < peer.hello.change]
        for peer in ahead:
            if peer.is_behind or self._reached(peer) < peer.hello.own_change:
                return peer, self._catching_up.with_peer(peer)
        if ahead and now - self._relayed >= _RELAY_PERIOD:
            self._relayed = now
            return ahead[0], self._catching_up.with_peer(ahead[0])
        for download in (self._downloads.ordered, self._downloads.other):
            for peer in free:
                if steps := download(peer):
                    return peer, steps
        return None

    def _reached(self, peer: Peer) -> int:
        return self._catching_up.reached(peer) or 0

    def _awaits(self, peer: Peer, serial: int) -> bool:
        return peer in self._open and self._open[peer].serial == serial

    def _resume(self, peer: Peer, reply: Any) -> None:
        waiting, now = self._open.pop(peer), self._clock()
        took = now - (waiting.sent or now)
        peer.patience = min(max(MIN_PATIENCE, 3 * took, 0.8 * peer.patience), _MAX_PATIENCE)
        steps = waiting.steps
        try:
            request = steps.throw(reply) if isinstance(reply, Exception) else steps.send(reply)
        except StopIteration:
            return
        except InvalidInputError as error:
            self.refuse(error)
        except MemoryNodeError as error:  # The disk is full or slow.
            self._report(str(error))
            peer.rest_until = now + _REST
        else:
            self._serial += 1
            self._open[peer] = _Open(steps, request, self._serial)

    def _send(self, receiver: int | None, data: bytes, copies: int = 1) -> None:
        self._allowance.spend(len(data) * copies)
        self.counts['bytes_sent'] += len(data) * copies
        self._transport(receiver, data)

    def _report(self, problem: str) -> None:
        self.problem, self.problem_at = problem, self._clock()
