"""Merging what other robots recorded into this one's store. Any order gives the same result."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from memory_node import signals
from memory_node.draft import Draft
from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError
from memory_node.fleet import pacing
from memory_node.fleet import parcel as parcels
from memory_node.fleet.parcel import Parcel, Run
from memory_node.fleet.terms import Terms
from memory_node.images import IMAGE
from memory_node.index.views import passage
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.storage.write_queue import Write

_DERIVED = ('tags', 'drive', 'own_vector')


class Intake:
    """Takes in what has been vetted. It holds the archive's lock for one episode at a time.

    `counts` says what became of each: 'new', 'updated', 'known', 'forgotten', or why it was left
    out: 'gone', 'filtered', 'other_clock', 'same_conclusion' or 'unfit'.
    """

    def __init__(self, core: Engine, *, simulated: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.terms = Terms.of(core.config)
        self._config = core.config
        self._simulated = simulated
        self._archive = core.archive()
        self._recorder = core.recorder()

    def suits(self, simulated: bool) -> bool:
        """Tell whether what was timed by a simulator, or by a real clock, may come in."""
        return simulated == self._simulated or self._config.sync_mix_simulated

    def take(self, parcel: Parcel, runs: Mapping[int, Run]) -> Write | None:
        """Store an episode, or what is new of it. `runs` has those that wrote it."""
        theirs = parcels.shared(parcel.record)
        with self._archive.lock:
            found = parcels.held(self._archive, records.id_of(theirs))
            if reason := self._objection(theirs, runs, is_new=found is None):
                self.counts[reason] += 1
                return None
        for origin in parcels.origins(theirs):
            self._learn(origin, runs[origin])
        try:
            with self._archive.lock:
                write = self._store(theirs, parcel)
        except InvalidInputError:  # Too large for this store
            self.counts['unfit'] += 1
            return None
        self._recorder.keep_up()
        return write

    def attach(self, identity: Id, name: str, listing: list[object], data: bytes) -> None:
        """Store the data of an attachment, if its episode still lists it."""
        with self._archive.lock:
            _, record = parcels.held(self._archive, identity) or (0, None)
            if record and records.listed(record).get(name) == listing:
                self._recorder.writer.take(record, draft_of(record, {name: data}), set())
        self._recorder.keep_up()

    def correct(self, origin: int, told: Run) -> None:
        """Take in the clock corrections of a run, if this store has had any of its episodes."""
        if 'simulated' in self._archive.runs.records.get(origin, ()):
            self._learn(origin, told)

    def forget(self, origin: int, spans: Iterable[tuple[int, int]]) -> None:
        """Delete the episodes of a run that another robot forgot, and keep them out."""
        archive, columns, runs = self._archive, self._archive.views.columns, self._archive.runs
        if not self._config.allow_forget:
            return
        doomed: list[str] = []
        news = False
        for first, last in spans:
            pacing.pause()
            with archive.lock:
                last = min(last, runs.seq) if origin == runs.origin else last
                if first <= last:
                    news |= runs.mark_forgotten(origin, first, last, own=False)
                    seqs = columns['seq']
                    inside = (columns['number'] - seqs == origin) & (first <= seqs) & (seqs <= last)
                    doomed += columns.ids(np.flatnonzero(inside & columns['alive']))
        if news:
            with archive.lock:
                self._recorder.writer.save_run()
                archive.store.queue.push(Write([runs.put(origin)]))
        for episode_id in doomed:
            pacing.pause()
            with archive.lock:
                if parcels.held(archive, records.id_of({'id': episode_id})):
                    self._recorder.writer.forget(episode_id, own=False)
                    self.counts['forgotten'] += 1
            self._recorder.keep_up()

    def _learn(self, origin: int, told: Run) -> None:
        """Take in what a run's clock was, and read its stamps anew if that has changed."""
        archive, runs = self._archive, self._archive.runs
        with archive.lock:
            run = runs.records.setdefault(origin, {})
            newer = told.get('revision', 0) > run.get('revision', 0) and origin != runs.origin
            if 'simulated' in run and not newer:
                return
            run.setdefault('simulated', told.get('simulated', False))
            slots = []
            if newer:
                corrections = told.get('corrections', [])
                slots = self._timed_by(origin, [*run.get('corrections', ()), *corrections])
                run.update(corrections=corrections, revision=told['revision'])
                run['change'] = runs.next_change(own=False)
                self._recorder.writer.save_run()
            archive.store.queue.push(Write([runs.put(origin)]))
        for slot in slots:
            pacing.pause()
            with archive.lock:
                if record := parcels.readable(archive, slot):
                    archive.index(slot, record)

    def _objection(self, theirs: Record, runs: Mapping[int, Run], *, is_new: bool) -> str:
        archive, identity = self._archive, records.id_of(theirs)
        if not self.terms.admit(theirs):
            return 'filtered'
        if not self.suits(runs[identity.origin].get('simulated', False)):
            return 'other_clock'
        if not is_new:
            return ''
        if archive.runs.is_gone(identity):
            return 'gone'
        taken = archive.views.columns.find('number', identity.number) is not None
        if taken or identity.origin == archive.runs.origin:  # This run knows all that it made.
            return 'unfit'
        if key := theirs.get('key'):
            if archive.figures.is_undone(key):
                return 'gone'
            if self._recorder.writer.id_for(key):
                return 'same_conclusion'
        return ''

    def _store(self, theirs: Record, parcel: Parcel) -> Write | None:
        archive, identity = self._archive, records.id_of(theirs)
        slot, ours = parcels.held(archive, identity) or (-1, None)
        if ours is None:
            if archive.runs.is_gone(identity):  # Since `_objection`
                return None
            merged = theirs | ({} if archive.runs.is_local(identity.origin) else {'peer': True})
        else:
            # What an operator approved is what they saw, so no peer may reword it.
            merged = ours if parcels.is_approved(ours) else _merged(ours, theirs)
        stale = set() if ours is None else self._differences(ours, merged)
        unlike = self._differences(theirs, merged) if ours is not None else set()
        if signals.WINDOW in stale:
            merged.pop('has_motion', None)
        lacking = set() if merged.get('shed') else {*records.absent(merged), *stale} - unlike
        draft = draft_of(merged, {n: d for n, d in parcel.attachments.items() if n in lacking})
        for space, (of, vector) in parcel.vectors.items():
            mark = of or _own(space)
            lacks = ours is None or mark in stale or not parcels.has_vector(archive, slot, space)
            if lacks and mark not in unlike and self._fits(space, len(vector)):
                draft.vectors[space], draft.made_of[space] = vector, of
        if merged == ours and not (draft.attachments or draft.vectors):
            self.counts['known'] += 1
            return None
        write = self._recorder.writer.take(merged, draft, stale)
        self.counts['new' if ours is None else 'updated'] += 1
        return write

    def _differences(self, one: Record, other: Record) -> set[str]:
        """Return what two copies differ in, of their text, attachments and callers' vectors."""
        texts = {passage(records.to_episode(r, self._archive.runs)) for r in (one, other)}
        found = {'text'} if len(texts) > 1 else set()
        for name, mark in (('attachments', str), ('embeddings', _own)):
            a, b = records.listed(one, name), records.listed(other, name)
            found |= {mark(key) for key in a.keys() | b.keys() if a.get(key) != b.get(key)}
        return found

    def _fits(self, space: str, dimension: int) -> bool:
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

    def _timed_by(self, origin: int, corrections: list[list[float]]) -> list[int]:
        """Return the slots of a run's episodes, and of those whose times it may have amended."""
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
    """Return the draft that stores the data of attachments which a record lists."""
    listed = records.listed(record)
    draft = Draft({}, {name: (data, listed[name][0]) for name, data in attachments.items()})
    draft.has_motion = signals.WINDOW in attachments and signals.has_motion(
        attachments[signals.WINDOW]
    )
    return draft


def _merged(ours: Record, theirs: Record) -> Record:
    """Join two copies of a record. Of a conclusion's fields, the later restatement wins."""
    merged = dict(ours)
    if parcels.is_conclusion(ours) and theirs.get('revision', []) > ours.get('revision', []):
        kept = (*parcels.LOCAL, *_DERIVED, 'amendments', 'key')
        merged = {name: value for name, value in theirs.items() if name not in kept}
        merged |= {name: ours[name] for name in kept if name in ours}
    records.join(merged, theirs.get('amendments', []))
    picture = records.listed(merged).get(IMAGE)
    if picture != records.listed(ours).get(IMAGE):
        merged.pop('tags', None)
        if picture and not merged.get('blobs'):
            merged.pop('shed', None)
    if theirs.get('tags') and picture == records.listed(theirs).get(IMAGE):
        merged.setdefault('tags', theirs['tags'])
    for name in ('drive', 'own_vector'):
        if theirs.get(name, 0) > merged.get(name, 0):
            merged[name] = theirs[name]
    return merged


def _own(space: str) -> str:
    """Name a caller's vector so that it cannot be taken for an attachment."""
    return f'\0{space}'
