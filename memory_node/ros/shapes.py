"""What the markers show, as plain data: equal shapes need not be sent again."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.geometry import Pose
from memory_node.index import worlds
from memory_node.index.columns import frame_key
from memory_node.knowledge import obstacles
from memory_node.knowledge.ground import Ground
from memory_node.results import Answer
from memory_node.storage.runs import Id

Colour = tuple[float, float, float, float]
Locate = Callable[[Pose], Pose]  # Gives a pose the current map id, or odometry run, of its frame

_RED, _ORANGE, _YELLOW = (0.9, 0.15, 0.1, 1.0), (1.0, 0.55, 0.0, 1.0), (1.0, 0.85, 0.1, 1.0)
_GREEN, _BLUE, _PURPLE = (0.1, 0.7, 0.4, 1.0), (0.3, 0.6, 0.95, 1.0), (0.7, 0.45, 0.9, 1.0)
_GREY, _WHITE = (0.6, 0.6, 0.6, 1.0), (1.0, 1.0, 1.0, 1.0)
_KINDS = {'observation': _BLUE, 'event': _ORANGE, 'action': _GREEN, 'state': _PURPLE}
_ON_THE_ROBOT = ('base_link', 'base_footprint')
_MOST_FRAMES = 4
_MOST_AREAS = 200
_MOST_HITS = 20
_MOST_ROUTE_POINTS = 2000
_LONGEST_LABEL = 60
_LEAST_RADIUS = 0.1


class Shape(NamedTuple):
    """One marker. `form` is the name of its type, and `points` is rows of three float64."""

    group: str
    frame: str
    form: str
    size: tuple[float, float, float]
    colour: Colour
    at: tuple[float, float, float] = (0.0, 0.0, 0.0)
    text: str = ''
    points: bytes = b''


def episodes(ground: Ground, locate: Locate) -> list[Shape]:
    """Return a cube for each of the newest episodes, in one list for each frame and group."""
    columns = ground.views.columns
    frames = _frames_now(ground, locate)
    shown = columns['alive'] & (columns['kind'] != columns.code('place'))
    if world := worlds.of(columns, ground.config.ns):
        shown &= np.isin(columns['ns'], list(map(columns.code, world)))
    slots = np.flatnonzero(shown & np.isin(columns['frame'], list(frames)))
    excess = len(slots) - ground.config.marker_episodes
    if excess > 0:
        newest = np.argpartition(columns['last_seen'].take(slots), excess - 1)[excess:]
        slots = np.sort(slots[newest])
    kinds, codes = columns['kind'].take(slots), columns['frame'].take(slots)
    points = np.stack([columns[axis].take(slots) for axis in 'xyz'], axis=1)
    alarming = columns['outcome'].take(slots) == columns.code('failed')
    alarming |= columns['importance'].take(slots) >= np.float32(INCIDENT_IMPORTANCE)
    groups = [
        ('important', _RED, 0.25, alarming),
        *((kind, colour, 0.12, kinds == columns.code(kind)) for kind, colour in _KINDS.items()),
        ('other', _GREY, 0.12, np.ones(len(slots), np.bool_)),
    ]
    shapes, left = [], np.ones(len(slots), np.bool_)
    for group, colour, side, members in groups:
        for code, frame in frames.items():
            if some := points[members & left & (codes == code)].tobytes():
                shapes.append(Shape(group, frame, 'CUBE_LIST', (side,) * 3, colour, points=some))
        left &= ~members
    return shapes


def places(ground: Ground, locate: Locate) -> list[Shape]:
    """Return a disc and a name for each named place."""
    simulated = worlds.is_simulated(ground.config.ns)
    ours = (p for p in ground.views.places.everywhere() if worlds.is_simulated(p.ns) == simulated)
    newest_first = sorted(ours, key=lambda place: -place.stamp)
    areas = ((p.centre, p.extent, p.name) for p in newest_first if isinstance(p.centre, Pose))
    return _areas(ground, locate, areas, (*_BLUE[:3], 0.25), 0.02)


def blocked(ground: Ground, locate: Locate) -> list[Shape]:
    """Return a drum and a caption for all that is blocked now."""
    newest_first = sorted(obstacles.now(ground), key=lambda obstacle: -obstacle.report.stamp)
    areas = ((o.centre, o.extent, f'{o.report.subject}: {o.report.state}') for o in newest_first)
    return _areas(ground, locate, areas, (*_RED[:3], 0.4), 0.5)


def answer(ground: Ground, locate: Locate, last: Answer | None) -> list[Shape]:
    """Return a numbered ball for each hit, and a line for a route, unless they are forgotten."""
    if last is None:
        return []
    shapes, is_current = [], _test_of_frames(ground, locate)
    for rank, (hit, episode) in enumerate(((h, h.episode) for h in last.hits[:_MOST_HITS]), 1):
        where = episode.target or episode.pose
        if where and is_current(where) and _is_stored(ground, episode.id):
            colour, width = _YELLOW if hit.matches else _GREY, 0.6 if rank == 1 else 0.35
            at = where.x, where.y, where.z
            told = episode.text or ' '.join((episode.subject, episode.state, *episode.labels))
            shapes.append(Shape('hits', where.frame, 'SPHERE', (width,) * 3, colour, at))
            shapes.append(_label(where, f'{rank}. {told.strip() or episode.kind}', 0.7))
    if (route := last.route) and len(route.poses) > 1 and _is_stored(ground, route.action.id):
        poses = route.poses
        if is_current(poses[-1]):
            kept = np.linspace(0, len(poses) - 1, min(len(poses), _MOST_ROUTE_POINTS)).round()
            line = np.array([(p.x, p.y, p.z) for p in (poses[int(at)] for at in kept)]).tobytes()
            size = 0.08, 0.0, 0.0
            shapes.append(Shape('route', poses[-1].frame, 'LINE_STRIP', size, _YELLOW, points=line))
    return shapes


def _areas(
    ground: Ground,
    locate: Locate,
    areas: Iterable[tuple[Pose, float, str]],
    colour: Colour,
    height: float,
) -> list[Shape]:
    shapes, is_current = [], _test_of_frames(ground, locate)
    for centre, extent, name in [area for area in areas if is_current(area[0])][:_MOST_AREAS]:
        width = 2 * min(max(extent, _LEAST_RADIUS), 1e6)  # Viewers draw in float32.
        at = centre.x, centre.y, centre.z + height / 2
        shapes.append(Shape('areas', centre.frame, 'CYLINDER', (width, width, height), colour, at))
        shapes.append(_label(centre, name, height + 0.4))
    return shapes


def _label(where: Pose, text: str, above: float) -> Shape:
    line = ' '.join(''.join(c if c.isprintable() else ' ' for c in text[:256]).split()) or '?'
    if len(line) > _LONGEST_LABEL:
        line = line[: _LONGEST_LABEL - 3] + '...'
    at = where.x, where.y, where.z + above
    return Shape('labels', where.frame, 'TEXT_VIEW_FACING', (0.0, 0.0, 0.3), _WHITE, at, line)


def _frames_now(ground: Ground, locate: Locate) -> dict[int, str]:
    """Return the frames to draw in, by their code in the `frame` column.

    tf has no notion of a map id, so another map's or run's positions would look right and be wrong.
    """
    columns, config = ground.views.columns, ground.config
    counts = np.bincount(columns['frame'][columns['alive']], minlength=1)
    counts[0] = 0
    used = np.flatnonzero(counts)
    commonest = used[np.argsort(-counts[used], kind='stable')].tolist()
    names = dict.fromkeys(
        [config.map_frame, *(columns.name(code).partition('\0')[0] for code in commonest)]
    )
    moving = (*_ON_THE_ROBOT, config.base_frame.rpartition('/')[2])
    fixed = [name for name in names if name.rpartition('/')[2] not in moving][:_MOST_FRAMES]
    codes = {columns.code(frame_key(locate(Pose(0, 0, frame=name)))): name for name in fixed}
    return {code: codes[code] for code in sorted(codes) if code > 0}


def _test_of_frames(ground: Ground, locate: Locate) -> Callable[[Pose], bool]:
    frames = _frames_now(ground, locate)
    return lambda pose: ground.views.columns.code(frame_key(pose)) in frames


def _is_stored(ground: Ground, episode_id: str) -> bool:
    identity = Id.parse(episode_id)
    return bool(identity and ground.views.columns.find('number', identity.number) is not None)
