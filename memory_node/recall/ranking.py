"""The order of an answer's hits."""

from typing import NamedTuple

import numpy as np

from memory_node.dynamics.activation import Floats, base_level
from memory_node.index.arrays import Slots, best
from memory_node.index.filtering import distances
from memory_node.index.uses import NEWEST_KEPT
from memory_node.knowledge.ground import Ground
from memory_node.query import Query
from memory_node.recall.evidence import Evidence

_LEAST_AGE = 60.0  # Within a minute, being newer earns nothing.
_MIDDLING_LEVEL = -4.0  # The base level of one use, about an hour ago
_LEVEL_SPREAD = 2.0
_CLEARLY_ABOVE = 0.001


class Ranking(NamedTuple):
    """Positions among the candidates, first hit first, and what ranking adds to their scores."""

    positions: Slots
    parts: dict[str, Floats]


def rank(
    ground: Ground, slots: Slots, evidence: Evidence, query: Query, newest: Slots | None
) -> Ranking:
    """Pick the hits. Only `relevance` looks beyond the matches; activation never makes one.

    `newest` gives each report of a state the slot of its subject's current one.
    """
    columns = ground.views.columns
    if query.order == 'relevance' and query.has_content:
        return _by_score(ground, slots, evidence, query.k, newest)
    positions = np.flatnonzero(evidence.matches)
    matching = slots[positions]
    if query.order == 'nearest':
        merit = -distances(columns, matching, query.filters.near)
    elif query.order == 'earliest':
        merit = -columns['stamp'].take(matching)
    else:
        merit = columns['last_seen'].take(matching)
    if len(merit) > query.k:
        contenders = merit >= merit[best(merit, query.k)[-1]]
        positions, matching, merit = positions[contenders], matching[contenders], merit[contenders]
    newness = -1 if query.order == 'earliest' else 1
    keys = (columns['seq'].take(matching) * newness, columns['last_seen'].take(matching) * newness)
    positions = positions[np.lexsort((*keys, merit))[::-1][: query.k]]
    return Ranking(positions, {'activation': _activation(ground, slots[positions])})


def _by_score(
    ground: Ground, slots: Slots, evidence: Evidence, k: int, newest: Slots | None
) -> Ranking:
    relevance = np.where(evidence.judged, evidence.relevance, -np.inf)
    # Activation adds at most its weight, so it matters only for those that near the k-th.
    kth = relevance[best(relevance, k)[-1]] if len(relevance) else 0
    contends = (relevance >= kth - ground.config.activation_weight) & evidence.judged
    if newest is not None:
        contends |= np.isin(slots, newest.take(slots[contends]))
    positions = np.flatnonzero(contends)
    parts = {'activation': _activation(ground, slots[positions])}
    scores = evidence.relevance[positions] + parts['activation']
    if newest is not None and (lift := _lift(slots[positions], scores, newest)).any():
        parts['state'], scores = lift, scores + lift
    top = best(scores, k)
    return Ranking(positions[top], {name: part[top] for name, part in parts.items()})


def _lift(slots: Slots, scores: Floats, newest: Slots) -> Floats:
    """Return what each current report needs to stand above all those that it supersedes."""
    current = newest.take(slots)
    superseded = (current >= 0) & (current != slots)
    best_superseded = np.full(len(newest), -np.inf)
    np.maximum.at(best_superseded, current[superseded], scores[superseded])
    lift: Floats = np.maximum(best_superseded.take(slots) + _CLEARLY_ABOVE - scores, 0)
    return lift


def _activation(ground: Ground, slots: Slots) -> Floats:
    """Return ACT-R's base level, squashed to at most its weight. Being seen counts as one use."""
    views, now = ground.views, ground.now
    recalls = views.uses.count.take(slots).astype(np.float64)
    ages = np.empty((len(slots), NEWEST_KEPT + 1))
    ages[:, 0] = now - views.columns['last_seen'].take(slots)
    ages[:, 1:] = np.where(
        np.arange(NEWEST_KEPT) < recalls[:, None], now - views.uses.newest[slots], 1e12
    )
    ages.sort(axis=1)
    first = now - views.columns['stamp'].take(slots)
    # With more recalls than are kept, being seen is no longer sure to be among the newest uses.
    level = base_level(ages[:, :NEWEST_KEPT], first, recalls + 1, floor=_LEAST_AGE)
    squashed: Floats = 1 / (1 + np.exp((_MIDDLING_LEVEL - level) / _LEVEL_SPREAD))
    return squashed * ground.config.activation_weight
