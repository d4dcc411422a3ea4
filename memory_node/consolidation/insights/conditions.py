"""The conditions that are tried: a named place, a spot, some hours, or soon after an event."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from memory_node.consolidation.insights.history import Cluster
from memory_node.consolidation.insights.patterns import MIN_HITS, Pattern, Population
from memory_node.geometry import EARTH_RADIUS, Geo, Pose
from memory_node.places import Place
from memory_node.text import wording
from memory_node.text.terms import name_key

_RADII = (1.5, 3.0, 6.0)  # Each has a grid of that pitch, so that its discs overlap.
_METRES_A_DEGREE = math.radians(EARTH_RADIUS)
_EARTH = 'earth'
_LONGEST_WINDOW = 12
_DELAYS = (60, 300, 1800)


def by_place(population: Population, places: list[Place]) -> Iterator[Pattern]:
    """Yield each named place that the population has cases in."""
    names = [case.place and name_key(case.place) for case in population.table.cases]
    spelt = {
        key: case.place for key, case in zip(names, population.table.cases, strict=True) if key
    }
    keys = np.array(names)
    for key, name in sorted(spelt.items()):
        place = next((one for one in places if name_key(one.name) == key), None)
        yield Pattern(
            population,
            'place',
            f'place {key}',
            f'at {name}',
            keys == key,
            population.among,
            tallied=population.of_outcomes,
            centre=place.centre if place else None,
            extent=place.extent if place else None,
            details={'place': name},
            kin=partial(_around, place.centre, min(place.extent, 10), []) if place else tuple,
        )


def by_spot(population: Population, places: list[Place], horizon: float) -> Iterator[Pattern | int]:
    """Yield each disc with several hits, and the number of others: they count as tried."""
    table = population.table
    known = population.among & (table.time > horizon) & table.where(lambda case: case.where)
    frames = defaultdict(list)
    for at in np.flatnonzero(known).tolist():
        frame, x, y = _flat(table.cases[at].where or Pose(0, 0))
        frames[frame].append((at, x, y))
    for frame, found in frames.items():
        cases, (xs, ys) = np.array([one[0] for one in found]), np.array(found).T[1:]
        for radius in _RADII:
            cells = np.floor([xs / radius, ys / radius]).astype(np.int64).T
            yield len(set(map(tuple, cells.tolist())))
            corners = Counter(
                (i + di, j + dj)
                for i, j in cells[table.hit[cases]].tolist()
                for di, dj in product((0, 1), repeat=2)
            )
            for i, j in sorted(cell for cell, hits in corners.items() if hits >= MIN_HITS):
                near = np.hypot(xs - i * radius, ys - j * radius) <= radius
                hits = near & table.hit[cases]
                if hits.sum() < MIN_HITS:
                    continue
                inside = np.zeros(len(table.cases), np.bool_)
                inside[cases[near]] = True
                x, y = float(xs[hits].mean()), float(ys[hits].mean())
                centre = _raised(table.cases[cases[hits][0]].where, x, y)
                extent = math.ceil(2 * np.hypot(xs[near] - x, ys[near] - y).max() + 0.01) / 2
                yield Pattern(
                    population,
                    'spot',
                    f'spot {frame} {radius} {i} {j}',
                    f'near {wording.position(centre)}',
                    inside,
                    known,
                    centre=centre,
                    extent=extent,
                    kin=partial(_around, centre, extent, places),
                )


def by_hour(population: Population) -> Iterator[Pattern]:
    """Yield each window of hours that starts and ends with a hit, over midnight too."""
    table = population.table
    hours = np.unique(table.hour[population.among & table.hit]).tolist()
    for first in hours:
        into = (table.hour - first) % 24
        for length in sorted((last - first) % 24 + 1 for last in hours):
            if length <= _LONGEST_WINDOW:
                end = (first + length - 1) % 24 + 1
                yield Pattern(
                    population,
                    'hour',
                    f'hour {first}+{length}',
                    f'between {first:02}:00 and {end:02}:00',
                    into < length,
                    population.among,
                    tallied=population.of_outcomes,
                    details={'from_hour': str(first), 'until_hour': str(end)},
                    kin=partial(_overlapping, first, length),
                )


def after_events(
    population: Population, clusters: list[Cluster], horizon: float
) -> Iterator[Pattern]:
    """Yield the actions that began soon after each kind of event, or name one as their cause."""
    table = population.table
    starts = np.array([case.start for case in table.cases])
    causes = [(at, case.causes) for at, case in enumerate(table.cases) if case.causes]
    for cluster in clusters:
        began = np.array([-np.inf, *(member.episode.stamp for member in cluster.members)])
        ended = np.array([-np.inf, *(member.episode.last_seen for member in cluster.members)])
        order = np.argsort(began)
        latest = np.searchsorted(began[order], np.nan_to_num(starts)) - 1
        waited = starts - np.maximum.accumulate(ended[order])[latest]
        ids = {member.episode.id for member in cluster.members}
        waited[[at for at, named in causes if ids.intersection(named)]] = 0
        among = population.among & (starts > max(horizon, cluster.timed_after) + _DELAYS[-1])
        for delay in _DELAYS:
            yield Pattern(
                population,
                'after',
                f'after {cluster.keys[0]} {delay}',
                f'within {wording.duration(delay)} after "{cluster.name}"',
                waited <= delay,
                among,
                details={'after': cluster.name, 'within': str(delay)},
                kin=partial(_any_delay, cluster.keys),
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


def _overlapping(first: int, length: int) -> Iterator[str]:
    for start in range(24):
        for other in range(1, _LONGEST_WINDOW + 1):
            if (start - first) % 24 < length or (first - start) % 24 < other:
                yield f'hour {start}+{other}'


def _any_delay(keys: list[str]) -> Iterator[str]:
    return (f'after {key} {delay}' for key in keys for delay in _DELAYS)
