"""The two axes of confidence in an episode: how salient it is, and how reliable."""

from typing import NamedTuple

import numpy as np

from memory_node.dynamics import confidence
from memory_node.episode import Episode
from memory_node.index import filtering
from memory_node.knowledge import strength
from memory_node.knowledge.ground import Ground

_SAME_PLACE = 2.0


class Trust(NamedTuple):
    """What a hit says of its episode, beside how well it fits."""

    reliability: float
    salience: float
    confidence: str


def of(ground: Ground, found: dict[int, Episode]) -> list[Trust]:
    """Judge some episodes, given by slot."""
    views, slots = ground.views, np.array(list(found), np.intp)
    saliences, misleadings = (
        strength.of(ground, slots).tolist(),
        views.uses.misled.take(slots).tolist(),
    )
    alone = ((views.alike(slots) == 1) | ~views.columns['says'].take(slots)).tolist()
    trust = []
    for (slot, episode), salience, misled, is_alone in zip(
        found.items(), saliences, misleadings, alone, strict=True
    ):
        agree, disagree = _reports(ground, slot) if episode.state else (0, 0)
        if not (episode.state or is_alone):
            agree = _repeats(ground, slot)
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


def _repeats(ground: Ground, slot: int) -> int:
    """Count the other episodes that say the same, at the same place."""
    columns = ground.views.columns
    same = (columns['gist'] == columns['gist'][slot]).nonzero()[0]
    if len(same) == 1:
        return 0
    same = same[columns['alive'][same]]
    for position in columns.positions(slot)[:1]:
        same = same[filtering.distances(columns, same, position) <= _SAME_PLACE]
    return max(0, len(same) - 1)
