"""Import: restores an export into an empty store, or merges an export or another store."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from memory_node.config import Config
from memory_node.engine.archive import EVICTED, Archive
from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError, LimitError, StoreError
from memory_node.export.format import EPISODES, HEADER, ExportSource
from memory_node.export.writing import StoreSource, is_simulated
from memory_node.fleet import checks, sync_record
from memory_node.fleet.merger import Merger, draft_of
from memory_node.fleet.sync_record import Run, SyncRecord
from memory_node.knowledge import tallies
from memory_node.memory import Memory, engine_of
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.folder import DATA, SecondWriterError
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

_Source = ExportSource | StoreSource
_UNFINISHED = values.pack('restoring')
_ROWS_PER_WRITE = 1000
_REBUILT_RUN_FIELDS = ('forgotten', 'evicted', 'ordinal', 'change')


class Imported(NamedTuple):
    """Whether the import was a restore rather than a merge, and outcomes as in `Merger.counts`."""

    restored: bool
    counts: Counter[str]


def import_into(store: Path, source: Path, config: Config, *, as_peer: bool = False) -> Imported:
    """Restore an export into a store with no episodes, unless `as_peer`. Merge anything else.

    Raises:
        InvalidInputError: The source is invalid. If it is an export, nothing was stored.
        StoreError: The store has a writer, or no room.
    """
    if source == store:
        raise InvalidInputError(f'{source} is the store itself')
    with ExitStack() as stack:
        try:
            opened = _open_source(source, stack)
            engine = engine_of(stack.enter_context(_open_target(store, config)))
            if isinstance(opened, ExportSource) and not as_peer:
                restorer = Restorer(engine, opened)
                if restorer.can_restore():
                    _commit(engine, restorer.run())
                    return Imported(True, restorer.counts)
            return Imported(False, _merge(engine, opened))
        except OSError as error:
            raise StoreError(f'cannot read {error.filename or source}: {error.strerror}') from None


def _open_source(source: Path, stack: ExitStack) -> _Source:
    if (source / HEADER).exists():
        export = ExportSource(source)
        export.verify()
        return export
    if (source / EPISODES).exists():
        raise InvalidInputError(f'the export {source} is unfinished: it has no {HEADER}')
    if not (source / DATA).exists():
        raise InvalidInputError(f'{source} is neither an export nor a store')
    opened = Store(source, None, read_only=True)
    stack.callback(opened.close)
    return StoreSource(Archive(opened, simulated=False))


def _open_target(store: Path, config: Config) -> Memory:
    """Open without models. Whatever lacks a vector is embedded when the store is next opened."""
    try:
        return Memory.open(store, replace(config, text_model='none', image_model='none'))
    except SecondWriterError as error:
        if not error.address:
            raise
        raise StoreError(
            f'a node is writing the store {store}; stop it or clean it up, and import again'
        ) from None


def _merge(engine: Engine, opened: _Source) -> Counter[str]:
    archive = engine.archive()
    simulated = is_simulated(archive) if archive.views.columns.count else opened.simulated
    merger = Merger(engine, simulated=simulated or engine.config.use_sim_time)
    if not merger.accepts_clock(opened.simulated):
        theirs, ours = ('simulated', 'real') if opened.simulated else ('real', 'simulated')
        raise InvalidInputError(
            f'the source uses {theirs} time and the store uses {ours} time; '
            'to mix them, set sync_mix_simulated=true'
        )
    _commit(engine, _merge_writes(merger, opened))
    return merger.counts


def _merge_writes(merger: Merger, opened: _Source) -> Iterator[Write | None]:
    runs: dict[int, Run] = defaultdict(dict)
    for origin, run in opened.runs().items():
        runs[origin] = sync_record.shareable_run(checks.run(run))
        merger.forget(origin, map(checks.seq_range, run.get('forgotten', ())))
        merger.merge_run(origin, runs[origin])
    for item in opened.episodes():
        try:
            item.record = checks.record(item.record)
        except InvalidInputError:
            merger.counts['unfit'] += 1
        else:
            yield merger.merge(item, runs)


def _commit(engine: Engine, writes: Iterator[Write | None]) -> None:
    """Commit writes as they come, and raise at the first that does not fit the store."""
    recorder = engine.recorder()
    waiting: deque[Write] = deque()
    for write in filter(None, writes):
        waiting.append(write)
        recorder.keep_up()
        while waiting and waiting[0].done:
            if error := waiting.popleft().error:
                raise error
    recorder.committer.commit(waiting)


class Restorer:
    """Restores an export into an empty store.

    Every step is idempotent. The store holds the export's id until the restore is complete, so an
    interrupted one can resume.
    """

    def __init__(self, engine: Engine, export: ExportSource) -> None:
        self.counts: Counter[str] = Counter()
        self._archive, self._recorder = engine.archive(), engine.recorder()
        self._export = export

    def can_restore(self) -> bool:
        """Tell whether the store has no episodes, or an unfinished restore of this export."""
        begun = self._archive.store.get(Table.META, _UNFINISHED) == values.pack(self._export.id)
        return begun or not self._archive.views.columns.count

    def run(self) -> Iterator[Write | None]:
        """Yield each write as it is queued."""
        archive, export, runs = self._archive, self._export, self._archive.runs
        yield self._queue(Write([(Table.META, _UNFINISHED, values.pack(export.id))]))
        self._recorder.writer.save_run()
        exported = export.runs()
        for origin, run in exported.items():
            with archive.lock:
                kept = {name: v for name, v in run.items() if name not in _REBUILT_RUN_FIELDS}
                runs.records[origin] = kept | runs.records.get(origin, {})
                if run.get('corrections'):
                    runs.records[origin]['change'] = runs.next_change(own=True)
                for first, last, *_ in run.get('forgotten', ()):
                    runs.mark_forgotten(origin, first, last, own=True)
                write = self._queue(Write([runs.put(origin)]))
            yield write
        yield from map(self._episode, export.episodes())
        # After the episodes, because these ranges may also cover some that the export holds.
        for origin, run in exported.items():
            with archive.lock:
                for first, last, *_ in run.get('evicted', ()):
                    runs.mark_evicted(origin, first, last)
                write = self._queue(Write([runs.put(origin)]))
            yield write
        yield from (self._figure(key, value) for key, value in export.figures())
        uses = ([u.id.number, u.recalls, *u.newest, *u[3:]] for u in export.uses())
        yield from self._log('summaries', uses)
        bonds = ([a.source.number, a.target.number, *a[2:]] for a in export.associations())
        yield from self._log('bonds', bonds)
        self._recorder.committer.commit()
        yield self._finish()

    def _episode(self, item: SyncRecord) -> Write | None:
        archive, record = self._archive, item.record
        identity = records.id_of(record)
        record.pop('blobs', None)
        record.pop('has_motion', None)
        draft = draft_of(record, item.attachments)
        for space, (of, vector) in item.vectors.items():
            draft.vectors[space], draft.made_of[space] = vector, of
        with archive.lock:
            if archive.views.columns.find('number', identity.number) is not None:
                self.counts['known'] += 1
            elif archive.runs.is_gone(identity):
                self.counts['gone'] += 1
            else:
                try:
                    write = self._recorder.writer.take(record, draft, set(), counted=True)
                except LimitError as error:
                    raise LimitError(f'episode {identity}: {error}') from None
                self.counts['new'] += 1
                return write
        return None

    def _figure(self, key: list[Any], value: Any) -> Write:
        with self._archive.lock:
            if key[0] == tallies.NAME:  # A node may have raised the count since an earlier try.
                value = max(value, self._archive.figures.tallies.counts[tallies.Tally(*key[1:])])
            return self._queue(Write([(Table.FIGURES, values.pack(key), values.pack(value))]))

    def _log(self, name: str, rows: Iterator[list[Any]]) -> Iterator[Write]:
        while some := list(islice(rows, _ROWS_PER_WRITE)):
            with self._archive.lock:
                write = self._queue(self._archive.use_log.append({name: some}))
            yield write

    def _finish(self) -> Write:
        ours, theirs = self._archive.evicted, self._export.evicted
        with self._archive.lock:
            times = [one['until'] for one in (ours, theirs) if one['until'] is not None]
            ours.update(count=ours['count'] + theirs['count'], until=max(times, default=None))
            puts = [(Table.META, EVICTED, values.pack(ours))]
            return self._queue(Write(puts, [(Table.META, _UNFINISHED)]))

    def _queue(self, write: Write) -> Write:
        self._archive.store.queue.push(write)
        return write
