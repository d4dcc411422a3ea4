"""One robot's part in sync, over any transport that may lose, repeat or delay a message.

Each robot broadcasts its latest change number. One that is behind pulls a list of the episodes that
changed, whoever first recorded them, and requests the records that it lacks.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memory_node.engine import Engine
from memory_node.errors import InvalidInputError, MemoryNodeError, StoreError
from memory_node.fleet import pacing, wire
from memory_node.fleet.feed import Feed
from memory_node.fleet.merger import Merger
from memory_node.fleet.pull import (
    MIN_TIMEOUT,
    AttachmentPuller,
    DownloadRequest,
    Exchange,
    Peer,
    RecordPuller,
    digest,
)
from memory_node.storage.runs import Id
from memory_node.token_bucket import TokenBucket

Send = Callable[[int | None, bytes], None]  # To a run, or with None to all
MAX_PEERS = 256
_MAX_REPLY_BYTES = 32 * 1024
_HELLO_SHARE = 0.25  # Of the bandwidth, at most
# In seconds
_HELLO_WITH_OWN_CHANGES, _HELLO_WITH_RELAYS, _HELLO_IDLE = 0.5, 2.0, 5.0
_RELAY_PERIOD = 1.0
_EXCLUSIVE = 1.0  # No other peer is asked this soon after a request, to avoid duplicates.
_MAX_TIMEOUT = 64.0
_BACKOFF = 30.0
_IN_REACH = 20.0
_FORGET_PEER_AFTER = 300.0


@dataclass
class _OpenExchange:
    """An exchange and its current request. `sent` is None until the rate limit lets it go."""

    steps: Exchange
    request: wire.Request
    serial: int
    sent: float | None = None


class Replica:
    """One thread calls `receive` and `step`. `problem` describes the latest error."""

    def __init__(
        self, engine: Engine, send: Send, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Scan the store once, for attachments that it lacks."""
        self.counts: Counter[str] = Counter()
        self.problem, self.problem_at = '', -math.inf
        self._stored, self._writer = engine.reader.records, engine.writer
        self.origin = self._stored.origin
        self._transport, self._clock = send, clock
        self._simulated = engine.config.use_sim_time
        self._bytes_per_second = rate = engine.config.sync_bandwidth_kb * 1024
        # It holds one second's worth and starts empty. One large message may overdraw it.
        self._bandwidth = TokenBucket(rate, 1 / rate)
        self._bandwidth.spend(rate, clock())
        reply_bytes = int(min(_MAX_REPLY_BYTES, rate / 2))
        self._writer.records.begin()
        self._merger = Merger(engine, simulated=self._simulated)
        self._feed = Feed(engine, reply_bytes)
        self._records = RecordPuller(engine, self._merger, reply_bytes)
        self._attachments = AttachmentPuller(engine, self._merger)
        self._peers: dict[int, Peer] = {}
        self._exchanges: dict[Peer, _OpenExchange] = {}
        self._requests: dict[int, tuple[int, wire.Request]] = {}  # By sender, oldest first
        self._serial = int(clock() * 1000) % 2**16  # Differs from an earlier activation's.
        self._last_hello: tuple[wire.Hello | None, float] = None, -math.inf
        self._has_new_peer = False
        self._last_relay = -math.inf
        self._scan_store()

    def receive(self, sender: int, data: bytes) -> None:
        """Handle a message. A malformed one is counted, and none of it is stored."""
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
            self._on_hello(sender, message)
        elif isinstance(message, wire.Request):
            if sender in self._requests or len(self._requests) < MAX_PEERS:
                self._requests[sender] = opened.serial, message
        elif peer and self._awaits(peer, opened.serial):
            if isinstance(message, wire.REPLY_TYPES[type(self._exchanges[peer].request)]):
                self._resume(peer, message)
            else:
                self.refuse(InvalidInputError(f'unexpected reply of the type {opened.type}'))

    def refuse(self, error: Exception) -> None:
        """Count a message that cannot be used."""
        self.counts['refused'] += 1
        self._report(f'refused a message: {error}')

    def step(self) -> None:
        """Send what is due. Call it after each message, and about ten times a second."""
        now = self._clock()
        self._expire(now)
        self._send_hello(now)
        self._start_exchange(now)
        for peer, waiting in self._exchanges.items():
            if waiting.sent is None and self._bandwidth.has(0, now):
                waiting.sent = peer.last_asked = now
                self._send(peer.origin, wire.encode(waiting.request, waiting.serial))
        while self._requests and self._bandwidth.has(0, now):
            # Records go before attachments.
            sender = min(
                self._requests, key=lambda s: isinstance(self._requests[s][1], wire.ChunkRequest)
            )
            serial, request = self._requests.pop(sender)
            self._send(sender, wire.encode(self._feed.answer(request), serial))

    def download(self, episode_id: str, names: Sequence[str]) -> DownloadRequest | None:
        """Ask the peers for an episode's attachments. Any thread may call this."""
        identity = Id.parse(episode_id)
        return self._attachments.request(identity, names) if identity else None

    def stats(self) -> dict[str, int]:
        """Return this run's counters, for diagnostics."""
        now, merged = self._clock(), self._merger.counts
        near = [peer for peer in self._peers.values() if now - peer.last_heard < _IN_REACH]
        same_clock = [peer for peer in near if self._merger.accepts_clock(peer.hello.simulated)]
        return {
            'peers': len(same_clock),
            'peers_ahead': sum(
                self._cursor(peer) < peer.hello.change or self._records.lacks_objects(peer)
                for peer in same_clock
            ),
            'peers_on_other_clock': len(near) - len(same_clock),
            **{name: merged[name] for name in ('new', 'updated', 'forgotten', 'unfit')},
            'attachments': self._attachments.fetched,
            **{name: self.counts[name] for name in ('refused', 'bytes_sent', 'bytes_received')},
        }

    def close(self) -> None:
        """End the downloads, and queue the cursors."""
        self._attachments.finish_requests([])
        with suppress(StoreError):  # Closing the memory reports it.
            self._writer.commit()
        self._records.save_cursors()

    def _scan_store(self) -> None:
        for row in self._stored.rows():
            pacing.pause()
            if record := self._stored.read(row):
                self._attachments.note(row, record)

    def _on_hello(self, sender: int, hello: wire.Hello) -> None:
        peer, now = self._peers.get(sender), self._clock()
        if peer is None:
            if len(self._peers) >= MAX_PEERS:
                self._drop(min(self._peers.values(), key=lambda one: one.last_heard))
            peer = self._peers[sender] = Peer(sender, hello, now)
            peer.may_hold.update(self._attachments.lacking)
            self._has_new_peer = True
        peer.hello, peer.last_heard, peer.is_silent = hello, now, False

    def _drop(self, peer: Peer) -> None:
        del self._peers[peer.origin]
        if waiting := self._exchanges.pop(peer, None):
            waiting.steps.close()

    def _expire(self, now: float) -> None:
        for peer, waiting in list(self._exchanges.items()):
            if waiting.sent is not None and now - waiting.sent > peer.timeout:
                self._exchanges.pop(peer).steps.close()
                peer.timeout, peer.is_silent = min(2 * peer.timeout, _MAX_TIMEOUT), True
        for peer in [p for p in self._peers.values() if now - p.last_heard > _FORGET_PEER_AFTER]:
            self._drop(peer)
        for origin in self._records.save_cursors():
            self._report("the store has no room for other robots' episodes")
            if origin in self._peers:
                self._drop(peer := self._peers[origin])
                self._peers[origin], peer.backoff_until = peer, now + _BACKOFF
                peer.objects, peer.objects_due = None, 0.0
        self._attachments.finish_requests(self._available_peers(now))

    def _send_hello(self, now: float) -> None:
        last, when = self._last_hello
        if now - when < _HELLO_WITH_OWN_CHANGES:
            return
        change, own_change, object_change = self._feed.latest_changes()
        if last is None or self._has_new_peer or last.own_change != own_change:
            period = _HELLO_WITH_OWN_CHANGES
        else:
            is_idle = (last.change, last.object_change) == (change, object_change)
            period = _HELLO_IDLE if is_idle else _HELLO_WITH_RELAYS
        if now - when < period or not self._bandwidth.has(0, now):
            return
        digests = digest(self._merger.filter.identity()), digest(self._records.image_space)
        hello = wire.Hello(change, own_change, self._simulated, *digests, object_change)
        data, copies = wire.encode(hello), max(1, len(self._peers))
        if now - when >= len(data) * copies / (_HELLO_SHARE * self._bytes_per_second):
            self._last_hello, self._has_new_peer = (hello, now), False
            self._send(None, data, copies)

    def _available_peers(self, now: float) -> list[Peer]:
        return [
            peer
            for peer in self._peers.values()
            if not peer.is_silent
            and now >= peer.backoff_until
            and self._merger.accepts_clock(peer.hello.simulated)
        ]

    def _start_exchange(self, now: float) -> None:
        if any(one.sent is None or now - one.sent < _EXCLUSIVE for one in self._exchanges.values()):
            return
        free = [peer for peer in self._available_peers(now) if peer not in self._exchanges]
        free.sort(key=lambda peer: peer.last_asked)
        if chosen := self._choose(free, now):
            peer, steps = chosen
            self._serial += 1
            self._exchanges[peer] = _OpenExchange(steps, next(steps), self._serial)

    def _choose(self, free: list[Peer], now: float) -> tuple[Peer, Exchange] | None:
        """Pick the next exchange. Relayed changes can wait, as most also arrive directly."""
        ahead = [peer for peer in free if self._cursor(peer) < peer.hello.change]
        for peer in ahead:
            if peer.has_more or self._cursor(peer) < peer.hello.own_change:
                return peer, self._records.pull(peer)
        if ahead and now - self._last_relay >= _RELAY_PERIOD:
            self._last_relay = now
            return ahead[0], self._records.pull(ahead[0])
        attachments = self._attachments
        for next_of in (
            attachments.next_requested,
            self._next_objects,
            attachments.next_background,
        ):
            for peer in free:
                if steps := next_of(peer):
                    return peer, steps
        return None

    def _next_objects(self, peer: Peer) -> Exchange | None:
        is_due = self._clock() >= peer.objects_due and self._records.lacks_objects(peer)
        return self._records.pull_objects(peer, self._clock) if peer.objects or is_due else None

    def _cursor(self, peer: Peer) -> int:
        return self._records.cursor(peer) or 0

    def _awaits(self, peer: Peer, serial: int) -> bool:
        return peer in self._exchanges and self._exchanges[peer].serial == serial

    def _resume(self, peer: Peer, reply: Any) -> None:
        waiting, now = self._exchanges.pop(peer), self._clock()
        took = now - (waiting.sent or now)
        peer.timeout = min(max(MIN_TIMEOUT, 3 * took, 0.8 * peer.timeout), _MAX_TIMEOUT)
        steps = waiting.steps
        try:
            request = steps.throw(reply) if isinstance(reply, Exception) else steps.send(reply)
        except StopIteration:
            return
        except InvalidInputError as error:
            self.refuse(error)
        except MemoryNodeError as error:  # The disk is full or slow.
            self._report(str(error))
            peer.backoff_until = now + _BACKOFF
        else:
            self._serial += 1
            self._exchanges[peer] = _OpenExchange(steps, request, self._serial)

    def _send(self, receiver: int | None, data: bytes, copies: int = 1) -> None:
        self._bandwidth.spend(len(data) * copies, self._clock())
        self.counts['bytes_sent'] += len(data) * copies
        self._transport(receiver, data)

    def _report(self, problem: str) -> None:
        self.problem, self.problem_at = problem, self._clock()
