"""Preprocessing and inference for an image: from a JPEG or PNG file to a vector, or to regions."""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node import images
from memory_node.encoders.manifest import ImageManifest, RegionManifest, VisionManifest
from memory_node.encoders.process.worker import Crop
from memory_node.encoders.session import OnnxSession
from memory_node.encoders.spaces import CELLS, CELLS_DIMENSION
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
        self._input = _pixel_input(session)
        self._cropping: tuple[bytes, images.BgrImage] | None = None

    def embed(self, content: bytes | Crop) -> Vector:
        """Return the image's unit vector, followed by that of its cells if the graph has them."""
        manifest = self._manifest
        image = self._cut(content) if isinstance(content, Crop) else images.decode(content)
        session, feeds = self.session, {self._input: pixels(image, manifest)}
        if CELLS not in session.outputs:
            return session.embed(feeds, manifest.pooling, manifest.dimension)
        whole, cells = session.run(feeds, CELLS)
        vector = session.pooled(whole, manifest.pooling, manifest.dimension)
        return np.concatenate([vector, session.pooled(cells, 'none', CELLS_DIMENSION)])

    def _cut(self, crop: Crop) -> images.BgrImage:
        """Return the pixels of a box, at least one. An image's crops share a decode."""
        held = self._cropping
        image = held[1] if held and held[0] == crop.data else images.decode(crop.data)
        self._cropping = (crop.data, image) if crop.more else None
        size = np.array(image.shape[1::-1])
        start, stop = np.reshape(crop.box, (2, 2)).clip(0, 1) * size
        left, top = np.minimum(start.round(), size - 1).astype(int)
        right, bottom = np.maximum(stop.round(), (left + 1, top + 1)).astype(int)
        return image[top:bottom, left:right]


class RegionTower:
    """A region model's image graph with its preprocessing."""

    def __init__(self, manifest: RegionManifest, session: OnnxSession) -> None:
        self._session = session
        self._manifest = manifest
        self._input = _pixel_input(session)

    def embed(self, data: bytes) -> NDArray[np.float32]:
        """Return a row for each region, as `RegionManifest` describes."""
        manifest, image = self._manifest, images.decode(data)
        rows, columns = patch_grid(len(image), image.shape[1], manifest.patches, manifest.max_grid)
        batch = _batch(image, rows * manifest.patch_size, columns * manifest.patch_size, manifest)
        (result,), values = self._session.run({self._input: batch}), manifest.dimension + 5
        if result.shape[-1:] != (values,):
            raise ModelError(
                f'{self._session.path} gives shape {result.shape}, but a region needs {values} '
                f'values: a box, dimension ({manifest.dimension}) and a shift'
            )
        if not np.isfinite(result).all():
            raise ModelError(f'{self._session.path} failed: its output is not finite')
        return result.reshape(-1, values)


def patch_grid(height: int, width: int, patches: int, max_side: int) -> tuple[int, int]:
    """Return the rows and columns of at most so many patches, in about the shape of an image."""
    aspect = max(height, width) / min(height, width)
    short = round(min(math.sqrt(patches / aspect), max_side / aspect))
    short = max(1, min(short, math.isqrt(patches)))
    long = min(round(short * aspect), patches // short, max_side)
    return (short, long) if height <= width else (long, short)


def _pixel_input(session: OnnxSession) -> str:
    if len(session.inputs) != 1:
        raise ModelError(
            f'{session.path} has the inputs {", ".join(session.inputs)}; '
            'an image model takes pixels alone'
        )
    cv2.setNumThreads(0)
    return str(next(iter(session.inputs)))


def pixels(image: images.BgrImage, manifest: ImageManifest) -> NDArray[np.float32]:
    """Turn a BGR image into the batch of one that the graph takes."""
    if manifest.fit == 'crop':
        height, width = image.shape[:2]
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        image = image[top : top + side, left : left + side]
    return _batch(image, manifest.size, manifest.size, manifest)


def _batch(
    image: images.BgrImage, height: int, width: int, manifest: VisionManifest
) -> NDArray[np.float32]:
    smaller = np.minimum(image.shape[:2], _MAX_BICUBIC_FACTOR * np.array([height, width])).tolist()
    if tuple(smaller) != image.shape[:2]:
        image = np.asarray(cv2.resize(image, smaller[::-1], interpolation=cv2.INTER_AREA))
    # Channels first, since NumPy is slow along an axis of three.
    planes = np.ascontiguousarray(resize(image, height, width).transpose(2, 0, 1))
    planes = planes[::-1] if manifest.channels == 'rgb' else planes
    mean, std = np.array([manifest.mean, manifest.std], np.float32)[..., None, None]
    planes = (planes.clip(0, 255) / 255 - mean) / std
    batch = planes if manifest.layout == 'nchw' else planes.transpose(1, 2, 0)
    return np.ascontiguousarray(batch[None], np.float32)


def resize(grid: NDArray[Any], height: int, width: int) -> NDArray[np.float32]:
    """Resize an image of up to four channels with Pillow's antialiased bicubic.

    Image models are trained with that filter. OpenCV's does not widen when it shrinks, so it turns
    fine texture into moire.
    """
    channels = grid.shape[2]
    rows = _resized_rows(grid.reshape(len(grid), -1), height)
    columns = cv2.transpose(rows.reshape(height, -1, channels)).reshape(grid.shape[1], -1)
    return _resized_rows(columns, width).reshape(width, height, channels).transpose(1, 0, 2)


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
