"""An episode as the page takes it."""

from typing import Any

from memory_node.episode import CHANGE, OBJECT, OBJECT_MAP, Episode
from memory_node.geometry import Geo, Pose
from memory_node.reader import Rows, Snapshot
from memory_node.report import objects
from memory_node.report.maps import MapSet
from memory_node.report.media import is_incident
from memory_node.text import wording

_ALWAYS = ('id', 'stamp', 'kind', 'ns', 'importance', 'confidence')
_IF_SET = (
    *('text', 'reasoning', 'rejected', 'subject', 'state', 'outcome', 'labels', 'source'),
    *('links', 'pinned', 'valence', 'extent'),
)

_Positions = dict[str, Pose | Geo | None]


def is_tracked(episode: Episode) -> bool:
    """Tell whether an episode is an object or a change that sightings led to."""
    return episode.source == OBJECT_MAP and episode.kind in (OBJECT, CHANGE)


def row_of(episode: Episode, map_set: MapSet) -> dict[str, Any]:
    """Return an episode's fields. Most are empty, and those are omitted to keep the page small.

    The first of `where` is the position that its dot has.
    """
    optional = {
        **{name: getattr(episode, name) for name in _IF_SET},
        'attributes': list(episode.attributes.items()),
        'attachments': list(episode.attachments),
        'seen_count': episode.seen_count if episode.seen_count > 1 else None,
    }
    row = {name: getattr(episode, name) for name in _ALWAYS}
    if episode.last_seen > episode.stamp:
        row['last_seen'] = episode.last_seen
    if episode.valid_for is not None:
        row['valid_for'] = episode.valid_for
    placed = (_of_tracked if is_tracked(episode) else _of_untracked)(episode, map_set)
    return row | {'at': []} | {name: value for name, value in (optional | placed).items() if value}


def name_robots(snapshot: Snapshot, rows: list[dict[str, Any]]) -> None:
    """Give the rows of an archive's episodes the `robot` that recorded each."""
    for row in rows if snapshot.robots else ():
        if found := snapshot.find(row['id']):
            row['robot'] = found.robot


def add_strengths(snapshot: Snapshot, rows: list[dict[str, Any]], of: Rows) -> None:
    """Give rows the `strength` of their episodes."""
    strengths = dict(zip((row.id for row in of), snapshot.strengths(of), strict=True))
    for row in rows:
        row['strength'] = round(strengths[row['id']], 2)


def _of_untracked(episode: Episode, map_set: MapSet) -> dict[str, Any]:
    """An action is where the robot was, since it may never have reached its target."""
    pose, target, aim = episode.pose, episode.target, None
    positions: _Positions
    if episode.kind == 'action' or episode.outcome:
        positions = {'Ended at' if episode.outcome else 'Robot at': pose, 'Aimed at': target}
        aim = target and map_set.point(target)
    else:
        positions = {'At': target, 'Robot at': pose}
    positions['GPS'] = episode.geo
    points = [map_set.point(at) for at in positions.values() if at]
    return {
        'incident': is_incident(episode),
        'where': _worded(positions),
        'at': list({point[0]: point for point in reversed(points)}.values())[::-1],
        'aim': aim,
    }


def _of_tracked(episode: Episode, map_set: MapSet) -> dict[str, Any]:
    """Only a `target` is on the map, since a pose is where the robot stood."""
    at, viewpoint, before = episode.target, episode.pose or episode.geo, objects.moved_from(episode)
    return {
        'tracked': True,
        'where': _worded({'At': at, 'Moved from': before, 'Seen from': viewpoint}),
        'at': at and [map_set.point(at)],
        'from': before and map_set.point(before),
        'frame': objects.best_frame(episode),
        'box': objects.box_of(episode),
    }


def _worded(positions: _Positions) -> list[tuple[str, str]]:
    return [(name, wording.position(at)) for name, at in positions.items() if at]
