"""The order of an answer's hits."""

from typing import NamedTuple

import numpy as np

from memory_node.dynamics.activation import Floats, base_level
from memory_node.index.arrays import Slots, best
from memory_node.index.uses import NEWEST_KEPT
from memory_node.index.views import Views
from memory_node.query import Query
from memory_node.recall.filtering import distances
from memory_node.recall.matching import Evidence

_LEAST_AGE = 60.0  # Within a minute, being newer earns nothing.
_MIDDLING_LEVEL = -4.0  # The base level of one use, about an hour ago
_LEVEL_SPREAD = 2.0


class Ranking(NamedTuple):
    """Positions among the candidates, first hit first, and each one's share from activation."""

    positions: Slots
    activation: Floats


def rank(
    views: Views, slots: Slots, evidence: Evidence, query: Query, now: float, weight: float
) -> Ranking:
    """Pick the hits. Only `relevance` looks beyond the matches; activation never makes one."""
    columns = views.columns
    if query.order == 'relevance' and query.has_content:
        return _by_score(views, slots, evidence, query.k, now, weight)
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
    return Ranking(positions, weight * _activation(views, slots[positions], now))


def _by_score(
    views: Views, slots: Slots, evidence: Evidence, k: int, now: float, weight: float
) -> Ranking:
    relevance = np.where(evidence.judged, evidence.relevance, -np.inf)
    # Activation adds at most `weight`, so it matters only for those that near the k-th.
    kth = relevance[best(relevance, k)[-1]] if len(relevance) else 0
    positions = np.flatnonzero((relevance >= kth - weight) & evidence.judged)
    activation = weight * _activation(views, slots[positions], now)
    top = best(relevance[positions] + activation, k)
    return Ranking(positions[top], activation[top])


def _activation(views: Views, slots: Slots, now: float) -> Floats:
    """Return ACT-R's base level, squashed to between 0 and 1. Being seen counts as one use."""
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
    return squashed
