"""One recall: filter, match and rank in the snapshot, and then the verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memory_node.derived.coverage import Coverage
from memory_node.derived.evictions import EVICTED, Evictions
from memory_node.derived.lessons import Lessons
from memory_node.derived.tallies import outcomes_of
from memory_node.encoders.encoders import Encoders
from memory_node.prepared_query import PreparedQuery
from memory_node.query import HAPPENINGS, Trait
from memory_node.reader import Matches, Rows, Snapshot
from memory_node.results import CAPPED, Answer
from memory_node.text import wording

IN_PART = 'the closest episodes fit only in part'
_FIRST_HIT = {'relevance': 'best', 'latest': 'latest', 'earliest': 'first', 'nearest': 'nearest'}
_ABSENT = {
    None: 'Nothing in memory matches.',
    True: 'The robot has been there, and did not see it.',
    False: 'The robot has never been there, so memory cannot say.',
}
_NOT_THEN = 'The robot was not there at that time, so memory cannot say.'
_OF_A_FLEET = {
    _ABSENT[True]: 'A robot has been there, and none saw it.',
    _ABSENT[False]: 'No robot has been there, so memory cannot say.',
    _NOT_THEN: 'No robot was there at that time, so memory cannot say.',
}


@dataclass(slots=True)
class Search:
    """A query that is ready to run."""

    snapshot: Snapshot
    prepared: PreparedQuery
    encoders: Encoders

    def answer(self) -> tuple[Answer, Rows]:
        """Return the answer, and the rows of its hits that match."""
        query, visited = self.prepared.query, None
        found = self.snapshot.search(self.prepared)
        complete = not self.snapshot.view(Evictions).may_match(query.filters)
        if found.total:
            verdict, summary = 'found', _of_matches(found, query.order, self.snapshot.now)
        else:
            visited = self._visited()
            timed = query.filters.since is not None or query.filters.until is not None
            doubts = self._doubts(found) + ([] if complete else [EVICTED])
            verdict, summary = _of_no_match(doubts, visited, timed=timed)
            if len(self.snapshot.robots) > 1:
                summary = _OF_A_FLEET.get(summary, summary)
        skipped = tuple(self.prepared.embeddings.skipped)
        if found.is_capped:
            complete, skipped = False, (*skipped, f'{CAPPED} {found.total}')
        answer = Answer(verdict, found.hits, found.total, summary, complete, skipped, visited)
        return answer, found.used

    def attempts(self) -> Answer:
        """Answer with the ended actions whose subject is the query's text, or with its words."""
        snapshot, query = self.snapshot, self.prepared.query
        lessons = snapshot.view(Lessons)
        is_subject = not query.text or snapshot.count(lessons.actions(query.text, HAPPENINGS))
        of_goal = lessons.actions(query.text, query.filters) if is_subject else None
        found = snapshot.search_attempts(self.prepared, of_goal)
        ended = found.matching.outcomes()
        outcomes, count = outcomes_of(ended), ended.total()
        skipped = tuple(self.prepared.embeddings.skipped)
        if found.is_capped:
            skipped += ('visual: only the latest attempts were compared',)
        complete = not snapshot.view(Evictions).may_match(query.filters.where(has=('outcome',)))
        verdict = 'found' if count else 'uncertain' if skipped or not complete else 'none'
        if count:
            summary = f'Of {count} like attempts, {wording.ended(outcomes)}.'
        elif complete:
            summary = 'No attempt was like this one.'
        else:
            summary = 'No stored attempt was like this one, but some were evicted.'
        return Answer(verdict, found.hits, count, summary, complete, skipped, outcomes=outcomes)

    def _visited(self) -> bool | None:
        """Tell whether the robot has been at the place that the query is about, if there is one."""
        query, place = self.prepared.query, self.prepared.parsed.place
        filters = query.filters
        if filters.near is not None and filters.radius is not None:
            near, radius = filters.near, filters.radius
        elif place:
            near, radius = place.bounds(query.place_radius)
        else:
            return None
        # Someone may have named a place, or reported its state, without the robot going there.
        there = HAPPENINGS.where(near=near, radius=radius, has=('witnessed',))
        then = there.where(since=filters.since, until=filters.until, namespaces=filters.namespaces)
        if self.snapshot.select(then, limit=1):
            return True
        since = -math.inf if filters.since is None else filters.since
        until = math.inf if filters.until is None else filters.until
        return self.snapshot.view(Coverage).visited(near, radius, since, until)

    def _doubts(self, found: Matches) -> list[str]:
        """Return the reasons that a match could have been missed."""
        (query, parsed, embeddings), encoders = self.prepared, self.encoders
        doubts = [IN_PART] if found.has_near_miss else []
        if found.missed:
            doubts += [f'skipped {skipped}' for skipped in embeddings.skipped]
        searched: list[tuple[Trait, Any, object, str]] = [
            ('image', encoders.image, parsed.thing or query.image, 'images'),
            ('text', encoders.text, parsed.thing, 'texts'),
            ('sound', encoders.sound, 'sound' in embeddings.alike, 'sounds'),
            ('motion', encoders.vibration, 'vibration' in embeddings.alike, 'sensor windows'),
        ]
        for content, model, asked, things in searched:
            count = (
                model
                and asked
                and self.snapshot.count_unembedded(found.missed, content, model.space)
            )
            doubts += [f'{things} still wait to be embedded ({count})'] if count else []
        return doubts


def _of_matches(found: Matches, order: str, now: float) -> str:
    """Sum up an answer that has matches."""
    hits, count = found.hits, f'{"more than " * found.is_capped}{found.total}'
    first = next((hit for hit in hits if hit.matches), None)
    if first is None:
        above = wording.describe(hits[0].episode, now) if hits else 'others'
        return f'Found {count}, ranked below {above}.'
    described = wording.describe(first.episode, now) + (
        ', since superseded' if first.superseded else ''
    )
    return (
        f'Found {count}; the {_FIRST_HIT[order]} is {described}.'
        if found.total > 1
        else f'Found {described}.'
    )


def _of_no_match(doubts: Sequence[str], visited: bool | None, *, timed: bool) -> tuple[str, str]:
    """Return the verdict and the summary. `doubts` are the reasons that a match could be missed."""
    if doubts:
        return 'uncertain', f'No sure match: {"; ".join(doubts)}.'
    if visited is False and timed:
        return 'none', _NOT_THEN
    return 'none', _ABSENT[visited]
