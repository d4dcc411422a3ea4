"""Making an empty store into the one that an export was made of. Each step is safe to repeat."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from memory_node.engine.archive import EVICTED
from memory_node.engine.engine import Engine
from memory_node.errors import LimitError
from memory_node.export.reading import Export
from memory_node.fleet.intake import draft_of
from memory_node.fleet.parcel import Parcel
from memory_node.knowledge import tallies
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.write_queue import Write

_UNFINISHED = values.pack('restoring')
_ROWS_AT_ONCE = 1000
_SET_APART = ('forgotten', 'evicted', 'ordinal', 'change')


class Restoring:
    """The store holds the export's id until it is whole, so that a second try goes on with it."""

    def __init__(self, core: Engine, export: Export) -> None:
        self.counts: Counter[str] = Counter()
        self._archive, self._recorder = core.archive(), core.recorder()
        self._export = export

    def is_due(self) -> bool:
        """Tell whether the store has no episodes, or has only begun on this export."""
        begun = self._archive.store.get(Table.META, _UNFINISHED) == values.pack(self._export.id)
        return begun or not self._archive.views.columns.count

    def run(self) -> Iterator[Write | None]:
        """Yield each write as it is queued."""
        archive, export, runs = self._archive, self._export, self._archive.runs
        yield self._queue(Write([(Table.META, _UNFINISHED, values.pack(export.id))]))
        self._recorder.writer.save_run()
        told = export.runs()
        for origin, run in told.items():
            with archive.lock:
                plain = {name: value for name, value in run.items() if name not in _SET_APART}
                runs.records[origin] = plain | runs.records.get(origin, {})
                if run.get('corrections'):
                    runs.records[origin]['change'] = runs.next_change(own=True)
                for first, last, *_ in run.get('forgotten', ()):
                    runs.mark_forgotten(origin, first, last, own=True)
                write = self._queue(Write([runs.put(origin)]))
            yield write
        yield from map(self._episode, export.episodes())
        # Only now, since these ranges also cover episodes that the export holds.
        for origin, run in told.items():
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

    def _episode(self, parcel: Parcel) -> Write | None:
        archive, record = self._archive, parcel.record
        identity = records.id_of(record)
        record.pop('blobs', None)
        record.pop('has_motion', None)
        draft = draft_of(record, parcel.attachments)
        for space, (of, vector) in parcel.vectors.items():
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
            if key[0] == tallies.NAME:  # A node may have counted on since a first try.
                value = max(value, self._archive.figures.tallies.counts[tallies.Tally(*key[1:])])
            return self._queue(Write([(Table.FIGURES, values.pack(key), values.pack(value))]))

    def _log(self, name: str, rows: Iterator[list[Any]]) -> Iterator[Write]:
        while some := list(islice(rows, _ROWS_AT_ONCE)):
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
