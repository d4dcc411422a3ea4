"""What was done after each failure, and whether the next attempt then succeeded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from memory_node.episode import CONCLUSIONS, Episode
from memory_node.knowledge.ground import Ground
from memory_node.knowledge.procedures import gist, telling
from memory_node.knowledge.procedures.course import MOST_STEPS, Course
from memory_node.knowledge.procedures.telling import Trigger
from memory_node.storage.runs import Id
from memory_node.text.terms import name_key

_LONGEST_PAUSE = 3600  # After this, an attempt is a retry only if links say so.
_LONGEST_STEP = 120
_LONGEST_CHAIN = 3 * MOST_STEPS


class Trial(NamedTuple):
    """One use of some steps.

    Attributes:
        id: That of the failure it answers, which has only one retry, whatever is evicted later.
        run: The id of the first in that run of failures.
    """

    id: str
    run: str
    trigger: Trigger
    steps: list[str]
    retry: Episode
    evidence: list[str]

    @property
    def worked(self) -> bool:
        """Whether the retry succeeded."""
        return self.retry.outcome == 'succeeded'


class Trials:
    """Reads one subject's trials in order, one at each call, so that the lock may be let go."""

    def __init__(self, course: Course, subject: int, since: float = -np.inf) -> None:
        self._course = course
        attempts = course.attempts(subject)
        failed = course.failed[attempts]
        self._successes = attempts[~failed]
        self._plain = attempts[~failed & ~np.r_[False, failed[:-1]][: len(failed)]]
        # From the start of a run, which has the reason that its later failures may leave out
        first = self._successes[course.end[self._successes] < since].max(initial=-1)
        failures = attempts[failed & (attempts > first)]
        self.failures: list[int] = failures[course.next[failures] >= 0].tolist()
        self._run: tuple[int, Episode, Trigger] | None = None

    def all(self, ground: Ground) -> Iterator[Trial]:
        """Read them all at once."""
        return filter(None, (self.read(ground, at) for at in self.failures))

    def read(self, ground: Ground, at: int) -> Trial | None:
        """Return the trial that follows one of `failures`, if it was retried."""
        course, then = self._course, int(self._course.next[at])
        failure, retry = course.read(ground, at), course.read(ground, then)
        if not failure or not retry:
            return None
        _, first, earlier = self._run if self._run and self._run[0] == at else (0, failure, None)
        trigger = telling.trigger(failure, earlier)
        first = first if earlier and trigger.is_like(earlier) else failure
        done, joined = _linked(ground, failure, retry)
        if not joined and retry.stamp - failure.last_seen > _LONGEST_PAUSE:
            return None
        self._run = then, first, trigger
        if not done:
            before = self._successes[: np.searchsorted(self._successes, at)][-50:].tolist()
            done = [one for n in course.between(at, before) if (one := course.read(ground, n))]
        plain = self._plain[: np.searchsorted(self._plain, at)][-1:]
        usual = [one for n in plain if (one := course.read(ground, n))]
        steps = [_named(one) for one in done] + telling.steps(retry, trigger, [first, *usual])
        evidence = [failure.id, *(one.id for one in done), retry.id]
        return Trial(failure.id, first.id, trigger, _distinct(steps), retry, evidence)


def uses(ground: Ground, procedure: Episode) -> list[int]:
    """Return the slots of the attempts that say, by a link, that they followed a procedure."""
    columns = ground.views.columns
    slots = ground.views.links.find(procedure.id).slots
    ended = np.isin(columns['outcome'][slots], [columns.code('failed'), columns.code('succeeded')])
    ended &= columns['subject'][slots] == columns.code(name_key(procedure.subject))
    return list(ground.in_order(slots[ended]).tolist())


def _linked(ground: Ground, failure: Episode, retry: Episode) -> tuple[list[Episode], bool]:
    """Return the steps that links tie to a failure or its retry, and whether they join the two."""
    views = ground.views
    if not views.links.documents:
        return [], False
    found = {failure.id: failure, retry.id: retry}
    waiting, joined = [failure, retry], False
    while waiting and len(found) < _LONGEST_CHAIN:
        one = waiting.pop()
        slots = views.links.find(one.id).slots
        slots = slots[views.columns['outcome'][slots] != views.columns.code('failed')]
        near = [e for e in ground.episodes(slots[:_LONGEST_CHAIN]) if one.id in _targets(e)]
        for id in set(_targets(one)[:MOST_STEPS]) - found.keys():
            if (parsed := Id.parse(id)) and (
                slot := views.columns.find('number', parsed.number)
            ) is not None:
                near += ground.episodes([slot])
        for other in near:
            inside = failure.stamp <= other.stamp <= retry.last_seen
            attempt = other.outcome and name_key(other.subject) == name_key(failure.subject)
            if inside and not attempt and other.kind not in CONCLUSIONS and other.id not in found:
                found[other.id] = other
                waiting.append(other)
    if any(id in found for id in _targets(retry)):
        joined = any(failure.id in _targets(one) for one in found.values())
    steps = [one for one in list(found.values())[2:] if one.kind not in _NOT_DONE]
    steps = [one for one in steps if one.outcome in ('', 'succeeded')]
    return sorted(steps, key=lambda one: (one.stamp, Id.parse(one.id))), joined


_NOT_DONE = ('observation', 'event', 'state', 'place', 'summary')


def _targets(episode: Episode) -> list[str]:
    return [link.id for link in episode.links if link.type != 'evidence']


def _named(step: Episode) -> str:
    return (step.subject or step.text) if step.kind == 'action' else (step.text or step.subject)


def _distinct(steps: list[str]) -> list[str]:
    kept: list[str] = []
    for step in steps:
        if gist.of(step) and not any(gist.alike(gist.of(step), gist.of(k)) for k in kept):
            kept.append(' '.join(step.split())[:_LONGEST_STEP])
    return kept[:MOST_STEPS]
