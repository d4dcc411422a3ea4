"""How attempts like the present one ended: the same goal, from about here, in a like scene."""

import numpy as np

from memory_node.index import filtering
from memory_node.index.arrays import Scores, Slots
from memory_node.knowledge import lessons, trust
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters
from memory_node.recall.evidence import cosines
from memory_node.recall.probes import Probe
from memory_node.recall.search import Search
from memory_node.results import Answer, Hit
from memory_node.text import wording

_BEFORE = 5.0  # An attempt without a picture of its own has the frames from this long before it.


def similar(search: Search) -> Answer:
    """Answer with the ended actions that fit a search's text, filters and picture."""
    ground, query = search.ground, search.query
    slots, parts, matches = _of_goal(search)
    if query.filters.near is not None:
        metres = filtering.distances(ground.views.columns, slots, query.filters.near)
        parts['place'] = 1 / (1 + metres / max(query.filters.radius or 0, 1e-6))
    for probe in search.probes.alike.get('visual', []):
        likeness = _scene_likeness(ground, slots, probe)
        matches &= ~(likeness < probe.threshold)  # An attempt with no picture is not ruled out.
        parts['visual'] = np.where(np.isnan(likeness), probe.threshold, likeness)
    total = sum(parts.values(), np.zeros(len(slots)))
    last_seen = ground.views.columns['last_seen'].take(slots)
    hits = []
    for at in np.lexsort((last_seen, total, matches))[::-1][: query.k]:
        if episode := ground.read(int(slots[at])):
            shares = {name: float(part[at]) / len(parts) for name, part in parts.items()}
            (judged,) = trust.of(ground, {int(slots[at]): episode})
            hits.append(
                Hit(episode, sum(shares.values()), bool(matches[at]), shares, **judged._asdict())
            )
    outcomes, count = lessons.counted(ground, slots[matches]), int(matches.sum())
    skipped = tuple(search.probes.skipped)
    found = 'found' if count else 'uncertain' if skipped else 'none'
    summary = (
        f'Of {count} like attempts, {wording.ended(outcomes)}.'
        if count
        else 'No attempt was like this one.'
    )
    complete = ground.evicted_until is None
    return Answer(found, hits, count, summary, complete, skipped, outcomes=outcomes)


def _of_goal(search: Search) -> tuple[Slots, dict[str, Scores], np.ndarray]:
    """Return the actions of the goal as a subject; failing that, those with its words."""
    ground, query = search.ground, search.query
    if not query.text or len(lessons.actions(ground, query.text, Filters(happenings=True))):
        slots = lessons.actions(ground, query.text, query.filters)
        parts = {'words': np.ones(len(slots), np.float32)} if query.text else {}
        return slots, parts, np.ones(len(slots), np.bool_)
    slots, evidence = search.by_text_alone().weighed()
    ended = (ground.views.columns['outcome'].take(slots) != 0) & evidence.matches
    return slots[ended], {'words': evidence.relevance[ended]}, evidence.matches[ended]


def _scene_likeness(ground: Ground, slots: Slots, probe: Probe) -> Scores:
    """Return for each attempt the cosine of its own picture, or of the best frame of its time."""
    columns = ground.views.columns
    frames = np.flatnonzero(columns['has_picture'])
    frames = frames[np.argsort(columns['stamp'].take(frames))]
    seen, times = cosines(ground.views, frames, probe.space, probe.vector), columns['stamp'][frames]
    likeness = cosines(ground.views, slots, probe.space, probe.vector)
    starts = np.searchsorted(times, columns['stamp'].take(slots) - _BEFORE)
    ends = np.searchsorted(times, columns['last_seen'].take(slots), 'right')
    for at in np.flatnonzero(np.isnan(likeness) & (ends > starts)):
        likeness[at] = np.fmax.reduce(seen[starts[at] : ends[at]])
    return likeness
