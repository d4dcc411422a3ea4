"""What a question is about, once the words that only frame it are set aside."""

import re
from collections.abc import Iterable

from memory_node.index import english, phrases, terms
from memory_node.index.english import Class
from memory_node.index.terms import Token
from memory_node.index.views import Views

_IDIOMS = re.compile(
    r'\b(?:(?:come|came|run|ran|stumbled?) (?:across|into|upon|on)|(?:turn|show|crop|pop)\w* up'
    r'|(?:take|takes|took|taken) place|(?:go|going|went|gone) on|(?:lay|laid|set) eyes on'
    r'|(?:catch|caught) sight of|on record|in (?:total|all|memory)|at (?:all|the moment|present)'
    r"|right now|so far|thus far|to date|by any chance|let me know|or not|i'd like to)\b",
    re.IGNORECASE,
)
# Words about asking, perceiving, recording and being somewhere. They say nothing of the thing.
_FRAMING = english.SEEING_VERBS | english.words("""
    tell show give list name report recall recollect remember remind know wonder want need like
    ask check search look get say describe summarise summarize count tally number total
    happen occur occurrence appear appearance exist present log record note register capture
    photograph mention observation detection instance occasion entry episode event case evidence
    time moment date day hour long place location position spot whereabouts far close distance
    last latest newest freshest recent recently lately final previous previously earlier first
    earliest oldest initial initially original originally nearest closest nearer closer current
    currently exactly precisely roughly actually really altogether overall frequently immediately
    directly shortly kindly hey hi hello ok okay thanks thank memory thing everything anywhere
    somewhere anymore one ones sign trace possible able
""")
_FRAME_TERMS = frozenset(terms.token(word).term for word in _FRAMING)
_SELF = english.words('robot drone')
_ORDINALS = english.words('first last final')
_ANSWERS_TO = english.words('i we you to')
_QUESTIONING = english.words("""
    what when where which who how why did do does have has had was were is are been be i we you me
    us it there ever still many often most any can could that
""")
_MOSTLY = 0.6


def words(text: str, views: Views) -> list[Token]:
    """Return a question's tokens, with a pause in place of each that only frames it."""
    tokens = terms.tokens(_IDIOMS.sub(',', text), query=True)
    mention = views.places.mentioned(tokens)
    kept = range(mention[1], mention[2]) if mention else range(0)
    return [
        terms.PAUSE if at not in kept and _only_frames(tokens, at, views) else token
        for at, token in enumerate(tokens)
    ]


def content(tokens: Iterable[Token]) -> list[Token]:
    """Return the tokens that carry meaning."""
    return [token for token in tokens if token.kind is not Class.FUNCTION]


def phrase(tokens: list[Token]) -> str:
    """Return the text to search for: each stretch of content, with the small words within it."""
    pieces: list[str] = []
    between: list[Token] = []
    for token in tokens:
        if token.kind is Class.FUNCTION:
            between.append(token)
            continue
        if pieces and between:
            plain = all(t.word and t.word not in _QUESTIONING for t in between)
            pieces += [t.word for t in between] if plain else [',']
        pieces.append(token.word.upper() if token.word == 'a' else token.word)
        between = []
    return ' '.join(pieces).replace(' ,', ',')


def subject_in(tokens: list[Token], keys: Iterable[str]) -> tuple[str, list[Token]]:
    """Return the longest of some subjects that is named, and the content that is left over."""
    said = content(tokens)
    in_order = [token.term for token in said]
    best: tuple[str, list[str]] = ('', [])
    for key in keys:
        parts = [part for part in key.split() if part == 'a' or part not in english.STOP_WORDS]
        if len(parts) > len(best[1]) and _is_named(parts, in_order, said):
            best = key, parts
    return best[0], [token for token in said if token.term not in best[1]]


def loosened(tokens: list[Token], views: Views) -> list[Token]:
    """Set aside the words that may only be a way of asking that the rules do not know.

    Those are verbs of the asker, adverbs, and the unknown X of 'the X of'. A thing is never one.
    """
    result = list(tokens)
    for at, token in enumerate(tokens):
        if token.kind in (Class.FUNCTION, Class.NAME, Class.ADJECTIVE, Class.NEGATION):
            continue
        earlier = next((t.word for t in reversed(tokens[:at]) if t.word), '')
        after = tokens[at + 1] if at + 1 < len(tokens) else terms.PAUSE
        unknown = token.term not in views.words
        commands = at == 0 and after.word in ('the', 'a', 'an', 'any', 'all', 'me', 'us')
        frames = unknown and after.word == 'of' and earlier not in ('a', 'an')
        trails = token.kind in (Class.PARTICIPLE, Class.VERB) and after.kind is Class.FUNCTION
        is_verb = earlier in _ANSWERS_TO or token.word.endswith('ly') or (trails and unknown)
        if commands or frames or is_verb:
            result[at] = terms.PAUSE
    return result


def _is_named(parts: list[str], in_order: list[str], said: list[Token]) -> bool:
    if not all(part in in_order for part in parts):
        return False
    for at, token in enumerate(said):  # 'Dock 2' is neither 'dock' nor 'dock 3'.
        named = in_order[at - 1] if at else ''
        if token.kind is Class.NAME and (named in parts) != (token.term in parts):
            return False
    return True


def _only_frames(tokens: list[Token], at: int, views: Views) -> bool:
    token = tokens[at]
    before = tokens[at - 1] if at else terms.PAUSE
    after = tokens[at + 1] if at + 1 < len(tokens) else terms.PAUSE
    if token.word in _SELF:  # 'Did the robot see', but not 'did I see a robot'
        return before.word == 'the' and any(t.term in _FRAME_TERMS for t in tokens[at + 1 : at + 3])
    if token.word in ('right', 'just', 'very'):
        return after.kind is Class.FUNCTION or after.term in _FRAME_TERMS
    if token.term not in _FRAME_TERMS or token.kind is Class.FUNCTION:
        return False
    if token.word in ('closed', 'closing', 'closes'):
        return False
    is_thing = before.word in ('a', 'an', 'any') or before.kind is Class.ADJECTIVE
    if (
        is_thing
        and after.kind is Class.FUNCTION
        and after.word != 'of'
        and before.term not in _FRAME_TERMS
    ):
        return token.kind is Class.LIGHT_NOUN  # 'A hot spot' and 'a log' are things.
    return not (_is_compound(token, after, views) or _is_compound(before, token, views))


def _is_compound(first: Token, second: Token, views: Views) -> bool:
    """Tell whether the store mostly has one word describing another, as in 'first aid'."""
    if Class.FUNCTION in (first.kind, second.kind) or second.kind is Class.NAME:
        return False
    described = phrases.bound_to(views.words.find(first.term).roles, [second.term], or_free=False)
    if not described.any():
        return False
    rarer = min(len(described), len(views.words.find(second.term).slots))
    either = len(views.words.find(second.term).slots) if first.word in _ORDINALS else rarer
    return bool(described.sum() > _MOSTLY * either)
