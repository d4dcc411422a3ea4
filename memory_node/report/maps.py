"""What is drawn on each map. A map holds one frame of one `map_id`, or else the GPS positions."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from memory_node import places
from memory_node.derived.occupancy import OccupancyMap, OccupancyMaps
from memory_node.derived.routes import Routes
from memory_node.derived.states import States
from memory_node.derived.track import Track
from memory_node.episode import Episode
from memory_node.fleet.sync_record import shared_map_id
from memory_node.geometry import Geo, Pose
from memory_node.polygon import Anchor, Polygon
from memory_node.query import Filters
from memory_node.reader import Snapshot
from memory_node.storage import record as records
from memory_node.text.terms import name_key

_MAX_TRACK_POINTS = 200_000
_MAX_FOLLOWED = 10
_MAX_GPS_GAP = 120.0
_SHADES = np.array([255, 236, 120], np.uint8)  # Of free, unknown and occupied cells

MapPoint = tuple[int, float, float]  # A map's index; and x and y, or longitude and latitude


class MapSet:
    """The maps of one report or one reply. Each is created when the first position falls on it."""

    def __init__(self) -> None:
        self.maps: list[dict[str, Any]] = []
        self._numbers: dict[tuple[str, str] | None, int] = {}

    def point(self, position: Pose | Geo) -> MapPoint:
        """Return where a position is drawn."""
        if isinstance(position, Geo):
            return self._number(None), round(position.longitude, 7), round(position.latitude, 7)
        number = self._number((position.frame, position.map_id))
        return number, round(position.x, 2), round(position.y, 2)

    def _number(self, key: tuple[str, str] | None) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.maps)
            named = {'frame': key[0], 'map_id': key[1]} if key else {}
            self.maps.append(named | {'tracks': [], 'routes': [], 'areas': []})
        return self._numbers[key]


def followed_robots(snapshot: Snapshot, filters: Filters) -> tuple[str, ...]:
    """Return the robots whose own records are read: of a large fleet, only the chosen one.

    A store's is ''.
    """
    robots = tuple(filters.robots or snapshot.robots or ('',))
    return robots if len(robots) <= _MAX_FOLLOWED else ()


def draw(
    map_set: MapSet,
    snapshot: Snapshot,
    episodes: list[Episode],
    filters: Filters,
    *,
    max_routes: int,
    max_track_pages: int | None,
) -> None:
    """Add the tracks, the routes, the named places, what is blocked, and the robot's own maps."""
    by_run: dict[int, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_run[records.id_of({'id': episode.id}).origin].append(episode)
    for robot in (robots := followed_robots(snapshot, filters)):
        pages = max_track_pages and max_track_pages // len(robots)
        _tracks(map_set, snapshot.of_robot(robot), robot, by_run, filters, pages)
    for run in by_run.values():
        row = snapshot.find(run[0].id)
        _gps_tracks(map_set, row.robot if row else '', run)
    named = {(e.ns, name_key(e.subject or e.text)): e for e in episodes if e.kind == places.KIND}
    for episode in named.values():
        if place := places.Place.of(episode):
            _area(map_set, *place.bounds(), episode, blocked=False)
    for obstacle in snapshot.view(States).obstacles(tuple(filters.namespaces or ())):
        bounds = snapshot.places.bounds_of(obstacle.centre, obstacle.extent)
        _area(map_set, *bounds, obstacle.report, blocked=True)
    reached = [e for e in reversed(episodes) if e.outcome == 'succeeded' and e.pose]
    goals = dict.fromkeys((e.ns, e.subject or e.text) for e in (*named.values(), *reached))
    _routes(map_set, snapshot, [goal for goal in goals if goal[1]][:max_routes])
    current = snapshot.on_current_map(Pose(0, 0, frame=snapshot.config.map_frame))
    if not filters.namespaces and snapshot.view(OccupancyMaps).under(current):
        map_set.point(current)  # So that places can be drawn before anything has happened
    add_grids(map_set, snapshot)


def add_grids(map_set: MapSet, snapshot: Snapshot) -> None:
    """Give each map its occupancy grid, if the robot had one."""
    for one in map_set.maps:
        if 'frame' in one and (grid := _grid_of(one, snapshot)):
            size = grid.width * grid.resolution, grid.height * grid.resolution
            one['grid'] = {'x': grid.x, 'y': grid.y, 'yaw': grid.yaw, 'size': size}
            one['grid']['png'] = _as_png(grid)


def _grid_of(one: dict[str, Any], snapshot: Snapshot) -> OccupancyMap | None:
    """In an archive, the grid of a run's own map is its robot's, under the id that it has there."""
    map_id, tracks = one['map_id'], one['tracks']
    if tracks and tracks[0]['robot'] and map_id.endswith(suffix := f'@{tracks[0]["run"]}'):
        map_id, snapshot = map_id.removesuffix(suffix), snapshot.of_robot(tracks[0]['robot'])
    return snapshot.view(OccupancyMaps).under(Pose(0, 0, frame=one['frame'], map_id=map_id))


@lru_cache(maxsize=4)
def _as_png(grid: OccupancyMap) -> str:
    import cv2

    shades = _SHADES.take(grid.cells(), mode='clip')
    encoded = cv2.imencode('.png', shades, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1]
    return base64.b64encode(encoded.tobytes()).decode()


def _area(map_set: MapSet, near: Anchor, extent: float, of: Episode, *, blocked: bool) -> None:
    number, *centre = map_set.point(near.centre if isinstance(near, Polygon) else near)
    name = f'{of.subject}: {of.state}' if blocked else of.subject or of.text
    area = {'name': name, 'ns': of.ns, 'centre': centre, 'radius': extent, 'blocked': blocked}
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


def _track_pages(
    track: Track, since: float, until: float, limit: int | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the newest pages of a span of time with their run's origin, each run's in order."""
    keys = [key for key, (first, last) in track.spans.items() if first <= until and last >= since]
    keys.sort(key=lambda key: -track.spans[key][1])
    return ((key[0], page) for key in sorted(keys[:limit]) if (page := track.page(key)))


def _tracks(
    map_set: MapSet,
    snapshot: Snapshot,
    robot: str,
    by_run: dict[int, list[Episode]],
    filters: Filters,
    max_pages: int | None,
) -> None:
    """Draw the robot's track. It has no namespace, so it takes those of its run's episodes."""
    since = -math.inf if filters.since is None else filters.since
    until = math.inf if filters.until is None else filters.until
    lines: list[tuple[int, Pose, list[list[float]]]] = []
    for origin, page in _track_pages(snapshot.view(Track), since, until, max_pages):
        points = [point[:3] for point in page['points'] if since <= point[0] <= until]
        if not points or (filters.namespaces and origin not in by_run):
            continue
        map_id = page['map_id']
        if robot:  # An archive has the track as it was stored, but the episodes as they are shared.
            map_id = shared_map_id(page['frame'], map_id, f'{origin:016x}')
        frame = Pose(0, 0, frame=page['frame'], map_id=map_id)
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
                    'run': f'{origin:016x}',
                    'robot': robot,
                    'namespaces': sorted({episode.ns for episode in by_run.get(origin, ())}),
                    'points': [[round(value, 2) for value in point] for point in thinned],
                }
            )


def _gps_tracks(map_set: MapSet, robot: str, run: list[Episode]) -> None:
    """Join the fixes of the episodes that came from topics."""
    lines: dict[str, list[tuple[float, float, float]]] = {}
    for episode in run:
        # A goal is stamped at its start but placed at its end, so skip it.
        if episode.geo and episode.source.startswith('/') and not episode.outcome:
            number, x, y = map_set.point(episode.geo)
            line = lines.get(episode.ns)
            if line is None or episode.stamp - line[-1][0] > _MAX_GPS_GAP:
                line = lines[episode.ns] = []
                track = {'run': episode.id.partition('-')[0], 'namespaces': [episode.ns]}
                map_set.maps[number]['tracks'].append(track | {'robot': robot, 'points': line})
            line.append((round(episode.stamp, 2), x, y))
