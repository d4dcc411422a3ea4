"""Obstacles drawn on a grid of bounded size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCKED = 100
# Not 0: Nav2 copies a free cell of a mask over the unknown space of its costmap.
NO_OPINION = -1
MOST_CELLS = 4_000_000
_COARSEST = 0.5  # Larger cells would close the aisles beside an obstacle.


class Disc(NamedTuple):
    """What an obstacle covers of the floor."""

    x: float
    y: float
    radius: float


class Area(NamedTuple):
    """A rectangle, in metres."""

    left: float
    bottom: float
    right: float
    top: float

    def joined(self, other: 'Area | None') -> 'Area':
        """Return the least that holds both."""
        other = other or self
        return Area(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


class Mask(NamedTuple):
    """Rows of cells that cover `area` from the corner (`x`, `y`), and how many discs are not in."""

    cells: NDArray[np.int8]
    resolution: float
    x: float
    y: float
    area: Area | None
    left_out: int


def draw(discs: Sequence[Disc], resolution: float, before: Area | None) -> Mask:
    """Draw as many discs as fit, the first ones first, in cells as near `resolution` as fit.

    Nav2 redraws at most what a new mask covers, so it covers the area `before` too if it can.
    """
    coarsest = max(resolution, _COARSEST)
    area, kept = None, []
    for disc in discs:
        x, y, radius = disc
        wider = Area(x - radius, y - radius, x + radius, y + radius).joined(area)
        if _fits(wider, coarsest):
            area = wider
            kept.append(disc)
    if before and _fits(before.joined(area), coarsest):
        area = before.joined(area)
    covered = area or Area(0, 0, 0, 0)
    while not _fits(covered, resolution):
        resolution = min(2 * resolution, coarsest)
    columns, rows = _cells(covered, resolution)
    cells = np.full((len(rows), len(columns)), NO_OPINION, np.int8)
    for x, y, radius in kept:
        across, gap_x = _reach(x, radius, columns, resolution)
        up, gap_y = _reach(y, radius, rows, resolution)
        cells[up, across][gap_y[:, None] ** 2 + gap_x**2 <= radius**2 + 1e-12] = BLOCKED
    corner = columns.start * resolution, rows.start * resolution
    return Mask(cells, resolution, *corner, area, len(discs) - len(kept))


def _fits(area: Area, resolution: float) -> bool:
    width, height = area.right - area.left, area.top - area.bottom
    return (width / resolution + 2) * (height / resolution + 2) <= MOST_CELLS


def _cells(area: Area, resolution: float) -> tuple[range, range]:
    return _span(area.left, area.right, resolution), _span(area.bottom, area.top, resolution)


def _span(low: float, high: float, resolution: float) -> range:
    return range(math.floor(low / resolution), math.floor(high / resolution) + 1)


def _reach(
    centre: float, radius: float, axis: range, resolution: float
) -> tuple[slice, NDArray[np.float64]]:
    """Return a disc's cells along one axis, and the way from its centre to each one's near edge."""
    span = _span(centre - radius, centre + radius, resolution)
    middles = (np.arange(span.start, span.stop, dtype=np.float64) + 0.5) * resolution
    gaps = np.maximum(np.abs(middles - centre) - resolution / 2, 0)
    return slice(span.start - axis.start, span.stop - axis.start), gaps
