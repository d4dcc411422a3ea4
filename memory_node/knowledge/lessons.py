"""What failed, what was tried next, and what worked."""

import re
from dataclasses import replace

import numpy as np

from memory_node.index import filtering
from memory_node.index.arrays import Slots
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters
from memory_node.results import Lesson, Outcomes
from memory_node.text import wording
from memory_node.text.terms import name_key

_MOST_TRIED = 50
_HUMP = re.compile('(?<=[a-z])(?=[A-Z])')  # As in NavigateToPose
_DERIVING = ('i', 'eri', 'ment', 'ag', 'al')  # What the stemmer leaves of a noun's ending


def subjects(ground: Ground) -> list[str]:
    """Return the `name_key` of each subject that has actions, evicted ones included."""
    names = {tally.subject for tally, count in ground.figures.tallies.counts.items() if count}
    return sorted(name_key(name) for name in names if name)


def meant_by(ground: Ground, subject: str) -> set[str]:
    """Return the subjects that a name stands for: itself, or else those that start with it.

    Failing both, and if it is no label, it stands for those that have all its words.
    """
    key, known = name_key(subject), subjects(ground)
    if key in known:
        return {key}
    longer = {name for name in known if name.startswith(f'{key} ')}
    if longer or not key or key in ground.views.labels:
        return longer
    names = {tally.subject for tally, count in ground.figures.tallies.counts.items() if count}
    return {name_key(name) for name in names if _has_all(name, key.split())}


def own_name(ground: Ground, key: str) -> str:
    """Return a subject of actions as it was written."""
    names = (tally.subject for tally in ground.figures.tallies.counts)
    return next((name for name in names if name_key(name) == key), key)


def _has_all(name: str, wanted: list[str]) -> bool:
    parts = name_key(_HUMP.sub(' ', name)).split()
    return all(any(_are_akin(term, part) for part in parts) for term in wanted)


def _are_akin(one: str, other: str) -> bool:
    """Tell whether two stems are one word's, as those of 'deliver' and 'delivery' are."""
    short, long = sorted((one, other), key=len)
    is_derived = len(short) >= 4 and long.startswith(short) and long[len(short) :] in _DERIVING
    return one == other or is_derived


def actions(ground: Ground, subject: str, filters: Filters) -> Slots:
    """Return the ended actions of a subject, or with it as a label; with '', all of them."""
    columns = ground.views.columns
    slots = filtering.select(ground.views, filters)
    slots = slots[columns['outcome'].take(slots) != 0]
    if meant := meant_by(ground, subject):
        slots = slots[np.isin(columns['subject'].take(slots), [columns.code(n) for n in meant])]
    elif subject:
        slots = slots[np.isin(slots, ground.views.labels.find(name_key(subject)).slots)]
    return np.asarray(slots)


def lesson(ground: Ground, subject: str, filters: Filters) -> Lesson | None:
    """Return the lesson of the latest failure that passes the filters, if there is one."""
    columns = ground.views.columns
    failed, succeeded = columns.code('failed'), columns.code('succeeded')
    failures = actions(ground, subject, filters)
    failures = failures[columns['outcome'].take(failures) == failed]
    if not len(failures):
        return None
    latest = ground.in_order(failures)[-1]
    same = (columns['outcome'] == failed) | (columns['outcome'] == succeeded)
    same &= columns['alive'] & (columns['subject'] == columns['subject'][latest])
    same &= columns['foreign'] == columns['foreign'][latest]
    slots = ground.in_order(np.flatnonzero(same & (columns['ns'] == columns['ns'][latest])))
    at = int(np.flatnonzero(slots == latest)[0])
    successes = np.flatnonzero(columns['outcome'].take(slots) == succeeded)
    start = int(successes[successes < at].max(initial=-1)) + 1
    end = int(successes[successes > at].min(initial=len(slots)))
    first = ground.episodes(slots[start : start + 1])
    if not first:
        return None
    tried = ground.episodes(slots[start + 1 : end][-_MOST_TRIED:])
    fix = next(iter(ground.episodes(slots[end : end + 1])), None)
    again = f', and {wording.times(end - start - 1)} more' if tried else ''
    ending = (
        f'what worked was {wording.what(fix, reasoned=True)}' if fix else 'nothing has worked yet'
    )
    summary = (
        f'{first[0].subject or "An action"} failed {wording.ago(first[0].last_seen, ground.now)} '
        f'({wording.what(first[0])}){again}; {ending}.'
    )
    return Lesson(first[0].subject, first[0], tried, fix, summary)


def outcomes(ground: Ground, subject: str, place: str, namespaces: tuple[str, ...]) -> Outcomes:
    """Return the tallies of a subject, of a place, or of both."""
    meant = meant_by(ground, subject) if subject else None
    of, keys = ('place', {name_key(place)}) if meant is None else ('subject', meant)
    trend = (
        ground.figures.trends.valence(of, keys, namespaces)
        if bool(subject) != bool(place)
        else None
    )
    return replace(ground.figures.tallies.outcomes(meant, place, namespaces), trend=trend)


def counted(ground: Ground, slots: Slots) -> Outcomes:
    """Return how the actions in some slots ended."""
    columns = ground.views.columns
    ended = columns['outcome'].take(slots)
    names = ('succeeded', 'failed', 'canceled')
    succeeded, failed, canceled = (int((ended == columns.code(name)).sum()) for name in names)
    return Outcomes(succeeded, failed, canceled)
