"""The words that frame a question, and say nothing of what it is about."""

import re

from memory_node.reader import Snapshot
from memory_node.text import lexicon, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token


def terms_of(words: str) -> frozenset[str]:
    """Return the terms of some words, so that any tense or plural of them fits."""
    return frozenset(terms.token(word).term for word in lexicon.words(words))


# A framing word stays in the question as a function word, with one of these for its term.
PERCEIVING, FRAMING = '<see>', '<frame>'
_IDIOMS = {
    'see': (
        r'(?:come|came|comes|run|ran|stumbled?|chanced?|happened) (?:across|into|upon|on)'
        r'|(?:turn|show|crop|pop)\w* up|(?:lay|laid|set|had) eyes on|(?:catch|caught) sight of'
        r'|(?:go|went|gone|drive|drove|driven|fly|flew|flown|roll\w*|walk\w*) (?:past|by)'
        r'|cross\w* paths with|pick\w* up on|bump\w* into(?= an?\b)|come (?:into view|up)'
        r'|(?:come|came) (?:by|round)|(?:come|came)(?=\W*$)'
    ),
    'by': r'in front of|on top of',
    ',': (
        r'(?:take|takes|took|taken) place|(?:go|going|went|gone) on(?! the)'
        r'|on (?:record|file|camera)'
        r'|in (?:total|all|memory|view|sight)|at (?:all|present|(?:any|some) (?:point|stage))'
        r'|right now|so far|thus far|to date|by any chance|or not|as far as|all told|of late'
        r'|(?:up|out) (?:to|until) now|(?:during|in|over) the (?:day|course of)|if (?:any|at all)'
        r'|(?:doing|go|went|gone|got to|end(?:ed)? up)(?=\W*$)'
        r'|(?:wrong|the matter)(?= with)|on[ -]site'
    ),
}
_PERCEIVING = terms_of(' '.join(lexicon.SEEING_VERBS)) | terms_of("""
    log record note register capture photograph image flag pass catch recall recollect remember
    appear surface report mention spy track clock
""")
_FRAMING = terms_of("""
    tell show give list name remind know wonder want need like ask check search look get say let
    describe summarise summarize count tally retrieve fetch pull bring provide share supply state
    confirm verify determine establish inform advise explain help mind think believe hear suppose
    guess seem try hunt seek dig enumerate display return point direct query consult review keep
    happen occur exist present lie sit stand remain lying stay
    number total amount quantity sum occurrence appearance observation detection instance occasion
    entry episode event case evidence activity news update info information data detail history
    idea clue question answer rundown summary overview recap timestamp coordinate
    time moment date day hour place location position whereabouts sign trace memory thing
    long far close distance last latest newest freshest recent lately final previous earlier
    first earliest oldest initial original nearest closest nearer closer current past prior next
    separate distinct different various individual single whole entire overall altogether
    curious interested sure aware able possible available handy quick urgent
    hey hi hello ok okay thanks thank sorry excuse pls plz
    everything anywhere somewhere everywhere anymore one whichever whatever wherever whenever
    anyone anybody yourself myself
""")
_ALSO_THINGS = terms_of("""
    log record note register photograph image flag pass track clock surface display stand case sign
    list report entry supply
""")
_SELF = lexicon.words('robot drone rover')
_ORDINALS = lexicon.words('first last final')
_LEADS_ON = lexicon.words('of on about for at where when how whether if that what which')
_MOSTLY = 0.6


def read(text: str, snapshot: Snapshot) -> list[Token]:
    """Return a question's tokens, with those that only frame it made function words."""
    for plain, idioms in _IDIOMS.items():
        text = re.sub(rf'\b(?:{idioms})\b', plain, text, flags=re.IGNORECASE)
    tokens = terms.tokens(text, query=True)
    mention = snapshot.places.mentioned(tokens)
    kept = range(mention[1], mention[2]) if mention else range(0)
    framed = [
        _framed(token) if at not in kept and _only_frames(tokens, at, snapshot) else token
        for at, token in enumerate(tokens)
    ]
    if not any(token.kind is Class.NOUN and at not in kept for at, token in enumerate(framed)):
        for at in range(1, len(tokens)):  # With no other thing, 'the flag' is the thing.
            framed[at] = tokens[at] if _may_be_thing(tokens, at) else framed[at]
    return framed


def without(tokens: list[Token], unwanted: frozenset[str]) -> list[Token]:
    """Count more terms as framing."""
    return [_framed(token) if token.term in unwanted else token for token in tokens]


def _framed(token: Token) -> Token:
    return Token(token.word, PERCEIVING if token.term in _PERCEIVING else FRAMING, Class.FUNCTION)


def _may_be_thing(tokens: list[Token], at: int) -> bool:
    after = tokens[at + 1] if at + 1 < len(tokens) else terms.PAUSE
    stands_alone = tokens[at - 1].word == 'the' and after.word not in _LEADS_ON
    is_read = at > 1 and tokens[at - 2].word in ('in', 'from', 'to', 'me', 'us', 'check', 'search')
    speaks = after.term in _FRAMING or after.term in _PERCEIVING  # 'What does the log say?'
    return tokens[at].term in _ALSO_THINGS and stands_alone and not (is_read or speaks)


def _only_frames(tokens: list[Token], at: int, snapshot: Snapshot) -> bool:
    token = tokens[at]
    before = tokens[at - 1] if at else terms.PAUSE
    after = tokens[at + 1] if at + 1 < len(tokens) else terms.PAUSE
    if token.word in _SELF:  # 'Did the robot see', but not 'did I see a robot'
        return before.word == 'the' and after.kind in (Class.VERB, Class.PARTICIPLE, Class.FUNCTION)
    if token.word in ('right', 'just', 'very'):
        return after.kind is Class.FUNCTION or after.term in _FRAMING
    if token.kind is Class.FUNCTION or token.word in ('closed', 'closing', 'closes'):
        return False
    if token.word in ('sign', 'signs') and after.word != 'of':
        return False
    if token.word == 'hi' and at:  # 'A hi-vis vest'
        return False
    is_adverb = (
        token.word.endswith('ly') and token.kind is Class.VERB and not snapshot.has_word(token.term)
    )
    if not (is_adverb or token.term in _FRAMING or token.term in _PERCEIVING):
        return False
    if (
        after.kind is Class.NAME
        and before.kind is not Class.NAME
        and token.kind in (Class.NOUN, Class.LIGHT_NOUN)
    ):
        return not is_bound(after, token, snapshot)  # 'Case 7'
    if _is_compound(token, after, snapshot) or _is_compound(before, token, snapshot):
        return False
    # 'A log' and 'a hot spot' are things; 'a log of', 'the last spot' and 'a pallet log' are not.
    framed = before.term in _FRAMING or before.term in _PERCEIVING
    stands_alone = before.word in ('a', 'an') or (before.kind is Class.ADJECTIVE and not framed)
    leads_on = after.kind is not Class.FUNCTION or after.word in _LEADS_ON
    return is_adverb or not stands_alone or leads_on


def starts_name(tokens: list[Token], at: int, snapshot: Snapshot) -> bool:
    """Tell whether a word says what kind a thing is, as in 'the repair kit'."""
    if not 0 < at < len(tokens) - 1 or tokens[at].kind in (Class.FUNCTION, Class.PARTICIPLE):
        return False
    return (
        tokens[at + 1].kind is Class.NOUN
        and is_bound(tokens[at], tokens[at + 1], snapshot)
        and (tokens[at - 1].word not in ('i', 'we', 'you', 'to'))
    )


def is_bound(first: Token, second: Token, snapshot: Snapshot) -> bool:
    """Tell whether any episode has one word describing or naming the other."""
    return bool(second.term and snapshot.count_word(first.term, describing=second.term))


def _is_compound(first: Token, second: Token, snapshot: Snapshot) -> bool:
    """Tell whether the store mostly has one word describing another, as in 'first aid'."""
    if Class.FUNCTION in (first.kind, second.kind) or second.kind is Class.NAME:
        return False
    described = second.term and snapshot.count_word(first.term, describing=second.term)
    if not described:
        return False
    seconds = snapshot.count_word(second.term)
    either = seconds if first.word in _ORDINALS else min(snapshot.count_word(first.term), seconds)
    return described > _MOSTLY * either
