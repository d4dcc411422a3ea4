"""What a jump of the robot's pose says about its earlier poses: where the drift built up."""

import math
from bisect import bisect_left, insort

import numpy as np

from memory_node.corrections import Floats, PoseCorrection, rotate
from memory_node.perception.localization.jumps import size_of
from memory_node.transform import Transform, angle_between

_STEP = 0.25
_TURN = 0.1
_PAUSE = 1.0
_MAX_SAMPLES = 20_000
_MAX_SAMPLED_TURN = 0.25  # Between two samples, for the heading between them to be known

_SAME_PLACE = 3.0  # About as far as a scan matcher looks for a loop
_SAME_PATH = 0.5
_MAPPED_SHARE = 0.8
_PROBES = 20

# Odometry does not drift by more than this. A larger jump is a relocalisation.
_MAX_DRIFT_SHARE = 0.25
_MAX_DRIFT, _MAX_DRIFT_PER_METRE = 3.0, 0.05
_MAX_TURN, _MAX_TURN_PER_METRE = math.radians(45), math.radians(3)

_Sample = tuple[float, Transform]


class PoseHistory:
    """The robot's uncorrected poses over a whole epoch: one for each short step, turn or pause."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._skipped: _Sample | None = None

    def add(self, time: float, pose: Transform) -> None:
        """Take the next pose, and keep it if it tells something."""
        samples = self._samples
        if samples:
            then, last = samples[-1]
            if time <= then:
                return
            if _is_near(pose, last):
                self._skipped = time, pose
                return
            if self._skipped and self._skipped[0] > then + _PAUSE:
                samples.append(self._skipped)
        samples.append((time, pose))
        self._skipped = None
        if len(samples) > _MAX_SAMPLES:
            del samples[1 : _MAX_SAMPLES // 2 : 2]

    def insert(self, time: float, pose: Transform) -> None:
        """Keep a pose of any time."""
        self.drop(time, time)
        insort(self._samples, (time, pose))

    def drop(self, first: float, last: float) -> None:
        """Remove the poses of a span of time."""
        end = bisect_left(self._samples, (math.nextafter(last, math.inf),))
        del self._samples[bisect_left(self._samples, (first,)) : end]

    def at(self, time: float) -> Transform | None:
        """Return the pose at a time, unless it is outside the history or in a sharp turn."""
        after = bisect_left(self._samples, (time,))
        around = self._samples[max(after - 1, 0) : after + 1]
        if after == len(self._samples) and self._skipped:
            around.append(self._skipped)
        if around and around[-1][0] == time:
            return around[-1][1]
        if len(around) < 2 or not around[0][0] < time < around[1][0]:
            return None
        (start, first), (end, second) = around
        if angle_between(first.rotation, second.rotation) > _MAX_SAMPLED_TURN:
            return None
        return first.interpolate(second, (time - start) / (end - start))

    def until(self, time: float) -> tuple[Floats, Floats]:
        """Return the times and the positions up to a time."""
        rows = np.array([(t, *pose.position) for t, pose in self._samples if t <= time])
        return rows[:, 0], rows[:, 1:]


class DrivenPath:
    """The robot's positions, as they read now, up to a jump that moves the last by `motion`."""

    def __init__(self, times: Floats, positions: Floats, motion: Transform) -> None:
        self._times, self._positions, self._motion = times, positions, motion
        legs = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        self._travelled = np.concatenate(([0], np.cumsum(legs)))
        self._shift, self._turn = size_of(motion, tuple(positions[-1].tolist()))

    def index(self, time: float) -> int:
        """Return the first position that is not before a time."""
        return min(int(np.searchsorted(self._times, time)), len(self._times) - 1)

    def loop_start(self, floor: int) -> int | None:
        """Return where the loop began that the jump closes, not before `floor`; None with no loop.

        That is when the robot was last at the place that it has jumped to.
        """
        travelled = self._travelled
        gaps = np.linalg.norm(self._positions - self._jumped(len(travelled) - 1), axis=1)
        has_left = travelled < travelled[-1] - 2 * (_SAME_PLACE + self._shift)
        near = np.flatnonzero((gaps <= _SAME_PLACE) & has_left)
        if not len(near):
            return None
        last_pass = near[travelled[near] >= travelled[near[-1]] - 2 * _SAME_PLACE]
        start = int(last_pass[gaps[last_pass].argmin()])
        # SLAM closes a loop only after some overlap, and drift was building on its first pass too.
        overlap, loop = travelled[start] - travelled[floor], travelled[-1] - travelled[start]
        if 0 < overlap <= loop / 2:
            rejoined = self._jumped(int(np.searchsorted(travelled, travelled[-1] - overlap)))
            if math.dist(rejoined, self._positions[floor]) <= _SAME_PLACE:
                return floor
        return max(start, floor)

    def retraces(self, start: int) -> bool:
        """Tell whether the path from `start` on lies on the earlier one, and so has not drifted."""
        earlier = self._positions[: start + 1]
        probes = self._positions[np.linspace(start, len(self._times) - 1, _PROBES).astype(int)]
        gaps = [np.linalg.norm(earlier - probe, axis=1).min() for probe in probes]
        return bool(np.mean(np.less_equal(gaps, _SAME_PATH)) >= _MAPPED_SHARE)

    def could_drift(self, start: int) -> bool:
        """Tell whether odometry could have gone wrong by the jump on the way from `start`."""
        metres = self._travelled[-1] - self._travelled[start]
        shift = min(_MAX_DRIFT_SHARE * metres, _MAX_DRIFT + _MAX_DRIFT_PER_METRE * metres)
        turn = min(_MAX_TURN, _MAX_TURN_PER_METRE * metres)
        return bool(metres > 0 and self._shift <= shift and self._turn <= turn)

    def spread(self, frame: str, start: int) -> PoseCorrection:
        """Spread the jump along the path from `start`, by the distance travelled.

        An error of heading bends all that follows it. So each leg is first turned by its share of
        the rotation, and the gap that remains is then shared out.
        """
        positions, travelled = self._positions[start:], self._travelled[start:]
        shares = (travelled - travelled[0]) / (travelled[-1] - travelled[0])
        legs = rotate(self._turns((shares[1:] + shares[:-1]) / 2), np.diff(positions, axis=0))
        bent = positions[0] + np.concatenate((np.zeros((1, 3)), np.cumsum(legs, axis=0)))
        corrected = bent + shares[:, None] * (self._jumped(len(self._times) - 1) - bent[-1])
        turns = self._turns(shares)
        return PoseCorrection.of(frame, self._times[start:], positions, corrected, turns)

    def _jumped(self, at: int) -> Floats:
        return np.array(self._motion.apply(tuple(self._positions[at].tolist())))

    def _turns(self, shares: Floats) -> Floats:
        """Return shares of the jump's rotation, as quaternions."""
        *axis, w = self._motion.rotation
        unit = np.array(axis) / math.copysign(math.hypot(*axis) or 1, w)
        halves = shares * self._turn / 2
        return np.column_stack((np.sin(halves)[:, None] * unit, np.cos(halves)))


def _is_near(a: Transform, b: Transform) -> bool:
    close = math.dist(a.position, b.position) < _STEP
    return close and angle_between(a.rotation, b.rotation) < _TURN
