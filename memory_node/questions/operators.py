"""The words of a question that were taken for its frame, but that its answer has not heeded."""

import re
from collections.abc import Iterator
from itertools import pairwise

from memory_node.questions import classifier
from memory_node.questions.classifier import OTHER
from memory_node.questions.reading import (
    FAMILIES,
    IDLE,
    LIGHT,
    OF_ACTIONS,
    SIGHTING,
    THING,
    WIDE,
    Reading,
    is_order,
)
from memory_node.results import Answer
from memory_node.text import lexicon
from memory_node.text.lexicon import Class
from memory_node.text.terms import PAUSE, Token

_OF_THE_PRESENT = (
    'state',
    'states',
    'position',
    'visit',
    'unvisited',
    'battery',
    'doing',
    'route',
    'changes',
)
# Words that change what is asked, and the kinds that answer them as a matter of course. In any
# other kind an answer must have looked for the word, or it was not an answer to this question.
_OPERATORS = {
    word: kinds
    for words, kinds in {
        'why': ('cause', 'lesson', 'failure'),
        'again': (*OF_ACTIONS, 'state', 'visit', 'digest'),
        'still': (*_OF_THE_PRESENT, THING, 'contents'),
        'before after': ('before', 'after', 'lesson', 'cause'),
        'longer shorter highest twice': (),
        'most least fewest longest shortest fastest slowest quickest furthest farthest': (),
        'fail failed canceled cancelled': (*OF_ACTIONS, 'incidents', 'states', 'state', 'cause'),
        'who whose average fast carrying': (),
    }.items()
    for word in words.split()
}
_QUANTIFIERS = ('all', 'every', 'each', 'always', 'whole', 'entire')
_SOMEONE = lexicon.words('anyone anybody someone somebody')
_OF_ITSELF = ('attempt', 'success', 'position', 'visit', 'doing', 'motion', 'speed')
_ANY_ACTION = (
    'goal trip job task mission attempt action fail failure fix problem wrong learn lesson '
    'longest shortest quickest run leg average typical'
)
_OF_MOTION = lexicon.words('drive drove driven')
# What a question asks for by its very words, and what a summary that gives it has
_QUANTITIES = {
    'that distance': (r'^how far\b(?! back)', r'\d ?k?m\b(?!/)|met(?:er|re)s?\b|feet|miles?\b'),
    'that speed': (r'^how (?:fast|slow)\b.*\b(?:you|it|robot)\b', r'm/s|km/h|mph|%'),
    'that number': (
        r'^how many\b(?! (?:\w*met(?:er|re)s|k?m|miles|feet|seconds|minutes|hours|days|percent)\b)',
        r'^\W*(?:\d|of \d)|, (?:once|twice|\d+ times)',
    ),
    'that length of time': (
        r'^how long\b(?!.*\b(?:ago|since|in met\w+|in k?m)\b)',
        r'\b(?:for|took|lasted|began at) \d|^\d',
    ),
    'how often': (r'^how often\b', r'\btimes?\b|once|twice|%|\bstops?\b|attempts?\b|sightings?\b'),
    'more than a yes or a no': (r'^(?:which|where|who|why)\b(?!.*\bor\b)', r'^(?!yes:|no:)'),
}
_SURVEYS = ('digest', 'incidents')  # They tell all that matters, whatever the words.
_BEYOND_DOUBT = 0.9
_TO_COME = re.compile(
    r'\b(?:will(?! (?:i|we|you (?:tell|show|take|please))\b)'
    r'|going next|(?:is|are)(?: \w+){1,3} going to be'
    r'|(?:jobs|goals|tasks|trips) are (?:waiting|left))\b'
)
_OUGHT = re.compile(
    r'\b(?:should(?! (?:i|we|be)\b)|are (?:required|needed)'
    r'|^wh\w+ does (?!it\b).* (?:need|have) to)\b'
)
_ANOTHER_ROBOT = re.compile(r'\b(?:other|another|second) (?:robot|bot|drone)s?\b')
_IN_TURN = re.compile(
    r'\b(?:before\w*|after\w*|prior|pre[cv]\w+|follow\w*'
    r'|next|then|once|le[ad]+\w*|from|ahead|earlier'
    r'|react\w*|respon\w+|later|subsequent\w*|left|leaving|since|up to)\b'
)
_OF_GETTING_THERE = 'goal job trip task run mission leg reach reachable arrive get got made attempt'
_OF_DISTANCE = 'far close near long way where know'
_EVERYDAY = 8  # Kinds. A word that frames so many belongs to any.


def unheeded(reading: Reading) -> int | None:
    """Return where a word is that changes the question, and that the answer has not looked for."""
    is_open = reading.kind not in _SURVEYS or reading.sureness < _BEYOND_DOUBT
    for at, before, token, after in _unused(reading):
        if _is_operator(reading, token, after) or (is_open and _is_foreign(reading, before, token)):
            return at
    return None


def foreign(reading: Reading) -> list[int]:
    """Return where the words are that were taken for its frame, but frame no such question."""
    return [at for at, before, token, _ in _unused(reading) if _is_foreign(reading, before, token)]


def lacking(reading: Reading, answer: Answer) -> str:
    """Return the quantity that a question asks for and that a sure answer does not give; or ''."""
    said = ' '.join(token.word for token in reading.tokens)
    lacked = (
        name
        for name, (asks, gives) in _QUANTITIES.items()
        if re.search(asks, said) and not re.search(gives, answer.summary, re.I)
    )
    return next(lacked, '') if answer.verdict == 'found' else ''


def beyond_memory(reading: Reading) -> str:
    """Say why a question is not about what this robot saw or did, if its grammar shows so."""
    said = ' '.join(token.word for token in reading.tokens)
    is_of_things = reading.kind in (THING, SIGHTING, 'moved') and reading.form != 'still'
    if _TO_COME.search(said) or (is_of_things and _OUGHT.search(said)):
        return 'Memory knows what has been, and not what will or should be.'
    if _ANOTHER_ROBOT.search(said) and not reading.sought:
        return 'That is known only of this robot.'
    is_present = reading.opener in ('is', 'are') or ' are ' in said
    is_of_a_goal = reading.kind in ('attempt', 'success', 'failure') and reading.place
    if is_of_a_goal and is_present and not reading.says(_OF_GETTING_THERE):
        return f'Memory knows of no state of {reading.place}.'
    if (
        reading.kind == 'state'
        and reading.opener in ('which', 'where', 'who')
        and reading.says('you')
    ):
        return 'Memory gives only the state.'
    if reading.kind == 'digest' and reading.place and reading.opener in ('is', 'are'):
        return f'Memory knows of no state of {reading.place}.'
    if reading.kind == 'place' and reading.is_yes_or_no and not reading.says(_OF_DISTANCE):
        return f'Memory knows only where {reading.place} is.'
    start = min(reading.sought, default=0)
    is_of_a_time = any(token.word in ('when', 'while') for token in reading.tokens[3:start])
    if reading.kind == SIGHTING and reading.is_yes_or_no and is_of_a_time:
        return 'Only the time that it names was found.'
    if reading.kind in ('before', 'after') and not _IN_TURN.search(said):
        return 'The question may not have been understood.'
    return ''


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
        and token.word not in LIGHT
        and known.spread[token.term] < _EVERYDAY
    ]


def _unused(reading: Reading) -> Iterator[tuple[int, Token, Token, Token]]:
    """Yield each word that nothing has used: where it is, and it between its neighbours."""
    used = {*reading.sought, *reading.origin, *reading.other_at}.union(*reading.named.values())
    triples = zip([PAUSE, *reading.tokens], pairwise([*reading.tokens, PAUSE]), strict=False)
    for at, (before, (token, after)) in enumerate(triples):
        if token.word and at not in used and token.term not in reading.heeded:
            yield at, before, token, after


def _is_operator(reading: Reading, token: Token, after: Token) -> bool:
    if token.word in _QUANTIFIERS:
        return (
            reading.is_yes_or_no
            and bool(after.word)
            and reading.kind not in (*_OF_THE_PRESENT, 'incidents', 'digest')
        )
    if token.word in _SOMEONE:
        return reading.kind in _OF_ITSELF and not reading.says('send cancel')
    # 'Most recent' is an order, 'seen before' is just seen, and 'a man who' asks nothing.
    is_idle = after.word.startswith('recent') or (token.word == 'before' and not after.word)
    is_idle |= token.word == 'twice' and reading.form == 'count'
    is_idle |= token.word == 'who' and reading.interrogative != 'who'
    is_idle |= token.word == 'shortest' and reading.order == 'nearest'
    return reading.kind not in _OPERATORS.get(token.word, (reading.kind,)) and not is_idle


def _is_foreign(reading: Reading, before: Token, token: Token) -> bool:
    """Tell a word that frames other kinds of question, and never one like this."""
    if reading.kind in (THING, SIGHTING) or token.kind is Class.FUNCTION or is_order(token):
        return False  # In the first of these, a word that is in doubt is sought.
    known = classifier.frames()
    if token.word in IDLE or token.word in LIGHT:
        return False
    if reading.kind == OTHER:
        return token.word not in lexicon.SEEING_VERBS
    kinds = {reading.kind, *(kind for some in FAMILIES if reading.kind in some for kind in some)}
    kinds = {'doing'} if reading.kind == 'doing' else kinds
    kinds |= {SIGHTING} if reading.kind in ('before', 'after', 'cause') else set()
    if before.word == 'how':  # 'How fast' is no way to ask how often.
        return not known.has(reading.kind, before.term, token.term)
    is_a_sure_verb = token.kind is Class.VERB and reading.sureness >= _BEYOND_DOUBT
    return known.spread[token.term] < (WIDE if is_a_sure_verb else _EVERYDAY) and not any(
        known.has(k, token.term) for k in kinds
    )
