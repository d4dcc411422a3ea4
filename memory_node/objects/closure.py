"""After a loop closure: objects follow the poses that they were seen from, and copies merge.

Drift shows a known thing in a wrong place. That makes a copy of it, or is taken for a change, or
for a sighting of its neighbour. Each is undone here, once the two looks have moved apart.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from memory_node.corrections import PoseCorrection
from memory_node.episode import Episode
from memory_node.geometry import Pose
from memory_node.objects import association, history
from memory_node.objects.history import FROM, MOVED
from memory_node.objects.looks import Floats, pose_at, position_of
from memory_node.objects.store import OWN_CHANGES, ObjectStore, TrackedRecords
from memory_node.objects.tracked import GONE, TrackedObject, TrackState
from memory_node.reader import Snapshot

_APART = 0.25  # Metres by which two looks must shift against each other to be doubted
_NEGLIGIBLE = 1e-3
_CHANGE_FIELDS = (
    *('kind', 'source', 'ns', 'stamp', 'text', 'subject', 'labels', 'target', 'extent', 'pose'),
    *('geo', 'importance', 'attributes', 'links'),
)


class Closure:
    """Applies one step of the correction of an epoch's poses."""

    def __init__(
        self,
        snapshot: Snapshot,
        records: TrackedRecords,
        store: ObjectStore,
        step: PoseCorrection,
        epoch: str,
    ) -> None:
        self._snapshot, self._records, self._store = snapshot, records, store
        self._step, self._epoch = step, epoch
        self._shifts: dict[TrackedObject, Floats] = {}

    def apply(self) -> None:
        """Move the objects and the changes, take back false changes, and merge copies."""
        store, (first, *_), last = self._store, self._step.times, self._step.times[-1]
        store.save_all()
        for one in [*store.select(since=first, until=last), *store.candidates]:
            if one.state.epoch == self._epoch and self._covers(one.like):
                self._move(one)
        store.save_all()
        for row in self._snapshot.select(OWN_CHANGES.where(since=first), 'newest'):
            if (stored := self._records.read(row.id)) and isinstance(stored.tracking, dict):
                self._correct_change(stored.episode, stored.tracking)
        self._merge_copies()

    def _covers(self, pose: Pose | None) -> bool:
        return pose is not None and self._step.covers(pose.frame, pose.map_id)

    def _shift(self, time: float, point: Floats) -> Floats:
        return np.asarray(self._step.move(np.array([time]), point[None])[0] - point)

    def _move(self, one: TrackedObject) -> None:
        state, shift = one.state, self._shift(one.last, one.whereabouts)
        if state.passes and one.position is not None:
            shift = self._move_passes(one, one.position)
        if state.absence and state.missed_at:
            doubt = shift - self._shift(state.missed_at, one.whereabouts)
            if np.linalg.norm(doubt) > _APART and not one.gone:
                state.absence, state.doubts = 0.0, 0
        one.earlier = {
            time: looks
            for time, looks in one.earlier.items()
            if np.linalg.norm(shift - self._shift(time, one.whereabouts)) <= _APART
        }
        one.pose = one.pose and self._step.apply(one.last, one.pose)
        one.shift(shift)
        if np.linalg.norm(shift) > _NEGLIGIBLE:
            self._shifts[one] = shift
            self._store.note_change(one)

    def _move_passes(self, one: TrackedObject, position: Floats) -> Floats:
        """Move each pass by its own time, and return how far that moves their mean."""
        passes = np.array(one.state.passes)
        times, shares, before = passes[:, 0], passes[:, 1], passes[:, 2:].copy()
        after = passes[:, 2:] = self._step.move(times, before)
        parted = np.linalg.norm(after - before - (after - before)[0], axis=1) > _APART
        parted &= np.linalg.norm(after - after[0], axis=1) > association.SAME_PLACE + one.size
        one.state.passes = passes[~parted].tolist()
        if not parted.any():
            return np.asarray(shares @ (after - before) / shares.sum())
        if one.label:  # Those sightings were of another thing, which may have no object yet.
            self._split_off(one, passes[parted][-1], (after - before)[parted][-1])
        weights = shares[~parted] + 1e-9
        passes[~parted, 1] = weights = weights / weights.sum()
        one.state.passes = passes[~parted].tolist()
        return np.asarray(weights @ after[~parted] - position)

    def _split_off(self, one: TrackedObject, seen: Floats, shift: Floats) -> None:
        time, position = float(seen[0]), seen[2:]
        state = TrackState(list(one.state.sources), one.state.weight, epoch=self._epoch)
        state.passes = [[time, 1.0, *position.tolist()]]
        other = TrackedObject(one.ns, one.like, time, time, '', one.label, one.score, state=state)
        other.position, other.radius, other.count = position, one.radius, 2
        self._store.save(other)
        self._shifts[other] = shift

    def _correct_change(self, said: Episode, tracking: dict[str, Any]) -> None:
        earlier, target = tracking.get('earlier'), said.target
        if not (tracking.get('epoch') == self._epoch and isinstance(earlier, float) and target):
            return
        if not self._covers(target):
            return
        at, attributes = position_of(target), dict(said.attributes)
        before = history.old_position(said)
        then, now = (
            self._shift(earlier, at if before is None else before),
            self._shift(said.stamp, at),
        )
        drift = np.add(tracking.get('drift', 0.0), now - then)
        at = at + (then if GONE in said.labels else now)
        one = self._store.get(history.object_of(said))
        if before is not None:
            attributes[FROM] = history.written(before := before + then)
        if (
            one
            and np.linalg.norm(drift) > association.SAME_PLACE
            and self._retract(said, one, before)
        ):
            return
        if max(np.linalg.norm(then), np.linalg.norm(now)) > _NEGLIGIBLE:
            fields = {name: getattr(said, name) for name in _CHANGE_FIELDS}
            fields['pose'] = said.pose and self._step.apply(said.stamp, said.pose)
            fields |= {'target': pose_at(at, target)}
            fields['attributes'] = attributes
            self._records.write(said.id, fields, tracking | {'drift': drift.tolist()})

    def _retract(self, said: Episode, one: TrackedObject, before: Floats | None) -> bool:
        """Take back a change, unless it is a move from a spot that is empty even so."""
        if MOVED in said.labels and before is not None:
            old = replace(one, position=before)
            near = self._store.around(one.ns, old.target(), association.SAME_PLACE + 2 * one.size)
            if not any(association.are_one(old, other) and not other.gone for other in near):
                return False
        self._records.delete(said.id)
        one.state.appeared = False
        if GONE in said.labels and one.gone:
            one.gone, one.state.absence, one.state.doubts = False, 0.0, 0
        self._store.save(one)
        return True

    def _merge_copies(self) -> None:
        pairs = []
        for one, shift in self._shifts.items():
            if one.position is None or one.gone or np.linalg.norm(shift) <= _APART / 2:
                continue
            for other in self._store.around(
                one.ns, one.target(), association.SAME_PLACE + one.size
            ):
                have_met = np.linalg.norm(shift - self._shifts.get(other, 0.0)) > _APART
                if have_met and not other.gone and association.are_one(one, other):
                    pairs.append((math.dist(one.position, other.whereabouts), one, other))
        merged: set[TrackedObject] = set()
        for _, *pair in sorted(pairs, key=lambda pair: pair[0]):
            if merged.isdisjoint(pair) and not any(one.is_removed for one in pair):
                merged.update(pair)
                self._store.merge(*pair)


def shift_times(
    snapshot: Snapshot,
    records: TrackedRecords,
    store: ObjectStore,
    low: float,
    high: float,
    offset: float,
) -> None:
    """Move the times from `low` to `high`, which a wrong clock gave, by `offset`."""

    def moved(time: float) -> float:
        return time + offset * (low <= time <= high)

    store.save_all()
    for one in [*store.select(since=low, until=high), *store.candidates]:
        one.first, one.last, state = moved(one.first), moved(one.last), one.state
        state.missed_at, one.earlier = moved(state.missed_at), {}
        state.passes = [[moved(time), *rest] for time, *rest in state.passes]
        store.note_change(one)
    store.save_all()
    for row in snapshot.select(OWN_CHANGES.where(since=low, until=high)):
        if stored := records.read(row.id):
            fields = {name: getattr(stored.episode, name) for name in _CHANGE_FIELDS}
            records.write(row.id, fields | {'stamp': moved(stored.episode.stamp)}, {})
