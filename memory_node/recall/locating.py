"""One `locate`: the objects that some words name, as they are now or were at an earlier time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from memory_node.derived.evictions import Evictions
from memory_node.episode import CHANGE, OBJECT, Episode
from memory_node.errors import ModelError, TimedOutError
from memory_node.geometry import Geo, Pose, distance
from memory_node.objects import departures, history, matching, naming
from memory_node.objects.goals import goal_for
from memory_node.objects.history import APPEARED, MOVED
from memory_node.objects.looks import pose_at
from memory_node.objects.matching import Match, Sought
from memory_node.objects.scoring import Scorer, WordVectors, probability
from memory_node.objects.tracked import GONE, PRESENT
from memory_node.prepared_query import ParsedQuery
from memory_node.query import EVERYTHING, Filters, Query
from memory_node.reader import Reader, Row, Snapshot, resolve
from memory_node.recall.embedding import QueryEncoder
from memory_node.recall.search import Search
from memory_node.results import Answer, Hit
from memory_node.text import wording
from memory_node.validation import Vector

_CHANGES = EVERYTHING.where(kinds=(CHANGE,), has=('tracked',))
_MAX_MOVES = 200


class Location(NamedTuple):
    """The checked arguments of `locate`."""

    text: str
    here: Pose | Geo | None
    filters: Filters
    at: float | None
    k: int
    deadline: float | None


def locate(reader: Reader, encoder: QueryEncoder, asked: Location) -> Answer:
    """Answer by the objects; or if none fits, by the episodes that speak of the thing."""
    scorer, started = Scorer(encoder.encoders), time.monotonic()
    with reader.snapshot() as snapshot:
        where, spaces = resolve(snapshot, asked.filters), snapshot.spaces()
        parsed = ParsedQuery.of(asked.text, snapshot.places, where.namespaces)
        if parsed.place and where.near is None:
            near, radius = parsed.place.bounds(0.0)
            where = where.where(near=near, radius=radius)
        timeout = snapshot.config.model_timeout if asked.deadline is None else asked.deadline
    # A box is around one thing, but a patch of ground that is seen from above has 'rocks' on it.
    name, is_whole = naming.sought_in(parsed.thing, singular=not spaces.get(scorer.ground_space))
    skipped: list[str] = []
    sought = _embed(scorer, name, spaces, started + timeout, skipped)
    with reader.snapshot() as snapshot:
        search = _Search(snapshot, scorer, asked, where, sought, skipped)
        answer = search.answer()
    if answer.count and not is_whole:
        summary = f'Taking it to be about "{name}": {wording.continued(answer.summary)}'
        return replace(answer, verdict='uncertain', summary=summary, goal=None)
    if answer.hits or not (parsed.thing or where.near):
        return answer
    left = max(0.0, started + timeout - time.monotonic())
    query = Query(where.where(until=asked.at, not_kinds=('place',)), parsed.thing, k=asked.k)
    query.order, query.deadline = 'latest', None if asked.deadline is None else left
    prepared = encoder.prepare(reader, query)
    with reader.snapshot() as snapshot:
        recalled, _ = Search(snapshot, prepared, encoder.encoders).answer()
        return search.without_objects(answer, recalled)


def _embed(
    scorer: Scorer, name: str, spaces: dict[str, int], until: float, skipped: list[str]
) -> Sought:
    """Embed a name for each model that has seen anything, for as long as there is time."""
    regions, image = scorer.encoders.regions, scorer.encoders.image

    def attempt(embed: Callable[..., Vector], text: str) -> Vector | None:
        try:
            return embed(text, timeout=max(0.0, until - time.monotonic()))
        except (TimedOutError, ModelError) as error:
            why = 'the model did not answer in time' if isinstance(error, TimedOutError) else error
            skipped.extend({f'visual: {why}'}.difference(skipped))
            return None

    def vectors(text: str) -> WordVectors:
        region = crop = None
        if text and regions and spaces.get(regions.space, 0) + spaces.get(scorer.region_space, 0):
            region = attempt(regions.embed_words, text)
        if text and image and spaces.get(scorer.crop_space, 0) + spaces.get(scorer.ground_space, 0):
            crop = attempt(image.embed_words, text)
        return WordVectors(region, crop)

    plain = naming.without_colour(name)
    return Sought(name, vectors(name), vectors(plain) if plain != name else None)


@dataclass
class _Search:
    snapshot: Snapshot
    scorer: Scorer
    asked: Location
    where: Filters
    sought: Sought
    skipped: list[str]

    def answer(self) -> Answer:
        waiting, k = self._count_waiting(), self.asked.k
        matches = self._matches(self.where)
        sure = matching.sure(self.snapshot, matches)
        sure = matching.distinct(self.snapshot, sure, of_any_name=not self.sought.name)
        present = [match for match in sure if match.row.state != GONE]
        gone = [match for match in sure if match.row.state == GONE]
        gone.sort(key=lambda match: -match.row.last_seen)
        if self.asked.here:
            present.sort(key=lambda match: self._metres(match.row))
        hits, goal = self._hits([*present, *gone][:k], matches=True), None
        if present and hits:
            verdict, goal = 'found', self._goal(hits[0].episode)
            is_near = bool(self.asked.here) and math.isfinite(self._metres(present[0].row))
            summary = self._of_present(hits[0].episode, len(present), len(gone), is_near=is_near)
        elif hits := hits or self._hits(self._moved_away()[:k], matches=False):
            verdict, summary = 'none', self._of_absent(hits[0].episode)
        elif hits := self._hits(self._near_miss(matches), matches=False):
            verdict, summary = 'uncertain', self._of_near_miss([hit.episode for hit in hits])
        else:
            verdict, summary = 'none', f'No {self._name()} is known'
        if self.skipped and not present:
            verdict = 'uncertain'
        if doubt := self._doubt(is_present=bool(present), is_known=bool(hits)):
            verdict, summary, goal = 'uncertain', f'{summary}; {doubt}', None
        if waiting:
            summary += f'; {_keyframes(waiting)}'
        complete, skipped = not (doubt or self._has_lost(OBJECT)), tuple(self.skipped)
        return Answer(verdict, hits[:k], len(present), f'{summary}.', complete, skipped, goal=goal)

    def without_objects(self, answer: Answer, recalled: Answer) -> Answer:
        """Complete an answer that has no hit with what a recall has found."""
        complete = answer.complete and recalled.complete
        answer = replace(answer, visited=recalled.visited, complete=complete)
        if recalled.count and self.sought.name:
            latest = wording.describe(recalled.hits[0].episode, self.snapshot.now)
            summary = f'{answer.summary[:-1]}; the latest sign of one is {latest}.'
            hits = [replace(hit, matches=False) for hit in recalled.hits]
            return replace(answer, verdict='uncertain', hits=hits, summary=summary)
        if recalled.visited is False and complete:
            return replace(answer, summary=recalled.summary)
        if recalled.verdict == 'uncertain' and answer.verdict == 'none':
            summary = f'{answer.summary[:-1]}; {wording.continued(recalled.summary)}'
            return replace(answer, verdict='uncertain', summary=summary, skipped=recalled.skipped)
        return answer

    def _doubt(self, *, is_present: bool, is_known: bool) -> str:
        """Say how eviction may have made the answer wrong, or return ''."""
        if not is_present and self._has_lost(OBJECT):
            return 'some objects were evicted'
        # An earlier time is told by undoing the changes since.
        may_differ = is_known or self.where.near is not None
        if self.asked.at is not None and may_differ and self._has_lost(CHANGE):
            return 'later changes were evicted'
        return ''

    def _has_lost(self, kind: str) -> bool:
        at = None if self.asked.at is None else self.snapshot.stored_time(self.asked.at)
        span = (at, None) if kind == CHANGE else (None, at)
        evictions = self.snapshot.view(Evictions)
        return evictions.latest('kind', (kind,), self.where.namespaces, *span) is not None

    def _count_waiting(self) -> int:
        """Count the keyframes that may show more, and note why they have not been read."""
        snapshot, model = self.snapshot, self.scorer.encoders.regions
        frames = EVERYTHING.where(has=('keyframe',), namespaces=self.where.namespaces)
        if model is None:
            is_missing = snapshot.config.region_model.lower() not in ('none', '')
            if is_missing and self.scorer.encoders.image and snapshot.count(frames):
                self.skipped.append('regions: no region model')
            return 0
        waiting = snapshot.count_unembedded(snapshot.select(frames), 'keyframe', model.space)
        self.skipped += [f'regions: {_keyframes(waiting)}'] if waiting else []
        return waiting

    def _matches(self, where: Filters) -> list[Match]:
        at = None if self.asked.at is None else self.snapshot.stored_time(self.asked.at)
        if at is None:
            found = matching.of_objects(self.snapshot, self.scorer, self.sought, where)
        else:
            found = self._earlier_matches(where, at)
        rows = [match.row for match in found]
        left = departures.left_behind(self.snapshot, rows, where.namespaces, at)
        return [match for match in found if match.row.handle not in left]

    def _earlier_matches(self, where: Filters, at: float) -> list[Match]:
        anywhere = where.where(near=None, radius=None, until=at)
        found = matching.of_objects(self.snapshot, self.scorer, self.sought, anywhere)
        found = [match._replace(row=self._as_of(match.row, at)) for match in found]
        return [m for m in found if where.near is None or any(map(where.covers, m.row.positions))]

    def _as_of(self, row: Row, at: float) -> Row:
        """Undo the changes that came after a time, the newest first."""
        for said in self._changes(row.id):
            if said.stamp <= at:
                break
            if MOVED in said.labels and (old := history.old_position(said)) is not None:
                (x, y, z), was_empty = old.tolist(), history.left_at(said) <= at
                row = row._replace(x=x, y=y, z=z, state=GONE if was_empty else PRESENT)
            else:
                row = row._replace(state=GONE if APPEARED in said.labels else PRESENT)
        return row._replace(last_seen=min(row.last_seen, at))

    def _changes(self, object_id: str) -> list[Episode]:
        rows = self.snapshot.select(_CHANGES.where(links_to=object_id), 'newest')
        return self.snapshot.read(rows)

    def _moved_away(self) -> list[Match]:
        """Return the objects that have left the place that is asked about for another."""
        if self.where.near is None or not self.sought.name:
            return []
        moves = _CHANGES.where(
            labels=(MOVED,), namespaces=self.where.namespaces, until=self.asked.at
        )
        left = {
            history.object_of(said)
            for said in self.snapshot.read(self.snapshot.select(moves, 'newest', _MAX_MOVES))
            if said.target and (old := history.old_position(said)) is not None
            if self.where.covers(pose_at(old, said.target))
        }
        matches = self._matches(self.where.where(near=None, radius=None)) if left else []
        return [match for match in matching.sure(self.snapshot, matches) if match.row.id in left]

    def _near_miss(self, matches: list[Match]) -> list[Match]:
        """Return the likeliest object that is not sure, with its best frame; or else a frame."""
        if best := next((match for match in matches if match.row.state != GONE), None):
            links = [link for one in self.snapshot.read([best.row]) for link in one.links]
            frames = list(filter(None, (self.snapshot.find(link.id) for link in links)))
            return [best, *(best._replace(row=row) for row in frames[:1])]
        then = self.where.where(until=self.asked.at)
        frame = matching.of_keyframes(self.snapshot, self.scorer, self.sought, then)
        return [frame] if frame else []

    def _evidence(self, one: Episode) -> list[Episode]:
        return self.snapshot.read(filter(None, (self.snapshot.find(link.id) for link in one.links)))

    def _goal(self, one: Episode) -> Pose | None:
        if one.target is None:
            return None
        views = [each.pose for each in (one, *self._evidence(one)) if each.pose]
        here = self.asked.here if isinstance(self.asked.here, Pose) else None
        return goal_for(self.snapshot, one.target, one.extent or 0.0, seen_from=views, here=here)

    def _metres(self, row: Row) -> float:
        here = self.asked.here
        here = self.snapshot.on_current_map(here) if isinstance(here, Pose) else here
        gaps = (distance(here, there) for there in row.positions if here)
        return min((metres for metres in gaps if metres is not None), default=math.inf)

    def _hits(self, shown: list[Match], *, matches: bool) -> list[Hit]:
        by_id, hits = {match.row.id: match for match in shown}, []
        for hit in self.snapshot.as_hits(self.snapshot.read(match.row for match in shown)):
            one, match = hit.episode, by_id[hit.episode.id]
            if self.asked.at is not None and one.kind == OBJECT:
                row = match.row
                target = one.target and pose_at(np.array([row.x, row.y, row.z]), one.target)
                one = replace(one, target=target, state=row.state, last_seen=row.last_seen)
            score = probability(match.log_odds)
            parts = {'words' if match.by_name else 'visual': score}
            hits.append(replace(hit, episode=one, score=score, parts=parts, matches=matches))
        return hits

    def _name(self, one: Episode | None = None) -> str:
        is_named = one and (one.subject in one.labels or not self.sought.name)
        return one.subject if one and is_named else self.sought.name or 'object'

    def _seen(self, one: Episode) -> str:
        return f'last seen {wording.ago(one.last_seen, self.snapshot.now)}'

    def _of_present(self, one: Episode, count: int, gone: int, *, is_near: bool) -> str:
        now = self.snapshot.now
        verb = 'is' if self.asked.at is None else 'was'
        place = (
            f'{verb}{wording.where(one)}' if one.target else f'was{wording.where(one) or " seen"}'
        )
        told = f'{self._name(one)} {place}, {self._seen(one)}'
        first = 'nearest' if is_near else 'surest'
        summary = f'Found {count}; the {first} {told}' if count > 1 else f'The {told}'
        latest = self._changes(one.id)[:1] if self.asked.at is None else []
        if latest and MOVED in latest[0].labels:
            summary += f'; it was found to have moved {wording.ago(latest[0].stamp, now)}'
        return summary + (f'; {gone} more {"is" if gone == 1 else "are"} gone' if gone else '')

    def _of_absent(self, one: Episode) -> str:
        if one.state != GONE:
            return f'The {self._name(one)} has moved away, and is{wording.where(one)}'
        verb = 'is' if self.asked.at is None else 'was'
        return f'The {self._name(one)} {verb} gone: it was{wording.where(one)}, {self._seen(one)}'

    def _of_near_miss(self, shown: list[Episode]) -> str:
        one, frames = shown[0], [each for each in shown if each.attachments]
        look = f'; see frame {frames[0].id}' if frames else ''
        what = f'"{one.subject}"' if one.subject not in ('', naming.UNNAMED) else 'something'
        return f'No sure {self._name()}: the closest is {what}{wording.where(one)}{look}'


def _keyframes(count: int) -> str:
    waiting = f'{count} keyframes still wait' if count > 1 else '1 keyframe still waits'
    return f'{waiting} for the model'
