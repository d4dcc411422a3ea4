"""Image messages as the files that are stored."""

from types import ModuleType
from typing import Any

import cv2
import numpy as np

from memory_node import images
from memory_node.perception import compressed_images, raw_images


def codec_of(message: Any) -> ModuleType:
    """Return the module that decodes an Image or a CompressedImage."""
    return compressed_images if hasattr(message, 'format') else raw_images


def as_jpeg(message: Any, longest_side: int, *, hasty: bool = False) -> bytes:
    """Return a photo as it is stored. If `hasty`, a large one is thinned before it is scaled."""
    codec = codec_of(message)
    if codec is compressed_images and (own := compressed_images.as_stored(message, longest_side)):
        return own
    picture = codec.picture(message, longest_side if hasty or codec is compressed_images else None)
    return images.encode(_fitted(picture, longest_side, cv2.INTER_AREA))


def as_depth_png(message: Any, longest_side: int) -> bytes:
    """Return depth as a 16-bit PNG in millimetres, with 0 for no reading or one out of range."""
    metres = _fitted(codec_of(message).depth(message), longest_side, cv2.INTER_NEAREST)
    millimetres = np.rint(np.where(metres < 65.535, metres, 0) * 1000).astype(np.uint16)
    return cv2.imencode('.png', millimetres)[1].tobytes()


def _fitted(values: Any, longest_side: int, interpolation: int) -> Any:
    height, width = values.shape[:2]
    if (scale := longest_side / max(height, width)) >= 1:
        return values
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.resize(values, size, interpolation=interpolation)
