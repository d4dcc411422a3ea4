"""The words of a question that were taken for its frame, but that its answer has not heeded."""

from itertools import pairwise

from memory_node.questions import classifier
from memory_node.questions.classifier import OTHER
from memory_node.questions.reading import (
    FAMILIES,
    IDLE,
    OF_ACTIONS,
    SIGHTING,
    THING,
    Reading,
    is_order,
)
from memory_node.text import lexicon
from memory_node.text.lexicon import Class
from memory_node.text.terms import PAUSE, Token

_OF_THE_PRESENT = ('state', 'states', 'position', 'visit', 'unvisited', 'battery', 'doing', 'route')
# Words that change what is asked, and the kinds that answer them as a matter of course. In any
# other kind an answer must have looked for the word, or it was not an answer to this question.
_OPERATORS = {
    word: kinds
    for words, kinds in {
        'why': ('cause', 'lesson', 'failure'),
        'again': (*OF_ACTIONS, 'state', 'visit', 'digest'),
        'still': (*_OF_THE_PRESENT, THING, 'contents'),
        'before after': ('before', 'after', 'lesson', 'cause'),
        'most least fewest longest shortest fastest slowest quickest furthest farthest': (),
        'fail failed canceled cancelled': (*OF_ACTIONS, 'incidents', 'states', 'state', 'cause'),
        'who whose average fast carrying': (),
    }.items()
    for word in words.split()
}
_QUANTIFIERS = ('all', 'every', 'each', 'always')
_ANY_ACTION = (
    'goal trip job task mission attempt action fail failure fix problem wrong learn lesson '
    'longest shortest quickest'
)
_OF_MOTION = lexicon.words('go went gone drive drove driven stood standing parked yourself itself')
_EVERYDAY = 8  # Kinds. A word that frames so many belongs to any.


def unheeded(reading: Reading) -> int | None:
    """Return where a word is that changes the question, and that the answer has not looked for."""
    used = {*reading.sought, *reading.origin, *(at for one in reading.named.values() for at in one)}
    triples = zip([PAUSE, *reading.tokens], pairwise([*reading.tokens, PAUSE]), strict=False)
    for at, (before, (token, after)) in enumerate(triples):
        is_open = token.word and at not in used and token.term not in reading.heeded
        if is_open and (_is_operator(reading, token, after) or _is_foreign(reading, before, token)):
            return at
    return None


def is_only_of_motion(reading: Reading) -> bool:
    """Tell whether all that is left of a question about the track is a verb for being there."""
    is_of_the_track = reading.kind in ('visit', 'position', 'unvisited', 'distance')
    return is_of_the_track and set(reading.nouns.split()) <= _OF_MOTION and bool(reading.nouns)


def is_vague(reading: Reading) -> bool:
    """Tell a question about an action that says neither which, nor that any will do."""
    is_named = reading.action or reading.sought or reading.place or reading.order
    is_of_one = reading.kind == 'lesson' or (reading.kind, reading.form) == ('attempt', 'duration')
    return is_of_one and not (is_named or reading.where.here or reading.says(_ANY_ACTION))


def marks_of_kind(reading: Reading) -> list[int]:
    """Return where the words are that make it a question of its kind, and not of a sighting."""
    known, named = classifier.frames(), {at for one in reading.named.values() for at in one}
    return [
        at
        for at, token in enumerate(reading.tokens)
        if token.kind is not Class.FUNCTION
        and not (at in named or is_order(token))
        and known.counts[reading.kind, token.term] > known.counts[SIGHTING, token.term]
    ]


def _is_operator(reading: Reading, token: Token, after: Token) -> bool:
    if token.word in _QUANTIFIERS:
        return reading.is_yes_or_no and bool(after.word) and reading.kind not in _OF_THE_PRESENT
    # 'Most recent' is an order, 'seen before' is just seen, and 'a man who' asks nothing.
    is_idle = after.word.startswith('recent') or (token.word == 'before' and not after.word)
    is_idle |= token.word == 'who' and reading.interrogative != 'who'
    is_idle |= token.word == 'shortest' and reading.order == 'nearest'
    return reading.kind not in _OPERATORS.get(token.word, (reading.kind,)) and not is_idle


def _is_foreign(reading: Reading, before: Token, token: Token) -> bool:
    """Tell a word that frames other kinds of question, and never one like this."""
    if reading.kind in (THING, SIGHTING) or token.kind is Class.FUNCTION or is_order(token):
        return False  # In the first of these, a word that is in doubt is sought.
    known = classifier.frames()
    if token.word in IDLE:
        return False
    if reading.kind == OTHER:
        return token.word not in lexicon.SEEING_VERBS
    kinds = {reading.kind, *(kind for some in FAMILIES if reading.kind in some for kind in some)}
    kinds |= {SIGHTING} if reading.kind in ('before', 'after', 'cause') else set()
    if before.word == 'how':  # 'How fast' is no way to ask how often.
        return not known.has(reading.kind, before.term, token.term)
    return known.spread[token.term] < _EVERYDAY and not any(known.has(k, token.term) for k in kinds)
