"""What the live page asks for beyond its window, and the changes that it makes."""

from collections.abc import Iterable, Mapping
from typing import Any

from memory_node import places, validation
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT, Episode
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.polygon import Polygon, with_disc
from memory_node.query import Filters
from memory_node.reader import Snapshot, require
from memory_node.report import maps, objects
from memory_node.report.media import media_links, traces
from memory_node.report.rows import add_strengths, is_tracked, name_robots, row_of
from memory_node.results import Answer
from memory_node.text import wording
from memory_node.text.terms import name_key

_NEIGHBOURS = 8
_MAX_LINKED = 200
_SAME_SPOT = 1.0  # Metres
_SAME_VISIT = 5.0  # Seconds. A glimpse at the edge of the image may not have joined its object.
_LATER = 0.001


def revision(memory: Memory) -> str:
    """Return a text that changes when the memory does, or the robot's track."""
    return engine_of(memory).reader.version()


def episodes(memory: Memory, ids: Iterable[str]) -> dict[str, Any]:
    """Return those of some episodes that exist."""
    with engine_of(memory).reader.snapshot() as snapshot:
        rows = [row for row in map(snapshot.find, ids) if row]
        return _reply(snapshot, snapshot.read(rows), maps.MapSet())


def detail(memory: Memory, id: str) -> dict[str, Any]:
    """Return an episode with its sensors' traces, and those that are linked or near it in time."""
    with engine_of(memory).reader.snapshot() as snapshot:
        row, episode = require(snapshot, id), snapshot.get(id)
        others = [*snapshot.linked(row)[:_MAX_LINKED]]
        others += filter(None, (snapshot.find(link.id) for link in episode.links[:_MAX_LINKED]))
        others += snapshot.select(Filters(links_to=id, tracked=True), 'newest', _MAX_LINKED)
        if not is_tracked(episode):
            told = Filters(namespaces=row.ns, not_kinds=places.KIND, has=('text',))
            told.robots = (row.robot,)
            meanwhile = told.where(
                since=row.stamp, until=row.last_seen if row.outcome else row.stamp
            )
            others += snapshot.select(meanwhile.where(has=('action',)), 'newest', _NEIGHBOURS)
            for around in (meanwhile, told.where(until=row.stamp)):
                others += snapshot.select(around, 'newest', _NEIGHBOURS)
            for side in snapshot.neighbours(row, told, _NEIGHBOURS):
                others += side
        rest = {one.handle: one for one in others if one.handle != row.handle}
        reply = _reply(snapshot, [episode, *snapshot.read(rest.values())], maps.MapSet())
        add_strengths(
            snapshot, reply['episodes'][:1], snapshot.select(Filters(handles=[row.handle]))
        )
        if found := traces(snapshot, episode):
            reply['episodes'][0]['traces'] = found
        return reply


def answer(memory: Memory, given: Answer, question: str, here: Pose | Geo | None) -> dict[str, Any]:
    """Return an answer, with its evidence and what to draw on the map."""
    map_set, evidence = maps.MapSet(), [hit.episode for hit in given.hits]
    goal = given.goal and {'at': map_set.point(given.goal), 'yaw': given.goal.yaw}
    route = [map_set.point(pose) for pose in given.route.poses] if given.route else []
    hits = [
        {'id': hit.episode.id, 'matches': hit.matches, 'superseded': hit.superseded}
        for hit in given.hits
    ]
    with engine_of(memory).reader.snapshot() as snapshot:
        is_seen = hits and hits[0]['matches'] and not is_tracked(evidence[0])
        thing = _thing_in(snapshot, evidence[0], question) if is_seen else None
        reply = _reply(snapshot, [*evidence, *filter(None, [thing])], map_set)
        reply |= {'thing': thing and thing.id, 'now': snapshot.now}
    told = ('verdict', 'summary', 'understood', 'count', 'complete', 'skipped')
    reply |= {name: getattr(given, name) for name in told}
    return reply | {
        'hits': hits,
        'goal': goal,
        'route': route,
        'here': here and wording.position(here),
    }


def _thing_in(snapshot: Snapshot, seen: Episode, question: str) -> Episode | None:
    """Return the object that a question names, if an episode is its best frame or saw it."""
    things = Filters(kinds=OBJECT, has=('tracked',), namespaces=seen.ns)
    rows = [*snapshot.select(things.where(links_to=seen.id), 'newest', _NEIGHBOURS)]
    if seen.target:
        then = things.where(since=seen.stamp - _SAME_VISIT, until=seen.last_seen + _SAME_VISIT)
        rows += snapshot.select(
            then.where(near=seen.target, radius=_SAME_SPOT), 'newest', _NEIGHBOURS
        )
    asked = set(name_key(question).split())
    named = snapshot.read(row for row in rows if row.subject and set(row.subject.split()) <= asked)
    shown = (one for one in named if seen.target or objects.best_frame(one) == seen.id)
    return next((one for one in shown if objects.box_of(one)), None)


def _reply(snapshot: Snapshot, some: list[Episode], map_set: maps.MapSet) -> dict[str, Any]:
    rows = [row_of(episode, map_set) | media_links(episode) for episode in some]
    name_robots(snapshot, rows)
    maps.add_grids(map_set, snapshot)
    return {'episodes': rows, 'maps': map_set.maps}


def place_fields(memory: Memory, drawn: Mapping[str, Any]) -> tuple[dict[str, Any], float | None]:
    """Return the arguments of `remember` for an outline, and the stamp of a place that it replaces.

    Without a `frame`, its corners are latitudes and longitudes.
    """
    name = validation.word('name', drawn.get('name')).strip()
    if not places.name_of(name):
        raise InvalidInputError('the name needs a word to ask for the place by')
    like: Pose | Geo = Geo(0, 0)
    if drawn.get('frame') is not None:
        like = Pose(0, 0, frame=drawn['frame'], map_id=drawn.get('map_id', ''))
    polygon = Polygon.of(drawn.get('corners'), like)
    with engine_of(memory).reader.snapshot() as snapshot:
        ns = validation.word('ns', drawn.get('ns', '')) or snapshot.config.ns or DEFAULT_NAMESPACE
        old = snapshot.places.named(name, (ns,))
    fields = {'kind': places.KIND, 'subject': name, 'ns': ns, 'source': 'memctl serve'}
    centre = {'target': like} if isinstance(like, Pose) else {}
    fields |= with_disc({**centre, 'attributes': polygon.attributes()})
    return fields, old.stamp if old and old.ns == ns else None


def store_place(writer: Any, fields: Mapping[str, Any], replaces: float | None) -> str:
    """Store a place through a `Memory`, or through a node's client."""
    id: str = writer.remember(**fields)
    # The newest counts, and the clock of a bag or a simulator may be behind the old one's.
    if replaces is not None and writer.get(id).stamp <= replaces:
        writer.amend(id, stamp=replaces + _LATER, last_seen=replaces + _LATER)
    return id
