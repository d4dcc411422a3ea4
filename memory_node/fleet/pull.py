"""The requesting side of sync: pulls records and attachments from peers.

An exchange with a peer is a generator that yields requests and is sent the reply to each.
"""

import threading
import zlib
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from memory_node.engine import Engine, Receipt
from memory_node.episode import CHANGE, OBJECT_MAP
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
_BYTES_PER_OBJECT = 3000  # With its vectors
# After reading a peer's objects, a robot leaves them for this many times as long as that took,
_OBJECT_REST = 3
_MIN_OBJECT_REST, _MAX_OBJECT_REST = 10.0, 60.0  # and for this many seconds.
_MAX_CURSORS = 1000
_MAX_PARTIAL_DOWNLOADS = 4
_MAX_DOWNLOAD_REQUESTS = 16
_MAX_SCANNED_PER_STEP = 512


@dataclass(eq=False)
class _ObjectPass:
    """One list of a peer's objects, of which the `wanted` are still to be pulled."""

    began: float
    until: int
    settings: int
    wanted: list[Id]
    has_more: bool
    writes: list[Receipt] = field(default_factory=list)


@dataclass(eq=False)
class Peer:
    """Another robot's current run.

    Attributes:
        timeout: How long to wait for a reply, in seconds.
        backoff_until: It gets no request before this time.
        is_silent: A request timed out, and it has not said hello since.
        has_more: Its last reply held only some of its changes.
        may_hold: Episodes that it listed, and whose attachments it has not been asked for yet.
        objects_due: Its objects are not listed again before this time.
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
    objects: _ObjectPass | None = None
    objects_due: float = 0.0


def digest(*data: Any) -> int:
    """Return a checksum of plain data."""
    return zlib.crc32(values.pack(data))


class Cursors:
    """How far each peer's feed has been read, with a digest of the settings it was read under.

    A cursor is saved once its records are on disk, so that a crash cannot skip them.
    """

    def __init__(self, engine: Engine, prefix: str) -> None:
        self._records, self._prefix = engine.writer.records, prefix
        found = [
            (*value[:3], int(key.removeprefix(prefix), 16))
            for key, value in engine.reader.records.all_saved()
            if isinstance(key, str) and key.startswith(prefix)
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
        changes: dict[str, Any] = {self._key(origin): [self._saves, *cursor]}
        if len(self._saved) > _MAX_CURSORS:
            oldest = next(iter(self._saved))
            del self._saved[oldest]
            changes[self._key(oldest)] = None
        self._records.save(changes.items())

    def _key(self, origin: int) -> str:
        return f'{self._prefix}{origin:016x}'


class RecordPuller:
    """Reads peers' feeds, and merges the records that this store lacks.

    Objects are large and are rewritten while in view, so they have a feed and a cursor of their
    own. That is read a reply at a time, so that other episodes can go in between.
    """

    def __init__(self, engine: Engine, merger: Merger, reply_bytes: int) -> None:
        self._cursors = Cursors(engine, 'cursor ')
        self._object_cursors = Cursors(engine, 'object cursor ')
        self._objects_per_reply = max(1, reply_bytes // _BYTES_PER_OBJECT)
        self._stored = engine.reader.records
        self._merger = merger
        self._batch_size = reply_bytes // _BYTES_PER_RECORD
        config, encoders = engine.config, engine.encoders
        self.image_space = encoders.image.space if encoders.image else ''
        self._spaces = [*encoders.dimensions()]
        clocks = config.use_sim_time, config.sync_mix_simulated
        self._settings = digest(merger.filter.identity(), config.allow_forget, clocks)

    def cursor(self, peer: Peer) -> int | None:
        """Return the number of the last change that was read from a peer."""
        return self._cursors.get(peer.origin, self._settings_with(peer))

    def lacks_objects(self, peer: Peer) -> bool:
        """Tell whether a peer's objects have changed since they were read."""
        read = self._object_cursors.get(peer.origin, self._settings_with(peer))
        return (read or 0) < peer.hello.object_change

    def save_cursors(self) -> list[int]:
        """See `Cursors.save`."""
        return [*self._cursors.save(), *self._object_cursors.save()]

    def pull(self, peer: Peer) -> Exchange:
        """Read one batch of a peer's changes, and merge those that are new here."""
        settings = self._settings_with(peer)
        after = yield from _start_of(self._cursors, peer, settings)
        request = wire.ChangesRequest(after, self._merger.filter, self.image_space)
        changes: wire.ChangesReply = yield request
        for origin, ranges in changes.forgotten.items():
            self._merger.forget(origin, ranges)
        for origin, run in changes.runs.items():
            self._merger.merge_run(origin, run)
        new = [episode.id for episode in changes.episodes if self._is_new(episode)]
        writes = yield from self._pull_records(new)
        # An object goes with its change, or else a thing would be both gone and present here.
        if peer.hello.object_change:
            writes += yield from self._pull_records(self._objects_of(new))
        self._cursors.advance(peer.origin, changes.until, settings, writes)
        peer.has_more = after < changes.until < peer.hello.change
        peer.may_hold |= dict.fromkeys(episode.id for episode in changes.episodes)

    def pull_objects(self, peer: Peer, clock: Callable[[], float]) -> Exchange:
        """List a peer's changed objects, or merge one reply's worth of those that it listed."""
        if peer.objects is None:
            began, settings = clock(), self._settings_with(peer)
            after = yield from _start_of(self._object_cursors, peer, settings)
            request = wire.ChangesRequest(after, self._merger.filter, '', objects=True)
            changes: wire.ChangesReply = yield request
            new = [episode.id for episode in changes.episodes if self._is_new(episode)]
            has_more = after < changes.until < peer.hello.object_change
            peer.objects = listed = _ObjectPass(began, changes.until, settings, new, has_more)
        else:
            listed, count = peer.objects, self._objects_per_reply
            listed.writes += yield from self._pull_records(listed.wanted[:count])
            del listed.wanted[:count]
        if not listed.wanted:
            self._object_cursors.advance(peer.origin, listed.until, listed.settings, listed.writes)
            rest = min(
                max(_OBJECT_REST * (clock() - listed.began), _MIN_OBJECT_REST), _MAX_OBJECT_REST
            )
            peer.objects, peer.objects_due = None, 0.0 if listed.has_more else clock() + rest

    def _objects_of(self, episodes: list[Id]) -> list[Id]:
        """Return the objects that the changes among some stored episodes are about."""
        found: dict[Id, None] = {}
        for episode in episodes:
            pacing.pause()
            _, record = self._stored.find(episode) or (None, {})
            if (record.get('kind'), record.get('source')) == (CHANGE, OBJECT_MAP):
                ids = (Id.parse(id) for kind, id in record.get('links', ()) if kind == 'part_of')
                found |= dict.fromkeys(filter(None, ids))
        return list(found)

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
        ours = sync_record.version(sync_record.sendable(record))
        # A peer with fewer edits pulls ours first, and then lists the merged record again.
        return ours.digest != episode.version.digest and ours.edits <= episode.version.edits

    def _settings_with(self, peer: Peer) -> int:
        return digest(self._settings, peer.hello.filter_digest)


def _start_of(cursors: Cursors, peer: Peer, settings: int) -> Generator[wire.Request, Any, int]:
    """Return how far a peer's feed has been read, in this run of it or in an earlier one."""
    if (after := cursors.get(peer.origin, settings)) is not None:
        return after
    lineage: wire.LineageReply = yield wire.LineageRequest()
    earlier = (cursors.get(origin, settings) for origin in lineage.origins)
    return next((change for change in earlier if change is not None), 0)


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
