"""Answers about what holds: a subject's state now, at a time, and over its history."""

from dataclasses import replace
from itertools import groupby

from memory_node.derived.states import States
from memory_node.query import EVERYTHING
from memory_node.questions import values
from memory_node.questions.inquiry import MANY, Inquiry, doubted, nothing, unsure
from memory_node.questions.reading import SIGHTING, Reading
from memory_node.questions.sightings import sighting
from memory_node.results import Answer
from memory_node.text import wording
from memory_node.text.lexicon import Class
from memory_node.text.terms import name_key

_MAX_LISTED = 4


def state(inquiry: Inquiry, reading: Reading) -> Answer:
    """Answer about one subject."""
    subject, value, form = reading.subjects[0], reading.value, reading.form
    if len(reading.subjects) > 1:
        more = ' or another' * (len(reading.subjects) > _MAX_LISTED)
        return unsure(
            f'That could mean {" or ".join(reading.subjects[:_MAX_LISTED])}{more}.',
            wording.call('state', subject),
        )
    is_ever = (
        form == 'whether'
        and reading.when.at is None
        and (reading.says('ever was were been did') and not reading.says('still is now change'))
    )
    if form in ('when', 'count') or is_ever:
        return _history(inquiry, reading, 'whether' if is_ever else form)
    found = inquiry.memory.state(subject, at=reading.when.at, namespaces=inquiry.namespaces)
    agrees = values.agree(value, found.value) if found.known and value else None
    if agrees is None and found.known and value:
        with inquiry.reader.snapshot() as snapshot:
            agrees = False if value in snapshot.view(States).values(name_key(subject)) else None
    # A yes to 'is it not open' could mean either.
    is_plain = reading.is_yes_or_no and all(
        token.kind is not Class.NEGATION for token in reading.tokens
    )
    summary = (
        '' if agrees is None or not is_plain else 'Yes: ' if agrees else 'No: '
    ) + found.summary
    if form == 'duration' and found.known and found.since is not None:
        if agrees and reading.says(
            'until till before'
        ):  # That is how long the value before it held.
            return _history(inquiry, reading, form, is_until=True)
        if agrees is False:
            return _history(inquiry, reading, form)
        summary = (
            f'For {wording.span((reading.when.at or inquiry.now) - found.since)}: {found.summary}'
        )
    answer = inquiry.listing(
        found.evidence,
        summary,
        wording.call('state', found.subject, at=reading.when.at),
        state=found,
    )
    return replace(answer, verdict='found' if found.known else 'uncertain')


def states(inquiry: Inquiry, reading: Reading) -> Answer:
    """List the subjects that are in a state now, or all of them."""
    with inquiry.reader.snapshot() as snapshot:
        current = EVERYTHING.where(has=('current',), namespaces=inquiry.namespaces)
        rows = [
            r
            for r in snapshot.select(current, 'newest', MANY)
            if not snapshot.view(States).has_lapsed(r)
        ]
        reports, blocking = snapshot.read(rows), snapshot.config.blocking_states
        names = [one.name for one in snapshot.places.everywhere()] + [o.subject for o in reports]
    parts = {name_key(name).split()[-1] for name in names if name.strip()}
    known = sorted({one.state.casefold() for one in reports})
    asked, at = values.value_asked(reading.tokens, [*known, *blocking, 'broken'])
    if asked and (reading.when.since or reading.says('was were did')) and not reading.says('now'):
        return sighting(
            inquiry, replace(reading, kind=SIGHTING, form='whether', sought=dict.fromkeys(at, 1.0))
        )
    if not asked and reading.says('wrong problem fault issue down'):
        asked = 'wrong'
    found = [
        one
        for one in inquiry.within(reading, reports)
        if not asked
        or any(
            values.agree(bad, one.state)
            for bad in (['blocked', 'broken'] if asked == 'wrong' else [asked])
        )
    ]
    understood = 'state() of each subject'
    if not reports or (not found and asked == 'wrong'):
        return unsure('No state that memory knows of says so.', understood)
    told = wording.listed([f'{one.subject} is {one.state}' for one in found[:8]], len(found), '; ')
    no_such = f'Nothing is known to be {asked or "so"} now'
    lead = ('Yes: ' if found else 'No. ') * reading.is_yes_or_no
    answer = inquiry.listing(found, f'{lead}{told or no_such}.', understood)
    # If nothing at all is so, then no aisle or door is; and each that is named is of that kind.
    kinds = [set(name_key(one.subject).split()) for one in found]
    at |= {
        n
        for n in reading.sought
        if reading.tokens[n].term in parts and all(reading.tokens[n].term in k for k in kinds)
    }
    left = replace(reading, sought={n: p for n, p in reading.sought.items() if n not in at})
    return doubted(answer, f'"{left.text}" was not checked.') if left.sought else answer


def _history(inquiry: Inquiry, reading: Reading, form: str, *, is_until: bool = False) -> Answer:
    """Answer from the spells in which a subject had a value, or from all its changes."""
    subject, value, when = reading.subjects[0], reading.value, reading.when
    reports = inquiry.recall(subject=subject, until=when.until, order='latest', k=10 * MANY)
    ordered = [hit.episode for hit in reversed(reports.hits) if hit.episode.state]
    if reports.count > len(reports.hits) and reports.hits[-1].episode.stamp > (when.since or 0):
        inquiry.unread.add('older')
    runs = [list(run) for _, run in groupby(ordered, lambda one: one.state.casefold())]
    ends = [*(run[0].stamp for run in runs[1:]), inquiry.now]
    spells = [
        (run, end)
        for run, end in zip(runs, ends, strict=False)
        if (not value or bool(values.agree(value, run[0].state)) != is_until)
        and (when.since is None or end >= when.since)
    ]
    understood = wording.call(
        'recall', '', subject=subject, state=value, since=when.since, until=when.until
    )
    if not spells:
        lead = nothing(reading)
        return inquiry.listing(
            [], f'{lead}{subject} was never reported {value or "on"}.', understood
        )
    spells = spells if reading.order == 'earliest' else spells[::-1]
    run, end = spells[0]
    is_over = run is not runs[-1]
    told = (
        f'{subject} became {run[0].state} at {inquiry.moment(run[0].stamp)}'
        f'{f", and was so until {wording.ago(end, inquiry.now)}" if is_over else ", and still is"}'
        f'{f": {wording.what(run[0])}" * bool(run[0].text)}.'
    )
    lead = {
        'whether': 'Yes: ',
        'count': f'{wording.counted(len(spells), "time")}; {"last, " * (len(spells) > 1)}',
        'duration': f'For {wording.span(end - run[0].stamp)}: ',
    }.get(form, '')
    firsts = [one[0] if reading.order == 'earliest' else one[-1] for one, _ in spells]
    return inquiry.listing(firsts, lead + told, understood)
