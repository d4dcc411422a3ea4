"""The objects in the warehouse, seen from the front at their real size, and its textures."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node.simulation import world

Colour = tuple[int, int, int]
_Point = tuple[float, float]

_BLACK, _DARK, _STEEL, _WHITE = (22, 22, 24), (55, 57, 60), (170, 174, 180), (240, 240, 236)

PIXELS_PER_METRE = 60
BAY = 2.0  # The walls and the racks repeat after this many metres.


class Canvas:
    """A surface to draw on in centimetres, with y upwards from the floor and colours in RGB.

    `pixels` is BGRA, and transparent where nothing has been drawn.
    """

    def __init__(self, width: float, height: float, pixels_per_cm: float) -> None:
        self.width, self.height = width, height
        self._scale = pixels_per_cm
        shape = (round(height * pixels_per_cm), round(width * pixels_per_cm), 4)
        self.pixels: NDArray[np.uint8] = np.zeros(shape, np.uint8)

    def polygon(self, colour: Colour, *points: _Point, rounded: bool = False) -> None:
        """Fill a polygon. If `rounded`, each row of it is lit like a cylinder."""
        mask = np.zeros(self.pixels.shape[:2], np.uint8)
        cv2.fillPoly(mask, [np.array([self._pixel(point) for point in points], np.int32)], (1,))
        left, top, width, height = cv2.boundingRect(mask)
        window = np.s_[top : top + height, left : left + width]
        inside = mask[window]
        light = np.ones(inside.shape)
        if rounded:
            across = inside.cumsum(axis=1) / np.maximum(inside.sum(axis=1, keepdims=True), 1)
            light = 0.5 + 0.55 * np.sin(np.pi * across**0.8)
            light += 0.35 * np.exp(-(((across - 0.33) / 0.06) ** 2))
        lit = np.dstack([light[..., None] * colour[::-1], np.full(inside.shape, 255)])
        self.pixels[window][inside > 0] = lit.clip(0, 255)[inside > 0]

    def box(
        self,
        colour: Colour,
        x: float,
        y: float,
        width: float,
        height: float,
        rounded: bool = False,
    ) -> None:
        """Fill a rectangle, given its lower left corner."""
        right, top = x + width, y + height
        self.polygon(colour, (x, y), (right, y), (right, top), (x, top), rounded=rounded)

    def oval(
        self, colour: Colour, x: float, y: float, rx: float, ry: float, rounded: bool = False
    ) -> None:
        """Fill an ellipse, given its centre and its radii."""
        angles = np.linspace(0, 2 * np.pi, 48)
        points = zip(x + rx * np.cos(angles), y + ry * np.sin(angles), strict=True)
        self.polygon(colour, *points, rounded=rounded)

    def line(self, colour: Colour, width: float, *points: _Point) -> None:
        """Draw a line through the points."""
        path = np.array([self._pixel(point) for point in points], np.int32)
        thickness = max(round(width * self._scale), 1)
        cv2.polylines(self.pixels, [path], False, (*colour[::-1], 255), thickness)

    def text(self, colour: Colour, words: str, x: float, y: float, width: float) -> None:
        """Write words that are `width` wide, given their lower left corner."""
        font = cv2.FONT_HERSHEY_DUPLEX
        (natural, rise), drop = cv2.getTextSize(words, font, 2, 4)
        ink = np.zeros((rise + drop, natural), np.uint8)
        cv2.putText(ink, words, (0, rise), font, 2, (255,), 4)
        factor = width * self._scale / natural
        rows, columns = np.nonzero(cv2.resize(ink, None, fx=factor, fy=factor) > 127)
        left, base = self._pixel((x, y))
        self.pixels[rows + base - round(rise * factor), columns + left] = (*colour[::-1], 255)

    def _pixel(self, point: _Point) -> tuple[int, int]:
        return round(point[0] * self._scale), round((self.height - point[1]) * self._scale)


def _pallet() -> Canvas:
    art = Canvas(130, 112, 3)
    wood, shade = (205, 170, 115), (150, 115, 70)
    art.box((45, 35, 25), 4, 2, 122, 12)
    for x in (1, 57, 113):
        art.box(shade, x, 2, 16, 12)
        art.box(wood, x + 1, 2, 13, 12)
    art.box(wood, 1, 0, 128, 3)
    art.box(shade, 1, 13, 128, 3)
    for x in range(1, 120, 19):
        art.box((222, 190, 138), x, 16, 14, 3)
    for x, y, width, height in (
        *((7 + 39 * column, 19 + 32 * row, 38, 31) for row in (0, 1) for column in (0, 1, 2)),
        (20, 83, 42, 28),
        (64, 83, 38, 24),
    ):
        tone = (x * 7 + y * 3) % 23
        art.box((105, 72, 40), x, y, width, height)
        art.box((182 + tone, 136 + tone, 84 + tone), x + 0.7, y + 0.7, width - 1.4, height - 1.4)
        art.box((222, 190, 135), x + width / 2 - 2.5, y + height - 12, 5, 11.5)
        art.box(_WHITE, x + 4, y + 4, 11, 7)
        for bar in range(5):
            art.box(_DARK, x + 5.5 + bar * 1.8, y + 5.5, 0.5, 4)
        for arrow in (x + width - 10, x + width - 6):
            art.line(_DARK, 0.6, (arrow, y + 4), (arrow, y + 9))
            art.polygon(_DARK, (arrow - 1.4, y + 8), (arrow + 1.4, y + 8), (arrow, y + 11))
    return art


def _cone() -> Canvas:
    art = Canvas(48, 76, 5)
    orange = (250, 95, 15)
    art.polygon((215, 75, 12), (1, 3), (47, 3), (42, 9), (6, 9))
    art.box((150, 50, 10), 1, 0, 46, 3)
    art.oval(orange, 24, 7, 15, 2.5, rounded=True)
    for colour, low, high in ((orange, 7, 75), (_WHITE, 27, 37), (_WHITE, 47, 59)):
        wide, narrow = (15 - (y - 7) * 0.18 for y in (low, high))
        corners = (24 - wide, low), (24 + wide, low), (24 + narrow, high), (24 - narrow, high)
        art.polygon(colour, *corners, rounded=True)
    return art


def _extinguisher() -> Canvas:
    art = Canvas(44, 100, 5)
    red = (205, 22, 25)
    art.oval(red, 22, 72, 10, 9, rounded=True)
    art.box(red, 12, 27, 20, 45, rounded=True)
    art.box(_DARK, 12, 24, 20, 3.5, rounded=True)
    art.box(_WHITE, 15, 42, 14, 22, rounded=True)
    art.text(red, 'FIRE', 16.5, 58, 11)
    for y in (46, 49, 52, 55):
        art.line(_DARK, 0.6, (17, y), (27, y))
    art.box(_STEEL, 19.5, 80, 5, 8, rounded=True)
    art.line(_BLACK, 1.8, (19, 89), (25, 90), (36, 96))
    art.line(_BLACK, 1.8, (24, 86), (36, 85))
    art.oval(_WHITE, 22, 84, 2.4, 2.4)
    art.line(_BLACK, 2.2, (19, 85), (12, 84), (7.5, 79), (6, 70), (6, 50))
    art.polygon(_BLACK, (4.8, 52), (7.2, 52), (9, 38), (3, 38))
    return art


def _barrels() -> Canvas:
    art = Canvas(180, 96, 3)
    blue = (25, 85, 195)
    for x in (1, 121, 61):
        art.oval(blue, x + 28.5, 5, 28, 5, rounded=True)
        art.box(blue, x + 0.5, 5, 56, 86, rounded=True)
        for y in (4, 31, 60, 89):
            art.box((12, 45, 120), x, y - 1.5, 57, 2, rounded=True)
            art.box((55, 120, 225), x - 0.7, y, 58.4, 2.5, rounded=True)
        art.box(_WHITE, x + 10, 91.5, 7, 2.5, rounded=True)
        art.polygon(_WHITE, (x + 28, 38), (x + 36, 46), (x + 28, 54), (x + 20, 46))
    return art


def _forklift() -> Canvas:
    art = Canvas(320, 230, 2)
    yellow = (245, 190, 15)
    art.line(_BLACK, 7, (132, 85), (152, 200), (250, 205), (258, 105))
    art.box(_BLACK, 146, 200, 112, 9)
    art.box((250, 120, 20), 238, 209, 10, 11, rounded=True)
    art.polygon(_DARK, (196, 98), (240, 98), (246, 152), (232, 152), (228, 112), (196, 112))
    art.line(_DARK, 5, (148, 85), (170, 130))
    art.line(_BLACK, 4, (158, 138), (184, 124))
    body = (116, 26), (312, 26), (317, 75), (304, 108), (256, 112), (248, 99), (192, 99)
    art.polygon(yellow, *body, (182, 58), (164, 58), (156, 96), (120, 90))
    art.box((195, 145, 10), 116, 24, 196, 11)
    for y in (76, 84, 92):
        art.line(_DARK, 2.5, (268, y), (300, y))
    art.box(_BLACK, 96, 12, 9, 216)
    art.box(_DARK, 108, 12, 9, 200)
    for y in (70, 140, 205):
        art.box(_BLACK, 96, y, 22, 6)
    art.line(_STEEL, 3, (114, 110), (130, 88))
    art.box(_DARK, 86, 14, 8, 95)
    art.polygon(_BLACK, (1, 6), (92, 4), (92, 12), (30, 10))
    art.polygon(_DARK, (10, 19), (92, 16), (92, 23), (38, 23))
    for x, radius in ((146, 33), (272, 28)):
        art.oval(_DARK, x, radius + 3, radius + 4, radius + 3)
        art.oval(_BLACK, x, radius, radius, radius)
        art.oval(_STEEL, x, radius, radius / 2, radius / 2)
        art.oval(_DARK, x, radius, radius / 5, radius / 5)
    return art


def _dock() -> Canvas:
    art = Canvas(90, 104, 4)
    green = (35, 185, 85)
    art.line(_BLACK, 2.5, (68, 70), (78, 62), (82, 35), (78, 20), (73, 26), (72, 48))
    art.box(_DARK, 68, 46, 7, 11)
    art.polygon(_DARK, (6, 0), (84, 0), (72, 9), (18, 9))
    art.box(_DARK, 20, 8, 50, 95)
    art.box(_WHITE, 22, 26, 46, 75)
    art.box(green, 22, 86, 46, 15)
    art.text(_WHITE, 'CHARGING', 25, 94, 40)
    art.text(_WHITE, 'STATION', 31, 88, 28)
    art.oval(green, 45, 67, 15, 15)
    art.polygon(_WHITE, (49, 79), (37, 65), (44, 65), (41, 55), (53, 69), (46, 69))
    art.box(_BLACK, 31, 33, 26, 13)
    art.box(_BLACK, 57, 37, 2.5, 5)
    for x in (33, 39, 45):
        art.box(green, x, 35, 4.5, 9)
    for x in (31, 50):
        art.box((215, 150, 70), x, 13, 9, 7, rounded=True)
    return art


DRAWINGS: dict[str, Callable[[], Canvas]] = {
    'barrels': _barrels,
    'cone': _cone,
    'dock': _dock,
    'extinguisher': _extinguisher,
    'forklift': _forklift,
    'pallet': _pallet,
}


def floor_texture() -> NDArray[np.uint8]:
    """Draw the concrete, with a painted line around the racks."""
    art = _canvas(world.WIDTH, world.DEPTH, (142, 142, 138))
    for at in range(0, round(art.width), 300):
        art.line((120, 120, 118), 2, (at, 0), (at, art.height))
        art.line((120, 120, 118), 2, (0, at), (art.width, at))
    (west, south), _, (east, north), _ = np.array(world.RACKS) * 100 + [[-25], [0], [25], [0]]
    corners = (west, south), (east, south), (east, north), (west, north), (west, south)
    art.line((215, 195, 80), 8, *corners)
    return _weathered(art)


def ceiling_texture() -> NDArray[np.uint8]:
    """Draw the roof and its lamps."""
    art = _canvas(world.WIDTH, world.DEPTH, (95, 98, 104))
    for x in range(100, round(art.width), 300):
        art.box((65, 68, 72), x + 140, 0, 20, art.height)
        for y in range(150, round(art.height), 280):
            art.box((250, 250, 245), x, y, 30, 120)
    return _weathered(art)


def wall_texture() -> NDArray[np.uint8]:
    """Draw one bay of painted blocks."""
    art = _canvas(BAY, world.HEIGHT, (208, 206, 198))
    for course, y in enumerate(range(0, round(art.height), 25)):
        art.line((190, 188, 181), 1, (0, y), (art.width, y))
        for x in range(25 * (course % 2), round(art.width), 50):
            art.line((190, 188, 181), 1, (x, y), (x, y + 25))
    art.box((105, 108, 110), 0, 0, art.width, 12)
    return _weathered(art)


def rack_texture() -> NDArray[np.uint8]:
    """Draw one bay of shelves. They hold plastic bins, so that the only boxes are the pallet's."""
    art = _canvas(BAY, world.HEIGHT, (48, 50, 54))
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


def _canvas(width: float, height: float, background: Colour) -> Canvas:
    art = Canvas(width * 100, height * 100, PIXELS_PER_METRE / 100)
    art.box(background, 0, 0, art.width, art.height)
    return art


def _weathered(art: Canvas) -> NDArray[np.uint8]:
    height, width = art.pixels.shape[:2]
    stains = np.random.RandomState(0).normal(1, 0.02, (height // 12, width // 12))
    stained = art.pixels[..., :3] * cv2.resize(stains, (width, height))[..., None]
    return np.asarray(cv2.GaussianBlur(stained, (3, 3), 0.6).clip(0, 255), np.uint8)
