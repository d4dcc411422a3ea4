"""SLAM's optimised trajectory, a nav_msgs/Path, as a correction of the poses that tf gave."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from memory_node.corrections import INSTANT, Floats, PoseCorrection, conjugate, multiply
from memory_node.perception.clocks import seconds
from memory_node.perception.localization.jumps import JumpStep
from memory_node.perception.localization.transforms import sample_of
from memory_node.perception.topics import UnusableError
from memory_node.transform import IDENTITY, Transform


def stamped_poses(path: Any) -> Floats:
    """Return a Path's poses in the order of time: rows of a stamp, a position and a quaternion.

    Raises:
        UnusableError: They lack stamps of their own, or one is not finite.
    """
    rows = np.array(
        [
            (seconds(one.header.stamp), *sample_of(one.pose.position, one.pose.orientation))
            for one in reversed(path.poses)  # Of two with one stamp, the later counts.
        ]
    )
    stamps, first = np.unique(rows[:, 0], return_index=True)
    kept = rows[first[stamps > 0]]
    if 2 * len(kept) <= len(rows):
        raise UnusableError('the poses of the path have equal or zero stamps')
    kept[np.linalg.norm(kept[:, 4:], axis=1) < 1e-6, 4:] = IDENTITY.rotation
    kept[:, 4:] /= np.linalg.norm(kept[:, 4:], axis=1, keepdims=True)
    return np.asarray(kept)


def onto_trajectory(
    frame: str, measured: Floats, optimised: Floats, steps: Iterable[JumpStep], until: float
) -> PoseCorrection:
    """Return the correction that takes measured poses to the optimised ones of the same times.

    Both are rows as `stamped_poses` gives them, and the times are those of `measured`. The last
    motion holds up to the time `until`, or to the localiser's next step, which is fresher news.
    """
    turns = multiply(optimised[:, 4:], conjugate(measured[:, 4:]))
    whole = PoseCorrection.of(frame, measured[:, 0], measured[:, 1:4], optimised[:, 1:4], turns)
    between: dict[int, list[JumpStep]] = {}
    for step in steps:
        between.setdefault(int(np.searchsorted(measured[:, 0], step.time)), []).append(step)
    if later := between.pop(len(measured), None):
        until = later[0].time - INSTANT
    between.pop(0, None)
    knots = [whole.knots]
    for at, inside in between.items():
        knots += _across_steps(whole.knots[at - 1], whole.knots[at], inside)
    if until > whole.times[-1]:
        knots.append(np.array([[until, *whole.knots[-1, 1:]]]))
    joined = np.concatenate(knots)
    return PoseCorrection(frame, joined).retimed(joined[:, 0])


def _across_steps(before: Floats, after: Floats, steps: list[JumpStep]) -> list[Floats]:
    """Return knots for both sides of each step between two knots.

    The measured poses jump there and the robot did not, so the correction must jump the other way.
    """
    knots = []
    for at, step in enumerate(steps):
        unstepped = after
        for later in reversed(steps[at:]):
            unstepped = _remeasured(unstepped, later.motion.inverse())
        smooth = PoseCorrection('', np.array([before, unstepped]))
        time = max(step.time - INSTANT, before[0])
        (side,) = smooth.knots_at(np.array([time]))
        before = _remeasured(side, step.motion)
        before[0] = step.time
        knots.append(np.array([side, before]))
    return knots


def _remeasured(knot: Floats, motion: Transform) -> Floats:
    """Return the knot that gives the same result for a measured pose that `motion` has moved."""
    turn = multiply(knot[7:], conjugate(np.array(motion.rotation)))
    return np.array([knot[0], *motion.apply(tuple(knot[1:4].tolist())), *knot[4:7], *turn])
