"""The warehouse's floor plan, in metres, with x to the east and y to the north.

.                           +---------------+
+---- extinguisher ---------+ pallet, later |
| dock       pallet, at first               |    the north corridor, y = 7.5
|         +-----------------+               |
|         |      racks      |               |
|         +-----------------+               |
| barrels, at first   start        forklift |    the south corridor, y = 2
+---- cone ---------------------------------+
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WIDTH, DEPTH, HEIGHT = 17.0, 10.5, 4.0
RACKS = ((4.0, 3.3), (10.5, 3.3), (10.5, 6.5), (4.0, 6.5))
_OUTLINE = ((0.0, 0.0), (WIDTH, 0.0), (WIDTH, DEPTH), (10.5, DEPTH), (10.5, 8.7), (0.0, 8.7))

_STARTS = np.array([*_OUTLINE, *RACKS])
_SIDES = np.array([*_OUTLINE[1:], _OUTLINE[0], *RACKS[1:], RACKS[0]]) - _STARTS


@dataclass(frozen=True)
class WarehouseObject:
    """Something that stands in the warehouse from `since` to `until`, in seconds from the start."""

    name: str
    x: float
    y: float
    since: float = -math.inf
    until: float = math.inf


class RayHits(NamedTuple):
    """For each ray: its length, how far along the face it hits, and whether that is a rack."""

    length: NDArray[np.float64]
    along: NDArray[np.float64]
    on_rack: NDArray[np.bool_]


def occupancy(resolution: float, margin: float) -> NDArray[np.int8]:
    """Return the floor plan as the rows of an OccupancyGrid that begins at (-margin, -margin)."""
    x, y = np.meshgrid(
        *(np.arange(resolution / 2 - margin, side + margin, resolution) for side in (WIDTH, DEPTH))
    )
    is_free, is_wall = np.zeros(x.shape, bool), np.zeros(x.shape, bool)
    for start, end in zip(_STARTS, _STARTS + _SIDES, strict=True):  # Each runs along an axis.
        (left, bottom), (right, top) = np.minimum(start, end), np.maximum(start, end)
        is_free ^= (x < left) & (bottom < y) & (y < top)
        away = np.maximum(abs(x - x.clip(left, right)), abs(y - y.clip(bottom, top)))
        is_wall |= away < resolution
    return np.where(is_free, 0, np.where(is_wall, 100, -1)).astype(np.int8)


def cast(x: float, y: float, directions: NDArray[np.float64]) -> RayHits:
    """Follow rays to the nearest wall or rack. A length is a multiple of its direction vector."""
    dx, dy = directions[:, :1], directions[:, 1:]
    to_x, to_y = _STARTS[:, 0] - x, _STARTS[:, 1] - y
    with np.errstate(divide='ignore', invalid='ignore'):  # A ray may run parallel to a face.
        cross = dx * _SIDES[:, 1] - dy * _SIDES[:, 0]
        length = (to_x * _SIDES[:, 1] - to_y * _SIDES[:, 0]) / cross
        share = (to_x * dy - to_y * dx) / cross
        length = np.where((length > 0) & (abs(share - 0.5) <= 0.5 + 1e-9), length, np.inf)
    face = length.argmin(axis=1)
    rays = np.arange(len(directions))
    along = share[rays, face] * np.hypot(*_SIDES[face].T)
    return RayHits(length[rays, face], along, face >= len(_OUTLINE))
