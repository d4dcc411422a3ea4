"""The order of an answer's hits. Activation and association reorder; they never make a match."""

from typing import NamedTuple

import numpy as np

from memory_node import kernels, retention
from memory_node.arrays import Scores, Slots, best, pick
from memory_node.index.columns import Columns
from memory_node.index.filtering import CurrentReports, distances
from memory_node.index.index import Index, IndexAt
from memory_node.index.matching import Evidence, cosines
from memory_node.index.pool import SOURCES, Pool
from memory_node.index.time_order import STEPS
from memory_node.prepared_query import PreparedQuery, QueryEmbedding
from memory_node.query import Query
from memory_node.retention import DECAY, NEWEST_KEPT, Floats, base_level

_MIN_AGE = 60.0  # Within a minute, being newer earns nothing.
_MIDDLING_LEVEL = -4.0  # The base level of one use, about an hour ago
_LEVEL_SPREAD = 2.0
_CLEARLY_ABOVE = 0.001
_READ = ('vector', 'words')
_STATED = 1.7  # A link that someone stated, beside one that was guessed
_BY_CONTEXT = 0.25  # A link from what is in mind, beside having its subject
_NEARLY_ALL = 0.99
_MIN_GAIN = 1e-4
LOOK_BACK = 5.0  # An attempt without an image of its own has the frames from this long before it.


class Ranking(NamedTuple):
    """Positions among the candidates, first hit first, and what ranking adds to their scores."""

    positions: Slots
    parts: dict[str, Floats]


class _Links(NamedTuple):
    """For each link: the relevance of its source, the slot that it leads to, and its share."""

    relevance: Scores
    slots: Slots
    shares: Floats


def rank(at: IndexAt, pool: Pool, query: Query, current: CurrentReports) -> Ranking:
    """Fill a pool, and pick the hits. Only `relevance` looks beyond the matches."""
    if query.order == 'relevance':
        return _by_score(at, pool, query, current)
    pool.fill(0)
    positions = pool.evidence.matches.nonzero()[0]
    positions = positions[in_asked_order(at.index.columns, pool.slots.take(positions), query)]
    return Ranking(positions, {'activation': activation(at, pool.slots.take(positions))})


def in_asked_order(columns: Columns, slots: Slots, query: Query) -> Slots:
    """Return the positions of the `k` nearest or earliest of some slots, or else of the latest."""
    newness, first = (-1, 'stamp') if query.order == 'earliest' else (1, 'last_seen')
    if query.order == 'nearest':
        merit = -distances(columns, slots, query.filters.near)
    elif kernels.enabled:
        positions = np.empty(min(query.k, len(slots)), np.intp)
        time, last_seen, seq = columns.several((first, 'last_seen', 'seq'))
        kernels.compiled.first_in_time(slots, newness, time, last_seen, seq, positions)
        return positions
    else:
        merit = columns[first].take(slots) * newness
    positions = np.arange(len(slots))
    if len(merit) > query.k:
        positions = (merit >= merit[best(merit, query.k)[-1]]).nonzero()[0]
        slots, merit = slots.take(positions), merit.take(positions)
    keys = (columns['seq'].take(slots) * newness, columns['last_seen'].take(slots) * newness)
    return positions.take(np.lexsort((*keys, merit))[::-1][: query.k])


def _by_score(at: IndexAt, pool: Pool, query: Query, current: CurrentReports) -> Ranking:
    config = at.config
    in_mind = _InMind.now(at) if config.context_weight else None
    pool.fill(config.activation_weight + (config.context_weight if in_mind else 0))
    ranked = pool.ranked()
    leaders = best(ranked, max(query.k, SOURCES))
    leaders = leaders[pool.evidence.judged.take(leaders)]
    if not len(leaders):
        return Ranking(leaders, {})
    # Activation adds at most its weight, so it matters only for those that near the k-th.
    floor = ranked[leaders[: query.k][-1]] - config.activation_weight
    links = _links(at, pool, leaders[:SOURCES], by_order=bool(query.text))
    if not pool.is_whole:
        drawn_up = pool.slots[:0]
        if links:
            most = pool.ceiling + (links.relevance - pool.ceiling) * links.shares
            drawn_up = links.slots[most >= floor]
        near = pool.slots[ranked >= floor - (config.context_weight if in_mind else 0)]
        newest = current.of(np.concatenate((near, links.slots)) if links else near)
        if len(more := np.concatenate((drawn_up, newest[newest >= 0]))):
            pool.add(more)
            ranked = pool.ranked()
    slots, relevance = pool.slots, pool.evidence.relevance
    context = in_mind.belonging(slots) if in_mind else None
    reach = ranked if context is None else ranked + context * np.float32(config.context_weight)
    contends = reach >= floor
    gains = _gains(slots, relevance, links) if links else None
    if gains:
        contends[gains[0][relevance.take(gains[0]) + gains[1] >= floor]] = True
    positions = contends.nonzero()[0]
    contenders = slots.take(positions)
    newest = current.of(contenders)
    if has_reports := np.count_nonzero(newest + 1):
        there = np.minimum(slots.searchsorted(newest), len(slots) - 1)
        contends[there[slots.take(there) == newest]] = True
        positions = contends.nonzero()[0]
        contenders = slots.take(positions)
    parts = {'activation': activation(at, contenders)}
    if gains:
        drawn, ascending = np.zeros(len(slots), np.float32), gains[1].argsort()
        drawn[gains[0].take(ascending)] = gains[1].take(ascending)  # The greatest is set last.
        if np.count_nonzero(drawn := drawn.take(positions)):
            parts['association'] = drawn.astype(np.float64)
    if context is not None and (belonging := context.take(positions)).max() > _CLEARLY_ABOVE:
        parts['context'] = belonging.astype(np.float64) * config.context_weight
    scores = sum(parts.values(), relevance.take(positions))
    if has_reports and (lift := _lift(contenders, scores, current.of(contenders))).any():
        parts['state'], scores = lift, scores + lift
    top = best(scores, query.k)
    return Ranking(positions[top], {name: part[top] for name, part in parts.items()})


def _links(at: IndexAt, pool: Pool, sources: Slots, *, by_order: bool) -> _Links | None:
    """Return the links from some positions in a pool that pass anything on."""
    if not at.config.association_weight:
        return None
    parts = {name: part.take(sources) for name, part in pool.evidence.parts.items()}
    relevance = sum(parts.values(), np.zeros(len(sources), np.float32))
    # Frames in a row look alike anyway, so order passes on only what was read.
    read = [parts[name] for name in _READ if name in parts]
    in_order = (sum(read) * 2 > relevance).nonzero()[0] if by_order else sources[:0]
    origins, others, shares = _associates(at, pool.slots.take(sources), in_order)
    shares = np.minimum(shares * at.config.association_weight, _NEARLY_ALL)
    live = (shares > _MIN_GAIN / 100).nonzero()[0]
    if not len(live):
        return None
    return _Links(relevance.take(origins.take(live)), others.take(live), shares.take(live))


def _gains(slots: Slots, relevance: Scores, links: _Links) -> tuple[Slots, Floats] | None:
    """Draw each associate part of the way up to its source, so that none can pass it.

    Returns positions, which may repeat, and their gains.
    """
    to = np.minimum(slots.searchsorted(links.slots), len(slots) - 1)
    gains = (links.relevance - relevance.take(to)) * links.shares
    gaining = ((gains > _MIN_GAIN) & (slots.take(to) == links.slots)).nonzero()[0]
    return (to.take(gaining), gains.take(gaining)) if len(gaining) else None


def _lift(slots: Slots, scores: Floats, current: Slots) -> Floats:
    """Return what each current report needs to stand above all those that it supersedes."""
    there = np.minimum(slots.searchsorted(current), len(slots) - 1)
    superseded = (slots.take(there) == current) & (current != slots)
    best_superseded = np.full(len(slots), -np.inf)
    np.maximum.at(best_superseded, there[superseded], scores[superseded])
    lift: Floats = np.maximum(best_superseded + _CLEARLY_ABOVE - scores, 0)
    return lift


def activation(at: IndexAt, slots: Slots) -> Floats:
    """Return ACT-R's base level, squashed to at most its weight. Being seen counts as one use."""
    index, now, weight = at.index, at.now, at.config.activation_weight
    if kernels.enabled:
        stamp, last_seen = index.columns.several(('stamp', 'last_seen'))
        uses, out = index.uses, np.empty(len(slots))
        kernels.compiled.activations(
            slots, now, weight, stamp, last_seen, uses.count, uses.newest, out
        )
        return out
    recalls = index.uses.count.take(slots)
    seen = now - index.columns['last_seen'].take(slots)
    level = -DECAY * np.log(np.maximum(seen, _MIN_AGE))
    if len(used := recalls.nonzero()[0]):
        level[used] = _level_with_uses(at, slots.take(used), seen.take(used))
    squashed: Floats = 1 / (1 + np.exp((_MIDDLING_LEVEL - level) / _LEVEL_SPREAD))
    return squashed * weight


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


class _InMind(NamedTuple):
    """What was lately recalled first: the weight and slot of each with a subject, and links."""

    columns: Columns
    about: list[tuple[float, int]]
    linked: list[tuple[int, float]]

    @classmethod
    def now(cls, at: IndexAt) -> '_InMind | None':
        """Return None if nothing belongs with it."""
        columns, held = at.index.columns, at.index.uses.in_mind.items(at.now)
        found = {s: w for n, w in held.items() if (s := columns.find('number', n)) is not None}
        if not found:
            return None
        subjects, weights = columns['subject'], list(found.values())
        about = sorted((weight, slot) for slot, weight in found.items() if subjects.item(slot))
        links = _linked(at, np.array(list(found), np.intp))
        linked = [(other, _BY_CONTEXT * share * weights[source]) for source, other, share in links]
        return cls(columns, about, linked) if about or linked else None

    def belonging(self, slots: Slots) -> Scores:
        """Return how much each of some ascending slots belongs with it, from 0 to 1."""
        belonging, subjects = np.zeros(len(slots), np.float32), self.columns['subject']
        theirs = pick(subjects, slots) if self.about else subjects
        for weight, slot in self.about:  # Being in mind is no reason to come up again.
            belonging[(theirs == subjects[slot]) & (slots != slot)] = weight
        places = slots.searchsorted([other for other, _ in self.linked]).tolist()
        for at, (other, share) in zip(places, self.linked, strict=True):
            if at < len(slots) and slots.item(at) == other:
                belonging[at] = max(belonging.item(at), share)
        return belonging


def _associates(at: IndexAt, sources: Slots, in_order: Slots) -> tuple[Slots, Slots, Floats]:
    """Return each link's source, as its index in `sources`, the slot it leads to, and its share."""
    others, seconds = at.index.order.around(sources.take(in_order))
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
    starts = np.searchsorted(times, columns['stamp'].take(slots) - LOOK_BACK)
    ends = np.searchsorted(times, columns['last_seen'].take(slots), 'right')
    for at in np.flatnonzero(np.isnan(likeness) & (ends > starts)):
        likeness[at] = np.fmax.reduce(seen[starts[at] : ends[at]])
    return likeness
