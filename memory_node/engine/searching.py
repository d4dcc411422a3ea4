"""A snapshot's searches: from the candidates, by way of their ranking, to the hits."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from memory_node import kernels, retention
from memory_node.arrays import Mask, Slots
from memory_node.engine.catalog import Catalog
from memory_node.engine.slot_rows import SlotRows
from memory_node.episode import Episode
from memory_node.index import filtering, matching, ranking, strength
from memory_node.index.filtering import CurrentReports
from memory_node.index.index import IndexAt
from memory_node.index.matching import Evidence
from memory_node.index.pool import Pool
from memory_node.index.ranking import Ranking
from memory_node.prepared_query import PreparedQuery
from memory_node.query import Query
from memory_node.reader import Matches
from memory_node.results import Hit

*_HIT_FIELDS, _ROBOT = kernels.layout_of(Hit)  # The kernel leaves the last field unset.
_HIT, _SET_ROBOT = tuple(_HIT_FIELDS), _ROBOT.__set__
_STATE = attrgetter('state')
_NOBODY = np.zeros(0, np.intp)


def by_content(catalog: Catalog, at: IndexAt, prepared: PreparedQuery, passing: Mask) -> Matches:
    """Match and rank the slots that pass a query's filters."""
    query, pool = prepared.query, Pool(at, prepared, passing)
    current = CurrentReports(at.index, query.filters.until)
    order = ranking.rank(at, pool, query, current)
    hits, used = _ranked_hits(catalog, at, pool.slots, pool.evidence, order, current)
    found = pool.slots[pool.evidence.matches]
    total = _total(at, query, found)
    missed = SlotRows(catalog, _NOBODY if total else pool.candidates())
    is_close = not total and bool(pool.evidence.close.any())
    return Matches(hits, SlotRows(catalog, used), SlotRows(catalog, found), total, missed, is_close)


def by_filters(catalog: Catalog, at: IndexAt, query: Query, slots: Slots) -> Matches:
    """Answer a query that has only filters, so that all who pass them match."""
    found = slots
    if at.index.summaries:  # A summary that did not keep its times may or may not be in the span.
        found = slots[~np.isnan(filtering.counts(at.index, slots, query.filters))]
    chosen = found.take(ranking.in_asked_order(at.index.columns, found, query))
    parts = {'activation': ranking.activation(at, chosen)}
    current = CurrentReports(at.index, query.filters.until)
    hits = _hits(catalog, at, chosen, [True] * len(chosen), parts, current)
    total = _total(at, query, found)
    missed = SlotRows(catalog, _NOBODY if total else slots)
    is_close = not total and len(found) < len(slots)
    return Matches(
        hits, SlotRows(catalog, chosen), SlotRows(catalog, found), total, missed, is_close
    )


def attempts(
    catalog: Catalog, at: IndexAt, prepared: PreparedQuery, slots: Slots, *, by_text: bool
) -> Matches:
    """Rank some actions or, `by_text`, the ended actions among some slots that have the words."""
    query, index, relevance = prepared.query, at.index, np.ones(len(slots), np.float32)
    if by_text:
        worded = prepared._replace(embeddings=replace(prepared.embeddings, alike={}))
        weighed = matching.weigh(index, slots, worded, at.config, matching.words_of(index, worded))
        ended = (index.columns['outcome'].take(slots) != 0) & weighed.matches
        slots, relevance = slots[ended], weighed.relevance[ended]
    evidence = Evidence.uniform(len(slots), passes=True)
    evidence.parts = {'words': relevance} if query.text else {}
    order = ranking.rank_attempts(index, slots, evidence, prepared)
    hits, used = _ranked_hits(catalog, at, slots, evidence, order, None)
    found = slots[evidence.matches]
    total = _total(at, query, found)
    missed = SlotRows(catalog, _NOBODY if total else slots)
    return Matches(hits, SlotRows(catalog, used), SlotRows(catalog, found), total, missed, False)


def unscored_hits(at: IndexAt, found: dict[int, Episode]) -> list[Hit]:
    """Make hits of episodes, given by slot, that were picked without a search."""
    slots, count = np.array(list(found), np.intp), len(found)
    return _made(at, slots, list(found.values()), [True] * count, {}, [False] * count)


def _ranked_hits(
    catalog: Catalog,
    at: IndexAt,
    slots: Slots,
    evidence: Evidence,
    order: Ranking,
    current: CurrentReports | None,
) -> tuple[list[Hit], Slots]:
    """Return the hits that a ranking has picked, and the slots of those that match."""
    positions = order.positions
    parts = {name: part.take(positions) for name, part in evidence.parts.items()} | order.parts
    chosen, matches = slots.take(positions), evidence.matches.take(positions)
    return _hits(catalog, at, chosen, matches.tolist(), parts, current), chosen[matches]


def _hits(
    catalog: Catalog,
    at: IndexAt,
    slots: Slots,
    matches: list[bool],
    parts: dict[str, Any],
    current: CurrentReports | None,
) -> list[Hit]:
    """Read some slots' episodes, and leave out those that are gone or damaged."""
    found = catalog.episodes(wanted := slots.tolist())
    if len(found) < len(wanted):
        kept = [position for position, slot in enumerate(wanted) if slot in found]
        slots, matches = slots.take(kept), [matches[position] for position in kept]
        parts = {name: part.take(kept) for name, part in parts.items()}
    episodes, superseded = list(found.values()), [False] * len(found)
    if current and any(map(_STATE, episodes)):
        newest = current.of(slots)
        superseded = ((newest >= 0) & (newest != slots)).tolist()
    return _made(at, slots, episodes, matches, parts, superseded)


def _made(
    at: IndexAt,
    slots: Slots,
    episodes: list[Episode],
    matches: list[bool],
    parts: dict[str, Any],
    superseded: list[bool],
) -> list[Hit]:
    reliability = strength.reliabilities(at, slots, episodes)
    salience = strength.strengths(at, slots)
    if kernels.enabled:
        hits = kernels.compiled.hits(
            _HIT, episodes, matches, parts, reliability, superseded, salience, retention.LABELLING
        )
        for hit in hits:
            _SET_ROBOT(hit, '')
        return hits
    shares = [{name: part.item(row) for name, part in parts.items()} for row in range(len(slots))]
    scores = [sum(one.values(), 0.0) for one in shares]
    labels = map(retention.confidence_label, salience, reliability)
    fields = episodes, scores, matches, shares, reliability, superseded, salience.tolist(), labels
    return list(map(Hit, *fields))


def _total(at: IndexAt, query: Query, slots: Slots) -> int:
    """Return how many episodes some matches stand for."""
    # What a language model drew from a note is not one more time that it happened.
    drawn = at.index.columns['drawn'].take(slots)
    counted = slots[~drawn] if 0 < np.count_nonzero(drawn) < len(slots) else slots
    if at.index.summaries:
        return int(filtering.counts(at.index, counted, query.filters).sum())
    return len(counted)
