"""The way to a place: the path of the latest action that got there."""

from functools import cached_property

import numpy as np

from memory_node import places
from memory_node.dynamics.activation import Floats
from memory_node.episode import Episode
from memory_node.geometry import Pose, distance
from memory_node.index import filtering
from memory_node.index.arrays import Slots
from memory_node.knowledge import obstacles, states
from memory_node.knowledge.ground import Ground
from memory_node.knowledge.obstacles import Obstacle
from memory_node.query import Filters
from memory_node.results import Route
from memory_node.text import wording
from memory_node.text.terms import name_key

_MOST_TRIED = 50
_READ_AT_ONCE = 5
_LEAST_TRAVEL = 1.0
_MOST_POSES = 2000
_LONGEST_UNTIMED = 900.0


def route(ground: Ground, name: str, namespaces: tuple[str, ...]) -> Route | None:
    """Return the latest way that led to a place, or to the subject of a goal."""
    views, columns = ground.views, ground.views.columns
    place = views.places.named(name, namespaces)
    slots = filtering.select(views, Filters(outcome='succeeded', namespaces=namespaces))
    slots = slots[~columns['foreign'].take(slots)]  # The track is this robot's alone.
    arrives = columns['subject'].take(slots) == columns.code(name_key(name))
    if place:
        arrives |= filtering.distances(columns, slots, place.centre) <= place.extent
    # Picking a box up at the dock ends there too, but is no way of getting there.
    reach = max(_LEAST_TRAVEL, place.extent if place else 0)
    paths, tried = _Paths(ground), ground.in_order(slots[arrives])[::-1][:_MOST_TRIED].tolist()
    for at in range(0, len(tried), _READ_AT_ONCE):
        for slot, action in ground.read_many(tried[at : at + _READ_AT_ONCE]).items():
            poses = paths.of(slot, action)
            if any((distance(pose, poses[-1]) or 0) > reach for pose in poses):
                return _described(ground, place.name if place else name, action, poses, namespaces)
    return None


class _Paths:
    """The track of an action's time; without one, the poses of that time's episodes."""

    def __init__(self, ground: Ground) -> None:
        self._ground = ground

    def of(self, slot: int, action: Episode) -> list[Pose]:
        ground, end = self._ground, action.pose
        if end is None:
            return []
        timed = action.last_seen > action.stamp
        start = action.stamp if timed else _end_of_previous(ground, action)
        poses = ground.figures.track.between(start, action.last_seen, end)
        if len(poses) < 2:
            slots, stamps = self._placed
            slots = slots[
                stamps.searchsorted(start) : stamps.searchsorted(action.last_seen, 'right')
            ]
            slots = slots[slots != slot]
            others = ground.episodes(ground.in_order(slots)[-_MOST_POSES:]) if len(slots) else []
            poses = [
                other.pose
                for other in others
                if other.ns == action.ns and other.pose and distance(other.pose, end) is not None
            ]
        return poses if poses and poses[-1] == end else [*poses, end]

    @cached_property
    def _placed(self) -> tuple[Slots, Floats]:
        """The slots and the stamps of this robot's episodes that have a position, in order."""
        columns = self._ground.views.columns
        own = columns['alive'] & ~columns['foreign'] & (columns['frame'] != 0)
        slots = (own & (columns['kind'] != columns.code(places.KIND))).nonzero()[0]
        slots = slots[columns['stamp'].take(slots).argsort(kind='stable')]
        return slots, columns['stamp'].take(slots)


def _end_of_previous(ground: Ground, action: Episode) -> float:
    """An action with no duration is taken to have begun when the one before it ended."""
    columns = ground.views.columns
    earlier = columns['alive'] & (columns['outcome'] != 0) & (columns['last_seen'] < action.stamp)
    earlier &= (columns['ns'] == columns.code(action.ns)) & ~columns['foreign']
    return float(columns['last_seen'].max(where=earlier, initial=action.stamp - _LONGEST_UNTIMED))


def _described(
    ground: Ground, name: str, action: Episode, poses: list[Pose], namespaces: tuple[str, ...]
) -> Route:
    points = np.array([(pose.x, pose.y, pose.z) for pose in poses])
    blocked = [
        states.state(ground, obstacle.report.subject, None, (obstacle.report.ns,))
        for obstacle in obstacles.now(ground, namespaces)
        if distance(obstacle.centre, poses[-1]) is not None and _crosses(points, obstacle)
    ]
    length = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
    warning = ' and '.join(f'{state.subject}, which is {state.value} now' for state in blocked)
    summary = (
        f'The last way to {name} that worked, {wording.ago(action.last_seen, ground.now)}, is '
        f'{length:.0f} m from {wording.position(poses[0])}{warning and f"; it crosses {warning}"}.'
    )
    return Route(name, action, poses, blocked, summary)


def _crosses(points: np.ndarray, obstacle: Obstacle) -> bool:
    """Tell whether any leg of a path, not only its ends, comes within an obstacle."""
    centre = obstacle.centre
    legs, to_centre = np.diff(points, axis=0), (centre.x, centre.y, centre.z) - points[:-1]
    along = (to_centre * legs).sum(axis=1) / np.maximum((legs * legs).sum(axis=1), 1e-12)
    gaps = to_centre - np.clip(along, 0, 1)[:, None] * legs
    return bool((np.linalg.norm(gaps, axis=1) <= obstacle.extent).any())
