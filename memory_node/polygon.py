"""The outline of a place that is not a disc, and how an episode's attributes carry it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memory_node import validation
from memory_node.errors import InvalidInputError
from memory_node.geometry import EARTH_RADIUS, Geo, Pose, distance

IN_FRAME, ON_EARTH = 'polygon', 'geo_polygon'  # The attributes, each a JSON list of pairs
Corners = tuple[tuple[float, float], ...]
_Array = NDArray[np.float64]
_METRES_PER_DEGREE = math.radians(EARTH_RADIUS)
ON_EDGE = 1e-3  # Metres, so that rounding does not put a point of an edge outside
_MIN_AREA = 1e-6
_BATCH = 65_536  # Pairs of a point and an edge that are compared at once


@dataclass(frozen=True)
class Polygon:
    """An outline on the ground, which holds all that is above or below it too.

    Attributes:
        centre: The point that stands for it. It gives the frame, or says that it is on the Earth.
        corners: Each is x and y, or latitude and longitude.
    """

    centre: Pose | Geo
    corners: Corners

    @classmethod
    def of(cls, corners: Any, like: Pose | Geo) -> 'Polygon':
        """Check some corners in the frame of `like`, and centre them on a point inside."""
        given = [_corner(one, like) for one in validation.items('a polygon', corners)]
        following = given[1:] + given[:1]  # A closed ring repeats its first corner.
        kept = tuple(one for one, after in zip(given, following, strict=True) if one != after)
        if len(kept) < 3:
            raise InvalidInputError(
                f'a polygon needs at least 3 different corners, not {len(set(given))}'
            )
        rough = cls(_at(like, *kept[0]), kept)
        if crossing := _crossing(rough.flat):
            first, second = (list(kept[edge]) for edge in crossing)
            raise InvalidInputError(
                f'the polygon crosses or touches itself, in the edges from {first} and from '
                f'{second}; give the corners in order around it'
            )
        if rough.area < _MIN_AREA:
            raise InvalidInputError('the polygon has no area: its corners are on one line')
        return cls(rough._position(*_inner_point(rough.flat)), kept)

    @cached_property
    def flat(self) -> _Array:
        """The corners, in metres along x and y, or east and north, from the centre."""
        return self._flattened(*np.array(self.corners, np.float64).T)

    @cached_property
    def area(self) -> float:
        """In square metres."""
        return abs(float(_cross(self.flat, np.roll(self.flat, -1, axis=0)).sum())) / 2

    @cached_property
    def extent(self) -> float:
        """The radius of the disc around the centre that holds it."""
        return float(np.hypot(*self.flat.T).max())

    @property
    def positions(self) -> list[Pose | Geo]:
        """The corners, in the frame and at the height of the centre."""
        return [_at(self.centre, *corner) for corner in self.corners]

    def attributes(self) -> dict[str, str]:
        """Return it as an episode carries it."""
        return {ON_EARTH if isinstance(self.centre, Geo) else IN_FRAME: json.dumps(self.corners)}

    def distance(self, position: Pose | Geo, limit: float = math.inf) -> float | None:
        """Return what `distances` does for one position; None if they cannot be compared."""
        if (metres := distance(self.centre, position)) is None:
            return None
        if isinstance(position, Geo):
            pair = position.latitude, position.longitude
        else:
            assert isinstance(self.centre, Pose)
            pair = position.x, position.y
            metres = math.dist(pair, (self.centre.x, self.centre.y))
        if metres > 1.1 * self.extent + limit + ON_EDGE:  # Most places are far from a position.
            return math.inf
        return float(self.distances([pair[0]], [pair[1]])[0])

    def distances(self, first: ArrayLike, second: ArrayLike, limit: float = math.inf) -> _Array:
        """Return the metres from its edge of points given as `corners` are: 0 for those inside.

        Those that are more than `limit` away may be given as infinity, which is quicker.
        """
        points = self._flattened(np.asarray(first, np.float64), np.asarray(second, np.float64))
        metres = np.where(np.isnan(points).any(axis=1), np.nan, np.inf)
        low, high = self.flat.min(axis=0), self.flat.max(axis=0)
        margin = limit + ON_EDGE
        close = np.flatnonzero(((points >= low - margin) & (points <= high + margin)).all(axis=1))
        step = _BATCH // len(self.flat)
        for some in (close[start : start + step] for start in range(0, len(close), step)):
            metres[some] = _from_outline(self.flat, points[some])
        return metres

    def meets(self, path: _Array) -> bool:
        """Tell whether a path, of rows like `corners`, is inside at any point of any leg."""
        if (self.distances(path[:, 0], path[:, 1], 0) == 0).any():
            return True
        points = self._flattened(path[:, 0], path[:, 1])
        edges = self.flat, np.roll(self.flat, -1, axis=0)
        return bool(_intersect(points[:-1, None], points[1:, None], *edges).any())

    def _flattened(self, first: _Array, second: _Array) -> _Array:
        centre = self.centre
        if isinstance(centre, Pose):
            return np.stack([first - centre.x, second - centre.y], axis=1)
        east = ((second - centre.longitude + 180) % 360 - 180) * _narrowing(centre)
        return np.stack([east, first - centre.latitude], axis=1) * _METRES_PER_DEGREE

    def _position(self, x: float, y: float) -> Pose | Geo:
        centre = self.centre
        if isinstance(centre, Pose):
            return _at(centre, round(centre.x + x, 6), round(centre.y + y, 6))
        east = x / _METRES_PER_DEGREE / _narrowing(centre)
        longitude = math.remainder(centre.longitude + east, 360)
        return Geo(centre.latitude + y / _METRES_PER_DEGREE, longitude)


Anchor = Pose | Geo | Polygon  # What a radius is measured from


def is_within(position: Pose | Geo, near: Anchor, radius: float) -> bool:
    """Tell whether a position is at most `radius` from a point, or from a polygon."""
    if isinstance(near, Polygon):
        metres = near.distance(position, radius)
    else:
        metres = distance(near, position)
    return metres is not None and metres <= radius


def carried(attributes: Mapping[str, str], in_frame: Pose | None) -> Polygon | None:
    """Return the polygon in a place's attributes, if it has one, in the frame of a pose.

    Raises:
        InvalidInputError: The attribute is no polygon.
    """
    names = [name for name in (IN_FRAME, ON_EARTH) if attributes.get(name)]
    if not names:
        return None
    if len(names) > 1:
        raise InvalidInputError(f'give a place the attribute {IN_FRAME} or {ON_EARTH}, not both')
    try:
        corners = json.loads(attributes[names[0]])
    except (ValueError, RecursionError):
        raise InvalidInputError(
            f'the attribute {names[0]} must be a JSON list of corners, such as '
            f'"[[0, 0], [4, 0], [4, 2]]", not {validation.shown(attributes[names[0]])}'
        ) from None
    return Polygon.of(corners, Geo(0, 0) if ON_EARTH in names else in_frame or Pose(0, 0))


def with_disc(fields: dict[str, Any]) -> dict[str, Any]:
    """Give a place that has a polygon the disc that holds it, for readers that know only discs."""
    polygon = carried(fields.get('attributes', {}), fields.get('target') or fields.get('pose'))
    if polygon is None:
        return fields
    if isinstance(polygon.centre, Geo):  # A position in a frame would be taken for the centre.
        fields = {name: value for name, value in fields.items() if name not in ('pose', 'target')}
        return fields | {'geo': polygon.centre, 'extent': polygon.extent}
    return fields | {'target': polygon.centre, 'extent': polygon.extent}


def _corner(value: Any, like: Pose | Geo) -> tuple[float, float]:
    is_geo = isinstance(like, Geo)
    if not isinstance(value, list | tuple) or len(value) != 2:
        pair = '[latitude, longitude]' if is_geo else '[x, y]'
        raise InvalidInputError(f'a corner must be {pair}, not {validation.shown(value)}')
    at = _at(like, *value)
    return (at.latitude, at.longitude) if isinstance(at, Geo) else (at.x, at.y)


def _at(like: Pose | Geo, first: float, second: float) -> Pose | Geo:
    if isinstance(like, Geo):
        return Geo(first, second)
    return Pose(first, second, like.z, frame=like.frame, map_id=like.map_id)


def _narrowing(at: Geo) -> float:
    return max(math.cos(math.radians(at.latitude)), 1e-6)


def _cross(a: _Array, b: _Array) -> _Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _from_outline(corners: _Array, points: _Array) -> _Array:
    """Return each point's distance to the nearest edge; 0 inside, by the even-odd rule."""
    ends = np.roll(corners, -1, axis=0)
    dx, dy = (ends - corners).T
    x, y = points[:, :1] - corners[:, 0], points[:, 1:] - corners[:, 1]
    along = np.clip((x * dx + y * dy) / np.maximum(dx * dx + dy * dy, 1e-18), 0, 1)
    metres = np.sqrt(((x - along * dx) ** 2 + (y - along * dy) ** 2).min(axis=1))
    spans = (y < 0) != (points[:, 1:] < ends[:, 1])
    inside = (spans & ((x * dy < y * dx) == (dy > 0))).sum(axis=1) % 2 == 1
    return np.where(inside | (metres <= ON_EDGE), 0.0, metres)


def _intersect(a: _Array, b: _Array, c: _Array, d: _Array) -> NDArray[np.bool_]:
    """Tell which segments from `a` to `b` share a point with those from `c` to `d`."""
    straddle = (_cross(b - a, c - a) * _cross(b - a, d - a) <= 0) & (
        _cross(d - c, a - c) * _cross(d - c, b - c) <= 0
    )
    # Segments on one line straddle each other even when they are apart.
    overlap = (np.minimum(a, b) <= np.maximum(c, d)) & (np.minimum(c, d) <= np.maximum(a, b))
    return np.asarray(straddle & overlap.all(axis=-1))


def _crossing(corners: _Array) -> tuple[int, int] | None:
    """Return two edges that meet although they are not neighbours, if any do."""
    ends = np.roll(corners, -1, axis=0)
    meet = np.triu(_intersect(corners[:, None], ends[:, None], corners, ends), 2)
    meet[0, -1] = False
    return next(((first, second) for first, second in np.argwhere(meet).tolist()), None)


def _inner_point(corners: _Array) -> tuple[float, float]:
    """Return the centroid or, if that is outside, the middle of the widest part beside it."""
    ends = np.roll(corners, -1, axis=0)
    weights = _cross(corners, ends)
    x, y = ((corners + ends) * weights[:, None]).sum(axis=0) / (3 * weights.sum())
    if _from_outline(corners, np.array([[x, y]]))[0] > 0:
        levels = np.unique(corners[:, 1])
        above = int(np.clip(np.searchsorted(levels, y), 1, len(levels) - 1))
        y = (levels[above - 1] + levels[above]) / 2  # Through no corner
        spans = (corners[:, 1] < y) != (ends[:, 1] < y)
        (x0, y0), (x1, y1) = corners[spans].T, ends[spans].T
        parts = np.sort(x0 + (y - y0) * (x1 - x0) / (y1 - y0)).reshape(-1, 2)
        x = parts[np.argmax(parts[:, 1] - parts[:, 0])].mean()
    return float(x), float(y)
