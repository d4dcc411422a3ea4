"""The regions that a keyframe keeps: choosing them, and their stored form."""

import io
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.objects.looks import Corners
from memory_node.validation import Vector

MAX_REGIONS = 32
_MIN_SALIENCE = -4.5
_MAX_OVERLAP = 0.6
_CONTEXT = 1.25  # A crop's side over its box's
_MIN_CROP_PIXELS = 32
_SALIENT = -2.0
_ALIKE = 0.88


class Regions(NamedTuple):
    """Boxes as fractions of the image, a vector for each, and its best logit for a common name.

    From high above they are tiles, with the image model's vectors, and all count as salient.
    """

    boxes: NDArray[np.float32]
    vectors: NDArray[np.float32]
    salience: NDArray[np.float32]

    def to_bytes(self) -> bytes:
        """Serialise them, for the attachment `images.REGIONS`."""
        # The last value is a shift, and far larger than the others.
        steps = np.abs(self.vectors[:, :-1]).max(axis=1, keepdims=True, initial=1e-6) / 127
        rows = np.zeros(len(self.boxes), _row_type(self.vectors.shape[1] - 1))
        rows['numbers'] = np.column_stack((self.boxes, self.salience, steps, self.vectors[:, -1]))
        rows['codes'] = np.rint(self.vectors[:, :-1] / steps)
        np.save(file := io.BytesIO(), rows)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> 'Regions | None':
        """Undo `to_bytes`. Returns None for anything else, which a peer or an export may hold."""
        try:
            rows = np.load(io.BytesIO(data))
            numbers = rows['numbers'].astype(np.float32)
            vectors = np.column_stack((rows['codes'] * numbers[:, 5:6], numbers[:, 6]))
        except (ValueError, LookupError, EOFError, MemoryError):
            return None
        return cls(numbers[:, :4], vectors, numbers[:, 4])

    def summary(self, dimension: int) -> Vector:
        """Return one unit vector for them all, by which the index finds frames worth reading."""
        total = np.zeros(dimension, np.float32)
        if self.vectors.shape[1] == dimension:
            total[:-1] = directions(self.vectors).sum(axis=0)
        total[-1] = 1e-3
        return np.asarray(total / np.linalg.norm(total))

    def are_all_in(self, other: 'Regions') -> bool:
        """Tell whether another frame of the same view shows each salient thing that these do."""
        salient = self.salience >= _SALIENT
        if self.vectors.shape[1] != other.vectors.shape[1]:
            return False
        alike = directions(self.vectors[salient]) @ directions(other.vectors).T
        return bool((alike.max(axis=1, initial=0) >= _ALIKE).all())


def select(boxes: NDArray[np.float32], vectors: NDArray[np.float32], names: Vector) -> Regions:
    """Keep the proposals that are most like any common thing, each once."""
    salience = (vectors @ names.T).max(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    free, kept = (salience >= _MIN_SALIENCE) & (areas > 0), list[int]()
    while free.any() and len(kept) < MAX_REGIONS:
        kept.append(best := int(np.where(free, salience, -np.inf).argmax()))
        sides = np.minimum(boxes[best, 2:], boxes[:, 2:]) - np.maximum(
            boxes[best, :2], boxes[:, :2]
        )
        shared = sides.clip(0).prod(axis=1)
        free &= shared < _MAX_OVERLAP * (areas + areas[best] - shared)
    return Regions(boxes[kept], vectors[kept], salience[kept])


def none_of(regions: Regions) -> Regions:
    """Return no regions, of the same dimension."""
    return Regions(*(column[:0] for column in regions))


def tiles(width: int, height: int, most: int) -> NDArray[np.float32]:
    """Cut an image into at most so many boxes, as square as they can be."""
    rows = min(most, max(1, round(math.sqrt(most * height / width))))
    columns = min(most // rows, max(1, round(rows * width / height)))
    corners = [(x, y, x + 1, y + 1) for y in range(rows) for x in range(columns)]
    return np.asarray(np.divide(corners, (columns, rows) * 2), np.float32)


def crop_around(box: Corners, width: int, height: int) -> list[float]:
    """Widen a box by some context, and towards a square, as the image model was trained on."""
    corners = np.reshape(box, (2, 2))
    sides = (corners[1] - corners[0]) * (width, height) * _CONTEXT
    half = np.maximum(sides, max(0.6 * sides.max(), _MIN_CROP_PIXELS)) / (width, height) / 2
    middle = corners.mean(axis=0)
    return list(np.clip([*(middle - half), *(middle + half)], 0, 1))


def directions(vectors: Vector) -> Vector:
    """Return rows of region vectors without their shifts and scales, to compare with each other."""
    rows = vectors[..., :-1]
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9))


def _row_type(codes: int) -> np.dtype[np.void]:
    return np.dtype([('numbers', '<f2', 7), ('codes', 'i1', codes)])
