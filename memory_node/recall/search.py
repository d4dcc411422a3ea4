"""One recall, from the views to the answer: filter, match, rank, verdict."""

import math
from dataclasses import dataclass, replace

import numpy as np

from memory_node.encoders import Encoders
from memory_node.index import filtering
from memory_node.index.arrays import Slots, pick
from memory_node.knowledge import states, trust
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters, Query
from memory_node.recall import matching, ranking, verdict
from memory_node.recall.evidence import Evidence
from memory_node.recall.probes import Probes
from memory_node.recall.sought import Sought
from memory_node.results import Answer, Hit


@dataclass(frozen=True)
class Search:
    """A query that is ready to run. `example` is the slot of the episode that it should be like."""

    ground: Ground
    encoders: Encoders
    query: Query
    sought: Sought
    probes: Probes
    example: int | None = None

    def answer(self) -> tuple[Answer, list[int]]:
        """Return the answer, and the slots of its hits that match."""
        ground, query = self.ground, self.query
        slots, evidence = self.weighed()
        newest = self._newest_reports(slots)
        order = ranking.rank(ground, slots, evidence, query, newest)
        hits, used = self._hits(slots, evidence, order, newest)
        count = int(filtering.counts(ground.views, slots[evidence.matches], query.filters).sum())
        visited = None
        if count:
            found, summary = 'found', verdict.of_matches(hits, count, query.order, ground.now)
        else:
            visited = self._visited()
            timed = query.filters.since is not None or query.filters.until is not None
            found, summary = verdict.of_no_match(
                self._doubts(slots, evidence), visited, timed=timed
            )
        since, evicted = query.filters.since, ground.evicted_until
        complete = evicted is None or (since is not None and since > evicted)
        skipped = tuple(self.probes.skipped)
        return Answer(found, hits, count, summary, complete, skipped, visited), used

    def by_text_alone(self) -> 'Search':
        """Return the same search without its pictures and sounds."""
        return replace(self, probes=replace(self.probes, alike={}))

    def weighed(self) -> tuple[Slots, Evidence]:
        """Return the slots that pass the filters, and the evidence on each."""
        views = self.ground.views
        slots = filtering.select(views, self.query.filters)
        if self.example is not None:
            slots = slots[slots != self.example]
        config = self.ground.config
        evidence = matching.weigh(views, slots, self.query, self.sought, self.probes, config)
        if views.spans:
            untimed = np.isnan(filtering.counts(views, slots, self.query.filters))
            evidence.close = evidence.close | (evidence.matches & untimed)
            evidence.matches = evidence.matches & ~untimed
        return slots, evidence

    def _newest_reports(self, slots: Slots) -> Slots | None:
        """Return `states.current`, if any of the candidates is a report of a state."""
        if not pick(self.ground.views.columns['state'], slots).any():
            return None
        return states.current(self.ground, self.query.filters.until)

    def _hits(
        self, slots: Slots, evidence: Evidence, order: ranking.Ranking, newest: Slots | None
    ) -> tuple[list[Hit], list[int]]:
        positions = order.positions
        parts = {name: part.take(positions) for name, part in evidence.parts.items()} | order.parts
        shares = zip(*(part.tolist() for part in parts.values()), strict=True)
        chosen, matches = slots.take(positions).tolist(), evidence.matches.take(positions).tolist()
        found = self.ground.read_many(chosen)
        judged = dict(zip(found, trust.of(self.ground, found), strict=True))
        hits, used = [], []
        for slot, match, share in zip(chosen, matches, shares, strict=True):
            if slot in found:
                superseded = newest is not None and newest[slot] not in (-1, slot)
                reliability, salience, confidence = judged[slot]
                named = dict(zip(parts, share, strict=True))
                hits.append(
                    Hit(
                        found[slot],
                        sum(share),
                        match,
                        named,
                        reliability,
                        superseded,
                        salience,
                        confidence,
                    )
                )
                used += [slot] * match
        return hits, used

    def _visited(self) -> bool | None:
        filters, place = self.query.filters, self.sought.place
        if filters.near is not None and filters.radius is not None:
            centre, radius = filters.near, filters.radius
        elif place:
            centre, radius = place.centre, max(place.extent, self.query.around)
        else:
            return None
        since = -math.inf if filters.since is None else filters.since
        until = math.inf if filters.until is None else filters.until
        columns = self.ground.views.columns
        # Someone may have named a place, or reported its state, without the robot going there.
        then = Filters(since=filters.since, until=filters.until, namespaces=filters.namespaces)
        then.happenings = True
        seen = filtering.select(self.ground.views, then)
        seen = seen[columns['witnessed'].take(seen)]
        if (filtering.distances(columns, seen, centre) <= radius).any():
            return True
        return self.ground.figures.coverage.visited(centre, radius, since, until)

    def _doubts(self, slots: Slots, evidence: Evidence) -> list[str]:
        query, encoders = self.query, self.encoders
        doubts = ['the closest episodes fit only in part'] if evidence.close.any() else []
        if len(slots):
            doubts += [f'skipped {skipped}' for skipped in self.probes.skipped]
        for wanted, model, asked, things in (
            ('has_picture', encoders.image, self.sought.thing or query.picture, 'pictures'),
            ('wants_text', encoders.text, self.sought.thing, 'texts'),
            ('has_sound', encoders.sound, 'sound' in self.probes.alike, 'sounds'),
            ('has_motion', encoders.vibration, 'vibration' in self.probes.alike, 'sensor windows'),
        ):
            waiting = (
                self.ground.views.unembedded(wanted, model.space, slots) if model and asked else ()
            )
            if len(waiting):
                doubts.append(f'{things} still wait to be embedded ({len(waiting)})')
        return doubts
