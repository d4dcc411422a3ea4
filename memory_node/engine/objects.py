"""The object map's place in the engine: its records, and the work that feeds it."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import fields as fields_of
from dataclasses import replace
from typing import Any

from memory_node import images
from memory_node.corrections import PoseCorrection
from memory_node.draft import Draft
from memory_node.encoders.encoders import Encoders
from memory_node.engine.backlog import Job
from memory_node.engine.changes import Change, Changes
from memory_node.engine.eviction import Evictor
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.episode import OBJECT, OBJECT_MAP, Episode
from memory_node.errors import InvalidInputError, LimitError, NotFoundError, UnavailableError
from memory_node.geometry import Pose
from memory_node.objects import closure, repeats
from memory_node.objects.keyframes import Findings, Keyframe, RegionFinder
from memory_node.objects.looks import Corners, Look, Sighting
from memory_node.objects.object_map import ObjectMap
from memory_node.objects.scoring import Scorer
from memory_node.objects.store import TrackedRecord
from memory_node.reader import Row
from memory_node.storage import record as records
from memory_node.storage.record import SIGHTED, TENTATIVE, TRACKING, Record
from memory_node.storage.runs import Id
from memory_node.storage.values import DamagedValueError
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector

REGIONS = 'regions'  # The name of their backlog
_FIELDS = {field.name for field in fields_of(Episode)} - {'id', 'attachments'}


class ObjectWriter:
    """Feeds the object map. Each method takes the catalog's lock."""

    def __init__(
        self, snapshot: LocalSnapshot, changes: Changes, evictor: Evictor, encoders: Encoders
    ) -> None:
        self._snapshot, self._catalog, self._changes = snapshot, snapshot.catalog, changes
        self._encoders = encoders
        self._records = _Records(snapshot, changes, evictor)
        self._map = ObjectMap(snapshot, self._records, Scorer(encoders))
        self._unwritten: dict[int, Write] = {}  # By number: the regions that the store may refuse
        self._catalog.watchers.append(self)
        earlier = changes.after_forget

        def after_forget(episode: Episode) -> None:
            earlier(episode)
            self._map.forget(episode)

        changes.after_forget = after_forget

    def observe(self, look: Look, sightings: list[Sighting]) -> list[str]:
        """Add a detector's look, whose time is a reading of the clock. See `ObjectMap.observe`."""
        with self._snapshot as snapshot:
            self._catalog.runs.use_epoch()
            look = replace(
                look,
                time=snapshot.stored_time(look.time),
                pose=self._on_map(look.pose),
                frame=self._on_map(look.frame),
                ns=snapshot.config.ns or look.ns,
                epoch=self._epoch(),
            )
            return self._map.observe(look, sightings)

    def link(self, object_id: str, episode_id: str, box: Corners | None) -> None:
        """See `ObjectMap.link`."""
        with self._snapshot as snapshot, suppress(NotFoundError, DamagedValueError):
            self._map.link(object_id, snapshot.get(episode_id), box)

    def report(self, episode_id: str, *, again: bool) -> None:
        """Add what a caller's episode says is at its target; `again`, in place of what it said."""
        with self._snapshot as snapshot, suppress(NotFoundError):
            episode = snapshot.get(episode_id)
            if episode.target and episode.source != OBJECT_MAP:
                if again:
                    self._map.retract(episode.id)
                self._map.report(episode)

    def correct_poses(self, step: PoseCorrection) -> None:
        """Follow a correction whose times are on the stored timeline."""
        with self._snapshot as snapshot:
            closure.Closure(snapshot, self._records, self._map.store, step, self._epoch()).apply()

    def correct_times(self, low: float, high: float, offset: float) -> None:
        """Follow a jump of the clock."""
        with self._catalog.lock:
            closure.shift_times(self._snapshot, self._records, self._map.store, low, high, offset)

    def save(self, *, final: bool = False) -> None:
        """See `ObjectMap.save`."""
        with self._catalog.lock:
            self._map.save(final=final)

    def jobs(self) -> Iterator[Job]:
        """Yield the work that is done in the background, the oldest first."""
        yield Job('sightings', 'wants_object', '', self._episode, bool, self._adopt, in_order=True)
        image, regions = self._encoders.image, self._encoders.regions
        if image and regions:
            self._finder = RegionFinder(self._snapshot, self._map, image, regions)
            steps = self._keyframe, self._find, self._store_regions
            yield Job(REGIONS, 'wants_regions', regions.space, *steps, in_order=True)

    def after_put(self, handle: int) -> None:
        """See `Watcher`."""

    def before_remove(self, handle: int) -> None:
        """See `Watcher`."""
        if self._catalog.index.columns['tracked'][handle]:
            self._map.store.unload(self._catalog.index.columns.row(handle).id)

    def _epoch(self) -> str:
        return f'{self._catalog.runs.origin:x} {self._catalog.runs.epoch}'

    def _on_map(self, pose: Pose | None) -> Pose | None:
        return pose and self._snapshot.on_current_map(pose)

    def _episode(self, slot: int) -> Episode:
        if episode := self._catalog.episodes([slot]).get(slot):
            return episode
        raise InvalidInputError('the episode is damaged')

    def _adopt(self, slot: int, episode: Episode, _: object) -> None:
        """Make an object of a sighting that a release without an object map has stored."""
        if before := self._catalog.record(slot):
            self._changes.apply(Change(slot, before | {SIGHTED: True}, Write(), before, own=False))
            self.report(episode.id, again=False)

    def _keyframe(self, slot: int) -> Keyframe:
        catalog, episode = self._catalog, self._episode(slot)
        earlier = self._unwritten.get(catalog.index.columns['number'].item(slot))
        if earlier and earlier.error:
            raise InvalidInputError('the store has no room for its regions')
        held = {}
        for name in (images.DEPTH, images.CAMERA):
            with suppress(NotFoundError, DamagedValueError):
                held[name] = catalog.attachment(slot, name)
        is_measured = slot < len(catalog.in_epoch) and catalog.in_epoch[slot]
        image, epoch = catalog.attachment(slot, images.IMAGE), self._epoch() if is_measured else ''
        return Keyframe(episode, epoch, image, held.get(images.DEPTH), held.get(images.CAMERA))

    def _find(self, keyframe: Keyframe) -> tuple[Findings, list[Row]]:
        found = self._finder.find(keyframe)
        with self._snapshot as snapshot:
            # An episode that is still unread may link to one of them.
            may_shed = keyframe.calibration and not self._catalog.unread
            earlier = repeats.earlier_views(snapshot, keyframe.episode) if may_shed else []
            most = snapshot.config.keyframe_change
        same = (
            one for one in earlier if repeats.is_repeat(one, keyframe.image, found.regions, most)
        )
        return found, [one.row for one in same]

    def _store_regions(
        self, slot: int, keyframe: Keyframe, result: tuple[Findings, list[Row]]
    ) -> None:
        (found, repeated), catalog, model = result, self._catalog, self._finder.region_model
        if (before := catalog.record(slot)) is None:
            return
        data, record = found.regions.to_bytes(), deepcopy(before)
        entry = [images.INTERNAL, len(data), zlib.crc32(data)]
        record['attachments'] = record.get('attachments', {}) | {images.REGIONS: entry}
        draft = Draft({}, {images.REGIONS: (data, images.INTERNAL)})
        draft.vectors[model.space] = found.regions.summary(model.dimension)
        draft.made_of[model.space] = images.REGIONS
        change = Change(slot, record, Write(grows=True), before, draft, {images.REGIONS}, own=False)
        self._unwritten = {n: w for n, w in self._unwritten.items() if w.error or not w.done}
        self._unwritten[records.number_of(record)] = self._changes.apply(change)
        with self._snapshot:
            self._map.observe(keyframe.look(found.depth), found.sightings())
            for row in repeated:
                if catalog.holds(row) and self._is_read(row) and self._changes.shed(row.handle):
                    self._map.relink(row.id, keyframe.episode.id)

    def _is_read(self, row: Row) -> bool:
        index = self._catalog.index
        embedded = row.handle in index.vectors.get(self._finder.image_model.space, ())
        return embedded and not index.columns['pinned'][row.handle]


class _Records:
    """`TrackedRecords` in the store. They are rewritten, and not corrected on read."""

    def __init__(self, snapshot: LocalSnapshot, changes: Changes, evictor: Evictor) -> None:
        self._catalog, self._changes, self._evictor = snapshot.catalog, changes, evictor

    def read(self, episode_id: str) -> TrackedRecord | None:
        slot, record = self._find(episode_id)
        if slot is None or record is None or record.get('source') != OBJECT_MAP:
            return None
        catalog, own = self._catalog, record | {'amendments': ()}
        vectors = {
            space: vector
            for space, held in catalog.index.vectors.items()
            if held.made_of == OBJECT and slot in held
            for vector in catalog.stored_vectors([slot], space).values()
        }
        return TrackedRecord(records.to_episode(own, catalog.runs), record.get(TRACKING), vectors)

    def write(
        self,
        episode_id: str,
        fields: Mapping[str, Any],
        tracking: Mapping[str, Any],
        vectors: Mapping[str, Vector] | None = None,
        *,
        tentative: bool = False,
    ) -> str:
        slot, before = self._find(episode_id)
        if episode_id and before is None:
            return ''
        record = {
            name: value
            for name, value in (before or {'id': str(self._changes.next_id())}).items()
            if name not in _FIELDS and name != TENTATIVE
        }
        record |= records.to_disk(
            {name: v for name, v in fields.items() if v not in (None, (), {})}
        )
        record |= {TRACKING: tracking} | ({TENTATIVE: True} if tentative else {})
        record['revision'] = [record.get('revision', [0])[0] + 1, self._catalog.runs.origin]
        draft = Draft({}, vectors=dict(vectors or {}), made_of=dict.fromkeys(vectors or (), OBJECT))
        slot = self._catalog.index.columns.free_slot() if slot is None else slot
        stale = set() if vectors is None else {OBJECT}
        try:
            self._changes.apply(Change(slot, record, Write(grows=not before), before, draft, stale))
        except (LimitError, UnavailableError):
            return ''
        return str(record['id'])

    def delete(self, episode_id: str) -> None:
        slot, record = self._find(episode_id)
        if record and record.get(TENTATIVE):  # No peer has it, so none needs to be told.
            self._evictor.discard(episode_id)
        elif slot is not None:
            self._changes.forget(episode_id, own=True)

    def _find(self, episode_id: str) -> tuple[int | None, Record | None]:
        slot = self._catalog.find(Id.parse(episode_id))
        return slot, None if slot is None else self._catalog.intact_record(slot)
