"""The thing that a question is about.

There is no end to the ways of asking, so this does not strip them one by one. It picks the noun
phrase that stands most like the object of the question, and keeps what hangs on that phrase.
"""

from dataclasses import dataclass
from itertools import pairwise

from memory_node.questions.framing import FRAMING, PERCEIVING, is_bound
from memory_node.reader import Snapshot
from memory_node.text import lexicon, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_INDEFINITE = lexicon.words('a an any some another every many')
_DETERMINERS = _INDEFINITE | lexicon.words('the all each that this those these most')
_POSSESSIVE = lexicon.words('my your our its his her their')
_SUBJECTS = lexicon.words('i we you to please can could would will')
_OBJECTS = _DETERMINERS | lexicon.words('me us up out if whether')
_CLAUSES = lexicon.words('of where when how whether if what which why who as')
_SPATIAL = lexicon.words("""
    in at on near by beside behind under above below inside outside next close to with across
    against along around over into through between onto from
""")
_COPULAS = lexicon.words(
    'is are was were be been being has have had got not still again ever that which'
)
_ADVERBS = lexicon.words('am are have had ever last first just also not still already been')
_LIGHT = lexicon.words('last first')
_VERBS = (Class.VERB, Class.PARTICIPLE)


@dataclass(frozen=True)
class Topic:
    """Words to search for; the same with only what is surely the thing; and how sure that is."""

    text: str = ''
    core: str = ''
    merit: int = 0


def of(tokens: list[Token], snapshot: Snapshot) -> Topic:
    """Find the topic among the tokens that `framing.read` gave."""
    place: list[Token] = []
    if mention := snapshot.places.mentioned(tokens):
        _, start, end = mention
        tokens, place = [*tokens[:start], terms.PAUSE, *tokens[end:]], tokens[start:end]
    tokens = [token for at, token in enumerate(tokens) if not _joins_adjectives(tokens, at)]
    phrases = _noun_phrases(tokens, snapshot)
    if not phrases:
        rest = [token for token in tokens if token.kind in _VERBS and snapshot.has_word(token.term)]
        return Topic(_joined(rest, place), _joined([], place))
    merit, start, end = max(
        ((_merit(tokens, *one, snapshot), *one) for one in phrases), key=lambda m: (m[0], -m[1])
    )
    if place and merit < 0:
        return Topic(_joined([], place), _joined([], place))
    if _at(tokens, start - 1).word == 'of' and _at(tokens, start - 2).kind is Class.NOUN:
        start -= 2 * is_bound(tokens[end - 1], tokens[start - 2], snapshot)  # 'A bale of hay'
    core = tokens[start:end]
    whole = [*_verb_before(tokens, start, snapshot), *core, *_hanging(tokens, end)]
    return Topic(_joined(whole, place), _joined(core, place), merit)


def is_split_in(thing: str, text: str) -> bool:
    """Tell whether a text has two things for a name's two nouns: 'paper by a bin', 'paper bin'."""
    tokens = terms.tokens(text)
    said = [token.term for token in tokens]
    for first, second in pairwise(terms.tokens(thing, query=True)):
        pair = first.term, second.term
        are_nouns = first.kind is second.kind is Class.NOUN
        if are_nouns and set(pair) <= set(said) and pair not in pairwise(said):
            start, end = map(said.index, pair)
            between = {token.word for token in tokens[start:end]} - {'with'}
            if between & _SPATIAL and tokens[end].kind is Class.NOUN:
                return True
    return False


def _joins_adjectives(tokens: list[Token], at: int) -> bool:
    """Tell the 'and' of 'a red and white cone', which ends no phrase."""
    before, after = _at(tokens, at - 1).kind, _at(tokens, at + 1).kind
    goes_on = after is not Class.FUNCTION and _at(tokens, at + 2).kind is not Class.FUNCTION
    return tokens[at].word == 'and' and before is Class.ADJECTIVE and goes_on


def _noun_phrases(tokens: list[Token], snapshot: Snapshot) -> list[tuple[int, int]]:
    """Return where each run of content starts and ends, without the verbs at its ends."""
    found = []
    at = 0
    while at < len(tokens):
        start = at
        while at < len(tokens) and tokens[at].kind not in (Class.FUNCTION, Class.NEGATION):
            at += 1
        end, at = at, at + 1
        if start < end and _is_verb(tokens, start):
            start += 1
        # A participle ends the phrase, unless it describes a noun that follows it.
        for inner in range(start + 1, end):
            if (
                tokens[inner].kind is Class.PARTICIPLE
                and tokens[inner - 1].kind is not Class.ADJECTIVE
            ):
                end = inner
                break
        if any(
            token.kind not in (Class.ADJECTIVE, Class.NAME, Class.PARTICIPLE)
            for token in tokens[start:end]
        ) or (start < end and _at(tokens, start - 1).word in _DETERMINERS):
            found.append((start, end))
    return found


def _is_verb(tokens: list[Token], at: int) -> bool:
    """Tell whether a word stands where only a verb can: after a subject, or as a command."""
    before = next(
        (t for t in reversed(tokens[:at]) if t.word not in _ADVERBS and not t.word.endswith('ly')),
        terms.PAUSE,
    )
    after = _at(tokens, at + 1)
    if before.word in ('i', 'we', 'you'):
        return True
    is_verb = tokens[at].kind in _VERBS or after.word in _OBJECTS
    return is_verb and (
        before.word in _SUBJECTS or (before is terms.PAUSE and after.word in _OBJECTS)
    )


def _merit(tokens: list[Token], start: int, end: int, snapshot: Snapshot) -> int:
    """Score how much a phrase stands like the thing that is asked about."""
    lead = start - 1
    while _at(tokens, lead).term == FRAMING and _at(tokens, lead - 1).word in _DETERMINERS:
        lead -= 1
    determiner = (
        _at(tokens, lead).word if _at(tokens, lead).word in _DETERMINERS | _POSSESSIVE else ''
    )
    before, after = _at(tokens, lead - bool(determiner)), _at(tokens, end)
    known = all(snapshot.has_word(token.term) for token in tokens[start:end])
    merit = 2 * known + 2 * (determiner in _INDEFINITE) + (determiner == 'the')
    merit += 2 * (
        before.term == PERCEIVING or before.word in ('there', 'of', 'for', 'about', 'where')
    )
    merit += _at(tokens, start - 1).term == FRAMING
    merit += 2 * (after.term == PERCEIVING or after.word in ('been', 'was', 'were', 'is', 'are'))
    merit -= 5 * (after.word in _CLAUSES) * (after.word == 'of' or not known)
    merit -= 4 * (determiner in _POSSESSIVE)
    merit -= 3 * (before.word in _SPATIAL or before.word in ('during', 'while', 'since', 'per'))
    merit -= 4 * (
        after.term == PERCEIVING and _at(tokens, end + 1).word in _INDEFINITE
    )  # Who saw it
    merit -= 2 * (start == 0 and after is terms.PAUSE and end + 2 < len(tokens))  # Who is addressed
    return merit


def _verb_before(tokens: list[Token], start: int, snapshot: Snapshot) -> list[Token]:
    """Return what was done to the thing, as in 'did I drop a pallet'."""
    at = start - 1
    while _at(tokens, at).word in _DETERMINERS | _POSSESSIVE or _at(tokens, at).word in (
        'up',
        'off',
        'into',
    ):
        at -= 1
    verb = _at(tokens, at)
    is_deed = verb.kind is not Class.FUNCTION and at > 0 and _is_verb(tokens, at)
    asks = _at(tokens, at - 2).word in ('can', 'could', 'would', 'will') or _at(
        tokens, at - 1
    ).word in _SUBJECTS - {'i', 'we', 'you'}
    return [verb, terms.PAUSE] if is_deed and not asks else []


def _hanging(tokens: list[Token], end: int) -> list[Token]:
    """Return what follows a phrase and says more of it: what it did, or where it was."""
    kept: list[Token] = []
    between: list[Token] = []
    for token in tokens[end:]:
        if token.kind is not Class.FUNCTION:
            if any(one.word in _POSSESSIVE for one in between):
                break
            kept += (
                [*(one for one in between if one.word in _SPATIAL | _DETERMINERS), token]
                if kept or not between or any(one.word in _SPATIAL for one in between)
                else [terms.PAUSE, token]
            )
            between = []
        elif (
            token.term == PERCEIVING
            or token.word in _SPATIAL | _DETERMINERS | _POSSESSIVE | _COPULAS | _LIGHT
        ):
            between.append(token)
        else:
            break
    return kept


def _at(tokens: list[Token], at: int) -> Token:
    return tokens[at] if 0 <= at < len(tokens) else terms.PAUSE


def _joined(tokens: list[Token], place: list[Token]) -> str:
    said = [*tokens, *([terms.token('at')] if tokens and place else []), *place]
    words = ('A' if token.term == 'a' else token.word or ',' for token in said)
    return ' '.join(words).replace(' ,', ',')
