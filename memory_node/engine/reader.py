"""The engine's `Reader`."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from memory_node.engine import rebuilding
from memory_node.engine.catalog import Catalog, Watcher
from memory_node.engine.clock import Clock
from memory_node.engine.records import RecordReader
from memory_node.engine.sealed import Sealed
from memory_node.engine.snapshot import LocalSnapshot, RunState
from memory_node.errors import StoreError
from memory_node.geometry import Pose
from memory_node.reader import Snapshot
from memory_node.storage.index_files import DamagedIndexError
from memory_node.storage.store import Store

_Result = TypeVar('_Result')
_CHEAP_RELOAD = 0.25
_TRIES = 3


class _Attempt:
    """A call that can do without the whole indexes, and how many episodes they lacked for it."""

    __slots__ = ('unread', 'waits')

    def __init__(self, *, waits: bool) -> None:
        self.waits, self.unread = waits, 0


_ATTEMPT: ContextVar[_Attempt | None] = ContextVar('attempt', default=None)


class _Guarded:
    """One use of a snapshot, of indexes that are sound and, but for an `_Attempt`, whole."""

    __slots__ = ('_drop_damaged', '_enter', '_snapshot')

    def __init__(
        self, enter: Callable[[], LocalSnapshot], drop_damaged: Callable[[Catalog], None]
    ) -> None:
        self._enter, self._drop_damaged = enter, drop_damaged

    def __enter__(self) -> LocalSnapshot:
        self._snapshot = self._enter()
        return self._snapshot

    def __exit__(self, kind: object, *_: object) -> None:
        self._snapshot.__exit__()
        if kind is DamagedIndexError and not self._snapshot.catalog.is_held():
            self._drop_damaged(self._snapshot.catalog)


class EpisodeReader:
    """Reads one open store. Beside a writer in another process, it follows each commit."""

    def __init__(self, store: Store, run: RunState, clock: Clock | None) -> None:
        self._store, self._run = store, run
        self._reload_after = 0.0
        self._loaded_at = 0.0
        self.rebuilder = rebuilding.Rebuilder(lambda: self._local().catalog)
        self._snapshot = self._load(None)
        runs = self._snapshot.catalog.runs
        follows_store = run.config.use_sim_time and clock is None
        clock = self._latest_moment if follows_store else clock
        run.timeline.start(clock, self._latest_moment, next_seq=lambda: runs.seq + 1)
        runs.set_corrections(run.timeline.corrections)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """See `Reader.snapshot`. A write that is made inside one is atomic with its reads.

        During a rebuild, it is as `Rebuilder.require_whole` unless it is within an `attempt`.
        """
        return _Guarded(self._enter, self._drop_damaged)

    def partial_snapshot(self) -> LocalSnapshot:
        """The same at once, for what needs only the clock, a derived view or a known id."""
        return self._local()

    def attempt(self, work: Callable[[], _Result], *, waits: bool = False) -> tuple[_Result, int]:
        """Do some reading even during a rebuild. Returns also how many episodes it may have missed.

        With `waits`, a rebuild that is nearly over is waited for.
        """
        if _ATTEMPT.get():  # The outer one answers for it.
            return work(), 0
        token = _ATTEMPT.set(attempt := _Attempt(waits=waits))
        try:
            return self.retried(work), attempt.unread
        finally:
            _ATTEMPT.reset(token)

    def retried(self, work: Callable[[], _Result]) -> _Result:
        """Do some reading, and again if it has come upon a damaged index file."""
        for _ in range(_TRIES):
            try:
                return work()
            except DamagedIndexError:
                if self._snapshot.catalog.is_held():
                    break
        return work()

    @property
    def unread(self) -> int:
        """How many episodes a rebuild has yet to index."""
        return self._local().catalog.unread

    @property
    def records(self) -> RecordReader:
        """The store's raw records, for sync and export."""
        with _Guarded(self._enter, self._drop_damaged) as snapshot:
            return RecordReader(snapshot.catalog)

    def revision(self) -> int:
        """Return a number that changes whenever an episode is stored, changed or removed."""
        return self._local().revision

    def catch_up(self) -> None:
        """Beside a writer, take in all that it has committed, however long that takes."""
        self._reload_after = 0.0
        self._local()

    def version(self) -> str:
        """Return what changes with each commit that a read-only reader has followed, of any kind.

        `revision` may repeat when the indexes are loaded anew.
        """
        snapshot = self._local()
        return f'{snapshot.catalog.version} {snapshot.revision}'

    def is_simulated(self) -> bool:
        """Tell whether the latest thing stored has the time of a simulator or a bag."""
        with self._local() as snapshot:
            columns = snapshot.catalog.index.columns
            latest = snapshot.catalog.latest() if columns.count > columns.tracked else None
            origin = latest.origin if latest else snapshot.views.last_recorded()[1]
            return bool(origin and snapshot.catalog.runs.is_simulated(origin))

    def place_at(self, pose: Pose) -> str:
        """Return the name of the place that a pose is in, or ''."""
        with self._snapshot as snapshot:
            place = snapshot.places.at(snapshot.on_current_map(pose))
        return place.name if place else ''

    def watch(self, watcher: Watcher) -> Callable[[], None]:
        """Tell a watcher of each change that this process makes. Returns what ends that."""
        watchers = self._local().catalog.watchers
        watchers.append(watcher)
        return partial(watchers.remove, watcher)

    def _enter(self) -> LocalSnapshot:
        while True:
            snapshot = self._local()
            catalog = snapshot.catalog
            if catalog.is_held():  # Waiting would hold everything up.
                return snapshot.__enter__()
            with catalog.lock:
                is_damaged = catalog.loader.has_damaged_files()
                if not is_damaged and (not catalog.unread or self._goes_without(catalog.unread)):
                    return snapshot.__enter__()
            if is_damaged:
                self._drop_damaged(catalog)
            else:
                self.rebuilder.require_whole()

    def _goes_without(self, unread: int) -> bool:
        attempt, rebuilder = _ATTEMPT.get(), self.rebuilder
        if not attempt or (attempt.waits and rebuilder.is_worth_waiting_for(unread)):
            return False
        attempt.unread = max(attempt.unread, unread)
        rebuilder.start()
        return True

    def _drop_damaged(self, catalog: Catalog) -> None:
        with self._store.sealing:
            catalog.loader.drop_damaged_files()
        self.rebuilder.after_step()
        self.rebuilder.start()

    def _local(self) -> LocalSnapshot:
        store = self._store
        if self._run.closed:
            raise StoreError(f'the memory at {store.path} is closed')
        if store.read_only and not self._snapshot.is_held():
            catalog = self._snapshot.catalog
            if catalog.unread:
                self._follow_while_rebuilding(catalog)
            elif store.version() != catalog.version:
                self._follow()
        return self._snapshot

    def _follow(self) -> None:
        started = time.monotonic()
        if started >= self._reload_after:
            if not self._snapshot.follow():
                self._snapshot = self._load(self._snapshot.catalog.sealed)
            took = time.monotonic() - started
            self._reload_after = started + 5 * took if took > _CHEAP_RELOAD else 0

    def _follow_while_rebuilding(self, catalog: Catalog) -> None:
        """Take a writer's new files. Without any, starting anew at each commit would never end."""
        if not catalog.has_same_files():
            self._snapshot, self._reload_after = self._load(catalog.sealed), 0
        elif self._store.version() != catalog.version and not self._snapshot.follow():
            now = time.monotonic()
            self._reload_after = now + 5 * (now - self._loaded_at)

    def _load(self, earlier: Sealed | None) -> LocalSnapshot:
        self._loaded_at = time.monotonic()
        catalog = Catalog(self._store, simulated=self._run.config.use_sim_time, earlier=earlier)
        snapshot = LocalSnapshot(catalog, self._run)
        catalog.loader.after_reading.append(lambda _: snapshot.views.reindexed())
        return snapshot

    def _latest_moment(self) -> float:
        latest = self._snapshot.catalog.latest()
        recorded, _ = self._snapshot.views.last_recorded()
        return max(recorded, latest.last_seen if latest else recorded)
