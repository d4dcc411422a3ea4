"""Answering a question in plain words, by the typed calls that a user could have made."""

import re
from collections.abc import Callable
from dataclasses import replace

from memory_node.encoders.encoders import Encoders
from memory_node.encoders.text import TextEncoder
from memory_node.errors import LimitError, NotFoundError
from memory_node.questions import (
    actions,
    battery,
    classifier,
    gaps,
    incidents,
    itself,
    losses,
    motion,
    sequence,
    states,
    steps,
    surveys,
    things,
    visits,
)
from memory_node.questions.classifier import OTHER
from memory_node.questions.examples import words_of
from memory_node.questions.inquiry import Inquiry, UnanswerableError, doubted, unsure
from memory_node.questions.operators import (
    beyond_memory,
    is_only_of_motion,
    is_vague,
    lacking,
    marks_of_kind,
    unheeded,
)
from memory_node.questions.parsing import read
from memory_node.questions.reading import NTH, SIGHTING, THING, Reading
from memory_node.results import Answer, Hit
from memory_node.text.lexicon import Class

__all__ = ['Inquiry', 'answer', 'local_model', 'rough_topic']

Answerer = Callable[[Inquiry, Reading], Answer]
# These look for the words that are sought, and lower the verdict themselves if they are not shown.
_SEEKING: dict[str, Answerer] = {
    **dict.fromkeys((THING, SIGHTING, OTHER), things.thing),
    **dict.fromkeys(('attempt', 'failure', 'success'), actions.attempts),
    **dict.fromkeys(('before', 'after'), sequence.neighbours),
    'contents': surveys.contents,
    'changes': surveys.changes,
    'states': states.states,
    'lesson': actions.lesson,
    'rate': actions.rate,
    'cause': sequence.cause,
    'incidents': incidents.incidents,
    'apart': gaps.apart,
    'moved': gaps.moved,
}
# These have no use for any word but their names and their frame.
_CLOSED: dict[str, Answerer] = {
    'place': things.place,
    'state': states.state,
    'route': actions.route,
    'position': visits.position,
    'distance': itself.distance,
    'shift': itself.shift,
    'visit': visits.visit,
    'unvisited': visits.unvisited,
    'battery': battery.battery,
    'speed': motion.speed,
    'motion': motion.rests,
    'impact': itself.impact,
    'doing': itself.doing,
    'digest': itself.digest,
}
_FORMS_OF_SIGHTINGS = ('where', 'when', 'whether', 'count', 'what', 'duration', 'goal', 'list')
_NO_SIGHTINGS = (
    'cause',
    'states',
    'contents',
    'before',
    'after',
    'apart',
    'moved',
)  # One would not answer these.
_UNFINISHED = re.compile(r'\b(?:the|my)\W*$', re.I)  # Cut off, or ending in a symbol
_SURE_OF_KIND, _SURE_OF_ITS_WORDS = 0.35, 0.6


def answer(inquiry: Inquiry, question: str) -> Answer:
    """Answer a question."""
    reading = read(question, inquiry.reader, inquiry.encoder, inquiry.namespaces)
    try:
        found = losses.allowed_for(inquiry, reading, _answer(inquiry, reading))
    except (UnanswerableError, NotFoundError, LimitError) as why:
        found = unsure(str(why), f'{reading.kind}({reading.text!r})')
    summary = found.summary + ''.join(
        f' ("{a}" was read as "{b}".)' for a, b in reading.respelt.items()
    )
    return replace(
        found, summary=summary, skipped=tuple(dict.fromkeys((*found.skipped, *reading.skipped)))
    )


def local_model(encoders: Encoders) -> TextEncoder | None:
    """Return the text model, unless it is on a server, which gives no vector for each word."""
    return encoders.text if isinstance(encoders.text, TextEncoder) else None


def rough_topic(question: str) -> str:
    """Return about what a question will search for, at no cost of a model."""
    known = classifier.frames()
    words = (
        t
        for t in words_of(question)
        if t.kind is not Class.FUNCTION
        and not known.has(SIGHTING, t.term)
        and not known.has(THING, t.term)
    )
    return ' '.join(token.word for token in words)


def _answer(inquiry: Inquiry, reading: Reading) -> Answer:
    kind = reading.kind
    if (reading.when.since or 0) > inquiry.now:
        raise UnanswerableError('That time has not come yet.')
    if _UNFINISHED.search(reading.question):
        raise UnanswerableError('The question does not say in words what it is about.')
    reading, trip = sequence.on_the_way(inquiry, sequence.anchored(inquiry, reading))
    if (
        trip
        and trip.outcome != 'succeeded'
        and reading.interrogative == 'why'
        and not reading.sought
    ):
        return inquiry.listing(
            [trip], f'{inquiry.describe(trip)}.', f'recall(subject={trip.subject!r})'
        )
    if trip and kind in ('failure', 'attempt', 'visit'):
        kind = SIGHTING if reading.sought else 'incidents'
        form = 'list' if reading.form == 'why' else reading.form
        reading = replace(reading, kind=kind, form=form)
    reading = sequence.timed(inquiry, reading) if kind in _CLOSED else reading
    if (of_steps := steps.answer(inquiry, reading)) and of_steps.verdict != 'uncertain':
        at = unheeded(reading)
        why = '' if at is None else f'"{reading.tokens[at].word}" was not understood.'
        return doubted(of_steps, why) if why else of_steps
    try:
        found = of_steps or (_SEEKING.get(kind) or _CLOSED[kind])(inquiry, reading)
    except UnanswerableError as unknown:
        if kind not in ('speed', 'motion'):
            raise
        found = unsure(str(unknown), 'track()')  # A note may yet say it.
    at = None if found.verdict == 'uncertain' else unheeded(reading)
    if at is not None:
        found = doubted(found, f'"{reading.tokens[at].word}" was not understood.')
    elif kind in _CLOSED and reading.sought and not is_only_of_motion(reading):
        found = doubted(found, f'"{reading.text}" was not checked.')
    elif reading.ordinal and NTH not in reading.heeded:
        found = doubted(found, 'Which occasion is meant was not checked.')
    elif quantity := lacking(reading, found):
        found = doubted(found, f'Memory does not give {quantity}.')
    elif found.verdict != 'uncertain' and (why := beyond_memory(reading)):
        return doubted(found, why)
    elif is_vague(reading):
        found = doubted(found, 'The question does not say which action is meant.')
    elif reading.sureness < _SURE_OF_KIND and kind not in (THING, SIGHTING, OTHER):
        found = doubted(found, 'The question may not have been understood.')
    since, until = reading.when.since, reading.when.until
    if found.verdict == 'none' and since and not inquiry.was_recording(since, until):
        return doubted(found, 'Memory has nothing at all from that time.')
    if found.verdict != 'uncertain':
        return found
    if kind in (THING, SIGHTING):
        second = sequence.around(inquiry, reading)
        return second if second and second.verdict != 'uncertain' else found
    if kind == OTHER:
        return doubted(found, 'That may not be a question for a memory.')
    if found.state or len(reading.subjects) > 1 or kind in _NO_SIGHTINGS:
        return found
    return _as_sighting(inquiry, reading, found, at)


def _as_sighting(inquiry: Inquiry, reading: Reading, first: Answer, left: int | None) -> Answer:
    """Look for an episode that says what no typed call knows, with the word that was `left`."""
    form = reading.form if reading.form in _FORMS_OF_SIGHTINGS else 'what'
    form = 'whether' if form == 'what' and reading.is_yes_or_no else form
    plain = replace(reading, form=form).as_kind(SIGHTING)
    plain.sought |= {} if left is None else {left: 1.0}
    if not plain.sought:
        return first
    # To hit a thing is not to see it.
    is_of_a_condition = reading.kind == 'incidents'  # 'Is anything wrong with the rug?'
    if is_of_a_condition:
        plain = replace(plain, form='what')
    elif reading.sureness > _SURE_OF_ITS_WORDS or form in ('what', 'list'):
        plain.sought |= dict.fromkeys(marks_of_kind(reading), 1.0)
    second = things.thing(inquiry, replace(plain, kind=THING if form == 'goal' else SIGHTING))
    if is_of_a_condition and second.hits and not incidents.has_a_condition(second.hits[0].episode):
        return first
    if reading.kind == 'battery' and second.hits and not _reports_it(second.hits[0], reading):
        return first
    if second.verdict == 'found' and unheeded(plain) is None and not reading.ordinal:
        return second
    return first if first.hits or not second.hits else replace(first, hits=second.hits)


def _reports_it(hit: Hit, reading: Reading) -> bool:
    """Rule out a report of another state than is asked about, and for the present an old one."""
    if not (hit.episode.state and reading.is_yes_or_no):
        return True
    is_of_now = reading.opener in ('is', 'are', 'do', 'does')
    asked = {token.term for token in reading.tokens}
    is_asked = any(token.term in asked for token in words_of(hit.episode.state))
    return is_asked and not (hit.superseded and is_of_now)
