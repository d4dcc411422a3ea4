"""An open memory: the parts that `Memory` calls, opened, kept current and closed together."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from memory_node.config import Config
from memory_node.draft import Draft, goal_key
from memory_node.encoders import Encoders
from memory_node.engine.archive import Archive
from memory_node.engine.frames import Frames
from memory_node.engine.recorder import Recorder
from memory_node.engine.timeline import Clock, Timeline
from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.errors import NotFoundError, StoreError
from memory_node.geometry import Geo, Pose
from memory_node.index import worlds
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters
from memory_node.recall.probes import Prober
from memory_node.storage.runs import Correction, Id
from memory_node.storage.store import Store

_CHEAP_RELOAD = 0.25


class Engine:
    """The store, its views, the models and the clock."""

    def __init__(
        self,
        path: Path,
        config: Config,
        *,
        read_only: bool,
        clock: Clock | None,
        store: Store | None = None,
    ) -> None:
        """`store` is one that is open already, such as the readable remains of a damaged one."""
        self.config = config
        self.frames = Frames(config.map_id)
        self.closed = False
        self.sleeping = threading.Lock()
        self._follows_store = config.use_sim_time and clock is None
        self._recorder: Recorder | None = None
        self._reload_after = 0.0
        with ExitStack() as undo:
            self.encoders = Encoders(config)
            undo.callback(self.encoders.close)
            self.prober = Prober(self.encoders, config)
            self.store = store or Store(path, config.disk_budget_mb, read_only=read_only)
            undo.callback(self.store.close)
            self._archive = Archive(self.store, simulated=config.use_sim_time)
            self.timeline = Timeline(
                self._latest_moment if self._follows_store else clock,
                simulated=config.use_sim_time,
                latest=self._latest_moment(),
                on_correction=self._correct,
                next_seq=lambda: self._archive.runs.seq + 1,
            )
            self._archive.runs.set_corrections(self.timeline.corrections)
            if not read_only:
                self._recorder = Recorder(self._archive, self.prober, config, self._ground)
            undo.pop_all()

    def archive(self) -> Archive:
        """Return the archive. A reader's is rebuilt if the writer has committed since."""
        if self.closed:
            raise StoreError(f'the memory at {self.store.path} is closed')
        started = time.monotonic()
        stale = self.store.read_only and self.store.version() != self._archive.version
        if stale and started >= self._reload_after:
            self._archive = Archive(self.store, simulated=self.config.use_sim_time)
            took = time.monotonic() - started
            self._reload_after = started + 5 * took if took > _CHEAP_RELOAD else 0
        return self._archive

    def recorder(self) -> Recorder:
        """Return the writing half, which a read-only memory lacks."""
        self.archive()
        if self._recorder is None:
            raise StoreError(self.store.fault or f'the store {self.store.path} is open read-only')
        return self._recorder

    @property
    def reader(self) -> 'Engine':
        return self

    @property
    def writer(self) -> 'Engine':
        return self

    def id_for(self, key: str = '', *, ns: str | None = None, goal_id: str = '') -> str:
        """Return the id of the episode that has a caller's key, or is a goal's; or ''."""
        return self.recorder().writer.id_for(goal_key(goal_id) if goal_id else self.key_in(ns, key))

    def follow_odometry(self, frame: str, run: str) -> None:
        self.frames.follow(frame, run)

    def commit_soon(self) -> None:
        self.recorder().committer.hurry()

    def backlog_size(self, of: str) -> int:
        return len(self.recorder().backlogs.get(of) or ())

    def now(self) -> float:
        """Return the present, as stored stamps are read."""
        with self._archive.lock:
            return self.timeline.now()

    @contextmanager
    def ground(self, archive: Archive | None = None) -> Iterator[Ground]:
        """Hold the memory still for a question."""
        archive = archive or self.archive()
        with archive.lock:
            yield self._ground(archive)

    def _ground(self, archive: Archive | None = None) -> Ground:
        archive = archive or self._archive
        return Ground(
            archive.views,
            archive.figures,
            archive.episodes,
            self.config,
            self.timeline.now(),
            archive.evicted['until'],
            archive.runs.origin if self.timeline.guess else None,
        )

    def add_pose(self, reading: float, pose: Pose | None, geo: Geo | None) -> None:
        """Add where the robot was, at a reading of the clock, to the track and the grid."""
        archive = self._archive
        with archive.lock:
            time = self.stored_time(reading)
            if pose:
                pose = self.frames.for_storing(pose, archive)
                archive.figures.track.add(time, pose)
                archive.figures.coverage.add(time, pose)
            if geo:
                archive.figures.coverage.add(time, geo)

    def stored_time(self, reading: float) -> float:
        """Return a time of this run's clock as stored stamps are read."""
        runs = self._archive.runs
        return (
            runs.corrected(Id(runs.origin, runs.seq + 1), reading)
            if self.timeline.guess
            else reading
        )

    def place_at(self, pose: Pose) -> str:
        """Return the name of the place that a pose is in, or ''."""
        with self._archive.lock:
            place = self._archive.views.places.at(self.frames.for_asking(pose, self._archive))
        return place.name if place else ''

    def complete(self, drafts: list[Draft], *, new: bool) -> None:
        """Fill in what drafts leave to the memory: the map and, if new, the time and namespace."""
        with self._archive.lock:
            reading = self.timeline.reading()
        for draft in drafts:
            fields = draft.fields
            for name in ('pose', 'target'):
                if name in fields:
                    fields[name] = self.frames.for_storing(fields[name], self._archive)
            if new:
                draft.defaults['stamp'] = reading
                if self.config.ns not in ('', DEFAULT_NAMESPACE):
                    draft.defaults['ns'] = self.config.ns

    def key_in(self, ns: str | None, key: str) -> str:
        """Return a caller's key as it is stored, since each namespace has its own."""
        ns = ns or self.config.ns
        return key if ns in ('', DEFAULT_NAMESPACE) or not key else f'{ns}\0{key}'

    def world(self) -> tuple[str, ...]:
        """Return the namespaces that a question which names none is about; none for all."""
        archive = self.archive()
        with archive.lock:
            return worlds.of(archive.views.columns, self.config.ns)

    def locate(self, filters: Filters, *, default_radius: bool) -> None:
        """Put a query's place and times in the store's terms."""
        archive = self._archive
        if isinstance(filters.near, str):
            place = archive.views.places.named(filters.near, filters.namespaces)
            if place is None:
                raise NotFoundError(f'no place is named {filters.near!r}')
            filters.near = place.centre
            if filters.radius is None and default_radius:
                filters.radius = max(place.extent, self.config.near_radius)
        elif isinstance(filters.near, Pose):
            filters.near = self.frames.for_asking(filters.near, archive)
        if filters.near is not None and filters.radius is None and default_radius:
            filters.radius = self.config.near_radius
        filters.since = filters.since and self.stored_time(filters.since)
        filters.until = filters.until and self.stored_time(filters.until)

    def close(self) -> None:
        """Commit what is queued, and let go of the models and the store."""
        if self.closed:
            return
        self.closed = True
        try:
            if self._recorder:
                self._recorder.close()
        finally:
            self.encoders.close()
            self.store.close()

    def _latest_moment(self) -> float:
        columns = self._archive.views.columns
        return float(columns['last_seen'].max(where=columns['alive'], initial=0))

    def _correct(self, corrections: list[Correction], moved: Correction) -> None:
        if self._recorder is None:
            return
        archive, columns = self._archive, self._archive.views.columns
        archive.runs.set_corrections(corrections)
        self._recorder.writer.save_run()
        self._recorder.usage.shift(moved.low, moved.high, moved.offset)
        archive.figures.track.shift(moved.low, moved.high, moved.offset)
        affected = (columns['last_seen'] >= moved.low) & (columns['stamp'] <= moved.high)
        for slot in np.flatnonzero(affected & columns['alive']).tolist():
            if record := archive.record(slot):
                archive.index(slot, record)
        self._recorder.committer.hurry()
