"""Where a robot should stand to face a thing: on free floor, or else where it has stood."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memory_node.derived.footsteps import Footsteps
from memory_node.derived.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap, OccupancyMaps
from memory_node.geometry import Pose, frame_key
from memory_node.reader import Snapshot

_Points = NDArray[np.float64]  # The last axis is x and y, or x, y and z.

# All in metres. Those from a thing count from its edge.
_PASSAGE = 0.22  # Clearance on the way: the radius of Nav2's default robot
_CLEARANCE = 0.35  # At a goal, where it has to turn
_ROOMY = 0.6  # More clearance than this is no better.
_STAND_OFF = 0.8  # The best distance from the thing
_REACH = 3.0  # The farthest goal on a map
_TRACK_REACH = 5.0  # The farthest goal on the track, unless the thing was seen from farther
_MAX_SUPPORT = 1.0  # How deep a thing may be in the cells of what it stands on
_SIGHT_LINE = 0.5  # A spot this close to a line of sight has the same view.
_OVERHEAD = 1.0  # This far above a thing, a drone is clear of it.
_RAYS = 48
_MAX_STEPS = 256
_MAX_VIEWS = 4
_MAX_TRIED = 64


def goal_for(
    snapshot: Snapshot,
    target: Pose,
    extent: float,
    *,
    seen_from: Sequence[Pose] = (),
    here: Pose | None = None,
) -> Pose | None:
    """Return a pose that faces a thing from a reachable spot, or None if there is no basis.

    Args:
        snapshot: Has the map and the robot's track.
        target: The thing's centre.
        extent: Its radius.
        seen_from: The robot's poses when it saw the thing. They tell which side of a wall it is on.
        here: The robot's pose.
    """
    target = snapshot.on_current_map(target)
    thing = np.array([target.x, target.y, target.z])
    views = _points(snapshot, seen_from, target)
    views = views[np.argsort(_apart(views, thing), kind='stable')]
    close, all_over = snapshot.view(Footsteps).around(target, extent + _TRACK_REACH)
    stood = np.concatenate([views, close, _points(snapshot, [here], target)])
    grid = snapshot.view(OccupancyMaps).under(target)
    floor, spot = _floor_of(grid) if grid else None, None
    if floor:
        been = np.concatenate([stood, all_over])
        spot = _on_free_floor(floor, thing, extent, views, stood, been)
    if spot is None:
        spot = _where_it_stood(floor, thing, extent, views, stood)
    if spot is None:
        return None
    x, y, z = spot.tolist()
    yaw = math.atan2(target.y - y, target.x - x)
    return Pose(x, y, z, yaw, target.frame, map_id=target.map_id)


class _Floor:
    """A map with each cell's clearance, and the regions within which a robot can drive."""

    def __init__(self, grid: OccupancyMap) -> None:
        import cv2

        self._grid, self.step = grid, grid.resolution
        self.cells = np.pad(grid.cells(), 1, constant_values=UNKNOWN)  # Beyond the edge is unknown.
        free = (self.cells == FREE).view(np.uint8)
        steps = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        # A line between two cells that touch at a corner must not pass for a clear one.
        self.is_open = steps > 1
        self.clearance = np.minimum((steps - 0.5) * self.step, _ROOMY).astype(np.float16)
        passable = (self.clearance >= _PASSAGE).view(np.uint8)
        _, self.regions, stats, _ = cv2.connectedComponentsWithStats(passable, connectivity=4)
        self.areas = stats[:, cv2.CC_STAT_AREA]
        self.areas[0] = 0  # Region 0 is all that is not passable.

    def at(self, points: _Points) -> NDArray[np.intp]:
        """Return the cells of some points, as indices for `take`."""
        grid = self._grid
        cos, sin = math.cos(grid.yaw) / self.step, math.sin(grid.yaw) / self.step
        x, y = points[..., 0] - grid.x, points[..., 1] - grid.y
        column = np.clip(x * cos + y * sin + 1, 0, grid.width + 1).astype(np.intp)
        row = np.clip(y * cos - x * sin + 1, 0, grid.height + 1).astype(np.intp)
        return np.asarray(row * (grid.width + 2) + column)

    def line(self, starts: _Points, end: _Points) -> NDArray[np.intp]:
        """Return the cells on the way from each of some points to another."""
        steps = min(int(_apart(starts, end).max() / self.step) + 2, _MAX_STEPS)
        shares = np.linspace(0, 1, steps)[:, None]
        return self.at(starts[:, None, :2] * (1 - shares) + end[:2] * shares)


@lru_cache(maxsize=1)  # By content, since a read-only memory loads its views again and again
def _floor_of(grid: OccupancyMap) -> _Floor:
    return _Floor(grid)


def _on_free_floor(
    floor: _Floor, thing: _Points, extent: float, views: _Points, stood: _Points, been: _Points
) -> _Points | None:
    """Return the best spot on rays from the thing, which first go towards the nearest views."""
    is_reached = np.zeros(len(floor.areas), np.bool_)
    is_reached[floor.regions.take(floor.at(been)) if len(been) else floor.areas.argmax()] = True
    is_reached[0] = False
    towards = views[:_MAX_VIEWS, :2] - thing[:2]
    around = np.arange(_RAYS) * (math.tau / _RAYS)
    angles = np.concatenate([np.arctan2(towards[:, 1], towards[:, 0]), around])
    step = max(floor.step, (extent + _REACH) / _MAX_STEPS)
    radii = np.arange(0, extent + _REACH + step, step)
    points = thing[:2] + np.stack([np.cos(angles), np.sin(angles)], 1)[:, None] * radii[:, None]
    cells = floor.at(points)
    clearance = floor.clearance.take(cells).astype(np.float64)
    fits = is_reached[floor.regions.take(cells)] & (clearance >= _CLEARANCE)
    fits &= radii >= extent + _CLEARANCE
    is_open = floor.is_open.take(cells)
    behind = (~is_open).cumsum(axis=1) * step
    cost = np.abs(radii - extent - _STAND_OFF) + 2 * (_ROOMY - clearance) + behind
    # The first spot on a line of sight is on the thing's side, whatever the thing stands on.
    sides = [
        points[ray, fits[ray].argmax()]
        for ray, metres in enumerate(np.hypot(*towards.T))
        if fits[ray].any() and radii[fits[ray].argmax()] <= metres + _SIGHT_LINE
    ]
    if not sides:
        fits &= _is_exposed(floor, cells, step, extent) & _is_towards(angles, towards)[:, None]
    cost[~fits] = np.inf
    rays = np.flatnonzero(fits.any(axis=1))
    if not len(rays):
        return None
    best = cost[rays].argmin(axis=1)
    spots, costs = points[rays, best], cost[rays, best]
    if sides:
        # The sides themselves come last, for when nothing better has a clear line to one.
        spots, costs = np.concatenate([spots, sides]), np.append(costs, [1e6] * len(sides))
        clear = [floor.is_open.take(floor.line(spots, side)).all(axis=1) for side in sides]
        costs[: len(rays)][~np.any(clear, axis=0)[: len(rays)]] = np.inf
    known = views if len(views) else stood if len(stood) else been
    if not len(known):
        return np.append(spots[costs.argmin()], 0.0)
    known = known[np.argsort(_apart(known, thing), kind='stable')[:_MAX_TRIED]]
    gaps = _apart(spots[:, None], known)
    chosen = (costs + gaps.min(axis=1) / 2).argmin()
    return np.append(spots[chosen], known[gaps[chosen].argmin(), 2])  # At a height where it was


def _is_exposed(
    floor: _Floor, cells: NDArray[np.intp], step: float, extent: float
) -> NDArray[np.bool_]:
    """Tell along rays from a thing where nothing is in between, but for what it stands on."""
    is_open = floor.is_open.take(cells)
    has_left = np.logical_or.accumulate(is_open, axis=1)
    exposed = ~np.logical_or.accumulate(has_left & ~is_open, axis=1)
    depth = (floor.cells.take(cells) != FREE).cumsum(axis=1) * step
    on_the_floor = floor.cells.take(cells[0, 0]) == FREE
    return np.asarray(exposed & (depth <= (0 if on_the_floor else extent + _MAX_SUPPORT)))


def _is_towards(angles: NDArray[np.float64], towards: _Points) -> NDArray[np.bool_]:
    """Tell which directions are within 60 degrees of one that the thing was seen from, if any."""
    if not len(towards):
        return np.ones(len(angles), np.bool_)
    return np.asarray((np.cos(angles[:, None] - angles[: len(towards)]) >= 0.5).any(axis=1))


def _where_it_stood(
    floor: _Floor | None, thing: _Points, extent: float, views: _Points, stood: _Points
) -> _Points | None:
    """Return the best of the spots where the robot has been. `stood` starts with the views."""
    metres = _apart(stood, thing)
    is_view = np.arange(len(stood)) < len(views)
    fits = (metres >= extent + _CLEARANCE) | (stood[:, 2] >= thing[2] + extent + _OVERHEAD)
    fits &= is_view | (metres <= extent + _TRACK_REACH)
    if floor:
        fits &= floor.cells.take(floor.at(stood)) != OCCUPIED
    in_sight = is_view.copy()
    for view in views[:_MAX_VIEWS]:
        sight = thing - view
        share = np.clip((stood - view)[:, :2] @ sight[:2] / max(sight[:2] @ sight[:2], 1e-9), 0, 1)
        on_line = _apart(stood, view + share[:, None] * sight) <= _SIGHT_LINE
        in_sight |= on_line & (np.abs(stood[:, 2] - view[2]) <= _SIGHT_LINE)
    if (fits & in_sight).any():  # A spot that is merely close may be behind a wall.
        fits &= in_sight
    cost = np.abs(np.linalg.norm(stood - thing, axis=1) - extent - _STAND_OFF)
    ranked = np.flatnonzero(fits)[np.argsort(cost[fits], kind='stable')]
    if floor and len(ranked):
        tried = ranked[:_MAX_TRIED]
        blocked = floor.cells.take(floor.line(stood[tried], thing)) == OCCUPIED
        # Occupied cells that end at the thing are what it stands on.
        has_wall = (np.logical_or.accumulate(blocked, axis=1) & ~blocked).any(axis=1)
        ranked = np.concatenate([tried[is_view[tried] | ~has_wall], ranked[is_view[ranked]]])
    return stood[ranked[0]] if len(ranked) else None


def _points(snapshot: Snapshot, poses: Sequence[Pose | None], like: Pose) -> _Points:
    """Return the positions of the poses that can be compared with one."""
    current = (snapshot.on_current_map(pose) for pose in poses if isinstance(pose, Pose))
    rows = [(pose.x, pose.y, pose.z) for pose in current if frame_key(pose) == frame_key(like)]
    return np.array(rows, np.float64).reshape(-1, 3)


def _apart(a: _Points, b: _Points) -> NDArray[np.float64]:
    """Return the metres over the ground."""
    return np.asarray(np.hypot(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1]))
