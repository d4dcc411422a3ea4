"""Antialiased bicubic resizing, as Pillow does it and as image models are trained with.

OpenCV's bicubic filter does not widen when it shrinks, so it turns fine texture into moire.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def resize(grid: NDArray[Any], side: int) -> NDArray[np.float32]:
    """Resize an array of rows, columns and channels to a square."""
    height, width, channels = grid.shape
    rows = _weights(height, side) @ grid.reshape(height, -1).astype(np.float32)
    columns = rows.reshape(side, width, channels).transpose(1, 0, 2).reshape(width, -1)
    return (_weights(width, side) @ columns).reshape(side, side, channels).transpose(1, 0, 2)


def _weights(before: int, after: int) -> NDArray[np.float32]:
    scale = before / after
    centres = (np.arange(after)[:, None] + 0.5) * scale
    x = (np.abs(np.arange(before) + 0.5 - centres) / max(scale, 1)).astype(np.float32)
    # Keys' cubic with a = -0.5.
    near, far = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    weights = np.where(x < 1, near, np.where(x < 2, far, 0))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
