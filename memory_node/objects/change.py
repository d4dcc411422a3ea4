"""The evidence that a thing is gone, or that it was not there before.

Evidence is in nats: a look adds minus the log of the chance that it would have come out so with
the thing in place. Depth that sees through the spot adds much. A look that merely fails to show the
thing adds little, and only along a line of sight that is known to be open. Any other adds nothing.
"""

import base64
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.derived.viewpoints import VISIT_GAP, Viewpoints, Visit
from memory_node.objects import lens, naming
from memory_node.objects.looks import Floats, Look, Visibility
from memory_node.objects.tracked import TrackedObject
from memory_node.transform import Transform, angle_between

_SURE = 11.0  # One in 60,000
_SURE_OF_LABEL = 7.5  # One in 1,800: a detector keeps to its things better than regions do.
SEEN_THROUGH = 5.0
_SETTLED = 2.0  # Seconds for which a sighting may still refute the evidence
_DOUBTS_PER_SIGHTING = 4
_POSE_ERROR, _MIN_RADIUS = 0.05, 0.1  # Metres. Depth can miss a smaller spot than that.
_MIN_ANGLE = 0.02  # A region's radius over its range, below which it has few readings of depth
_SAME_VIEW = (0.1, 5.0)  # Metres and degrees
_MAX_PART_RATIO = 3.0
DEFAULT_RANGE = 5.0
_SAME_VIEWPOINT, _LIKE_VIEWPOINT = 0.5, 1.0
_FAMILIAR_AFTER = 20.0
LOOKS_PER_VISIT = 4  # On the move, a visit's later looks may not have had the spot in view.
_GRID = (24, 32)
_STEPS_PER_E_FOLD, _NEAREST = 40.0, 0.2
_MAX_OCCLUDERS = 8


class ChangeEvidence:
    """What one look says of the objects that it shows, and of those that it does not."""

    def __init__(self, look: Look, viewpoints: Viewpoints) -> None:
        self._look, self._viewpoints = look, viewpoints
        self._note = viewpoints.note(look.source)
        like = look.pose or look.frame
        self._sensor = look.sensor.pose(like.frame, like.map_id) if look.sensor and like else None
        height = look.sensor.position[2] if look.sensor and look.is_aerial else 0.0
        self._spacing = max(_SAME_VIEWPOINT, 0.1 * height)

    def is_familiar(self) -> bool:
        """Tell whether the look is from a viewpoint of long standing, so that it is no new view."""
        if self._sensor is None:
            return False
        since = self._viewpoints.used_since(self._look.source, self._sensor, self._spacing)
        return since < self._look.time - _FAMILIAR_AFTER

    def is_replay(self) -> bool:
        """Tell whether the look has been counted before, as when a bag is read twice."""
        look = self._look
        if not look.epoch or look.evidence or look.origin is None:
            return False  # A keyframe is stored only once.
        return self._viewpoints.is_replay(look.source, look.epoch, look.time, look.origin.tolist())

    def reach(self) -> float:
        """Return the greatest distance at which the look's source has seen anything."""
        return float(self._note.get('field', [0.0] * 6)[5])

    def of_seen(self, seen: Sequence[TrackedObject]) -> None:
        """Learn how well looks show each of the objects in this one, and what came before them."""
        placed = [one for one in seen if one.position is not None and not one.state.aerial]
        if self._sensor is None or not placed:
            return
        for one, shows in zip(placed, self._visibility(self._look, placed), strict=True):
            one.state.hollow += int(shows == Visibility.EMPTY)
            one.state.flat += int(shows == Visibility.FLAT)
        self._widen_field(placed)
        if new := [one for one in placed if one.is_new]:
            for visit in self._viewpoints.around(self._look.source, self._sensor, _LIKE_VIEWPOINT):
                self._of_earlier(visit, new)

    def of_missed(self, missed: Sequence[TrackedObject], seen: Sequence[TrackedObject]) -> None:
        """Add to the evidence that each of some objects, which the look does not show, is gone."""
        look, labels = self._look, self._note.get('labels', ())
        missed = [
            one
            for one in missed
            if one.position is not None
            and not (one.gone or one.state.aerial or look.time <= one.last)
            and (look.source in one.state.sources or one.label in labels)
        ]
        if look.origin is None or self._sensor is None or not missed:
            return
        for one, weight in zip(missed, self._weights(missed, seen), strict=True):
            if weight:
                state = one.state
                state.absence, state.doubts = state.absence + weight, state.doubts + 1
                state.missed_at = look.time

    def keep(self, seen: Sequence[TrackedObject]) -> None:
        """Keep the look, for the things that turn up later."""
        look = self._look
        if self._sensor is None:
            return
        visit = self._viewpoints.add(look.source, self._sensor, self._spacing, look.time)
        if visit is None or look.is_aerial:
            return
        self._add_to_visit(visit, seen)
        if visit['count'] == 1:
            if look.camera:
                visit['cameras'] = lens.to_floats(look.camera, look.depth_camera or look.camera)
            if look.depth is not None:
                visit['depth'] = _pack_depth(look.depth)

    def _add_to_visit(self, visit: Visit, seen: Sequence[TrackedObject]) -> None:
        things = [[*one.latest, one.size] for one in seen if one.label and one.latest is not None]
        visit.setdefault('things', np.round(things[:_MAX_OCCLUDERS], 2).tolist())

    def _weights(self, missed: list[TrackedObject], seen: Sequence[TrackedObject]) -> list[float]:
        look = self._look
        assert look.origin is not None
        limits = [1.05 * (one.farthest() or DEFAULT_RANGE) for one in missed]
        shows = self._visibility(look, missed)
        metres = np.linalg.norm((spots(missed)[0] - look.origin)[:, :2], axis=1)
        shows[metres > limits] = Visibility.OUTSIDE
        return [
            self._weigh(one, shown, seen) if shown > Visibility.HIDDEN else 0.0
            for one, shown in zip(missed, shows.tolist(), strict=True)
        ]

    def _weigh(self, one: TrackedObject, shown: int, seen: Sequence[TrackedObject]) -> float:
        # A look that shows nothing is more likely dark or blurred than right.
        look, state, is_blind = self._look, one.state, not seen
        assert look.origin is not None
        assert one.position is not None
        if not one.label and (shown == Visibility.OCCUPIED or _is_part_of(one, seen)):
            return 0.0
        if not (one.label or _should_show(one, look)):
            return 0.0
        if shown == Visibility.EMPTY and is_solid(one):
            # A camera that stands still takes one keyframe of a change, and has no error of pose.
            still = look.evidence and one.pose and is_same_pose(Transform.of(one.pose), look)
            state.watched = state.watched or bool(still and one.name)
            return 2 * _SURE if still else SEEN_THROUGH + miss(one)
        others = [(other.latest, other.size) for other in seen if other.latest is not None]
        if shown in (Visibility.OCCUPIED, Visibility.FLAT):
            if not may_have_left(one, shown, seen):
                return 0.0
        elif shown == Visibility.NO_DEPTH and look.is_blocked(
            one.position, others if one.label else ()
        ):
            return 0.0
        if not one.was_seen_from(look.origin) or (is_blind and not one.label):
            return 0.0
        # Things are seldom taken from before the robot's eyes, and often pass behind a corner.
        is_watched = look.time - one.last < VISIT_GAP
        return miss(one) / (3 if is_watched or is_blind else 1)

    def _of_earlier(self, visit: Visit, new: list[TrackedObject]) -> None:
        """Count the looks of an earlier visit that should have shown each new object."""
        new = [
            one for one in new if visit['last'] < one.first and visit['first'] not in one.earlier
        ]
        then = look_of(visit, self._look) if new else None
        if then is None or then.origin is None or self._look.origin is None:
            return
        is_still = is_same_pose(then.sensor, self._look, of_sensor=True)
        count = visit['count'] if is_still else min(visit['count'], LOOKS_PER_VISIT)
        things = [(np.array(thing[:3]), thing[3]) for thing in visit.get('things', ())]
        positions, shows = spots(new)[0], self._visibility(then, new)
        for one, position, shown in zip(new, positions, shows.tolist(), strict=True):
            if math.dist(then.origin, position) > math.dist(self._look.origin, position) + 0.1:
                continue
            was_passed = is_still or visit['last'] < one.first - VISIT_GAP
            if shown == Visibility.EMPTY:
                is_watched = is_still and bool(self._look.evidence)  # See `_weigh`.
                one.state.watched = one.state.watched or (is_watched and bool(one.name))
                one.earlier[visit['first']] = LOOKS_PER_VISIT if is_watched else count, 0
            elif shown in (Visibility.NO_DEPTH, Visibility.FLAT) and was_passed:
                one.earlier[visit['first']] = 0, count * (not then.is_blocked(position, things))

    def _visibility(self, look: Look, objects: Sequence[TrackedObject]) -> NDArray[np.int_]:
        return look.visibility(*spots(objects))

    def _widen_field(self, placed: Sequence[TrackedObject]) -> None:
        before = dict(self._note)
        # A position is too noisy to mark the edge of the field until it is a mean of several.
        if settled := [one for one in placed if one.count >= 3 and one.left is None]:
            positions = spots(settled)[0]
            x, y, _ = self._look.in_sensor(positions[0])
            self._note.setdefault('ahead', math.atan2(y, x))
            field = np.reshape(self._note.get('field', ()), (-1, 3))
            polar = np.vstack((field, self._polar(self._look, positions).round(2)))
            self._note['field'] = [*polar.min(axis=0).tolist(), *polar.max(axis=0).tolist()]
        if self._note != before:
            self._viewpoints.keep_note(self._look.source)

    def _polar(self, look: Look, positions: Floats) -> Floats:
        """Return azimuth, elevation and range. Azimuth wraps opposite the first thing seen."""
        x, y, z = look.in_sensor(positions).T
        azimuth = (np.arctan2(y, x) - self._note.get('ahead', 0) + math.pi) % math.tau - math.pi
        level = np.hypot(x, y)
        return np.column_stack((azimuth, np.arctan2(z, level), np.hypot(level, z)))


def refute_absence(one: TrackedObject) -> None:
    """Note that an object is still there, so that the looks that missed it were wrong."""
    state = one.state
    state.misses += state.doubts
    state.refuted = max(state.refuted * 0.99, state.absence)
    state.absence, state.doubts = 0.0, 0


def is_established(one: TrackedObject) -> bool:
    """Tell whether an object has been seen too often to be a false detection."""
    # The same view again would repeat a region's error.
    return (
        (one.count if one.label else one.state.views) >= 3
        or one.state.watched
        or bool(one.state.named_by)
    )


def is_gone(one: TrackedObject, now: float) -> bool:
    """Tell whether the evidence suffices. Unless it is far more, the looks must have ended."""
    state = one.state
    if one.label and not is_established(one) and state.doubts >= _DOUBTS_PER_SIGHTING * one.count:
        return True
    is_doubtful = bool(one.label) and not is_established(one)
    if now - state.missed_at >= _SETTLED:
        return state.absence >= (_SURE / 2 if is_doubtful else max(_bar(one), 2 * state.refuted))
    return state.absence >= (_SURE if is_doubtful else 2 * max(_SURE, 2 * state.refuted))


def is_unsettled(one: TrackedObject, now: float) -> bool:
    """Tell whether `is_gone` may yet change its answer with no further look."""
    return bool(one.state.doubts) and not one.gone and now - one.state.missed_at < _SETTLED


def has_appeared(one: TrackedObject) -> bool:
    """Tell whether earlier looks showed that a new object was not there."""
    through, each = SEEN_THROUGH * is_solid(one), miss(one)
    earlier = one.earlier.values()
    return sum(empty * through + (empty + missed) * each for empty, missed in earlier) >= _bar(one)


def is_solid(one: TrackedObject) -> bool:
    """Tell whether depth shows an object when it is there, as it does not glass or a ladder."""
    return 10 * one.state.hollow <= one.count


def _bar(one: TrackedObject) -> float:
    return _SURE_OF_LABEL if one.label and not one.state.views else _SURE


def was_empty(one: TrackedObject) -> bool:
    """Tell whether depth has ever shown a new object's spot empty."""
    return not one.state.hollow and any(empty for empty, _ in one.earlier.values())


def miss(one: TrackedObject) -> float:
    """Weigh a miss by how often the object is missed, which for a region is more often."""
    misses, looks = (2.0, 10.0) if one.label else (3.0, 5.0)
    rate = (one.state.misses + misses) / (one.state.misses + one.count + looks)
    return -math.log(max(rate, 0.2 if one.label else 0.3))


def may_have_left(one: TrackedObject, shown: int, others: Sequence[TrackedObject]) -> bool:
    """Tell whether depth would show an object's spot occupied even if it were gone."""
    lies_flat = shown == Visibility.FLAT and 2 * one.state.flat > one.count
    return lies_flat or any(_has_replaced(other, one) for other in others)


def _should_show(one: TrackedObject, look: Look) -> bool:
    """Tell whether a look has a view of an object from regions that is known to be good enough.

    A small region's depth may be that of what is behind it, which shows from another side.
    """
    assert look.origin is not None
    if one.size < _MIN_ANGLE * math.dist(look.origin, one.whereabouts):
        return False
    if not is_established(one):
        return bool(one.pose and is_same_pose(Transform.of(one.pose), look, _SAME_VIEW))
    return one.size >= 2 * _MIN_RADIUS or one.was_seen_from(look.origin)


def _is_part_of(one: TrackedObject, seen: Sequence[TrackedObject]) -> bool:
    """Tell whether a region may be of a thing that is seen, as a rim is of a mug."""
    return any(
        other.latest is not None
        and max(one.size / other.size, other.size / one.size) <= _MAX_PART_RATIO
        and math.dist(one.whereabouts, other.latest) <= max(one.size, other.size) + _POSE_ERROR
        and (other.first <= one.last or not other.is_new)
        for other in seen
    )


def _has_replaced(other: TrackedObject, one: TrackedObject) -> bool:
    """Tell whether another thing has come to stand where one stood, and so fills its spot."""
    if other.position is None or one.position is None or naming.is_person(other.name):
        return False
    close = math.dist(other.position, one.position) < max(one.size, other.size)
    return close and other.state.arrived > one.last and bool(other.label and one.label)


def is_same_pose(
    before: Transform | None,
    look: Look,
    within: tuple[float, float] = (0.02, 1.0),
    *,
    of_sensor: bool = False,
) -> bool:
    """Tell whether a look is from an earlier pose, `within` some metres and degrees."""
    now = look.sensor if of_sensor or look.pose is None else Transform.of(look.pose)
    if before is None or now is None or math.dist(before.position, now.position) >= within[0]:
        return False
    return angle_between(before.rotation, now.rotation) < math.radians(within[1])


def spots(objects: Sequence[TrackedObject]) -> tuple[Floats, Floats]:
    """Return the positions and the radii of some objects that are placed."""
    radii = [max(one.size, _MIN_RADIUS) for one in objects]
    return np.array([one.position for one in objects]), np.array(radii)


def look_of(visit: Visit, like: Look) -> Look | None:
    """Return the first look of a visit; None if an import has spoilt it."""
    try:
        numbers = visit.get('cameras')
        cameras = lens.from_floats(numbers) if numbers else (None, None)
        depth = _unpack_depth(visit['depth']) if 'depth' in visit else None
    except (ValueError, TypeError, zlib.error):
        return None
    sensor = Transform.from_floats(visit['sensor'])
    return Look(like.source, visit['first'], None, sensor, cameras[0], depth, cameras[1])


def _pack_depth(depth: NDArray[Any]) -> str:
    """Keep the nearest reading of each cell, so that no spot seems emptier than it was."""
    for axis, cells in enumerate(_GRID):
        depth = np.fmin.reduceat(depth, np.arange(cells) * depth.shape[axis] // cells, axis=axis)
    steps = np.log(np.maximum(depth, _NEAREST) / _NEAREST) * _STEPS_PER_E_FOLD + 1
    return base64.b64encode(zlib.compress(np.nan_to_num(steps).clip(0, 255).astype('u1'))).decode()


def _unpack_depth(packed: str) -> Floats:
    steps = np.frombuffer(zlib.decompress(base64.b64decode(packed)), 'u1').reshape(_GRID)
    return np.where(steps > 0, _NEAREST * np.exp((steps - 1.0) / _STEPS_PER_E_FOLD), np.nan)
