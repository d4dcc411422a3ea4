"""Answers about the robot's speed, and about its standing still."""

import re
from dataclasses import replace

from memory_node.query import Filters
from memory_node.questions import goals, visits
from memory_node.questions.inquiry import Inquiry, UnanswerableError, doubted
from memory_node.questions.reading import Reading
from memory_node.questions.when import When
from memory_node.recall.motion import Motion, motion
from memory_node.results import Answer
from memory_node.text import wording

_MOMENT, _FRESH = 1.5, 3.0  # Seconds
_A_SPEED = re.compile(r'\d ?m/s\b(?!²)')
_MOVING = 'move moving drive driving motion roll travel go'
_RESTING = 'stop stationary standstill idle park rest stand sit wait pause halt not without'


def speed(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say how fast the robot went: at most, on average, at a moment or in an action."""
    reading.says('fast fastest quickest highest most average')
    if reading.action and not goals.is_place(reading):
        return _in_an_action(inquiry, reading)
    when = reading.when
    is_of_now = not (when.since or when.until or reading.place or reading.says('was were did'))
    if reading.form == 'what' and (when.at or is_of_now) and not reading.threshold:
        found, understood = _at_a_moment(inquiry, when.at)
        said = (
            f'{found.metres / found.seconds:.2f} m/s, '
            f'{wording.ago(found.known[-1][1], inquiry.now)}.'
        )
        return _answer(found, said, understood, reading)
    found, understood = _read(inquiry, visits.during_its_stay(inquiry, reading).when)
    top = f'{found.top:.2f} m/s at its fastest, at {inquiry.moment(found.top_at)}'
    usual = f'{found.metres / (found.moving or found.seconds):.2f} m/s on average while moving'
    usual += f', and {found.metres / found.seconds:.2f} m/s with its stops'
    if reading.threshold:
        is_above, limit, _ = reading.threshold
        summary = f'{"Yes" if (found.top > limit) == is_above else "No"}: {top}.'
    else:
        summary = f'{top}; {usual}.' if reading.form == 'most' else f'{usual}; {top}.'
    answer = _answer(found, summary, understood, reading)
    if reading.opener == 'where':
        there = visits.position(inquiry, replace(reading, when=When(at=found.top_at), order=''))
        return replace(there, summary=f'{there.summary} {summary}')
    return answer


def rests(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say whether, when and for how long the robot stood still or was moving."""
    reading.says('still longest most')
    is_of_moving = reading.says(_MOVING) and not reading.says(_RESTING)
    is_of_now = not (reading.says('did was were ever') or reading.when.since or reading.place)
    if reading.form == 'whether' and (reading.when.at or is_of_now):
        found, understood = _at_a_moment(inquiry, reading.when.at)
        is_moving = not found.rests
        how = f'moving at {found.metres / found.seconds:.2f} m/s' if is_moving else 'standing still'
        reply = '' if reading.says('or') else 'Yes: ' if is_moving == is_of_moving else 'No: '
        summary = f'{reply}{how}, {wording.ago(found.known[-1][1], inquiry.now)}.'
        return _answer(found, wording.capitalised(summary), understood, reading)
    found, understood = _read(inquiry, visits.during_its_stay(inquiry, reading).when)
    summary = _of_rests(inquiry, reading, found, is_of_moving=is_of_moving)
    answer = _answer(found, wording.capitalised(summary), understood, reading)
    return answer if found.is_exact else doubted(answer, 'That track does not mark its stops.')


def _of_rests(inquiry: Inquiry, reading: Reading, found: Motion, *, is_of_moving: bool) -> str:
    still, end = found.seconds - found.moving, found.known[-1][1]
    parts = [
        f'{how} for {wording.span(seconds)} ({seconds / found.seconds:.0%})'
        for how, seconds in (('standing still', still), ('moving', found.moving))
    ]
    shares = f'{", and ".join(parts[:: -1 if is_of_moving else 1])}.'
    if reading.form == 'whether':
        return f'{"Yes" if (found.moving >= 1 if is_of_moving else still) else "No"}: {shares}'
    if reading.form == 'count':
        # It did not stop for the rest that it began in.
        stops = [one for one in found.rests if all(one[0] != start for start, _ in found.known)]
        return f'{wording.counted(len(stops), "stop")} of a second or more; {shares}'
    if not found.rests or found.moving < 1:
        return shares
    since, until = found.rests[-1]
    if reading.form == 'most':
        since, until = max(found.rests, key=lambda rest: rest[1] - rest[0])
        place = inquiry.situation((since + until) / 2)[0]
        where = f' in {place.place}' if place.place else ''
        where += f' at {wording.position(place.pose)}' if place.pose else ''
        return f'for {wording.span(until - since)}{where}, from {inquiry.moment(since)}.'
    if reading.form == 'when':
        if until < end:
            return (
                f'it was moving {wording.ago(end, inquiry.now)}, and '
                f'last stopped at {inquiry.moment(since)}.'
            )
        return f'at {inquiry.moment(since)}, it stopped moving.'
    if reading.says('been') and until >= end and not (is_of_moving or reading.says('total')):
        return f'for {wording.span(until - since)} now. In all, {shares}'
    return shares


def _in_an_action(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell the speed that an attempt's own record gives, or else the track's."""
    one, understood = goals.singled_out(inquiry, reading)
    told = wording.what(one, reasoned=True)
    if not _A_SPEED.search(told):
        found, understood = _read(inquiry, When(one.stamp, one.last_seen))
        told = f'{found.top:.2f} m/s at its fastest, during {told}'
    return inquiry.listing([one], f'{told}, {wording.ago(one.last_seen, inquiry.now)}.', understood)


def _at_a_moment(inquiry: Inquiry, at: float | None) -> tuple[Motion, str]:
    if at is None:  # The last pose may be a little behind the clock.
        at = _read(inquiry, When(inquiry.now - _FRESH))[0].known[-1][1]
    return _read(inquiry, When(at - _MOMENT, at))


def _read(inquiry: Inquiry, when: When) -> tuple[Motion, str]:
    span = Filters(since=when.since, until=when.until, namespaces=inquiry.namespaces)
    if (found := motion(inquiry.reader, span)) is None:
        raise UnanswerableError('Memory has no track of that time.')
    return found, wording.call('track', '', since=when.since, until=when.until)


def _answer(found: Motion, summary: str, understood: str, reading: Reading) -> Answer:
    answer = Answer('found', [], 1, summary, found.complete, understood=understood)
    where = reading.where
    if where.near or where.landmark or where.here or reading.excluded or reading.is_outside:
        return doubted(answer, 'That is known only for everywhere together.')
    if reading.place:
        return replace(answer, summary=f'{summary} That is of its last stay in {reading.place}.')
    return answer if found.complete else doubted(answer, 'Part of its track was dropped.')
