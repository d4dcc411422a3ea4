"""Hits, with the reliability and the salience that the whole archive gives them."""

import math
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from memory_node import retention
from memory_node.archive import conditions
from memory_node.archive.sql import among, sql
from memory_node.archive.transaction import Loaded, Transaction
from memory_node.config import Config
from memory_node.index import ranking, strength
from memory_node.index.index import Index, IndexAt
from memory_node.results import Hit

_ENOUGH = 64  # More repeats or reports than this barely change a figure.
_ALIKE = """
    SELECT number, (
        SELECT count(*) FROM (SELECT FROM memory.episodes WHERE gist = e.gist LIMIT {n}) alike
    ), CASE WHEN {mute} THEN 1 WHEN frame <> '' THEN (
        SELECT count(*) FROM (
            SELECT FROM memory.episodes o WHERE o.gist = e.gist
            AND o.x BETWEEN e.x - {metres} AND e.x + {metres}
            AND (o.frame, o.map_id) = (e.frame, e.map_id)
            AND point(point(o.x, o.y) <-> point(e.x, e.y), o.z) <-> point(0, e.z) <= {metres}
            LIMIT {n}
        ) near
    ) WHEN latitude IS NOT NULL THEN (
        SELECT count(*) FROM (
            SELECT FROM memory.episodes o WHERE o.gist = e.gist
            AND o.latitude BETWEEN e.latitude - {degrees} AND e.latitude + {degrees}
            AND abs(o.longitude - e.longitude) * cosd(e.latitude) <= {degrees} LIMIT {n}
        ) near
    ) END FROM memory.episodes e WHERE {which}
"""
_REPORTS = """
    SELECT number, ARRAY(
        SELECT state = e.state FROM memory.episodes o WHERE {same} AND last_seen <= e.last_seen
        AND ({oldest}) < (e.last_seen, e.stamp, e.seq, e.number) ORDER BY {newest} LIMIT {n}
    ), ARRAY(
        SELECT ARRAY[state = e.state, stamp <= {until}] FROM memory.episodes o WHERE {same}
        AND last_seen >= e.last_seen AND ({oldest}) > (e.last_seen, e.stamp, e.seq, e.number)
        ORDER BY {oldest} LIMIT {n}
    ) FROM memory.episodes e WHERE {which} AND {untracked}
"""
_SAME_STATE = "state <> '' AND (subject_key, ns, owner) = (e.subject_key, e.ns, e.owner) AND {}"


class Weighed:
    """Some episodes, with what the others say of them."""

    def __init__(self, txn: Transaction, config: Config, loaded: Sequence[Loaded]) -> None:
        self._txn, self._loaded = txn, loaded
        self._at, self._slots = IndexAt(Index(), config, txn.now), np.arange(len(loaded))
        which = among('number', [one.row.handle for one in loaded])
        given = {'metres': strength.SAME_PLACE, 'degrees': strength.SAME_PLACE / 111_195}
        mute = conditions.lacks('says')
        found = txn.rows(_ALIKE, n=_ENOUGH, which=which, mute=mute, **given) if loaded else ()
        alike = {number: count for number, count, _ in found}
        self._repeats = {n: (count if near is None else near) - 1 for n, count, near in found}
        index = self._at.index
        for slot, (row, _, episode) in enumerate(loaded):
            index.uses.reset(slot)
            index.columns.put(slot, episode, gist=row.gist)
            index.set_alike(row.gist, alike.get(row.handle, 1))

    def strengths(self) -> list[float]:
        """Return how strong each is now. The archive counts no recalls."""
        return list(strength.strengths(self._at, self._slots).tolist()) if self._loaded else []

    def activations(self) -> list[dict[str, float]]:
        """Return the parts of the scores of a query that has only filters."""
        found = ranking.activation(self._at, self._slots).tolist() if self._loaded else []
        return [{'activation': one} for one in found]

    def hits(
        self, matches: Sequence[bool], parts: Sequence[Mapping[str, float]], until: float | None
    ) -> list[Hit]:
        """Make the hits. A report is superseded only by one that had begun by `until`."""
        reports, hits = self._reports(math.inf if until is None else until), []
        for (row, _, episode), is_match, shares, salience in zip(
            self._loaded, matches, parts, self.strengths(), strict=True
        ):
            earlier, later = reports.get(row.handle, ((), ()))
            agree = self._repeats.get(row.handle, 0)
            if row.handle in reports:
                sides = earlier, (same for same, _ in later)
                agree = sum(len(list(takewhile(bool, side))) for side in sides)
            agree += strength.own_support(episode)
            disagree = sum(not same for same, _ in later)
            reliable = retention.reliability(episode.confidence, agree, disagree)
            superseded = bool(row.subject) and any(had_begun for _, had_begun in later)
            label = retention.confidence_label(salience, reliable)
            score = sum(shares.values(), 0.0)
            hits.append(
                Hit(
                    episode,
                    score,
                    is_match,
                    shares,
                    reliable,
                    superseded,
                    salience,
                    label,
                    row.robot,
                )
            )
        return hits

    def _reports(self, until: float) -> dict[int, tuple[Any, Any]]:
        """Return for each report whether those before and after it agree, the closest first."""
        if not (numbers := [one.row.handle for one in self._loaded if one.row.state]):
            return {}
        untracked = conditions.lacks('tracked')
        found = self._txn.rows(
            _REPORTS,
            same=sql(_SAME_STATE, untracked),
            untracked=untracked,
            which=among('number', numbers),
            oldest=conditions.OLDEST,
            newest=conditions.NEWEST,
            until=until,
            n=_ENOUGH,
        )
        return {number: (earlier, later) for number, earlier, later in found}
