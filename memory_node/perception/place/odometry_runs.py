"""The stretches of time in which an odometry frame kept one origin."""

import math
import zlib
from collections.abc import Callable

from memory_node.perception.trail import ALWAYS, Sample, Span, Trail

_AT_ORIGIN = 0.05
_LEAST_JUMP = 1.0
_IMPOSSIBLE_SPEED = 10.0
_SILENCE = 1.0
_RUNS_KEPT = 8


class OdometryRuns:
    """Names each run. All the sources of one frame, tf and topics, share its runs."""

    def __init__(self, on_run: Callable[[str, str], None]) -> None:
        self._on_run = on_run
        self._runs: dict[str, list[tuple[float, str]]] = {}

    def watch(
        self, frame: str, trail: Trail, time: float, sample: Sample, *, restarted: bool = False
    ) -> None:
        """Look at a sample before it joins its source's trail, and begin a run if it starts one."""
        runs = self._runs.get(frame)
        if runs is None:
            start = -math.inf
        elif (restarted or _was_reset(trail, time, sample)) and runs[-1][0] <= trail.end:
            start = time  # No other source has told of this reset yet.
        else:
            return
        # Named after its first sample, so that one bag gives one run however often it is read.
        name = f'run-{time:.0f}-{zlib.crc32(repr((time, sample)).encode()):08x}'
        self._runs[frame] = [*(runs or ())[-_RUNS_KEPT:], (start, name)]
        self._on_run(frame, name)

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


def _was_reset(trail: Trail, time: float, sample: Sample) -> bool:
    """Tell whether odometry has started again: it is at its origin, and did not drive there."""
    # Height is left out, as a base may stand above the floor that its odometry starts on.
    if math.hypot(sample[0], sample[1]) > _AT_ORIGIN or not (last := trail.last_until(math.inf)):
        return False
    jump, gap = math.dist(last[1].position[:2], sample[:2]), time - last[0]
    return jump > _LEAST_JUMP and (jump > _IMPOSSIBLE_SPEED * gap or gap > _SILENCE)
