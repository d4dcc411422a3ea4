"""The textures of the floor, the ceiling, the walls and the racks, in BGR."""

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node.simulation import world
from memory_node.simulation.canvas import Canvas

PIXELS_PER_METRE = 60
BAY = 2.0  # The walls and the racks repeat after this many metres.


def floor() -> NDArray[np.uint8]:
    """Draw the concrete, with a painted line around the racks."""
    art = _canvas(world.WIDTH, world.DEPTH)
    art.box((142, 142, 138), 0, 0, art.width, art.height)
    for at in range(0, round(art.width), 300):
        art.line((120, 120, 118), 2, (at, 0), (at, art.height))
        art.line((120, 120, 118), 2, (0, at), (art.width, at))
    (west, south), _, (east, north), _ = np.array(world.RACKS) * 100 + [[-25], [0], [25], [0]]
    corners = (west, south), (east, south), (east, north), (west, north), (west, south)
    art.line((215, 195, 80), 8, *corners)
    return _weathered(art)


def ceiling() -> NDArray[np.uint8]:
    """Draw the roof and its lamps."""
    art = _canvas(world.WIDTH, world.DEPTH)
    art.box((95, 98, 104), 0, 0, art.width, art.height)
    for x in range(100, round(art.width), 300):
        art.box((65, 68, 72), x + 140, 0, 20, art.height)
        for y in range(150, round(art.height), 280):
            art.box((250, 250, 245), x, y, 30, 120)
    return _weathered(art)


def wall() -> NDArray[np.uint8]:
    """Draw one bay of painted blocks."""
    art = _canvas(BAY, world.HEIGHT)
    art.box((208, 206, 198), 0, 0, art.width, art.height)
    for course, y in enumerate(range(0, round(art.height), 25)):
        art.line((190, 188, 181), 1, (0, y), (art.width, y))
        for x in range(25 * (course % 2), round(art.width), 50):
            art.line((190, 188, 181), 1, (x, y), (x, y + 25))
    art.box((105, 108, 110), 0, 0, art.width, 12)
    return _weathered(art)


def rack() -> NDArray[np.uint8]:
    """Draw one bay of shelves. They hold plastic bins, so that the only boxes are the pallet's."""
    art = _canvas(BAY, world.HEIGHT)
    art.box((48, 50, 54), 0, 0, art.width, art.height)
    colours = (120, 128, 135), (70, 115, 90), (165, 168, 170), (85, 92, 100), (110, 135, 120)
    for level, y in enumerate(range(10, round(art.height), 78)):
        art.box((150, 155, 162), 0, y, art.width, 8)
        for place, x in enumerate((14, 75, 136)):
            top = y + 42 + 7 * ((level + place) % 3)
            colour = colours[(2 * level + place) % len(colours)]
            art.polygon(colour, (x + 4, y + 9), (x + 50, y + 9), (x + 54, top), (x, top))
            art.box((35, 37, 40), x + 18, top - 12, 18, 5)
            art.box((225, 225, 220), x + 20, y + 15, 14, 8)
    art.box((100, 112, 128), 0, 0, 9, art.height)
    return _weathered(art)


def _canvas(width: float, height: float) -> Canvas:
    return Canvas(width * 100, height * 100, PIXELS_PER_METRE / 100)


def _weathered(art: Canvas) -> NDArray[np.uint8]:
    height, width = art.pixels.shape[:2]
    stains = np.random.RandomState(0).normal(1, 0.02, (height // 12, width // 12))
    stained = art.pixels[..., :3] * cv2.resize(stains, (width, height))[..., None]
    return np.asarray(cv2.GaussianBlur(stained, (3, 3), 0.6).clip(0, 255), np.uint8)
