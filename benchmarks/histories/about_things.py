"""Questions about what was seen, where and when, and about what never was."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.histories.generate import UNSEEN_COLOURS, UNSEEN_NUMBERS
from benchmarks.histories.history import HOUR, MIDNIGHT, NOW, Fact, History
from benchmarks.histories.question import (
    EACH_KIND,
    Judge,
    Question,
    all_of,
    first_is,
    recall,
    shown,
    worded,
)
from benchmarks.histories.setting import forms, plural, rows, the
from memory_node import Geo, Pose

_PERIODS = {
    'last hour': (NOW - HOUR, NOW),
    'today': (MIDNIGHT, NOW),
    'yesterday': (MIDNIGHT - 24 * HOUR, MIDNIGHT),
}


def questions(history: History) -> Iterator[Question]:
    """Yield each kind."""
    for turn in range(EACH_KIND):
        for kinds in (_in_order, _in_periods, _around_here, _in_places):
            yield from kinds(history, turn)
    yield from _never_seen(history)


def _thing(history: History, since: float = 0, until: float = NOW) -> tuple[str, Fact]:
    """Draw by sighting, so that the question has an answer."""
    seen = [one for one in history.facts if one.names and since <= one.stamp <= until]
    fact = history.random.choice(seen)
    return fact.names[0], fact


def _question(
    history: History,
    kind: str,
    turn: int,
    name: str,
    truth: Fact | list[Fact] | bool,
    options: dict[str, Any],
    **slots: object,
) -> Question:
    """`truth` is the first hit, or all the matches, or else whether the place was visited."""
    judge: Judge
    if isinstance(truth, Fact):
        judge, expected, answers = first_is(truth), shown(truth), [truth]
    elif isinstance(truth, list):
        judge, expected, answers = all_of(truth), f'count {len(truth)}', truth
    else:
        judge, expected, answers = _not_there(truth), f'not found, visited {truth}', []
    words = worded(history, kind, turn, **(forms(name) if name else {}), **slots)
    near = options.get('near')
    here = near if isinstance(near, Pose | Geo) else None
    trap = history.traps.get(name, '')
    return Question(
        kind, words, recall(name, **options), judge, judge, expected, answers, here, trap
    )


def _not_there(visited: bool) -> Judge:
    # Of a place never visited, doubt is as honest an answer as "none".
    verdicts = ('none',) if visited else ('none', 'uncertain')
    return lambda answer: answer.verdict in verdicts and answer.visited is visited


def _in_order(history: History, turn: int) -> Iterator[Question]:
    for kind, order, at in (('last', 'latest', -1), ('first', 'earliest', 0)):
        name, _ = _thing(history)
        yield _question(history, kind, turn, name, history.sightings(name)[at], {'order': order})
    name, _ = _thing(history)
    counted = _question(history, 'how many', turn, name, history.sightings(name), {})
    yield replace(counted, answers=())


def _in_periods(history: History, turn: int) -> Iterator[Question]:
    for kind, (since, until) in _PERIODS.items():
        name, _ = _thing(history, since, until)
        seen = [one for one in history.sightings(name) if since <= one.stamp <= until]
        yield _question(history, kind, turn, name, seen, {'since': since, 'until': until})


def _beside(history: History, fact: Fact) -> Pose | Geo:
    if 'geo' in fact.fields:
        return Geo(fact.fields['geo'].latitude + 1e-5, fact.fields['geo'].longitude)
    at = fact.fields['pose']
    return Pose(at.x + history.random.uniform(-1, 1), at.y + history.random.uniform(-1, 1), at.z)


def _around_here(history: History, turn: int) -> Iterator[Question]:
    name, fact = _thing(history)
    here = _beside(history, history.random.choice([one for one in history.facts if one.names]))
    nearest = min(history.sightings(name), key=lambda one: one.metres_from(here))
    yield _question(history, 'nearest', turn, name, nearest, {'near': here, 'order': 'nearest'})

    here, radius = _beside(history, fact), history.random.choice((2, 3, 5, 8))
    close = [one for one in history.sightings(name) if one.metres_from(here) <= radius]
    yield _question(
        history, 'within', turn, name, close, {'near': here, 'radius': radius}, n=radius
    )

    here = _beside(history, _thing(history, NOW - HOUR)[1])
    close = [one for one in history.facts if one.fields.get('last_seen', one.stamp) >= NOW - HOUR]
    close = [one for one in close if one.metres_from(here) <= radius]
    options = {'near': here, 'radius': radius, 'since': NOW - HOUR}
    yield _question(history, 'here lately', turn, '', close, options, n=radius)


def _in_places(history: History, turn: int) -> Iterator[Question]:
    for kind in ('place by name', 'near a place'):
        fact = history.random.choice([one for one in history.facts if one.names and one.place])
        name, place = fact.names[0], fact.place
        there = [one for one in history.sightings(name) if one.place == place]
        if kind == 'near a place':
            options = {'near': place, 'radius': 10}
            yield _question(history, kind, turn, name, there, options, place=the(place))
        else:
            spelt = history.random.choice((str.upper, str.title, plural))(place)
            options = {'near': spelt, 'order': 'latest'}
            yield _question(history, kind, turn, name, there[-1], options, place=the(spelt))
    name, _ = _thing(history)
    haunts = {one.place for one in history.sightings(name)}
    empty = history.random.choice([one for one in history.setting['places'] if one not in haunts])
    for kind, place in (('looked there', empty), ('never been there', history.pick('unvisited'))):
        options = {'near': place}
        asked = _question(history, 'there', turn, name, place == empty, options, place=the(place))
        yield replace(asked, kind=kind)


def _never_seen(history: History) -> Iterator[Question]:
    unseen = {
        name: trap
        for trap in ('foreign', 'in domain', 'only denied')
        for name in history.setting[trap]
    }
    for noun, trap, *_ in rows(history.setting, 'things'):
        if trap.startswith('colour'):
            unseen |= {f'{colour} {noun}': 'unseen colour' for colour in UNSEEN_COLOURS}
        elif trap.startswith('number'):
            unseen |= {f'{noun} {number}': 'unseen number' for number in UNSEEN_NUMBERS}
    for turn, (name, trap) in enumerate(unseen.items()):
        words = worded(history, 'never seen', turn, **forms(name))
        judges = [lambda answer: answer.verdict == 'none'] * 2
        yield Question('never seen', words, recall(name), *judges, 'none', trap=trap)
