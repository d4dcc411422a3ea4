"""A camera's intrinsics: from rays of its optical frame to its image, and back."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ANGLES = np.radians(np.linspace(0, 88, 353))
_MIN_SLOPE = 0.15  # Where a fitted polynomial is flatter, it is about to fold back on itself.
_TANGENTIAL_ROUNDS = 6


class Distortion(NamedTuple):
    """OpenCV's coefficients. A fisheye has only `k1` to `k4`, which apply to a ray's angle."""

    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    k5: float = 0.0
    k6: float = 0.0
    is_fisheye: bool = False

    def apply(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return where the lens puts the rays through (x, y, 1)."""
        ideal, bent = _radii(self)
        scale, (dx, dy) = _ratio(np.hypot(x, y), ideal, bent), self._tangential(x, y)
        return x * scale + dx, y * scale + dy

    def undo(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return the rays that the lens puts at some points."""
        ideal, bent = _radii(self)
        dx = dy = 0.0
        for _ in range(_TANGENTIAL_ROUNDS if self.p1 or self.p2 else 1):
            scale = _ratio(np.hypot(x - dx, y - dy), bent, ideal)
            rays = (x - dx) * scale, (y - dy) * scale
            dx, dy = self._tangential(*rays)
        return rays

    def _tangential(self, x: Any, y: Any) -> tuple[Any, Any]:
        squared = x * x + y * y
        # Beyond where the model holds, the term stops growing.
        damping = 1 / np.maximum(squared / _radii(self)[0][-1] ** 2, 1)
        return (
            (2 * self.p1 * x * y + self.p2 * (squared + 2 * x * x)) * damping,
            (2 * self.p2 * x * y + self.p1 * (squared + 2 * y * y)) * damping,
        )


class PinholeCamera(NamedTuple):
    """Intrinsics as fractions of the image's size, so that they hold at any resolution."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Distortion | None = None

    def project(self, points: Floats) -> tuple[Floats, Floats]:
        """Return where points of the optical frame are in the image."""
        z = np.maximum(points[..., 2], 1e-6)
        return self.pixels(points[..., 0] / z, points[..., 1] / z)

    def pixels(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return where the rays through (x, y, 1) are in the image."""
        if self.distortion:
            x, y = self.distortion.apply(x, y)
        return x * self.fx + self.cx, y * self.fy + self.cy

    def rays(self, u: Any, v: Any) -> tuple[Any, Any]:
        """Undo `pixels`."""
        x, y = (u - self.cx) / self.fx, (v - self.cy) / self.fy
        return self.distortion.undo(x, y) if self.distortion else (x, y)


def to_floats(camera: PinholeCamera, depth_camera: PinholeCamera) -> list[float]:
    """Flatten the intrinsics of an image and its depth. Distortion comes last, if there is any."""
    lenses = camera.distortion, depth_camera.distortion
    more = [value for one in lenses for value in one or Distortion()] if any(lenses) else []
    return [float(value) for value in (*camera[:4], *depth_camera[:4], *more)]


def from_floats(numbers: Sequence[float]) -> tuple[PinholeCamera, PinholeCamera]:
    """Undo `to_floats`.

    Raises:
        ValueError: They are not what it returns.
    """
    size = len(Distortion._fields)
    if len(numbers) not in (8, 8 + 2 * size) or not math.isfinite(sum(numbers)):
        raise ValueError('not the intrinsics of two cameras')
    cameras = []
    for at in (0, 1):
        fx, fy, cx, cy = numbers[4 * at : 4 * at + 4]
        lens: Sequence[Any] = numbers[8 + size * at : 8 + size * (at + 1)]
        if min(fx, fy) <= 0:
            raise ValueError('a focal length is not positive')
        cameras.append(PinholeCamera(fx, fy, cx, cy, Distortion(*lens) if any(lens) else None))
    return cameras[0], cameras[1]


@lru_cache(maxsize=32)
def _radii(lens: Distortion) -> tuple[Floats, Floats]:
    """Tabulate a ray's distance from the axis without the lens and with it, while both rise."""
    ideal = np.tan(_ANGLES)
    given = _ANGLES if lens.is_fisheye else ideal
    with np.errstate(all='ignore'):
        if lens.is_fisheye:
            scale = np.polyval([lens.k4, lens.k3, lens.k2, lens.k1, 1], given**2)
        else:
            scale = np.polyval([lens.k3, lens.k2, lens.k1, 1], given**2)
            scale /= np.polyval([lens.k6, lens.k5, lens.k4, 1], given**2)
        bent = given * scale
        rises = (np.diff(bent) > _MIN_SLOPE * np.diff(_ANGLES)) & np.isfinite(bent[1:])
    count = len(ideal) if rises.all() else int(rises.argmin()) + 1
    return (ideal[:count], bent[:count]) if count > 1 else (ideal, ideal)


def _ratio(radius: Any, known: Floats, wanted: Floats) -> Any:
    """Return what turns one kind of radius into the other. Past the table it is constant."""
    within = np.clip(radius, known[1], known[-1])
    return np.interp(within, known, wanted) / within
