"""A camera's latest depth frames, for its keyframes and its detections."""

from typing import Any

import cv2
import numpy as np

from memory_node.images import BgrImage
from memory_node.perception.camera.decoding import Depth, as_depth_png, check_depth, decode_depth
from memory_node.perception.camera.keyframes import THUMBNAIL_SIDE
from memory_node.perception.clocks import RecentBuffer
from memory_node.perception.topics import UnusableError

_MAX_FRAMES = 20
_SYNC_TOLERANCE = 0.25  # Seconds
_SIDE_FOR_RANGES = 240
_MIN_RANGE = 0.3
_GREYS_PER_E_FOLD = 60.0


class DepthFrames:
    """The latest frames of one depth topic. One is decoded only when it is needed."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.frame_id = ''
        self.size: tuple[int, int] | None = None
        self.frames: RecentBuffer[Any] = RecentBuffer(_MAX_FRAMES)
        self._error: UnusableError | None = None
        self._shades: BgrImage | None = None

    def add(self, time: float, message: Any) -> None:
        """Buffer a frame.

        Raises:
            UnusableError: It is bad, or an earlier one has turned out to be.
        """
        check_depth(message)
        self.frame_id = message.header.frame_id.lstrip('/')
        self.size = (message.width, message.height) if hasattr(message, 'step') else None
        self.frames.add(time, message, len(message.data))
        error, self._error = self._error, None
        if error:
            raise error

    def frame_at(self, time: float) -> Any:
        """Return the message nearest to `time`, or None if none is near enough."""
        found = self.frames.nearest(time, _SYNC_TOLERANCE)
        return found[1] if found else None

    def png(self, message: Any, max_side: int, turns: int) -> bytes:
        """Return what a keyframe stores of a frame: nothing, if it is broken."""
        try:
            return as_depth_png(message, max_side, turns)
        except UnusableError as error:
            self._error = error
            return b''

    def ranges(self, message: Any) -> Depth | None:
        """Decode a frame finely enough to measure the range of an object."""
        try:
            return decode_depth(message, _SIDE_FOR_RANGES)
        except UnusableError as error:
            self._error = error
            return None

    def thumbnail(self, message: Any) -> BgrImage:
        """Return a frame as a small grey image, for keyframe selection."""
        metres = decode_depth(message, THUMBNAIL_SIDE)
        greys = np.log(np.maximum(metres, _MIN_RANGE) / _MIN_RANGE) * _GREYS_PER_E_FOLD
        shades = np.clip(np.nan_to_num(greys), 0, 255).astype(np.uint8)
        if self._shades is not None and self._shades.shape == shades.shape:
            shades = np.where(np.isnan(metres), self._shades, shades)  # Holes are no change.
        self._shades = shades
        return np.asarray(cv2.cvtColor(shades, cv2.COLOR_GRAY2BGR))
