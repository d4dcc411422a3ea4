"""Selects what a report shows, and gathers it as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from memory_node import places
from memory_node.engine import stats
from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, Episode
from memory_node.index import filtering
from memory_node.knowledge import procedures, states, strength
from memory_node.knowledge.ground import Ground
from memory_node.memory import Memory, engine_of
from memory_node.query import Filters
from memory_node.report import maps
from memory_node.report.media import Media, is_incident
from memory_node.text import wording
from memory_node.text.terms import name_key

MAX_EPISODES = 50_000
_COPIED_FIELDS = (
    *('text', 'reasoning', 'rejected', 'subject', 'state', 'outcome', 'labels', 'source'),
    *('links', 'pinned', 'valence', 'extent'),
)


def gather(memory: Memory, filters: Filters) -> dict[str, Any]:
    """Read a snapshot of a memory. `filters` may give namespaces and a time range."""
    engine = engine_of(memory)
    figures = stats.gather(engine)
    archive = engine.archive()
    with engine.ground(archive) as ground:
        episodes, left_out = _select(ground, filters)
        strengths = strength.of(ground, np.array(list(episodes), np.intp)).tolist()
        map_set = maps.MapSet()
        media = Media(archive, episodes)
        rows = [
            _row(episode)
            | {'strength': round(held, 2), 'at': map_set.points_of(episode)}
            | media.of(slot)
            for (slot, episode), held in zip(episodes.items(), strengths, strict=True)
        ]
        maps.draw(map_set, ground, episodes, filters)
        namespaces = tuple(filters.namespaces or ())
        return {
            'store': engine.store.path.name,
            'now': ground.now,
            'simulated': figures['simulated'],
            'evicted': figures['evicted'],
            'damaged': figures['damaged'],
            # `memctl report --json` prints these keys.
            'left_out': {'episodes': left_out, 'pictures': media.left_out},
            'scope': {'namespaces': namespaces, 'since': filters.since, 'until': filters.until},
            'episodes': rows,
            'maps': map_set.maps,
            'states': _states(ground, list(episodes.values())),
            'procedures': [
                asdict(procedure) for procedure in procedures.offered(ground, '', '', namespaces)
            ],
        }


def _select(ground: Ground, filters: Filters) -> tuple[dict[int, Episode], int]:
    """Return the episodes by slot, oldest first, and how many were left out by the limit.

    Places, current states, conclusions and their evidence have priority, whatever their time.
    Then come incidents, and then the newest of the rest.
    """
    views, columns = ground.views, ground.views.columns
    allowed = filtering.select(views, Filters(namespaces=filters.namespaces))
    rank = np.zeros(columns.slots, np.int8)
    in_range = filtering.select(views, filters)
    severe = columns['importance'][in_range] >= np.float32(INCIDENT_IMPORTANCE)
    rank[in_range] = 1 + (severe | (columns['outcome'][in_range] == columns.code('failed')))
    kinds = columns['kind'][allowed]
    for slot in allowed[np.isin(kinds, [columns.code(kind) for kind in CONCLUSIONS])].tolist():
        rank[[slot, *views.linked(slot)]] = 3
    rank[allowed[kinds == columns.code(places.KIND)]] = 3
    rank[states.current(ground) == np.arange(columns.slots)] = 3
    wanted = allowed[rank[allowed] > 0]
    kept = wanted[np.lexsort((columns['last_seen'][wanted], rank[wanted]))][-MAX_EPISODES:]
    kept = kept[np.lexsort((columns['seq'][kept], columns['stamp'][kept]))]
    episodes = {slot: episode for slot in kept.tolist() if (episode := ground.read(slot))}
    return episodes, len(wanted) - len(kept)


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


def _states(ground: Ground, episodes: list[Episode]) -> list[dict[str, Any]]:
    subjects = {(e.ns, name_key(e.subject)): e.subject for e in episodes if e.state and e.subject}
    blocking = {value.strip().casefold() for value in ground.config.blocking_states}
    rows = []
    for (ns, _), subject in sorted(subjects.items()):
        state = states.state(ground, subject, None, (ns,))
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
