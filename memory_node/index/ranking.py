"""The order of an answer's hits. Activation and association reorder; they never make a match."""

from typing import NamedTuple

import numpy as np

from memory_node import retention
from memory_node.arrays import Scores, Slots, best, pick
from memory_node.index.filtering import distances
from memory_node.index.index import STEPS, Index, IndexAt
from memory_node.index.matching import Evidence, cosines
from memory_node.prepared_query import PreparedQuery, QueryEmbedding
from memory_node.query import Query
from memory_node.retention import DECAY, NEWEST_KEPT, Floats, base_level

_MIN_AGE = 60.0  # Within a minute, being newer earns nothing.
_MIDDLING_LEVEL = -4.0  # The base level of one use, about an hour ago
_LEVEL_SPREAD = 2.0
_CLEARLY_ABOVE = 0.001
_READ = ('vector', 'words')
_SOURCES = 10
_FEEDBACK = 0.1
_STATED = 1.7  # A link that someone stated, beside one that was guessed
_BY_CONTEXT = 0.25  # A link from what is in mind, beside having its subject
_NEARLY_ALL = 0.99
_MIN_GAIN = 1e-4
_LOOK_BACK = 5.0  # An attempt without an image of its own has the frames from this long before it.


class Ranking(NamedTuple):
    """Positions among the candidates, first hit first, and what ranking adds to their scores."""

    positions: Slots
    parts: dict[str, Floats]


def rank(
    at: IndexAt, slots: Slots, evidence: Evidence, query: Query, newest: Slots | None
) -> Ranking:
    """Pick the hits. Only `relevance` looks beyond the matches; activation never makes one.

    `newest` gives each report of a state the slot of its subject's current one.
    """
    columns = at.index.columns
    if query.order == 'relevance' and query.has_content:
        return _by_score(at, slots, evidence, query, newest)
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
    return Ranking(positions, {'activation': _activation(at, slots[positions])})


def _by_score(
    at: IndexAt, slots: Slots, evidence: Evidence, query: Query, newest: Slots | None
) -> Ranking:
    config = at.config
    if at.index.uses.has_feedback:
        evidence.parts['feedback'] = _feedback(at, slots)
    relevance = evidence.relevance
    ranked = relevance if evidence.judged.all() else np.where(evidence.judged, relevance, -np.inf)
    leaders = best(ranked, max(query.k, _SOURCES))
    leaders = leaders[evidence.judged.take(leaders)]
    if not len(leaders):
        return Ranking(leaders, {})
    context = _context(at, slots) if config.context_weight else None
    reach = ranked if context is None else ranked + context * np.float32(config.context_weight)
    # Activation adds at most its weight, so it matters only for those that near the k-th.
    floor = ranked[leaders[: query.k][-1]] - config.activation_weight
    contends = reach >= floor
    gains = _gains(at, slots, evidence, relevance, leaders, by_order=bool(query.text))
    if gains:
        contends[gains[0][relevance.take(gains[0]) + gains[1] >= floor]] = True
    if newest is not None:
        current = np.zeros(len(newest) + 1, np.bool_)  # The last is for -1.
        current[newest.take(slots[contends])] = True
        contends |= current.take(slots)
    positions = contends.nonzero()[0]
    contenders = slots.take(positions)
    parts = {'activation': _activation(at, contenders)}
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
    at: IndexAt,
    slots: Slots,
    evidence: Evidence,
    relevance: Scores,
    leaders: Slots,
    *,
    by_order: bool,
) -> tuple[Slots, Floats] | None:
    """Return the positions that the leaders draw up, and by how much."""
    if not at.config.association_weight:
        return None
    sources = leaders[:_SOURCES]
    # Frames in a row look alike anyway, so order passes on only what was read.
    read = [evidence.parts[name].take(sources) for name in _READ if name in evidence.parts]
    in_order = (sum(read) * 2 > relevance.take(sources)).nonzero()[0] if by_order else sources[:0]
    gains = _drawn(at, slots, relevance, sources, in_order)
    return gains if len(gains[0]) else None


def _lift(slots: Slots, scores: Floats, newest: Slots) -> Floats:
    """Return what each current report needs to stand above all those that it supersedes."""
    current = newest.take(slots)
    superseded = (current >= 0) & (current != slots)
    best_superseded = np.full(len(newest), -np.inf)
    np.maximum.at(best_superseded, current[superseded], scores[superseded])
    lift: Floats = np.maximum(best_superseded.take(slots) + _CLEARLY_ABOVE - scores, 0)
    return lift


def _activation(at: IndexAt, slots: Slots) -> Floats:
    """Return ACT-R's base level, squashed to at most its weight. Being seen counts as one use."""
    index, now = at.index, at.now
    recalls = index.uses.count.take(slots)
    seen = now - index.columns['last_seen'].take(slots)
    level = -DECAY * np.log(np.maximum(seen, _MIN_AGE))
    if len(used := recalls.nonzero()[0]):
        level[used] = _level_with_uses(at, slots.take(used), seen.take(used))
    squashed: Floats = 1 / (1 + np.exp((_MIDDLING_LEVEL - level) / _LEVEL_SPREAD))
    return squashed * at.config.activation_weight


def _level_with_uses(at: IndexAt, slots: Slots, seen: Floats) -> Floats:
    index, now = at.index, at.now
    recalls = index.uses.count.take(slots).astype(np.float64)
    ages = np.empty((len(slots), NEWEST_KEPT + 1))
    ages[:, 0] = seen
    ages[:, 1:] = np.where(
        np.arange(NEWEST_KEPT) < recalls[:, None], now - index.uses.newest[slots], 1e12
    )
    ages.sort(axis=1)
    first = now - index.columns['stamp'].take(slots)
    # With more recalls than are kept, being seen is no longer sure to be among the newest uses.
    return base_level(ages[:, :NEWEST_KEPT], first, recalls + 1, floor=_MIN_AGE)


def _feedback(at: IndexAt, slots: Slots) -> Scores:
    """Return what planners' word on each candidate adds to its score, or takes from it."""
    uses = at.index.uses
    judged = pick(uses.helped, slots).astype(np.float32) - pick(uses.misled, slots)
    return np.asarray(_FEEDBACK * np.tanh(judged / 2), np.float32)


def _drawn(
    at: IndexAt, slots: Slots, relevance: Scores, sources: Slots, in_order: Slots
) -> tuple[Slots, Floats]:
    """Draw each associate part of the way up to its source, so that none can pass it.

    All but `slots` are positions among them. Only the sources `in_order` draw their neighbours
    in time. Returns positions, which may repeat, and their gains.
    """
    origins, others, shares = _associates(at, slots.take(sources), in_order)
    to = np.minimum(slots.searchsorted(others), len(slots) - 1)
    shares = np.minimum(shares * at.config.association_weight, _NEARLY_ALL)
    gains = (relevance.take(sources).take(origins) - relevance.take(to)) * shares
    gaining = (gains > _MIN_GAIN) & (slots.take(to) == others)
    return to[gaining], gains[gaining]


def _context(at: IndexAt, slots: Slots) -> Scores | None:
    """Return how much each candidate belongs with what is in mind, from 0 to 1, if anything is."""
    columns = at.index.columns
    held = at.index.uses.in_mind.items(at.now)
    found = {slot: w for n, w in held.items() if (slot := columns.find('number', n)) is not None}
    subjects, in_mind = columns['subject'], np.array(list(found), np.intp)
    linked, weights = _linked(at, in_mind), list(found.values())
    about = sorted((weight, slot) for slot, weight in found.items() if subjects.item(slot))
    if not (linked or about):
        return None
    belonging = np.zeros(columns.slots, np.float32)
    for weight, slot in about:
        own = belonging[slot]
        belonging[subjects == subjects[slot]] = weight
        belonging[slot] = own  # Being in mind is no reason to come up again.
    for source, other, share in linked:
        belonging[other] = max(belonging.item(other), _BY_CONTEXT * share * weights[source])
    return pick(belonging, slots)


def _associates(at: IndexAt, sources: Slots, in_order: Slots) -> tuple[Slots, Slots, Floats]:
    """Return each link's source, as its index in `sources`, the slot it leads to, and its share."""
    others, seconds = at.index.order().around(sources.take(in_order))
    links = in_order.repeat(len(STEPS)), others.ravel(), retention.by_order(seconds, STEPS).ravel()
    if not (linked := _linked(at, sources)):
        return links
    origins, slots, shares = (
        np.concatenate(both) for both in zip(links, zip(*linked, strict=True), strict=True)
    )
    return origins, slots, shares


def _linked(at: IndexAt, sources: Slots) -> list[tuple[int, int, float]]:
    """Return the explicit and the Hebbian links, as `_associates` does."""
    index, found = at.index, []
    bonds, columns = index.uses.bonds, index.columns
    if index.links.documents:
        for source, slot in enumerate(sources.tolist()):
            explicit = index.linked(slot)
            found += [
                (source, other, _STATED * retention.by_link(len(explicit))) for other in explicit
            ]
    for source, number in enumerate(columns['number'].take(sources).tolist() if bonds else ()):
        for bonded, weight in bonds.of(number, at.now).items():
            if (other := columns.find('number', bonded)) is not None:
                found.append((source, other, weight))
    return found


def rank_attempts(
    index: Index, slots: Slots, evidence: Evidence, prepared: PreparedQuery
) -> Ranking:
    """Add to the evidence on some attempts how near each was and how alike in view; rank them."""
    query, parts = prepared.query, evidence.parts
    if query.filters.near is not None:
        metres = distances(index.columns, slots, query.filters.near)
        parts['place'] = 1 / (1 + metres / max(query.filters.radius or 0, 1e-6))
    for embedding in prepared.embeddings.alike.get('visual', []):
        likeness = _scene_likeness(index, slots, embedding)
        # An attempt with no image is not ruled out.
        evidence.matches = evidence.matches & ~(likeness < embedding.threshold)
        parts['visual'] = np.where(np.isnan(likeness), embedding.threshold, likeness)
    keys = index.columns['last_seen'].take(slots), sum(parts.values(), np.zeros(len(slots)))
    evidence.parts = {name: part / np.float32(len(parts)) for name, part in parts.items()}
    return Ranking(np.lexsort((*keys, evidence.matches))[::-1][: query.k], {})


def _scene_likeness(index: Index, slots: Slots, embedding: QueryEmbedding) -> Scores:
    """Return for each attempt the cosine of its own image, or of the best frame of its time."""
    columns = index.columns
    frames = np.flatnonzero(columns['has_image'])
    frames = frames[np.argsort(columns['stamp'].take(frames))]
    seen = cosines(index, frames, embedding.space, embedding.vector)
    times = columns['stamp'][frames]
    likeness = cosines(index, slots, embedding.space, embedding.vector)
    starts = np.searchsorted(times, columns['stamp'].take(slots) - _LOOK_BACK)
    ends = np.searchsorted(times, columns['last_seen'].take(slots), 'right')
    for at in np.flatnonzero(np.isnan(likeness) & (ends > starts)):
        likeness[at] = np.fmax.reduce(seen[starts[at] : ends[at]])
    return likeness
