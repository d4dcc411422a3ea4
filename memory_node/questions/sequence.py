"""Answers about what came before or after something, and what caused it."""

import re
from dataclasses import replace

from memory_node.episode import Episode
from memory_node.questions import evidence, goals, visits
from memory_node.questions.anchors import ARRIVAL, DEPARTURE, START
from memory_node.questions.inquiry import Inquiry, UnanswerableError, unsure
from memory_node.questions.reading import SIDES, SIGHTING, Reading
from memory_node.questions.search import search
from memory_node.questions.sightings import is_picture
from memory_node.questions.things import thing
from memory_node.questions.when import When
from memory_node.recall.surroundings import causes_of
from memory_node.results import Answer, Context
from memory_node.text import wording

_GIVES_REASON = re.compile(r'\b(?:because|due to|owing to|caused by|\w+ed (?:by|for))\b', re.I)
_THEREFORE = re.compile(
    r'(?:; (?=\w+ing\b)|[;,] so )(.*)', re.I
)  # 'The gate is shut; turning back'
_SIDES = SIDES | {'since': 'after'}
_TOLD = 3
_AT_THE_START, _JUST_BEFORE = 1.0, 0.3  # Seconds
_SAME_EVENT = 120.0  # Seconds
_ANYTHING = ('entry', 'record', 'episode', 'event', 'thing')
_ON_THE_WAY = re.compile(
    r'\b(?:(?:on (?:the|its|your) )way|while (?:going|driving))(?: back)? to\b', re.I
)
_GETTING_THERE = re.compile(
    r'\b(?:getting|going|driving|way|trip|to get|route)(?: back)? '
    r'to\b|\bthe (?:\w+ ){1,3}(?:run|trip|job|goal|leg)\b',
    re.I,
)
_OF_A_WAY = ('on', 'way', 'to', 'back', 'going', 'driving')
_OUTCOMES = ('failed', 'succeeded', 'canceled', 'cancelled')
_MEANWHILE = ('when', 'while', 'during')
_OF_A_MOMENT = ('position', 'battery', 'doing', 'state', 'speed')


def neighbours(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell what came just before or after something."""
    if split := around(inquiry, reading):
        return split
    is_of_goals = reading.says(f'{goals.GOALS} fail send asked canceled do')
    if not reading.sought and reading.action and is_of_goals and reading.interrogative != 'where':
        return goals.neighbour(inquiry, reading)
    if not reading.sought and (reading.place or reading.says('from this')):
        return visits.neighbour(inquiry, reading)
    own = {n: p for n, p in reading.sought.items() if reading.tokens[n].word not in _ANYTHING}
    anchors = _anchors(inquiry, replace(reading, sought=own))
    if anchors.verdict != 'found' or not anchors.hits:
        return replace(anchors, verdict='uncertain')
    anchor = anchors.hits[0].episode
    context = _context(inquiry, anchor)
    found = context.before if reading.kind == 'before' else context.after
    found = [one for one in found if not is_picture(one)] or found  # A frame is no event.
    neighbour = inquiry.describe(found[0]) if found else 'nothing remembered'
    if further := [wording.what(one) for one in found[1:_TOLD]]:
        neighbour += f'; {reading.kind} that, {", and ".join(further)}'
    summary = f'Just {reading.kind} {wording.what(anchor)} came {neighbour}.'
    if reading.kind == 'before' and not anchor.outcome:
        doing = inquiry.situation(anchor.stamp - _JUST_BEFORE)[0].doing
        summary += ''.join(f' Under way then: {wording.what(one)}.' for one in doing[:1] if one.id)
    return inquiry.listing(found, summary, f'context({anchors.understood}).{reading.kind}')


def around(inquiry: Inquiry, reading: Reading) -> Answer | None:
    """Answer a question that seeks one thing before or after another; None for any other."""
    at = next((n for n, token in enumerate(reading.tokens) if token.word in _SIDES), -1)
    first, second = (
        {n: p for n, p in reading.sought.items() if (n < at) == is_first and n != at}
        for is_first in (True, False)
    )
    first = {n: p for n, p in first.items() if reading.tokens[n].word not in _ANYTHING}
    if at < 0 or not (first and second):
        return None
    anchors = _anchors(inquiry, replace(reading, sought=second, order='', place=''))
    if anchors.verdict != 'found' or not anchors.hits:
        event = replace(reading, sought=second).text
        summary = anchors.summary.replace('matches', f'matches "{event}"')
        return replace(anchors, verdict='uncertain', summary=summary)
    reading.heeded.add(reading.tokens[at].term)
    anchor, is_before = anchors.hits[0].episode, _SIDES[reading.tokens[at].word] == 'before'
    bound = When(until=anchor.stamp - 1e-6) if is_before else When(since=anchor.last_seen + 1e-6)
    order = reading.order or ('latest' if is_before else 'earliest')
    return thing(inquiry, replace(reading, kind=SIGHTING, sought=first, when=bound, order=order))


def on_the_way(inquiry: Inquiry, reading: Reading) -> tuple[Reading, Episode | None]:
    """Turn 'the last trip' or 'on the way to a place' into the time of that goal.

    Of the trips to a place, it is the last that did not go plainly.
    """
    is_of_a_span = reading.kind in ('incidents', 'distance', 'speed', 'motion')
    if is_of_a_span and (of_a_goal := goals.during(inquiry, reading)):
        return of_a_goal, None
    is_of_a_trip = is_of_a_span or (reading.kind, reading.form) == ('failure', 'why')
    is_of_a_trip &= is_of_a_span or reading.says('to')
    pattern = _GETTING_THERE if is_of_a_trip else _ON_THE_WAY
    if not (reading.place and pattern.search(reading.question)):
        return reading, None
    found = inquiry.recall(subject=reading.place, kinds=['action'], order='latest', reinforce=False)
    trips = [hit.episode for hit in found.hits][:: -1 if reading.order == 'earliest' else 1]
    if not trips:
        return reading, None
    eventful = (one for one in trips if one.outcome != 'succeeded' or 'troubles' in one.attributes)
    if reading.kind == 'distance' and not (reading.order or reading.says('did was')):
        return reading, None  # It may be asking how far it has yet to go.
    trip = trips[0] if reading.order else next(eventful, trips[0])
    reading.says(f'way get go drive back route {goals.GOALS}')
    sought = {at: p for at, p in reading.sought.items() if reading.tokens[at].word not in _OF_A_WAY}
    when = When(trip.stamp, trip.last_seen)
    return replace(reading, place='', action='', sought=sought, when=when), trip


def anchored(inquiry: Inquiry, reading: Reading) -> Reading:
    """Turn a question's anchor, or its 'in the first hour', into a time."""
    if reading.anchor is None and reading.when.first is None:
        return reading
    story, _ = inquiry.story(reading)
    if reading.anchor is None:
        start, seconds = story.since or 0.0, reading.when.first or 0.0
        return replace(reading, when=When(start, start + seconds))
    side, event, place = reading.anchor
    stays = [stay for stay in story.stays if stay.place == place]
    if event == START:
        stamps = [] if story.since is None else [story.since + _AT_THE_START]
    elif event == ARRIVAL:
        stamps = [stay.since for stay in stays]
    elif event == DEPARTURE:
        stamps = [stay.until for stay in stays if not stay.ongoing]
    else:
        hits = inquiry.recall(labels=[event], order='latest', reinforce=False, k=1).hits
        stamps = [hit.episode.stamp - _JUST_BEFORE * (side == 'when') for hit in hits]
    is_a_moment = reading.kind in (*_OF_A_MOMENT, 'motion', 'visit')
    if not stamps or (side == 'when' and not is_a_moment):
        raise UnanswerableError('Memory cannot tell that of the time that is meant.')
    stamp = stamps[-1]
    when = When(since=stamp) if side == 'after' else When(until=stamp, at=stamp)
    return replace(reading, when=when, order='' if side == 'when' else reading.order)


def timed(inquiry: Inquiry, reading: Reading) -> Reading:
    """Turn an event that is named as a time, as in 'when you got stuck', into that time."""
    tokens, start = reading.tokens, min(reading.sought, default=0)
    marks = (n for n in reversed(range(1, start + 1)) if tokens[n].word in (*_SIDES, *_MEANWHILE))
    timings = (n for n in range(1, start) if (tokens[n].word, tokens[n + 1].word) == ('time', 'of'))
    at = next(marks, next(timings, None))
    if at is None or not (event := {n: p for n, p in reading.sought.items() if n > at}):
        return reading
    clause = replace(reading, kind=SIGHTING, sought=event, order='', place='')
    anchors = _anchors(inquiry, clause)
    if anchors.verdict != 'found' or not anchors.hits:
        raise UnanswerableError(f'Memory does not know when "{clause.text}" was.')
    anchor, side = anchors.hits[0].episode, _SIDES.get(tokens[at].word, '')
    when = {
        'before': When(until=anchor.stamp, at=anchor.stamp - 1),
        'after': When(since=anchor.last_seen),
        '': When(until=anchor.last_seen, at=anchor.stamp),
    }[side]
    if not side and reading.kind not in _OF_A_MOMENT:
        when = When(since=anchor.stamp, until=anchor.last_seen)
    return replace(reading, tokens=tokens[:at], sought={}, when=when, sureness=1.0)


def cause(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell what `caused_by` links lead back to, or else the episode's own reasoning."""
    anchors = _anchors(inquiry, replace(reading, order=''))
    if anchors.verdict != 'found' or not anchors.hits:  # Whoever asks why knows that it happened.
        return replace(anchors, verdict='uncertain')
    anchor = anchors.hits[0].episode
    context = _context(inquiry, anchor)
    causes = causes_of(anchor, context.chain)[:: -1 if reading.order == 'earliest' else 1]
    understood = f'context({anchors.understood}).chain'
    if causes:
        summary = f'{wording.what(anchor)} was caused by {inquiry.describe(causes[0])}.'
        rest = [episode for episode in context.chain if episode not in causes]
        return inquiry.listing(causes + rest, summary, understood)
    if anchor.reasoning:
        return inquiry.listing([anchor], f'{wording.what(anchor, reasoned=True)}.', understood)
    for one in (hit.episode for hit in anchors.hits if hit.matches):
        effect = _THEREFORE.search(one.text)
        is_told = _GIVES_REASON.search(one.text) or (
            effect and evidence.support(reading, replace(one, text=effect[1])).is_whole
        )
        if is_told and abs(one.stamp - anchor.stamp) < _SAME_EVENT:
            summary = f'By its own account: {inquiry.describe(one)}.'
            return inquiry.listing([one], summary, understood)
    if things := _in_the_way(inquiry, anchor):
        names = wording.listed([one.subject for one in things], len(things))
        summary = (
            f'{wording.what(anchor)}: seen there meanwhile, and gone now that it is clear: {names}.'
        )
        return inquiry.listing([*things, anchor], summary, understood)
    summary = f'No cause of {wording.what(anchor)} is recorded; these came just before it.'
    return replace(inquiry.listing(context.before, summary, understood), verdict='uncertain')


def _in_the_way(inquiry: Inquiry, report: Episode) -> list[Episode]:
    """Return the objects that were in a blockage, and have left it now that it has cleared."""
    with inquiry.reader.snapshot() as snapshot:
        blocking = snapshot.config.blocking_states
        place = snapshot.places.named(report.subject, inquiry.namespaces)
    near = report.target or (place and place.name)
    if report.state.casefold() not in blocking or not near:
        return []
    state = inquiry.memory.state(report.subject, namespaces=inquiry.namespaces)
    if not state.known or state.value.casefold() in blocking:
        return []
    radius = report.extent if report.target or not place else place.bounds()[1]
    then, now = (
        inquiry.memory.locate(near=near, radius=radius, at=at, namespaces=inquiry.namespaces)
        for at in (state.since, None)  # They may have been seen only after the report.
    )
    still = {hit.episode.id for hit in now.hits[: now.count]}
    return [
        hit.episode
        for hit in then.hits[: then.count]
        if hit.episode.id not in still and hit.episode.last_seen >= report.stamp
    ]


def _anchors(inquiry: Inquiry, reading: Reading) -> Answer:
    if not reading.sought:
        return unsure('The question does not say which event is meant.')
    order = (
        reading.order
        if reading.order == 'earliest' and not reading.says('thing event')
        else 'latest'
    )
    ended = {at: 1.0 for at, token in enumerate(reading.tokens) if token.word in _OUTCOMES}
    reading.heeded.update(reading.tokens[at].term for at in ended)
    return search(
        inquiry, replace(reading, form='when', order=order, sought=reading.sought | ended)
    )


def _context(inquiry: Inquiry, anchor: Episode) -> Context:
    context = inquiry.memory.context(anchor.id, k=inquiry.k)
    chain = [one for one in context.chain if not inquiry.namespaces or one.ns in inquiry.namespaces]
    return replace(context, chain=chain)
