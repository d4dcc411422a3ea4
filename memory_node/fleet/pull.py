"""The requesting side of sync: pulls records and attachments from peers.

An exchange with a peer is a generator that yields requests and is sent the reply to each.
"""

import threading
import zlib
from collections import OrderedDict, deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from memory_node.engine import Engine, Receipt
from memory_node.errors import InvalidInputError
from memory_node.fleet import checks, pacing, sync_record, wire
from memory_node.fleet.merger import Merger
from memory_node.images import IMAGE
from memory_node.reader import Row
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record
from memory_node.storage.runs import Id

Exchange = Generator[wire.Request, Any, None]
MIN_TIMEOUT = 2.0
_BYTES_PER_RECORD = 200  # A low estimate, which limits a request to what one reply can hold
_CURSOR_PREFIX = 'cursor '
_MAX_CURSORS = 1000
_MAX_PARTIAL_DOWNLOADS = 4
_MAX_DOWNLOAD_REQUESTS = 16
_MAX_SCANNED_PER_STEP = 512


@dataclass(eq=False)
class Peer:
    """Another robot's current run.

    Attributes:
        timeout: How long to wait for a reply, in seconds.
        backoff_until: It gets no request before this time.
        is_silent: A request timed out, and it has not said hello since.
        has_more: Its last reply held only some of its changes.
        may_hold: Episodes that it listed, and whose attachments it has not been asked for yet.
    """

    origin: int
    hello: wire.Hello
    last_heard: float
    timeout: float = MIN_TIMEOUT
    backoff_until: float = 0.0
    last_asked: float = 0.0
    is_silent: bool = False
    has_more: bool = False
    may_hold: OrderedDict[Id, None] = field(default_factory=OrderedDict)


def digest(*data: Any) -> int:
    """Return a checksum of plain data."""
    return zlib.crc32(values.pack(data))


class Cursors:
    """How far each peer's feed has been read, with a digest of the settings it was read under.

    A cursor is saved once its records are on disk, so that a crash cannot skip them.
    """

    def __init__(self, engine: Engine) -> None:
        self._records = engine.writer.records
        found = [
            (*value[:3], int(key.removeprefix(_CURSOR_PREFIX), 16))
            for key, value in engine.reader.records.all_saved()
            if isinstance(key, str) and key.startswith(_CURSOR_PREFIX)
        ]
        self._saves = max((one[0] for one in found), default=0)
        self._saved = {origin: (change, settings) for _, change, settings, origin in sorted(found)}
        self._unsaved: dict[int, deque[tuple[int, int, list[Receipt]]]] = {}

    def get(self, origin: int, settings: int) -> int | None:
        """Return the last change read from a run, or None if none was under these settings."""
        waiting = self._unsaved.get(origin)
        change, was = waiting[-1][:2] if waiting else self._saved.get(origin, (None, None))
        return change if was == settings else None

    def advance(self, origin: int, change: int, settings: int, writes: list[Receipt]) -> None:
        """Advance a cursor. It is saved after `writes`, which store what was read."""
        self._unsaved.setdefault(origin, deque()).append((change, settings, writes))

    def save(self) -> list[int]:
        """Queue the cursors whose writes are done. Returns the runs for which a write failed."""
        failed = []
        for origin, waiting in list(self._unsaved.items()):
            cursor = None
            while waiting and all(write.done for write in waiting[0][2]):
                change, settings, writes = waiting.popleft()
                if any(write.error for write in writes):
                    failed.append(origin)
                    waiting.clear()
                else:
                    cursor = change, settings
            if cursor:
                self._put(origin, cursor)
            if not waiting:
                del self._unsaved[origin]
        return failed

    def _put(self, origin: int, cursor: tuple[int, int]) -> None:
        self._saves += 1
        self._saved.pop(origin, None)
        self._saved[origin] = cursor
        changes: dict[str, Any] = {_cursor_key(origin): [self._saves, *cursor]}
        if len(self._saved) > _MAX_CURSORS:
            oldest = next(iter(self._saved))
            del self._saved[oldest]
            changes[_cursor_key(oldest)] = None
        self._records.save(changes.items())


def _cursor_key(origin: int) -> str:
    return f'{_CURSOR_PREFIX}{origin:016x}'


class RecordPuller:
    """Reads peers' feeds, and merges the records that this store lacks."""

    def __init__(self, engine: Engine, merger: Merger, reply_bytes: int) -> None:
        self.cursors = Cursors(engine)
        self._stored = engine.reader.records
        self._merger = merger
        self._batch_size = reply_bytes // _BYTES_PER_RECORD
        config, encoders = engine.config, engine.encoders
        self.image_space = encoders.image.space if encoders.image else ''
        self._spaces = [*encoders.dimensions()]
        clocks = config.use_sim_time, config.sync_mix_simulated
        self._settings = digest(merger.filter, config.allow_forget, clocks)

    def cursor(self, peer: Peer) -> int | None:
        """Return the number of the last change that was read from a peer."""
        return self.cursors.get(peer.origin, self._settings_with(peer))

    def pull(self, peer: Peer) -> Exchange:
        """Read one batch of a peer's changes, and merge those that are new here."""
        settings, after = self._settings_with(peer), self.cursor(peer)
        if after is None:
            lineage: wire.LineageReply = yield wire.LineageRequest()
            earlier = (self.cursors.get(origin, settings) for origin in lineage.origins)
            after = next((change for change in earlier if change is not None), 0)
        request = wire.ChangesRequest(after, self._merger.filter, self.image_space)
        changes: wire.ChangesReply = yield request
        for origin, ranges in changes.forgotten.items():
            self._merger.forget(origin, ranges)
        for origin, run in changes.runs.items():
            self._merger.merge_run(origin, run)
        new = [episode.id for episode in changes.episodes if self._is_new(episode)]
        writes = yield from self._pull_records(new)
        self.cursors.advance(peer.origin, changes.until, settings, writes)
        peer.has_more = after < changes.until < peer.hello.change
        peer.may_hold |= dict.fromkeys(episode.id for episode in changes.episodes)

    def _pull_records(self, ids: list[Id]) -> Generator[wire.Request, Any, list[Receipt]]:
        writes: list[Receipt] = []
        batch_size = self._batch_size
        while ids:
            asked = ids[:batch_size]
            try:
                reply: wire.RecordsReply = yield wire.RecordsRequest(asked, self._spaces)
            except InvalidInputError:
                # Bisect to skip an invalid record, which would otherwise block all later ones.
                ids, batch_size = (
                    (ids[1:], self._batch_size) if len(asked) == 1 else (ids, len(asked) // 2)
                )
                continue
            for item in reply.items:
                pacing.pause()
                if records.id_of(item.record) in asked:
                    write = self._merger.merge(item, reply.runs)
                    writes += [write] if write else []
            ids = ids[min(reply.done, len(asked)) :]
        return writes

    def _is_new(self, episode: wire.ChangedEpisode) -> bool:
        pacing.pause()
        found = self._stored.find(episode.id)
        if found is None:
            return not self._stored.is_gone(episode.id)
        row, record = found
        if episode.has_image_vector and not self._stored.has_vector(row, self.image_space):
            return True
        ours = sync_record.version(sync_record.shareable(record))
        # A peer with fewer edits pulls ours first, and then lists the merged record again.
        return ours.digest != episode.version.digest and ours.edits <= episode.version.edits

    def _settings_with(self, peer: Peer) -> int:
        return digest(self._settings, peer.hello.filter_digest)


@dataclass(eq=False)
class DownloadRequest:
    """A caller's request for attachments. `done` is set once they arrive, or no peer has them."""

    id: Id
    names: Sequence[str]
    done: threading.Event = field(default_factory=threading.Event)
    tried: set[int] = field(default_factory=set)


class AttachmentPuller:
    """Downloads attachments in chunks, so that records can be sent in between.

    It gets those that a caller requests, images that need embedding, and with `sync_attachments`
    all the rest.
    """

    def __init__(self, engine: Engine, merger: Merger) -> None:
        self.fetched = 0
        self.lacking: dict[Id, None] = {}
        self._stored = engine.reader.records
        self._lock = threading.Lock()  # For the requests, which any thread may add to
        self._merger = merger
        self._wants_all = engine.config.sync_attachments
        self._image_space = engine.encoders.image.space if engine.encoders.image else ''
        self._requests: list[DownloadRequest] = []
        self._partial: dict[tuple[Id, str, int], bytearray] = {}
        self._busy: set[Id] = set()

    def note(self, row: Row, record: Record) -> None:
        """Remember a record that lacks wanted attachments, to ask each new peer for them."""
        if self._wanted(row, record, embedded_there=False):
            self.lacking[records.id_of(record)] = None

    def request(self, identity: Id, names: Sequence[str]) -> DownloadRequest:
        """Ask for attachments. Any thread may call this."""
        request = DownloadRequest(identity, names)
        with self._lock:
            if self._missing(request) and len(self._requests) < _MAX_DOWNLOAD_REQUESTS:
                self._requests.append(request)
            else:
                request.done.set()
        return request

    def finish_requests(self, peers: Iterable[Peer]) -> None:
        """Finish the requests that are complete, or that all of these peers have failed."""
        origins = {peer.origin for peer in peers}
        with self._lock:
            for request in self._requests:
                if origins <= request.tried or not self._missing(request):
                    request.done.set()
            self._requests = [request for request in self._requests if not request.done.is_set()]

    def next_requested(self, peer: Peer) -> Exchange | None:
        """Return an exchange for the next chunk that a caller is waiting for, if any."""
        with self._lock:
            for request in self._requests:
                free = peer.origin not in request.tried and request.id not in self._busy
                if free and (missing := self._missing(request)):
                    return self._pull_chunk(peer, request.id, *next(iter(missing.items())), request)
        return None

    def next_background(self, peer: Peer) -> Exchange | None:
        """Return an exchange for the next chunk of a background download, if any."""
        if not (self._wants_all or self._image_space):
            peer.may_hold.clear()
        same_model = peer.hello.image_space_digest == digest(self._image_space)
        for _ in range(_MAX_SCANNED_PER_STEP):
            identity = next((one for one in peer.may_hold if one not in self._busy), None)
            if identity is None:
                break
            pacing.pause()
            found = self._stored.find(identity)
            wanted = self._wanted(*found, embedded_there=same_model) if found else []
            if found and self._wanted(*found, embedded_there=False):
                self.lacking[identity] = None
            else:
                self.lacking.pop(identity, None)
            if found and wanted:
                name = wanted[0]
                return self._pull_chunk(peer, identity, name, records.listed(found[1])[name], None)
            del peer.may_hold[identity]
        return None

    def _wanted(self, row: Row, record: Record, *, embedded_there: bool) -> list[str]:
        """Name the attachments to get. A peer with our image model sends its vector instead."""
        absent = [] if record.get('shed') else records.absent(record)
        if self._wants_all or not absent:
            return absent
        to_embed = self._image_space and not (embedded_there or record.get('own_vector'))
        if to_embed and not self._stored.has_vector(row, self._image_space):
            return [IMAGE] if IMAGE in absent else []
        return []

    def _missing(self, request: DownloadRequest) -> dict[str, list[Any]]:
        _, record = self._stored.find(request.id) or (0, {})
        return {n: records.listed(record)[n] for n in records.absent(record) if n in request.names}

    def _pull_chunk(
        self, peer: Peer, id: Id, name: str, listing: list[Any], request: DownloadRequest | None
    ) -> Exchange:
        _, size, crc = listing[:3]
        key = id, name, crc
        data = self._partial[key] = self._partial.pop(key, bytearray())
        if len(self._partial) > _MAX_PARTIAL_DOWNLOADS:
            del self._partial[next(iter(self._partial))]
        self._busy.add(id)
        progressed = False
        try:
            chunk: wire.ChunkReply = yield wire.ChunkRequest(id, name, crc, len(data))
            if chunk.data is not None and (chunk.data or not size):
                data += chunk.data
                if len(data) >= size:
                    self._partial.pop(key, None)
                    complete = checks.attachment(name, bytes(data), listing)
                    self._merger.attach(id, name, listing, complete)
                    self.fetched += 1
                progressed = True
            elif not data:
                self._partial.pop(key, None)
        except InvalidInputError:
            self._give_up(peer, id, request)
            raise
        finally:
            self._busy.discard(id)
        if not progressed:
            self._give_up(peer, id, request)

    def _give_up(self, peer: Peer, identity: Id, request: DownloadRequest | None) -> None:
        peer.may_hold.pop(identity, None)
        if request:
            request.tried.add(peer.origin)
