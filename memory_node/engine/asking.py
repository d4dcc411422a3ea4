"""Answering a question in plain words, by the call that its plan names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from memory_node.engine import advising, recalling
from memory_node.engine.engine import Engine
from memory_node.engine.recalling import unscored
from memory_node.episode import Episode
from memory_node.errors import NotFoundError
from memory_node.geometry import Geo, Pose
from memory_node.knowledge import lessons, routes, sequence, states
from memory_node.query import Filters, Query
from memory_node.questions import plan as plans
from memory_node.questions import topic, values
from memory_node.questions.reading import Plan
from memory_node.questions.when import When
from memory_node.recall.sought import Sought
from memory_node.results import Answer, Context, Lesson
from memory_node.text import wording
from memory_node.text.terms import name_key

_ORDERS = {'': 'relevance', 'earliest': 'earliest', 'nearest': 'nearest'}


class _UnanswerableError(Exception):
    """The question was understood, but something that it rests on is not known."""


@dataclass(frozen=True)
class Asking:
    """One question's circumstances."""

    core: Engine
    here: Pose | Geo | None
    namespaces: tuple[str, ...]
    k: int
    reinforce: bool
    deadline: float | None

    def answer(self, question: str) -> Answer:
        """Answer a question."""
        with self.core.ground() as ground:
            plan = plans.of(question, ground)
        calls: dict[str, Callable[[Plan], Answer]] = {
            'state': self._state,
            'place': self._place,
            'lesson': self._lesson,
            'rate': self._rate,
            'route': self._route,
            'cause': self._cause,
            'before': self._neighbours,
            'after': self._neighbours,
        }
        try:
            if plan.doubt:
                raise _UnanswerableError(plan.doubt)
            return calls.get(plan.call, self._search)(plan)
        except (_UnanswerableError, NotFoundError) as why:
            return Answer('uncertain', [], 0, str(why), understood=f'{plan.call}({plan.text!r})')

    def _search(self, plan: Plan) -> Answer:
        order = _ORDERS.get(plan.call, plan.order)
        answer = self._recall(plan, plan.text, order)
        if not plan.call:
            summary = f'Not understood, so this is a plain recall: {_continued(answer.summary)}'
            return replace(answer, summary=summary, understood=f'plain {answer.understood}')
        if not answer.count and plan.described and self._has_pictures():
            whole = self._recall(plan, plan.described, order)
            answer = whole if whole.count else answer
        if not answer.count and plan.core not in ('', plan.text):
            loose = self._recall(plan, plan.core, order)
            if loose.count:
                summary = f'Taking it to be about "{plan.core}": {_continued(loose.summary)}'
                return replace(loose, verdict='uncertain', summary=summary)
        if answer.count and answer.hits and _is_look_alike(answer.hits[0].episode, plan.core):
            summary = f'The words of "{plan.core}" stand apart: {_continued(answer.summary)}'
            return replace(answer, verdict='uncertain', summary=summary)
        if answer.verdict == 'uncertain' and plan.text:
            return replace(answer, hits=self._recall(plan, plan.text, 'relevance').hits)
        if answer.verdict == 'none' and answer.visited and not self._names_a_thing(plan):
            return replace(answer, summary='The robot was there, and remembers nothing happening.')
        return answer

    def _has_pictures(self) -> bool:
        with self.core.ground() as ground:
            return bool(ground.views.columns['has_picture'].any())

    def _names_a_thing(self, plan: Plan) -> bool:
        with self.core.ground() as ground:
            return bool(plan.subject or Sought.of(plan.text, ground.views.places).thing)

    def _recall(self, plan: Plan, text: str, order: str) -> Answer:
        filters = self._filters(plan)
        filters.subject, filters.outcome, filters.state = plan.subject, plan.outcome, plan.value
        filters.happenings = bool(plan.call) and order != 'nearest'
        if plan.call == 'nearest' and filters.near is None:
            filters.near = self._here()
        understood = wording.call('recall', text, **_arguments(filters), order=order)
        around = self.core.config.near_radius if plan.where.around else 0.0
        query = Query(filters, text, k=self.k, order=order, deadline=self.deadline, around=around)
        answer = recalling.recall(self.core, query, reinforce=self.reinforce)
        return replace(answer, understood=understood)

    def _state(self, plan: Plan) -> Answer:
        with self.core.ground() as ground:
            state = states.state(ground, plan.subject, plan.when.at, self.namespaces)
            own = states.values(ground, name_key(plan.subject))
        reply = ''
        if state.known and plan.value:
            agrees = values.agree(plan.value, state.value)
            if agrees is not None or plan.value in own:
                reply = 'Yes: ' if agrees else 'No: '
        verdict = 'found' if state.known else 'uncertain' if state.history else 'none'
        understood = wording.call('state', state.subject, at=plan.when.at)
        answer = unscored(self.core, state.evidence, reply + state.summary, understood, state=state)
        return replace(answer, verdict=verdict)

    def _place(self, plan: Plan) -> Answer:
        with self.core.ground() as ground:
            place = ground.views.places.named(plan.place, self.namespaces)
            found = ground.episodes([place.slot] if place else [])
        found = [one for one in found if not self.namespaces or one.ns in self.namespaces]
        summary = (
            f'{plan.place} is{wording.where(found[0])}.' if found else 'No place has that name.'
        )
        return unscored(
            self.core, found, summary, wording.call('recall', plan.place, kinds=['place'])
        )

    def _lesson(self, plan: Plan) -> Answer:
        filters = self._filters(plan)
        filters.near = filters.near or plan.place or None
        understood = wording.call('lesson', plan.subject, **_arguments(filters))
        with self.core.ground() as ground:
            self.core.locate(filters, default_radius=True)
            lesson = advising.lesson(ground, plan.subject, filters)
            is_subject = not plan.subject or lessons.meant_by(ground, plan.subject)
        if lesson is None and not is_subject:
            lesson = self._lesson_by_words(plan.text or plan.subject, filters)
        if lesson is None:
            return unscored(
                self.core,
                [],
                f'No failure of {plan.subject or "any action"} is remembered.',
                understood,
            )
        episodes = [lesson.failure, *lesson.tried, *filter(None, [lesson.fix])]
        return unscored(self.core, episodes, lesson.summary, understood, lesson=lesson)

    def _lesson_by_words(self, words: str, filters: Filters) -> Lesson | None:
        failures = Query(replace(filters, outcome='failed'), words, k=1, order='latest', deadline=0)
        for hit in recalling.recall(self.core, failures, reinforce=False).hits:
            by_then = replace(filters, until=hit.episode.last_seen)
            with self.core.ground() as ground:
                return advising.lesson(ground, hit.episode.subject, by_then)
        return None

    def _rate(self, plan: Plan) -> Answer:
        filters = self._filters(plan)
        with self.core.ground() as ground:
            bounded = (
                filters.near is not None or filters.since is not None or filters.until is not None
            )
            filters.near = filters.near or plan.place or None
            understood = wording.call('outcomes', plan.subject, **_arguments(filters))
            self.core.locate(filters, default_radius=True)
            slots = lessons.actions(ground, plan.subject, filters)
            if bounded:  # The tallies know neither dates nor positions.
                outcomes = lessons.counted(ground, slots)
            else:
                outcomes = lessons.outcomes(ground, plan.subject, plan.place, self.namespaces)
            latest = ground.episodes(ground.in_order(slots)[::-1][: self.k])
        count = outcomes.succeeded + outcomes.failed + outcomes.canceled
        summary = (
            f'Of {count} attempts, {wording.ended(outcomes)}.' if count else 'It was never tried.'
        )
        answer = unscored(self.core, latest, summary, understood, outcomes=outcomes)
        return replace(answer, count=count, verdict='found' if count else 'none')

    def _route(self, plan: Plan) -> Answer:
        with self.core.ground() as ground:
            route = routes.route(ground, plan.place, self.namespaces) if plan.place else None
        summary = route.summary if route else f'No way to {plan.place or "there"} is remembered.'
        found = [route.action] if route else []
        return unscored(self.core, found, summary, wording.call('route', plan.place), route=route)

    def _neighbours(self, plan: Plan) -> Answer:
        anchors = self._search(plan)
        if not anchors.count:
            return anchors
        anchor, before = anchors.hits[0].episode, plan.call == 'before'
        if plan.sought:
            bound = When(until=anchor.stamp) if before else When(since=anchor.last_seen)
            return self._search(
                Plan('latest' if before else 'earliest', bound, plan.where, plan.sought)
            )
        context = self._context(anchor)
        found = context.before if before else context.after
        neighbour = wording.describe(found[0], self.core.now()) if found else 'nothing remembered'
        summary = f'Just {plan.call} {wording.what(anchor)} came {neighbour}.'
        answer = unscored(self.core, found, summary, f'context({anchors.understood}).{plan.call}')
        return replace(answer, verdict=anchors.verdict) if found else answer

    def _cause(self, plan: Plan) -> Answer:
        anchors = self._search(plan)
        if not anchors.count:
            return anchors
        anchor = anchors.hits[0].episode
        context = self._context(anchor)
        causes = sequence.causes(anchor, context.chain)[:: -1 if plan.root else 1]
        understood = f'context({anchors.understood}).chain'
        if causes:
            cause = wording.describe(causes[0], self.core.now())
            summary = f'{wording.what(anchor)} was caused by {cause}.'
            rest = [episode for episode in context.chain if episode not in causes]
            return replace(
                unscored(self.core, causes + rest, summary, understood), verdict=anchors.verdict
            )
        if anchor.reasoning:
            return unscored(
                self.core, [anchor], f'{wording.what(anchor, reasoned=True)}.', understood
            )
        summary = f'No cause of {wording.what(anchor)} is recorded; these came just before it.'
        return replace(
            unscored(self.core, context.before, summary, understood), verdict='uncertain'
        )

    def _context(self, anchor: Episode) -> Context:
        archive = self.core.archive()
        with self.core.ground(archive) as ground:
            return sequence.context(
                ground, archive.slot_of(anchor.id), anchor, self.k, (), self.namespaces
            )

    def _filters(self, plan: Plan) -> Filters:
        where = plan.where
        near = self._here() if where.here else where.near
        if where.landmark:
            near = self._landmark(where.landmark)
        return Filters(
            near, where.radius, plan.when.since, plan.when.until, namespaces=self.namespaces
        )

    def _here(self) -> Pose | Geo:
        if self.here is None:
            raise _UnanswerableError("The question needs the robot's position, which is not known.")
        return self.here

    def _landmark(self, words: str) -> Pose | Geo:
        query = Query(
            Filters(namespaces=self.namespaces), words, order='latest', deadline=self.deadline
        )
        for hit in recalling.recall(self.core, query, reinforce=False).hits:
            if position := hit.episode.target or hit.episode.pose or hit.episode.geo:
                return position
        raise _UnanswerableError(f'Memory does not know where {words} is.')


def _is_look_alike(episode: Episode, thing: str) -> bool:
    return topic.is_split_in(thing, '\n'.join((episode.text, episode.subject, *episode.labels)))


def _arguments(filters: Filters) -> dict[str, Any]:
    names = ('subject', 'outcome', 'state', 'near', 'radius', 'since', 'until')
    return {name: getattr(filters, name) for name in names}


def _continued(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
