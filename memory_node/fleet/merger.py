"""Merges other robots' records into this store. The result does not depend on their order."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain

from memory_node import signals
from memory_node.derived.retractions import Retractions
from memory_node.draft import Draft
from memory_node.engine import Engine, Receipt, Run
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT, passage
from memory_node.errors import InvalidInputError
from memory_node.fleet import pacing, sync_record
from memory_node.fleet.sync_record import TRACKER_FIELDS, SyncFilter, SyncRecord
from memory_node.images import IMAGE
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id

_DERIVED_FIELDS = ('tags', 'drive', 'own_vector')


class Merger:
    """Stores records that have passed `checks`. It holds a snapshot for one episode at a time.

    `counts` has the outcomes: 'new', 'updated', 'known', 'forgotten', or why a record was left
    out: 'gone', 'filtered', 'other_clock', 'same_conclusion' or 'unfit'.
    """

    def __init__(self, engine: Engine, *, simulated: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.filter = SyncFilter.of(engine.config)
        self._config = engine.config
        self._simulated = simulated
        self._encoders = engine.encoders
        self._reader, self._stored = engine.reader, engine.reader.records
        self._writer = engine.writer

    def accepts_clock(self, simulated: bool) -> bool:
        """Tell whether episodes stamped in simulated time, or in real time, may be merged."""
        return simulated == self._simulated or self._config.sync_mix_simulated

    def merge(self, item: SyncRecord, runs: Mapping[int, Run]) -> Receipt | None:
        """Store an episode, or its changes. `runs` must hold every run that wrote to it."""
        if not self.filter.accepts(item.record):
            self.counts['filtered'] += 1
            return None
        theirs = sync_record.shareable(item.record)
        with self._reader.snapshot():
            found = self._stored.find(records.id_of(theirs))
            if reason := self._rejection(theirs, runs, is_new=found is None):
                self.counts[reason] += 1
                return None
        for origin in sync_record.origins(theirs):
            self._update_clock(origin, runs[origin])
        try:
            with self._reader.snapshot():
                write = self._store(theirs, item)
        except InvalidInputError:  # Too large for this store
            self.counts['unfit'] += 1
            return None
        self._writer.keep_up()
        return write

    def attach(self, identity: Id, name: str, listing: list[object], data: bytes) -> None:
        """Store the data of an attachment, if its episode still lists it."""
        with self._reader.snapshot():
            _, record = self._stored.find(identity) or (0, None)
            if record and records.listed(record).get(name) == listing:
                self._writer.images.screen(record, draft := draft_of(record, {name: data}))
                self._writer.records.put(record, draft, set())
        self._writer.keep_up()

    def merge_run(self, origin: int, clock: Run) -> None:
        """Apply a run's corrections, if this store has ever held one of its episodes."""
        if 'simulated' in self._stored.run(origin):
            self._update_clock(origin, clock)

    def forget(self, origin: int, ranges: Iterable[tuple[int, int]]) -> None:
        """Delete ranges of a run's episodes that another robot forgot, and keep them out."""
        for first, last in ranges if self._config.allow_forget else ():
            pacing.pause()
            for row in self._writer.records.mark_forgotten(origin, first, last):
                pacing.pause()
                self.counts['forgotten'] += self._writer.records.forget(row)
                self._writer.keep_up()

    def _update_clock(self, origin: int, clock: Run) -> None:
        """Store a run's shared fields, and re-index its episodes if its corrections changed."""
        stored = self._writer.records
        for row in chain(stored.set_clock(origin, clock), stored.set_poses(origin, clock)):
            pacing.pause()
            stored.reindex(row)

    def _rejection(self, theirs: Record, runs: Mapping[int, Run], *, is_new: bool) -> str:
        """Return why a record is left out, as a key of `counts`, or '' to merge it."""
        stored, identity = self._stored, records.id_of(theirs)
        if not self.accepts_clock(runs[identity.origin].get('simulated', False)):
            return 'other_clock'
        if not is_new:
            return ''
        if stored.is_gone(identity):
            return 'gone'
        # This run never made that id.
        if stored.is_taken(identity) or identity.origin == stored.origin:
            return 'unfit'
        if key := theirs.get('key'):
            with self._reader.snapshot() as snapshot:
                if key in snapshot.view(Retractions):
                    return 'gone'
            if self._writer.id_for(key, ns=DEFAULT_NAMESPACE):
                return 'same_conclusion'
        return ''

    def _store(self, theirs: Record, item: SyncRecord) -> Receipt | None:
        stored, identity = self._stored, records.id_of(theirs)
        row, ours = stored.find(identity) or (None, None)
        if ours is None:
            if stored.is_gone(identity):  # Forgotten or evicted since it was last checked
                return None
            tracking = {name: item.record[name] for name in TRACKER_FIELDS if name in item.record}
            is_own = stored.run(identity.origin).get('local')
            merged = theirs | (tracking if is_own else {'peer': True})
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
        self._writer.images.screen(merged, draft)
        for space, (of, vector) in item.vectors.items():
            source = of or _caller_vector(space)
            lacks = row is None or source in stale_ours or not stored.has_vector(row, space)
            if lacks and source not in stale_theirs and self._dimension_fits(space, len(vector)):
                draft.vectors[space], draft.made_of[space] = vector, of
        if merged == ours and not (draft.attachments or draft.vectors):
            self.counts['known'] += 1
            return None
        write = self._writer.records.put(merged, draft, stale_ours)
        self.counts['new' if ours is None else 'updated'] += 1
        return write

    def _differences(self, one: Record, other: Record) -> set[str]:
        """Return the embedding inputs that differ: text, object, attachments, callers' vectors."""
        texts = {passage(self._stored.to_episode(r)) for r in (one, other)}
        found = {'text'} if len(texts) > 1 else set()
        if sync_record.is_object(one) and one.get('revision') != other.get('revision'):
            found.add(OBJECT)
        for name, source in (('attachments', str), ('embeddings', _caller_vector)):
            a, b = records.listed(one, name), records.listed(other, name)
            found |= {source(key) for key in a.keys() | b.keys() if a.get(key) != b.get(key)}
        return found

    def _dimension_fits(self, space: str, dimension: int) -> bool:
        clashes = self._encoders.dimensions().get(space, dimension) != dimension
        return not clashes and self._stored.fits_space(space, dimension)


def draft_of(record: Record, attachments: Mapping[str, bytes]) -> Draft:
    """Return a draft with the data of some of a record's attachments."""
    listed = records.listed(record)
    draft = Draft({}, {name: (data, listed[name][0]) for name, data in attachments.items()})
    draft.has_motion = signals.WINDOW in attachments and signals.has_motion(
        attachments[signals.WINDOW]
    )
    return draft


def _join(ours: Record, theirs: Record) -> Record:
    """Join two copies of a record. If it can be revised, the later revision's fields win."""
    merged = dict(ours)
    if sync_record.is_revisable(ours) and theirs.get('revision', []) > ours.get('revision', []):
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
