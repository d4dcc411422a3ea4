"""The derived views of one store: their tables, and telling them of each change."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from memory_node import derived
from memory_node.corrections import PoseCorrection
from memory_node.derived.logbook import Logbook
from memory_node.derived.track import Track
from memory_node.derived.view import DerivedView, PagedView, ViewKey
from memory_node.engine.catalog import Catalog
from memory_node.episode import Episode
from memory_node.errors import MemoryNodeError
from memory_node.geometry import Geo, Pose
from memory_node.reader import Row, Snapshot
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

_MAX_KEY_PARTS = 15  # msgpack gives the length of such a list in its first byte.
_Changes = dict[bytes, bytes | None]  # By packed key; None deletes


class _Table:
    """A `ViewTable` in the store's table of figures."""

    def __init__(self, store: Store, name: str, changes: _Changes, deleted: set[bytes]) -> None:
        self._store = store
        self._name = name
        self._changes = changes
        self._deleted = deleted

    @property
    def budget(self) -> int:
        return self._store.budget.data

    def get(self, key: ViewKey) -> Any:
        packed_key = values.pack([self._name, *key])
        if packed_key in self._changes or packed_key in self._deleted:
            packed = self._changes.get(packed_key)
        else:
            packed = _stored(self._store, packed_key)
        return values.unpack(packed) if packed else None

    def put(self, key: ViewKey, value: Any) -> int:
        packed = self._changes[values.pack([self._name, *key])] = values.pack(value)
        return len(packed)

    def delete(self, key: ViewKey) -> None:
        self._changes[values.pack([self._name, *key])] = None


class _Loaded(dict[type, DerivedView]):
    """Views by their class. Each is loaded when it is first looked up."""

    def __init__(self, load: Callable[[Any], DerivedView]) -> None:
        self._load = load

    def __missing__(self, cls: type) -> DerivedView:
        view = self[cls] = self._load(cls)
        return view


class ViewSet:
    """Every view in `derived.VIEWS`. The caller holds the catalog's lock."""

    def __init__(self, catalog: Catalog, snapshot: Snapshot) -> None:
        self._catalog, self._store, self._snapshot = catalog, catalog.store, snapshot
        self._changes: _Changes = {}
        self._deleted: set[bytes] = set()  # The store shows these until the next commit.
        self.by_class = _Loaded(self._load)
        self._by_hook: dict[str, list[DerivedView]] = {}

    def last_recorded(self) -> tuple[float, int | None]:
        """Return until when topics were recorded, as far as it is saved, and that run's origin."""
        time, key = max(cast(PagedView, self.by_class[of]).last_stored for of in (Logbook, Track))
        return time, key[0] if key else None

    def mark(self, record: Record, episode: Episode) -> None:
        """Put in a record what the views keep there."""
        for view in self._with('mark'):
            if (mark := view.mark(episode)) is not None or view.name in record:
                record[view.name] = mark

    def change(
        self,
        write: Write,
        before: Record | None,
        after: Record | None,
        episode: Episode | None = None,
        *,
        forgotten: bool = False,
    ) -> None:
        """Tell the views that one record replaces another, and add what they store to its write."""
        for view in self._with('trim') if after and not self._changes else ():
            self._queue_steps(view.trim())
        if before:
            was = records.to_episode(before, self._catalog.runs)
            for view in self._with('remove'):
                view.remove(was, before, forgotten=forgotten)
        if after:
            episode = episode or records.to_episode(after, self._catalog.runs)
            for view in self._with('put'):
                view.put(episode, after)
        for key, packed in list(self._changes.items()) if before else ():
            if packed and key not in self._deleted and packed == _stored(self._store, key):
                del self._changes[key]
        self.add_changes(write)

    def add_changes(self, write: Write) -> Write:
        """Add to a write what the views have stored since the last one."""
        for key, packed in self._changes.items():
            self._add(write, key, packed)
        self._changes.clear()
        return write

    def cancel(self, write: Write, slot: int, error: MemoryNodeError) -> None:
        """Cancel a queued write to a slot, and undo in the views what it did."""
        queue, queued = self._store.queue, self._catalog.intact_record(slot)
        figures = queue.values_of(Table.FIGURES)
        queue.cancel(write, error)
        # The views undo it from the values that it left, though those are no longer queued.
        self._changes.update(
            (key, packed)
            for key, packed in figures.items()
            if key not in self._deleted and packed != queue.get(Table.FIGURES, key)
        )
        self.change(undo := Write(), queued, self._catalog.intact_record(slot))
        if undo.puts or undo.drops:
            queue.push(undo)

    def evict(self, row: Row) -> None:
        """Tell the views that an episode goes to make room."""
        for view in self._with('evict'):
            view.evict(row)

    def forget_place(self, key: str) -> None:
        """Tell the views that no place has a name any more, and queue what that changes."""
        for view in self._with('forget_place'):
            self._queue_steps(view.forget_place(key))

    def add_position(self, time: float, position: Pose | Geo) -> None:
        """Tell the views where the robot was."""
        for view in self._with('add_position'):
            view.add_position(time, position)

    def correct(self, low: float, high: float, offset: float) -> None:
        """Tell the views that the clock was wrong."""
        for view in self._with('correct'):
            view.correct(low, high, offset)
        self._queue_changes()

    def correct_poses(self, correction: PoseCorrection) -> None:
        """Tell the views that past poses were wrong, and queue what that changes."""
        for view in self._with('correct_poses'):
            view.correct_poses(correction)
        self.save()

    def begin_epoch(self) -> None:
        """Tell the views that no later correction is of the poses so far."""
        for view in list(self.by_class.values()):
            view.begin_epoch()

    def reindexed(self) -> None:
        """Tell the views that a rebuild has indexed more episodes."""
        for view in self.by_class.values():
            view.reindexed()

    def finish(self) -> None:
        """Tell the views to keep nothing back from the next save."""
        for view in list(self.by_class.values()):
            view.finish()

    def save(self) -> None:
        """Queue what the views have kept back."""
        if not len(self._store.queue):
            self._deleted.clear()
        for view in list(self.by_class.values()):
            view.save()
        self._queue_changes()

    def restore(self, key: list[Any], value: Any) -> Write:
        """Return the write of a value from an export. That of an unknown view is kept as it is."""
        if cls := next((cls for cls in derived.VIEWS if cls.name == key[0]), None):
            self.by_class[cls].restore(tuple(key[1:]), value)
        else:
            self._changes[values.pack(key)] = values.pack(value)
        return self.add_changes(Write())

    def _load(self, cls: type[DerivedView]) -> DerivedView:
        view = cls(_Table(self._store, cls.name, self._changes, self._deleted), self._snapshot)
        for start in key_prefixes(cls.name) if _overrides(cls, 'load') else ():
            for packed_key, packed in self._store.scan(Table.FIGURES, start):
                if packed:
                    view.load(
                        tuple(values.unpack(packed_key)[1:]), values.unpack(packed), len(packed)
                    )
        return view

    def _with(self, hook: str) -> list[DerivedView]:
        """Return the views that have a hook. Most leave most of them alone."""
        if (views := self._by_hook.get(hook)) is None:
            classes = (cls for cls in derived.VIEWS if _overrides(cls, hook))
            views = self._by_hook[hook] = [self.by_class[cls] for cls in classes]
        return views

    def _queue_steps(self, steps: Iterator[None]) -> None:
        for _ in steps:
            self._store.queue.push(self.add_changes(Write(frees=True)))

    def _queue_changes(self) -> None:
        for key, packed in self._changes.items():
            self._add(write := Write(frees=packed is None), key, packed)
            self._store.queue.push(write)
        self._changes.clear()

    def _add(self, write: Write, key: bytes, packed: bytes | None) -> None:
        if packed is None:
            self._deleted.add(key)
            write.drops.append((Table.FIGURES, key))
        else:
            self._deleted.discard(key)
            write.puts.append((Table.FIGURES, key, packed))


def key_prefixes(name: str) -> list[bytes]:
    """Return how a view's packed keys start, for each number of parts that they may have."""
    return [values.pack([name, *[None] * n])[: -n or None] for n in range(_MAX_KEY_PARTS)]


def _overrides(cls: type[DerivedView], hook: str) -> bool:
    return getattr(cls, hook) is not getattr(DerivedView, hook)


def _stored(store: Store, packed_key: bytes) -> bytes | None:
    try:
        return store.get(Table.FIGURES, packed_key)
    except values.DamagedValueError:
        return None
