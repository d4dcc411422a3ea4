"""What a report shows, as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from memory_node.engine import stats
from memory_node.episode import Episode
from memory_node.knowledge import procedures, states, strength
from memory_node.knowledge.ground import Ground
from memory_node.memory import Memory, engine_of
from memory_node.query import Filters
from memory_node.report import maps, selection
from memory_node.report.media import Media
from memory_node.text import wording
from memory_node.text.terms import name_key

_AS_THEY_ARE = (
    *('text', 'reasoning', 'rejected', 'subject', 'state', 'outcome', 'labels', 'source'),
    *('links', 'pinned', 'valence', 'extent'),
)


def gather(memory: Memory, filters: Filters) -> dict[str, Any]:
    """Read a memory as it is at one moment. `filters` may name namespaces and a span of time."""
    core = engine_of(memory)
    figures = stats.gather(core)
    archive = core.archive()
    with core.ground(archive) as ground:
        episodes, left_out = selection.choose(ground, filters)
        strengths = strength.of(ground, np.array(list(episodes), np.intp)).tolist()
        atlas = maps.Atlas()
        media = Media(archive, episodes)
        rows = [
            _row(episode)
            | {'strength': round(held, 2), 'at': atlas.spots(episode)}
            | media.of(slot)
            for (slot, episode), held in zip(episodes.items(), strengths, strict=True)
        ]
        maps.draw(atlas, ground, episodes, filters)
        namespaces = tuple(filters.namespaces or ())
        return {
            'store': core.store.path.name,
            'now': ground.now,
            'simulated': figures['simulated'],
            'evicted': figures['evicted'],
            'damaged': figures['damaged'],
            'left_out': {'episodes': left_out, 'pictures': media.left_out},
            'scope': {'namespaces': namespaces, 'since': filters.since, 'until': filters.until},
            'episodes': rows,
            'maps': atlas.maps,
            'states': _states(ground, list(episodes.values())),
            'procedures': [
                asdict(procedure) for procedure in procedures.offered(ground, '', '', namespaces)
            ],
        }


def _row(episode: Episode) -> dict[str, Any]:
    """Leave out what is empty: most fields of most episodes are."""
    positions = {'Robot at': episode.pose, 'Thing at': episode.target, 'GPS': episode.geo}
    optional = {
        **{name: getattr(episode, name) for name in _AS_THEY_ARE},
        'attributes': list(episode.attributes.items()),
        'attachments': list(episode.attachments),
        'where': [(name, wording.position(at)) for name, at in positions.items() if at],
        'incident': selection.is_incident(episode),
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
    barring = {value.strip().casefold() for value in ground.config.blocking_states}
    rows = []
    for (ns, _), subject in sorted(subjects.items()):
        state = states.state(ground, subject, None, (ns,))
        if state.history:  # A writer elsewhere may just have forgotten it.
            rows.append(
                {
                    'subject': state.subject,
                    'value': state.value,
                    'known': state.known,
                    'blocking': state.known and state.value.strip().casefold() in barring,
                    'since': state.since,
                    'previous': state.previous,
                    'history': [episode.id for episode in state.history],
                }
            )
    return rows
