"""A camera's depth frames, and its pinhole model: from a box in an image to a 3D point."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from memory_node import images
from memory_node.images import BgrImage
from memory_node.perception.camera.decoding import Depth, as_depth_png, check_depth, decode_depth
from memory_node.perception.camera.keyframes import THUMBNAIL_SIDE
from memory_node.perception.clocks import RecentBuffer
from memory_node.perception.topics import UnusableError
from memory_node.transform import Point

DEPTH = 'depth'
_MAX_FRAMES = 20
_SYNC_TOLERANCE = 0.25  # Seconds
_SIDE_FOR_RANGES = 240
_MIN_RANGE = 0.3
_GREYS_PER_E_FOLD = 60.0

Box = tuple[float, float, float, float]  # The centre's column and row, the width and the height


class DepthFrames:
    """The latest frames of one depth topic. One is decoded only when it is needed."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.frames: RecentBuffer[Any] = RecentBuffer(_MAX_FRAMES)
        self._error: UnusableError | None = None
        self._shades: BgrImage | None = None

    def add(self, time: float, message: Any) -> None:
        """Buffer a frame.

        Raises:
            UnusableError: It is bad, or an earlier one has turned out to be.
        """
        check_depth(message)
        self.frames.add(time, message, len(message.data))
        error, self._error = self._error, None
        if error:
            raise error

    def frame_at(self, time: float) -> Any:
        """Return the message nearest to `time`, or None if none is near enough."""
        found = self.frames.nearest(time, _SYNC_TOLERANCE)
        return found[1] if found else None

    def attachments(self, message: Any, max_side: int) -> dict[str, tuple[bytes, str]]:
        """Return what a keyframe stores of a frame: nothing, if it is broken."""
        try:
            return {DEPTH: (as_depth_png(message, max_side), images.PNG)}
        except UnusableError as error:
            self._error = error
            return {}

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


@dataclass(frozen=True)
class PinholeCamera:
    """Intrinsics as fractions of the image's size, so that they hold at any resolution."""

    frame: str
    width: int
    height: int
    focal: tuple[float, float]
    centre: tuple[float, float]


def pinhole_of(info: Any) -> PinholeCamera:
    """Read a CameraInfo."""
    k = [float(value) for value in (info.k if hasattr(info, 'k') else info.K)]
    width, height = int(info.width), int(info.height)
    if not (math.isfinite(sum(k)) and min(k[0], k[4], width, height) > 0):
        raise UnusableError('camera is not calibrated')
    focal, centre = (k[0] / width, k[4] / height), (k[2] / width, k[5] / height)
    return PinholeCamera(info.header.frame_id.lstrip('/'), width, height, focal, centre)


def deproject(
    box: Box, model: PinholeCamera, depth: Depth, depth_model: PinholeCamera
) -> Point | None:
    """Return where the middle of a box is in the optical frame, if depth has readings there."""
    rays, spans = [], []
    for axis, pixels in enumerate((model.width, model.height)):
        ray = (box[axis] / pixels - model.centre[axis]) / model.focal[axis]
        reach = abs(box[axis + 2]) / 4 / pixels / model.focal[axis]  # A box's rim is background.
        low, high = (
            (edge * depth_model.focal[axis] + depth_model.centre[axis]) * depth.shape[1 - axis]
            for edge in (ray - reach, ray + reach)
        )
        rays.append(ray)
        spans.append(slice(max(0, math.floor(low)), max(0, math.floor(high) + 1)))
    patch = depth[spans[1], spans[0]]
    readings = patch[np.isfinite(patch)]
    if not readings.size:
        return None
    middle = readings.size // 2
    z = float(np.partition(readings, middle)[middle])
    return rays[0] * z, rays[1] * z, z
