"""Antialiased bicubic resizing, as Pillow does it and as image models are trained with.

OpenCV's bicubic filter does not widen when it shrinks, so it turns fine texture into moire.
"""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_BAND_ROWS = 8


def resize(grid: NDArray[Any], side: int) -> NDArray[np.float32]:
    """Resize an array of rows, columns and up to four channels to a square."""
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
