"""The way to a place: the path of the latest action that got there."""

import numpy as np

from memory_node.episode import Episode
from memory_node.findings import Route
from memory_node.geometry import Pose, distance
from memory_node.index import filtering
from memory_node.index.terms import name_key
from memory_node.knowledge import obstacles, states, wording
from memory_node.knowledge.ground import Ground
from memory_node.knowledge.obstacles import Obstacle
from memory_node.query import Filters

_MOST_TRIED = 50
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
    for slot in ground.in_order(slots[arrives])[::-1][:_MOST_TRIED]:
        action = ground.read(int(slot))
        poses = _path(ground, action) if action else []
        # Picking a box up at the dock ends there too, but is no way of getting there.
        reach = max(_LEAST_TRAVEL, place.extent if place else 0)
        if action and any((distance(pose, poses[-1]) or 0) > reach for pose in poses):
            return _described(ground, place.name if place else name, action, poses, namespaces)
    return None


def _path(ground: Ground, action: Episode) -> list[Pose]:
    """Return the track of an action's time; without one, the poses of that time's episodes."""
    end = action.pose
    if end is None:
        return []
    start = action.stamp if action.last_seen > action.stamp else _end_of_previous(ground, action)
    poses = ground.figures.track.between(start, action.last_seen, end)
    if len(poses) < 2:
        during = Filters(since=start, until=action.last_seen, namespaces=action.ns, happenings=True)
        slots = filtering.select(ground.views, during)
        columns = ground.views.columns
        slots = slots[(columns['stamp'].take(slots) >= start) & ~columns['foreign'].take(slots)]
        others = ground.episodes(ground.in_order(slots)[-_MOST_POSES:])
        poses = [
            other.pose
            for other in others
            if other.id != action.id and other.pose and distance(other.pose, end) is not None
        ]
    return poses if poses and poses[-1] == end else [*poses, end]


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
