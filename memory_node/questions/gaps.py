"""Answers about distances: between two things or places, and from where a thing was moved."""

from dataclasses import replace
from itertools import groupby

from memory_node.episode import CHANGE
from memory_node.geometry import Geo, Pose, distance
from memory_node.objects.history import MOVED, old_position
from memory_node.objects.tracked import GONE
from memory_node.questions.inquiry import Inquiry, UnanswerableError, doubted, unsure
from memory_node.questions.reading import SIGHTING, Reading
from memory_node.questions.sightings import sighting
from memory_node.results import Answer
from memory_node.text import wording
from memory_node.text.lexicon import Class

_End = tuple[str, Pose | Geo]


def apart(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say how far one thing or place is from another, or which of two is nearer to the robot."""
    ends = _ends(inquiry, reading)
    understood = ', '.join(wording.call('locate', name) for name, _ in ends)
    if len(ends) == 1 and reading.form != 'which':
        ends.insert(0, ('the robot', inquiry.position()))
    if len(ends) != 2:
        return unsure('The question does not say which two are meant.', understood)
    if reading.form != 'which':
        (one, start), (other, end) = ends
        summary = f'{_metres(inquiry, start, end):.1f} m, in a straight line from {one} to {other}.'
    else:
        away = sorted((_metres(inquiry, inquiry.position(), at), name) for name, at in ends)
        away = away[:: -1 if reading.says('further farther furthest farthest') else 1]
        summary = '{1}, at {0:.1f} m from here; '.format(*away[0])
        summary = wording.capitalised(summary + '{1} is at {0:.1f} m.'.format(*away[1]))
    return Answer('found', [], 1, summary, understood=understood)


def moved(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say where a thing was before it was moved, where it went, and how far that is."""
    if not reading.sought:
        return unsure('The question does not say what to look for.')
    reading.says('before')
    found = inquiry.recall(reading.nouns, kinds=[CHANGE], labels=[MOVED], order='latest')
    for move in (hit.episode for hit in found.hits if hit.matches):
        if (old := old_position(move)) is not None and move.target:
            x, y, z = map(float, old)
            start = replace(move.target, x=x, y=y, z=z)
            was, now = inquiry.whereabouts(replace(move, target=start)), inquiry.whereabouts(move)
            how = f'{distance(start, move.target):.1f} m, {wording.ago(move.stamp, inquiry.now)}'
            summary = f'The {move.subject} was{was}; it moved {how}, and was then{now}.'
            answer = inquiry.listing([move], summary, found.understood)
            is_elsewhere = reading.place and reading.place not in was + now
            return doubted(answer, f'That was not {reading.place}.') if is_elsewhere else answer
    spaces = inquiry.namespaces
    known = inquiry.memory.locate(reading.nouns, namespaces=spaces, deadline=inquiry.deadline)
    if known.hits and known.verdict == 'none' and (gone := known.hits[0].episode).state == GONE:
        summary = f'The {gone.subject} is gone; it was{inquiry.whereabouts(gone)}.'
        answer = inquiry.listing([gone], summary, wording.call('locate', reading.nouns))
        is_of_its_fate = reading.says('far taken') or reading.tokens[-1].word == 'to'
        return doubted(answer, 'Memory did not see where it went.') if is_of_its_fate else answer
    last = sighting(inquiry, replace(reading, kind=SIGHTING, form='where'))
    return doubted(last, f'Memory knows of no move of "{reading.text}".')


def _ends(inquiry: Inquiry, reading: Reading) -> list[_End]:
    places = [reading.place, reading.other_place, reading.where.near]
    ends: list[_End] = [('there', one) for one in places if isinstance(one, Pose | Geo)]
    with inquiry.reader.snapshot() as snapshot:
        names = (one for one in places if one and isinstance(one, str))
        named = [snapshot.places.named(name, inquiry.namespaces) for name in names]
    ends += [(place.name, place.centre) for place in named if place]

    def is_of_a_name(at: int) -> bool:
        return at in reading.sought and reading.tokens[at].kind is not Class.FUNCTION

    runs = (run for is_name, run in groupby(range(len(reading.tokens)), is_of_a_name) if is_name)
    things = [' '.join(reading.tokens[at].word for at in run) for run in runs]
    if len(ends) + len(things) > 2:
        return []
    return [*((f'the {thing}', inquiry.landmark(thing)) for thing in things), *ends]


def _metres(inquiry: Inquiry, one: Pose | Geo, other: Pose | Geo) -> float:
    with inquiry.reader.snapshot() as snapshot:
        ends = [snapshot.on_current_map(at) if isinstance(at, Pose) else at for at in (one, other)]
    if (metres := distance(*ends)) is None:
        raise UnanswerableError('Their positions cannot be compared.')
    return metres
