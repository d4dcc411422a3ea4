"""Answers about what went wrong: failures, severe events, and notes that tell of trouble."""

from dataclasses import replace
from typing import Any

from memory_node.episode import Episode
from memory_node.questions.inquiry import MANY, Inquiry, doubted, nothing, unsure
from memory_node.questions.reading import LIGHT, Reading
from memory_node.questions.sightings import sighting
from memory_node.results import Answer
from memory_node.text import phrases, terms, wording
from memory_node.text.lexicon import COLOURS, Class


def _terms(words: str) -> frozenset[str]:
    return frozenset(terms.token(word).term for word in words.split())


_REPORTS = _terms('error warning alarm')
_HAZARDS = _terms("""
    spill leak flood puddle slippery icy smoke fire fumes sparks hazard danger dangerous unsafe
    injured injury collapsed exposed shattered debris unstable
""")
_TROUBLES = _HAZARDS | _terms('blocked obstructed broken damaged faulty jammed cracked overheating')
_OF_SAFETY = 'hazard hazardous safe safety unsafe danger dangerous risk risky'
_ALL_IS_WELL = 'safe smooth smoothly fine ok okay normal good clean plan well hitch free'
_NOTES_TOLD = 3


def incidents(inquiry: Inquiry, reading: Reading) -> Answer:
    """List failures and severe events, and then the notes that tell of trouble."""
    for at, token in enumerate(reading.tokens):  # A log's errors are asked for by that name.
        if token.term in _REPORTS:
            form = 'whether' if reading.is_yes_or_no else reading.form.replace('what', 'when')
            named = sighting(
                inquiry, replace(reading, sought=reading.sought | {at: 1.0}, form=form)
            )
            if named.verdict == 'found':
                return named
    answer = _incidents(inquiry, reading)
    return doubted(answer, f'"{reading.text}" was not checked.') if reading.sought else answer


def noted(inquiry: Inquiry, reading: Reading, told: list[Episode]) -> list[Episode]:
    """Return the notes of trouble that are not among those `told`, the latest first."""
    words = _HAZARDS if reading.says(_OF_SAFETY) else _TROUBLES
    since, until, ids = reading.when.since, reading.when.until, {one.id for one in told}
    span: dict[str, Any] = {'since': since, 'until': until, 'order': 'latest', 'reinforce': False}
    each = (inquiry.recall(kinds=[kind], **span, k=MANY) for kind in ('note', 'observation'))
    found = [hit.episode for some in each for hit in some.hits if hit.episode.id not in ids]
    found.sort(key=lambda one: -one.last_seen)
    return inquiry.within(reading, (one for one in found if _tells_of(one.text, words)))


def also(inquiry: Inquiry, notes: list[Episode]) -> str:
    """Return a sentence to add about some notes of trouble; nothing if there are none."""
    told = [inquiry.describe(one) for one in notes[:_NOTES_TOLD]]
    return f' Noted: {wording.listed(told, len(notes), "; ")}.' if notes else ''


def has_a_condition(episode: Episode) -> bool:
    """Tell a note that says what shape a thing is in from one that only says where it is."""
    if episode.labels:  # A detector's sighting, or an event
        return episode.valence < 0
    return any(
        token.kind in (Class.PARTICIPLE, Class.ADJECTIVE, Class.NEGATION) or token.term in _TROUBLES
        for token in terms.tokens(episode.text)
        if token.word not in LIGHT and token.word not in COLOURS
    )


def _tells_of(text: str, words: frozenset[str]) -> bool:
    """Tell 'a spill' from 'no spill' and from 'a spill kit'."""
    tokens = terms.tokens(text)
    return any(
        token.term in words
        and bound is not None
        and not (token.kind in (Class.NOUN, Class.VERB) and (bound or phrases.kind_of(tokens, at)))
        for at, (token, bound) in enumerate(zip(tokens, phrases.heads(tokens), strict=True))
    )


def _incidents(inquiry: Inquiry, reading: Reading) -> Answer:
    (story, understood), order = inquiry.story(reading), reading.order or 'latest'
    found = inquiry.within(reading, story.incidents[:: 1 if order == 'earliest' else -1])
    is_sifted = len(found) < len(story.incidents) or order == 'earliest'
    if is_sifted and story.incident_count > len(story.incidents):
        inquiry.unread.add('older')
    notes = noted(inquiry, reading, found)
    is_hopeful = reading.says(_ALL_IS_WELL) and not reading.says('not wrong problem any anything')
    lead = ('No: ' if is_hopeful else 'Yes: ') * reading.is_yes_or_no
    if notes and (not found or reading.says(_OF_SAFETY)) and reading.form != 'count':
        lead = '' if reading.says('safe') else lead  # It may have been dealt with since.
        summary = f'{lead}{also(inquiry, notes).lstrip()}'
        if found:
            summary += f' Incidents: {inquiry.tell("list", found, len(found), order)}'
        return inquiry.listing(notes + found, summary, understood)
    if found and reading.says('now') and reading.when.since is None:
        told = inquiry.listing(found, inquiry.tell('list', found, len(found)), understood)
        return doubted(told, 'Memory does not know which of these still matter.')
    if not found and reading.place and not (reading.is_outside or reading.where.around):
        nearby = _incidents(inquiry, replace(reading, where=replace(reading.where, around=True)))
        if nearby.hits:
            return doubted(nearby, f'None was in {reading.place} itself, but some were close by.')
    if not found and (story.since is None or not story.complete):
        return unsure('No incident is recorded, but memory does not cover that time.', understood)
    if reading.says('safe') or (reading.says(_OF_SAFETY) and not found):
        said = (
            inquiry.tell('list', found, len(found), order) if found else 'No incident is recorded.'
        )
        return doubted(inquiry.listing(found, said, understood), 'Memory cannot tell what is safe.')
    if not found:
        lead = 'Yes. ' if is_hopeful and reading.is_yes_or_no else nothing(reading)
        return inquiry.listing(
            [], f'{lead}No incident is recorded.{also(inquiry, notes)}', understood
        )
    if reading.says('worst biggest serious main'):
        found, order = sorted(found, key=lambda one: -one.importance), 'gravest'
    count = story.incident_count if len(found) == len(story.incidents) else len(found)
    summary = lead + inquiry.tell(reading.form, found, count, order, noun='incident')
    answer = inquiry.listing(found + notes, summary + also(inquiry, notes), understood)
    return replace(answer, count=count)
