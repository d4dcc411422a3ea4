"""Preprocessing and inference for an image: from a JPEG or PNG file to a unit vector."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node import images
from memory_node.encoders.manifest import ImageManifest
from memory_node.encoders.session import OnnxSession
from memory_node.errors import ModelError
from memory_node.validation import Vector

# Beyond this many times the model's size, a cheap box filter shrinks the image first.
_MAX_BICUBIC_FACTOR = 4
_BAND_ROWS = 8


class ImageTower:
    """An image graph with its preprocessing."""

    def __init__(self, manifest: ImageManifest, session: OnnxSession) -> None:
        self.session = session
        self._manifest = manifest
        if len(session.inputs) != 1:
            raise ModelError(
                f'{session.path} has the inputs {", ".join(session.inputs)}; '
                'an image model takes pixels alone'
            )
        cv2.setNumThreads(0)

    def embed(self, data: bytes) -> Vector:
        manifest = self._manifest
        feeds = dict.fromkeys(self.session.inputs, pixels(images.decode(data), manifest))
        return self.session.embed(feeds, manifest.pooling, manifest.dimension)


def pixels(image: images.BgrImage, manifest: ImageManifest) -> NDArray[np.float32]:
    """Turn a BGR image into the batch of one that the graph takes."""
    height, width = image.shape[:2]
    if manifest.fit == 'crop':
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        image, height, width = image[top : top + side, left : left + side], side, side
    limit = _MAX_BICUBIC_FACTOR * manifest.size
    if max(height, width) > limit:
        smaller = (min(width, limit), min(height, limit))
        image = np.asarray(cv2.resize(image, smaller, interpolation=cv2.INTER_AREA))
    # Channels first, since NumPy is slow along an axis of three.
    planes = np.ascontiguousarray(resize(image, manifest.size).transpose(2, 0, 1))
    planes = planes[::-1] if manifest.channels == 'rgb' else planes
    mean, std = np.array([manifest.mean, manifest.std], np.float32)[..., None, None]
    planes = (planes.clip(0, 255) / 255 - mean) / std
    batch = planes if manifest.layout == 'nchw' else planes.transpose(1, 2, 0)
    return np.ascontiguousarray(batch[None], np.float32)


def resize(grid: NDArray[Any], side: int) -> NDArray[np.float32]:
    """Resize an image of up to four channels to a square, with Pillow's antialiased bicubic.

    Image models are trained with that filter. OpenCV's does not widen when it shrinks, so it turns
    fine texture into moire.
    """
    height, width, channels = grid.shape
    rows = _resized_rows(grid.reshape(height, -1), side)
    columns = cv2.transpose(rows.reshape(side, width, channels)).reshape(width, -1)
    return _resized_rows(columns, side).reshape(side, side, channels).transpose(1, 0, 2)


def _resized_rows(rows: NDArray[Any], count: int) -> NDArray[np.float32]:
    resized = np.empty((count, rows.shape[1]), np.float32)
    for made, read, weights in _bands(len(rows), count):
        np.matmul(weights, rows[read].astype(np.float32, copy=False), out=resized[made])
    return resized


@lru_cache(maxsize=8)
def _bands(before: int, after: int) -> list[tuple[slice, slice, NDArray[np.float32]]]:
    """Cut the weights, most of which are zero, into small blocks along their diagonal."""
    weights, bands = _weights(before, after), []
    for start in range(0, after, _BAND_ROWS):
        made = slice(start, start + _BAND_ROWS)
        used = np.flatnonzero(weights[made].any(axis=0))
        read = slice(used[0], used[-1] + 1)
        bands.append((made, read, weights[made, read].copy()))
    return bands


def _weights(before: int, after: int) -> NDArray[np.float32]:
    scale = before / after
    centres = (np.arange(after)[:, None] + 0.5) * scale
    x = (np.abs(np.arange(before) + 0.5 - centres) / max(scale, 1)).astype(np.float32)
    # Keys' cubic with a = -0.5.
    near, far = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    weights = np.where(x < 1, near, np.where(x < 2, far, 0))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
