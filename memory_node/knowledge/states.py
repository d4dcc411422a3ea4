"""What holds for a subject, from its reports. They count by when they happened, not by arrival."""

import numpy as np

from memory_node.index import filtering
from memory_node.index.arrays import Slots
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters
from memory_node.results import UNKNOWN, State
from memory_node.text import terms, wording

_MOST_HISTORY = 30
_MOST_EVIDENCE = 5


def state(ground: Ground, subject: str, at: float | None, namespaces: tuple[str, ...]) -> State:
    """Return a subject's state at a time; with None, as last reported."""
    columns = ground.views.columns
    meant = subject
    if columns.code(terms.name_key(subject)) < 0:
        keys = shortened_to(terms.name_key(subject).split(), subjects(ground, namespaces))
        meant = own_name(ground, keys[0]) if len(keys) == 1 else subject
    slots = filtering.select(ground.views, Filters(subject=meant, until=at, namespaces=namespaces))
    slots = ground.in_order(slots[columns['state'].take(slots) != 0], at)
    history = ground.episodes(slots[-_MOST_HISTORY:])
    if not history:
        when = '' if at is None else ' by then'
        return State(subject, summary=f'Nothing was reported about {subject}{when}.')
    newest, codes = history[-1], columns['state'].take(slots)
    ends = columns['last_seen'].take(slots) + columns['valid_for'].take(slots)
    # A value dates from its last change, or from the last time that it had lapsed.
    breaks = (codes[1:] != codes[:-1]) | (columns['stamp'].take(slots[1:]) > ends[:-1])
    start = int(np.flatnonzero(breaks)[-1]) + 1 if breaks.any() else 0
    evidence = history[::-1][: min(_MOST_EVIDENCE, len(slots) - start)]
    moment = ground.now if at is None else at
    if has_lapsed(ground, int(slots[-1]), at):
        told = f'it was {newest.state} {wording.ago(newest.last_seen, ground.now)}, and has lapsed'
        summary = f'The state of {newest.subject} is unknown: {told}.'
        since = min(float(ends[-1]), moment)
        return State(
            newest.subject, False, UNKNOWN, since, newest.state, evidence, history, summary
        )
    since = float(columns['stamp'].take(slots[start:]).min())
    others = slots[codes != codes[-1]]
    if len(others):  # A long report may have been interrupted by another.
        since = max(since, min(float(columns['last_seen'][others[-1]]), newest.last_seen, moment))
    previous = ''.join(episode.state for episode in ground.episodes(others[-1:]))
    summary = (
        f'{newest.subject} {"is" if at is None else "was"} {newest.state}, since '
        f'{wording.ago(since, ground.now)}{f"; before that, {previous}" if previous else ""}.'
    )
    return State(newest.subject, True, newest.state, since, previous, evidence, history, summary)


def has_lapsed(ground: Ground, slot: int, at: float | None = None) -> bool:
    """Tell whether a report is past its `valid_for`, or may be for all that is known."""
    columns = ground.views.columns
    valid_for = float(columns['valid_for'][slot])
    if at is None and ground.only_run not in (None, columns.origin(slot)):
        return valid_for != np.inf
    return bool((ground.now if at is None else at) > columns['last_seen'][slot] + valid_for)


def current(ground: Ground, until: float | None = None) -> Slots:
    """Return, for each slot, that of the newest report on its subject; -1 for other episodes."""
    columns = ground.views.columns
    reports = columns['alive'] & (columns['state'] != 0) & (columns['subject'] != 0)
    if until is not None:
        reports &= columns['stamp'] <= until
    slots = ground.in_order(np.flatnonzero(reports), until)[::-1]
    keys = columns['subject'].take(slots).astype(np.int64) << 32 | columns['ns'].take(slots)
    _, newest, group = np.unique(keys, return_index=True, return_inverse=True)
    result = np.full(columns.slots, -1, np.intp)
    result[slots] = slots[newest][group]
    return result


def values(ground: Ground, subject: str) -> list[str]:
    """Return the values that a subject has had."""
    columns = ground.views.columns
    codes = columns['state'][columns['alive'] & (columns['subject'] == columns.code(subject))]
    return [columns.name(code) for code in np.unique(codes).tolist() if code]


def own_name(ground: Ground, key: str) -> str:
    """Return a subject as it was written."""
    columns = ground.views.columns
    slots = np.flatnonzero(columns['alive'] & (columns['subject'] == columns.code(key)))
    return next((episode.subject for episode in ground.episodes(slots[-1:])), key)


def shortened_to(said: list[str], keys: list[str]) -> list[str]:
    """Return the subjects that some terms are short for: 'valve 3' for 'irrigation valve 3'."""
    found = []
    for key in keys:
        parts = key.split()
        nouns = [part for part in parts if len(part) > 1 and not part[0].isdecimal()]
        rest = iter(parts)
        is_number = said == parts[-len(said) :] and len(' '.join(said)) > 2  # '204', or 'Q1'
        if nouns and (nouns[-1] in said or is_number) and all(term in rest for term in said):
            found.append(key)
    return found


def subjects(ground: Ground, namespaces: tuple[str, ...] = ()) -> list[str]:
    """Return the `name_key` of each subject that has a state."""
    columns = ground.views.columns
    reports = columns['alive'] & (columns['state'] != 0)
    if namespaces:
        reports &= np.isin(columns['ns'], [columns.code(name) for name in namespaces])
    codes = np.flatnonzero(np.bincount(columns['subject'][reports]))
    return [columns.name(code) for code in codes.tolist() if code]
