"""Which procedures to offer, with the uses since the last cycle counted in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from memory_node.episode import Episode
from memory_node.errors import InvalidInputError
from memory_node.knowledge.ground import Ground
from memory_node.knowledge.procedures import gist, grants, telling, trials
from memory_node.knowledge.procedures.course import Course
from memory_node.knowledge.procedures.ledger import Ledger
from memory_node.results import LEVELS, Procedure
from memory_node.text.terms import name_key

Stored = tuple[Episode, Ledger]
_RELATED = 0.5


def offered(
    ground: Ground, subject: str, failure: str, namespaces: tuple[str, ...]
) -> list[Procedure]:
    """Return the procedures for a subject, for the words of a failure, or both; best first."""
    columns = ground.views.columns
    wanted = columns['alive'] & (columns['kind'] == columns.code('procedure'))
    if namespaces:
        wanted &= np.isin(columns['ns'], [columns.code(ns) for ns in namespaces])
    kin = {
        slot: _kinship(subject, columns.name(columns['subject'][slot]), bool(failure))
        for slot in np.flatnonzero(wanted).tolist()
    }
    found: list[Stored] = []
    fits = []
    for slot in filter(kin.get, kin):
        episode = ground.read(slot)
        if episode and (ledger := Ledger.of(episode)):
            likeness = _likeness(failure, subject, episode, ledger) if failure else 1
            if likeness >= _RELATED:
                found.append((episode, ledger))
                fits.append((round(likeness, 1), kin[slot]))
    _bring_up_to_date(ground, found)
    procedures = [_procedure(*one) for one in found]

    def merit(at: int) -> tuple[float, ...]:
        one, (likeness, kinship) = procedures[at], fits[at]
        rate = (one.successes + 1) / (one.successes + one.failures + 2)
        # A proven fix from a like subject beats one that mostly failed on this one.
        return likeness, rate >= 0.5, kinship, LEVELS.index(one.level), rate, one.successes

    return [procedures[at] for at in sorted(range(len(found)), key=merit, reverse=True)]


def of_episode(ground: Ground, episode: Episode) -> Procedure:
    """Return the procedure that an episode holds.

    Raises:
        InvalidInputError: It holds none.
    """
    return _procedure(episode, _current(ground, episode))


def approval(
    ground: Ground, episode: Episode, level: str, bounds: Mapping[str, str]
) -> dict[str, Any]:
    """Return the fields for `amend` that record an operator's grant.

    Raises:
        InvalidInputError: It is no procedure, the level is unknown, or 'automatic' has no bounds.
    """
    return grants.granting(_current(ground, episode), level, bounds, ground.now)


def _current(ground: Ground, episode: Episode) -> Ledger:
    ledger = Ledger.of(episode) if episode.kind == 'procedure' else None
    if ledger is None:
        raise InvalidInputError(f'episode {episode.id} is not a procedure')
    _bring_up_to_date(ground, [(episode, ledger)])
    return ledger


def _bring_up_to_date(ground: Ground, stored: list[Stored]) -> None:
    columns = ground.views.columns
    courses: dict[str, Course] = {}
    recent: dict[tuple[str, int, float], list[trials.Trial]] = {}
    for episode, ledger in stored:
        subject = columns.code(name_key(episode.subject))
        scope = episode.ns, subject, ledger.read_until
        if scope not in recent:
            if episode.ns not in courses:
                courses[episode.ns] = Course(ground, episode.ns).arrange()
            recent[scope] = list(trials.Trials(courses[episode.ns], *scope[1:]).all(ground))
        for trial in recent[scope]:
            if trial.retry.last_seen >= ledger.read_until and ledger.fits(trial):
                ledger.count(trial.id, trial.retry, trial.evidence)
        slots = np.array(trials.uses(ground, episode), np.intp)
        slots = slots[columns['last_seen'][slots] > ledger.closed_until]
        counted = {retry for retry, _ in ledger.counted.values()}
        new = [s for s, id in zip(slots, columns.ids(slots), strict=True) if id not in counted]
        for use in ground.episodes(new):
            ledger.count(use.id, use, [use.id])


def _kinship(asked: str, key: str, with_failure: bool) -> int:
    """Return 3 for the same subject, 2 for one that it stands for, 1 for a like one, else 0."""
    if not asked.strip() or name_key(asked) == key:
        return 3
    if key.startswith(f'{name_key(asked)} '):
        return 2
    ours, theirs = gist.family(asked).split(), gist.family(key).split()
    return int(ours == theirs or (with_failure and ours[:1] == theirs[:1]))


def _likeness(failure: str, subject: str, episode: Episode, ledger: Ledger) -> float:
    code = failure.strip() if failure.strip().isdecimal() else telling.code_in(failure)
    if code and ledger.code:
        return float(code == ledger.code)
    told = Episode('', 0, text=failure, subject=f'{subject} {episode.subject}')
    words, theirs = telling.trigger(told).words, ledger.cause.words - {ledger.code}
    if not subject:  # A sibling's number is no part of the reason.
        words = frozenset(word for word in words if word in theirs or not word.isdecimal())
    if not words or not theirs:
        return 1.0 if words == theirs else 0.0 if theirs and not subject else _RELATED
    shared = len(words & theirs)
    within = shared == min(len(words), len(theirs))
    return max(shared / len(words | theirs), _RELATED * within)


def _procedure(episode: Episode, ledger: Ledger) -> Procedure:
    level, bounds = grants.standing(episode, ledger)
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
