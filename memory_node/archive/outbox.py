"""What a store has yet to send: the cursor into its changes, and the episodes after that."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from memory_node import signals
from memory_node.archive.session import Session
from memory_node.engine import Embedding, RecordReader, Run
from memory_node.episode import Episode, passage
from memory_node.errors import InvalidInputError, ModelError
from memory_node.fleet import site, sync_record
from memory_node.reader import Row
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record
from memory_node.storage.runs import CHANGES_PER_RUN
from memory_node.summary import SUMMARY

_LISTED_AT_ONCE = 2000
_RUNS_KEPT = 8
_LANES = ('corrections', 'incidents', 'routine')


@dataclass
class Cursor:
    """How far a store has been sent. The archive keeps it, together with what it stands for.

    Attributes:
        runs: The origin and the ordinal of the store's latest runs, which numbered its changes.
        corrections: The last change that was sent of those that forget or correct.
        incidents, routine: The same, of the episodes of each kind.
        reached: For each of those three, the last change that it passed in each of the runs.
        began: The store's last change before anything was sent.
        newest: The run's ordinal and the sequence number of the newest episode that was sent.
        dropped: The same of the newest that the store has evicted or merged.
        private: A digest of the private places that the archive was cleared of.
        lost_until: The `last_seen` of the newest episode that may have been evicted unsent.
        moved_from: The time from which poses have been corrected since the track was sent.
    """

    runs: list[list[int]] = field(default_factory=list)
    corrections: int = 0
    incidents: int = 0
    routine: int = 0
    reached: dict[str, list[int]] = field(default_factory=dict)
    began: int | None = None
    newest: list[int] = field(default_factory=lambda: [0, 0])
    dropped: list[int] = field(default_factory=lambda: [0, 0])
    private: str = ''
    lost_until: float | None = None
    moved_from: float | None = None

    def packed(self) -> bytes:
        """Return it as the archive keeps it."""
        return values.pack(asdict(self))

    def shared_run(self, runs: list[list[int]]) -> int:
        """Return the ordinal of the last run that it has in common with a store, or -1."""
        return max((run[1] for run in self.runs if run in runs), default=-1)

    def is_of(self, runs: list[list[int]]) -> bool:
        """Tell whether a store has gone on from it, and is no copy that went its own way."""
        return bool(self.runs) and self.runs[0] in runs

    def advance(self, lane: str, change: int) -> None:
        """Move one of the three lanes up to a change, unless it is beyond that."""
        if change > getattr(self, lane):
            setattr(self, lane, change)
            run = change // CHANGES_PER_RUN
            earlier = [one for one in self.reached.get(lane, ()) if one // CHANGES_PER_RUN < run]
            self.reached[lane] = [*earlier, change][-_RUNS_KEPT:]

    @classmethod
    def unpacked(cls, packed: bytes | None) -> 'Cursor':
        """Read it as it was saved."""
        saved = values.unpack(packed) if packed else {}
        return cls(**{one.name: saved[one.name] for one in fields(cls) if one.name in saved})

    def for_store(self, runs: list[list[int]]) -> 'Cursor':
        """Return it for a store with these runs.

        A copy, or a store that was put back from a backup, has numbered its changes anew since the
        last run that both know, and may have more of that run.
        """
        cursor, common = deepcopy(self), self.shared_run(runs)
        if not self.is_of(runs):
            for lane in _LANES:
                kept = [n for n in self.reached.get(lane, ()) if n // CHANGES_PER_RUN <= common]
                cursor.reached[lane] = kept
                setattr(cursor, lane, max(kept, default=0))
        cursor.newest = min(cursor.newest, [max(common, 0), CHANGES_PER_RUN])
        cursor.dropped = min(cursor.dropped, [max(common, 0), CHANGES_PER_RUN])
        cursor.runs = runs[:_RUNS_KEPT]
        return cursor


class News(NamedTuple):
    """An episode to send, with the runs that wrote it."""

    row: Row
    record: Record
    episode: Episode
    vectors: dict[str, Embedding]
    runs: dict[int, Run]


class Behind(NamedTuple):
    """How many episodes wait, the age of the oldest in seconds, and `Cursor.lost_until`."""

    episodes: int
    seconds: float
    lost_until: float | None


def runs_of(stored: RecordReader, *, read_only: bool) -> list[list[int]]:
    """Return the origin and the ordinal of each run that has written a store, newest first."""
    origins = [one for one in stored.lineage() if not (read_only and one == stored.origin)]
    return [[origin, stored.run(origin)['ordinal']] for origin in origins]


def behind(stored: RecordReader, cursor: Cursor, now: float) -> Behind:
    """Measure a store against a cursor. It asks nothing of the archive."""
    count, oldest = stored.count_changed(cursor.routine, cursor.incidents)
    return Behind(count, max(0.0, now - oldest) if count else 0.0, _lost_until(stored, cursor))


def _lost_until(stored: RecordReader, cursor: Cursor) -> float | None:
    """An episode that was dropped had been sent, unless it is newer than all that were."""
    if cursor.began is None:
        until: float | None = stored.evicted['until']
        return until
    accounted = max(cursor.newest, cursor.dropped)
    times = [until for newest, until in _dropped(stored) if newest > accounted]
    return max([*times, *filter(None, [cursor.lost_until])], default=None)


def _dropped(stored: RecordReader) -> list[tuple[list[int], float]]:
    runs = (run for run in map(stored.run, stored.lineage()) if 'dropped' in run)
    return [([run['ordinal'], run['dropped'][0]], run['dropped'][1]) for run in runs]


class Outbox:
    """Hands out a store's changes, and moves a cursor past each. It serves one connection."""

    def __init__(self, session: Session, cursor: Cursor) -> None:
        self.cursor = cursor
        self._session, self._engine = session, session.engine
        self._read = {lane: getattr(cursor, lane) for lane in _LANES}
        self._listed: dict[str, deque[tuple[int, Row]]] = {'incidents': deque(), 'routine': deque()}
        self._empty_at: dict[str, object] = {}
        self._settled = self._last = math.inf
        with session.store() as stored:
            self.note_evictions()
            if cursor.began is None:
                cursor.began = stored.last_stored_change()
            if self._engine.read_only:
                # Beside a writer, a reader may see a change before it sees an earlier one. All up
                # to this one are there after the next look, so the cursor goes no further.
                self._settled = stored.last_stored_change()
                self._engine.reader.catch_up()
                self._last = self._engine.reader.records.last_stored_change()

    def note_evictions(self) -> None:
        """Record in the cursor whether the store has evicted what it has not passed."""
        with self._session.store() as stored:
            self.cursor.lost_until = _lost_until(stored, self.cursor)
            self.cursor.dropped = max(_dropped(stored), default=([0, 0], 0))[0]

    def corrections(self) -> tuple[list[tuple[int, int, int]], dict[int, Run]]:
        """Take the next ranges that were forgotten, and the runs that were corrected."""
        forgotten, runs, cursor = [], {}, self.cursor
        with self._session.store() as stored:
            changes = sorted(stored.changed_runs(self._read['corrections']))
            for number, what, origin, *span in changes[:_LISTED_AT_ONCE]:
                if what == 'forgotten':
                    forgotten.append((origin, *span))
                elif (run := stored.run(origin)).get('local'):  # A peer sends its own.
                    runs[origin] = run
                    times = [epoch['knots'][0][0] for epoch in run.get('poses', ())]
                    times += [] if cursor.moved_from is None else [cursor.moved_from]
                    cursor.moved_from = min(times, default=None)
                self._passed('corrections', number)
        return forgotten, runs

    def episodes(self) -> Iterator[News]:
        """Take the incidents that wait; or if there are none, the other episodes."""
        lane = 'incidents' if self._list('incidents') else 'routine'
        while listed := self._list(lane):
            number, row = listed.popleft()
            with self._session.store() as stored:
                news = self._news(stored, row, number)
                run = stored.run(row.origin)
            self._passed(lane, number)
            # An incident overtakes older episodes, so it says nothing of them while any wait.
            if 'ordinal' in run and (lane == 'routine' or not self._list('routine')):
                self.cursor.newest = max(self.cursor.newest, [run['ordinal'], row.seq])
            if news:
                yield news

    def is_empty(self) -> bool:
        """Tell whether every episode has been taken."""
        return not (self._list('incidents') or self._list('routine'))

    def _passed(self, lane: str, number: int) -> None:
        self._read[lane] = number
        self.cursor.advance(lane, int(min(number, self._settled)))

    def _list(self, lane: str) -> deque[tuple[int, Row]]:
        if not (listed := self._listed[lane]):
            with self._session.store() as stored:
                state = self._engine.reader.revision(), stored.latest_changes()
                if self._empty_at.get(lane) != state and self._read[lane] < self._last:
                    after, incidents = self._read[lane], lane == 'incidents'
                    listed += stored.changed_episodes(after, _LISTED_AT_ONCE, incidents=incidents)
                    self._empty_at[lane] = None if listed else state
        return listed

    def _news(self, stored: RecordReader, row: Row, number: int) -> News | None:
        if not (record := stored.read(row)):
            return None
        # The archive has what a summary stands for, unless that was merged before the first push.
        is_old_summary = row.kind == SUMMARY and number <= (self.cursor.began or 0)
        if sync_record.stays_local(record) and not is_old_summary:
            return None
        runs = {origin: stored.run(origin) for origin in sync_record.origins(record)}
        if record.get('peer') and not _is_amended_here(record, runs):
            return None
        episode, vectors = stored.to_episode(record), stored.vectors(row)
        if not record.get('peer'):
            vectors |= self._missing_vectors(stored, row, record, episode)
        return News(row, site.marked(record, self._engine), episode, vectors, runs)

    def _missing_vectors(
        self, stored: RecordReader, row: Row, record: Record, episode: Episode
    ) -> dict[str, Embedding]:
        """Make those that the backlog has yet to: unlike an image's, they will be no change."""
        encoders, made = self._engine.encoders, dict[str, Embedding]()
        has_text = not (record.get('own_vector') or sync_record.is_object(record))
        inputs = (
            ('text', encoders.text, has_text and passage(episode)),
            (signals.AUDIO, encoders.sound, signals.sound_among(episode.attachments)),
            (signals.WINDOW, encoders.vibration, record.get('has_motion') and signals.WINDOW),
        )
        for of, model, source in inputs:
            if model and source and self._awaits(stored, row, model.space):
                content: Any = source if of == 'text' else stored.attachment(row, source)
                with suppress(ModelError, InvalidInputError):
                    made |= {model.space: Embedding(of, model.embed(content))} if content else {}
        return made

    def _awaits(self, stored: RecordReader, row: Row, space: str) -> bool:
        """To a reader, only a model that the store's writer uses counts."""
        if stored.has_vector(row, space):
            return False
        with self._engine.reader.snapshot() as snapshot:
            return not self._engine.read_only or space in snapshot.spaces()


def _is_amended_here(record: Record, runs: dict[int, Run]) -> bool:
    """Tell whether this robot has added to another's episode. An approval is not shared."""
    amendments = sync_record.shareable(record).get('amendments', ())
    return any(one['fields'] and runs[records.id_of(one).origin].get('local') for one in amendments)
