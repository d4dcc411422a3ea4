"""Where the robot was at a given moment, from the best source that knows."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from memory_node.config import Config
from memory_node.geometry import Geo, Pose, is_odometry
from memory_node.perception.rigid import Rigid
from memory_node.perception.trail import Trail

_AT_ORIGIN = 0.05
_IMPOSSIBLE_SPEED = 10.0


@dataclass
class _Source:
    frame: str
    trail: Trail = field(default_factory=Trail)
    samples: int = 0


class Whereabouts:
    """Pose topics, each in its own frame. A map frame is preferred to odometry."""

    def __init__(self, config: Config, on_odometry_run: Callable[[str, str], None]) -> None:
        self._max_age = config.pose_max_age
        self._on_odometry_run = on_odometry_run
        self._sources: dict[str, _Source] = {}
        self._runs: dict[str, list[tuple[float, str]]] = {}

    def add(self, topic: str, frame: str, time: float, sample: Rigid) -> None:
        """Take in a pose of the robot."""
        source = self._sources.get(topic)
        if source is None or source.frame != frame:
            source = self._sources[topic] = _Source(frame)
        if is_odometry(frame):
            restarted = _was_reset(source.trail, time, sample)
            if restarted:
                source.trail = Trail()
            if restarted or frame not in self._runs:
                self._begin_run(frame, time, sample)
        source.trail.add(time, sample)
        source.samples += 1

    def pose(self, time: float) -> Pose | None:
        """Return the robot's pose, or None if no source knows it."""
        for source in self._ranked():
            if sample := source.trail.at(time, self._max_age):
                return sample.pose(source.frame, self._run(source.frame, time))
        return None

    def geo(self, time: float) -> Geo | None:
        """Return where on the Earth the robot was, or None if no source knows it."""
        return None

    def is_settled(self, time: float) -> bool:
        """Tell whether the best source has got as far as `time`, so that waiting gains nothing."""
        newest = next((source.trail.newest for source in self._ranked()), None)
        return newest is not None and newest[0] >= time

    def _ranked(self) -> list[_Source]:
        return sorted(self._sources.values(), key=lambda s: (is_odometry(s.frame), -s.samples))

    def _begin_run(self, frame: str, time: float, sample: Rigid) -> None:
        # Named after its first sample, so that one bag gives one run however often it is read.
        run = f'run-{time:.0f}-{zlib.crc32(repr((time, sample)).encode()):08x}'
        self._runs[frame] = [*self._runs.get(frame, [])[-1:], (time, run)]
        self._on_odometry_run(frame, run)

    def _run(self, frame: str, time: float) -> str:
        runs = self._runs.get(frame)
        if not runs:
            return ''
        return runs[-1][1] if time >= runs[-1][0] else runs[0][1]


def _was_reset(trail: Trail, time: float, sample: Rigid) -> bool:
    """Tell whether odometry has started again: it is at its origin, and did not drive there."""
    if trail.newest is None or math.hypot(*sample.position) > _AT_ORIGIN:
        return False
    last_time, last = trail.newest
    jump = math.dist(last.position, sample.position)
    return jump > 1 and (jump > _IMPOSSIBLE_SPEED * (time - last_time) or time - last_time > 1)
