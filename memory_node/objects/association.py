"""Data association: which known object each sighting of a look is of."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from memory_node.objects import naming, views
from memory_node.objects.looks import Floats, Look, Sighting
from memory_node.objects.regions import directions
from memory_node.objects.tracked import TrackedObject
from memory_node.validation import Vector

SAME_PLACE = 0.5  # Metres
SAME_VIEWPOINT = 3.0
_RANGE_ERROR = 0.08  # Metres of error for each metre of range
_WALKING = 2.0  # Metres a second
_FOLLOWED = 1.0  # Seconds for which a thing on the move is followed
_ALIKE, _ALIKE_UNPLACED = 0.8, 0.9  # Cosines of two regions
_MAX_SIZE_RATIO, _MAX_SIZE_RATIO_CUT = 0.8, 1.1  # As logarithms
_CORNER = math.sqrt(3)  # From a cube's middle, in half sides
_SAME_PATCH = 0.7  # Of a tile's radius
_NEAREST, _FARTHEST = 0.3, 20.0  # Where along a ray a thing may be
_NOWHERE = np.full(3, np.nan)

Fits = Callable[[str, Vector], bool]


def costs(
    look: Look, sightings: Sequence[Sighting], objects: Sequence[TrackedObject], fits: Fits
) -> Floats:
    """Return a row for each sighting, of its cost against each object; infinite if they differ.

    The sightings of one look are all labelled, or all regions.
    """
    if not (sightings and objects):
        return np.full((len(sightings), len(objects)), np.inf)
    with np.errstate(invalid='ignore', divide='ignore'):
        by = _by_label if sightings[0].name else _by_appearance
        return np.nan_to_num(by(look, sightings, objects, fits), nan=np.inf, posinf=np.inf)


def assign(cost: Floats) -> dict[int, int]:
    """Pair rows with columns, the cheapest first, and each at most once."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(np.isfinite(cost))
    taken = set()
    for at in np.argsort(cost[rows, columns], kind='stable').tolist():
        if (row := int(rows[at])) not in pairs and (column := int(columns[at])) not in taken:
            pairs[row] = column
            taken.add(column)
    return pairs


def reach(look: Look, position: Floats, radius: float | None) -> float:
    """Return how far from a labelled thing a sighting of it may be."""
    measured = look.sensor and look.origin is not None
    metres = math.dist(look.origin, position) if measured and look.origin is not None else 0.0
    return max(SAME_PLACE, radius or 0) + _RANGE_ERROR * metres


def may_be_corner(look: Look, sighting: Sighting, one: TrackedObject) -> bool:
    """Tell whether a detection at the image's edge may be the last of a thing that is leaving."""
    at = sighting.position
    if at is None or one.position is None or not 0 < look.time - one.last <= _FOLLOWED:
        return False
    is_alike = sighting.is_cut and one.label and naming.agree(one.label, sighting.name)
    return bool(is_alike) and math.dist(at, one.position) <= reach(look, at, _CORNER * one.size)


def are_one(one: TrackedObject, other: TrackedObject) -> bool:
    """Tell whether two objects are so alike, and so close, that they are copies of one thing."""
    if one.position is None or other.position is None or not are_alike(one, other):
        return False
    size = max(one.size, other.size)
    allowed = SAME_PLACE + size if one.label else _SAME_PATCH * size + 0.3
    return math.dist(one.position, other.position) <= allowed


def overlap(one: TrackedObject, other: TrackedObject) -> bool:
    """Tell whether two objects are too close to be two solid things, or either has no position."""
    if one.position is None or other.position is None:
        return True
    return math.dist(one.position, other.position) < max(SAME_PLACE, 0.7 * (one.size + other.size))


def may_be_one(one: TrackedObject, other: TrackedObject) -> bool:
    """Tell whether two objects are copies, or overlap and go by one name."""
    touch = math.dist(one.whereabouts, other.whereabouts) <= one.size + other.size
    return are_one(one, other) or (touch and naming.agree(one.likely_name, other.likely_name))


def are_views_of_one(one: TrackedObject, other: TrackedObject) -> bool:
    """Tell whether regions that were too unlike to be joined are of one thing even so."""
    if one is other or other.label or one.region is None or other.region is None:
        return False
    small, large = sorted((one.size, other.size))
    metres = math.dist(one.whereabouts, other.whereabouts)
    if views.seen_apart(one.state.shown, other.state.shown):
        return False
    if one.likely_name and one.likely_name == other.likely_name:
        return bool(metres <= views.reach(small) + views.reach(large))
    is_alike = directions(one.region) @ directions(other.region) >= _ALIKE
    return bool(large <= (3 if is_alike else 2) * small and metres <= large + small + 0.05)


def are_alike(one: TrackedObject, other: TrackedObject) -> bool:
    """Tell whether two objects could be one thing, wherever they are."""
    if (one.ns, one.frame, one.state.aerial) != (other.ns, other.frame, other.state.aerial):
        return False
    if one.radius and other.radius and abs(math.log(one.radius / other.radius)) > _MAX_SIZE_RATIO:
        return False
    if one.label and other.label:
        return naming.agree(one.label, other.label)
    if one.region is not None and other.region is not None:
        return bool(directions(one.region) @ directions(other.region) >= _ALIKE_UNPLACED)
    return one.state.aerial or bool(one.name and naming.agree(one.name, other.name))


def _by_label(
    look: Look, sightings: Sequence[Sighting], objects: Sequence[TrackedObject], fits: Fits
) -> Floats:
    cost = np.full((len(sightings), len(objects)), np.inf)
    gaps = np.linalg.norm(_gaps(look, sightings, objects)[0] * (1, 1, 0.5), axis=2)
    any_bare = any(one.position is None and one.direction is None for one in sightings)
    unplaced = _viewpoint_gaps(look, objects) / SAME_VIEWPOINT if any_bare else np.zeros(0)
    limits = np.array([_limit(look, one) for one in objects])
    for row, sighting in enumerate(sightings):
        is_bare = sighting.position is None and sighting.direction is None
        near = unplaced <= 1 if is_bare else gaps[row] < limits + _farthest_off(look, sighting)
        for column in np.flatnonzero(near).tolist():
            one = objects[column]
            if one.label and not naming.agree(one.label, sighting.name):
                continue
            if is_bare:  # It is counted with others like it, and bears out no position.
                gap = unplaced[column] if one.label and one.position is None else np.inf
            else:
                gap = _gap_to_label(look, sighting, one, gaps[row, column])
            if gap <= 1 and (
                one.label or (one.region is not None and fits(sighting.name, one.region))
            ):
                cost[row, column] = gap + 0.5 * (one.gone + (not one.label))
    return cost


def _limit(look: Look, one: TrackedObject) -> float:
    """Return a quick bound on what `_gap_to_label` allows for an object's size and motion."""
    if one.position is None or one.latest is None or not 0 < look.time - one.last <= _FOLLOWED:
        return max(SAME_PLACE, one.size)
    return max(SAME_PLACE, one.size) + math.dist(one.position, one.latest) + _WALKING * _FOLLOWED


def _farthest_off(look: Look, sighting: Sighting) -> float:
    at = sighting.position
    return 3 * SAME_VIEWPOINT if at is None else reach(look, at, None) - SAME_PLACE


def _gap_to_label(look: Look, sighting: Sighting, one: TrackedObject, metres: float) -> float:
    """Return a distance in units of what is allowed."""
    at = one.position if sighting.position is None else sighting.position
    if at is None:
        return metres / SAME_PLACE
    allowed = reach(look, at, sighting.radius and one.radius and min(sighting.radius, one.radius))
    elapsed = look.time - one.last
    if look.sensor and one.latest is not None and 0 < elapsed <= _FOLLOWED:
        speed = _WALKING * (naming.is_person(one.label) or one.left is not None)
        if not speed and all(math.dist(p, one.whereabouts) > SAME_PLACE for p in one.trail):
            return metres / allowed  # It was not seen to leave, so those may be of a neighbour.
        followed = math.dist(at, one.latest) / (allowed + speed * elapsed)
        return min(metres / allowed, 0.5 + followed / 2)
    return metres / allowed


def _by_appearance(
    look: Look, sightings: Sequence[Sighting], objects: Sequence[TrackedObject], fits: Fits
) -> Floats:
    if all(one.position is None and one.direction is None for one in sightings):
        apart, ratio = np.full((2, len(sightings), len(objects)), np.nan)
    else:
        apart, ratio = _misfits(look, sightings, objects)
    is_aerial = np.array([one.state.aerial for one in objects])
    if look.is_aerial:
        return np.where(is_aerial & (apart < 1) & (ratio < 0.4), apart, np.inf)

    # With no geometry, it goes by looks alone, between frames taken from about one spot.
    blind = np.isnan(apart)
    if blind.any():
        blind &= _viewpoint_gaps(look, objects) <= SAME_VIEWPOINT
    near, alike = apart < 1, np.zeros(apart.shape, np.float32)
    columns = np.flatnonzero((near | blind).any(axis=0)).tolist()
    if shown := [column for column in columns if objects[column].region is not None]:
        seen = directions(np.array([one.region for one in sightings]))
        known = np.array([objects[column].region for column in shown], np.float32)[:, :-1]
        lengths = np.sqrt(np.einsum('oi,oi->o', known, known))
        alike[:, shown] = seen @ known.T / np.maximum(lengths, 1e-9)
    for column in columns:
        if (one := objects[column]).label and one.region is None:
            ratio[:, column] = ratio[:, column] if one.radius else 0
            for row in np.flatnonzero(near[:, column]).tolist():
                region = sightings[row].region
                alike[row, column] = 0.9 if region is not None and fits(one.label, region) else 0
    allowed = np.where([one.is_cut for one in sightings], _MAX_SIZE_RATIO_CUT, _MAX_SIZE_RATIO)
    placed = near & (ratio < allowed[:, None]) & (alike >= _ALIKE) & ~is_aerial
    cost = np.where(placed, (apart + ratio) / 2 + 5 * (1 - alike), np.inf)
    return np.asarray(np.where(blind & (alike >= _ALIKE_UNPLACED), 1 + 5 * (1 - alike), cost))


def _misfits(
    look: Look, sightings: Sequence[Sighting], objects: Sequence[TrackedObject]
) -> tuple[Floats, Floats]:
    """Return for each pair their distance, of which 1 is the most, and their sizes' log ratio."""
    offsets, metres, sizes = _gaps(look, sightings, objects)
    radii = np.array([one.angle for one in sightings])[:, None] * metres
    ratio, larger = abs(np.log(radii / sizes)), np.maximum(radii, sizes)
    if look.is_aerial:
        return np.linalg.norm(offsets, axis=2) / (_SAME_PATCH * larger), ratio
    rays = np.array([_NOWHERE if one.direction is None else one.direction for one in sightings])
    along = np.einsum('soi,si->so', offsets, rays)
    aside = np.sqrt(np.maximum((offsets**2).sum(axis=2) - along**2, 0))
    return np.hypot(aside / (0.7 * larger + 0.03 * metres), along / (larger + 0.1 * metres)), ratio


def _gaps(
    look: Look, sightings: Sequence[Sighting], objects: Sequence[TrackedObject]
) -> tuple[Floats, Floats, Floats]:
    """Return for each pair the offset from sighting to object, its range, and the object's radius.

    Where one has only a ray, it is taken at the point of that ray that is nearest to the other.
    All is NaN for one that has neither.
    """
    origin = _NOWHERE if look.origin is None else look.origin
    seen = np.array([_NOWHERE if s.position is None else s.position for s in sightings])[:, None]
    known = np.array([_NOWHERE if one.position is None else one.position for one in objects])[None]
    sizes = np.array([one.size for one in objects])[None]
    if np.isnan(seen).any() or np.isnan(known).any():
        rays = np.array([_NOWHERE if s.direction is None else s.direction for s in sightings])
        last = np.array([one.state.ray or [np.nan] * 7 for one in objects])
        rays, starts, ways = rays[:, None], last[None, :, :3], last[None, :, 3:6]
        cosines, between = (rays * ways).sum(axis=2), starts - origin
        crossing = (between * rays).sum(axis=2) - cosines * (between * ways).sum(axis=2)
        # Rays that are nearly parallel say nothing of range, so they are taken to meet far off.
        crossing = np.clip(crossing / np.maximum(1 - cosines**2, 1e-6), _NEAREST, _FARTHEST)
        crossing = np.where(cosines > 0.9995, np.maximum(crossing, 2.0), crossing)
        guess = np.where(np.isnan(seen), origin + crossing[..., None] * rays, seen)
        out = np.maximum(((guess - starts) * ways).sum(axis=2), _NEAREST)
        sizes = np.where(np.isnan(known[..., 0]), out * last[:, 6], sizes)
        known = np.where(np.isnan(known), starts + out[..., None] * ways, known)
        out = np.maximum(((known - origin) * rays).sum(axis=2), _NEAREST)
        seen = np.where(np.isnan(seen), origin + out[..., None] * rays, seen)
    return known - seen, np.linalg.norm(seen - origin, axis=2), sizes


def _viewpoint_gaps(look: Look, objects: Sequence[TrackedObject]) -> Floats:
    """Return how far the robot is from where it saw each object. With no poses, time tells."""
    if look.pose is None:
        return np.array(
            [math.inf if one.pose else abs(look.time - one.last) / 10 for one in objects]
        )
    here = look.pose.x, look.pose.y, look.pose.z
    poses = (one.pose for one in objects)
    return np.array([math.dist(here, (at.x, at.y, at.z)) if at else math.nan for at in poses])
