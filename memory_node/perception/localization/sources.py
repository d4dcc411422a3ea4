"""One pose topic: its samples, and the times at which they say nothing of where the robot is."""

import math
from collections import deque
from enum import IntEnum

from memory_node.perception.localization.runs import MIN_JUMP, OdometryRuns
from memory_node.perception.localization.transforms import Sample, Span, TimeCache
from memory_node.transform import Transform

LOST = 'tracking is lost'
_HUGE_VARIANCE = 100.0  # Square metres: a standard deviation of 10 m
_VARIANCE_LEAP = 10.0
_MIN_LOSS = 0.5  # Seconds. A shorter loss is bridged.
_MAX_LOSSES = 64
_MAX_ZEROS_FILLED = 60
_MAX_DRIVING_SPEED = 10.0
_MIN_SPEED, _SHOULD_HAVE_MOVED = 0.05, 0.1
_ZEROS: Sample = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


class Claim(IntEnum):
    """How strongly its names say that a topic is the robot's pose, strongest first."""

    NAMED = 0  # The user says so.
    OWN = 1  # It is of a frame on the robot, or from a localiser.
    PLAIN = 2  # It names no body.
    UNKNOWN = 3  # It may name a body.


class PoseSource:
    """The samples of a pose topic in one frame, and what is known of it.

    Attributes:
        restarts: Its frame seems to start wherever the robot does.
        is_weak: It is used only when no other source has a pose.
        has_position: It has had an x or a y that is not 0.
        only_velocity: Its twist says that it moves, and its position stays 0.
        objection: Why it is not taken for the robot's pose, or ''.
        body: The words of its names that may name a body.
        agreement: Rises while it moves as the robot does, and falls while it does not.
        apart_from: A better source in the same frame, which has the robot somewhere else.
    """

    def __init__(self, topic: str, frame: str, child: str, runs: OdometryRuns) -> None:
        self.topic, self.frame, self.child = topic, frame, child
        self.cache = TimeCache()
        self.samples = self.agreement = 0
        self.first: tuple[float, Sample] | None = None
        self.claim, self.body = Claim.OWN, frozenset[str]()
        self.restarts = self.is_weak = self.only_velocity = False
        self.has_position = self.has_height = False
        self.objection = self.apart_from = ''
        self._runs = runs
        self._variance: float | None = None  # Of its last good sample
        self._frozen_at: tuple[float, ...] | None = None
        self._zeros: Span | None = None  # Since a leap to exactly 0
        self._before_zeros = (0.0, 0.0)
        self._lost_since: float | None = None
        self._losses: deque[Span] = deque(maxlen=_MAX_LOSSES)
        self._travelled, self._speed_time = 0.0, math.inf

    @property
    def is_lost(self) -> bool:
        """Whether its latest message had no pose, or may have had none."""
        return self._lost_since is not None or self._zeros is not None

    @property
    def is_vague(self) -> bool:
        """Whether its covariance says that its position is not to be relied on."""
        return (self._variance or 0.0) >= _HUGE_VARIANCE

    def was_lost(self, time: float) -> bool:
        """Tell whether it had no pose at a time."""
        if self._lost_since is not None and time >= self._lost_since:
            return True
        return bool(self._losses) and any(start <= time < end for start, end in self._losses)

    def at(self, time: float, max_age: float) -> Transform | None:
        """Return its pose at a time."""
        if self.was_lost(time):
            return None
        return self.cache.at(time, max_age, self._runs.span(self.frame, time))

    def lose(self, time: float) -> None:
        """Take a message that had no pose."""
        if self._lost_since is None:
            self._lost_since = time

    def add_speed(self, time: float, speed: float) -> None:
        """Take the speed of an odometry message whose position is 0."""
        if not self.has_position and speed > _MIN_SPEED:
            self._travelled += speed * min(max(time - self._speed_time, 0.0), 1.0)
            self.only_velocity = self._travelled > _SHOULD_HAVE_MOVED
        self._speed_time = time

    def screen(self, time: float, sample: Sample, variance: float) -> bool | None:
        """Return None for a sample that is no pose, else whether odometry has started again."""
        is_zero = not (sample[0] or sample[1] or any(sample[2:6]))
        if (is_zero and not sample[6]) or (
            variance >= _HUGE_VARIANCE and self._disowns(sample, variance)
        ):
            self.lose(time)
            return None
        self._variance = variance
        if is_zero and (self._zeros or (self.has_position and self.cache.leaps_to(time, sample))):
            return self._add_zero(time)
        if self._zeros:
            self._end_zeros(self._zeros, time, sample)
        return self._lost_since is not None and self._recover(self._lost_since, time, sample)

    def _disowns(self, sample: Sample, variance: float) -> bool:
        """Tell whether a huge variance means no pose.

        Odometry's may have grown so over hours, or be a constant that says "fuse my twist".
        """
        if not self.restarts:
            return True
        if self._variance is not None:
            return variance > _VARIANCE_LEAP * self._variance
        self._frozen_at = self._frozen_at or sample[:2]
        return sample[:2] == self._frozen_at

    def _add_zero(self, time: float) -> bool | None:
        """Take zeros that it leapt to. Only what follows tells a reset from a loss."""
        if self._zeros:
            self._zeros = self._zeros[0], time
            self.lose(self._zeros[0])
            return None
        last = self.cache.last_until(math.inf)
        self._zeros, self._before_zeros = (time, time), last[1].position[:2] if last else (0, 0)
        if self.restarts:
            return True
        self.lose(time)
        return None

    def _end_zeros(self, zeros: Span, time: float, sample: Sample) -> None:
        (first, last), out = zeros, math.hypot(sample[0], sample[1])
        self._zeros = None
        too_fast = out > MIN_JUMP + _MAX_DRIVING_SPEED * (time - last)
        if too_fast or math.dist(sample[:2], self._before_zeros) < out:
            self._runs.resume(self.frame, first, time)
            self.lose(first)
            return
        self._lost_since = None  # It drove off from the origin, so it did stand there.
        for back in range(min(math.ceil(last - first), _MAX_ZEROS_FILLED)):
            self.cache.add(last - back, _ZEROS)

    def _recover(self, since: float, time: float, sample: Sample) -> bool:
        self._lost_since = None
        if time - since > _MIN_LOSS:
            self._losses.append((since, time))
        last = self.cache.last_until(math.inf)
        if last is None or math.hypot(sample[0], sample[1]) > MIN_JUMP / 2:
            return False
        return math.dist(sample[:2], last[1].position[:2]) > MIN_JUMP
