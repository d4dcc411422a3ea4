"""The evidence of change in a detector's messages, which come often and may have no depth.

Without depth, a miss counts only along a line on which the thing has been seen, and only if nothing
has come to stand in that line. Walls are never known, and so need not be.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memory_node.derived.viewpoints import VISIT_GAP, Viewpoints, Visit
from memory_node.objects import change, naming
from memory_node.objects.change import ChangeEvidence
from memory_node.objects.looks import Floats, Look, Visibility
from memory_node.objects.tracked import TrackedObject
from memory_node.transform import Transform

_MAX_LABELS, _MAX_OCCLUDERS = 200, 12
_SAME_LINE = 0.1  # Metres
_STILL_THERE = 0.4
_PASSER_BY = 2.0  # Seconds for which one that has been missed may still be in the way
_WALKING = 0.5  # Metres a second by which its whereabouts spread meanwhile
_STILL, _NEARBY = (0.1, 3.0), (1.5, 15.0)  # Metres and degrees between two poses
_EDGE = np.array([0.05, 0.1, 0.05])  # Of the field of view: azimuth, elevation and range

Occluder = tuple[Floats, float]  # A position and a radius


class DetectorEvidence(ChangeEvidence):
    """What one message of a detector says. `known` are the objects around it."""

    def __init__(self, look: Look, viewpoints: Viewpoints, known: Sequence[TrackedObject]) -> None:
        super().__init__(look, viewpoints)
        self._known = known

    def of_seen(self, seen: Sequence[TrackedObject]) -> None:
        """Also learn which labels the detector knows."""
        known = self._note.get('labels', [])
        if labels := [one.label for one in seen if one.label not in known]:
            self._note['labels'] = [*known, *dict.fromkeys(labels)][-_MAX_LABELS:]
            self._viewpoints.keep_note(self._look.source)
        super().of_seen(seen)

    def _weights(self, missed: list[TrackedObject], seen: Sequence[TrackedObject]) -> list[float]:
        look = self._look
        shows = self._visibility(look, missed)
        # What is seen tells how far off the robot's pose is. A spot must be empty even so.
        errors = [
            one.latest - one.rested.position
            for one in seen
            if one.rested and one.latest is not None
        ]
        if errors and (is_empty := shows == Visibility.EMPTY).any():
            shifted = self._visibility(look, missed, shift=np.median(errors, axis=0) * (1, 1, 0))
            shows = np.where(is_empty, shifted, shows)
        others = [one for one in dict.fromkeys([*seen, *self._known]) if self._may_hide(one)]
        # One that was only glimpsed from this very pose is in view by its own account.
        weights = [
            self._weigh_miss(one, shown, others)
            if shown > Visibility.HIDDEN or self._is_unconfirmed_here(one)
            else 0.0
            for one, shown in zip(missed, shows.tolist(), strict=True)
        ]
        # A look that shows none of several things is more likely dark or blurred than right.
        doubtful = [
            0 < w < change.SEEN_THROUGH and change.is_established(one)
            for w, one in zip(weights, missed, strict=True)
        ]
        if not seen and sum(doubtful) >= 3:
            return [w / 4 if is_so else w for w, is_so in zip(weights, doubtful, strict=True)]
        return weights

    def _weigh_miss(self, one: TrackedObject, shown: int, others: list[TrackedObject]) -> float:
        look = self._look
        assert look.origin is not None
        assert one.position is not None
        metres = math.dist(look.origin[:2], one.position[:2])
        if metres > 1.05 * max(one.farthest() or change.DEFAULT_RANGE, self.reach()):
            return 0.0
        if shown == Visibility.EMPTY and change.is_solid(one):
            return change.SEEN_THROUGH + change.miss(one)
        if look.is_silent:
            return 0.0
        is_watched = look.time - one.last < VISIT_GAP
        if not change.is_established(one):  # With depth, a false detection lands on something.
            is_open = (is_watched and one.count == 1) or one.was_seen_from(look.origin)
            return change.miss(one) * is_open
        if shown in (Visibility.OCCUPIED, Visibility.FLAT) and not change.may_have_left(
            one, shown, others
        ):
            return 0.0
        weight = change.miss(one) * _is_open(one, look.origin)
        if weight and shown == Visibility.NO_DEPTH:
            # What stood there while it was seen does not hide it.
            since = min(one.state.arrived + VISIT_GAP, one.last - 1)
            come = [
                self._occluder(other)
                for other in others
                if other is not one and (_is_passing(other) or other.state.arrived > since)
            ]
            weight *= not look.is_blocked(one.position, come)
        if is_watched:  # Things are seldom taken before the robot's eyes, and often pass a corner.
            weight /= 2 if self._has_stood_still(one) else 3
        return weight

    def _is_unconfirmed_here(self, one: TrackedObject) -> bool:
        return not change.is_established(one) and self._has_stood_still(one)

    def _may_hide(self, one: TrackedObject) -> bool:
        is_recent = self._look.time - one.last <= _PASSER_BY
        is_there = not (one.gone or _is_passing(one)) and change.is_established(one)
        return one.position is not None and (is_recent or is_there)

    def _occluder(self, one: TrackedObject) -> Occluder:
        assert one.position is not None
        if one.latest is None or not _is_passing(one):
            return one.position, one.size
        return one.latest, one.size + _WALKING * abs(self._look.time - one.last)

    def _has_stood_still(self, one: TrackedObject) -> bool:
        return bool(one.pose and change.is_same_pose(Transform.of(one.pose), self._look, _STILL))

    def _of_earlier(self, visit: Visit, new: list[TrackedObject]) -> None:
        look = self._look
        new = [o for o in new if visit['last'] < o.first and visit['first'] not in o.earlier]
        if not new:
            return
        is_still = change.is_same_pose(
            Transform.from_floats(visit['sensor']), look, _STILL, of_sensor=True
        )
        # A first position is too rough. But a visit that goes on will not be an earlier one again.
        new = [
            one
            for one in new
            if is_still or (one.count >= 3 and visit['last'] < one.first - VISIT_GAP)
        ]
        then = change.look_of(visit, look) if new else None
        if then is None or then.origin is None:
            return
        count = visit['count'] if is_still else min(visit['count'], change.LOOKS_PER_VISIT)
        detecting = count * (1 - visit.get('silent', 0) / visit['count'])
        shows = self._visibility(then, new, in_field=is_still)
        for one, shown in zip(new, shows.tolist(), strict=True):
            assert one.position is not None
            if shown == Visibility.EMPTY:
                one.earlier[visit['first']] = count, 0
            elif (
                shown in (Visibility.NO_DEPTH, Visibility.FLAT) and _is_open(one, then.origin) == 1
            ):
                is_blocked = then.is_blocked(one.position, self._since_left(visit, one))
                one.earlier[visit['first']] = 0, detecting * (not is_blocked)

    def _since_left(self, visit: Visit, new: TrackedObject) -> list[Occluder]:
        """Return what stood about in a visit, but for what still does and hides nothing now."""
        standing = [
            one.position
            for one in self._known
            if one.position is not None
            and self._look.time - one.last < (_PASSER_BY if one.state.doubts else VISIT_GAP)
            and not _is_passing(one)
        ]
        unseen = [
            (one.position, one.size)
            for one in self._known
            if one.position is not None
            and one.first <= visit['last'] + VISIT_GAP
            and visit['first'] - VISIT_GAP <= one.last < new.first - VISIT_GAP
            and not _is_passing(one)
        ]
        return unseen + [
            (np.array(at), radius)
            for *at, radius in visit.get('things', ())
            if all(math.dist(at, other) > _STILL_THERE for other in standing)
        ]

    def _add_to_visit(self, visit: Visit, seen: Sequence[TrackedObject]) -> None:
        """Keep the things that may have hidden others, the nearest first."""
        origin, things = self._look.origin, visit.setdefault('things', [])
        assert origin is not None
        if self._look.is_silent:
            visit['silent'] = visit.get('silent', 0) + 1
        for at, radius in (self._occluder(one) for one in seen if one.position is not None):
            if all(math.dist(at, thing[:3]) > _STILL_THERE for thing in things):
                things.append([round(float(metres), 2) for metres in (*at, radius)])
        things[:] = sorted(things, key=lambda one: math.dist(origin, one[:3]))[:_MAX_OCCLUDERS]

    def _visibility(
        self,
        look: Look,
        objects: Sequence[TrackedObject],
        *,
        in_field: bool = False,
        shift: Floats | float = 0.0,
    ) -> NDArray[np.int_]:
        """With no camera model, its field of view is where it has reported things."""
        positions, radii = change.spots(objects)
        shows = look.visibility(
            positions + shift, radii, np.array([one.state.sunk for one in objects])
        )
        if look.camera is None and not in_field:
            inside = np.zeros(len(objects), np.bool_)
            if 'field' in self._note:
                low, high = np.reshape(self._note['field'], (2, 3))
                margin = np.minimum(_EDGE * (1, -1, 0), (high - low) / 4 - _EDGE)
                polar = self._polar(look, positions)
                inside = ((polar >= low + margin) & (polar <= high - margin)).all(axis=1)
            for at in np.flatnonzero(~inside).tolist():
                one = objects[at]
                if not (look is self._look and self._is_as_when_seen(one)):
                    shows[at] = Visibility.OUTSIDE
        return shows

    def _is_as_when_seen(self, one: TrackedObject) -> bool:
        """Tell whether a thing is in the same part of the view as when it was last seen."""
        slack = _STILL if change.is_established(one) else _NEARBY
        return bool(one.pose and change.is_same_pose(Transform.of(one.pose), self._look, slack))


def _is_open(one: TrackedObject, origin: Floats) -> float:
    """Return 1 on a line of sight along which a thing has been seen, and less beside one."""
    return 1.0 if one.was_seen_from(origin, _SAME_LINE) else 0.4 * one.was_seen_from(origin)


def _is_passing(one: TrackedObject) -> bool:
    return one.left is not None or naming.is_person(one.label)
