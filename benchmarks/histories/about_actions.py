"""Questions about failures, success rates, routes, and what led to what."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.histories.history import PLACE_EXTENT, Fact, History
from benchmarks.histories.question import EACH_KIND, Call, Question, first_is, shown, worded
from benchmarks.histories.setting import rows, the
from memory_node import Answer, Context, Lesson, Outcomes, Route


def questions(history: History) -> Iterator[Question]:
    """Yield each kind."""
    for turn in range(EACH_KIND):
        for kinds in (_lesson, _rates, _routes, _sequence):
            yield from kinds(history, turn)


def _task(history: History) -> tuple[str, dict[str, str], list[Fact]]:
    subject, doing, do = history.random.choice(rows(history.setting, 'tasks'))
    return subject, {'doing': doing, 'do': do}, history.where(kind='action', subject=subject)


def _lesson(history: History, turn: int) -> Iterator[Question]:
    subject, slots, actions = _task(history)
    failed = [one.fields['outcome'] == 'failed' for one in actions]
    first = last = max(at for at, one in enumerate(failed) if one)
    while failed[first - 1]:
        first -= 1
    story = actions[first : last + 2]
    ids = [one.id for one in story]

    def called(lesson: Lesson | None) -> bool:
        told = [lesson.failure, *lesson.tried, lesson.fix] if lesson else []
        return [one.id for one in told if one] == ids

    def asked(answer: Answer) -> bool:
        return [hit.episode.id for hit in answer.hits[: len(ids)]] == ids

    words, call = worded(history, 'lesson', turn, **slots), Call('lesson', subject, {})
    yield Question('lesson', words, call, called, asked, ', '.join(map(shown, story)), story)


def _tally(actions: list[Fact]) -> tuple[Callable[[Any], bool], Callable[[Any], bool], str]:
    """Return the tests of a typed call and of `ask`, and what they expect."""
    ended = Counter(one.fields['outcome'] for one in actions)

    def right(result: Answer | Outcomes) -> bool:
        got = result.outcomes if isinstance(result, Answer) else result
        return got is not None and (got.succeeded, got.failed) == (
            ended['succeeded'],
            ended['failed'],
        )

    return right, right, str(dict(ended))


def _rates(history: History, turn: int) -> Iterator[Question]:
    subject, slots, actions = _task(history)
    words = worded(history, 'rate by subject', turn, **slots)
    yield Question('rate by subject', words, Call('outcomes', subject, {}), *_tally(actions))

    place = history.pick('places')
    there = [one for one in history.where(kind='action') if one.place == place]
    words = worded(history, 'rate by place', turn, place=the(place))
    yield Question('rate by place', words, Call('outcomes', '', {'place': place}), *_tally(there))

    # No more than k, so that counting the hits and counting the matches agree.
    few = [name for name, n in Counter(one.place for one in actions).items() if n <= 10]
    place = history.random.choice(few)
    here, there = history.centre(place), [one for one in actions if one.place == place]
    call = Call('attempts', subject, {'near': here, 'radius': PLACE_EXTENT})
    words = worded(history, 'attempts', turn, **slots)
    counted, _, expected = _tally(there)

    def asked(answer: Answer) -> bool:
        # A list of just these attempts also tells how they ended.
        listed = {hit.episode.id for hit in answer.hits} == {one.id for one in there}
        return counted(answer) or (answer.verdict == 'found' and listed)

    yield Question('attempts', words, call, counted, asked, expected, here=here)


def _routes(history: History, turn: int) -> Iterator[Question]:
    for kind in ('route', 'blocked route'):
        yield _route(history, kind, turn, history.pick('places'))


def _route(history: History, kind: str, turn: int, place: str) -> Question:
    action, poses, passage = history.routes[place]
    blocked = history.where(kind='state', subject=passage)[-1].fields['state'] == 'blocked'
    blocks = [passage] if blocked else []

    def called(route: Route | None) -> bool:
        if route is None or route.action.id != action.id or not route.poses:
            return False
        ends = all(
            math.dist((route.poses[at].x, route.poses[at].y), (poses[at].x, poses[at].y)) < 1
            for at in (0, -1)
        )
        return ends and [one.subject for one in route.blocked_by] == blocks

    words, call = worded(history, kind, turn, place=the(place)), Call('route', place, {})
    expected = f'{shown(action)}, blocked by {blocks}'
    return Question(kind, words, call, called, lambda one: called(one.route), expected, [action])


def _sequence(history: History, turn: int) -> Iterator[Question]:
    for kind in ('before', 'after', 'chain'):
        yield _around(history, kind, turn, history.random.choice(list(history.incidents)))


def _around(history: History, kind: str, turn: int, phrase: str) -> Question:
    cause, event, effect = history.incidents[phrase]
    at = history.facts.index(event)
    truth = {
        'before': [history.facts[at - 1]],
        'after': [history.facts[at + 1]],
        'chain': [cause, effect],
    }[kind]

    def called(context: Context) -> bool:
        return [one.id for one in getattr(context, kind)] == [one.id for one in truth]

    words, call = worded(history, kind, turn, event=phrase), Call('context', event.id, {'k': 1})
    return Question(kind, words, call, called, first_is(truth[0]), shown(truth[0]), truth[:1])
