"""Answering a question in plain words, by the typed calls that a user could have made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from memory_node.derived.lessons import Lessons
from memory_node.derived.states import States
from memory_node.episode import OBJECT, Episode
from memory_node.errors import LimitError, NotFoundError
from memory_node.geometry import Geo, Pose
from memory_node.objects.tracked import GONE
from memory_node.prepared_query import ParsedQuery
from memory_node.query import Filters
from memory_node.questions import plan as plans
from memory_node.questions import topic
from memory_node.questions.reading import Plan
from memory_node.questions.states import agree
from memory_node.questions.when import When
from memory_node.reader import Reader, listing, resolve
from memory_node.recall.surroundings import causes_of
from memory_node.results import Answer, Context
from memory_node.text import wording
from memory_node.text.terms import name_key

if TYPE_CHECKING:
    from memory_node.memory import Memory

_ORDERS = {'': 'relevance', 'earliest': 'earliest', 'nearest': 'nearest'}


class _UnanswerableError(Exception):
    """The question was understood, but something that it rests on is not known."""


@dataclass(frozen=True)
class Asking:
    """One question's circumstances. `reader` is for the names that the memory holds."""

    memory: 'Memory'
    reader: Reader
    here: Pose | Geo | None
    namespaces: tuple[str, ...]
    k: int
    reinforce: bool
    deadline: float | None

    def answer(self, question: str) -> Answer:
        """Answer a question."""
        with self.reader.snapshot() as snapshot:
            plan = plans.of(question, snapshot)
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
            return calls.get(plan.call, self._thing)(plan)
        except (_UnanswerableError, NotFoundError, LimitError) as why:
            return Answer('uncertain', [], 0, str(why), understood=f'{plan.call}({plan.text!r})')

    def _thing(self, plan: Plan) -> Answer:
        """Answer by objects how things are now, and by episodes what has happened."""
        when, is_named = plan.when, plan.text and not (plan.subject or plan.outcome or plan.value)
        if not (plan.call and is_named) or when.since is not None or when.until is not None:
            return self._search(plan)
        located = self._locate(plan) if plan.of_objects else None
        if located and located.hits and located.verdict != 'uncertain':
            return located
        recalled = self._search(plan)
        if located is None:
            is_unseen = not recalled.count and plan.call in ('latest', 'nearest')
            located = self._locate(plan) if is_unseen and self._has_images() else None
            return located if located and located.count else recalled
        is_in_words = any(hit.matches and hit.episode.text for hit in recalled.hits)
        if located.hits and located.hits[0].episode.state == GONE:
            return located
        # That a whole image is like some words is weak evidence, once its regions say otherwise.
        return located if self._has_objects() and not is_in_words else recalled

    def _locate(self, plan: Plan) -> Answer:
        bounds, here = self._bounds(plan), self.here
        near, radius = bounds['near'], bounds['radius']
        if plan.call == 'nearest' and not isinstance(near, str):
            here, near = near or self._here(), None if radius is None else near
        elif near is None and plan.where.around:
            with self.reader.snapshot() as snapshot:
                place = ParsedQuery.of(plan.text, snapshot.places).place
            near = place and place.name
        shown: dict[str, Any] = {'here': here, 'near': near, 'radius': radius, 'at': plan.when.at}
        if plan.call == 'nearest' and isinstance(near, str):
            with self.reader.snapshot() as snapshot:
                centre = resolve(snapshot, Filters(near)).near
            shown |= {'here': getattr(centre, 'centre', centre), 'near': radius and near}
        options: dict[str, Any] = {
            'namespaces': self.namespaces,
            'k': self.k,
            'deadline': self.deadline,
        }
        answer = self.memory.locate(plan.text, **shown, **options)
        return replace(answer, understood=wording.call('locate', plan.text, **shown))

    def _has_objects(self) -> bool:
        with self.reader.snapshot() as snapshot:
            return bool(snapshot.count(Filters(kinds=OBJECT, has=('tracked',))))

    def _search(self, plan: Plan) -> Answer:
        order = _ORDERS.get(plan.call, plan.order)
        answer = self._recall(plan, plan.text, order)
        if not plan.call:
            summary = (
                f'Not understood, so this is a plain recall: {wording.continued(answer.summary)}'
            )
            return replace(answer, summary=summary, understood=f'plain {answer.understood}')
        if not answer.count and plan.described and self._has_images():
            whole = self._recall(plan, plan.described, order)
            answer = whole if whole.count else answer
        if not answer.count and plan.core not in ('', plan.text):
            loose = self._recall(plan, plan.core, order)
            if loose.count:
                summary = f'Taking it to be about "{plan.core}": {wording.continued(loose.summary)}'
                return replace(loose, verdict='uncertain', summary=summary)
        if answer.count and answer.hits and _is_look_alike(answer.hits[0].episode, plan.core):
            summary = f'The words of "{plan.core}" stand apart: {wording.continued(answer.summary)}'
            return replace(answer, verdict='uncertain', summary=summary)
        if answer.verdict == 'uncertain' and plan.text:
            return replace(answer, hits=self._recall(plan, plan.text, 'relevance').hits)
        if answer.verdict == 'none' and answer.visited and not self._names_a_thing(plan):
            return replace(answer, summary='The robot was there, and remembers nothing happening.')
        return answer

    def _has_images(self) -> bool:
        with self.reader.snapshot() as snapshot:
            return bool(snapshot.count(Filters(has=('image',))))

    def _names_a_thing(self, plan: Plan) -> bool:
        with self.reader.snapshot() as snapshot:
            return bool(plan.subject or ParsedQuery.of(plan.text, snapshot.places).thing)

    def _recall(self, plan: Plan, text: str, order: str) -> Answer:
        named = {'subject': plan.subject, 'outcome': plan.outcome, 'state': plan.value}
        shown: dict[str, Any] = named | self._bounds(plan) | {'order': order}
        if plan.call == 'nearest' and shown['near'] is None:
            shown['near'] = self._here()
        answer = self.memory.recall(
            text,
            **shown,
            not_kinds='place' if plan.call and order != 'nearest' else None,
            around=plan.where.around,
            namespaces=self.namespaces,
            k=self.k,
            reinforce=self.reinforce,
            deadline=self.deadline,
        )
        return replace(answer, understood=wording.call('recall', text, **shown))

    def _latest(self, text: str, **filters: Any) -> list[Episode]:
        """Look something up on the way to an answer."""
        options: dict[str, Any] = {'order': 'latest', 'reinforce': False, 'deadline': self.deadline}
        answer = self.memory.recall(text, namespaces=self.namespaces, **options | filters)
        return [hit.episode for hit in answer.hits]

    def _state(self, plan: Plan) -> Answer:
        state = self.memory.state(plan.subject, at=plan.when.at, namespaces=self.namespaces)
        reply = ''
        if state.known and plan.value:
            agrees = agree(plan.value, state.value)
            with self.reader.snapshot() as snapshot:
                own = snapshot.view(States).values(name_key(plan.subject))
            if agrees is not None or plan.value in own:
                reply = 'Yes: ' if agrees else 'No: '
        verdict = 'found' if state.known else 'uncertain' if state.history else 'none'
        understood = wording.call('state', state.subject, at=plan.when.at)
        answer = self._listing(state.evidence, reply + state.summary, understood, state=state)
        return replace(answer, verdict=verdict)

    def _place(self, plan: Plan) -> Answer:
        with self.reader.snapshot() as snapshot:
            place = snapshot.places.named(plan.place, self.namespaces)
        readable = place and (not self.namespaces or place.ns in self.namespaces)
        found = [self.memory.get(place.id)] if place and readable else []
        summary = (
            f'{plan.place} is{wording.where(found[0])}.' if found else 'No place has that name.'
        )
        return self._listing(found, summary, wording.call('recall', plan.place, kinds=['place']))

    def _lesson(self, plan: Plan) -> Answer:
        bounds = self._bounds(plan, plan.place)
        understood = wording.call('lesson', plan.subject or '*', **bounds)
        lesson = self.memory.lesson(plan.subject or '*', **bounds, namespaces=self.namespaces)
        if lesson is None and plan.subject and not self._is_subject(plan.subject):
            words = plan.text or plan.subject
            for failure in self._latest(words, **bounds, outcome='failed', k=1, deadline=0):
                by_then: dict[str, Any] = bounds | {
                    'until': failure.last_seen,
                    'namespaces': self.namespaces,
                }
                lesson = self.memory.lesson(failure.subject or '*', **by_then)
        if lesson is None:
            summary = f'No failure of {plan.subject or "any action"} is remembered.'
            return self._listing([], summary, understood)
        episodes = [lesson.failure, *lesson.tried, *filter(None, [lesson.fix])]
        return self._listing(episodes, lesson.summary, understood, lesson=lesson)

    def _is_subject(self, subject: str) -> bool:
        with self.reader.snapshot() as snapshot:
            return bool(snapshot.view(Lessons).meant_by(subject))

    def _rate(self, plan: Plan) -> Answer:
        bounds = self._bounds(plan, plan.place)
        timed = bounds['since'] is not None or bounds['until'] is not None
        bounded = timed or bounds['near'] not in (None, plan.place) or plan.where.near
        # The tallies count evicted actions too, but know neither dates nor positions.
        asked = bounds if bounded else {'place': plan.place}
        outcomes = self.memory.outcomes(plan.subject, **asked, namespaces=self.namespaces)
        with self.reader.snapshot() as snapshot:
            filters = resolve(snapshot, Filters(**bounds, namespaces=self.namespaces))
            actions = snapshot.view(Lessons).actions(plan.subject, filters)
            latest = snapshot.read(snapshot.select(actions, 'newest', self.k))
        count = outcomes.succeeded + outcomes.failed + outcomes.canceled
        summary = (
            f'Of {count} attempts, {wording.ended(outcomes)}.' if count else 'It was never tried.'
        )
        understood = wording.call('outcomes', plan.subject, **asked)
        answer = self._listing(latest, summary, understood, outcomes=outcomes)
        return replace(answer, count=count, verdict='found' if count else 'none')

    def _route(self, plan: Plan) -> Answer:
        route = self.memory.route(plan.place, namespaces=self.namespaces) if plan.place else None
        summary = route.summary if route else f'No way to {plan.place or "there"} is remembered.'
        found = [route.action] if route else []
        return self._listing(found, summary, wording.call('route', plan.place), route=route)

    def _neighbours(self, plan: Plan) -> Answer:
        anchors = self._search(plan)
        if not (anchors.count and anchors.hits):
            return anchors
        anchor, before = anchors.hits[0].episode, plan.call == 'before'
        if plan.sought:
            bound = When(until=anchor.stamp) if before else When(since=anchor.last_seen)
            return self._search(
                Plan('latest' if before else 'earliest', bound, plan.where, plan.sought)
            )
        context = self._context(anchor)
        found = context.before if before else context.after
        neighbour = self._describe(found[0]) if found else 'nothing remembered'
        summary = f'Just {plan.call} {wording.what(anchor)} came {neighbour}.'
        answer = self._listing(found, summary, f'context({anchors.understood}).{plan.call}')
        return replace(answer, verdict=anchors.verdict) if found else answer

    def _cause(self, plan: Plan) -> Answer:
        anchors = self._search(plan)
        if not (anchors.count and anchors.hits):
            return anchors
        anchor = anchors.hits[0].episode
        context = self._context(anchor)
        causes = causes_of(anchor, context.chain)[:: -1 if plan.root else 1]
        understood = f'context({anchors.understood}).chain'
        if causes:
            cause = self._describe(causes[0])
            summary = f'{wording.what(anchor)} was caused by {cause}.'
            rest = [episode for episode in context.chain if episode not in causes]
            return replace(
                self._listing(causes + rest, summary, understood), verdict=anchors.verdict
            )
        if anchor.reasoning:
            return self._listing([anchor], f'{wording.what(anchor, reasoned=True)}.', understood)
        summary = f'No cause of {wording.what(anchor)} is recorded; these came just before it.'
        return replace(self._listing(context.before, summary, understood), verdict='uncertain')

    def _context(self, anchor: Episode) -> Context:
        context = self.memory.context(anchor.id, k=self.k)
        chain = [one for one in context.chain if not self.namespaces or one.ns in self.namespaces]
        return replace(context, chain=chain)

    def _bounds(self, plan: Plan, place: str = '') -> dict[str, Any]:
        """Return the arguments that limit a call in space and time."""
        where, when = plan.where, plan.when
        near = self._here() if where.here else where.near
        near = self._landmark(where.landmark) if where.landmark else near or place or None
        return {'near': near, 'radius': where.radius, 'since': when.since, 'until': when.until}

    def _here(self) -> Pose | Geo:
        if self.here is None:
            raise _UnanswerableError("The question needs the robot's position, which is not known.")
        return self.here

    def _landmark(self, words: str) -> Pose | Geo:
        for episode in self._latest(words):
            if position := episode.target or episode.pose or episode.geo:
                return position
        raise _UnanswerableError(f'Memory does not know where {words} is.')

    def _describe(self, episode: Episode) -> str:
        with self.reader.snapshot() as snapshot:
            return wording.describe(episode, snapshot.now)

    def _listing(
        self, episodes: list[Episode], summary: str, understood: str, **more: Any
    ) -> Answer:
        with self.reader.snapshot() as snapshot:
            return listing(snapshot, episodes, summary, understood, **more)


def _is_look_alike(episode: Episode, thing: str) -> bool:
    return topic.is_split_in(thing, '\n'.join((episode.text, episode.subject, *episode.labels)))
