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
from memory_node.objects.history import APPEARED, FROM, LEFT_AT, MOVED
from memory_node.objects.looks import Floats, pose_at, position_of
from memory_node.objects.store import OWN_CHANGES, ObjectStore, TrackedRecords
from memory_node.objects.tracked import GONE, PASS, Stay, TrackedObject, TrackState
from memory_node.reader import Snapshot

_APART = 0.25  # Metres by which two looks must shift against each other to be doubted
_DRIFT = 0.3  # Metres of drift between two looks that may have made a change seem so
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
        store.save_all()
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
        if one.left:
            stay, then = self._moved(one.left)
            one.left = stay
            if np.linalg.norm(shift - then) > association.SAME_PLACE:
                self._put_back(one, stay, then)
                self._store.note_change(one)

    def _moved(self, stay: Stay) -> tuple[Stay, Floats]:
        """Return a stay as it is corrected, and by how much."""
        time, *at = stay.anchor
        shift = self._shift(time, np.array(at))
        return Stay(stay.position + shift, stay.last, [time, *(at + shift).tolist()]), shift

    def _move_passes(self, one: TrackedObject, position: Floats) -> Floats:
        """Move each pass by its own time, and return how far that moves their mean."""
        passes = np.array(one.state.passes)
        times, shares, before = passes[:, 0], passes[:, 1], passes[:, 2:].copy()
        after = passes[:, 2:] = self._step.move(times, before)
        parted = np.linalg.norm(after - before - (after - before)[0], axis=1) > _APART
        if parted.any():  # Drift has made it seem hard to see.
            one.state.refuted, one.state.misses, one.state.hollow = 0.0, 0, 0
        same = (
            max(association.SAME_PLACE, one.size)
            if one.label
            else association.SAME_PLACE + one.size
        )
        parted &= np.linalg.norm(after - after[0], axis=1) > same
        one.state.passes = passes[~parted].tolist()
        if not parted.any():
            return np.asarray(shares @ (after - before) / shares.sum())
        if one.label:  # Those sightings were of other things, which may have no objects yet.
            for seen, shift in zip(passes[parted], (after - before)[parted], strict=True):
                self._split_off(one, seen, shift)
            one.count = max(one.count - round(one.count * shares[parted].sum()), min(one.count, 3))
        weights = shares[~parted] + 1e-9
        passes[~parted, 1] = weights = weights / weights.sum()
        one.state.passes = passes[~parted].tolist()
        return np.asarray(weights @ after[~parted] - position)

    def _split_off(self, one: TrackedObject, seen: Floats, shift: Floats) -> None:
        """Make an object of a pass: its time, its share of the sightings, and its position."""
        time, position, ours = float(seen[0]), seen[2:], one.state
        state = TrackState(list(ours.sources), ours.weight, ours.inward, ours.sunk, time)
        state.epoch, state.passes = self._epoch, [[time, 1.0, *position.tolist()]]
        other = TrackedObject(one.ns, one.like, time, time, '', one.label, one.score, state=state)
        other.position, other.radius = position, one.radius
        other.count = max(1, round(one.count * seen[1]))
        self._store.save(other)
        self._shifts[other] = shift

    def _put_back(self, one: TrackedObject, stay: Stay, shift: Floats) -> None:
        """Undo a labelled thing's move. What was seen in its new spot is another thing."""
        if one.position is not None:
            seen = np.array([one.last, 0.5, *one.position])
            self._split_off(one, seen, self._shifts.get(one, shift))
        time, *at = stay.anchor
        one.set_passes([[time, 1.0, *at]], self._epoch)
        one.latest, one.left, one.last, one.gone = None, None, stay.last, False
        one.state.absence, one.state.doubts, one.state.arrived = 0.0, 0, one.first
        self._shifts[one] = shift

    def _correct_change(self, said: Episode, tracking: dict[str, Any]) -> None:
        earlier, target = tracking.get('earlier'), said.target
        if not (tracking.get('epoch') == self._epoch and isinstance(earlier, float) and target):
            return
        if not self._covers(target):
            return
        at, attributes = position_of(target), dict(said.attributes)
        before = history.old_position(said)
        old = at if before is None else before
        stay, then = self._moved(Stay(old, earlier, tracking.get('anchor') or [earlier, *old]))
        now = self._shift(said.stamp, at)
        drift = np.add(tracking.get('drift', 0.0), now - then)
        one = self._store.get(history.object_of(said))
        if one and np.linalg.norm(drift) > _DRIFT and self._retract(said, one, stay, then):
            return
        if max(np.linalg.norm(then), np.linalg.norm(now)) > _NEGLIGIBLE:
            if before is not None:
                attributes[FROM] = history.written(stay.position)
            fields = {name: getattr(said, name) for name in _CHANGE_FIELDS}
            fields['pose'] = said.pose and self._step.apply(said.stamp, said.pose)
            fields['target'] = pose_at(at + (then if GONE in said.labels else now), target)
            fields['attributes'] = attributes
            tracking = tracking | {'drift': drift.tolist(), 'anchor': stay.anchor}
            self._records.write(said.id, fields, tracking)

    def _retract(self, said: Episode, one: TrackedObject, stay: Stay, shift: Floats) -> bool:
        """Take back a change, unless it is a move that drift cannot account for."""
        if MOVED in said.labels:
            old = replace(one, position=stay.position + one.state.inward)
            near = self._store.around(one.ns, old.target(), association.SAME_PLACE + 2 * one.size)
            is_filled = any(association.are_one(old, other) and not other.gone for other in near)
            if one.label and (is_filled or self._snapshot.count(history.kind_of(one)) > 1):
                self._put_back(one, stay, shift)
            elif not is_filled:
                return False
        self._records.delete(said.id)
        one.state.appeared = False
        if APPEARED in said.labels and one.first < said.stamp and one.state.passes:
            one.gone = one.state.passes[-1][0] < said.stamp - PASS  # What was seen was a neighbour.
        if GONE in said.labels and one.gone:
            one.gone, one.state.absence, one.state.doubts = False, 0.0, 0
        self._store.save(one)
        return True

    def _merge_copies(self) -> None:
        pairs = []
        for one, shift in self._shifts.items():
            if one.position is None or one.gone or np.linalg.norm(shift) <= _APART / 2:
                continue
            reach = association.SAME_PLACE + one.size + 2 * one.state.sunk
            for other in self._store.around(one.ns, one.target(), reach):
                if other is not one and not other.gone and association.are_one(one, other):
                    have_met = np.linalg.norm(shift - self._shifts.get(other, 0.0)) > _APART
                    pairs.append((math.dist(one.position, other.whereabouts), one, other, have_met))
        kept: dict[TrackedObject, TrackedObject] = {}  # What each has been merged into
        for _, one, other, have_met in sorted(pairs, key=lambda pair: pair[0]):
            if not (one.label and other.label) and (one in kept or other in kept):
                continue
            while one.is_removed and one in kept:
                one = kept[one]
            while other.is_removed and other in kept:
                other = kept[other]
            if one is other or one.is_removed or other.is_removed:
                continue
            if one.label and other.label and not _are_copies(one, other, have_met=bool(have_met)):
                continue
            if have_met or (one.label and other.label):
                kept[one] = kept[other] = self._merge(one, other)

    def _merge(self, one: TrackedObject, other: TrackedObject) -> TrackedObject:
        """Merge two copies. The less that one had to be moved, the more its position counts."""
        pair = one, other
        shifts = [float(np.linalg.norm(self._shifts.get(each, 0.0))) for each in pair]
        trust = np.array([min(each.count, 10) for each in pair]) / np.add(shifts, _APART) ** 2
        passes = sorted(
            [time, share * weight, *at]
            for each, weight in zip(pair, (trust / trust.sum()).tolist(), strict=True)
            for time, share, *at in each.passes(self._epoch)
        )
        merged = self._store.merge(one, other)
        merged.set_passes(passes, self._epoch)
        self._store.note_change(merged)
        return merged


def _are_copies(one: TrackedObject, other: TrackedObject, *, have_met: bool) -> bool:
    """Tell whether two labelled objects fill one spot, or are close and never seen together."""
    gap = math.dist(one.whereabouts, other.whereabouts)
    if one.radius and other.radius and gap < min(one.radius, other.radius):
        return True
    ours, theirs = (
        [time for time, share, *_ in each.state.passes if share * each.count >= 2]
        for each in (one, other)
    )
    apart = all(abs(time - then) > PASS for time in ours for then in theirs)
    return have_met and apart and association.are_one(one, other)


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
        state.missed_at, state.arrived = moved(state.missed_at), moved(state.arrived)
        one.earlier, one.still_since = {}, moved(one.still_since)
        if stay := one.left:
            one.left = Stay(
                stay.position, moved(stay.last), [moved(stay.anchor[0]), *stay.anchor[1:]]
            )
        state.passes = [[moved(time), *rest] for time, *rest in state.passes]
        store.note_change(one)
    store.save_all()
    for row in snapshot.select(OWN_CHANGES.where(since=low, until=high)):
        if stored := records.read(row.id):
            fields = {name: getattr(stored.episode, name) for name in _CHANGE_FIELDS}
            tracking = dict(stored.tracking) if isinstance(stored.tracking, dict) else {}
            if isinstance(tracking.get('earlier'), float):
                tracking['earlier'] = moved(tracking['earlier'])
            if anchor := tracking.get('anchor'):
                tracking['anchor'] = [moved(anchor[0]), *anchor[1:]]
            if LEFT_AT in stored.episode.attributes:
                left = repr(moved(history.left_at(stored.episode)))
                fields['attributes'] = {**stored.episode.attributes, LEFT_AT: left}
            records.write(row.id, fields | {'stamp': moved(stored.episode.stamp)}, tracking)
