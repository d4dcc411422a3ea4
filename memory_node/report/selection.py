"""Which episodes a report holds."""

import numpy as np

from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, Episode
from memory_node.index import filtering
from memory_node.knowledge import states
from memory_node.knowledge.ground import Ground
from memory_node.places import KIND as PLACE
from memory_node.query import Filters

MAX_EPISODES = 50_000
_STANDING = (*CONCLUSIONS, PLACE)


def is_incident(episode: Episode) -> bool:
    """Tell whether an episode is a failure, or something severe that happened."""
    severe = episode.importance >= INCIDENT_IMPORTANCE and episode.kind not in _STANDING
    return severe or episode.outcome == 'failed'


def choose(ground: Ground, filters: Filters) -> tuple[dict[int, Episode], int]:
    """Return the episodes by slot, oldest first, and how many more there was no room for.

    What still stands comes first, whatever its time: places, current states, conclusions, and
    the evidence for those. Then come incidents, and then the newest of the rest.
    """
    views, columns = ground.views, ground.views.columns
    allowed = filtering.select(views, Filters(namespaces=filters.namespaces))
    rank = np.zeros(columns.slots, np.int8)
    timely = filtering.select(views, filters)
    severe = columns['importance'][timely] >= np.float32(INCIDENT_IMPORTANCE)
    rank[timely] = 1 + (severe | (columns['outcome'][timely] == columns.code('failed')))
    kinds = columns['kind'][allowed]
    for slot in allowed[np.isin(kinds, [columns.code(kind) for kind in CONCLUSIONS])].tolist():
        rank[[slot, *views.linked(slot)]] = 3
    rank[allowed[kinds == columns.code(PLACE)]] = 3
    rank[states.current(ground) == np.arange(columns.slots)] = 3
    wanted = allowed[rank[allowed] > 0]
    kept = wanted[np.lexsort((columns['last_seen'][wanted], rank[wanted]))][-MAX_EPISODES:]
    kept = kept[np.lexsort((columns['seq'][kept], columns['stamp'][kept]))]
    episodes = {slot: episode for slot in kept.tolist() if (episode := ground.read(slot))}
    return episodes, len(wanted) - len(kept)
