"""Selects a camera's keyframes, by a thumbnail of each frame and the robot's motion."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node.config import Config
from memory_node.geometry import Pose, distance
from memory_node.images import BgrImage
from memory_node.transform import angle_between

_CELLS = (40, 30)
THUMBNAIL_SIDE = 120  # Several pixels to a cell, so that their noise averages out
_MIN_THRESHOLD = 14.0  # Grey levels by which a cell must change
_MAX_NOISE = 8.0
_THRESHOLD_PER_NOISE = 3.5
_NEW_VIEW = 0.5  # The share of cells that makes it another view
_MAX_CUT_CREDIT = 60  # A sudden new view may be kept ahead of the keyframe interval.
_STILL_METRES, _STILL_RADIANS = 0.03, math.radians(1.5)
_ACTIVITY_HALF_LIFE = 20.0
_ACTIVE_CELL_SLOWDOWN = 10


@dataclass(frozen=True)
class _View:
    time: float
    cells: NDArray[np.float32]
    pose: Pose | None


class KeyframeSelector:
    """Keeps a frame when the robot has moved on, or when the scene before it has changed."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._kept: _View | None = None
        self._previous: _View | None = None
        self._noise = 0.0
        self._activity = np.zeros(_CELLS[::-1], np.float32)  # How often each cell changes
        self._cut_credit = float(_MAX_CUT_CREDIT)

    def why_skip(
        self, thumbnail: BgrImage, time: float, pose: Pose | None, backlog: Callable[[], int]
    ) -> str:
        """Return why a frame is not kept, or '' if it is. `backlog` counts those that wait."""
        cells = _cells(thumbnail)
        view, kept, previous = _View(time, cells, pose), self._kept, self._previous
        self._previous = view
        if kept is None or previous is None:
            self._kept = view
            return ''
        frame_diff = _difference(cells, previous.cells)
        self._update_noise(frame_diff)
        threshold = max(_MIN_THRESHOLD, _THRESHOLD_PER_NOISE * self._noise)
        changed = _difference(cells, kept.cells) > threshold
        elapsed = time - kept.time
        activity = self._activity * 0.5 ** (max(elapsed, 0) / _ACTIVITY_HALF_LIFE)
        still = not _has_moved(previous.pose, pose, _STILL_METRES, _STILL_RADIANS)
        if not self._is_new(view, kept, changed, activity, still):
            return 'view unchanged'
        interval = self._config.keyframe_interval
        load = backlog() / self._config.max_backlog
        # Something that appears before a standing robot is the last thing to be dropped.
        if load >= (2 if still and changed.mean() < _NEW_VIEW else 1):
            return 'the image model is behind'
        earned = 0.25 * max(0, time - previous.time)
        self._cut_credit = min(_MAX_CUT_CREDIT, self._cut_credit + earned)
        if abs(elapsed) < interval:
            if (frame_diff > threshold).mean() < _NEW_VIEW or self._cut_credit < 1 or load > 0.5:
                return 'too soon after the last keyframe'
            self._cut_credit -= 1
        elif not still and 0.5 < load < 1 and abs(elapsed) < interval / (2 * (1 - load)) ** 2:
            return 'the image model is behind'
        self._activity = 0.6 * activity + 0.4 * changed if still else np.zeros_like(activity)
        self._kept = view
        return ''

    def mark_kept(self, thumbnail: BgrImage, time: float, pose: Pose | None) -> None:
        """Record a frame that is kept for another reason, such as a detection."""
        if self._kept is None or time > self._kept.time:
            self._kept = _View(time, _cells(thumbnail), pose)
            self._previous = self._previous or self._kept

    def _is_new(self, view: _View, kept: _View, changed: Any, activity: Any, still: bool) -> bool:
        config = self._config
        turn = math.radians(config.keyframe_angle_deg)
        if _has_moved(kept.pose, view.pose, config.keyframe_distance, turn):
            return True
        share = np.count_nonzero(changed) / changed.size
        if not share or share >= _NEW_VIEW or not still:  # On the move, small changes are parallax.
            return bool(share >= _NEW_VIEW)
        # A fan or a screen changes all the time, and so earns a frame only now and then.
        overdue = view.time - kept.time >= _ACTIVE_CELL_SLOWDOWN * config.keyframe_interval
        share = share if overdue else (changed & (activity < 0.5)).mean()
        return bool(share > 0 and share >= config.keyframe_change)

    def _update_noise(self, frame_diff: NDArray[np.float32]) -> None:
        """Track the change between frames of an unchanging scene. A large one is motion."""
        typical = _median(frame_diff)
        if typical <= _MAX_NOISE:
            self._noise = 0.8 * self._noise + 0.2 * typical if self._noise else typical


def _cells(thumbnail: BgrImage) -> NDArray[np.float32]:
    """Return each channel's mean in each cell, raised a little so that black has a ratio."""
    small: Any = thumbnail
    if min(small.shape[:2]) < THUMBNAIL_SIDE:  # Too few pixels in a cell to average out noise
        small = cv2.blur(small, (3, 3))
    # Two halvings are several times faster than one step to a quarter.
    for size in ((4 * _CELLS[0], 4 * _CELLS[1]), (2 * _CELLS[0], 2 * _CELLS[1]), _CELLS):
        if small.shape[1::-1] != size:
            small = cv2.resize(small, size, interpolation=cv2.INTER_LINEAR)
    return np.ascontiguousarray(small.transpose(2, 0, 1), np.float32) + np.float32(8)


def _difference(cells: NDArray[np.float32], other: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each cell's largest change in a channel, allowing for a drift in exposure."""
    gain = min(max(_median(other[1, ::3, ::3] / cells[1, ::3, ::3]), 0.75), 1.33)
    largest: NDArray[np.float32] = np.abs(cells * gain - other).max(axis=0)
    return largest


def _median(values: NDArray[np.float32]) -> float:
    """Do what `np.median` does, without the checks that take most of its time."""
    flat, middle = values.flatten(), values.size // 2
    flat.partition(middle)
    return float(flat[middle])


def _has_moved(start: Pose | None, end: Pose | None, metres: float, radians: float) -> bool:
    moved = distance(start, end) if start and end else None
    if start is None or end is None or moved is None:
        return False
    return moved >= metres or angle_between(start.orientation, end.orientation) >= radians
