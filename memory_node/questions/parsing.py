"""Reading a question, so that each word is an operator, a filter, a known name or what is sought.

Rules take out times, distances and the names that the memory knows. The classifier tells the kind
of question from the rest, and which words only frame it. Whatever is left is sought: an answer must
show it, or say that it did not.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from memory_node.derived.lessons import Lessons
from memory_node.derived.states import States
from memory_node.encoders.manifest import model_dir
from memory_node.encoders.text import TextEncoder
from memory_node.errors import ModelError
from memory_node.places import Place
from memory_node.questions import (
    amounts,
    anchors,
    classifier,
    framing,
    names,
    periods,
    spelling,
    synonyms,
    values,
    when,
    where,
)
from memory_node.questions.choosing import heading_of
from memory_node.questions.classifier import OTHER, Classifier
from memory_node.questions.examples import ACTION, PLACE, SUBJECT, VALUE, words_of
from memory_node.questions.overruling import OF_THE_PAST, reconsidered
from memory_node.questions.reading import (
    COMMON,
    ORDINALS,
    SIGHTING,
    WIDE,
    Reading,
)
from memory_node.questions.where import Where
from memory_node.reader import Reader, Snapshot
from memory_node.text import terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_OTHER_THAN = re.compile(
    r'\b(?:other than|apart from|aside from|except(?: for)?|besides|excluding|but not)\b'
    r'((?:(?!\b(?:what|where|which|did|is|are|have|has)\b)[^,?])*)',
    re.I,
)
_NOT_IN = re.compile(
    r'\b(?:outside(?: of)?|(?<!come )(?<!came )(?<!go )(?<!get )(?<!got '
    r')out of|beyond|away from|not (?:in|at|inside))(?= )',
    re.I,
)
_POSSESSIVE = re.compile(r"\b(\w+)'s (?=\w)")
_ALL_ALONG = re.compile(  # As good as no time
    r'\b(?:since (?:(?:you|it|we) (?:started|began)|the (?:start|beginning))(?=\W*$)'
    r'|at the (?:minute|mo)\b|as we speak|altogether|dated\b|at all\b(?! times))',
    re.I,
)
_NTH_TIME = re.compile(rf'\b({"|".join(ORDINALS)})(?= (?:time|visit|stay|stop)\b)', re.I)
_ITSELF = {
    terms.token(word).term for word in ('robot', 'drone', 'now', 'still', 'right', 'current')
}
_MOSTLY = 0.6
_OFTEN = 40  # Examples


def read(
    question: str, reader: Reader, encoder: TextEncoder | None, namespaces: tuple[str, ...] = ()
) -> Reading:
    """Read a question. The memory is not held still while the model runs."""
    skipped: tuple[str, ...] = ()
    with reader.snapshot() as snapshot:
        folder = model_dir(snapshot.config)
    try:
        model, is_word = Classifier.of(encoder, folder), encoder.vocabulary() if encoder else None
    except ModelError as error:
        encoder, is_word, skipped = None, None, (f'vector: {error}',)
        model = Classifier.of(None, folder)
    with reader.snapshot() as snapshot:
        reading = _by_rules(question, snapshot, is_word, namespaces)
    reading.classifier, reading.skipped = model, skipped
    with suppress(ModelError):
        reading.phrase = classifier.embed(encoder, reading.tokens)
    if encoder and reading.phrase is None:
        reading.classifier = Classifier.of(None, folder)
    heading, reading.sureness = heading_of(reading)
    reading.form, reading.order = heading.form, heading.order
    if heading.kind in (OTHER, SIGHTING) and heading.form == 'what' and reading.is_yes_or_no:
        reading.form = 'whether'
    if (
        reading.form in ('where', 'goal')
        and reading.where == Where(here=True)
        and not OF_THE_PAST.search(question)
    ):
        reading.where, reading.order = Where(), 'nearest'  # 'Where can I sit here?'
    if reading.threshold:
        form = 'when' if reading.interrogative in ('when', 'what') else 'whether'
        return replace(reading, form=form, sureness=1.0).as_kind(reading.threshold.kind)
    return reconsidered(reading, heading.kind)


def _by_rules(
    question: str,
    snapshot: Snapshot,
    is_word: spelling.Dictionary | None,
    namespaces: tuple[str, ...],
) -> Reading:
    text, respelt = spelling.corrected(
        names.spaced(framing.bare(question), snapshot), snapshot, is_word
    )
    text, reworded = synonyms.plain(text, snapshot.has_word)
    text, seasons = periods.as_dates(framing.bare(text), snapshot.now)
    respelt = respelt | reworded | seasons
    anchor, text = anchors.take(_ALL_ALONG.sub('', text), snapshot)
    ordinal = next((ORDINALS[word.lower()] for word in _NTH_TIME.findall(text)), 0)
    text = _NTH_TIME.sub('first', text)
    time, text = when.take(text, snapshot.now)
    text = _POSSESSIVE.sub(
        lambda found: found[0] if _binds(found[1], snapshot) else f'{found[1]} with ', text
    )
    text = names.restored(text, snapshot)
    threshold, text = amounts.take_threshold(text)
    is_nearest = bool(re.search(r'\b(?:near|clos)e(?:st|r)\b|\bhow close\b|\bfar\b', text, re.I))
    position, text = where.take(text, snapshot.places, nearest=is_nearest)
    text, is_outside, excluded = _take_exclusion(text, snapshot)
    reading = Reading(question, time, position, words_of(text), respelt=respelt)
    reading.is_outside, reading.excluded, reading.threshold = is_outside, excluded, threshold
    reading.ordinal, reading.anchor = ordinal, anchor
    states, lessons = snapshot.view(States), snapshot.view(Lessons)
    tokens = rest = list(map(_as_frame, reading.tokens))
    for place, start, end in _places(tokens, snapshot):
        is_origin = 'from' in [token.word for token in tokens[max(0, start - 2) : start]]
        if is_origin and reading.place:
            reading.origin = set(range(start, end))
        elif not reading.place or reading.origin == reading.named[PLACE]:
            reading.place, reading.named[PLACE] = place.name, set(range(start, end))
            reading.origin |= reading.named[PLACE] if is_origin else set()
        if place.name != reading.place and not reading.other_place:
            reading.other_place, reading.other_at = place.name, set(range(start, end))
        rest = names.blanked(rest, range(start, end))
    known = states.subjects(namespaces)
    subject, at = names.named_in(tokens, known)
    meant, at = ([subject], at) if subject else names.named_in_part(rest, known)
    if not (meant and _names_a_value(tokens, meant, states)):
        meant, at = _own_state(tokens, known, states) or (meant, at)
    if meant:
        reading.subjects, reading.named[SUBJECT] = [states.own_name(one) for one in meant], at
        own = sorted({value for one in meant for value in states.values(one)})
        others = [terms.token('the') if n in at else token for n, token in enumerate(tokens)]
        reading.value, asked = values.value_asked(others, own)
        reading.named |= {VALUE: asked} if asked else {}
    in_places = reading.named.get(PLACE, set()) | reading.origin
    for at_first, (first, second) in enumerate(pairwise(names.blanked(reading.tokens, in_places))):
        if _is_compound(first, second, snapshot):
            reading.compounds |= {at_first, at_first + 1}
    action, at = names.action_in(tokens, rest, lessons)
    if not action:
        action, at = _action_in_part(rest, lessons)
        action = '' if at < reading.compounds else action  # 'Compass error' is no calibration.
    if at and at <= reading.origin and reading.other_place:  # It went to the other place.
        action, at = names.action_in(names.blanked(tokens, at), names.blanked(rest, at), lessons)
    if action and not (is_outside and at <= reading.named.get(PLACE, set())):
        reading.action, reading.named[ACTION] = lessons.own_name(action), at
    reading.stored = {n for n, t in enumerate(reading.tokens) if snapshot.has_word(t.term)}
    return reading


def _names_a_value(tokens: list[Token], subjects: list[str], states: States) -> set[int]:
    own = sorted({value for one in subjects for value in states.values(one)})
    return values.value_asked(tokens, own)[1]


def _own_state(
    tokens: list[Token], known: list[str], states: States
) -> tuple[list[str], set[int]] | None:
    """Find the subject of 'are you armed?', which is about the robot and names only a value."""
    words = [token.word for token in tokens]
    is_of_itself = words[:2] == ['are', 'you'] or (words[:2] == ['is', 'the'] and len(words) > 3)
    if not is_of_itself or (words[0] == 'is' and tokens[2].term not in _ITSELF):
        return None
    named = {
        one: at
        for one in known
        if values.is_of_a_robot(states.values(one))
        and (at := _names_a_value(tokens, [one], states))
    }
    itself = {at for at, token in enumerate(tokens) if token.term in _ITSELF}
    return (list(named), itself) if len(named) == 1 else None


def _as_frame(token: Token) -> Token:
    """Keep a word such as 'last' or 'status' from seeming to go on with the name before it."""
    known = classifier.frames()
    is_frame = known.spread[token.term] >= WIDE or token.term in known.after_a_name
    is_frame &= token.kind is not Class.NAME
    return (
        token._replace(kind=Class.FUNCTION)
        if is_frame and token.kind is not Class.NEGATION
        else token
    )


def _binds(owner: str, snapshot: Snapshot) -> bool:
    """Tell whether a word before 's is part of a frame or of a name, and no thing of its own."""
    term = terms.token(owner).term
    in_names = any(
        term in terms.name_key(place.name).split() for place in snapshot.places.everywhere()
    )
    return in_names or classifier.frames().counts['', term] >= COMMON


def _action_in_part(tokens: list[Token], lessons: Lessons) -> tuple[str, set[int]]:
    """Return the one subject of actions that has the question's rarer words, and where they are."""
    counts, known = classifier.frames().counts, lessons.subjects()
    telling = [(at, t) for at, t in enumerate(tokens) if t.word and known]
    rare = [
        (at, t) for at, t in telling if t.kind is not Class.FUNCTION and counts['', t.term] < _OFTEN
    ]

    def named(word: str) -> set[str]:
        return {word} if lessons.is_server(word) else lessons.named_by(word)

    parts = {at: meant for at, t in rare if (meant := named(t.word))}
    # Failing those, a common noun will do, such as 'navigation'.
    nouns = ((at, t) for at, t in telling if terms.token(t.word).kind is Class.NOUN)
    parts = parts or {at: meant for at, t in nouns if (meant := named(t.word))}
    meant = set.intersection(*parts.values()) if parts else set()
    return (min(meant), set(parts)) if len(meant) == 1 else ('', set())


def _places(tokens: list[Token], snapshot: Snapshot) -> Iterator[tuple[Place, int, int]]:
    while mention := snapshot.places.mentioned(tokens):
        yield mention
        tokens = names.blanked(tokens, range(*mention[1:]))


def _take_exclusion(text: str, snapshot: Snapshot) -> tuple[str, bool, str]:
    """Take out 'other than ...'. Returns the rest, whether it excludes a place, and what else."""

    def starts_with_place(words: str) -> bool:
        tokens = [token for token in words_of(words) if token.word not in ('in', 'at', 'the')]
        mention = snapshot.places.mentioned(tokens)
        return mention is not None and mention[1] == 0

    if (found := _NOT_IN.search(text)) and starts_with_place(text[found.end() :]):
        return f'{text[: found.start()]} in {text[found.end() :]}', True, ''
    if not (found := _OTHER_THAN.search(text)):
        return text, False, ''
    before, after = text[: found.start()], text[found.end() :]
    if starts_with_place(found[1]):
        return f'{before} in {re.sub("^ *(?:in|at) ", "", found[1])}{after}', True, ''
    return f'{before} , {after}', False, found[1].strip(' .!') or found[0]


def _is_compound(first: Token, second: Token, snapshot: Snapshot) -> bool:
    """Tell whether the store mostly has one word describing another, as in 'first aid'."""
    if Class.FUNCTION in (first.kind, second.kind) or not second.term:
        return False
    if second.kind is Class.NAME:
        return bool(snapshot.count_word(second.term, describing=first.term))
    described = snapshot.count_word(first.term, describing=second.term)
    return described > _MOSTLY * snapshot.count_word(second.term)
