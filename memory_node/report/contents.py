"""Selects what a report shows, and gathers it as plain data."""

from dataclasses import asdict
from itertools import islice
from typing import Any

from memory_node import places
from memory_node.derived.procedures.offering import Procedures
from memory_node.derived.states import States
from memory_node.engine import RecordReader
from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, Episode
from memory_node.memory import Memory, engine_of
from memory_node.query import Filters
from memory_node.reader import Rows, Snapshot, newest_of
from memory_node.report import maps, objects
from memory_node.report.media import Media, is_incident
from memory_node.text import wording
from memory_node.text.terms import name_key

MAX_EPISODES = 50_000
MAX_OBJECTS = 5000  # And as many changes
_COPIED_FIELDS = (
    *('text', 'reasoning', 'rejected', 'subject', 'state', 'outcome', 'labels', 'source'),
    *('links', 'pinned', 'valence', 'extent'),
)


def gather(memory: Memory, filters: Filters) -> dict[str, Any]:
    """Read a snapshot of a memory. `filters` may give namespaces and a time range."""
    engine = engine_of(memory)
    figures = engine.stats()
    with engine.reader.snapshot() as snapshot:
        things, changes, tracked_left_out = _select_tracked(
            snapshot, engine.reader.records, filters
        )
        frames = [*filter(None, map(objects.best_frame, things))]
        shown, left_out = _select(snapshot, filters, frames)
        strengths = dict(zip((row.id for row in shown), snapshot.strengths(shown), strict=True))
        episodes = snapshot.read(shown)
        map_set = maps.MapSet()
        media = Media(snapshot, episodes, frames)
        rows = [
            _row(episode)
            | {'strength': round(strengths[episode.id], 2), 'at': map_set.points_of(episode)}
            | media.of(episode.id)
            for episode in episodes
        ]
        tracked = [[_tracked_row(one, map_set) for one in some] for some in (things, changes)]
        maps.draw(map_set, snapshot, episodes, filters)
        namespaces = tuple(filters.namespaces or ())
        return {
            'store': engine.path.name,
            'now': snapshot.now,
            'simulated': figures['simulated'],
            'evicted': figures['evicted'],
            'damaged': figures['damaged'],
            # `memctl report --json` prints these keys.
            'left_out': {
                'episodes': left_out,
                'pictures': media.left_out,
                'objects': tracked_left_out,
            },
            'scope': {'namespaces': namespaces, 'since': filters.since, 'until': filters.until},
            'episodes': rows,
            'objects': tracked[0],
            'changes': tracked[1],
            'maps': map_set.maps,
            'states': _states(snapshot, episodes),
            'procedures': [
                asdict(procedure)
                for procedure in snapshot.view(Procedures).offered('', '', namespaces)
            ],
        }


def _select_tracked(
    snapshot: Snapshot, stored: RecordReader, filters: Filters
) -> tuple[list[Episode], list[Episode], int]:
    """Return the objects and the changes to show, newest first, and how many were left out.

    A change brings its object, whenever that was last seen.
    """
    every_change = objects.changes(snapshot, filters)
    changes = snapshot.read(every_change[:MAX_OBJECTS])
    linked = (snapshot.find(link.id) for change in changes for link in change.links)
    changed = Filters(namespaces=filters.namespaces, handles=[row.handle for row in linked if row])
    named = {
        row.handle: row
        for some in (changed, filters)
        for row in objects.named_objects(snapshot, stored, some)
    }
    things = snapshot.read(islice(named.values(), MAX_OBJECTS))
    things.sort(key=lambda thing: -thing.last_seen)
    return things, changes, sum(max(len(one) - MAX_OBJECTS, 0) for one in (named, every_change))


def _select(snapshot: Snapshot, filters: Filters, frames: list[str]) -> tuple[Rows, int]:
    """Return the rows to show, oldest first, and how many were left out by the limit.

    Places, current states, conclusions, their evidence and the objects' `frames` have priority,
    whatever their time. Then come incidents, and then the newest of the rest.
    """
    allowed = Filters(namespaces=filters.namespaces)
    conclusions = snapshot.select(allowed.where(kinds=CONCLUSIONS))
    evidence = [handle for row in conclusions for handle in snapshot.linked(row).field('handle')]
    evidence += [row.handle for row in map(snapshot.find, frames) if row]
    standing = (
        {'kinds': (*CONCLUSIONS, places.KIND)},
        {'has': ('current',)},
        {'handles': evidence},
    )
    severe = ({'outcome': 'failed'}, {'min_importance': INCIDENT_IMPORTANCE})
    wanted: dict[int, None] = {}
    for base, any_of in ((allowed, standing), (filters, severe), (filters, ({},))):
        tier = newest_of(snapshot, (base.where(**more) for more in any_of))
        wanted |= dict.fromkeys(tier.field('handle'))
    kept = snapshot.select(allowed.where(handles=list(wanted)[:MAX_EPISODES]))
    by_time = [row.handle for row in sorted(kept, key=lambda row: (row.stamp, row.seq))]
    return snapshot.select(allowed.where(handles=by_time)), len(wanted) - len(kept)


def _row(episode: Episode) -> dict[str, Any]:
    """Return an episode's fields. Most are empty, and those are omitted to keep the file small."""
    positions = {'Robot at': episode.pose, 'Thing at': episode.target, 'GPS': episode.geo}
    optional = {
        **{name: getattr(episode, name) for name in _COPIED_FIELDS},
        'attributes': list(episode.attributes.items()),
        'attachments': list(episode.attachments),
        'where': [(name, wording.position(at)) for name, at in positions.items() if at],
        'incident': is_incident(episode),
        'seen_count': episode.seen_count if episode.seen_count > 1 else None,
    }
    row = {
        name: getattr(episode, name)
        for name in ('id', 'stamp', 'kind', 'ns', 'importance', 'confidence')
    }
    if episode.last_seen > episode.stamp:
        row['last_seen'] = episode.last_seen
    if episode.valid_for is not None:
        row['valid_for'] = episode.valid_for
    return row | {name: value for name, value in optional.items() if value}


def _tracked_row(episode: Episode, map_set: maps.MapSet) -> dict[str, Any]:
    """Only a `target` is on the map, since a pose is where the robot stood."""
    at, viewpoint, before = episode.target, episode.pose or episode.geo, objects.moved_from(episode)
    positions = {'At': at, 'Moved from': before, 'Seen from': viewpoint}
    return _row(episode) | {
        'tracked': True,
        'incident': False,
        'where': [(name, wording.position(one)) for name, one in positions.items() if one],
        'at': [map_set.point(at)] if at else [],
        'from': before and map_set.point(before)[1:],
        'frame': objects.best_frame(episode),
        'box': objects.box_of(episode),
    }


def _states(snapshot: Snapshot, episodes: list[Episode]) -> list[dict[str, Any]]:
    subjects = {(e.ns, name_key(e.subject)): e.subject for e in episodes if e.state and e.subject}
    blocking = {value.strip().casefold() for value in snapshot.config.blocking_states}
    rows = []
    for (ns, _), subject in sorted(subjects.items()):
        state = snapshot.view(States).state(subject, None, (ns,))
        if state.history:  # Another process may just have forgotten it.
            rows.append(
                {
                    'subject': state.subject,
                    'value': state.value,
                    'known': state.known,
                    'blocking': state.known and state.value.strip().casefold() in blocking,
                    'since': state.since,
                    'previous': state.previous,
                    'history': [episode.id for episode in state.history],
                }
            )
    return rows
