"""The `Snapshot` of a store on this computer, answered from its indexes."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from memory_node.arrays import Mask, Slots, best
from memory_node.config import Config
from memory_node.engine import searching
from memory_node.engine.catalog import Catalog
from memory_node.engine.clock import Timeline
from memory_node.engine.slot_rows import SlotRows
from memory_node.engine.views import ViewSet
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT, Episode, is_simulated
from memory_node.geometry import Pose, is_odometry, is_run, on_map
from memory_node.images import REGIONS
from memory_node.index import filtering, strength
from memory_node.index.columns import TRAIT_COLUMNS
from memory_node.index.index import Index, IndexAt
from memory_node.prepared_query import PreparedQuery
from memory_node.query import EVERYTHING, Filters, Query, Trait
from memory_node.reader import GroupField, Matches, Row, RowOrder, Rows, not_found
from memory_node.results import Hit
from memory_node.storage import record as records
from memory_node.storage.runs import Id
from memory_node.text import phrases
from memory_node.validation import Vector

_View = TypeVar('_View')
_CROWDED = 30_000  # Among so many, neighbours lie closer together than int8 can tell.
_MAX_REREAD = 100
_INDEXING_COST = 2500  # Of one episode, against a word's look-up in each that is stored


@dataclass
class RunState:
    """What lasts while a memory is open, though its catalog may be reloaded.

    Attributes:
        odometry_runs: By frame, the run that the robot is in. `odom` starts anew with each.
    """

    config: Config
    timeline: Timeline
    odometry_runs: dict[str, str] = field(default_factory=dict)
    closed: bool = False


class LocalSnapshot:
    """One object serves every query: entering it takes the lock and reads the clock."""

    robots: tuple[str, ...] = ()
    named_robots: tuple[str, ...] | None = None

    def __init__(self, catalog: Catalog, run: RunState) -> None:
        self.catalog, self.run = catalog, run
        self.now, self.origin, self.places = 0.0, catalog.runs.origin, catalog.index.places
        self._index, self._columns = catalog.index, catalog.index.columns
        self._depth = self._holder = 0
        self._excerpt: tuple[Sequence[int], int, Index | None] | None = None
        self.views = ViewSet(catalog, self)

    def __enter__(self) -> 'LocalSnapshot':
        self.catalog.lock.acquire()
        self._depth += 1
        if self._depth == 1:
            self._holder = threading.get_ident()
            try:
                self.now = self.run.timeline.now()
            except BaseException:  # The clock is the caller's.
                self.__exit__()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        self.catalog.lock.release()

    def is_held(self) -> bool:
        """Tell whether this thread is inside it."""
        return bool(self._depth) and self._holder == threading.get_ident()

    def follow(self) -> bool:
        """See `Catalog.follow`."""
        with self.catalog.lock:
            if followed := self.catalog.follow():
                self.origin, self.views = self.catalog.runs.origin, ViewSet(self.catalog, self)
            return followed

    def at(self) -> IndexAt:
        """Return what ranking and strength read."""
        return IndexAt(self._index, self.run.config, self.now)

    @property
    def config(self) -> Config:
        return self.run.config

    @property
    def revision(self) -> int:
        return self._index.revision

    @property
    def evicted_until(self) -> float | None:
        until: float | None = self.catalog.evicted['until']
        return until

    @property
    def is_clock_set(self) -> bool:
        return not self.run.timeline.guess

    def of_robot(self, name: str) -> 'LocalSnapshot':
        return self

    def view(self, of_class: type[_View]) -> _View:
        return cast(_View, self.views.by_class[of_class])

    def world(self) -> tuple[str, ...]:
        ns, known = self.run.config.ns, self._columns.namespaces
        if len(known) == 1 and ns in known:
            return ()
        same = [other for other in known if is_simulated(other) == is_simulated(ns)]
        return () if len(same) == len(known) else tuple(same or [ns or DEFAULT_NAMESPACE])

    def on_current_map(self, pose: Pose) -> Pose:
        if pose.map_id:
            return pose
        if not self._has_runs(pose.frame):
            return on_map(pose, self.config.map_id) if self.config.map_id else pose
        return on_map(pose, self.run.odometry_runs.get(pose.frame) or self._last_run(pose.frame))

    def stored_time(self, reading: float) -> float:
        runs = self.catalog.runs
        return (
            reading if self.is_clock_set else runs.corrected(Id(runs.origin, runs.seq + 1), reading)
        )

    def select(self, filters: Filters, order: RowOrder = 'any', limit: int | None = None) -> Rows:
        slots = self._passing(filters)
        if order != 'any':
            newest = order == 'newest'
            slots = filtering.in_order(
                self._columns, slots, filters.until, newest=newest, limit=limit
            )
        return SlotRows(self.catalog, slots[:limit])

    def count(self, filters: Filters) -> int:
        if filters is EVERYTHING:
            return self._columns.count - self._columns.tracked
        return len(self._passing(filters))

    def count_by(self, field: GroupField, filters: Filters) -> dict[str, int]:
        return self._columns.count_by(field, self._passing(filters))

    def find(self, episode_id: str) -> Row | None:
        slot = self.catalog.find(Id.parse(episode_id))
        return None if slot is None else self._columns.row(slot)

    def linked(self, row: Row) -> Rows:
        return SlotRows(self.catalog, np.array(self._index.linked(row.handle), np.intp))

    def neighbours(self, row: Row, filters: Filters, k: int) -> tuple[Rows, Rows]:
        before, after = filtering.neighbours(self._columns, row.handle, self._passing(filters), k)
        return SlotRows(self.catalog, before), SlotRows(self.catalog, after)

    def earlier_states(self, reports: Rows, filters: Filters) -> list[str]:
        rows = self.select(filters.where(has=('state',)), 'oldest')
        last: dict[tuple[str, ...], str] = {}
        earlier = {}
        fields = map(rows.field, ('handle', 'state', 'ns', 'subject'))
        for handle, state, *of in zip(*fields, strict=True):
            earlier[handle], last[tuple(of)] = last.get(tuple(of), ''), state
        return [earlier.get(handle, '') for handle in reports.field('handle')]

    def get(self, episode_id: str) -> Episode:
        if record := self.catalog.record(self.catalog.slot_of(episode_id)):
            return records.to_episode(record, self.catalog.runs)
        raise not_found(episode_id)

    def read(self, rows: Iterable[Row]) -> list[Episode]:
        if isinstance(rows, SlotRows):
            slots = rows.remaining().tolist()
        else:
            slots = [row.handle for row in rows if self.catalog.holds(row)]
        found = self.catalog.episodes(slots) if slots else {}
        return [found[slot] for slot in slots if slot in found]

    def attachment(self, episode_id: str, name: str) -> bytes:
        return self.catalog.attachment(self.catalog.slot_of(episode_id), name)

    def vectors(self, row: Row) -> dict[str, Vector]:
        spaces = self._index.vectors.items() if self.catalog.holds(row) else ()
        return {
            space: one.vector(row.handle)
            for space, one in spaces
            if row.handle in one and one.made_of not in (REGIONS, OBJECT)
        }

    def stored_vectors(self, handles: list[int], space: str) -> dict[int, Vector]:
        return self.catalog.stored_vectors(handles, space) if space in self._index.vectors else {}

    def tracking(self, episode_id: str) -> Mapping[str, Any] | None:
        record = self.catalog.intact_record(self.catalog.slot_of(episode_id)) or {}
        kept = record.get(records.TRACKING)
        return kept if isinstance(kept, dict) else None

    def spaces(self) -> dict[str, int]:
        return {space: len(vectors) for space, vectors in self._index.vectors.items()}

    def has_word(self, term: str) -> bool:
        return term in self._index.words

    def has_label(self, key: str) -> bool:
        return key in self._index.labels

    def count_word(self, term: str, *, describing: str = '', without: str = '') -> int:
        slots, _, roles = self._index.words.find(term)
        if describing:
            slots = slots[phrases.bound_to(roles, [describing], or_free=False)]
        if without:
            slots = slots[~np.isin(slots, self._index.words.find(without).slots)]
        return len(slots)

    def search(self, prepared: PreparedQuery) -> Matches:
        query, catalog = prepared.query, self.catalog
        if not query.has_content:
            return searching.by_filters(catalog, self.at(), query, self._passing(query.filters))
        return searching.by_content(catalog, self.at(), prepared, self._candidates(query))

    def search_attempts(self, prepared: PreparedQuery, of_goal: Filters | None) -> Matches:
        by_text = of_goal is None
        slots = (
            self._candidates(prepared.query).nonzero()[0]
            if of_goal is None
            else self._passing(of_goal)
        )
        return searching.attempts(self.catalog, self.at(), prepared, slots, by_text=by_text)

    def nearest(
        self, vector: Vector, space: str, k: int, filters: Filters
    ) -> list[tuple[str, float]]:
        self.catalog.spaces.check(space, len(vector))
        vectors = self._index.vectors.get(space)
        if vectors is None:
            return []
        among = self._columns.marked(self._passing(filters)) if filters else None
        rereads = len(vectors) >= _CROWDED and k <= _MAX_REREAD
        slots, cosines = vectors.nearest(vector, k + rereads * (k // 2 + 1), among)
        if rereads:
            self.catalog.refine(cosines, slots, space, vector)
            top = best(cosines, k)
            slots, cosines = slots[top], cosines[top]
        return list(zip(self._columns.ids(slots), cosines.tolist(), strict=True))

    def closest(self, vector: Vector, space: str, k: int, filters: Filters) -> Rows:
        vectors = self._index.vectors.get(space)
        among = self._columns.marked(self._passing(filters))
        found = vectors.nearest(vector, k, among)[0] if vectors else ()
        return SlotRows(self.catalog, np.asarray(found, np.intp))

    def count_unembedded(self, rows: Rows, content: Trait, space: str) -> int:
        return len(
            self._index.unembedded(TRAIT_COLUMNS[content], space, cast(SlotRows, rows).slots)
        )

    def as_hits(self, episodes: Iterable[Episode]) -> list[Hit]:
        slots = ((self.catalog.find(Id.parse(episode.id)), episode) for episode in episodes)
        found = {slot: episode for slot, episode in slots if slot is not None}
        return searching.unscored_hits(self.at(), found)

    def strengths(self, rows: Rows, *, for_eviction: bool = False) -> list[float]:
        fixes = strength.fixes(self.at()) if for_eviction else None
        return list(strength.strengths(self.at(), cast(SlotRows, rows).slots, fixes).tolist())

    def _passing(self, filters: Filters) -> Slots:
        handles = filters.handles if filters.words else None
        if handles and (excerpt := self._indexed_apart(handles)):
            worded = np.compress(filtering.with_words(excerpt, filters.words), handles)
            filters = filters.where(handles=worded.tolist(), words='')
        return filtering.select(self._index, filters)

    def _indexed_apart(self, handles: Sequence[int]) -> Index | None:
        """Index a few episodes by themselves, if that beats looking words up in the whole store."""
        if self._excerpt is None or self._excerpt[:2] != (handles, self.revision):
            few = 0 < len(handles) * _INDEXING_COST < self._columns.count
            found = [self.catalog.intact_record(slot) for slot in handles] if few else [None]
            excerpt = Index() if all(found) else None
            for at, record in enumerate(found):
                if excerpt and record:
                    excerpt.put(at, record, records.to_episode(record, self.catalog.runs))
            self._excerpt = handles, self.revision, excerpt
        return self._excerpt[2]

    def _candidates(self, query: Query) -> Mask:
        if query.embedding is not None:
            self.catalog.spaces.check(query.space, len(query.embedding))
        example = self.catalog.find(Id.parse(query.like)) if query.like else None
        passing = filtering.passing(self._index, query.filters)
        if example is not None:
            passing = passing.copy()
            passing[example] = False
        return passing

    def _has_runs(self, frame: str) -> bool:
        if is_odometry(frame) or frame in self.run.odometry_runs:
            return True
        is_map = frame == self.config.map_frame
        return not is_map and any(map(is_run, self._columns.map_ids(frame).values()))

    def _last_run(self, frame: str) -> str:
        """Return the odometry run that is meant by someone with no odometry of their own.

        For a reader, or for a store made from a bag, that is the last one. A robot that has just
        started is in none of the stored runs, and no robot is in another's.
        """
        columns, runs = self._columns, self.catalog.runs
        map_ids = columns.map_ids(frame)
        slots = np.flatnonzero(columns['alive'] & np.isin(columns['frame'], list(map_ids)))
        ours = [origin for origin in runs.records if runs.is_local(origin)]
        slots = slots[np.isin(columns['number'].take(slots) - columns['seq'].take(slots), ours)]
        if not len(slots):
            return ''
        last = int(slots[columns['stamp'].take(slots).argmax()])
        looks_back = self.catalog.store.read_only or runs.is_simulated(columns.origin(last))
        return map_ids[int(columns['frame'][last])] if looks_back else ''
