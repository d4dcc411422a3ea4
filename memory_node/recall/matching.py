"""How well each episode fits a query, and whether it passes as a match.

Every test here is absolute. A score that is scaled per query always has a winner, even for a
thing that was never seen.
"""

import numpy as np

from memory_node.config import Config
from memory_node.index import filtering
from memory_node.index.arrays import Mask, Slots
from memory_node.index.views import Views
from memory_node.query import Query
from memory_node.recall import reading
from memory_node.recall.evidence import Evidence, cosines
from memory_node.recall.probes import Probe, Probes
from memory_node.recall.sought import Sought, holding
from memory_node.text import phrases
from memory_node.text.terms import name_key

_DOUBTFUL_MARGIN = -0.05
_ELSEWHERE = np.float32(0.5)  # What relevance is worth outside the place that the query names
_TAGGED = np.float32(0.6)
_THERE, _NAMED = np.float32(0.5), np.float32(0.3)


def weigh(
    views: Views, slots: Slots, query: Query, sought: Sought, probes: Probes, config: Config
) -> Evidence:
    """Compare the candidates with a query."""
    if not (sought.thing or probes.meaning or probes.alike):
        evidence = Evidence.uniform(len(slots), passes=bool(sought.place) or not query.has_content)
    else:
        evidence = reading.read(views, slots, sought, probes, config)
    for signal, some in probes.alike.items():
        weight = config.visual_weight if signal == 'visual' else 1.0
        evidence = evidence.joined(_by_likeness(views, slots, signal, some, weight))
    if sought.thing and 'visual' not in probes.alike and views.labels.documents:
        evidence = evidence.joined(_by_tag(views, slots, sought.thing))
    if sought.place:
        _confine(evidence, views, slots, sought, query.around)
    return evidence


def _by_likeness(
    views: Views, slots: Slots, signal: str, some: list[Probe], weight: float
) -> Evidence:
    """Average the probes. With both words and a picture given, a frame must fit both."""
    margins = [(cosines(views, slots, p.space, p.vector) - p.threshold) / p.width for p in some]
    judged = ~np.isnan(margins[0])
    strength = np.mean([0.5 + 0.5 * np.tanh(2 * margin) for margin in margins], axis=0)
    strength[~judged] = 0
    least = np.min(margins, axis=0)
    return Evidence({signal: strength * weight}, judged, least >= 0, least >= _DOUBTFUL_MARGIN)


def _by_tag(views: Views, slots: Slots, thing: str) -> Evidence:
    """Stand in for an image model that is absent or late, with the tags that it gave earlier."""
    tagged = _among(views, views.labels.find(name_key(thing)).slots, slots)
    tagged &= views.columns['has_picture'].take(slots)
    parts = {'visual': tagged * _TAGGED} if tagged.any() else {}
    return Evidence(parts, tagged, tagged, tagged)


def _confine(evidence: Evidence, views: Views, slots: Slots, sought: Sought, around: float) -> None:
    """Keep the matches that are in the place, or that name it."""
    assert sought.place is not None
    words = list(sought.place_words)
    holders = {word.token.term: views.words.find(word.token.term) for word in words}
    names_it = holding(words, holders, views.columns.slots)[1].take(slots)
    reach = max(sought.place.extent, around)
    metres = filtering.distances(views.columns, slots, sought.place.centre)
    # 'On the way to the dock' is not at the dock, if the episode's position says otherwise.
    held = holders[words[-1].token.term]
    passing = _among(views, held.slots[held.roles & phrases.ELSEWHERE != 0], slots)
    there = (metres <= reach) | (names_it & ~(passing & ~np.isnan(metres)))
    evidence.matches, evidence.close = evidence.matches & there, evidence.close & there
    if evidence.parts:
        share = np.where(there, np.float32(1), _ELSEWHERE)
        evidence.parts = {name: part * share for name, part in evidence.parts.items()}
    else:
        evidence.parts = {'place': there * _THERE, 'words': names_it * _NAMED}


def _among(views: Views, some: Slots, slots: Slots) -> Mask:
    marked = np.zeros(views.columns.slots, np.bool_)
    marked[some] = True
    return marked.take(slots)
