"""The answering side of sync: what changed in this store, its records and its attachments."""

from memory_node.engine import Engine, Run
from memory_node.episode import OBJECT
from memory_node.fleet import pacing, site, sync_record, wire
from memory_node.fleet.sync_record import SyncFilter, SyncRecord
from memory_node.query import EVERYTHING
from memory_node.reader import Row
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.runs import Id

_BYTES_PER_CHANGE = 16
_MAX_LINEAGE = 200
_MAX_SCANS = 16  # For one list of objects, which may be few among the other changes


class Feed:
    """Answers peers' requests."""

    def __init__(self, engine: Engine, reply_bytes: int) -> None:
        self._engine = engine
        self._reader, self._stored = engine.reader, engine.reader.records
        self._filter = SyncFilter.of(engine.config)
        self._reply_bytes = reply_bytes
        self._max_listed = min(wire.MAX_EPISODES, reply_bytes // _BYTES_PER_CHANGE)
        self._sending: tuple[wire.ChunkRequest, bytes] | None = None
        with self._reader.snapshot() as snapshot:
            self._scanned = self._change = self._stored.latest_changes()[0]
            has_objects = snapshot.count(EVERYTHING.where(kinds=(OBJECT,), has=('tracked',)))
        self._object_change = self._change if has_objects else 0

    def latest_changes(self) -> tuple[int, int, int]:
        """Return the `change`, the `own_change` and the `object_change` of a `wire.Hello`.

        An object is rewritten for as long as it is in view, which must not keep peers asking.
        """
        latest, own = self._stored.latest_changes()
        while self._scanned < latest:
            pacing.pause()
            changes, self._scanned = self._stored.changes(self._scanned, wire.MAX_EPISODES)
            for number, what, subject, *_ in changes:
                if what == 'episode' and self._is_object(subject):
                    self._object_change = number
                else:
                    self._change = number
        return self._change, min(own, self._change), self._object_change

    def answer(self, request: wire.Request) -> wire.Reply:
        """Return the reply to a peer's request."""
        if isinstance(request, wire.ChangesRequest):
            return (self._objects_reply if request.objects else self._changes_reply)(request)
        if isinstance(request, wire.RecordsRequest):
            return self._records_reply(request)
        if isinstance(request, wire.ChunkRequest):
            return self._chunk_reply(request)
        return wire.LineageReply(self._stored.lineage()[:_MAX_LINEAGE])

    def _changes_reply(self, request: wire.ChangesRequest) -> wire.ChangesReply:
        changes, until = self._stored.changes(request.after, self._max_listed)
        reply = wire.ChangesReply(until, [], {}, {})
        size = 0
        for number, what, subject, *span in changes:
            pacing.pause()
            if size > self._reply_bytes:  # Pose corrections are far larger than other changes.
                reply = reply._replace(until=number - 1)
                break
            with self._reader.snapshot():
                if what == 'forgotten':
                    reply.forgotten.setdefault(subject, []).append((span[0], span[1]))
                elif what == 'corrected':
                    reply.runs[subject] = self._run(subject)
                    size += len(values.pack(reply.runs[subject]))
                elif episode := self._changed_episode(subject, request):
                    reply.episodes.append(episode)
        reply.episodes.sort()  # Groups them by run, so each origin is sent once.
        return reply

    def _objects_reply(self, request: wire.ChangesRequest) -> wire.ChangesReply:
        until, listed = request.after, list[wire.ChangedEpisode]()
        for _ in range(_MAX_SCANS):
            changes, until = self._stored.changes(until, self._max_listed - len(listed))
            for _, what, row, *_ in changes:
                if what == 'episode' and row.kind == OBJECT:
                    pacing.pause()
                    listed += filter(None, [self._changed_episode(row, request)])
            if not changes or len(listed) == self._max_listed:
                break
        return wire.ChangesReply(until, sorted(listed), {}, {})

    def _is_object(self, row: Row) -> bool:
        return row.kind == OBJECT and sync_record.is_object(self._stored.read(row) or {})

    def _changed_episode(
        self, row: Row, request: wire.ChangesRequest
    ) -> wire.ChangedEpisode | None:
        record = self._stored.read(row)
        if not record or sync_record.is_object(record) != request.objects:
            return None
        record = site.marked(record, self._engine)
        if not (self._filter.accepts(record) and request.filter.accepts(record)):
            return None
        has_image_vector = self._stored.has_vector(row, request.image_space)
        version = sync_record.version(sync_record.sendable(record))
        return wire.ChangedEpisode(records.id_of(record), version, has_image_vector)

    def _records_reply(self, request: wire.RecordsRequest) -> wire.RecordsReply:
        found: list[SyncRecord] = []
        runs: dict[int, Run] = {}
        size = done = 0
        for identity in request.ids:
            pacing.pause()
            with self._reader.snapshot():
                if item := self._sync_record(identity, request.spaces):
                    origins = sync_record.origins(item.record) - runs.keys()
                    new_runs = {one: self._run(one) for one in origins}
                    size += sum(len(values.pack(one)) for one in (item.record, *new_runs.values()))
                    size += sum(2 * len(one.vector) for one in item.vectors.values())
                    if found and size > self._reply_bytes:
                        break
                    found.append(item)
                    runs |= new_runs
            done += 1
        return wire.RecordsReply(done, found, runs)

    def _sync_record(self, identity: Id, spaces: list[str]) -> SyncRecord | None:
        if not (found := self._shared(identity)):
            return None
        row, record = found
        vectors = self._stored.vectors(row)
        # No other robot could make a caller's vector or an object's, and it may pass them on.
        usable = [(s, one) for s, one in vectors.items() if s in spaces or one.of in ('', OBJECT)]
        return SyncRecord(sync_record.sendable(record), dict(usable[: wire.MAX_VECTORS]))

    def _chunk_reply(self, request: wire.ChunkRequest) -> wire.ChunkReply:
        attachment = request._replace(offset=0)
        with self._reader.snapshot():
            row, record = self._shared(request.id) or (None, None)
            blobs = records.blobs(record) if record else {}
            if not row or request.name not in blobs or blobs[request.name].crc != request.crc:
                return wire.ChunkReply(None)
            if self._sending is None or self._sending[0] != attachment:
                if (whole := self._stored.attachment(row, request.name)) is None:
                    return wire.ChunkReply(None)
                self._sending = attachment, whole
        data, end = self._sending[1], request.offset + self._reply_bytes
        if end >= len(data):
            self._sending = None
        return wire.ChunkReply(data[request.offset : end])

    def _shared(self, identity: Id) -> tuple[Row, records.Record] | None:
        if not (found := self._stored.find(identity)):
            return None
        record = site.marked(found[1], self._engine)
        return (found[0], record) if self._filter.accepts(record) else None

    def _run(self, origin: int) -> Run:
        return sync_record.shareable_run(self._stored.run(origin))
