"""What was done after each failure, and whether the next attempt then succeeded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.derived.destinations import Destinations
from memory_node.derived.procedures import reasons
from memory_node.derived.procedures.reasons import Trigger
from memory_node.episode import CONCLUSIONS, Episode
from memory_node.query import Filters
from memory_node.reader import Rows, Snapshot
from memory_node.summary import SUMMARY
from memory_node.text import gist
from memory_node.text.terms import name_key

MAX_STEPS = 8
_MAX_OTHER_GOALS = 200
_USUAL_GAPS = 20
_USUAL_SHARE = 0.15
_LONGEST_PAUSE = 3600  # After this, an attempt is a retry only if links say so.
_LONGEST_STEP = 120
_LONGEST_CHAIN = 3 * MAX_STEPS
NOT_DONE = ('observation', 'event', 'state', 'place', 'summary')
_NOT_FAILED = Filters(outcomes=('', 'succeeded', 'canceled'))
ATTEMPTS = Filters(outcomes=('failed', 'succeeded'))


class ActionLog:
    """This robot's actions in one namespace, as arrays by position in time.

    Making one copies them out of a snapshot; `arrange` is the slow part, and needs none.
    """

    def __init__(self, snapshot: Snapshot, ns: str) -> None:
        # What another robot did next fixed nothing on this one.
        own = Filters(namespaces=ns, not_kinds=SUMMARY, has=('action',), lacks=('from_peer',))
        self._rows = snapshot.select(own)
        self._fields = [self._rows.field(n) for n in ('seq', 'last_seen', 'subject', 'outcome')]
        self._destinations = Destinations(snapshot, self._rows, own)

    def arrange(self) -> 'ActionLog':
        """Sort by time, and mark what was done between a failure and its retry."""
        seqs, ends, subjects, outcomes = self._fields
        self._order = np.lexsort((seqs, ends))
        self._codes = {key: code for code, key in enumerate(dict.fromkeys(('', *subjects)))}
        self.subject = np.fromiter(map(self._codes.get, subjects), np.intp)[self._order]
        self.end = np.array(ends)[self._order]
        outcome = np.array(outcomes, object)[self._order]
        self.failed: NDArray[np.bool_] = outcome == 'failed'
        self.ended = self.failed | (outcome == 'succeeded')
        self.done = ~self.failed & (outcome != 'canceled')
        self.next = np.full(len(ends), -1)  # The next attempt at the same goal
        self._recovers = np.zeros(len(ends), np.bool_)
        ended = np.flatnonzero(self.ended & (self.subject != 0))
        ended = ended[np.argsort(self.subject[ended], kind='stable')]
        same = self.subject[ended[:-1]] == self.subject[ended[1:]]
        self.next[ended[:-1][same]] = ended[1:][same]
        failures = np.flatnonzero(self.failed)
        self._skip_other_goals(ended)
        gaps = self.next[failures] - failures
        for step in range(1, MAX_STEPS + 1):
            self._recovers[failures[(step < gaps) & (gaps <= MAX_STEPS + 1)] + step] = True
        return self

    def _skip_other_goals(self, by_subject: NDArray[np.intp]) -> None:
        """Make each failure's `next` an attempt at its own destination."""
        matters = self._destinations.matters()[self._order]
        is_open = self.failed[by_subject] & (self.next[by_subject] >= 0)
        for at in np.flatnonzero(is_open & (matters[by_subject] | matters[self.next[by_subject]])):
            failure, later = by_subject[at], by_subject[at + 1 : at + 1 + _MAX_OTHER_GOALS]
            later = later[self.subject[later] == self.subject[failure]]
            later = later[self._destinations.same_as(self._order[failure], self._order[later])]
            self.next[failure] = later[0] if len(later) else -1

    def attempts(self, subject: str) -> NDArray[np.intp]:
        """Return the positions of a subject's successes and failures."""
        return np.flatnonzero(self.ended & (self.subject == self._codes.get(subject, -1)))

    def read(self, snapshot: Snapshot, at: int) -> Episode | None:
        """Return the episode at a position, unless it has gone since the copy."""
        row = self._order.item(at)
        return next(iter(snapshot.read(self._rows[row : row + 1])), None)

    def between(self, failure: int, successes: list[int]) -> list[int]:
        """Return what was done before a failure's retry, less the work that follows a success too.

        `successes` are the subject's earlier ones. Only the past is read, so the answer stays.
        """
        done = failure + 1 + np.flatnonzero(self.done[failure + 1 : self.next[failure]])
        # A robot that went somewhere else had moved on to other work.
        has_left = self._destinations.travels[self._order[done]].any()
        if not len(done) or len(done) > 4 * MAX_STEPS or has_left:
            return []
        recent = successes[-_USUAL_GAPS:]
        subjects, seen = self.subject[done], np.zeros(len(done))
        for at in recent:
            gap = slice(at + 1, min(self.next[at], at + 200))
            seen += (subjects[:, None] == self.subject[gap][~self._recovers[gap]]).any(axis=1)
        steps: list[int] = done[seen < max(1, _USUAL_SHARE * len(recent))].tolist()
        return steps if len(steps) <= MAX_STEPS else []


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
    """Reads one subject's trials in order, one at each call, so that a snapshot can end between."""

    def __init__(self, log: ActionLog, subject: str, since: float = -np.inf) -> None:
        self._log = log
        attempts = log.attempts(subject)
        failed = log.failed[attempts]
        self._successes = attempts[~failed]
        self._plain = attempts[~failed & ~np.r_[False, failed[:-1]][: len(failed)]]
        # From the start of a run, which has the reason that its later failures may leave out
        first = self._successes[log.end[self._successes] < since].max(initial=-1)
        failures = attempts[failed & (attempts > first)]
        self.failures: list[int] = failures[log.next[failures] >= 0].tolist()
        self._run: tuple[int, Episode, Trigger] | None = None

    def all(self, snapshot: Snapshot) -> Iterator[Trial]:
        """Read them all at once."""
        return filter(None, (self.read(snapshot, at) for at in self.failures))

    def read(self, snapshot: Snapshot, at: int) -> Trial | None:
        """Return the trial that follows one of `failures`, if it was retried."""
        log, then = self._log, int(self._log.next[at])
        failure, retry = log.read(snapshot, at), log.read(snapshot, then)
        if not failure or not retry:
            return None
        _, first, earlier = self._run if self._run and self._run[0] == at else (0, failure, None)
        trigger = reasons.trigger(failure, earlier)
        first = first if earlier and trigger.is_like(earlier) else failure
        done, joined = _linked(snapshot, failure, retry)
        if not joined and retry.stamp - failure.last_seen > _LONGEST_PAUSE:
            return None
        self._run = then, first, trigger
        if not done:
            before = self._successes[: np.searchsorted(self._successes, at)][-50:].tolist()
            done = [one for n in log.between(at, before) if (one := log.read(snapshot, n))]
        plain = self._plain[: np.searchsorted(self._plain, at)][-1:]
        usual = [one for n in plain if (one := log.read(snapshot, n))]
        steps = [_named(one) for one in done] + reasons.steps(retry, trigger, [first, *usual])
        evidence = [failure.id, *(one.id for one in done), retry.id]
        return Trial(failure.id, first.id, trigger, _distinct(steps), retry, evidence)


def uses(snapshot: Snapshot, procedure: Episode, since: float | None = None) -> Rows:
    """Return the attempts that say, by a link, that they followed a procedure."""
    linked = ATTEMPTS.where(links_to=procedure.id, subject=procedure.subject, since=since)
    return snapshot.select(linked, 'oldest')


def _linked(snapshot: Snapshot, failure: Episode, retry: Episode) -> tuple[list[Episode], bool]:
    """Return the steps that links tie to a failure or its retry, and whether they join the two."""
    found = {failure.id: failure, retry.id: retry}
    waiting, joined = [failure, retry], False
    while waiting and len(found) < _LONGEST_CHAIN:
        one = waiting.pop()
        inward = snapshot.select(_NOT_FAILED.where(links_to=one.id), limit=_LONGEST_CHAIN)
        near = [other for other in snapshot.read(inward) if one.id in _targets(other)]
        outward = map(snapshot.find, set(_targets(one)[:MAX_STEPS]) - found.keys())
        near += snapshot.read(filter(None, outward))
        for other in near:
            inside = failure.stamp <= other.stamp <= retry.last_seen
            attempt = other.outcome and name_key(other.subject) == name_key(failure.subject)
            if inside and not attempt and other.kind not in CONCLUSIONS and other.id not in found:
                found[other.id] = other
                waiting.append(other)
    if any(id in found for id in _targets(retry)):
        joined = any(failure.id in _targets(one) for one in found.values())
    steps = [one for one in list(found.values())[2:] if one.kind not in NOT_DONE]
    steps = [one for one in steps if one.outcome in ('', 'succeeded')]
    return sorted(steps, key=lambda one: (one.stamp, len(one.id), one.id)), joined


def _targets(episode: Episode) -> list[str]:
    return [link.id for link in episode.links if link.type != 'evidence']


def _named(step: Episode) -> str:
    return (step.subject or step.text) if step.kind == 'action' else (step.text or step.subject)


def _distinct(steps: list[str]) -> list[str]:
    kept: list[str] = []
    for step in steps:
        if gist.of(step) and not any(gist.alike(gist.of(step), gist.of(k)) for k in kept):
            kept.append(' '.join(step.split())[:_LONGEST_STEP])
    return kept[:MAX_STEPS]
