"""What the patrol's camera and laser scanner see."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node.geometry import Pose
from memory_node.simulation import script, world
from memory_node.simulation.drawings import (
    BAY,
    DRAWINGS,
    PIXELS_PER_METRE,
    ceiling_texture,
    floor_texture,
    rack_texture,
    wall_texture,
)

COLUMNS, ROWS = 400, 300
FOCAL_LENGTH = 280.0  # In pixels: a view 71 degrees wide.
CAMERA_HEIGHT = 0.6
_NEAR_PLANE = 0.3

SCAN_BEAMS = 180
SCANNER_AHEAD = 0.2  # Of the robot's centre
_RADII = {
    'barrels': 0.6,
    'cone': 0.2,
    'dock': 0.45,
    'extinguisher': 0.12,
    'forklift': 1.2,
    'pallet': 0.65,
}
_BEARINGS = np.linspace(-math.pi, math.pi, SCAN_BEAMS, endpoint=False)


class CameraView(NamedTuple):
    """A BGR image. For each pixel, metres along the optical axis, and an index of `names` or -1."""

    image: NDArray[np.uint8]
    depth: NDArray[np.float32]
    owners: NDArray[np.int8]
    names: list[str]


class SimulatedCamera:
    """Renders the warehouse with one ray for each column, and objects as upright cut-outs."""

    def __init__(self) -> None:
        # With the textures one above another, a frame is a single call to remap.
        textures = [floor_texture(), ceiling_texture(), wall_texture(), rack_texture()]
        width = textures[0].shape[1]
        self._atlas = np.vstack([np.tile(texture, (1, 9, 1))[:, :width] for texture in textures])
        bottoms = np.cumsum([len(texture) for texture in textures]) - 1
        self._floor, self._ceiling, self._wall, self._rack = bottoms.astype(np.float32)
        self._drawings = {name: draw() for name, draw in DRAWINGS.items()}
        self._left = (COLUMNS / 2 - 0.5 - np.arange(COLUMNS)) / FOCAL_LENGTH
        self._up = (ROWS / 2 - 0.5 - np.arange(ROWS, dtype=np.float32)[:, None]) / FOCAL_LENGTH

    def render(self, time: float) -> NDArray[np.uint8]:
        """Return the BGR view at a time in seconds from the start."""
        return self.view(time).image

    def view(self, time: float) -> CameraView:
        """Return that image with its depth, and which thing each pixel shows."""
        pose = script.ROUTE.at(time).pose
        cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
        rays = np.column_stack([cos - sin * self._left, sin + cos * self._left])
        hits = world.cast(pose.x, pose.y, rays)
        view = self._building(pose, rays.astype(np.float32), hits)
        placed = []
        for item in script.objects_at(time):
            east, north = item.x - pose.x, item.y - pose.y
            placed.append((east * cos + north * sin, north * cos - east * sin, item.name))
        for ahead, left, name in sorted(placed, reverse=True):
            if ahead > _NEAR_PLANE:
                self._paste(view, name, ahead, left, hits.length)
        return view

    def _building(self, pose: Pose, rays: NDArray[np.float32], hits: world.RayHits) -> CameraView:
        scale, looks_down = PIXELS_PER_METRE, self._up < 0
        to_wall = hits.length.astype(np.float32)
        to_level = np.where(looks_down, -CAMERA_HEIGHT, world.HEIGHT - CAMERA_HEIGHT) / self._up
        to_level = to_level.astype(np.float32)
        on_wall = to_wall < to_level
        wall_x = (hits.along % BAY).astype(np.float32) * scale
        wall_y = np.where(hits.on_rack, self._rack, self._wall)
        wall_y = wall_y - (CAMERA_HEIGHT + self._up * to_wall) * scale
        level_x = (pose.x + to_level * rays[:, 0]) * scale
        level_y = np.where(looks_down, self._floor, self._ceiling)
        level_y = level_y - (pose.y + to_level * rays[:, 1]) * scale
        x, y = np.where(on_wall, wall_x, level_x), np.where(on_wall, wall_y, level_y)
        image = np.asarray(cv2.remap(self._atlas, x, y, cv2.INTER_LINEAR), np.uint8)
        depth = np.minimum(to_wall, to_level)
        return CameraView(image, depth, np.full(depth.shape, -1, np.int8), [])

    def _paste(
        self,
        view: CameraView,
        name: str,
        ahead: float,
        left: float,
        to_wall: NDArray[np.float64],
    ) -> None:
        art, scale = self._drawings[name], FOCAL_LENGTH / ahead
        width, height = round(art.width / 100 * scale), round(art.height / 100 * scale)
        x = round(COLUMNS / 2 - left * scale - width / 2)
        y = round(ROWS / 2 + CAMERA_HEIGHT * scale - height)
        rows = slice(max(y, 0), min(y + height, ROWS))
        columns = slice(max(x, 0), min(x + width, COLUMNS))
        # The margin keeps a cut-out that stands against a wall from sinking into it.
        in_view = to_wall[columns] > ahead * 0.85
        if columns.start >= columns.stop or not in_view.any():
            return
        sized = cv2.resize(art.pixels, (width, height), interpolation=cv2.INTER_AREA)
        sized = sized[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
        sized = sized * in_view[:, None]
        # Transparent pixels are black, so the colours are already weighted by their opacity.
        behind = view.image[rows, columns] * (1 - sized[..., 3:].astype(np.float32) / 255)
        view.image[rows, columns] = np.minimum(behind + sized[..., :3], 255)
        solid = sized[..., 3] > 127
        view.depth[rows, columns][solid], view.owners[rows, columns][solid] = ahead, len(view.names)
        view.names.append(name)


def scan_ranges(pose: Pose, time: float) -> NDArray[np.float64]:
    """Return the scan of a robot at `pose`: the walls, the racks, and objects as cylinders."""
    x, y = pose.x + SCANNER_AHEAD * math.cos(pose.yaw), pose.y + SCANNER_AHEAD * math.sin(pose.yaw)
    rays = np.column_stack([np.cos(_BEARINGS + pose.yaw), np.sin(_BEARINGS + pose.yaw)])
    lengths = world.cast(x, y, rays).length
    for item in script.objects_at(time):
        centre = np.array([item.x - x, item.y - y])
        along = rays @ centre
        half_chord_squared = _RADII[item.name] ** 2 - (centre @ centre - along**2)
        hit = (half_chord_squared > 0) & (along > 0)
        lengths[hit] = np.minimum(lengths[hit], along[hit] - np.sqrt(half_chord_squared[hit]))
    return lengths
