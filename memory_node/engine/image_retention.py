"""Which images are kept: none past `image_max_age_days`, and none of `no_image_places`."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress

from memory_node import images
from memory_node.draft import Draft
from memory_node.engine.changes import Change, Changes
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.errors import MemoryNodeError, NotFoundError, UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.places import Place
from memory_node.private_places import PrivatePlaces, is_image
from memory_node.query import Filters
from memory_node.reader import Row
from memory_node.retention import DAY
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.write_queue import Write

_Attachments = dict[str, tuple[bytes, str]]
_MAX_HELD_BYTES = 32 * 2**20
_MAX_HELD_SECONDS = 60.0
_INCIDENT_DELAY = 2.0  # Between an incident's last frame and its amendment
_SWEEP_PERIOD = 20.0
_SWEPT_AT_CLOSE = 1000
_WITH_ATTACHMENTS = Filters(has=('attachments',))


class ImageRetention:
    """Keeps images from being stored, and drops stored ones. Each method takes the lock."""

    def __init__(
        self,
        snapshot: LocalSnapshot,
        changes: Changes,
        awaits_model: Callable[[int], bool],
        keep_up: Callable[[], None],
    ) -> None:
        self._snapshot, self._catalog, self._changes = snapshot, snapshot.catalog, changes
        self._awaits_model, self._keep_up = awaits_model, keep_up
        self._held: OrderedDict[str, tuple[float, _Attachments]] = OrderedDict()  # By id
        self._last_inside = -math.inf
        self._places_checked: list[Place] = []
        self._changed: set[int] = set()  # The handles that were put since the last sweep
        self._imageless: set[int] = set()  # Old ones that have only other attachments
        self._sweeping, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name='memory-images', daemon=True)
        if snapshot.config.no_image_places or snapshot.config.image_max_age_days:
            self._catalog.watchers.append(self)
            self._thread.start()

    def withhold(self, draft: Draft, episode_id: str = '') -> _Attachments:
        """Take a draft's images out unless it is known to be outside every private place.

        Returns those that may be stored after all if a pose comes, for `hold`. With the id of the
        episode that the draft amends, this gives it the held images once that pose has come.
        """
        if not self._snapshot.config.no_image_places:
            return {}
        with self._snapshot as snapshot:
            stored = snapshot.get(episode_id) if episode_id else None
            fields = draft.defaults | draft.fields
            pose, geo, target, kind = (
                fields.get(name, getattr(stored, name, None))
                for name in ('pose', 'geo', 'target', 'kind')
            )
            is_outside = self._private.is_outside(pose, geo, target)
            config = snapshot.config
            reach = config.incident_before + config.incident_after + _INCIDENT_DELAY
            # An incident carries frames from before and after the moment that its pose is of.
            if kind != 'observation' and 0 <= snapshot.now - self._last_inside <= reach:
                is_outside = False
            held = self._held.pop(episode_id, (0.0, {}))[1]
            if is_outside:
                draft.attachments = held | draft.attachments
                return {}
            taken = _take_images(draft)
            return held | taken if is_outside is None else {}

    def hold(self, episode_id: str, attachments: _Attachments) -> None:
        """Keep images in RAM for a while, in case their episode is given a pose."""
        if attachments:
            with self._snapshot as snapshot:
                self._held[episode_id] = snapshot.now, attachments
                sizes = [sum(len(a[0]) for a in one.values()) for _, one in self._held.values()]
                while sum(sizes) > _MAX_HELD_BYTES:
                    self._held.popitem(last=False)
                    del sizes[0]

    def screen(self, record: Record, draft: Draft) -> None:
        """Take the images out of another robot's episode, unless it is outside those places."""
        if draft.attachments and self._snapshot.config.no_image_places:
            with self._catalog.lock:
                one = records.to_episode(record, self._catalog.runs)
                if not self._private.is_outside(one.pose, one.geo, one.target) and _take_images(
                    draft
                ):
                    record['shed'] = True  # So that they are not fetched again

    def add_position(self, time: float, pose: Pose | None, geo: Geo | None) -> None:
        """Note where the robot was."""
        if (
            self._snapshot.config.no_image_places
            and self._private.is_outside(pose, geo, None) is False
        ):
            self._last_inside = time

    def sweep(self) -> None:
        """Drop the images that are too old, or have turned out to be of a private place."""
        with self._sweeping:
            for count, _ in enumerate(self._steps()):
                if self._stopped.is_set() and count >= _SWEPT_AT_CLOSE:
                    return
                self._keep_up()

    def stop(self) -> None:
        """End the thread, after a last short sweep."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def warnings(self) -> list[str]:
        """Name the private places that are not defined."""
        with self._catalog.lock:
            return [
                f'no image is kept: no_image_places has {name!r}, and no place has that name'
                for name in self._private.undefined
            ]

    def after_put(self, handle: int) -> None:
        """See `Watcher`."""
        self._imageless.discard(handle)
        if self._snapshot.config.no_image_places:
            self._changed.add(handle)

    def before_remove(self, handle: int) -> None:
        """See `Watcher`."""
        self._imageless.discard(handle)
        if self._held:
            self._held.pop(self._catalog.index.columns.row(handle).id, None)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopped.wait(_SWEEP_PERIOD)
            with suppress(MemoryNodeError):  # The commits report a disk that fails.
                self.sweep()

    def _steps(self) -> Iterator[None]:
        with self._snapshot as snapshot:
            now = snapshot.now
            for id, (since, _) in list(self._held.items()):
                if abs(now - since) > _MAX_HELD_SECONDS:
                    del self._held[id]
            places, days = self._private.places, snapshot.config.image_max_age_days
            changed, self._changed = self._changed, set()
            moved, is_whole = places != self._places_checked, not self._catalog.unread
            among = _WITH_ATTACHMENTS.where(handles=None if moved else sorted(changed))
            suspects = snapshot.select(among) if places else ()
            old = snapshot.select(_WITH_ATTACHMENTS.where(until=now - days * DAY)) if days else ()
            self._places_checked = []  # Until this sweep is through
        for row in suspects:
            with self._catalog.lock:
                if any(self._private.hold(one) for one in snapshot.read([row])):
                    self._drop(row)
            yield
        self._places_checked = places if is_whole else []
        for row in old:
            with self._catalog.lock:
                if row.handle in self._imageless or self._awaits_model(row.handle):
                    continue
                self._drop(row)
            yield

    @property
    def _private(self) -> PrivatePlaces:
        return PrivatePlaces(self._snapshot)

    def _drop(self, row: Row) -> None:
        """Drop an episode's images. Its record, its vectors and its other attachments stay."""
        if not (self._catalog.holds(row) and (before := self._catalog.intact_record(row.handle))):
            return
        blobs = records.blobs(before)
        names = {name for name, blob in blobs.items() if self._is_image(row, name, blob.media_type)}
        if names:
            record = before | {'shed': True}
            record['blobs'] = {n: blob.number for n, blob in blobs.items() if n not in names}
            drops = [(Table.BLOBS, layout.part_key(row.handle, blobs[n].number)) for n in names]
            write = Write(drops=drops, frees=True)
            try:
                self._changes.apply(
                    Change(row.handle, record, write, before, stale={images.REGIONS}, own=False)
                )
            except UnavailableError:  # The disk is far behind, so a later sweep does it.
                self._changed.add(row.handle)
                return
        if blobs.keys() - names:
            self._imageless.add(row.handle)

    def _is_image(self, row: Row, name: str, media_type: str) -> bool:
        data = b''
        if not is_image(name, media_type, data):
            with suppress(NotFoundError, values.DamagedValueError):
                data = self._catalog.attachment(row.handle, name)
        return is_image(name, media_type, data)


def _take_images(draft: Draft) -> _Attachments:
    taken = {n: one for n, one in draft.attachments.items() if is_image(n, one[1], one[0])}
    draft.attachments = {n: one for n, one in draft.attachments.items() if n not in taken}
    return taken
