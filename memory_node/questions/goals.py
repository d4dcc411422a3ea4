"""The goals that a question is about: all of them, one that it singles out, or the next in turn."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from memory_node.derived.lessons import Lessons
from memory_node.derived.tallies import outcomes_of
from memory_node.episode import NAVIGATION, Episode
from memory_node.query import Filters
from memory_node.questions import evidence
from memory_node.questions.inquiry import MANY, Inquiry, UnanswerableError, unsure
from memory_node.questions.reading import ORDINALS, Reading
from memory_node.questions.when import When
from memory_node.reader import resolve
from memory_node.recall.story import are_steps
from memory_node.results import Answer
from memory_node.text import wording
from memory_node.text.terms import name_key

GOALS = 'goal job trip task mission leg run'
_NTH_GOAL = re.compile(
    rf'\b(first|last|latest|most recent|{"|".join(ORDINALS)}) '
    r'(?:(trip|leg|run|drive)|goal|job|task|mission|attempt)\b'
)
_ENDED = {
    'failed': 'fail abort miss unsuccessful',
    'canceled': 'canceled cancelled preempted',
    'succeeded': 'succeed work good',
}
_LISTED = 10


def tried(inquiry: Inquiry, reading: Reading, order: str) -> tuple[list[Episode], str]:
    """Return the ended actions that a question names, and the call in words."""
    bounds = inquiry.bounds(reading, in_place=not is_place(reading))
    with inquiry.reader.snapshot() as snapshot:
        filters = resolve(snapshot, Filters(**bounds, namespaces=inquiry.namespaces))
        actions = snapshot.view(Lessons).actions(reading.action, filters)
        rows = snapshot.select(actions, 'oldest' if order == 'earliest' else 'newest', 10 * MANY)
        found, robots = snapshot.read(rows), rows.field('robot') if snapshot.robots else ()
    if len(rows) == 10 * MANY:
        inquiry.unread.add('later' if order == 'earliest' else 'older')
    # The goals, without the steps within them
    if not (reading.action or reading.sought or reading.says('anything something')):
        starts, ends = np.array([(one.stamp, one.last_seen) for one in found]).reshape(-1, 2).T
        steps = are_steps(starts, ends, robots)
        found = [one for one, is_step in zip(found, steps, strict=True) if not is_step]
    found = [one for one in found if inquiry.passes(reading, one)]
    if reading.origin and reading.other_place:
        starts = {reading.place, reading.other_place} - {reading.action}
        found = [one for one in found if one.attributes.get('start_place') in starts]
        if not found:
            raise UnanswerableError('No goal is known to have led from the one to the other.')
    found = [one for one in found if not reading.sought or evidence.support(reading, one).is_whole]
    return found, wording.call(
        'recall', reading.text, subject=reading.action, kinds=['action'], **bounds, order=order
    )


def unended(inquiry: Inquiry, reading: Reading) -> list[Episode]:
    """Return the goals of a question's action that began and have no outcome, the newest first."""
    if not reading.action:
        return []
    bounds = inquiry.bounds(reading, in_place=not is_place(reading))
    with inquiry.reader.snapshot() as snapshot:
        filters = resolve(snapshot, Filters(**bounds, namespaces=inquiry.namespaces))
        named = snapshot.view(Lessons).actions(reading.action, filters)
        rows = snapshot.select(
            named.where(has=(), kinds=('action',), outcomes=('',)), 'newest', MANY
        )
        found = snapshot.read(rows)
    return [one for one in found if one.source.startswith('/') and inquiry.passes(reading, one)]


def is_place(reading: Reading) -> bool:
    """Tell whether the action is going to the place that is named, which is then its subject."""
    return bool(reading.place) and name_key(reading.action) == name_key(reading.place)


def ordinal_of(reading: Reading) -> int | None:
    """Return how many attempts to pass over, for 'the second try'."""
    said = next((token.word for token in reading.tokens if token.word in ORDINALS), '')
    reading.says(said)
    return ORDINALS.get(said, reading.nth() or None)


def singled_out(inquiry: Inquiry, reading: Reading) -> tuple[Episode, str]:
    """Return the attempt that is meant, by how it ended and by its turn; by default the last."""
    ordinal = ordinal_of(reading)
    order = 'earliest' if ordinal or reading.order == 'earliest' else 'latest'
    found, understood = tried(inquiry, replace(reading, sought={}), order)
    outcome = next((how for how, words in _ENDED.items() if reading.says(words)), '')
    found = found[ordinal:] if ordinal else [o for o in found if outcome in ('', o.outcome)]
    if not found:
        raise UnanswerableError(f'No such attempt at {reading.action or "a goal"} is remembered.')
    return found[0], understood


def during(inquiry: Inquiry, reading: Reading) -> Reading | None:
    """Turn 'on the last trip' or 'on the second job' into the time of that goal."""
    said = _NTH_GOAL.search(' '.join(token.word for token in reading.tokens))
    if not said or reading.place or reading.action:
        return None
    order = 'earliest' if said[1] in ('first', *ORDINALS) else 'latest'
    found, _ = tried(inquiry, replace(reading, sought={}), order)
    found = [one for one in found if NAVIGATION in one.labels or not said[2]]
    if not found and said[0] == 'last run':
        return None  # It is then the whole shift.
    for goal in found[ORDINALS.get(said[1], 0) :]:
        words = said[0].split()
        sought = {n: p for n, p in reading.sought.items() if reading.tokens[n].word not in words}
        named = replace(reading, when=When(goal.stamp, goal.last_seen), sought=sought, order='')
        named.says(said[0])
        return named
    raise UnanswerableError(f'Memory knows of no {said[0]}.')


def listed(inquiry: Inquiry, found: list[Episode], understood: str) -> Answer:
    """Tell how some attempts ended, the oldest first."""
    outcomes = outcomes_of(Counter(one.outcome for one in found))
    latest = sorted(found, key=lambda one: one.stamp)[-_LISTED:]
    told = '; '.join(f'{wording.action(one)} {one.outcome}' for one in latest)
    which = 'The latest' if len(found) > _LISTED else 'In order'
    summary = (
        f'{wording.counted(len(found), "attempt")}: {wording.ended(outcomes)}. {which}: {told}.'
    )
    return inquiry.listing(found, summary, understood, outcomes=outcomes)


def commonest(inquiry: Inquiry, found: list[Episode], understood: str) -> Answer:
    """Tell what the robot was set to do most often."""
    counts = Counter(map(wording.action, found))
    most = max(counts.values())
    names = [name for name, count in counts.items() if count == most]
    summary = f'{wording.listed(names[:_LISTED], len(names))}: {most} of {len(found)} goals'
    chosen = [one for one in found if wording.action(one) in names]
    return inquiry.listing(
        chosen, f'{wording.capitalised(summary)}{" each" * (len(names) > 1)}.', understood
    )


def neighbour(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell the goal that came just before or after another."""
    anchor, understood = singled_out(inquiry, reading)
    every = replace(reading, action='', place='', sought={})
    found, _ = tried(inquiry, every, 'earliest' if reading.kind == 'after' else 'latest')
    ids = [one.id for one in found]
    for one in found[ids.index(anchor.id) + 1 :] if anchor.id in ids else ():
        summary = f'{inquiry.describe(one)}; it came just {reading.kind} {wording.action(anchor)}.'
        return inquiry.listing([one], summary, understood)
    return unsure(f'No goal is known {reading.kind} {wording.what(anchor)}.', understood)
