"""Odometry runs: the periods in which a frame that starts with the robot kept one origin."""

import math
import zlib
from collections.abc import Callable

from memory_node.geometry import RUN_PREFIX, is_odometry
from memory_node.perception.localization.transforms import ALWAYS, Sample, Span, TimeCache

# Odometry resets, in metres and seconds
_AT_ORIGIN = 0.05
MIN_JUMP = 1.0
_IMPOSSIBLE_SPEED = 10.0
_RESET_SILENCE = 1.0
_MAX_RUNS = 8
_MAX_FRAMES = 256


class OdometryRuns:
    """Names each run. All the sources of one frame, tf and topics, share its runs."""

    def __init__(self, on_run: Callable[[str, str, float], None]) -> None:
        self._on_run = on_run
        self._runs: dict[str, list[tuple[float, str]]] = {}

    def restarts(self, frame: str) -> bool:
        """Tell whether a frame starts wherever the robot does, by its name or by having a run."""
        return frame in self._runs or is_odometry(frame)

    def begin(self, frame: str, time: float, sample: Sample) -> None:
        """Give a frame its first run, unless it has one."""
        if frame not in self._runs:
            if len(self._runs) >= _MAX_FRAMES:  # A topic that keeps changing its frame
                del self._runs[next(reversed(self._runs))]
            self._add(frame, -math.inf, _name(time, sample))

    def watch(
        self, frame: str, cache: TimeCache, time: float, sample: Sample, *, restarted: bool = False
    ) -> None:
        """Begin a run if a sample starts one. Call it before the sample is added to `cache`."""
        runs = self._runs.get(frame)
        if runs is None:
            self.begin(frame, time, sample)
        elif (restarted or _was_reset(cache, time, sample)) and runs[-1][0] <= cache.end:
            self._add(frame, time, _name(time, sample))  # No other source has told of it yet.

    def resume(self, frame: str, mistaken: float, time: float) -> None:
        """Go back to the earlier run, since what looked like a reset at `mistaken` was none."""
        runs = self._runs.get(frame, ())
        if len(runs) > 1 and runs[-1][0] == mistaken:
            self._add(frame, time, runs[-2][1])

    def current(self) -> dict[str, str]:
        """Return each frame's latest run."""
        return {frame: runs[-1][1] for frame, runs in self._runs.items()}

    def carry_on(self, current: dict[str, str]) -> None:
        """Start in the runs that other buffers had reached."""
        self._runs = {frame: [(-math.inf, name)] for frame, name in current.items()}

    def name(self, frame: str, time: float) -> str:
        """Return a frame's run at a moment, or '' if it has none."""
        return next((n for start, n in reversed(self._runs.get(frame, ())) if start <= time), '')

    def span(self, frame: str, time: float) -> Span:
        """Return when that run began and ended."""
        end = math.inf
        for start, _ in reversed(self._runs.get(frame, ())):
            if start <= time:
                return start, end
            end = start
        return ALWAYS if end == math.inf else (end, end)

    def _add(self, frame: str, start: float, name: str) -> None:
        self._runs[frame] = [*self._runs.get(frame, ())[-_MAX_RUNS:], (start, name)]
        self._on_run(frame, name, start)


def _name(time: float, sample: Sample) -> str:
    """Name a run after its first sample, so that one bag gives one run however often it is read."""
    return f'{RUN_PREFIX}{time:.0f}-{zlib.crc32(repr((time, sample)).encode()):08x}'


def _was_reset(cache: TimeCache, time: float, sample: Sample) -> bool:
    """Tell whether odometry has started again: it is at its origin, and did not drive there."""
    # Height is left out, as a base may stand above the floor that its odometry starts on.
    if math.hypot(sample[0], sample[1]) > _AT_ORIGIN or not (last := cache.last_until(math.inf)):
        return False
    jump, gap = math.dist(last[1].position[:2], sample[:2]), time - last[0]
    return jump > MIN_JUMP and (jump > _IMPOSSIBLE_SPEED * gap or gap > _RESET_SILENCE)
