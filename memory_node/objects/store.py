"""The objects that tracking works on: read from their episodes when needed, and written back."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from memory_node.episode import CHANGE, OBJECT, Episode
from memory_node.geometry import Pose, frame_key
from memory_node.objects import change
from memory_node.objects.looks import Floats, position_of
from memory_node.objects.scoring import Appearance, Scorer
from memory_node.objects.tracked import TrackedObject, TrackState
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import Rows, Snapshot
from memory_node.validation import Vector

OWN_OBJECTS = EVERYTHING.where(kinds=(OBJECT,), has=('tracked',), lacks=('from_peer',))
OWN_CHANGES = OWN_OBJECTS.where(kinds=(CHANGE,))
_MAX_LOADED = 2000
_MAX_CANDIDATES = 1000
_MAX_WITHOUT_POSE = 200

Sieve = Callable[[Floats], NDArray[np.bool_]]


class TrackedRecord(NamedTuple):
    """An object or a change as tracking last wrote it, without what callers have amended."""

    episode: Episode
    tracking: Any
    vectors: Mapping[str, Vector]


class TrackedRecords(Protocol):
    """Where objects and changes are kept. The memory is held still during every call."""

    def read(self, episode_id: str) -> TrackedRecord | None:
        """Return one, unless it is gone or damaged."""

    def write(
        self,
        episode_id: str,
        fields: Mapping[str, Any],
        tracking: Mapping[str, Any],
        vectors: Mapping[str, Vector] | None = None,
        *,
        tentative: bool = False,
    ) -> str:
        """Store one, or with an id replace it. Returns its id, or '' if there is no room now.

        Without `vectors` it keeps those that it has. One that is `tentative` goes to no peer.
        """

    def delete(self, episode_id: str) -> None:
        """Remove one for good."""


class ObjectStore:
    """This robot's objects, and the candidates that are not yet worth an episode.

    A new object, and a change that a planner would act on, is saved at once. Any other is kept
    back, since an object in view changes a little with each look.
    """

    def __init__(self, snapshot: Snapshot, records: TrackedRecords, scorer: Scorer) -> None:
        self.candidates: dict[TrackedObject, None] = {}
        self._snapshot, self._records, self._scorer = snapshot, records, scorer
        self._loaded: dict[str, TrackedObject] = {}  # The least recently used first
        self._unsaved: dict[TrackedObject, None] = {}

    def get(self, object_id: str) -> TrackedObject | None:
        """Return an object."""
        one = self._loaded.pop(object_id, None) or self._load(object_id)
        if one:
            self._loaded[object_id] = one
        return one

    def select(self, **filters: Any) -> list[TrackedObject]:
        """Return the objects that pass some filters, as they were last saved."""
        return self._of_rows(self._snapshot.select(OWN_OBJECTS.where(**filters)))

    def around(
        self, ns: str, centre: Pose | None, metres: float, sieve: Sieve | None = None
    ) -> list[TrackedObject]:
        """Return the objects and candidates near a position, or with none, those without one.

        A `sieve` tells by their positions which of the placed objects are wanted.
        """
        filters: Filters = OWN_OBJECTS.where(namespaces=(ns,))
        frame = frame_key(centre) if centre else ''
        candidates = [one for one in self.candidates if one.ns == ns and one.frame == frame]
        if centre is None:
            rows = self._snapshot.select(filters.where(frames=('',)), 'newest', _MAX_WITHOUT_POSE)
            return self._of_rows(rows) + candidates[-_MAX_WITHOUT_POSE:]
        filters = filters.where(near=centre, radius=metres)
        placed = self._snapshot.select(filters.where(has=('tracked', 'target')))
        positions = np.column_stack([placed.field(axis) for axis in 'xyz'])
        found = self._of_rows(placed, sieve(positions) if sieve and placed else None)
        found += self._of_rows(self._snapshot.select(filters.where(lacks=('from_peer', 'target'))))
        if candidates:
            gaps = np.array([one.whereabouts for one in candidates]) - position_of(centre)
            near = np.linalg.norm(gaps, axis=1) <= metres
            found += [candidates[at] for at in np.flatnonzero(near).tolist()]
        return found

    def note_change(self, one: TrackedObject) -> None:
        """Have an object saved in time, or hold a candidate."""
        if one.id:
            self._unsaved[one] = None
        elif not one.is_removed:
            self.candidates.pop(one, None)
            self.candidates[one] = None
            if len(self.candidates) > _MAX_CANDIDATES:
                self.remove(next(iter(self.candidates)))

    def save(self, one: TrackedObject) -> None:
        """Write an object now. A candidate thereby becomes one."""
        if one.is_removed:
            return
        vectors = self._scorer.pack(*self.appearance(one)) if one.has_new_appearance else None
        tentative = bool(one.label) and not change.is_established(one)
        saved = self._records.write(
            one.id, one.fields(), vars(one.state), vectors, tentative=tentative
        )
        if not saved:
            self.note_change(one)
            return
        one.id, one.has_new_appearance = saved, False
        self._loaded[saved] = one
        self._unsaved.pop(one, None)
        self.candidates.pop(one, None)

    def save_all(self) -> None:
        """Write what was kept back."""
        for one in list(self._unsaved):
            self.save(one)

    def remove(self, one: TrackedObject) -> None:
        """Delete an object, with its changes, or drop a candidate."""
        self.candidates.pop(one, None)
        if one.id and not one.is_removed:
            self._records.delete(one.id)
        one.is_removed = True

    def merge(self, one: TrackedObject, other: TrackedObject) -> TrackedObject:
        """Make one object of two copies. It has the older one's id, and the newer one's place."""
        older, newer = sorted((one, other), key=lambda each: (not each.id, each.first))
        older.absorb(newer, as_copy=True)
        self.remove(newer)
        (self.save if older.id else self.note_change)(older)
        return older

    def unsaved(self) -> list[TrackedObject]:
        """Return the candidates, and the objects whose episodes are behind."""
        return [*self.candidates, *self._unsaved]

    def unload(self, object_id: str) -> None:
        """Let go of an object whose episode is being removed."""
        if one := self._loaded.pop(object_id, None):
            one.is_removed = True
            self._unsaved.pop(one, None)

    def trim(self, in_use: Callable[[], Collection[TrackedObject]]) -> None:
        """Free the objects that have been out of sight the longest."""
        if len(self._loaded) <= _MAX_LOADED:
            return
        held = in_use()
        for one in [
            one for one in list(self._loaded.values())[: -_MAX_LOADED * 9 // 10] if one not in held
        ]:
            if one in self._unsaved:
                self.save(one)
            if one not in self._unsaved:
                del self._loaded[one.id]

    def appearance(self, one: TrackedObject) -> tuple[Appearance | None, Appearance | None]:
        """Describe an object for the region model and for the image model."""
        scorer, state, region, crop = self._scorer, one.state, None, None
        if one.region is not None:
            region = scorer.of_region(one.region, state.views)
        if one.crop is not None and scorer.crop_space:
            crop = scorer.of_crop(one.crop, state.views, aerial=state.aerial)
        return region, crop

    def guess_names(self, objects: list[TrackedObject]) -> None:
        """Name objects by their looks. Together, since it reads every name's vectors."""
        scorer, groups = self._scorer, defaultdict[tuple[bool, ...], list[TrackedObject]](list)
        for one in objects:
            one.state.guess, one.state.log_odds, one.needs_name = '', -math.inf, False
            has_crop = one.crop is not None and bool(scorer.crop_space)
            groups[one.region is not None, has_crop, one.state.aerial].append(one)
        for (has_region, has_crop, aerial), alike in groups.items():
            views, region, crop = np.array([one.state.views for one in alike]), None, None
            if has_region:
                region = scorer.of_region(np.array([one.region for one in alike]).T, views)
            if has_crop:
                crop = scorer.of_crop(np.array([one.crop for one in alike]).T, views, aerial=aerial)
            for one, guess in zip(alike, scorer.names(region, crop), strict=False):
                one.state.guess, one.state.log_odds = guess

    def _of_rows(self, rows: Rows, wanted: Any = None) -> list[TrackedObject]:
        numbers, seqs = rows.field('number'), rows.field('seq')
        places = range(len(rows)) if wanted is None else np.flatnonzero(wanted).tolist()
        found = (self.get(f'{numbers[at] - seqs[at]:016x}-{seqs[at]}') for at in places)
        return [one for one in found if one]

    def _load(self, object_id: str) -> TrackedObject | None:
        stored = self._records.read(object_id)
        if stored is None or stored.episode.kind != OBJECT:
            return None
        one = TrackedObject.of(stored.episode, TrackState.of(stored.tracking))
        region, crop = self._scorer.unpack(stored.vectors)
        return replace(one, region=region and region.vector, crop=crop and crop.vector)
