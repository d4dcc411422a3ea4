"""Markers for RViz and Foxglove. Nothing is drawn for a topic that has no subscriber."""

import math
import struct
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Point
from rclpy.node import Node
from rclpy.serialization import serialize_message
from visualization_msgs.msg import Marker, MarkerArray

from memory_node.derived.states import States
from memory_node.engine import RecordReader
from memory_node.episode import INCIDENT_IMPORTANCE, OBJECT_MAP, is_simulated
from memory_node.geometry import Pose, frame_key
from memory_node.memory import engine_of
from memory_node.objects.tracked import GONE
from memory_node.polygon import Anchor, Polygon
from memory_node.query import EVERYTHING, HAPPENINGS, Filters
from memory_node.reader import Snapshot
from memory_node.report import objects
from memory_node.results import Answer
from memory_node.ros.component import LATCHED, ActiveNode, NodeComponent
from memory_node.ros.services.server import ServiceServer

LAYERS = ('episodes', 'places', 'blocked', 'objects', 'changes', 'answer')
_REPEAT = 10.0  # RViz drops a namespace that is unticked, and needs it again once it is ticked.
Colour = tuple[float, float, float, float]

_RED, _ORANGE, _YELLOW = (0.9, 0.15, 0.1, 1.0), (1.0, 0.55, 0.0, 1.0), (1.0, 0.85, 0.1, 1.0)
_GREEN, _BLUE, _PURPLE = (0.1, 0.7, 0.4, 1.0), (0.3, 0.6, 0.95, 1.0), (0.7, 0.45, 0.9, 1.0)
_GREY, _WHITE, _CYAN = (0.6, 0.6, 0.6, 1.0), (1.0, 1.0, 1.0, 1.0), (0.1, 0.8, 0.8, 1.0)
_CHANGES = {'appeared': _GREEN, 'moved': _ORANGE, 'gone': _RED}
_KINDS = {'observation': _BLUE, 'event': _ORANGE, 'action': _GREEN, 'state': _PURPLE}
_ON_THE_ROBOT = ('base_link', 'base_footprint')
_MAX_FRAMES = 4
_MAX_AREAS = 200
_MAX_OBJECTS = 200
_MAX_CHANGES = 50
_MAX_HITS = 20
_MAX_ROUTE_POINTS = 2000
_MAX_LABEL_LENGTH = 60
# RViz takes x for the width of a space, and draws half of it. With 0, a space is over 0.5 m wide.
_TEXT_SCALE = 0.18, 0.0, 0.3
_MIN_RADIUS = 0.1
_OUTLINE_WIDTH = 0.08
_GOAL_LENGTH = 0.6
_ARROW = 0.06, 0.18, 0.2  # The widths of the shaft and the head, and the head's length
# One point that no text and no position can spell: it is not UTF-8, and it is 1e300 m away.
_PLACEHOLDER = b'\xff\xfe\xfd\xfc\xfb\xfa\x39\x7e' * 3
_COUNT = struct.Struct('=I')


class MarkerShape(NamedTuple):
    """One marker as plain data, so that an unchanged one is not sent again.

    `form` is the name of its type, and `points` is rows of three float64.
    """

    group: str
    frame: str
    form: str
    size: tuple[float, float, float]
    colour: Colour
    at: tuple[float, float, float] = (0.0, 0.0, 0.0)
    text: str = ''
    points: bytes = b''


@dataclass
class _Layer:
    publisher: Any
    subscribers: int = 0
    shown: list[MarkerShape] = field(default_factory=list)
    data: bytes = b''
    looked: float = -math.inf
    sent: float = -math.inf

    def show(self, now_shown: list[MarkerShape]) -> None:
        changed = now_shown != self.shown or not self.data
        if changed:
            self.shown, self.data = now_shown, serialised(now_shown)
        if changed or time.monotonic() - self.sent >= _REPEAT:
            self.publisher.publish(self.data)
            self.sent = time.monotonic()


class MarkerPublisher(NodeComponent):
    """A topic for each layer, so that a new answer does not send all the episodes again."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._layers = {
            name: _Layer(node.create_publisher(MarkerArray, f'~/markers/{name}', LATCHED))
            for name in LAYERS
        }

    def tick(self, active: ActiveNode) -> None:
        """Draw the one layer that is most overdue."""
        now, period = time.monotonic(), engine_of(active.memory).config.marker_period
        due = []
        for name, layer in self._layers.items():
            subscribers = layer.publisher.get_subscription_count()
            if subscribers > layer.subscribers:  # A volatile newcomer gets nothing that is latched.
                layer.looked = layer.sent = -math.inf
            layer.subscribers = subscribers
            if not subscribers and layer.shown:  # What stays latched must not go stale.
                layer.show([])
            elif subscribers and now - layer.looked >= period:
                due.append(name)
        if due:
            name = min(due, key=lambda name: self._layers[name].looked)
            self._layers[name].looked = now
            self._layers[name].show(_shapes_of(name, active))

    def stop(self) -> None:
        """Delete all that is shown, since it would go stale."""
        for layer in self._layers.values():
            layer.subscribers = 0
            if layer.shown and self.node.context.ok():
                layer.show([])


def _shapes_of(layer: str, active: ActiveNode) -> list[MarkerShape]:
    reader = engine_of(active.memory).reader
    with reader.snapshot() as snapshot:
        if layer == 'objects':
            return draw_objects(snapshot, reader.records)
        if layer == 'answer':
            return draw_answer(snapshot, active.handlers.last_answer)
        draw = {
            'episodes': draw_episodes,
            'places': draw_places,
            'blocked': draw_blocked,
            'changes': draw_changes,
        }
        return draw[layer](snapshot)


def draw_episodes(snapshot: Snapshot) -> list[MarkerShape]:
    """Return a cube for each of the newest episodes, in one list for each frame and group."""
    frames, limit = _frames_now(snapshot), snapshot.config.marker_episodes
    shown = HAPPENINGS.where(namespaces=snapshot.world(), frames=frames)
    handles = sorted(snapshot.select(shown, 'newest', limit).field('handle'))
    severe = {'outcome': 'failed'}, {'min_importance': INCIDENT_IMPORTANCE}
    groups: list[tuple[str, Colour, float, tuple[dict[str, Any], ...]]] = [
        ('important', _RED, 0.25, severe),
        *((kind, colour, 0.12, ({'kinds': (kind,)},)) for kind, colour in _KINDS.items()),
        ('other', _GREY, 0.12, ({},)),
    ]
    shapes, left = [], np.array(handles, np.intp)
    for group, colour, side, any_of in groups:
        members = [
            handle
            for more in any_of
            for handle in snapshot.select(EVERYTHING.where(handles=left, **more)).field('handle')
        ]
        inside = np.isin(left, members)
        for key, frame in frames.items():
            if rows := snapshot.select(EVERYTHING.where(handles=left[inside], frames=(key,))):
                points = np.array([rows.field(axis) for axis in 'xyz']).T.tobytes()
                shapes.append(
                    MarkerShape(group, frame, 'CUBE_LIST', (side,) * 3, colour, points=points)
                )
        left = left[~inside]
    return shapes


def draw_places(snapshot: Snapshot) -> list[MarkerShape]:
    """Return a disc or an outline, and a name, for each named place."""
    simulated = is_simulated(snapshot.config.ns)
    ours = (p for p in snapshot.places.everywhere() if is_simulated(p.ns) == simulated)
    newest_first = sorted(ours, key=lambda place: -place.stamp)
    areas = ((*place.bounds(), place.name) for place in newest_first)
    return _areas(snapshot, areas, (*_BLUE[:3], 0.25), 0.02)


def draw_blocked(snapshot: Snapshot) -> list[MarkerShape]:
    """Return a cylinder or an outline, and a label, for all that is blocked now."""
    newest_first = sorted(
        snapshot.view(States).obstacles(), key=lambda obstacle: -obstacle.report.stamp
    )
    areas = (
        (*snapshot.places.bounds_of(o.centre, o.extent), f'{o.report.subject}: {o.report.state}')
        for o in newest_first
    )
    return _areas(snapshot, areas, (*_RED[:3], 0.4), 0.5)


def draw_objects(snapshot: Snapshot, stored: RecordReader) -> list[MarkerShape]:
    """Return a sphere of its extent, and a name, for each of the objects that were last seen."""
    shapes, rows = [], objects.named_objects(snapshot, stored, _drawable(snapshot))
    for thing in snapshot.read(islice(rows, _MAX_OBJECTS)):
        is_gone = thing.state == GONE
        name = f'{thing.subject}: gone' if is_gone else thing.subject
        if at := thing.target:
            group, colour = (
                ('gone', (*_GREY[:3], 0.3)) if is_gone else ('present', (*_CYAN[:3], 0.6))
            )
            width = _width(thing.extent or 0.0)
            shapes.append(MarkerShape(group, at.frame, 'SPHERE', (width,) * 3, colour, _xyz(at)))
            shapes.append(_label(at, name, width / 2 + 0.2)._replace(group=f'{group}_labels'))
        elif thing.pose:
            shapes.append(
                _label(thing.pose, f'seen from here: {name}', 0.2)._replace(group='unplaced')
            )
    return shapes


def draw_changes(snapshot: Snapshot) -> list[MarkerShape]:
    """Return a label for each of the newest changes, with an arrow for a move or else a cube."""
    shapes = []
    for change in snapshot.read(objects.changes(snapshot, _drawable(snapshot), _MAX_CHANGES)):
        what = next((label for label in change.labels if label in _CHANGES), None)
        if not (what and (at := change.target)):
            continue
        if before := objects.moved_from(change):
            shapes.append(_arrow(what, before, at, _CHANGES[what]))
        else:
            shapes.append(MarkerShape(what, at.frame, 'CUBE', (0.2,) * 3, _CHANGES[what], _xyz(at)))
        shapes.append(_label(at, f'{change.subject} {what}', -0.3))
    return shapes


def draw_answer(snapshot: Snapshot, last: Answer | None) -> list[MarkerShape]:
    """Return a sphere for each hit, an arrow for a goal and a route's line, unless forgotten."""
    if last is None:
        return []
    shapes, is_current = [], _current_frame_test(snapshot)
    for rank, (hit, episode) in enumerate(((h, h.episode) for h in last.hits[:_MAX_HITS]), 1):
        where = episode.target or episode.pose
        if where and is_current(where) and snapshot.find(episode.id):
            colour, width = _YELLOW if hit.matches else _GREY, 0.6 if rank == 1 else 0.35
            at = where.x, where.y, where.z
            words = dict.fromkeys((episode.subject, episode.state, *episode.labels))
            told = episode.text or ' '.join(words)
            if episode.source == OBJECT_MAP and not episode.target:
                told = f'seen from here: {told}'
            shapes.append(MarkerShape('hits', where.frame, 'SPHERE', (width,) * 3, colour, at))
            shapes.append(_label(where, f'{rank}. {told.strip() or episode.kind}', 0.7))
    if (goal := last.goal) and is_current(goal) and snapshot.find(last.hits[0].episode.id):
        x, y = (
            goal.x + _GOAL_LENGTH * math.cos(goal.yaw),
            goal.y + _GOAL_LENGTH * math.sin(goal.yaw),
        )
        shapes.append(_arrow('goal', goal, Pose(x, y, goal.z, frame=goal.frame), _GREEN))
    if (route := last.route) and len(route.poses) > 1 and snapshot.find(route.action.id):
        poses = route.poses
        if is_current(poses[-1]):
            kept = np.linspace(0, len(poses) - 1, min(len(poses), _MAX_ROUTE_POINTS)).round()
            line = np.array([(p.x, p.y, p.z) for p in (poses[int(at)] for at in kept)]).tobytes()
            size = 0.08, 0.0, 0.0
            shapes.append(
                MarkerShape('route', poses[-1].frame, 'LINE_STRIP', size, _YELLOW, points=line)
            )
    return shapes


def _areas(
    snapshot: Snapshot,
    areas: Iterable[tuple[Anchor, float, str]],
    colour: Colour,
    height: float,
) -> list[MarkerShape]:
    shapes, is_current = [], _current_frame_test(snapshot)
    for near, extent, name in areas:
        centre = near.centre if isinstance(near, Polygon) else near
        if not (isinstance(centre, Pose) and is_current(centre)):
            continue
        z = centre.z + height / 2
        if isinstance(near, Polygon):
            ring = np.array([(x, y, z) for x, y in (*near.corners, near.corners[0])]).tobytes()
            size, opaque = (_OUTLINE_WIDTH, 0.0, 0.0), (*colour[:3], 1.0)
            shape = MarkerShape('areas', centre.frame, 'LINE_STRIP', size, opaque, points=ring)
        else:
            width = _width(extent)
            size, at = (width, width, height), (centre.x, centre.y, z)
            shape = MarkerShape('areas', centre.frame, 'CYLINDER', size, colour, at)
        shapes += [shape, _label(centre, name, height + 0.4)]
        if len(shapes) == 2 * _MAX_AREAS:
            break
    return shapes


def _width(radius: float) -> float:
    return 2 * min(max(radius, _MIN_RADIUS), 1e6)  # Viewers draw in float32.


def _xyz(pose: Pose) -> tuple[float, float, float]:
    return pose.x, pose.y, pose.z


def _arrow(group: str, tail: Pose, head: Pose, colour: Colour) -> MarkerShape:
    points = np.array([_xyz(tail), _xyz(head)]).tobytes()
    return MarkerShape(group, head.frame, 'ARROW', _ARROW, colour, points=points)


def _label(where: Pose, text: str, above: float) -> MarkerShape:
    line = ' '.join(''.join(c if c.isprintable() else ' ' for c in text[:256]).split()) or '?'
    if len(line) > _MAX_LABEL_LENGTH:
        line = line[: _MAX_LABEL_LENGTH - 3] + '...'
    at = where.x, where.y, where.z + above
    return MarkerShape('labels', where.frame, 'TEXT_VIEW_FACING', _TEXT_SCALE, _WHITE, at, line)


def _frames_now(snapshot: Snapshot) -> dict[str, str]:
    """Return the frames to draw in, by their `frame_key`.

    tf has no notion of a map id, so another map's or run's positions would look right and be wrong.
    """
    config = snapshot.config
    counts = Counter(snapshot.count_by('frame', Filters(has=('position',), tracked=True)))
    commonest = (key.partition('\0')[0] for key, _ in counts.most_common())
    moving = (*_ON_THE_ROBOT, config.base_frame.rpartition('/')[2])
    names = dict.fromkeys([config.map_frame, *commonest])
    fixed = [name for name in names if name.rpartition('/')[2] not in moving][:_MAX_FRAMES]
    keys = {frame_key(snapshot.on_current_map(Pose(0, 0, frame=name))): name for name in fixed}
    return {key: keys[key] for key in counts if key in keys}


def _drawable(snapshot: Snapshot) -> Filters:
    return EVERYTHING.where(namespaces=snapshot.world(), frames=_frames_now(snapshot))


def _current_frame_test(snapshot: Snapshot) -> Callable[[Pose], bool]:
    frames = _frames_now(snapshot)
    return lambda pose: frame_key(pose) in frames


def serialised(shapes: Sequence[MarkerShape]) -> bytes:
    """Return a serialised MarkerArray, which first deletes all earlier markers.

    A Python object for each of 10,000 points would hold up the executor, so lists are serialised
    with one point and then given theirs. In CDR a list's count lies just before its points here,
    and each point is a multiple of 8 bytes, so what follows stays aligned.
    """
    ids: Counter[str] = Counter()
    markers = [Marker(action=Marker.DELETEALL)]  # RViz refuses another with the same ns and id.
    for shape in shapes:
        markers.append(_marker(shape, ids[shape.group]))
        ids[shape.group] += 1
    if shapes:
        markers[0].header.frame_id = shapes[0].frame
    pieces = serialize_message(MarkerArray(markers=markers)).split(_COUNT.pack(1) + _PLACEHOLDER)
    lists = [shape.points for shape in shapes if shape.points]
    whole = [pieces[0]]
    for points, rest in zip(lists, pieces[1:], strict=True):
        whole += (_COUNT.pack(len(points) // len(_PLACEHOLDER)), points, rest)
    return b''.join(whole)


def _marker(shape: MarkerShape, number: int) -> Marker:
    """Lock it to its frame and leave the stamp 0, so that viewers use the latest transform."""
    form = getattr(Marker, shape.form)
    marker = Marker(ns=shape.group, id=number, type=form, text=shape.text, frame_locked=True)
    marker.header.frame_id = shape.frame
    position, scale, colour = marker.pose.position, marker.scale, marker.color
    position.x, position.y, position.z = shape.at
    scale.x, scale.y, scale.z = shape.size
    colour.r, colour.g, colour.b, colour.a = shape.colour
    if shape.points:
        x, y, z = struct.unpack('=3d', _PLACEHOLDER)
        marker.points = [Point(x=x, y=y, z=z)]
    return marker
