"""A camera's depth: its latest frames, decoded only when one is needed."""

from typing import Any

import cv2
import numpy as np

from memory_node import images
from memory_node.images import BgrImage
from memory_node.perception import keyframes
from memory_node.perception.counts import UnusableError
from memory_node.perception.frame_files import as_depth_png, codec_of
from memory_node.perception.raw_images import Depth
from memory_node.perception.recent import Recent

DEPTH = 'depth'
_FRAMES_KEPT = 20
_SAME_VIEW = 0.25  # Seconds
_SIDE_FOR_RANGES = 240
_NEAREST = 0.3
_GREYS_PER_E_FOLD = 60.0


class DepthFrames:
    """One depth topic."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.frames: Recent[Any] = Recent(_FRAMES_KEPT)
        self._fault: UnusableError | None = None
        self._shades: BgrImage | None = None

    def add(self, time: float, message: Any) -> None:
        """Keep a frame.

        Raises:
            UnusableError: It is bad, or an earlier one has turned out to be.
        """
        codec_of(message).check_depth(message)
        self.frames.add(time, message, len(message.data))
        fault, self._fault = self._fault, None
        if fault:
            raise fault

    def frame_at(self, time: float) -> Any:
        """Return the message that shows a moment, or None."""
        found = self.frames.nearest(time, _SAME_VIEW)
        return found[1] if found else None

    def attachments(self, message: Any, longest_side: int) -> dict[str, tuple[bytes, str]]:
        """Return what a keyframe stores of a frame: nothing, if it is broken."""
        try:
            return {DEPTH: (as_depth_png(message, longest_side), images.PNG)}
        except UnusableError as fault:
            self._fault = fault
            return {}

    def ranges(self, message: Any) -> Depth | None:
        """Decode a frame finely enough to tell how far a thing is."""
        try:
            metres: Depth = codec_of(message).depth(message, _SIDE_FOR_RANGES)
        except UnusableError as fault:
            self._fault = fault
            return None
        return metres

    def shaded(self, message: Any) -> BgrImage:
        """Return a small picture of a frame, in which changes can be looked for."""
        metres = codec_of(message).depth(message, keyframes.LEAST_SIDE)
        greys = np.log(np.maximum(metres, _NEAREST) / _NEAREST) * _GREYS_PER_E_FOLD
        shades = np.clip(np.nan_to_num(greys), 0, 255).astype(np.uint8)
        if self._shades is not None and self._shades.shape == shades.shape:
            shades = np.where(np.isnan(metres), self._shades, shades)  # Holes come and go.
        self._shades = shades
        return np.asarray(cv2.cvtColor(shades, cv2.COLOR_GRAY2BGR))
