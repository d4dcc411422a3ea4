"""A surface to draw on in centimetres, with y upwards from the floor and colours in RGB."""

import cv2
import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]
Point = tuple[float, float]


class Canvas:
    """`pixels` is BGRA, and transparent where nothing has been drawn."""

    def __init__(self, width: float, height: float, pixels_per_cm: float) -> None:
        self.width, self.height = width, height
        self._scale = pixels_per_cm
        shape = (round(height * pixels_per_cm), round(width * pixels_per_cm), 4)
        self.pixels: NDArray[np.uint8] = np.zeros(shape, np.uint8)

    def polygon(self, colour: Colour, *points: Point, rounded: bool = False) -> None:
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
        self, colour: Colour, x: float, y: float, width: float, height: float, rounded: bool = False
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

    def line(self, colour: Colour, width: float, *points: Point) -> None:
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

    def _pixel(self, point: Point) -> tuple[int, int]:
        return round(point[0] * self._scale), round((self.height - point[1]) * self._scale)
