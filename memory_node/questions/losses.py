"""Lowering the verdict of an answer that evicted or unread episodes could have changed."""

from dataclasses import replace

from memory_node.derived.evictions import EVICTED, Evictions
from memory_node.derived.lessons import Lessons
from memory_node.query import EVERYTHING, Filters
from memory_node.questions.inquiry import Inquiry, doubted
from memory_node.questions.reading import OF_ACTIONS, THING, Reading
from memory_node.reader import Snapshot, resolve
from memory_node.results import Answer
from memory_node.text import wording
from memory_node.text.terms import name_key

# These are answered from the track, the logbook, the named places or the current states.
_KEPT_APART = {
    'position',
    'distance',
    'shift',
    'visit',
    'unvisited',
    'battery',
    'place',
    'states',
    'speed',
    'motion',
    'apart',
}
_OF_ALL = 'all every each always average typical usually longest slowest shortest fastest quickest'


def allowed_for(inquiry: Inquiry, reading: Reading, answer: Answer) -> Answer:
    """Doubt what rests on there being no more episodes: none, a count, the first or the last."""
    if inquiry.unread and answer.verdict != 'uncertain':
        is_of_all = answer.verdict == 'none' or reading.form in ('count', 'most')
        is_of_first = reading.order == 'earliest' and 'older' in inquiry.unread
        if is_of_all or is_of_first or reading.says(_OF_ALL):
            answer = doubted(answer, 'There are too many to read; ask about a shorter time.')
    with inquiry.reader.snapshot() as snapshot:
        if snapshot.evicted_until is None or _outlives_eviction(reading, answer):
            return answer
        about, evictions = _about(snapshot, inquiry, reading), snapshot.view(Evictions)
        if not evictions.may_match(about):
            return answer
        answer = replace(answer, complete=False)
        first = answer.hits[0].episode if answer.hits else None
        is_count = reading.form in ('count', 'most') or reading.kind == 'rate' or reading.ordinal
        if answer.verdict == 'none' or first is None or is_count or reading.says(_OF_ALL):
            is_open = True
        elif reading.form == 'whether' and reading.kind != 'attempt' and not reading.order:
            is_open = False  # One is enough for a yes.
        elif reading.order == 'earliest':
            is_open = evictions.may_match(about.where(until=first.stamp))
        else:  # A failure outlasts the successes after it, so the last one stored may be old.
            later = about.where(since=first.last_seen + 1e-3)
            is_open = bool(first.outcome) and 'outcome' in about.has and evictions.may_match(later)
    if not is_open or answer.verdict == 'uncertain':
        return answer
    return doubted(answer, f'{wording.capitalised(EVICTED)}, so there may have been more.')


def _outlives_eviction(reading: Reading, answer: Answer) -> bool:
    """Tell whether an answer is from tallies, from what holds now or from the object map."""
    when, where = reading.when, reading.where
    is_bounded = when.since or when.until or where.near or where.here or where.landmark
    is_tally = reading.kind == 'rate' and bool(reading.action or reading.place) and not is_bounded
    is_located = reading.kind == THING and answer.verdict == 'found' and answer.complete
    return is_tally or is_located or answer.state is not None or reading.kind in _KEPT_APART


def _about(snapshot: Snapshot, inquiry: Inquiry, reading: Reading) -> Filters:
    """Return filters that every episode passes which bears on a question."""
    when = reading.when
    span = resolve(snapshot, Filters(since=when.since, until=when.until))
    about = EVERYTHING.where(since=span.since, until=span.until, namespaces=inquiry.namespaces)
    if reading.kind == 'state':  # A report from before the span may have held within it.
        return about.where(has=('state',), subjects=(name_key(reading.subjects[0]),), since=None)
    if reading.kind not in OF_ACTIONS:
        return about
    meant = snapshot.view(Lessons).meant_by(reading.action) if reading.action else None
    is_of_failures = reading.kind == 'lesson' or (
        reading.kind == 'failure' and not (reading.form == 'whether' and reading.order)
    )
    return about.where(
        has=('outcome',),
        subjects=tuple(meant) if meant else None,
        outcome='failed' if is_of_failures else None,
    )
