"""What is blocked now, published as a mask for Nav2's keepout filter."""

import math
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from nav_msgs.msg import OccupancyGrid
from numpy.typing import NDArray
from rclpy.node import Node

from memory_node.derived.states import States
from memory_node.memory import engine_of
from memory_node.polygon import Polygon
from memory_node.ros.component import LATCHED, ActiveNode, NodeComponent
from memory_node.ros.services.server import ServiceServer

BLOCKED = 100
# Not 0: Nav2 copies a free cell of a mask over the unknown space of its costmap.
NO_OPINION = -1
MAX_CELLS = 4_000_000
_MAX_CELL_SIZE = 0.5  # Larger cells would close the aisles beside an obstacle.
_Shape = tuple[int, int]  # Rows and columns
_SHAPE_WITH_NO_MAP = (2000, 2000)  # A costmap of 100 m by 100 m, at Nav2's usual resolution
_GROWTH = 256  # Cells. A map that SLAM is growing needs a new mask only once in so many.


class Disc(NamedTuple):
    """What an obstacle covers of the floor."""

    x: float
    y: float
    radius: float
    polygon: Polygon | None = None  # The part of it that is blocked, if not all


class _Area(NamedTuple):
    """A rectangle, in metres."""

    left: float
    bottom: float
    right: float
    top: float

    def joined(self, other: '_Area | None') -> '_Area':
        """Return the smallest rectangle that holds both."""
        other = other or self
        return _Area(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


class _Mask(NamedTuple):
    """Rows of cells that cover `area` from the corner (`x`, `y`), and how many discs are not in."""

    cells: NDArray[np.int8]
    resolution: float
    x: float
    y: float
    area: _Area | None
    left_out: int


class KeepoutPublisher(NodeComponent):
    """Its publisher outlives an activation, so that the last, empty mask is delivered.

    On a new mask, Nav2 redraws as many rows and columns of its costmap as the mask has, counted
    from the costmap's corner. So a mask has at least those of the map, which sizes the costmap.
    """

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._publisher: Any = None
        self._shown: tuple[frozenset[Disc], str, float] | None = None
        self._area: _Area | None = None
        self._seen: tuple[int, int | None] | None = None
        self._holds = (0.0, 0.0)
        self._maps: dict[str, _Shape] = {}
        self._sent: _Shape = (0, 0)

    def start(self, active: ActiveNode) -> None:
        """Advertise the mask if it is on, and follow the map's size whatever `topics` says."""
        if engine_of(active.memory).config.keepout_resolution is None or self._publisher:
            return
        self._publisher = self.node.create_publisher(OccupancyGrid, '~/keepout_mask', LATCHED)
        for topic in {self.node.resolve_topic_name(name) for name in ('map', '/map')}:
            note = partial(self._note_map, topic)
            self.node.create_subscription(OccupancyGrid, topic, note, LATCHED)

    def tick(self, active: ActiveNode) -> None:
        """Publish the mask if it is on and has changed."""
        engine = engine_of(active.memory)
        config = engine.config
        if config.keepout_resolution is None:
            return
        with engine.reader.snapshot() as snapshot:
            seen = snapshot.revision, snapshot.is_clock_set
            now = snapshot.now
            if seen == self._seen and self._holds[0] <= now <= self._holds[1]:
                return
            found = sorted(snapshot.view(States).obstacles(), key=lambda o: -o.report.stamp)
            outlines = [snapshot.places.bounds_of(o.centre, o.extent)[0] for o in found]
        lapses = (
            o.report.last_seen + o.report.valid_for for o in found if o.report.valid_for is not None
        )
        self._seen, self._holds = seen, (now, min(lapses, default=math.inf))
        discs = [
            Disc(centre.x, centre.y, extent, near if isinstance(near, Polygon) else None)
            for (_, centre, extent), near in zip(found, outlines, strict=True)
            if (centre.frame, centre.map_id) == (config.map_frame, config.map_id)
        ]
        self._show(discs, config.map_frame, config.keepout_resolution)

    def stop(self) -> None:
        """Publish an empty mask: an inactive node could not clear an obstacle later."""
        self._seen = None
        if self._shown and self.node.context.ok():
            self._show([], *self._shown[1:])

    def _note_map(self, topic: str, grid: OccupancyGrid) -> None:
        rows, columns = grid.info.height, grid.info.width
        if 0 < rows * columns == len(grid.data):
            self._maps[topic] = rows, columns
            self._seen = None

    def _costmap_shape(self) -> _Shape:
        """Return at least the costmap's rows and columns, as far as they are known."""
        if not self._maps:
            return _SHAPE_WITH_NO_MAP
        sides = zip(*self._maps.values(), strict=True)
        rows, columns = (math.ceil(max(side) / _GROWTH) * _GROWTH for side in sides)
        return rows, columns

    def _show(self, discs: list[Disc], frame: str, resolution: float) -> None:
        showing = frozenset(discs), frame, resolution
        rows, columns = self._costmap_shape()
        if showing == self._shown and rows <= self._sent[0] and columns <= self._sent[1]:
            return
        drawn = draw(discs, resolution, self._area, (rows, columns))
        self._shown, self._area = showing, drawn.area
        if drawn.left_out:
            self.node.get_logger().warning(
                f'the keepout mask leaves out {drawn.left_out} obstacles: they are too large, or '
                'too far from the newest'
            )
        grid = OccupancyGrid(data=array('b', drawn.cells.tobytes()))
        grid.header.frame_id = frame
        grid.header.stamp = grid.info.map_load_time = self.node.get_clock().now().to_msg()
        grid.info.resolution = drawn.resolution
        grid.info.height, grid.info.width = self._sent = len(drawn.cells), len(drawn.cells.T)
        grid.info.origin.position.x, grid.info.origin.position.y = drawn.x, drawn.y
        self._publisher.publish(grid)


def draw(
    discs: Sequence[Disc], resolution: float, before: _Area | None, min_shape: _Shape = (1, 1)
) -> _Mask:
    """Draw as many discs as fit, the first ones first, in cells as near `resolution` as fit.

    A filter may redraw only what a new mask covers, so it covers the area `before` too if it can.
    It is padded to `min_shape`.
    """
    coarsest = max(resolution, _MAX_CELL_SIZE)
    area, kept = None, []
    for disc in discs:
        x, y, radius, _ = disc
        wider = _Area(x - radius, y - radius, x + radius, y + radius).joined(area)
        if _fits(wider, coarsest, min_shape):
            area = wider
            kept.append(disc)
    if before and _fits(before.joined(area), coarsest, min_shape):
        area = before.joined(area)
    covered = area or _Area(0, 0, 0, 0)
    while not _fits(covered, resolution, min_shape):
        resolution = min(2 * resolution, coarsest)
    columns = _span(covered.left, covered.right, resolution)
    rows = _span(covered.bottom, covered.top, resolution)
    shape = max(len(rows), min_shape[0]), max(len(columns), min_shape[1])
    cells = np.full(shape, NO_OPINION, np.int8)
    for x, y, radius, polygon in kept:
        across, gap_x = _reach(x, radius, columns, resolution)
        up, gap_y = _reach(y, radius, rows, resolution)
        covers = gap_y[:, None] ** 2 + gap_x**2 <= radius**2 + 1e-12
        if polygon:  # As with a disc, a cell that it reaches into is blocked.
            row, column = covers.nonzero()
            xs = (column + columns[across].start + 0.5) * resolution
            ys = (row + rows[up].start + 0.5) * resolution
            reach = resolution / math.sqrt(2)
            covers[row, column] = polygon.distances(xs, ys, reach) <= reach
        cells[up, across][covers] = BLOCKED
    corner = columns.start * resolution, rows.start * resolution
    return _Mask(cells, resolution, *corner, area, len(discs) - len(kept))


def _fits(area: _Area, resolution: float, min_shape: _Shape) -> bool:
    """Tell whether an area adds at most `MAX_CELLS` to those that a mask must have."""
    rows = max((area.top - area.bottom) / resolution + 2, min_shape[0])
    columns = max((area.right - area.left) / resolution + 2, min_shape[1])
    return rows * columns <= MAX_CELLS + math.prod(min_shape)


def _span(low: float, high: float, resolution: float) -> range:
    return range(math.floor(low / resolution), math.floor(high / resolution) + 1)


def _reach(
    centre: float, radius: float, axis: range, resolution: float
) -> tuple[slice, NDArray[np.float64]]:
    """Return a disc's cells along one axis, and the distance from its centre to each one."""
    span = _span(centre - radius, centre + radius, resolution)
    middles = (np.arange(span.start, span.stop, dtype=np.float64) + 0.5) * resolution
    gaps = np.maximum(np.abs(middles - centre) - resolution / 2, 0)
    return slice(span.start - axis.start, span.stop - axis.start), gaps
