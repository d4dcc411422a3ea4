"""Corrections of past poses: a rigid motion that varies with the time at which a pose was taken."""

import heapq
import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.geometry import Pose, known_pose
from memory_node.transform import IDENTITY, Transform

Floats = NDArray[np.float64]
INSTANT = 1e-4  # Seconds between the two sides of a step
TOLERANCE = 0.01  # Metres of error that are not worth a knot
UNMOVED = 1e-6  # Metres that are only rounding
KNOT_SIZE = 11
_REACH = 5.0  # A rotation counts as the metres that it moves a thing this far from the robot.
_TIME, _FROM, _TO, _TURN = 0, slice(1, 4), slice(4, 7), slice(7, 11)
_CONJUGATE = np.array([-1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class PoseCorrection:
    """Moves the poses of one frame of one map, each by the motion at its own time.

    Attributes:
        knots: Rows in the order of time. Each is a time, where the robot was taken to be, where it
            really was, and the quaternion by which all turns about it. The motion is interpolated
            between them, and there is none before the first or after the last.
    """

    frame: str
    knots: Floats
    map_id: str = ''

    @classmethod
    def of(
        cls, frame: str, times: Any, positions: Any, corrected: Any, rotations: Any
    ) -> 'PoseCorrection':
        """Make one from the columns of its knots."""
        return cls(frame, np.column_stack((times, positions, corrected, rotations)).astype(float))

    @classmethod
    def none(cls, frame: str = '') -> 'PoseCorrection':
        """Make one that moves nothing."""
        return cls(frame, np.zeros((0, KNOT_SIZE)))

    def __bool__(self) -> bool:
        return bool(len(self.knots))

    @cached_property
    def times(self) -> list[float]:
        """The times of the knots."""
        return list(self.knots[:, _TIME].tolist())

    def affects(self, first: float, last: float) -> bool:
        """Tell whether it may move a pose from a span of time."""
        times = self.times
        return bool(times) and first <= times[-1] and last >= times[0]

    def covers(self, frame: str, map_id: str) -> bool:
        """Tell whether it is of a frame and a map. An empty `map_id` means the current map."""
        return frame == self.frame and map_id in ('', self.map_id)

    def apply(self, time: float, pose: Pose) -> Pose:
        """Move the robot's pose at `time`, or that of a thing seen then. Others are returned."""
        if not (self.affects(time, time) and self.covers(pose.frame, pose.map_id)):
            return pose
        at = bisect_right(self.times, time) - 1
        knot, *following = self.knots[at : at + 2].tolist()
        if following:
            after = following[0]
            if sum(a * b for a, b in zip(knot[_TURN], after[_TURN], strict=True)) < 0:
                after[_TURN] = [-part for part in after[_TURN]]
            ratio = (time - knot[_TIME]) / (after[_TIME] - knot[_TIME])
            knot = [a + (b - a) * ratio for a, b in zip(knot, after, strict=True)]
        x, y, z = knot[_FROM]
        from_robot = Transform((pose.x - x, pose.y - y, pose.z - z), pose.orientation)
        moved = Transform.from_floats(knot[_TO] + knot[_TURN]) @ from_robot
        return known_pose(*moved.position, moved.rotation, pose.frame, pose.map_id)

    def move(self, times: Floats, points: Floats) -> Floats:
        """Move many points of its frame, each by the motion at its time."""
        return _moved(self.knots_at(times), points)

    def rotations(self, times: Floats) -> Floats:
        """Return the quaternion by which it turns a pose at each time."""
        return self.knots_at(times)[:, _TURN]

    def inverse(self) -> 'PoseCorrection':
        """Return the correction that undoes it."""
        knots = self.knots
        columns = knots[:, _TIME], knots[:, _TO], knots[:, _FROM], conjugate(knots[:, _TURN])
        return replace(self, knots=np.column_stack(columns))

    def then(self, later: 'PoseCorrection') -> 'PoseCorrection':
        """Return the correction that does the same as this one followed by `later`."""
        if not (self and later):
            return later or self
        ends = [t for one in (self, later) for t in (one.times[0], one.times[-1])]
        steps = np.add(ends, [-INSTANT, INSTANT] * 2)
        steps = steps[(steps > min(ends)) & (steps < max(ends))]
        times = np.unique(np.concatenate((self.times, later.times, steps)))
        first, second = self.knots_at(times), later.knots_at(times)
        # The later one has the fresher word on where the robot was.
        positions = np.where(
            _within(times, later.times)[:, None],
            self.inverse().move(times, second[:, _FROM]),
            first[:, _FROM],
        )
        corrected = _moved(second, _moved(first, positions))
        turns = multiply(second[:, _TURN], first[:, _TURN])
        return replace(later, knots=np.column_stack((times, positions, corrected, turns)))

    def during(self, first: float, last: float) -> 'PoseCorrection':
        """Return it with only the knots of a span of time."""
        times = self.knots[:, _TIME]
        return replace(self, knots=self.knots[(times >= first) & (times <= last)])

    def trimmed(self, metres: float) -> 'PoseCorrection':
        """Return it without the start and the end in which it moves nothing by over `metres`."""
        still = self.knots.copy()
        still[:, _TO], still[:, _TURN] = still[:, _FROM], IDENTITY.rotation
        moving = np.flatnonzero(_errors(still, self.knots) > metres)
        kept = slice(max(moving[0] - 1, 0), moving[-1] + 2) if len(moving) else slice(0)
        return replace(self, knots=self.knots[kept])

    def simplified(self, limit: int, since: float = -math.inf) -> 'PoseCorrection':
        """Return it with the knots that `TOLERANCE` needs, or else with the best `limit` of them.

        Those before `since` stay as they are, if the limit has room for that.
        """
        start = max(bisect_right(self.times, since) - 1, 0)
        if start < limit - 1:
            kept, is_exact = _needed(self.knots[start:], limit - start)
            if is_exact or not start:
                return replace(self, knots=np.concatenate((self.knots[:start], kept)))
        # With room to spare, so that the next few corrections leave the older knots alone
        return replace(self, knots=_needed(self.knots, limit - limit // 8)[0])

    def retimed(self, times: Any) -> 'PoseCorrection':
        """Return it with other times for its knots."""
        knots = np.column_stack((times, self.knots[:, 1:]))
        return replace(self, knots=knots[np.unique(knots[:, _TIME], return_index=True)[1]])

    def knots_at(self, times: Floats) -> Floats:
        """Return a knot for each time."""
        if not self:
            return np.tile([0.0] * 7 + [*IDENTITY.rotation], (len(times), 1))
        knots, outside = _interpolated(self.knots, times), ~_within(times, self.times)
        knots[outside, _TO], knots[outside, _TURN] = knots[outside, _FROM], IDENTITY.rotation
        return knots


def rotate(rotations: Floats, points: Floats) -> Floats:
    """Turn each point by its unit quaternion (x, y, z, w)."""
    twice = 2 * np.cross(rotations[..., :3], points)
    return np.asarray(points + rotations[..., 3:] * twice + np.cross(rotations[..., :3], twice))


def multiply(a: Floats, b: Floats) -> Floats:
    """Return the quaternions that turn by `b` and then by `a`."""
    (av, aw), (bv, bw) = (a[..., :3], a[..., 3:]), (b[..., :3], b[..., 3:])
    scalar = aw * bw - (av * bv).sum(axis=-1, keepdims=True)
    return np.concatenate((aw * bv + bw * av + np.cross(av, bv), scalar), axis=-1)


def conjugate(rotations: Floats) -> Floats:
    """Return the quaternions that turn back."""
    return np.asarray(rotations * _CONJUGATE)


def _within(times: Floats, span: list[float]) -> NDArray[np.bool_]:
    return (times >= span[0]) & (times <= span[-1])


def _moved(knots: Floats, points: Floats) -> Floats:
    return knots[:, _TO] + rotate(knots[:, _TURN], points - knots[:, _FROM])


def _interpolated(knots: Floats, times: Floats) -> Floats:
    at = np.maximum(np.searchsorted(knots[:, _TIME], times, 'right') - 1, 0)
    before, after = knots[at], knots[np.minimum(at + 1, len(knots) - 1)]
    after[(before[:, _TURN] * after[:, _TURN]).sum(axis=1) < 0, _TURN] *= -1
    gaps = after[:, _TIME] - before[:, _TIME]
    ratios = np.clip((times - before[:, _TIME]) / np.where(gaps > 0, gaps, np.inf), 0, 1)
    between: Floats = before + (after - before) * ratios[:, None]
    between[:, _TURN] /= np.linalg.norm(between[:, _TURN], axis=1, keepdims=True)
    return between


def _errors(rough: Floats, exact: Floats) -> Floats:
    """Return by how many metres each rough knot misplaces what is around the robot."""
    offsets = np.linalg.norm(_moved(rough, exact[:, _FROM]) - exact[:, _TO], axis=1)
    turns = multiply(rough[:, _TURN], conjugate(exact[:, _TURN]))
    return np.asarray(offsets + 2 * _REACH * np.linalg.norm(turns[:, :3], axis=1))


def _needed(knots: Floats, limit: int) -> tuple[Floats, bool]:
    """Simplify by Douglas-Peucker, worst error first. Also tells whether the limit sufficed."""
    if len(knots) <= 2:
        return knots, True
    kept: list[int] = [0, len(knots) - 1]
    worst: list[tuple[float, int, int, int]] = []

    def consider(first: int, last: int) -> None:
        if len(inner := knots[first + 1 : last]):
            errors = _errors(_interpolated(knots[[first, last]], inner[:, _TIME]), inner)
            if errors.max() > TOLERANCE:
                heapq.heappush(
                    worst, (-errors.max(), first, first + 1 + int(errors.argmax()), last)
                )

    consider(*kept)
    while worst and len(kept) < limit:
        _, first, middle, last = heapq.heappop(worst)
        kept.append(middle)
        consider(first, middle)
        consider(middle, last)
    return knots[sorted(kept)], not worst
