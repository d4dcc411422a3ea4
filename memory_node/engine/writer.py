"""The one interface through which a memory is changed.

A change shows in the indexes at once, and is queued for the disk. No method may be called with
`durable`, or to commit, from inside a snapshot.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import cast

from memory_node.corrections import PoseCorrection
from memory_node.derived.logbook import RECORDING, Logbook
from memory_node.draft import Attachments, Draft, goal_key, key_in
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.engine.changes import Changes, Stored
from memory_node.engine.commit import Committer
from memory_node.engine.embedding import Embedder
from memory_node.engine.erasure import Eraser
from memory_node.engine.eviction import Evictor
from memory_node.engine.image_retention import ImageRetention
from memory_node.engine.objects import REGIONS, ObjectWriter
from memory_node.engine.poses import PoseCorrector
from memory_node.engine.reader import EpisodeReader
from memory_node.engine.records import Receipt, RecordWriter
from memory_node.engine.run_times import RunTimes
from memory_node.engine.spaces import wrong_dimension
from memory_node.engine.usage import Usage
from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.geometry import Geo, Pose, is_odometry, on_map
from memory_node.reader import Row, Rows, Snapshot
from memory_node.storage.write_queue import Write

_OF_A_REPORT = {'target', 'extent', 'subject', 'text', 'state'}
_AT_ONCE = 100  # Queries wait while a group is stored.


class EpisodeWriter:
    """Stores episodes, and runs the threads that embed and commit them.

    Attributes:
        images: Keeps out and drops the images that the settings do not allow.
        objects: Feeds the object map.
        records: Stores raw records that were made elsewhere, for sync and import.
        sleeping: Held by the one consolidation cycle that may run.
    """

    def __init__(
        self, reader: EpisodeReader, encoders: Encoders, tagger: ZeroShotTagger | None
    ) -> None:
        snapshot, rebuilder = reader.partial_snapshot(), reader.rebuilder
        self._snapshot, self._run = snapshot, snapshot.run
        self._catalog = catalog = snapshot.catalog
        self._rebuilder, self._whole = rebuilder, reader.snapshot
        self._changes = Changes(snapshot)
        self._poses = PoseCorrector(snapshot, self._changes)
        self._usage = Usage(catalog)
        self._evictor = Evictor(snapshot, self._changes)
        self.objects = ObjectWriter(snapshot, self._changes, self._evictor, encoders)
        if catalog.store.index_room() < 0:  # Much must go, so all of it is weighed.
            rebuilder.finish()
        catalog.store.shrink(self._evictor)
        self._times = RunTimes(snapshot, self._changes, self._usage, self.objects, self.commit_soon)
        period = snapshot.config.commit_period
        self._committer = Committer(catalog.store, self._evictor, self._save_kept_back, period)
        jobs = self.objects.jobs()
        self._embedder = Embedder(catalog, self._changes, encoders, tagger, snapshot.config, jobs)
        self.records = RecordWriter(snapshot, self._changes)
        self.sleeping = threading.Lock()
        self._eraser = Eraser(snapshot, self._changes, self._committer)
        self._eraser.resume(rebuilder.finish)
        self.images = ImageRetention(snapshot, self._changes, self._awaits_model, self.keep_up)

    def add(self, drafts: list[Draft], *, durable: bool) -> list[str]:
        """Store new episodes and return their ids. This is the write path."""
        self._require_folder()
        self._fill_in_map(drafts)
        self._fill_in_time_and_namespace(drafts)
        self._check_dimensions(drafts)
        ids: list[str] = []
        writes: list[Write] = []
        for group in _in_groups(drafts):
            withheld = [self.images.withhold(draft, self._merges_into(draft)) for draft in group]
            self._embed_and_weigh(group, durable=durable)
            stored = self._changes.insert(group)  # Indexed and queued: they can be found.
            self._hold_images_and_report_objects(group, stored, withheld)
            ids += [episode_id for episode_id, _ in stored]
            writes += [write for _, write in stored if write]
            if self._committer.is_behind:
                self._commit_and_embed(writes, durable=durable)
                writes = []
        self._commit_and_embed(writes, durable=durable)
        return ids

    def amend(self, episode_id: str, draft: Draft, *, durable: bool) -> None:
        """Add to an episode."""
        self._require_folder()
        self._fill_in_map([draft])
        with self._snapshot:  # Reads the clock, so that an earlier step does not move its times.
            self._times.note()
            withheld = self.images.withhold(draft, episode_id)
            write = self._changes.amend(episode_id, draft)
            self.images.hold(episode_id, withheld)
            if write and draft.fields.keys() & _OF_A_REPORT and not draft.measured:
                self.objects.report(episode_id, again=True)
        self._commit_and_embed([write] if write else [], durable=durable)

    def restate(self, episode_id: str, draft: Draft) -> None:
        """Replace fields of a conclusion. What others have amended stays on top of them."""
        self._fill_in_map([draft])
        self._changes.restate(episode_id, draft)
        self._commit_and_embed([], durable=False)

    def forget(self, episode_id: str) -> None:
        """Delete an episode, on disk too, and have peers delete it."""
        with self._whole():  # What was concluded from it must go too.
            self._changes.forget(episode_id, own=True)
        self._committer.commit()

    def erase(self, choose: Callable[[Snapshot], Rows]) -> int:
        """Forget the chosen episodes, leave none of their bytes, and return how many they were."""
        self._require_folder()
        with self._whole() as snapshot:
            self.objects.save(final=True)  # What is kept back must be there to be chosen.
            rows = choose(snapshot)
            self._eraser.begin(rows)
        self._eraser.finish()
        return len(rows)

    def discard(self, episode_id: str) -> None:
        """Delete an episode as eviction does, with no mark that it was meant to be forgotten."""
        self._evictor.discard(episode_id)

    def merge(self, rows: Sequence[Row], summary: Draft) -> None:
        """Delete episodes, and in the same write store or restate the summary of them."""
        self._evictor.merge([row.handle for row in rows], summary)
        self._commit_and_embed([], durable=False)

    def shed(self, row: Row) -> bool:
        """Drop an episode's attachments, unless it is pinned or a model has yet to read them."""
        with self._catalog.lock:
            kept = not self._catalog.holds(row) or self._catalog.index.columns['pinned'][row.handle]
            return not (kept or self._embedder.awaits(row.handle)) and self._changes.shed(
                row.handle
            )

    def reinforce(self, rows: Rows, *, together: bool) -> None:
        """Count a recall of some rows, and if `together`, that they belong together.

        Call it within the snapshot that gave them.
        """
        self._usage.add(rows.field('handle'), self._snapshot.now, together=together)

    def judge(self, episode_id: str, *, helped: bool) -> None:
        """Count a planner's feedback on an episode, and commit it."""
        with self._snapshot as snapshot:
            self._usage.judge(episode_id, snapshot.now, helped=helped)
        self._committer.commit()

    def add_pose(self, reading: float, pose: Pose | None, geo: Geo | None) -> None:
        """Tell the derived views where the robot was at a reading of the clock."""
        with self._catalog.lock:
            time = self._snapshot.stored_time(reading)
            self._times.note(time)
            self._changes.begin_run()  # It says whose clock the track is on.
            self._logbook.hear(RECORDING, time)
            pose = pose and self._on_current_map(pose)
            self.images.add_position(time, pose, geo)
            if pose:
                self._snapshot.views.add_position(time, pose)
            if geo:
                self._snapshot.views.add_position(time, geo)

    def hear(self, sense: str, reading: float) -> None:
        """Log that a sense, such as 'imu', had a usable message at a reading of the clock."""
        with self._catalog.lock:
            self._logbook.hear(sense, self._snapshot.stored_time(reading))

    def add_battery(self, topic: str, reading: float, charge: float, charging: bool | None) -> None:
        """Log a battery's charge, from 0 to 1."""
        with self._catalog.lock:
            self._logbook.add_battery(topic, self._snapshot.stored_time(reading), charge, charging)

    def set_running(self, goals: Sequence[Episode]) -> None:
        """Say which goals are under way. One that is not stored yet has no id."""
        with self._catalog.lock:
            self._logbook.running = goals

    def correct_poses(self, correction: PoseCorrection) -> PoseCorrection:
        """Move the poses that this epoch has measured, and what was derived from them.

        Its times are readings of the clock. Returns all that the epoch has been corrected by.
        """
        total, step = self._poses.added(correction)
        if not step:
            return self._poses.total()
        with self._catalog.lock:
            step = self._poses.apply(total, step)  # From here on, it is on the stored timeline.
            self.objects.correct_poses(step)
            outcomes = self._poses.outcomes_during(step)
        for row in outcomes:  # One at a time, so that queries get their turn
            with self._catalog.lock:
                if self._catalog.holds(row):
                    self._changes.mark_anew(row.handle)
        return total

    def begin_epoch(self) -> None:
        """Keep later corrections off the poses so far: the clock went back, or the map changed."""
        self._poses.begin_epoch()

    def set_clock(self, before: float, after: float) -> None:
        """Correct this run's stamps, since a recording's clock was set from one time to another."""
        with self._catalog.lock:
            self._run.timeline.correct(before, after - before)

    def follow_odometry(self, frame: str, run: str) -> None:
        """Take an odometry run as the one that the robot is in."""
        self._run.odometry_runs[frame] = run

    def id_for(self, key: str = '', *, ns: str | None = None, goal_id: str = '') -> str:
        """Return the id of the episode that has a caller's key, or is a goal's; or ''."""
        stored = goal_key(goal_id) if goal_id else key_in(ns or self._run.config.ns, key)
        return self._changes.id_for(stored)

    def backlog_size(self, of: str) -> int:
        """Count this run's episodes that wait for a model: of 'text', 'regions' or 'image'."""
        backlog = self._embedder.backlogs.get(of)
        # A keyframe is worth having without regions, so their failure must not hold the camera up.
        return 0 if backlog is None or (of == REGIONS and backlog.last_error) else len(backlog)

    def disk_use(self) -> tuple[int, int]:
        """Return the bytes of data on disk, and how many the budget allows."""
        return self._catalog.store.used_bytes(), self._catalog.store.budget.data

    def errors(self) -> tuple[str, list[str]]:
        """Return why the last background commit failed, if it did, and any other warnings."""
        backlogs = self._embedder.backlogs.values()
        environment = self._catalog.store.environment
        failure = (environment and environment.displaced()) or self._committer.last_error
        warnings = [*(one.last_error for one in backlogs), self._eraser.unfinished]
        return failure, [*filter(None, warnings), *self.images.warnings()]

    def commit(self, promised: Sequence[Receipt] = ()) -> None:
        """Return when all that is queued is on disk. Raises if one of `promised` was refused."""
        self._committer.commit(cast(Sequence[Write], promised))

    def commit_soon(self) -> None:
        """Start a commit without waiting for it."""
        self._committer.hurry()

    def keep_up(self) -> None:
        """Between the steps of a long job: commit if much is queued, and start embedding."""
        if self._committer.is_behind:
            self._committer.commit()
        self._commit_and_embed([], durable=False)

    def flush(self, timeout: float | None) -> None:
        """Return when all that is stored now is embedded and on disk."""
        self._require_folder()
        until = None if timeout is None else time.monotonic() + timeout
        if self._catalog.unread:  # What waits for a model is not known until then.
            self._committer.commit()
            self._rebuilder.finish(until)
        pending = [(backlog, backlog.pending()) for backlog in self._embedder.backlogs.values()]
        self._finish_views()
        self._committer.commit()  # Safe on disk even if a model then fails
        for backlog, numbers in pending:
            backlog.wait(numbers, until)
        self.images.sweep()
        self.objects.save(final=True)
        if texts := self._embedder.backlogs.get(
            'text'
        ):  # Of the changes that have been found since
            texts.wait(texts.pending(tracked=True), until)
        self._committer.commit()

    def close(self) -> None:
        """Stop the threads and commit what is queued."""
        self.images.stop()
        self._embedder.close()
        self._committer.stop()
        self._times.close()
        self._finish_views()
        self.objects.save(final=True)
        self._committer.commit()

    @property
    def _logbook(self) -> Logbook:
        return self._snapshot.view(Logbook)

    def _require_folder(self) -> None:
        if environment := self._catalog.store.environment:
            environment.require_in_place()

    def _finish_views(self) -> None:
        with self._catalog.lock:
            self._snapshot.views.finish()

    def _fill_in_map(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            for name in ('pose', 'target'):
                if name in draft.fields:
                    draft.fields[name] = self._on_current_map(draft.fields[name])

    def _on_current_map(self, pose: Pose) -> Pose:
        if not pose.map_id and is_odometry(pose.frame):
            self._run.odometry_runs.setdefault(pose.frame, f'run-{self._snapshot.origin:016x}')
        if not pose.map_id and pose.frame not in self._run.odometry_runs:
            return on_map(pose, self._run.config.map_id)  # Not into a run of an earlier day
        return self._snapshot.on_current_map(pose)

    def _fill_in_time_and_namespace(self, drafts: list[Draft]) -> None:
        with self._catalog.lock:
            reading = self._run.timeline.reading()
            self._times.note()
        for draft in drafts:
            draft.defaults['stamp'] = reading
            if self._run.config.ns not in ('', DEFAULT_NAMESPACE):
                draft.defaults['ns'] = self._run.config.ns

    def _check_dimensions(self, drafts: list[Draft]) -> None:
        """Refuse a batch before any of it is stored."""
        dimensions: dict[str, int] = {}
        for draft in drafts:
            for space, vector in draft.vectors.items():
                self._catalog.spaces.check(space, len(vector))
                if dimensions.setdefault(space, len(vector)) != len(vector):
                    raise wrong_dimension(space, len(vector), dimensions[space])

    def _embed_and_weigh(self, drafts: list[Draft], *, durable: bool) -> None:
        for draft in drafts:
            if durable and not self._changes.id_for(draft.key):
                self._embedder.embed_now(draft)  # Otherwise its backlog embeds it later.
            self._embedder.weigh_drives(draft)

    def _hold_images_and_report_objects(
        self, drafts: list[Draft], stored: list[Stored], withheld: list[Attachments]
    ) -> None:
        for draft, (episode_id, write), images in zip(drafts, stored, withheld, strict=True):
            if images and (write or draft.merges):
                self.images.hold(episode_id, images)
            if write and 'target' in draft.fields and 'target' not in draft.measured:
                self.objects.report(episode_id, again=False)

    def _commit_and_embed(self, writes: list[Write], *, durable: bool) -> None:
        if durable:
            self._committer.commit(writes)
        elif self._committer.is_behind:
            self._committer.hurry()
        for backlog in self._embedder.backlogs.values():
            backlog.wake()

    def _merges_into(self, draft: Draft) -> str:
        return self._changes.id_for(draft.key) if draft.merges else ''

    def _awaits_model(self, slot: int) -> bool:
        """Tell whether a model that is working has yet to read a slot."""
        is_failing = any(backlog.last_error for backlog in self._embedder.backlogs.values())
        return not is_failing and self._embedder.awaits(slot)

    def _save_kept_back(self) -> None:
        with self._catalog.lock:
            self._usage.save()
            self.objects.save()
            self._snapshot.views.save()


def _in_groups(drafts: list[Draft]) -> Iterator[list[Draft]]:
    """Group the drafts, in order. One that may be large, or may act on others, goes alone."""
    group: list[Draft] = []
    for draft in drafts:
        is_alone = draft.attachments or draft.merges or 'target' in draft.fields
        if group and (is_alone or len(group) == _AT_ONCE):
            yield group
            group = []
        if is_alone:
            yield [draft]
        else:
            group.append(draft)
    if group:
        yield group
