"""From a box in a picture to a point before the camera."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from memory_node.perception.counts import UnusableError
from memory_node.perception.raw_images import Depth

Point = tuple[float, float, float]
Box = tuple[float, float, float, float]  # The centre's column and row, the width and the height


@dataclass(frozen=True)
class Lens:
    """A pinhole camera, in shares of the picture so that it fits a picture of any size."""

    frame: str
    width: int
    height: int
    focal: tuple[float, float]
    centre: tuple[float, float]


def lens_of(info: Any) -> Lens:
    """Read a CameraInfo."""
    k = [float(value) for value in (info.k if hasattr(info, 'k') else info.K)]
    width, height = int(info.width), int(info.height)
    if not (math.isfinite(sum(k)) and min(k[0], k[4], width, height) > 0):
        raise UnusableError('camera is not calibrated')
    focal, centre = (k[0] / width, k[4] / height), (k[2] / width, k[5] / height)
    return Lens(info.header.frame_id.lstrip('/'), width, height, focal, centre)


def point_in(box: Box, lens: Lens, depth: Depth, depth_lens: Lens) -> Point | None:
    """Return where the middle of a box is in the optical frame, if depth has readings there."""
    rays, spans = [], []
    for axis, pixels in enumerate((lens.width, lens.height)):
        ray = (box[axis] / pixels - lens.centre[axis]) / lens.focal[axis]
        reach = abs(box[axis + 2]) / 4 / pixels / lens.focal[axis]  # A box's rim is background.
        low, high = (
            (edge * depth_lens.focal[axis] + depth_lens.centre[axis]) * depth.shape[1 - axis]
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
