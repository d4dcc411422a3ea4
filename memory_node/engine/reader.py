"""The engine's `Reader`."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from memory_node.engine.catalog import Catalog, Watcher
from memory_node.engine.clock import Clock
from memory_node.engine.records import RecordReader
from memory_node.engine.snapshot import LocalSnapshot, RunState
from memory_node.errors import StoreError
from memory_node.geometry import Pose
from memory_node.reader import Snapshot
from memory_node.storage.store import Store

_CHEAP_RELOAD = 0.25


class EpisodeReader:
    """Reads one open store. Beside a writer in another process, it follows each commit."""

    def __init__(self, store: Store, run: RunState, clock: Clock | None) -> None:
        self._store, self._run = store, run
        self._reload_after = 0.0
        self._snapshot = self._load()
        runs = self._snapshot.catalog.runs
        follows_store = run.config.use_sim_time and clock is None
        clock = self._latest_moment if follows_store else clock
        run.timeline.start(clock, self._latest_moment(), next_seq=lambda: runs.seq + 1)
        runs.set_corrections(run.timeline.corrections)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """See `Reader.snapshot`. A write that is made inside one is atomic with its reads."""
        return self._local()

    @property
    def records(self) -> RecordReader:
        """The store's raw records, for sync and export."""
        return RecordReader(self._local().catalog)

    def revision(self) -> int:
        """Return a number that changes whenever an episode is stored, changed or removed."""
        return self._local().revision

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

    def _local(self) -> LocalSnapshot:
        store = self._store
        if self._run.closed:
            raise StoreError(f'the memory at {store.path} is closed')
        if store.read_only and not self._snapshot.is_held():
            started = time.monotonic()
            if store.version() != self._snapshot.catalog.version and started >= self._reload_after:
                if not self._snapshot.follow():
                    self._snapshot = self._load()
                took = time.monotonic() - started
                self._reload_after = started + 5 * took if took > _CHEAP_RELOAD else 0
        return self._snapshot

    def _load(self) -> LocalSnapshot:
        catalog = Catalog(self._store, simulated=self._run.config.use_sim_time)
        return LocalSnapshot(catalog, self._run)

    def _latest_moment(self) -> float:
        columns = self._snapshot.catalog.index.columns
        recorded, _ = self._snapshot.views.last_recorded()
        return float(columns['last_seen'].max(where=columns['alive'], initial=recorded))
