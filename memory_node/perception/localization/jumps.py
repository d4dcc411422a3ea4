"""Notices when a localiser's map-to-odom transform jumps, and when odometry itself does."""

import math
from collections import deque
from typing import NamedTuple

from memory_node.corrections import INSTANT
from memory_node.perception.localization.transforms import Sample, TimeCache
from memory_node.transform import IDENTITY, Point, Transform, angle_between

# A localiser's steady corrections move the robot by less than these, in metres and radians.
MIN_SHIFT = 0.3
MIN_TURN = 0.15
_SETTLE = 1.0  # A jump may come in several steps, be taken back, or precede an odometry reset.
_MAX_SETTLE = 5.0
_RESET_ECHO = 10.0  # How long a localiser may take to make up for an odometry reset
_SPEED_MARGIN = 2.0
_MAX_STEPS = 256


class JumpStep(NamedTuple):
    """From `time` on, the robot's pose in the map is moved by `motion`."""

    time: float
    motion: Transform


class Jump(NamedTuple):
    """Steps that came close together.

    Attributes:
        quiet_since: When the localiser last changed its transform before them.
        is_reset: They only make up for a jump of odometry.
    """

    steps: list[JumpStep]
    quiet_since: float
    is_reset: bool

    def motion(self, start: int = 0) -> Transform:
        """Return what the steps add up to, from one of them on."""
        whole = IDENTITY
        for step in self.steps[start:]:
            whole = step.motion @ whole
        return whole


def size_of(motion: Transform, position: Point) -> tuple[float, float]:
    """Return the metres and the radians by which a motion moves a robot at `position`."""
    turn = angle_between(motion.rotation, IDENTITY.rotation)
    return math.dist(motion.apply(position), position), turn


class JumpDetector:
    """Is shown the samples of the robot's pose as they come.

    Attributes:
        steps: The latest steps of the robot's pose in the map, settled or not.
        reset_at: When odometry last jumped.
        continuous_until: The last sample before the latest jump of a pose topic in a fixed frame.
    """

    def __init__(self) -> None:
        self.steps: deque[JumpStep] = deque(maxlen=_MAX_STEPS)
        self.reset_at = self.continuous_until = -math.inf
        self._streams: dict[TimeCache, tuple[float, Point, float]] = {}  # Time, position, speed
        self._in_odometry: dict[str, Point] = {}
        self._last: dict[str, tuple[float, Sample]] = {}  # By odometry frame
        self._changed_at = self._stepped_at = -math.inf
        self._open: Jump | None = None

    def watch_pose(self, cache: TimeCache, time: float, sample: Sample, odometry: str) -> None:
        """Take a pose of the robot that goes into `cache`, in the frame `odometry` if it is one."""
        position, speed = sample[:3], 0.0
        if last := self._streams.get(cache):
            gap, metres = time - last[0], math.dist(position, last[1])
            if gap <= 0:
                return
            if metres > MIN_SHIFT + (2 * last[2] + _SPEED_MARGIN) * gap:
                if odometry:
                    self.reset_at = time
                else:
                    self.continuous_until = last[0]
            speed = metres / gap
        elif len(self._streams) >= _MAX_STEPS:  # A topic that keeps changing its frame
            self._streams.clear()
        self._streams[cache] = time, position, speed
        if odometry:
            self._in_odometry[odometry] = position

    def add_correction(
        self, cache: TimeCache, odometry: str, time: float, sample: Sample, resolved: float
    ) -> None:
        """Add a sample of map-to-odom to its cache. A jump becomes a step there, not a ramp.

        Poses up to the time `resolved` have been handed out, so a jump takes effect after it.
        """
        last, position = self._last.get(odometry), self._in_odometry.get(odometry)
        if last and time < last[0]:
            cache.add(time, sample)
            return
        self._last[odometry], time = (time, sample), max(time, self._stepped_at)
        if last and position and sample != last[1]:
            before, after = Transform.from_floats(last[1]), Transform.from_floats(sample)
            motion = after @ before.inverse()
            shift, turn = size_of(motion, before.apply(position))
            if shift >= MIN_SHIFT or turn >= MIN_TURN:
                time = self._stepped_at = max(time, max(resolved, self._stepped_at) + 3 * INSTANT)
                cache.add(time - INSTANT, last[1])
                self._open = self._open or Jump([], self._changed_at, is_reset=False)
                self._open.steps.append(JumpStep(time, motion))
                self.steps.append(JumpStep(time, motion))
            self._changed_at = time
        cache.add(time, sample)

    def settled(self, now: float | None) -> Jump | None:
        """Hand over a jump once no more steps are to be expected; with `now` None, at once."""
        jump = self._open
        if jump is None:
            return None
        first, last = jump.steps[0].time, jump.steps[-1].time
        if now is not None and now < min(last + _SETTLE, first + _MAX_SETTLE):
            return None
        self._open = None
        if self.reset_at < first - _RESET_ECHO:
            return jump
        while self.steps and self.steps[-1].time >= first:
            self.steps.pop()
        return jump._replace(is_reset=True)
