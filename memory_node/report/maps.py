"""What is drawn on each map. A map holds one frame of one `map_id`, or else the GPS positions."""

import math
from collections import defaultdict
from typing import Any

from memory_node import places
from memory_node.derived.routes import Routes
from memory_node.derived.states import States
from memory_node.derived.track import Track
from memory_node.episode import Episode
from memory_node.geometry import EARTH_RADIUS, Geo, Pose
from memory_node.polygon import Anchor, Polygon
from memory_node.query import Filters
from memory_node.reader import Snapshot
from memory_node.storage import record as records
from memory_node.text.terms import name_key

_METRES_PER_DEGREE = math.radians(EARTH_RADIUS)
_MAX_ROUTES = 100
_MAX_TRACK_POINTS = 200_000
_MAX_GPS_GAP = 120.0

MapPoint = tuple[int, float, float]  # A map's index, and x and y in metres


class MapSet:
    """The report's maps. Each is created when the first position falls on it."""

    def __init__(self) -> None:
        self.maps: list[dict[str, Any]] = []
        self._numbers: dict[tuple[str, str] | None, int] = {}

    def point(self, position: Pose | Geo) -> MapPoint:
        """Return where a position is drawn. GPS is projected around the first that was seen."""
        if isinstance(position, Pose):
            named = {'frame': position.frame, 'map_id': position.map_id}
            number = self._number((position.frame, position.map_id), named)
            return number, round(position.x, 2), round(position.y, 2)
        per_east = _METRES_PER_DEGREE * max(math.cos(math.radians(position.latitude)), 1e-6)
        first = {
            'origin': (position.longitude, position.latitude),
            'metres_per_degree': (per_east, _METRES_PER_DEGREE),
        }
        number = self._number(None, first)
        (longitude, latitude), (east, north) = (self.maps[number][name] for name in first)
        east *= math.remainder(position.longitude - longitude, 360)
        return number, round(east, 2), round(north * (position.latitude - latitude), 2)

    def points_of(self, episode: Episode) -> list[MapPoint]:
        """Return an episode's point on each map that it is on: its target, or else its pose."""
        points = [self.point(at) for at in (episode.pose, episode.target, episode.geo) if at]
        return list({point[0]: point for point in points}.values())

    def _number(self, key: tuple[str, str] | None, description: dict[str, Any]) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.maps)
            self.maps.append(description | {'tracks': [], 'routes': [], 'areas': []})
        return self._numbers[key]


def draw(map_set: MapSet, snapshot: Snapshot, episodes: list[Episode], filters: Filters) -> None:
    """Add the tracks, the routes, the named places and what is blocked."""
    by_run: dict[int, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_run[records.id_of({'id': episode.id}).origin].append(episode)
    _tracks(map_set, snapshot, by_run, filters)
    for run in by_run.values():
        _gps_tracks(map_set, run)
    named = {(e.ns, name_key(e.subject or e.text)): e for e in episodes if e.kind == places.KIND}
    for episode in named.values():
        if place := places.Place.of(episode):
            _area(map_set, *place.bounds(), episode, blocked=False)
    for obstacle in snapshot.view(States).obstacles(tuple(filters.namespaces or ())):
        bounds = snapshot.places.bounds_of(obstacle.centre, obstacle.extent)
        _area(map_set, *bounds, obstacle.report, blocked=True)
    reached = [e for e in reversed(episodes) if e.outcome == 'succeeded' and e.pose]
    goals = dict.fromkeys((e.ns, e.subject or e.text) for e in (*named.values(), *reached))
    _routes(map_set, snapshot, [goal for goal in goals if goal[1]][:_MAX_ROUTES])


def _area(map_set: MapSet, near: Anchor, extent: float, of: Episode, *, blocked: bool) -> None:
    number, x, y = map_set.point(near.centre if isinstance(near, Polygon) else near)
    name = f'{of.subject}: {of.state}' if blocked else of.subject or of.text
    area = {'name': name, 'ns': of.ns, 'x': x, 'y': y, 'radius': extent, 'blocked': blocked}
    if isinstance(near, Polygon):
        area['corners'] = [map_set.point(corner)[1:] for corner in near.positions]
    map_set.maps[number]['areas'].append(area)


def _routes(map_set: MapSet, snapshot: Snapshot, goals: list[tuple[str, str]]) -> None:
    drawn = set()
    for ns, name in goals:
        route = snapshot.view(Routes).route(name, (ns,))
        if route and route.action.id not in drawn:
            drawn.add(route.action.id)
            points = [map_set.point(pose) for pose in route.poses]
            map_set.maps[points[0][0]]['routes'].append(
                {
                    'action': route.action.id,
                    'summary': route.summary,
                    'points': [point[1:] for point in points],
                }
            )


def _tracks(
    map_set: MapSet, snapshot: Snapshot, by_run: dict[int, list[Episode]], filters: Filters
) -> None:
    """Draw the robot's track. It has no namespace, so it takes those of its run's episodes."""
    since = -math.inf if filters.since is None else filters.since
    until = math.inf if filters.until is None else filters.until
    lines: list[tuple[int, Pose, list[list[float]]]] = []
    for origin, page in snapshot.view(Track).pages():
        points = [point[:3] for point in page['points'] if since <= point[0] <= until]
        if not points or (filters.namespaces and origin not in by_run):
            continue
        frame = Pose(0, 0, frame=page['frame'], map_id=page['map_id'])
        if lines and lines[-1][:2] == (origin, frame) and lines[-1][2][-1][0] <= points[0][0]:
            lines[-1][2].extend(points)
        else:
            lines.append((origin, frame, points))
    step = 1 + sum(len(points) for _, _, points in lines) // _MAX_TRACK_POINTS
    for origin, frame, points in lines:
        if len(points) > 1:
            thinned = [*points[:-1:step], points[-1]]
            map_set.maps[map_set.point(frame)[0]]['tracks'].append(
                {
                    'namespaces': sorted({episode.ns for episode in by_run.get(origin, ())}),
                    'points': [[round(value, 2) for value in point] for point in thinned],
                }
            )


def _gps_tracks(map_set: MapSet, run: list[Episode]) -> None:
    """No GPS track is stored, so join the fixes of the episodes that came from topics."""
    lines: dict[str, list[tuple[float, float, float]]] = {}
    for episode in run:
        # A goal is stamped at its start but placed at its end, so skip it.
        if episode.geo and episode.source.startswith('/') and not episode.outcome:
            number, x, y = map_set.point(episode.geo)
            line = lines.get(episode.ns)
            if line is None or episode.stamp - line[-1][0] > _MAX_GPS_GAP:
                line = lines[episode.ns] = []
                map_set.maps[number]['tracks'].append({'namespaces': [episode.ns], 'points': line})
            line.append((round(episode.stamp, 2), x, y))
