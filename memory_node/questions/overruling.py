"""Where a question's grammar, or its names alone, tell its kind better than the classifier."""

import re
from dataclasses import replace
from itertools import pairwise

from memory_node.questions import classifier
from memory_node.questions.classifier import OTHER
from memory_node.questions.examples import ACTION, PLACE, SUBJECT, VALUE
from memory_node.questions.reading import SIDES, SIGHTING, THING, WIDE, Reading
from memory_node.questions.when import When
from memory_node.questions.where import Where
from memory_node.text import lexicon, terms
from memory_node.text.lexicon import Class

OF_THE_PAST = re.compile(r'\b(?:did|was|were)\b', re.I)
_WHAT_IS_THERE = re.compile(
    r"\W*what(?:'?s| is| else is)? (?:near|next|beside|by|around|closest to|nearest to)\b", re.I
)
_WHAT_HAPPENED = re.compile(r'\W*what (?:has )?happened (?:at|in|near|around)\b', re.I)
_WHAT_BLOCKED = re.compile(r'\W*what (?:blocked|was in (?:the|your|its) way)\b', re.I)
_WHERE_CAN_I = re.compile(
    r'\W*where (?:can|could|should) (?:i|we) (?!(?:find|see) (?:you|it|the robot))', re.I
)
_HOW_MUCH_IS = re.compile(r'\W*how much (?:is|are|was|were|do|does|did)\b', re.I)
_AUXILIARIES = lexicon.words('is are was were did has have')
_TOLD_BY_SIDE = ('before', 'after', 'impact', 'digest', 'doing', 'incidents')
_ANY_THING = lexicon.words('thing things object objects item items everything')
_THE_SITE = lexicon.words('warehouse building site factory')
_OF_A_ROUND = lexicon.words(
    'where place robot go went head headed drive drove next straight right just before after once '
    'left leave leaving stop stay visit first last time one been visiting'
)
_OF_CHARGE = 'battery charge charging power low plugged'
_SURVEYS = ('changes', 'unvisited', 'visit', 'incidents', 'digest', 'contents')


def reconsidered(reading: Reading, kind: str) -> Reading:
    """Return a question as of the kind that the classifier chose, or of a better one."""
    first = reading.as_kind((kind in _TOLD_BY_SIDE and _side(reading)) or kind)
    if not _WHAT_BLOCKED.match(first.question) and (form := _of_state(first)):
        return replace(reading, form=form).as_kind('state')
    if of_passing := _of_passing(first):
        return of_passing
    if of_its_way := _of_the_next_place(first):
        return of_its_way
    by_names = _by_what_is_sought if first.sought else _by_place
    return _by_interrogative(reading, first) or by_names(first) or first


def _of_passing(first: Reading) -> Reading | None:
    """Take whether one can go through a place for a question about its state."""
    is_of_a_way = (first.kind, first.form) == ('route', 'whether') and not first.value
    has_a_state = first.subjects and first.named[SUBJECT] == first.named.get(PLACE)
    if not (is_of_a_way and has_a_state and not first.says('way route path')):
        return None
    first.heeded.update(token.term for token in first.tokens)
    return replace(first, kind='state', form='what', sought={})


def _of_the_next_place(first: Reading) -> Reading | None:
    """Recognise a question after the place that the robot was in before or after another."""
    words = [token.word for token in first.tokens]
    is_of_a_place = first.opener == 'where' or ' '.join(words[:2]) in ('which place', 'what place')
    has_left = {'left', 'leaving'} & {*words} and {'when', 'once'} & {*words}
    side = next((SIDES[word] for word in words if word in SIDES), 'after' if has_left else '')
    named = {at for some in first.named.values() for at in some}
    rest = {word for at, word in enumerate(words) if at not in named}
    rest -= {token.word for token in first.tokens if token.kind is Class.FUNCTION}
    is_anchored = first.place or words[-2:] in (['this', 'one'], ['before', 'this'])
    if not (is_of_a_place and side and is_anchored and rest <= _OF_A_ROUND):
        return None
    first.heeded.update(token.term for token in first.tokens)
    order = 'earliest' if 'first' in words else ''
    return replace(first, kind=side, form='where', order=order, sought={}, sureness=1.0)


def _by_interrogative(reading: Reading, first: Reading) -> Reading | None:
    kind, opener, asking = first.kind, first.opener, first.interrogative
    if _WHAT_BLOCKED.match(first.question) and kind != 'cause':
        words = [at for at, token in enumerate(first.tokens) if token.word in ('blocked', 'way')]
        tokens = [terms.token('blocked') if at in words else t for at, t in enumerate(first.tokens)]
        sought = dict.fromkeys(words[:1], 1.0)
        first.heeded.add(terms.token('blocked').term)
        return replace(first, kind='cause', form='what', tokens=tokens, sought=sought, sureness=1.0)
    if kind == 'state' and first.form in ('what', 'whether') and first.value and opener == 'what':
        return reading.as_kind('cause')  # 'What blocked the corridor?'
    if (
        kind == 'digest'
        and first.says('see saw seen spot notice')
        and first.says('thing everything')
    ):
        return replace(reading, form='list').as_kind('contents')
    if kind == 'before' and asking == 'where' and first.says('move was') and first.sought:
        return replace(reading, form='where').as_kind('moved')
    if (
        first.form != 'count'
        and ' '.join(one.word for one in first.tokens[:2]) == 'how many'
        and kind == OTHER
    ):
        return replace(reading, form='count').as_kind(SIGHTING)
    is_bare = all(token.kind is Class.FUNCTION for token in first.tokens) and first.where != Where()
    if (is_bare and opener == 'what') or _WHAT_IS_THERE.match(first.question):
        listed = replace(reading, form='list', sureness=1.0).as_kind('contents')
        return replace(listed, order='' if listed.sought else first.order)
    if (
        opener in _AUXILIARIES
        and first.form in ('when', 'where')
        and not (asking or first.says('far'))
    ):
        return replace(first, form='whether')
    if kind == 'position' and _WHERE_CAN_I.match(first.question):
        return replace(reading, form='where').as_kind(THING)
    if first.form == 'count' and kind in (THING, SIGHTING) and _HOW_MUCH_IS.match(first.question):
        return replace(reading, form='what').as_kind(SIGHTING)
    if kind == 'doing' and opener == 'where' and not first.says('head go make bound off drive to'):
        return replace(reading, form='where').as_kind('position')
    if asking == 'who' and first.form != 'what' and kind not in (OTHER, 'contents'):
        return replace(reading, form='what').as_kind(SIGHTING)
    if (
        asking == 'why' and first.value.isalpha() and VALUE in first.named
    ):  # It may say 'shut' for 'blocked'.
        word, at = terms.token(first.value), min(first.named[VALUE])
        reading = replace(reading, tokens=[*reading.tokens[:at], word, *reading.tokens[at + 1 :]])
        if kind == 'cause':
            return reading.as_kind(kind)
    if asking == 'why' and kind == 'failure':
        return replace(first, form='why')
    if asking == 'why' and kind not in (OTHER, 'cause', 'lesson'):
        return replace(reading, form='what').as_kind('cause')
    return None


def _by_what_is_sought(first: Reading) -> Reading | None:
    kind, nouns = first.kind, first.nouns
    if kind in (THING, SIGHTING) and nouns in _ANY_THING and first.form in ('where', 'list'):
        return replace(first, kind='contents', sought={})
    if (
        kind in (THING, SIGHTING)
        and nouns in _THE_SITE
        and first.interrogative in ('which', 'what')
    ):
        return replace(
            first, kind=OTHER, sureness=0.0, sought={}
        )  # Its parts, and no sighting of it
    if kind in ('digest', 'incidents') and first.sought.keys() == first.named.get(ACTION):
        of_failures = 'failure' if kind == 'incidents' else 'attempt'
        return replace(first, kind=of_failures, form='list', sought={})
    if kind in _SURVEYS and nouns in _THE_SITE:
        first.heeded.add(terms.token(nouns).term)
        return replace(first, sought={})
    if kind == OTHER and len(first.sought) == len(first.tokens) <= 2:  # A name, and no more
        return replace(first, kind=THING, form='where')
    if kind == 'route' and nouns == 'distance':
        return replace(first, kind='place', sought={})
    side = SIDES.get(first.text) if first.place else None
    if side and min(first.sought) < min(first.named[PLACE]) and first.says('go went head drive'):
        return replace(first, kind=side, sought={})
    return None


def _by_place(first: Reading) -> Reading | None:
    """Reconsider a question that seeks nothing but its known names."""
    kind, near = first.kind, first.where.near
    if first.place and len(first.tokens) == len(first.named[PLACE]) and first.when == When():
        return replace(first, kind='place', form='where', sureness=1.0)  # A name, and no more
    is_past = OF_THE_PAST.search(first.question) or first.says('have has')
    if first.says('far') and not is_past and (isinstance(near, str) or first.place):
        place, where = (first.place, first.where) if first.place else (str(near), Where())
        return replace(first, kind='place', form='where', place=place, where=where, sureness=1.0)
    if (
        kind == 'attempt'
        and first.place
        and not first.action
        and _WHAT_HAPPENED.match(first.question)
    ):
        return replace(first, kind='digest', form='what')  # A place may be named like an action.
    if kind == 'battery' and first.place and first.is_yes_or_no and not first.says(_OF_CHARGE):
        return replace(first, kind='visit', form='whether')
    if kind == 'position' and first.says('come came') and first.says('from'):
        return replace(first, kind='before', order='')
    if kind == 'position' and any(token.word in ('heading', 'headed') for token in first.tokens):
        return replace(first, kind='doing', form='what')
    if kind == THING and first.place and not first.says('anything something everything what'):
        return replace(first, kind={'where': 'place', 'goal': 'route'}.get(first.form, kind))
    if kind in (THING, SIGHTING) and first.says('thing object item') and first.form != 'whether':
        return replace(first, kind='contents', form='list')
    if (
        kind == 'failure'
        and not (first.action or first.says('code'))
        and first.says('error warning')
    ):
        return replace(first, kind='incidents', form=first.form.replace('why', 'what'))
    return None


def _side(reading: Reading) -> str:
    """Return 'before' or 'after' if the question has such a word, with an event after it."""
    words = [token.word for token in reading.tokens if token.word not in ('to', 'the', 'a', 'that')]
    known = classifier.frames().spread
    return next(
        (
            SIDES[a]
            for a, b in pairwise(words)
            if a in SIDES and b and known[terms.token(b).term] < WIDE
        ),
        '',
    )


def _of_state(reading: Reading) -> str:
    """Return the form of a question that seeks only a known subject and its state; or ''."""
    named = reading.named.get(SUBJECT, set()) | reading.named.get(VALUE, set())
    words = {at for at in reading.sought if reading.tokens[at].kind is not Class.FUNCTION}
    is_of_passing = reading.kind == 'route' and reading.value
    is_open = is_of_passing or reading.kind in (THING, SIGHTING, OTHER, 'states')
    if not (is_open and reading.subjects):
        return ''
    if not words <= named or (reading.says(' '.join(lexicon.SEEING_VERBS)) and not reading.value):
        return ''
    if VALUE in reading.named:
        return reading.form if reading.form in ('when', 'count', 'duration') else 'whether'
    return 'what' if reading.form == 'what' and not reading.says('colour color') else ''
