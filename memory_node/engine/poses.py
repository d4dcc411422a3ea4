"""Applies corrections of past poses to a run's record, the indexes and the derived views.

No episode is rewritten. One whose pose was measured names its epoch and its time, and is moved on
read by all that the epoch has been corrected by. An *epoch* is a stretch of a run in which the
clock did not go back and the map stayed the same, so that a time stands for one pose.
"""

from dataclasses import replace

import numpy as np

from memory_node.corrections import UNMOVED, PoseCorrection
from memory_node.engine.changes import Changes
from memory_node.engine.slot_rows import SlotRows
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.reader import Rows
from memory_node.storage.runs import MAX_KNOTS


class PoseCorrector:
    """Corrects the poses of this run's current epoch. One thread at a time may call it."""

    def __init__(self, snapshot: LocalSnapshot, changes: Changes) -> None:
        self._snapshot, self._changes = snapshot, changes
        self._catalog, self._runs = snapshot.catalog, snapshot.catalog.runs

    def total(self) -> PoseCorrection:
        """Return all that the epoch's poses have been corrected by, by readings of the clock."""
        runs = self._runs
        return runs.pose_corrections(runs.origin).get(runs.epoch) or PoseCorrection.none()

    def begin_epoch(self) -> None:
        """Put the poses so far beyond the reach of later corrections."""
        with self._catalog.lock:
            self._runs.begin_epoch()
            self._catalog.in_epoch = np.zeros(0, np.bool_)
            self._snapshot.views.begin_epoch()

    def added(self, correction: PoseCorrection) -> tuple[PoseCorrection, PoseCorrection]:
        """Return the total with one more correction, and the step from the present total to it.

        The step is `correction` but for the knots that the total does without. This needs no lock.
        """
        before = self.total()
        map_id = correction.map_id or self._snapshot.config.map_id
        total = before.then(replace(correction, map_id=map_id))
        total = total.simplified(MAX_KNOTS, since=correction.times[0])
        return total, before.inverse().then(total).trimmed(UNMOVED)

    def apply(self, total: PoseCorrection, step: PoseCorrection) -> PoseCorrection:
        """Store what `added` gave, under the lock. Returns the step on the stored timeline."""
        self._move_index(self.total(), total)
        self._runs.set_pose_correction(total)
        self._changes.save_run()
        step = step.retimed([self._snapshot.run.timeline.stored(time) for time in step.times])
        self._snapshot.views.correct_poses(step)
        return step

    def outcomes_during(self, step: PoseCorrection) -> Rows:
        """Return the actions that a step may have moved into another place."""
        columns = self._catalog.index.columns
        during = (columns['last_seen'] >= step.times[0]) & (columns['stamp'] <= step.times[-1])
        ended = columns['alive'] & (columns['outcome'] != 0) & bool(self._snapshot.places.current())
        return SlotRows(self._catalog, np.flatnonzero(during & ended))

    def _move_index(self, before: PoseCorrection, after: PoseCorrection) -> None:
        """Move the indexed positions all at once, without reading a record."""
        index, columns = self._catalog.index, self._catalog.index.columns
        slots, times = np.flatnonzero(self._catalog.in_epoch), columns['measured']
        frames = [columns.code(f'{after.frame}\0{map_id}') for map_id in ('', after.map_id)]
        in_span = (times[slots] >= after.times[0]) & (times[slots] <= after.times[-1])
        slots = slots[in_span & np.isin(columns['frame'][slots], frames) & columns['alive'][slots]]
        points = np.column_stack([columns[axis][slots] for axis in 'xyz'])
        points = after.move(times[slots], before.inverse().move(times[slots], points))
        for axis, moved in zip('xyz', points.T, strict=True):
            columns.set_many(axis, slots, moved)
        index.revision += 1
