"""Answers from episodes: whether, where and when something was seen or done, and for how long."""

import re
from dataclasses import replace

from memory_node.episode import Episode
from memory_node.questions import amounts, evidence
from memory_node.questions.amounts import NUMBER, SECONDS, value
from memory_node.questions.inquiry import MANY, Inquiry, doubted, nothing
from memory_node.questions.reading import THING, Reading
from memory_node.questions.search import search
from memory_node.results import Answer
from memory_node.text import lexicon, terms, wording
from memory_node.text.lexicon import Class
from memory_node.text.terms import PAUSE

_BEGINS = re.compile(r'\b(?:enter|start|begin|began|arriv|board|into|inside)', re.I)
_ENDS = re.compile(r'\b(?:leav|left\b(?! of)|exit|end(?:s|ed)?\b|stop|finish|out of|clear)', re.I)
_OF_A_FIGURE = re.compile(
    r'\b(?:how (?!(?:did|do|does|is|was|are|were|can|to|about)\b)|weigh|cost|price|number)', re.I
)
_SHADES = lexicon.words(
    'navy teal gold golden cream tan maroon turquoise dark '
    'light stainless chrome bronze brass copper '
    'ivory burgundy khaki olive charcoal crimson scarlet lilac lavender transparent multicoloured'
)
_LENGTH_OF_TIME = re.compile(rf'\b{NUMBER} ?(?:{"|".join(SECONDS)})\b(?! ago)', re.I)


def sighting(inquiry: Inquiry, reading: Reading) -> Answer:
    """Answer from the episodes that show what is sought."""
    found, form = search(inquiry, reading), reading.form
    if found.verdict == 'none':
        return replace(found, summary=nothing(reading) + found.summary)
    if found.verdict != 'found' or not found.hits:
        return found
    episodes = [hit.episode for hit in found.hits if hit.matches]
    first = episodes[0]
    bare = replace(found, summary=f'{inquiry.describe(first)}.')
    is_of_now = reading.kind == THING or reading.opener in ('is', 'are') or reading.says('now')
    if found.hits[0].superseded and is_of_now:
        return doubted(bare, 'A later report says otherwise.')
    if reading.is_outside and all(map(is_picture, episodes)):
        return doubted(bare, 'A picture shows where the robot was, and not where the thing was.')
    if form == 'duration':
        return _duration(inquiry, reading, found)
    if reading.is_yes_or_no and reading.says('more') and reading.says('once one'):
        counted = inquiry.tell('count', episodes, found.count)
        is_of_things = reading.says('one') and found.count > 1  # They may be sightings of one.
        summary = f'{"Yes" if found.count > 1 else "No"}: {counted}'
        answer = replace(found, summary=summary)
        return doubted(answer, 'These may be of one thing.') if is_of_things else answer
    if reading.counts_things:
        return _how_many(inquiry, reading, found, episodes)
    if reading.is_yes_or_no and reading.says('still anymore'):
        return _still(inquiry, found)
    if reading.opener in ('is', 'are') and _ending(inquiry, first):
        return _still(inquiry, found)
    order = reading.order or 'latest'
    summary = inquiry.tell('whether' if form == 'still' else form, episodes, found.count, order)
    if order == 'nearest':
        summary = f'{summary[:-1]}{inquiry.away(first)}.'
    answer = replace(found, summary=summary, goal=first.pose if form == 'goal' else None)
    if form == 'still' and reading.says('there gone move remove'):
        return doubted(answer, 'Memory has not tracked it since it was last seen.')
    is_gone = any(token.word == 'gone' for token in reading.tokens)  # Its term is that of 'go'.
    dropped = form == 'when' and (is_gone or reading.says('move disappear vanish missing'))
    if dropped and not evidence.shares_frame(reading, first):
        return doubted(answer, 'Memory knows of no such change.')
    if form == 'what' and not _describes(first, reading):
        return doubted(answer, 'Memory has seen it, but does not say that of it.')
    return answer


def happenings(inquiry: Inquiry, reading: Reading) -> Answer:
    """List all that was recorded in a place or a span of time."""
    k = MANY if reading.is_outside or reading.excluded else 0
    found = inquiry.recall(**inquiry.bounds(reading), order=reading.order or 'latest', k=k)
    hits = [hit for hit in found.hits if inquiry.passes(reading, hit.episode)]
    if hits:
        count = len(hits) + found.count - len(found.hits)
        order = 'earliest' if reading.order == 'earliest' else 'latest'
        summary = inquiry.tell('list', [hit.episode for hit in hits], count, order)
        return replace(found, hits=hits[: inquiry.k], count=count, summary=summary)
    if found.visited is False:
        return replace(found, verdict='uncertain')
    opening = 'The robot was there, and remembers' if found.visited else 'Memory has'
    return replace(found, verdict='none', hits=[], count=0, summary=f'{opening} nothing happening.')


def is_picture(episode: Episode) -> bool:
    """Tell whether an episode is an image and no more."""
    return not episode.text and 'image' in episode.attachments


def _how_many(inquiry: Inquiry, reading: Reading, found: Answer, episodes: list[Episode]) -> Answer:
    if (number := _number_in(episodes[0], reading)) and found.count == 1:
        summary = f'{number}, by one report: {inquiry.describe(episodes[0])}.'
        return replace(found, count=number, summary=summary)
    answer = replace(found, summary=inquiry.tell('count', episodes, found.count, noun='sighting'))
    if reading.kind == THING and found.count > 1 and not reading.says('see log record have been'):
        return doubted(answer, 'Memory cannot tell how many things these are.')
    return answer


def _number_in(episode: Episode, reading: Reading) -> int:
    """Return the number that an episode puts before the thing, as in 'two red lifts'; or 0."""
    sought, number = {reading.tokens[at].term for at in reading.sought}, 0
    for token in terms.tokens(episode.text):
        if token.term in sought and number:
            return number
        number = amounts.number(token.word) or number * (token.kind is not Class.FUNCTION)
    return 0


def _describes(episode: Episode, reading: Reading) -> bool:
    """Tell whether an episode says more of a thing than the question has, and of the kind asked."""
    asked, words = {token.term for token in reading.tokens}, terms.tokens(episode.text)
    more = [t for t in words if t.term not in asked and t.kind is not Class.FUNCTION]
    if reading.says('colour color') and lexicon.COLOURS.isdisjoint(t.word for t in reading.tokens):
        return any(token.word in lexicon.COLOURS or token.word in _SHADES for token in more)
    if _OF_A_FIGURE.search(reading.question):
        if 'summary' in episode.attributes:  # A goal's figure is its duration.
            return False
        is_of_a_name = reading.says('number')  # Or else 'aisle 1' gives no figure.
        return any(
            token in more
            and (token.kind is Class.NAME or amounts.number(token.word))
            and (is_of_a_name or after.word or before.kind is not Class.NOUN)
            for before, token, after in zip(
                [PAUSE, *words], words, [*words[1:], PAUSE], strict=False
            )
        )
    if reading.says('name brand'):
        return bool(re.search(r'\w [A-Z]', episode.text))
    if reading.says('who') and reading.interrogative == 'who':
        # An action's status, a state and a detector's sighting do not say who did anything.
        if 'summary' in episode.attributes or episode.state or (episode.target and episode.labels):
            return False
        if (last := reading.tokens[-1].word) in ('to', 'with', 'from', 'for'):
            return any(token.word == last for token in words)
        # The doer comes before the deed, or after 'by'.
        deed = next((at for at, t in enumerate(words) if t.term in asked and t.term), 0)
        has_doer = any(t in more and t.term != 'see' for t in words[: max(deed, 2)])
        return has_doer or any(token.word == 'by' for token in words)
    is_of_its_inside = re.search(r'\b(?:in|inside|on|under|behind) the\b', reading.question)
    is_shown = not episode.text and not (is_of_its_inside and not reading.place)
    is_open = reading.says('describe tell know about remember') or is_shown
    return is_open or any(token.term != 'see' for token in more)


def _ending(inquiry: Inquiry, event: Episode) -> Episode | None:
    """Return the event that ended a condition: the next one of its subject that is not bad."""
    if event.kind != 'event' or not event.subject or event.valence >= 0:
        return None
    later = inquiry.recall(
        subject=event.subject, kinds=['event'], since=event.stamp, order='earliest', reinforce=False
    )
    return next((hit.episode for hit in later.hits if hit.episode.valence > 0), None)


def _still(inquiry: Inquiry, found: Answer) -> Answer:
    first = found.hits[0].episode
    if end := _ending(inquiry, first):
        summary = f'No: {inquiry.describe(end)}, after {wording.what(first)}.'
        return replace(inquiry.listing([end, first], summary, found.understood), count=1)
    bare = replace(found, summary=f'{inquiry.describe(first)}.')
    return doubted(bare, 'Memory has not tracked it since it was last seen.')


def _duration(inquiry: Inquiry, reading: Reading, found: Answer) -> Answer:
    """Say how long an episode lasted, or how long it was from one that begins to one that ends."""
    first, end = found.hits[0].episode, _ending(inquiry, found.hits[0].episode)
    if not end and first.last_seen - first.stamp >= 1:
        lasted = wording.span(first.last_seen - first.stamp)
        return replace(found, summary=f'It lasted {lasted}: {inquiry.describe(first)}.')
    for one in [end] if end else [hit.episode for hit in found.hits if hit.matches]:
        lengths = (s for s in _LENGTH_OF_TIME.findall(one.text) if ' ' in s or s[0].isdigit())
        if told := next(lengths, ''):
            summary = f'For {wording.span(value(told, SECONDS))}: {inquiry.describe(one)}.'
            return inquiry.listing([one], summary, found.understood)
    ends = (first, end) if end else _start_and_end(inquiry, reading)
    if ends is None:
        bare = replace(found, summary=f'{inquiry.describe(first)}.')
        return doubted(bare, 'Memory does not have both its start and its end.')
    lasted = wording.span(ends[1].stamp - ends[0].stamp)
    summary = f'For {lasted}, from {wording.what(ends[0])} to {wording.what(ends[1])}.'
    return inquiry.listing(list(ends), summary, found.understood)


def _start_and_end(inquiry: Inquiry, reading: Reading) -> tuple[Episode, Episode] | None:
    bounds = inquiry.bounds(reading)
    hits = inquiry.recall(reading.nouns, **bounds, order='latest', reinforce=False, k=MANY).hits
    end = next((hit.episode for hit in hits if _ENDS.search(hit.episode.text)), None)
    for one in (hit.episode for hit in hits):
        if (
            end
            and one.stamp < end.stamp
            and (_BEGINS.search(one.text) or end.kind == one.kind == 'event')
        ):
            return one, end
    return None
