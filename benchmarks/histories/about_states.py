"""Questions about what holds, what held, and what is no longer known."""

from collections.abc import Iterator
from datetime import datetime

from benchmarks.histories.history import HOUR, MIDNIGHT, NOW, Fact, History
from benchmarks.histories.question import (
    EACH_KIND,
    Call,
    Question,
    first_is,
    leads,
    recall,
    shown,
    worded,
)
from benchmarks.histories.setting import rows, the
from memory_node import Answer, State


def questions(history: History) -> Iterator[Question]:
    """Yield each kind."""
    lasting = history.setting['passages'] + [row[0] for row in rows(history.setting, 'states')]
    lapsing = [row[0] for row in rows(history.setting, 'lapsing')]
    for turn in range(EACH_KIND):
        yield _held(history, turn, history.random.choice(lasting))
        yield _held(history, turn, history.random.choice(lasting), *_earlier(history))
        yield _lapsed(history, turn, history.random.choice(lapsing))
        yield _superseded(history, turn, history.random.choice(lasting))


def _earlier(history: History) -> tuple[float, str]:
    if history.random.random() < 0.5:
        hours = history.random.randint(7, 48)
        return NOW - hours * HOUR, f'{hours} hours ago'
    at = MIDNIGHT - history.random.randint(2, 11) * HOUR
    hour = datetime.fromtimestamp(at).hour
    return at, history.pick('clock times').format(hour=hour, pm=hour - 12)


def _slots(history: History, subject: str, reports: list[Fact]) -> dict[str, str]:
    value = history.random.choice(reports).fields['state']
    return {'subject': the(subject), 'name': subject, 'value': value}


def _held(
    history: History, turn: int, subject: str, at: float | None = None, when: str = ''
) -> Question:
    reports = history.where(kind='state', subject=subject)
    *_, before, report = (one for one in reports if one.stamp <= (at or NOW))
    value, kind = report.fields['state'], 'state earlier' if at else 'state now'

    def called(state: State) -> bool:
        timed = state.since is not None and abs(state.since - report.stamp) < 0.01
        return timed and (state.value, state.previous) == (value, before.fields['state'])

    def asked(answer: Answer) -> bool:
        return called(answer.state) if answer.state else first_is(report)(answer)

    words = worded(history, kind, turn, when=when, **_slots(history, subject, reports))
    call = Call('state', subject, {'at': at})
    return Question(kind, words, call, called, asked, shown(report), [report])


def _lapsed(history: History, turn: int, subject: str) -> Question:
    reports = history.where(kind='state', subject=subject)

    def called(state: State | None) -> bool:
        last = reports[-1].fields['state']
        return state is not None and (state.value, state.previous) == ('unknown', last)

    words = worded(history, 'state now', turn, **_slots(history, subject, reports))
    call = Call('state', subject, {})
    return Question('state lapsed', words, call, called, lambda one: called(one.state), 'unknown')


def _superseded(history: History, turn: int, subject: str) -> Question:
    """Ask in the words of the outdated report, which similarity prefers."""
    *older, current = history.where(kind='state', subject=subject)
    old, outdated = older[-1].fields['state'], {one.id for one in older}

    def right(answer: Answer) -> bool:
        marked = all(hit.superseded for hit in answer.hits if hit.episode.id in outdated)
        return marked and leads(answer, current) and not answer.hits[0].superseded

    words = worded(history, 'superseded', turn, subject=the(subject), name=subject, value=old)
    call = recall(f'{subject} {old}')
    return Question('superseded', words, call, right, right, shown(current), [current])
