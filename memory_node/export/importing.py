"""Import: restores an export into an empty store, or merges an export or another store."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from memory_node.config import Config
from memory_node.derived.evictions import Evictions
from memory_node.engine import Engine, Receipt, RecordReader, Run
from memory_node.errors import InvalidInputError, LimitError, StoreError
from memory_node.export.format import EPISODES, HEADER, ExportSource
from memory_node.export.writing import StoreSource
from memory_node.fleet import checks, sync_record
from memory_node.fleet.merger import Merger, draft_of
from memory_node.fleet.sync_record import SyncRecord
from memory_node.memory import Memory, engine_of
from memory_node.storage import record as records
from memory_node.storage.folder import DATA, SecondWriterError

_Source = ExportSource | StoreSource
_UNFINISHED = 'restoring'
_ROWS_PER_WRITE = 1000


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
    return StoreSource(stack.enter_context(RecordReader.open(source)))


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
    held = engine.reader.records.is_simulated()
    simulated = opened.simulated if held is None else held
    merger = Merger(engine, simulated=simulated or engine.config.use_sim_time)
    if not merger.accepts_clock(opened.simulated):
        theirs, ours = ('simulated', 'real') if opened.simulated else ('real', 'simulated')
        raise InvalidInputError(
            f'the source uses {theirs} time and the store uses {ours} time; '
            'to mix them, set sync_mix_simulated=true'
        )
    _commit(engine, _merge_writes(merger, opened))
    return merger.counts


def _merge_writes(merger: Merger, opened: _Source) -> Iterator[Receipt | None]:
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


def _commit(engine: Engine, writes: Iterator[Receipt | None]) -> None:
    """Commit writes as they come, and raise at the first that does not fit the store."""
    waiting: deque[Receipt] = deque()
    for write in filter(None, writes):
        waiting.append(write)
        engine.writer.keep_up()
        while waiting and waiting[0].done:
            if error := waiting.popleft().error:
                raise error
    engine.writer.commit(waiting)


class Restorer:
    """Restores an export into an empty store.

    Every step is idempotent. The store holds the export's id until the restore is complete, so an
    interrupted one can resume.
    """

    def __init__(self, engine: Engine, export: ExportSource) -> None:
        self.counts: Counter[str] = Counter()
        self._stored, self._writer = engine.reader.records, engine.writer
        self._export = export

    def can_restore(self) -> bool:
        """Tell whether the store has no episodes, or an unfinished restore of this export."""
        return self._stored.saved(_UNFINISHED) == self._export.id or not self._stored.rows()

    def run(self) -> Iterator[Receipt | None]:
        """Yield each write as it is queued."""
        export, target = self._export, self._writer.records
        yield target.save([(_UNFINISHED, export.id)])
        target.begin()
        runs = export.runs()
        yield from (target.restore_run(origin, run) for origin, run in runs.items())
        yield from map(self._episode, export.episodes())
        # After the episodes, because these ranges may also cover some that the export holds.
        yield from (target.restore_evicted(origin, run) for origin, run in runs.items())
        evictions = None
        for key, value in export.figures():
            evictions = value if key == [Evictions.name] else evictions
            yield target.restore_view_value(key, value)
        if unlisted := Evictions.unlisted(evictions, export.evicted['until']):
            yield target.restore_view_value([Evictions.name], unlisted)
        uses = ([u.id.number, u.recalls, *u.newest, *u[3:]] for u in export.uses())
        bonds = ([a.source.number, a.target.number, *a[2:]] for a in export.associations())
        for name, rows in (('summaries', uses), ('bonds', bonds)):
            while some := list(islice(rows, _ROWS_PER_WRITE)):
                yield target.restore_uses(name, some)
        self._writer.commit()
        yield target.save([(_UNFINISHED, None)], export.evicted)

    def _episode(self, item: SyncRecord) -> Receipt | None:
        record, identity = item.record, records.id_of(item.record)
        if self._stored.is_taken(identity) or self._stored.is_gone(identity):
            self.counts['known' if self._stored.is_taken(identity) else 'gone'] += 1
            return None
        record.pop('blobs', None)
        record.pop('has_motion', None)
        draft = draft_of(record, item.attachments)
        for space, (of, vector) in item.vectors.items():
            draft.vectors[space], draft.made_of[space] = vector, of
        try:
            write = self._writer.records.put(record, draft, set(), restored=True)
        except LimitError as error:
            raise LimitError(f'episode {identity}: {error}') from None
        self.counts['new'] += 1
        return write
