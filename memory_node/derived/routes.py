"""The way to a place: the path of the latest action that got there."""

from bisect import bisect_left, bisect_right
from functools import cache, cached_property

import numpy as np

from memory_node import places
from memory_node.derived.states import Obstacle, States
from memory_node.derived.track import Track
from memory_node.derived.view import DerivedView
from memory_node.episode import Episode
from memory_node.geometry import Pose, distance
from memory_node.polygon import Polygon, is_within
from memory_node.query import Filters
from memory_node.reader import Snapshot, newest_of
from memory_node.results import Route
from memory_node.text import wording

_MAX_TRIED = 50
_TIMED = ('stamp', 'last_seen', 'ns', 'robot')
_MIN_TRAVEL = 1.0
_MAX_POSES = 2000
_LONGEST_UNTIMED = 900.0
_OWN = Filters(lacks=('from_peer',))  # The track is this robot's alone.
_PLACED = _OWN.where(has=('position',), not_kinds=(places.KIND,))


class Routes(DerivedView):
    """Works routes out from the actions and the track when it is asked."""

    name = 'routes'

    def route(self, name: str, namespaces: tuple[str, ...]) -> Route | None:
        """Return the latest way that led to a place, or to the subject of a goal."""
        snapshot = self.snapshot
        place = snapshot.places.named(name, namespaces)
        succeeded = _OWN.where(outcome='succeeded', namespaces=namespaces)
        arriving = [succeeded.where(subject=name)]
        if place:
            near, radius = place.bounds()
            arriving.append(succeeded.where(near=near, radius=radius))
        # Picking a box up at the dock ends there too, but is no way of getting there.
        reach = max(_MIN_TRAVEL, place.bounds()[1] if place else 0)
        tried = newest_of(snapshot, arriving, _MAX_TRIED)
        paths_of = cache(lambda robot: _Paths(snapshot.of_robot(robot)))
        for at, (stamp, end, ns, robot) in enumerate(zip(*map(tried.field, _TIMED), strict=True)):
            paths = paths_of(robot)
            start = stamp if end > stamp else paths.end_of_previous(stamp, ns)
            for action in snapshot.read(tried[at : at + 1]) if paths.has_any(start, end) else ():
                poses = paths.of(action, start)
                inside = place and place.polygon and _stays_in(place.polygon, poses)
                if not inside and any((distance(pose, poses[-1]) or 0) > reach for pose in poses):
                    return self._described(place.name if place else name, action, poses, namespaces)
        return None

    def _described(
        self, name: str, action: Episode, poses: list[Pose], namespaces: tuple[str, ...]
    ) -> Route:
        states = self.snapshot.view(States)
        points = np.array([(pose.x, pose.y, pose.z) for pose in poses])
        blocked = [
            states.state(obstacle.report.subject, None, (obstacle.report.ns,))
            for obstacle in states.obstacles(namespaces)
            if distance(obstacle.centre, poses[-1]) is not None
            and _crosses(points, obstacle, self.snapshot.places)
        ]
        length = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
        warning = ' and '.join(f'{state.subject}, which is {state.value} now' for state in blocked)
        when = wording.ago(action.last_seen, self.snapshot.now)
        summary = (
            f'The last way to {name} that worked, {when}, is {length:.0f} m from '
            f'{wording.position(poses[0])}{warning and f"; it crosses {warning}"}.'
        )
        return Route(name, action, poses, blocked, summary)


class _Paths:
    """The track of an action's time; without one, the poses of that time's episodes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._track = snapshot, snapshot.view(Track)

    def has_any(self, start: float, end: float) -> bool:
        """Tell quickly whether more than the action's own pose may be known of a time."""
        if any(first <= end and last >= start for first, last in self._track.spans.values()):
            return True
        return bisect_right(self._stamps, end) - bisect_left(self._stamps, start) > 1

    def of(self, action: Episode, start: float) -> list[Pose]:
        snapshot, end = self._snapshot, action.pose
        if end is None:
            return []
        poses = self._track.between(start, action.last_seen, end)
        if len(poses) < 2:
            during = _PLACED.where(since=start, until=action.last_seen, namespaces=(action.ns,))
            poses = [
                other.pose
                for other in snapshot.read(snapshot.select(during, 'oldest')[-_MAX_POSES:])
                if other.stamp >= start and other.id != action.id
                if other.pose and distance(other.pose, end) is not None
            ]
        return poses if poses and poses[-1] == end else [*poses, end]

    def end_of_previous(self, stamp: float, ns: str) -> float:
        """An action with no duration is taken to have begun when the one before it ended."""
        earliest = stamp - _LONGEST_UNTIMED
        ended = _OWN.where(has=('outcome',), namespaces=(ns,), since=earliest, until=stamp)
        ends = self._snapshot.select(ended).field('last_seen')
        return max((float(end) for end in ends if end < stamp), default=earliest)

    @cached_property
    def _stamps(self) -> list[float]:
        return sorted(self._snapshot.select(_PLACED).field('stamp'))


def _stays_in(polygon: Polygon, poses: list[Pose]) -> bool:
    return all(is_within(pose, polygon, 0) for pose in poses)


def _crosses(points: np.ndarray, obstacle: Obstacle, named: places.Places) -> bool:
    """Tell whether any leg of a path, not only its ends, comes within an obstacle."""
    centre = obstacle.centre
    if isinstance(outline := named.bounds_of(centre, obstacle.extent)[0], Polygon):
        return outline.meets(points)
    legs, to_centre = np.diff(points, axis=0), (centre.x, centre.y, centre.z) - points[:-1]
    along = (to_centre * legs).sum(axis=1) / np.maximum((legs * legs).sum(axis=1), 1e-12)
    gaps = to_centre - np.clip(along, 0, 1)[:, None] * legs
    return bool((np.linalg.norm(gaps, axis=1) <= obstacle.extent).any())
