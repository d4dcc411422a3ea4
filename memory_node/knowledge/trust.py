"""The two axes of confidence in an episode: how salient it is, and how reliable."""

from typing import NamedTuple

import numpy as np

from memory_node.dynamics import confidence
from memory_node.episode import Episode
from memory_node.index import filtering
from memory_node.index.arrays import Mask, Slots
from memory_node.index.columns import Columns
from memory_node.knowledge import strength
from memory_node.knowledge.ground import Ground

_SAME_PLACE = 2.0
_AT_ONCE = 16


class Trust(NamedTuple):
    """What a hit says of its episode, beside how well it fits."""

    reliability: float
    salience: float
    confidence: str


def of(ground: Ground, found: dict[int, Episode]) -> list[Trust]:
    """Judge some episodes, given by slot."""
    slots = np.array(list(found), np.intp)
    saliences, repeats = strength.of(ground, slots).tolist(), _repeats(ground, slots)
    misleadings = ground.views.uses.misled.take(slots).tolist()
    trust = []
    for (slot, episode), salience, misled in zip(
        found.items(), saliences, misleadings, strict=True
    ):
        agree, disagree = _reports(ground, slot) if episode.state else (repeats.get(slot, 0), 0)
        agree += episode.seen_count - 1
        if episode.links:
            agree += sum(link.type == 'evidence' for link in episode.links)
        reliability = confidence.reliability(episode.confidence, agree, disagree + misled)
        trust.append(Trust(reliability, salience, confidence.label(salience, reliability)))
    return trust


def _reports(ground: Ground, slot: int) -> tuple[int, int]:
    """Count the reports that agree with one without a break, and the later ones that disagree."""
    columns = ground.views.columns
    same = np.flatnonzero(columns['subject'] == columns['subject'][slot])
    same = same[columns['alive'][same] & (columns['ns'][same] == columns['ns'][slot])]
    same = ground.in_order(same[columns['state'][same] != 0])
    at = int(np.flatnonzero(same == slot)[0])
    others = np.flatnonzero(columns['state'][same] != columns['state'][slot])
    start, end = others[others < at].max(initial=-1), others[others > at].min(initial=len(same))
    return int(end - start - 2), int((others > at).sum())


def _repeats(ground: Ground, slots: Slots) -> dict[int, int]:
    """Count for each slot the other episodes that say the same, at the same place."""
    columns = ground.views.columns
    slots = slots[(ground.views.alike(slots) > 1) & columns['says'].take(slots)]
    counts: dict[int, int] = {}
    gists = columns['gist']
    own = gists.take(slots)
    for gist in set(own.tolist()):
        same = (gists == gist).nonzero()[0]
        if len(same) == 1:
            continue
        same, asked = same[columns['alive'].take(same)], slots[own == gist]
        for at in range(0, len(asked), _AT_ONCE):
            some = asked[at : at + _AT_ONCE]
            others = _together(columns, some, same).sum(axis=1) - 1
            counts.update(zip(some.tolist(), others.tolist(), strict=True))
    return counts


def _together(columns: Columns, some: Slots, others: Slots) -> Mask:
    """Return a row for each of some slots: which others are at its place. All, if it has none."""
    frames = columns['frame'].take(some)[:, None]
    squared = sum((columns[n].take(some)[:, None] - columns[n].take(others)) ** 2 for n in 'xyz')
    near: Mask = (squared <= _SAME_PLACE**2) & (frames == columns['frame'].take(others))
    for row in (frames[:, 0] == 0).nonzero()[0].tolist():
        fix = columns.positions(int(some[row]))
        near[row] = filtering.distances(columns, others, fix[0]) <= _SAME_PLACE if fix else True
    return near
