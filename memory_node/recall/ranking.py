"""The order of an answer's hits."""

from typing import NamedTuple

import numpy as np

from memory_node.dynamics.activation import DECAY, Floats, base_level
from memory_node.index.arrays import Scores, Slots, best
from memory_node.index.filtering import distances
from memory_node.index.uses import NEWEST_KEPT
from memory_node.knowledge.ground import Ground
from memory_node.query import Query
from memory_node.recall import associating
from memory_node.recall.evidence import Evidence

_LEAST_AGE = 60.0  # Within a minute, being newer earns nothing.
_MIDDLING_LEVEL = -4.0  # The base level of one use, about an hour ago
_LEVEL_SPREAD = 2.0
_CLEARLY_ABOVE = 0.001
_READ = ('vector', 'words')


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
        return _by_score(ground, slots, evidence, query, newest)
    positions = evidence.matches.nonzero()[0]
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
    ground: Ground, slots: Slots, evidence: Evidence, query: Query, newest: Slots | None
) -> Ranking:
    config = ground.config
    if ground.views.uses.has_feedback:
        evidence.parts['feedback'] = associating.feedback(ground, slots)
    relevance = evidence.relevance
    ranked = relevance if evidence.judged.all() else np.where(evidence.judged, relevance, -np.inf)
    leaders = best(ranked, max(query.k, associating.SOURCES))
    leaders = leaders[evidence.judged.take(leaders)]
    if not len(leaders):
        return Ranking(leaders, {})
    context = associating.context(ground, slots) if config.context_weight else None
    reach = ranked if context is None else ranked + context * np.float32(config.context_weight)
    # Activation adds at most its weight, so it matters only for those that near the k-th.
    floor = ranked[leaders[: query.k][-1]] - config.activation_weight
    contends = reach >= floor
    gains = _gains(ground, slots, evidence, relevance, leaders, by_order=bool(query.text))
    if gains:
        contends[gains[0][relevance.take(gains[0]) + gains[1] >= floor]] = True
    if newest is not None:
        current = np.zeros(len(newest) + 1, np.bool_)  # The last is for -1.
        current[newest.take(slots[contends])] = True
        contends |= current.take(slots)
    positions = contends.nonzero()[0]
    contenders = slots.take(positions)
    parts = {'activation': _activation(ground, contenders)}
    if gains:
        drawn, ascending = np.zeros(len(slots), np.float32), gains[1].argsort()
        drawn[gains[0].take(ascending)] = gains[1].take(ascending)  # The greatest is set last.
        parts['association'] = drawn.take(positions).astype(np.float64)
    if context is not None and (belonging := context.take(positions)).max() > _CLEARLY_ABOVE:
        parts['context'] = belonging.astype(np.float64) * config.context_weight
    scores = sum(parts.values(), relevance.take(positions))
    if newest is not None and (lift := _lift(contenders, scores, newest)).any():
        parts['state'], scores = lift, scores + lift
    top = best(scores, query.k)
    return Ranking(positions[top], {name: part[top] for name, part in parts.items()})


def _gains(
    ground: Ground,
    slots: Slots,
    evidence: Evidence,
    relevance: Scores,
    leaders: Slots,
    *,
    by_order: bool,
) -> tuple[Slots, Floats] | None:
    """Return the positions that the leaders draw up, and by how much."""
    if not ground.config.association_weight:
        return None
    sources = leaders[: associating.SOURCES]
    # Frames in a row look alike anyway, so order passes on only what was read.
    read = [evidence.parts[name].take(sources) for name in _READ if name in evidence.parts]
    in_order = (sum(read) * 2 > relevance.take(sources)).nonzero()[0] if by_order else sources[:0]
    gains = associating.drawn(ground, slots, relevance, sources, in_order)
    return gains if len(gains[0]) else None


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
    recalls = views.uses.count.take(slots)
    seen = now - views.columns['last_seen'].take(slots)
    level = -DECAY * np.log(np.maximum(seen, _LEAST_AGE))
    if len(used := recalls.nonzero()[0]):
        level[used] = _level_with_uses(ground, slots.take(used), seen.take(used))
    squashed: Floats = 1 / (1 + np.exp((_MIDDLING_LEVEL - level) / _LEVEL_SPREAD))
    return squashed * ground.config.activation_weight


def _level_with_uses(ground: Ground, slots: Slots, seen: Floats) -> Floats:
    views, now = ground.views, ground.now
    recalls = views.uses.count.take(slots).astype(np.float64)
    ages = np.empty((len(slots), NEWEST_KEPT + 1))
    ages[:, 0] = seen
    ages[:, 1:] = np.where(
        np.arange(NEWEST_KEPT) < recalls[:, None], now - views.uses.newest[slots], 1e12
    )
    ages.sort(axis=1)
    first = now - views.columns['stamp'].take(slots)
    # With more recalls than are kept, being seen is no longer sure to be among the newest uses.
    return base_level(ages[:, :NEWEST_KEPT], first, recalls + 1, floor=_LEAST_AGE)
