"""Merges other robots' records into this store. The result does not depend on their order."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from memory_node import signals
from memory_node.draft import Draft
from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError
from memory_node.fleet import pacing, sync_record
from memory_node.fleet.sync_record import Run, SyncFilter, SyncRecord
from memory_node.images import IMAGE
from memory_node.index.views import passage
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write

_DERIVED_FIELDS = ('tags', 'drive', 'own_vector')


class Merger:
    """Stores records that have passed `checks`. It locks the store for one episode at a time.

    `counts` has the outcomes: 'new', 'updated', 'known', 'forgotten', or why a record was left
    out: 'gone', 'filtered', 'other_clock', 'same_conclusion' or 'unfit'.
    """

    def __init__(self, engine: Engine, *, simulated: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.filter = SyncFilter.of(engine.config)
        self._config = engine.config
        self._simulated = simulated
        self._archive = engine.archive()
        self._recorder = engine.recorder()

    def accepts_clock(self, simulated: bool) -> bool:
        """Tell whether episodes stamped in simulated time, or in real time, may be merged."""
        return simulated == self._simulated or self._config.sync_mix_simulated

    def merge(self, item: SyncRecord, runs: Mapping[int, Run]) -> Write | None:
        """Store an episode, or its changes. `runs` must hold every run that wrote to it."""
        theirs = sync_record.shareable(item.record)
        with self._archive.lock:
            found = sync_record.find(self._archive, records.id_of(theirs))
            if reason := self._rejection(theirs, runs, is_new=found is None):
                self.counts[reason] += 1
                return None
        for origin in sync_record.origins(theirs):
            self._update_clock(origin, runs[origin])
        try:
            with self._archive.lock:
                write = self._store(theirs, item)
        except InvalidInputError:  # Too large for this store
            self.counts['unfit'] += 1
            return None
        self._recorder.keep_up()
        return write

    def attach(self, identity: Id, name: str, listing: list[object], data: bytes) -> None:
        """Store the data of an attachment, if its episode still lists it."""
        with self._archive.lock:
            _, record = sync_record.find(self._archive, identity) or (0, None)
            if record and records.listed(record).get(name) == listing:
                self._recorder.writer.take(record, draft_of(record, {name: data}), set())
        self._recorder.keep_up()

    def merge_run(self, origin: int, clock: Run) -> None:
        """Apply a run's clock corrections, if this store has ever held one of its episodes."""
        if 'simulated' in self._archive.runs.records.get(origin, ()):
            self._update_clock(origin, clock)

    def forget(self, origin: int, ranges: Iterable[tuple[int, int]]) -> None:
        """Delete ranges of a run's episodes that another robot forgot, and keep them out."""
        archive, columns, runs = self._archive, self._archive.views.columns, self._archive.runs
        if not self._config.allow_forget:
            return
        forgotten: list[str] = []
        changed = False
        for first, last in ranges:
            pacing.pause()
            with archive.lock:
                last = min(last, runs.seq) if origin == runs.origin else last
                if first <= last:
                    changed |= runs.mark_forgotten(origin, first, last, own=False)
                    seqs = columns['seq']
                    inside = (columns['number'] - seqs == origin) & (first <= seqs) & (seqs <= last)
                    forgotten += columns.ids(np.flatnonzero(inside & columns['alive']))
        if changed:
            with archive.lock:
                self._recorder.writer.save_run()
                archive.store.queue.push(Write([runs.put(origin)]))
        for episode_id in forgotten:
            pacing.pause()
            with archive.lock:
                if sync_record.find(archive, records.id_of({'id': episode_id})):
                    self._recorder.writer.forget(episode_id, own=False)
                    self.counts['forgotten'] += 1
            self._recorder.keep_up()

    def _update_clock(self, origin: int, clock: Run) -> None:
        """Store a run's clock fields, and re-index its episodes if its corrections changed."""
        archive, runs = self._archive, self._archive.runs
        with archive.lock:
            run = runs.records.setdefault(origin, {})
            newer = clock.get('revision', 0) > run.get('revision', 0) and origin != runs.origin
            if 'simulated' in run and not newer:
                return
            run.setdefault('simulated', clock.get('simulated', False))
            slots = []
            if newer:
                corrections = clock.get('corrections', [])
                slots = self._affected_slots(origin, [*run.get('corrections', ()), *corrections])
                run.update(corrections=corrections, revision=clock['revision'])
                run['change'] = runs.next_change(own=False)
                self._recorder.writer.save_run()
            archive.store.queue.push(Write([runs.put(origin)]))
        for slot in slots:
            pacing.pause()
            with archive.lock:
                if record := sync_record.read(archive, slot):
                    archive.index(slot, record)

    def _rejection(self, theirs: Record, runs: Mapping[int, Run], *, is_new: bool) -> str:
        """Return why a record is left out, as a key of `counts`, or '' to merge it."""
        archive, identity = self._archive, records.id_of(theirs)
        if not self.filter.accepts(theirs):
            return 'filtered'
        if not self.accepts_clock(runs[identity.origin].get('simulated', False)):
            return 'other_clock'
        if not is_new:
            return ''
        if archive.runs.is_gone(identity):
            return 'gone'
        taken = archive.views.columns.find('number', identity.number) is not None
        if taken or identity.origin == archive.runs.origin:  # This run never made that id.
            return 'unfit'
        if key := theirs.get('key'):
            if archive.figures.is_undone(key):
                return 'gone'
            if self._recorder.writer.id_for(key):
                return 'same_conclusion'
        return ''

    def _store(self, theirs: Record, item: SyncRecord) -> Write | None:
        archive, identity = self._archive, records.id_of(theirs)
        slot, ours = sync_record.find(archive, identity) or (-1, None)
        if ours is None:
            if archive.runs.is_gone(identity):  # Forgotten or evicted since it was last checked
                return None
            merged = theirs | ({} if archive.runs.is_local(identity.origin) else {'peer': True})
        else:
            # An operator approved this exact wording, so no peer may change it.
            merged = ours if sync_record.is_approved(ours) else _join(ours, theirs)
        # Data that was derived from an input which the merge changed is out of date.
        stale_ours = set() if ours is None else self._differences(ours, merged)
        stale_theirs = set() if ours is None else self._differences(theirs, merged)
        if signals.WINDOW in stale_ours:
            merged.pop('has_motion', None)
        lacking = (
            set() if merged.get('shed') else {*records.absent(merged), *stale_ours} - stale_theirs
        )
        draft = draft_of(merged, {n: d for n, d in item.attachments.items() if n in lacking})
        for space, (of, vector) in item.vectors.items():
            source = of or _caller_vector(space)
            lacks = (
                ours is None
                or source in stale_ours
                or not sync_record.has_vector(archive, slot, space)
            )
            if lacks and source not in stale_theirs and self._dimension_fits(space, len(vector)):
                draft.vectors[space], draft.made_of[space] = vector, of
        if merged == ours and not (draft.attachments or draft.vectors):
            self.counts['known'] += 1
            return None
        write = self._recorder.writer.take(merged, draft, stale_ours)
        self.counts['new' if ours is None else 'updated'] += 1
        return write

    def _differences(self, one: Record, other: Record) -> set[str]:
        """Return the embedding inputs that differ: the text, attachments and callers' vectors."""
        texts = {passage(records.to_episode(r, self._archive.runs)) for r in (one, other)}
        found = {'text'} if len(texts) > 1 else set()
        for name, source in (('attachments', str), ('embeddings', _caller_vector)):
            a, b = records.listed(one, name), records.listed(other, name)
            found |= {source(key) for key in a.keys() | b.keys() if a.get(key) != b.get(key)}
        return found

    def _dimension_fits(self, space: str, dimension: int) -> bool:
        encoders = self._recorder.encoders
        if any(
            m and m.space == space and m.dimension != dimension
            for m in (encoders.text, encoders.image)
        ):
            return False
        try:
            self._archive.spaces.check(space, dimension)
        except InvalidInputError:
            return False
        return True

    def _affected_slots(self, origin: int, corrections: list[list[float]]) -> list[int]:
        """Return the slots whose stamps a run's corrections may affect, also by an amendment."""
        columns = self._archive.views.columns
        affected = columns['number'] - columns['seq'] == origin
        for low, high, offset, _ in corrections[-8:]:
            for shift in (0, offset):
                affected |= (columns['last_seen'] >= low + shift) & (
                    columns['stamp'] <= high + shift
                )
        slots: list[int] = np.flatnonzero(affected & columns['alive']).tolist()
        return slots


def draft_of(record: Record, attachments: Mapping[str, bytes]) -> Draft:
    """Return a draft with the data of some of a record's attachments."""
    listed = records.listed(record)
    draft = Draft({}, {name: (data, listed[name][0]) for name, data in attachments.items()})
    draft.has_motion = signals.WINDOW in attachments and signals.has_motion(
        attachments[signals.WINDOW]
    )
    return draft


def _join(ours: Record, theirs: Record) -> Record:
    """Join two copies of a record. For a conclusion, the later revision's fields win."""
    merged = dict(ours)
    if sync_record.is_conclusion(ours) and theirs.get('revision', []) > ours.get('revision', []):
        kept = (*sync_record.LOCAL_FIELDS, *_DERIVED_FIELDS, 'amendments', 'key')
        merged = {name: value for name, value in theirs.items() if name not in kept}
        merged |= {name: ours[name] for name in kept if name in ours}
    records.join(merged, theirs.get('amendments', []))
    image = records.listed(merged).get(IMAGE)
    if image != records.listed(ours).get(IMAGE):
        merged.pop('tags', None)
        if image and not merged.get('blobs'):
            merged.pop('shed', None)
    if theirs.get('tags') and image == records.listed(theirs).get(IMAGE):
        merged.setdefault('tags', theirs['tags'])
    for name in ('drive', 'own_vector'):
        if theirs.get(name, 0) > merged.get(name, 0):
            merged[name] = theirs[name]
    return merged


def _caller_vector(space: str) -> str:
    """Return a name for a caller's vector that no attachment can have."""
    return f'\0{space}'
