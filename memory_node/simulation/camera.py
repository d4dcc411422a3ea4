"""The patrol's camera: one ray for each column of the picture, and things as upright cut-outs."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node.geometry import Pose
from memory_node.simulation import messages, script, surfaces, world
from memory_node.simulation.drawings import DRAWINGS

TOPIC = '/camera/image/compressed'
RATE = 5
WIDTH, HEIGHT = 400, 300
FOCAL_LENGTH = 280.0  # In pixels: a view 71 degrees wide.
ELEVATION = 0.6
_NEAREST = 0.3


class SimulatedCamera:
    """Renders the warehouse as the robot sees it."""

    def __init__(self) -> None:
        # With the textures one above another, a frame is a single call to remap.
        textures = [surfaces.floor(), surfaces.ceiling(), surfaces.wall(), surfaces.rack()]
        width = textures[0].shape[1]
        self._atlas = np.vstack([np.tile(texture, (1, 9, 1))[:, :width] for texture in textures])
        bottoms = np.cumsum([len(texture) for texture in textures]) - 1
        self._floor, self._ceiling, self._wall, self._rack = bottoms.astype(np.float32)
        self._drawings = {name: draw() for name, draw in DRAWINGS.items()}
        self._left = (WIDTH / 2 - 0.5 - np.arange(WIDTH)) / FOCAL_LENGTH
        self._up = (HEIGHT / 2 - 0.5 - np.arange(HEIGHT, dtype=np.float32)[:, None]) / FOCAL_LENGTH

    def render(self, time: float) -> NDArray[np.uint8]:
        """Return the BGR view at a time in seconds from the start."""
        pose = script.ROUTE.at(time).pose
        cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
        rays = np.column_stack([cos - sin * self._left, sin + cos * self._left])
        hits = world.cast(pose.x, pose.y, rays)
        picture = self._building(pose, rays.astype(np.float32), hits)
        placed = []
        for thing in script.things_at(time):
            east, north = thing.x - pose.x, thing.y - pose.y
            placed.append((east * cos + north * sin, north * cos - east * sin, thing.name))
        for ahead, left, name in sorted(placed, reverse=True):
            if ahead > _NEAREST:
                self._paste(picture, name, ahead, left, hits.length)
        return picture

    def _building(
        self, pose: Pose, rays: NDArray[np.float32], hits: world.Hits
    ) -> NDArray[np.uint8]:
        scale, looks_down = surfaces.PIXELS_PER_METRE, self._up < 0
        to_wall = hits.length.astype(np.float32)
        to_level = np.where(looks_down, -ELEVATION, world.HEIGHT - ELEVATION) / self._up
        to_level = to_level.astype(np.float32)
        on_wall = to_wall < to_level
        wall_x = (hits.along % surfaces.BAY).astype(np.float32) * scale
        wall_y = np.where(hits.on_rack, self._rack, self._wall)
        wall_y = wall_y - (ELEVATION + self._up * to_wall) * scale
        level_x = (pose.x + to_level * rays[:, 0]) * scale
        level_y = np.where(looks_down, self._floor, self._ceiling)
        level_y = level_y - (pose.y + to_level * rays[:, 1]) * scale
        x, y = np.where(on_wall, wall_x, level_x), np.where(on_wall, wall_y, level_y)
        return np.asarray(cv2.remap(self._atlas, x, y, cv2.INTER_LINEAR), np.uint8)

    def _paste(
        self,
        picture: NDArray[np.uint8],
        name: str,
        ahead: float,
        left: float,
        to_wall: NDArray[np.float64],
    ) -> None:
        art, scale = self._drawings[name], FOCAL_LENGTH / ahead
        width, height = round(art.width / 100 * scale), round(art.height / 100 * scale)
        x = round(WIDTH / 2 - left * scale - width / 2)
        y = round(HEIGHT / 2 + ELEVATION * scale - height)
        rows = slice(max(y, 0), min(y + height, HEIGHT))
        columns = slice(max(x, 0), min(x + width, WIDTH))
        # The margin keeps a cut-out that stands against a wall from sinking into it.
        in_view = to_wall[columns] > ahead * 0.85
        if columns.start >= columns.stop or not in_view.any():
            return
        sized = cv2.resize(art.pixels, (width, height), interpolation=cv2.INTER_AREA)
        sized = sized[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
        sized = sized * in_view[:, None]
        # Transparent pixels are black, so the colours are already weighted by their opacity.
        behind = picture[rows, columns] * (1 - sized[..., 3:].astype(np.float32) / 255)
        picture[rows, columns] = np.minimum(behind + sized[..., :3], 255)


def stream() -> Iterator[script.Entry]:
    """Yield the frames, as JPEG."""
    camera = SimulatedCamera()
    for time in script.ticks(RATE):
        message = messages.compressed_image(script.START + time, camera.render(time))
        yield script.Entry(time, TOPIC, message)
