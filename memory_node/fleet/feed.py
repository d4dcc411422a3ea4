"""The answering side of sync: what changed in this store, its records and its attachments."""

from typing import Any

import numpy as np

from memory_node.engine.engine import Engine
from memory_node.errors import NotFoundError
from memory_node.fleet import pacing, sync_record, wire
from memory_node.fleet.sync_record import Run, SyncFilter, SyncRecord
from memory_node.index.arrays import with_room
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record
from memory_node.storage.runs import Id

_BYTES_PER_CHANGE = 16
_MAX_LINEAGE = 200


class Feed:
    """Answers requests. Each slot's change number is kept in RAM, so only changes are read."""

    def __init__(self, engine: Engine, reply_bytes: int) -> None:
        self._archive = engine.archive()
        self._filter = SyncFilter.of(engine.config)
        self._reply_bytes = reply_bytes
        self._change_numbers = np.zeros(0, np.int64)
        self._sending: tuple[wire.ChunkRequest, bytes] | None = None

    def note(self, slot: int, record: Record) -> None:
        """Record a slot's change number. The caller holds the archive's lock."""
        if slot >= len(self._change_numbers):
            self._change_numbers = with_room(self._change_numbers, slot + 1)
        runs, change = self._archive.runs, record.get('change', 0)
        # After a repair, the run that issued this number may be missing.
        is_valid = 0 < change <= runs.change
        self._change_numbers[slot] = change if is_valid else runs.next_change(own=True)

    def answer(self, request: wire.Request) -> wire.Reply:
        """Return the reply to a peer's request."""
        if isinstance(request, wire.ChangesRequest):
            return self._changes_reply(request)
        if isinstance(request, wire.RecordsRequest):
            return self._records_reply(request)
        if isinstance(request, wire.ChunkRequest):
            return self._chunk_reply(request)
        with self._archive.lock:
            return wire.LineageReply(self._archive.runs.lineage()[:_MAX_LINEAGE])

    def _changes_reply(self, request: wire.ChangesRequest) -> wire.ChangesReply:
        archive = self._archive
        limit = min(wire.MAX_EPISODES, self._reply_bytes // _BYTES_PER_CHANGE)
        with archive.lock:
            episodes = self._episode_changes(request.after, limit + 1)
            changes = sorted(episodes + self._run_changes(request.after))
            until = changes[limit - 1][0] if len(changes) > limit else archive.runs.change
        reply = wire.ChangesReply(until, [], {}, {})
        for _, what, subject, *span in changes[:limit]:
            pacing.pause()
            with archive.lock:
                if what == 'forgotten':
                    reply.forgotten.setdefault(subject, []).append((span[0], span[1]))
                elif what == 'corrected':
                    reply.runs[subject] = self._run(subject)
                elif episode := self._changed_episode(subject, request):
                    reply.episodes.append(episode)
        reply.episodes.sort()  # Groups them by run, so each origin is sent once.
        return reply

    def _episode_changes(self, after: int, limit: int) -> list[tuple[Any, ...]]:
        alive = self._archive.views.columns['alive']
        slots = np.flatnonzero(self._change_numbers[: len(alive)] > after)
        slots = slots[alive[slots]]
        if len(slots) > limit:
            slots = slots[np.argpartition(self._change_numbers[slots], limit)[:limit]]
        return [(int(self._change_numbers[slot]), 'episode', slot) for slot in slots.tolist()]

    def _run_changes(self, after: int) -> list[tuple[Any, ...]]:
        changes: list[tuple[Any, ...]] = []
        for origin, run in self._archive.runs.records.items():
            if run.get('change', 0) > after:
                changes.append((run['change'], 'corrected', origin))
            for first, last, change in run.get('forgotten', ()):
                if change > after:
                    changes.append((change, 'forgotten', origin, first, last))
        return changes

    def _changed_episode(
        self, slot: int, request: wire.ChangesRequest
    ) -> wire.ChangedEpisode | None:
        record = sync_record.read(self._archive, slot)
        if not record or not (self._filter.accepts(record) and request.filter.accepts(record)):
            return None
        has_image_vector = sync_record.has_vector(self._archive, slot, request.image_space)
        version = sync_record.version(sync_record.shareable(record))
        return wire.ChangedEpisode(records.id_of(record), version, has_image_vector)

    def _records_reply(self, request: wire.RecordsRequest) -> wire.RecordsReply:
        found: list[SyncRecord] = []
        runs: dict[int, Run] = {}
        size = done = 0
        for identity in request.ids:
            pacing.pause()
            with self._archive.lock:
                if item := self._sync_record(identity, request.spaces):
                    size += len(values.pack(item.record))
                    size += sum(2 * len(one.vector) for one in item.vectors.values())
                    if found and size > self._reply_bytes:
                        break
                    found.append(item)
                    runs |= {one: self._run(one) for one in sync_record.origins(item.record)}
            done += 1
        return wire.RecordsReply(done, found, runs)

    def _sync_record(self, identity: Id, spaces: list[str]) -> SyncRecord | None:
        slot, record = sync_record.find(self._archive, identity) or (0, None)
        if not record or not self._filter.accepts(record):
            return None
        vectors = sync_record.read_vectors(self._archive, slot)
        usable = [(space, one) for space, one in vectors.items() if space in spaces or not one.of]
        return SyncRecord(sync_record.shareable(record), dict(usable[: wire.MAX_VECTORS]))

    def _chunk_reply(self, request: wire.ChunkRequest) -> wire.ChunkReply:
        attachment = request._replace(offset=0)
        with self._archive.lock:
            slot, record = sync_record.find(self._archive, request.id) or (0, None)
            blobs = records.blobs(record) if record and self._filter.accepts(record) else {}
            if request.name not in blobs or blobs[request.name].crc != request.crc:
                return wire.ChunkReply(None)
            if self._sending is None or self._sending[0] != attachment:
                try:
                    self._sending = attachment, self._archive.attachment(slot, request.name)
                except (NotFoundError, values.DamagedValueError):
                    return wire.ChunkReply(None)
        data, end = self._sending[1], request.offset + self._reply_bytes
        if end >= len(data):
            self._sending = None
        return wire.ChunkReply(data[request.offset : end])

    def _run(self, origin: int) -> Run:
        return sync_record.shareable_run(self._archive.runs.records.get(origin, {}))
