"""Answers about one thing or place: where it is, how many there are, and whether it is still so."""

from dataclasses import replace
from typing import Any

from memory_node.episode import CHANGE, OBJECT, Episode
from memory_node.geometry import distance
from memory_node.objects.history import APPEARED, MOVED, object_of
from memory_node.objects.tracked import GONE
from memory_node.query import Filters
from memory_node.questions.gaps import moved
from memory_node.questions.inquiry import MANY, Inquiry, doubted, unsure
from memory_node.questions.reading import THING, Reading
from memory_node.questions.sightings import happenings, is_picture, sighting
from memory_node.questions.where import Where
from memory_node.reader import resolve
from memory_node.results import Answer
from memory_node.text import wording

BESIDE = 2.5  # Metres
# The words that ask for each kind of change
CHANGES = {
    MOVED: 'move shift relocate displace',
    GONE: 'gone remove disappear vanish missing take',
    APPEARED: 'appear new add arrive',
}


def thing(inquiry: Inquiry, reading: Reading) -> Answer:
    """Answer by objects how things are now, and by episodes what was seen or done."""
    if not reading.sought:
        return _about_nothing(inquiry, reading)
    if reading.form == 'where' and reading.says(CHANGES[MOVED]) and reading.says('before from'):
        return moved(inquiry, reading)
    if reading.form == 'when' and (changed := _when_it_changed(inquiry, reading)):
        return changed
    reading = _by_a_landmark(inquiry, reading)
    is_timed = reading.when.since is not None or reading.when.until is not None
    counts_objects = reading.counts_things
    is_of_several = reading.says('more') and reading.says('one')
    is_of_now = (reading.kind == THING or counts_objects or is_of_several) and not is_timed
    if is_timed and counts_objects and (counted := _counted_in_span(inquiry, reading)):
        return counted
    located = _locate(inquiry, reading) if is_of_now else None
    if located and located.hits and located.verdict != 'uncertain':
        return located
    recalled = sighting(inquiry, reading)
    first = recalled.hits[0].episode if recalled.count else None
    # Where a thing is now, its object knows better than a picture or an old sighting of it.
    is_tracked = first and (is_picture(first) or first.target)
    if is_tracked and (elsewhere := _elsewhere(inquiry, reading)):
        return elsewhere
    if located is None:
        may_be_object = reading.form in ('where', 'whether') and reading.order != 'earliest'
        located = _locate(inquiry, reading) if may_be_object and not (first or is_timed) else None
        return located if located and located.verdict == 'found' else recalled
    if not (first and first.text) or first.target:
        if not is_tracked and (elsewhere := _elsewhere(inquiry, reading)):
            return elsewhere
        if located.hits and located.hits[0].episode.kind == OBJECT:
            return located
    if first and is_picture(first):  # That is weak evidence, and no count of things.
        if inquiry.has_objects() and not any(s.startswith('regions') for s in located.skipped):
            return located
        if reading.form in ('count', 'goal', 'still'):
            return doubted(recalled, 'Memory has only images of it, and has not told things apart.')
    return recalled


def place(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say where a named place is."""
    with inquiry.reader.snapshot() as snapshot:
        named = snapshot.places.named(reading.place, inquiry.namespaces)
    understood = wording.call('recall', reading.place, kinds=['place'])
    if named is None or (inquiry.namespaces and named.ns not in inquiry.namespaces):
        return inquiry.listing([], 'No place has that name.', understood)
    episode = inquiry.memory.get(named.id)
    if isinstance(reading.where.near, str):
        return _between(inquiry, episode, reading.where.near, understood)
    away = inquiry.away(episode)
    answer = inquiry.listing(
        [episode], f'{named.name} is{wording.where(episode)}{away}.', understood
    )
    if reading.says('far') and not away:
        return doubted(answer, "The robot's position is not known.")
    return answer


def _between(inquiry: Inquiry, one: Episode, other: str, understood: str) -> Answer:
    with inquiry.reader.snapshot() as snapshot:
        named = snapshot.places.named(other, inquiry.namespaces)
    at = one.target or one.pose or one.geo
    metres = distance(at, named.centre) if at and named else None
    if metres is None:
        return unsure('Their positions cannot be compared.', understood)
    summary = f'{metres:.1f} m, in a straight line from {one.subject} to {other}.'
    return inquiry.listing([one], summary, understood)


def _by_a_landmark(inquiry: Inquiry, reading: Reading) -> Reading:
    """Take 'near the shelf' for a limit in space, if the shelf is an object with a position."""
    words = [token.word for token in reading.tokens]
    at = next((n for n, word in enumerate(words) if word in ('near', 'beside', 'by')), 0)
    own, other = (
        {n: p for n, p in reading.sought.items() if n != at and (n < at) == is_first}
        for is_first in (True, False)
    )
    is_free = reading.where == Where() and not reading.place
    if not (own and other and is_free and reading.kind == THING and inquiry.has_objects()):
        return reading
    name = replace(reading, sought=other).nouns
    found = inquiry.memory.locate(name, namespaces=inquiry.namespaces, deadline=inquiry.deadline)
    if found.verdict != 'found' or found.count != 1 or not (mark := found.hits[0].episode).target:
        return reading
    return replace(reading, sought=own, where=Where(mark.target, BESIDE + (mark.extent or 0)))


def _about_nothing(inquiry: Inquiry, reading: Reading) -> Answer:
    """With no thing named, a place or a time may still say what is meant: 'anything here?'."""
    bounds = inquiry.bounds(reading)
    is_open = reading.says('anything something everything what event')
    if not is_open or all(value is None for value in bounds.values()):
        return unsure('The question does not say what to look for.')
    found = happenings(inquiry, reading)
    if found.hits and all(hit.episode.outcome for hit in found.hits):  # A goal there is no thing.
        return doubted(found, 'Memory knows of no thing there.')
    return found


def _elsewhere(inquiry: Inquiry, reading: Reading) -> Answer | None:
    """Answer 'is it in that place?' of an object that is in another."""
    is_of_the_past = reading.opener in ('was', 'were', 'did', 'have', 'has')
    if not (reading.place and reading.is_yes_or_no) or is_of_the_past:
        return None
    if (there := _locate(inquiry, reading)) and there.count:
        return None
    found = _locate(inquiry, replace(reading, place='', is_outside=False, form='where'))
    if not (found and found.verdict == 'found' and found.hits[0].episode.target):
        return None
    summary = f'No: {wording.continued(found.summary)}'
    return replace(found, verdict='none', count=0, summary=summary, goal=None)


def _counted_in_span(inquiry: Inquiry, reading: Reading) -> Answer | None:
    """Count objects, and not their sightings, if all were last seen in a question's span."""
    found, when = _locate(inquiry, reading), reading.when
    if not (found and found.verdict == 'found' and found.count == len(found.hits)):
        return None
    seen = (hit.episode.last_seen for hit in found.hits)
    return found if all((when.since or t) <= t <= (when.until or t) for t in seen) else None


def _when_it_changed(inquiry: Inquiry, reading: Reading) -> Answer | None:
    labels = [label for label, words in CHANGES.items() if reading.says(words)]
    if not labels or not inquiry.has_objects():
        return None
    order, bounds = reading.order or 'latest', inquiry.bounds(reading)
    found = inquiry.recall(reading.text, **bounds, kinds=[CHANGE], labels=labels[:1], order=order)
    if found.verdict != 'found':
        return None
    episodes = [hit.episode for hit in found.hits]
    return replace(found, summary=inquiry.tell('when', episodes, found.count, order))


def _locate(inquiry: Inquiry, reading: Reading) -> Answer | None:
    if not (inquiry.has_objects() or inquiry.count(has=('keyframe',))):
        return None
    bounds, here = inquiry.bounds(reading), inquiry.here
    near, radius = bounds['near'], bounds['radius']
    if reading.order == 'nearest' and (radius is None or reading.where.near):
        with inquiry.reader.snapshot() as snapshot:
            centre = resolve(snapshot, Filters(near)).near if near else inquiry.position()
        here, near = getattr(centre, 'centre', centre), None if radius is None else near
    shown: dict[str, Any] = {'here': here, 'near': near, 'radius': radius}
    k = MANY if reading.is_outside or reading.excluded else inquiry.k
    answer = inquiry.memory.locate(
        reading.text, **shown, namespaces=inquiry.namespaces, k=k, deadline=inquiry.deadline
    )
    answer = replace(answer, understood=wording.call('locate', reading.text, **shown))
    if not answer.hits or answer.hits[0].episode.kind != OBJECT or answer.verdict == 'uncertain':
        return answer
    hits = [hit for hit in answer.hits if inquiry.passes(reading, hit.episode)]
    if len(hits) < len(answer.hits):
        present = [hit for hit in hits if hit.episode.state != GONE]
        if not present:
            summary = f'{"No. " * reading.is_yes_or_no}Memory knows of no other.'
            return replace(answer, verdict='none', hits=[], count=0, summary=summary, goal=None)
        goal = answer.goal if present[0] is answer.hits[0] else None
        summary = f'The {present[0].episode.subject} is{wording.where(present[0].episode)}.'
        answer = replace(
            answer, hits=present[: inquiry.k], count=len(present), summary=summary, goal=goal
        )
    return _in_form(inquiry, reading, answer)


def _in_form(inquiry: Inquiry, reading: Reading, answer: Answer) -> Answer:
    first, summary = answer.hits[0].episode, answer.summary
    if where := wording.where(first):
        summary = summary.replace(where, inquiry.whereabouts(first), 1)
    if reading.form == 'count':
        summary = f'{answer.count} {"is" if answer.count == 1 else "are"} known. {summary}'
    elif (reading.order == 'nearest' or reading.says('far distance')) and answer.count:
        summary = f'{summary[:-1]}{inquiry.away(first)}.'
    elif reading.form == 'whether' and reading.says('more several') and answer.count:
        summary = f'{"Yes: " if answer.count > 1 else "No: only "}{answer.count} known. {summary}'
    elif reading.form in ('whether', 'still'):
        is_so = _is_so(inquiry, reading, first, is_there=bool(answer.count))
        summary = f'{"Yes" if is_so else "No"}: {wording.continued(summary)}'
        return replace(answer, summary=summary, verdict='found' if is_so else answer.verdict)
    return replace(answer, summary=summary)


def _is_so(inquiry: Inquiry, reading: Reading, one: Episode, *, is_there: bool) -> bool:
    """Tell whether an object is there, is still where it was, has moved or is gone, as is asked."""
    moves = inquiry.recall(
        kinds=[CHANGE], labels=[MOVED], subject=one.subject, order='latest', reinforce=False
    )
    has_moved = any(object_of(hit.episode) == one.id for hit in moves.hits)
    if reading.says(CHANGES[MOVED]):
        return has_moved or not is_there
    if reading.says(CHANGES[GONE]):
        return not is_there
    is_of_its_spot = reading.form == 'still' and inquiry.bounds(reading)['near'] is None
    return is_there and not (is_of_its_spot and has_moved)
