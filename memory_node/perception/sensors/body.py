"""The beams of a scanner that end on the robot itself."""

import numpy as np
from numpy.typing import NDArray

_FIRST_SCANS = 3
_FREE_AFTER_SCANS = 10
_IN_FRONT = 0.7
_LENGTH_VARIES = 0.1


class Body:
    """Takes what is within `reach` in the first scans for the body, until a beam sees past it."""

    def __init__(self, reach: float) -> None:
        self._reach = reach
        self._scans = 0
        self._ranges = np.empty(0, np.float32)  # NaN where a beam is free
        self._far_scans = np.empty(0, np.intp)

    def beyond(self, ranges: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Learn from a scan, and return which of its beams are not explained by the body."""
        known = len(self._ranges)
        if abs(len(ranges) - known) > _LENGTH_VARIES * known:
            known, self._scans = len(ranges), 0
            self._ranges = np.full(known, np.nan, np.float32)
            self._far_scans = np.zeros(known, np.intp)
        if len(ranges) == known:
            self._learn(ranges)
            body = self._ranges
        else:  # Some scanners give a few beams more or fewer with each turn.
            self._learn(_stretched(ranges, known))
            body = _stretched(self._ranges, len(ranges))
        return np.asarray(np.isnan(body) | (ranges < _IN_FRONT * body))

    def _learn(self, ranges: NDArray[np.float32]) -> None:
        near = ranges < self._reach
        if self._scans < _FIRST_SCANS:  # Later scans fill in the beams that were invalid.
            blocked = near & (self._far_scans == 0)
            self._ranges[blocked] = np.fmin(self._ranges, ranges)[blocked]
            self._scans += 1
        else:
            self._far_scans[near] = 0
        self._far_scans += ranges >= self._reach
        self._ranges[self._far_scans >= _FREE_AFTER_SCANS] = np.nan


def _stretched(ranges: NDArray[np.float32], length: int) -> NDArray[np.float32]:
    return ranges[np.rint(np.linspace(0, len(ranges) - 1, length)).astype(np.intp)]
