"""Patterns in space: in a named place, or around a point of a fixed grid."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from memory_node.geometry import EARTH_RADIUS, Geo, Pose
from memory_node.places import Place
from memory_node.sleep.insights.table import LEAST_HITS, Pattern, Topic
from memory_node.text import wording
from memory_node.text.terms import name_key

_RADII = (1.5, 3.0, 6.0)  # Each has a grid of that pitch, so that its discs overlap.
_METRES_A_DEGREE = math.radians(EARTH_RADIUS)
_EARTH = 'earth'


def by_place(topic: Topic, places: list[Place]) -> Iterator[Pattern]:
    """Yield each named place that the topic has rows in."""
    names = [row.place and name_key(row.place) for row in topic.table.rows]
    spelt = {key: row.place for key, row in zip(names, topic.table.rows, strict=True) if key}
    keys = np.array(names)
    for key, name in sorted(spelt.items()):
        place = next((one for one in places if name_key(one.name) == key), None)
        yield Pattern(
            topic,
            'place',
            f'place {key}',
            f'at {name}',
            keys == key,
            topic.among,
            tallied=topic.of_outcomes,
            centre=place.centre if place else None,
            extent=place.extent if place else None,
            details={'place': name},
            kin=partial(_around, place.centre, min(place.extent, 10), []) if place else tuple,
        )


def by_spot(topic: Topic, places: list[Place], horizon: float) -> Iterator[Pattern | int]:
    """Yield each disc with several hits, and the number of others: they count as tried."""
    table = topic.table
    known = topic.among & (table.time > horizon) & table.where(lambda row: row.where)
    frames = defaultdict(list)
    for at in np.flatnonzero(known).tolist():
        frame, x, y = _flat(table.rows[at].where or Pose(0, 0))
        frames[frame].append((at, x, y))
    for frame, found in frames.items():
        rows, (xs, ys) = np.array([one[0] for one in found]), np.array(found).T[1:]
        for radius in _RADII:
            cells = np.floor([xs / radius, ys / radius]).astype(np.int64).T
            yield len(set(map(tuple, cells.tolist())))
            corners = Counter(
                (i + di, j + dj)
                for i, j in cells[table.hit[rows]].tolist()
                for di, dj in product((0, 1), repeat=2)
            )
            for i, j in sorted(cell for cell, hits in corners.items() if hits >= LEAST_HITS):
                near = np.hypot(xs - i * radius, ys - j * radius) <= radius
                hits = near & table.hit[rows]
                if hits.sum() < LEAST_HITS:
                    continue
                inside = np.zeros(len(table.rows), np.bool_)
                inside[rows[near]] = True
                x, y = float(xs[hits].mean()), float(ys[hits].mean())
                centre = _raised(table.rows[rows[hits][0]].where, x, y)
                extent = math.ceil(2 * np.hypot(xs[near] - x, ys[near] - y).max() + 0.01) / 2
                yield Pattern(
                    topic,
                    'spot',
                    f'spot {frame} {radius} {i} {j}',
                    f'near {wording.position(centre)}',
                    inside,
                    known,
                    centre=centre,
                    extent=extent,
                    kin=partial(_around, centre, extent, places),
                )


def _around(centre: Pose | Geo, extent: float, places: list[Place]) -> Iterator[str]:
    """Yield the discs and the places that reach a spot."""
    frame, x, y = _flat(centre)
    for radius in _RADII:
        steps = range(-math.ceil(extent / radius) - 1, math.ceil(extent / radius) + 2)
        for di, dj in product(steps, repeat=2):
            i, j = round(x / radius) + di, round(y / radius) + dj
            if math.hypot(i * radius - x, j * radius - y) <= radius + extent:
                yield f'spot {frame} {radius} {i} {j}'
    for place in places:
        its_frame, *at = _flat(place.centre)
        if its_frame == frame and math.dist(at, (x, y)) <= place.extent:
            yield f'place {name_key(place.name)}'


def _flat(where: Pose | Geo) -> tuple[str, float, float]:
    """Return a frame, and metres in it. Each degree of latitude is flattened on its own."""
    if isinstance(where, Pose):
        return f'{where.frame}/{where.map_id}', where.x, where.y
    east = where.longitude * _METRES_A_DEGREE * _narrowing(where)
    return f'{_EARTH} {round(where.latitude)}', east, where.latitude * _METRES_A_DEGREE


def _raised(like: Pose | Geo | None, x: float, y: float) -> Pose | Geo:
    """Undo `_flat`, in the frame of another position."""
    if isinstance(like, Geo):
        return Geo(y / _METRES_A_DEGREE, x / _METRES_A_DEGREE / _narrowing(like))
    like = like or Pose(0, 0)
    return Pose(round(x, 2), round(y, 2), like.z, frame=like.frame, map_id=like.map_id)


def _narrowing(where: Geo) -> float:
    return max(math.cos(math.radians(round(where.latitude))), 0.01)
