"""Which procedures to offer, with the uses since the last cycle counted in."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from memory_node.derived.procedures import reasons
from memory_node.derived.procedures.ledger import Ledger, granting, standing
from memory_node.derived.procedures.trials import ATTEMPTS, ActionLog, Trial, Trials, uses
from memory_node.derived.view import DerivedView
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError
from memory_node.query import Filters
from memory_node.results import LEVELS, Procedure
from memory_node.text import gist
from memory_node.text.terms import name_key

_Stored = tuple[Episode, Ledger]
_RELATED = 0.5
_PROCEDURES = Filters(kinds='procedure')


class Procedures(DerivedView):
    """Consolidation stores procedures as episodes. This brings them up to date when it is asked."""

    name = 'procedures'

    def offered(self, subject: str, failure: str, namespaces: tuple[str, ...]) -> list[Procedure]:
        """Return the procedures for a subject, for the words of a failure, or both; best first."""
        rows = self.snapshot.select(_PROCEDURES.where(namespaces=namespaces))
        kin = {key: _kinship(subject, key, bool(failure)) for key in set(rows.field('subject'))}
        found: list[_Stored] = []
        fits = []
        for episode in self.snapshot.read(row for row in rows if kin[row.subject]):
            if ledger := Ledger.of(episode):
                likeness = _likeness(failure, subject, episode, ledger) if failure else 1
                if likeness >= _RELATED:
                    found.append((episode, ledger))
                    fits.append((round(likeness, 1), kin[name_key(episode.subject)]))
        self._count_new_uses(found)
        procedures = [_procedure(*one) for one in found]

        def merit(at: int) -> tuple[float, ...]:
            one, (likeness, kinship) = procedures[at], fits[at]
            rate = (one.successes + 1) / (one.successes + one.failures + 2)
            # A proven fix from a like subject beats one that mostly failed on this one.
            return likeness, rate >= 0.5, kinship, LEVELS.index(one.level), rate, one.successes

        return [procedures[at] for at in sorted(range(len(found)), key=merit, reverse=True)]

    def get(self, episode_id: str) -> Procedure:
        """Return a procedure.

        Raises:
            InvalidInputError: The episode is not one.
        """
        return _procedure(*self._current(episode_id))

    def approval(self, episode_id: str, level: str, bounds: Mapping[str, str]) -> dict[str, Any]:
        """Return the fields for `amend` that record an operator's approval.

        Raises:
            InvalidInputError: It is no procedure, the level is unknown, or bounds are missing.
        """
        return granting(self._current(episode_id)[1], level, bounds, self.snapshot.now)

    def _current(self, episode_id: str) -> _Stored:
        episode = self.snapshot.get(episode_id)
        ledger = Ledger.of(episode) if episode.kind == 'procedure' else None
        if ledger is None:
            raise InvalidInputError(
                f'{episode.id} is not a procedure but of the kind {episode.kind!r}'
            )
        self._count_new_uses([(episode, ledger)])
        return episode, ledger

    def _count_new_uses(self, stored: list[_Stored]) -> None:
        snapshot = self.snapshot
        logs: dict[tuple[str, str], ActionLog] = {}
        recent: dict[tuple[tuple[str, str], str, float], list[Trial]] = {}
        for episode, ledger in stored:
            row = snapshot.find(episode.id) if snapshot.robots else None
            robot, ns = whose = row.robot if row else '', episode.ns
            _, subject, since = scope = whose, name_key(episode.subject), ledger.read_until
            if scope not in recent and self._has_new_retry(episode, ledger, robot):
                logs[whose] = logs.get(whose) or ActionLog(snapshot.of_robot(robot), ns).arrange()
                recent[scope] = list(Trials(logs[whose], subject, since).all(snapshot))
            for trial in recent.get(scope, ()):
                if trial.retry.last_seen >= since and ledger.fits(trial):
                    ledger.count(trial.id, trial.retry, trial.evidence)
            counted = {retry for retry, _ in ledger.counted.values()}
            linked = uses(snapshot, episode, ledger.closed_until)
            for use in snapshot.read(row for row in linked if row.id not in counted):
                ledger.count(use.id, use, [use.id])

    def _has_new_retry(self, episode: Episode, ledger: Ledger, robot: str) -> bool:
        """Tell whether a failure was retried since the last cycle. The log is slow to build."""
        own = ATTEMPTS.where(
            subject=episode.subject, namespaces=(episode.ns,), lacks=('from_peer',)
        )
        attempts = self.snapshot.of_robot(robot).select(own, 'oldest')
        first = max(bisect_left(attempts.field('last_seen'), ledger.read_until) - 1, 0)
        counted = {retry for retry, _ in ledger.counted.values()}
        ended = attempts[first:-1].field('outcome')
        return any(
            outcome == 'failed' and attempts[at].id not in counted
            for at, outcome in enumerate(ended, first + 1)
        )


def _kinship(asked: str, key: str, with_failure: bool) -> int:
    """Return 3 for the same subject, 2 for one that it stands for, 1 for a like one, else 0."""
    if not asked.strip() or name_key(asked) == key:
        return 3
    if key.startswith(f'{name_key(asked)} '):
        return 2
    ours, theirs = gist.family(asked).split(), gist.family(key).split()
    return int(ours == theirs or (with_failure and ours[:1] == theirs[:1]))


def _likeness(failure: str, subject: str, episode: Episode, ledger: Ledger) -> float:
    code = failure.strip() if failure.strip().isdecimal() else reasons.code_in(failure)
    if code and ledger.code:
        return float(code == ledger.code)
    told = Episode('', 0, text=failure, subject=f'{subject} {episode.subject}')
    words, theirs = reasons.trigger(told).words, ledger.cause.words - {ledger.code}
    if not subject:  # A sibling's number is no part of the reason.
        words = frozenset(word for word in words if word in theirs or not word.isdecimal())
    if not words or not theirs:
        return 1.0 if words == theirs else 0.0 if theirs and not subject else _RELATED
    shared = len(words & theirs)
    within = shared == min(len(words), len(theirs))
    return max(shared / len(words | theirs), _RELATED * within)


def _procedure(episode: Episode, ledger: Ledger) -> Procedure:
    level, bounds = standing(episode, ledger)
    shown = f', as in "{ledger.success}"' if ledger.success else ''
    return Procedure(
        episode.id,
        episode.subject,
        ledger.trigger,
        ledger.steps,
        [
            f'Before: {episode.subject} failed with "{ledger.trigger}"',
            f'After: {episode.subject} succeeds{shown}',
        ],
        ledger.corrections,
        ledger.successes,
        ledger.failures,
        level,
        bounds,
        ledger.evidence,
        f'{ledger.sentence(episode.subject)} It is {level}.',
    )
