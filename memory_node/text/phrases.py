"""What each word of a text belongs to, which a bag of words loses.

In 'blue pallet jack by red door 3', blue describes the jack and not the door, 3 names the door,
and no pallet is mentioned. In 'no pallet here' there is none either. So each term gets a role:
free, negated, or bound to up to three other words, which are kept as short hashes. It may be both
free and bound, as hay is in 'bale of hay'.
"""

import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memory_node.text import lexicon
from memory_node.text.lexicon import Class
from memory_node.text.terms import PAUSE, PERCENT, Token, token

_Mask = NDArray[np.bool_]
FREE = 0
NEGATED = 1 << 31
ELSEWHERE = 1 << 30  # Beside the rest of a role: named as somewhere to go to, or to come from
_HEAD_BITS = 10
_MAX_HEADS = 3
_WITHOUT_ELSEWHERE = ~np.uint32(ELSEWHERE)
_SHIFTS = np.arange(_MAX_HEADS, dtype=np.uint32)[:, None] * np.uint32(_HEAD_BITS)
_ONE_HEAD = np.uint32((1 << _HEAD_BITS) - 1)
HEAD_FIELDS = [(int(at), int(_ONE_HEAD)) for at in _SHIFTS.ravel()]  # Each head's shift and mask
_ALSO_FREE = (1 << _HEAD_BITS) - 1  # In the place of a head's hash
# Looking up an enum's member is slow, and these are tested for every word that is indexed.
_FUNCTION, _NEGATION, _NAME, _NOUN = Class.FUNCTION, Class.NEGATION, Class.NAME, Class.NOUN
_ADJECTIVE, _PARTICIPLE = Class.ADJECTIVE, Class.PARTICIPLE
_DESCRIBES = (Class.ADJECTIVE, Class.NOUN, Class.PARTICIPLE)
_NAMEABLE = (Class.NOUN, Class.LIGHT_NOUN, Class.NAME)
_NOUN_TOO = (Class.VERB, Class.LIGHT_NOUN)
_SEEING = frozenset(token(verb).term for verb in lexicon.SEEING_VERBS)
_PASS_NEGATION_ON = lexicon.words('a an any the longer more yet been be is was sign signs of')
_LACKING = lexicon.words('free clear empty devoid lack absence')
_NOTHING = lexicon.words('none nothing negative')
_GONE = lexicon.words('gone missing absent')
_DENYING = lexicon.NEGATIONS | _NOTHING | _GONE
_PRESENT = lexicon.words('there here present visible sight anywhere')
_AWAY = lexicon.words('to from towards toward for leaving')
_LINKS = lexicon.words('of for to with is was')
_UNITS = lexicon.words('m s h km cm mm kg min ms v deg metres meters seconds minutes percent')


@lru_cache(maxsize=4096)
def _head_code(term: str) -> int:
    """Return the non-zero hash that stands for a word in a role."""
    return zlib.crc32(term.encode()) % (_ALSO_FREE - 1) + 1


def heads(tokens: list[Token]) -> list[list[str] | None]:
    """Return for each token the terms that it is bound to; None if it is negated."""
    bound: list[list[str] | None] = []
    negating = False
    denied = _denied(tokens)
    for at, (word, term, kind) in enumerate(tokens):
        if kind is _FUNCTION and not negating and word != 'of':  # The most common case
            bound.append([])
        elif kind is _NEGATION:
            numbered = at + 1 < len(tokens) and tokens[at + 1].kind is Class.NAME  # Bay no 3
            negating = not numbered
            bound.append([])
        elif negating and word in ('sign', 'signs'):
            bound.append(None)
        elif kind is _FUNCTION or (negating and word in _PASS_NEGATION_ON):
            lacking = word == 'of' and at > 0 and tokens[at - 1].word in _LACKING
            negating = lacking or (negating and word in _PASS_NEGATION_ON)
            bound.append([])
        elif kind is _NAME:
            negating = False
            bound.append(_named(tokens, at))
        else:
            described = _described(tokens, at) if kind in _DESCRIBES else []
            bound.append(None if negating or at in denied else described)
            negating = negating and (bool(described) or term in _SEEING)
    return bound


def _denied(tokens: list[Token]) -> set[int]:
    """Return where things stand that later words deny: 'checked for spills and found none'."""
    denied: set[int] = set()
    if _DENYING.isdisjoint([one.word for one in tokens]):
        return denied
    for at, (word, _, kind) in enumerate(tokens):
        if kind is not Class.NEGATION and word not in _NOTHING:
            if word in _GONE:
                denied |= _looked_for(tokens[:at])
            continue
        following = tokens[at + 1 : at + 4] if kind is Class.NEGATION else []
        after = [one for one in following if one.word not in ('be', 'been', 'in', 'to')]
        unseen = bool(after) and (after[0].term in _SEEING or after[0].word in _PRESENT)
        ends = unseen and (
            len(after) == 1
            or (after[1].kind is Class.FUNCTION and after[1].word not in ('a', 'an', 'any', 'the'))
        )
        if word in _NOTHING or ends:
            sought = [n for n in range(at) if tokens[n].word == 'for']
            start = (
                sought[-1] + 1
                if sought
                else next((n + 1 for n in range(at - 2, -1, -1) if tokens[n] is PAUSE), 0)
            )
            if sought or ends or (at and tokens[at - 1] is PAUSE):
                denied |= set(_phrase_from(tokens, start))
    return denied


def _looked_for(tokens: list[Token]) -> set[int]:
    """Return where the van stands in the start of 'looked for the van but it was gone'."""
    if not any(one.word in ('it', 'they') for one in tokens[-3:]):
        return set()
    starts = [at + 1 for at, one in enumerate(tokens) if one.word == 'for']
    return set(_phrase_from(tokens, starts[-1])) if starts else set()


def _phrase_from(tokens: list[Token], start: int) -> range:
    while start < len(tokens) and tokens[start].word in ('a', 'an', 'any', 'the'):
        start += 1
    end = start
    while end < len(tokens) and tokens[end].kind not in (Class.FUNCTION, Class.NEGATION):
        end += 1
    return range(start, end)


def roles(tokens: list[Token]) -> dict[str, tuple[int, int]]:
    """Return each term's count and role. One free mention makes a term free."""
    # By term: its count, what it is bound to, whether it is ever free, and whether always away
    seen: dict[str, tuple[int, list[str], bool, bool]] = {}
    away = False
    for at, bound in enumerate(heads(tokens)):
        word, term, kind = tokens[at]
        if word in _AWAY:
            away = not (at and tokens[at - 1].word in ('next', 'close', 'adjacent'))
        elif kind is _FUNCTION and word != 'the':
            away = False
        if not term:
            continue
        free = bound is not None and not bound
        if free and kind is not _FUNCTION:
            head = _owner(tokens, at) if kind is _NOUN else kind_of(tokens, at)
            bound = [head] if head else bound
        if term in seen:
            count, bonds, was_free, was_away = seen[term]
            seen[term] = count + 1, bonds + (bound or []), free or was_free, away and was_away
        else:
            seen[term] = 1, bound or [], free, away
    found = {}
    for term, (count, bonds, free, away) in seen.items():
        role = _role(free, *bonds) if bonds else FREE if free else NEGATED
        found[term] = count, role | ELSEWHERE if away else role
    return found


def kind_of(tokens: list[Token], at: int) -> str:
    """Return the noun that a word names a kind of, as in 'drop box' or 'warning light'; or ''."""
    if at + 1 == len(tokens) or tokens[at + 1].kind is not _NOUN:
        return ''
    word, _, kind = tokens[at]
    return tokens[at + 1].term if kind is Class.LIGHT_NOUN or word in lexicon.NOUN_VERBS else ''


def _owner(tokens: list[Token], at: int) -> str:
    """Return bale for the hay of 'bale of hay', and crate for the steel of 'the crate is steel'."""
    if at < 2 or (tokens[at - 1].word not in _LINKS and tokens[at - 2].word not in _LINKS):
        return ''
    link = at - 1 - (tokens[at - 1].word == 'the' or tokens[at - 1].kind is _ADJECTIVE)
    is_linked = link > 0 and tokens[link].word in _LINKS
    return tokens[link - 1].term if is_linked and tokens[link - 1].kind is _NOUN else ''


def is_measure(tokens: list[Token], at: int) -> bool:
    """Tell whether a token is a number that surely measures: it has a unit or a fraction."""
    if not tokens[at].word[:1].isdecimal():
        return False
    after = tokens[at + 1] if at + 1 < len(tokens) else None
    has_unit = after is not None and (after.word in _UNITS or after is PERCENT)
    return has_unit or '.' in tokens[at].word


def head_codes(terms: list[str], *, or_free: bool) -> list[int]:
    """Return the values of a head that `bound_to` accepts."""
    return [*map(_head_code, terms), *[_ALSO_FREE] * or_free]


def bound_to(held: NDArray[np.uint32], terms: list[str], *, or_free: bool = True) -> _Mask:
    """Tell which of some roles are bound to one of `terms`, or are free."""
    heads = held & _WITHOUT_ELSEWHERE
    if not heads.any():
        return np.full(len(held), or_free)
    allowed = np.zeros(1 << _HEAD_BITS, np.bool_)
    allowed[_ALSO_FREE] = or_free
    for term in terms:
        allowed[_head_code(term)] = True
    fits: _Mask = np.logical_or.reduce(allowed.take(held >> _SHIFTS & _ONE_HEAD))
    return fits | (heads == FREE) if or_free else fits


@lru_cache(maxsize=1024)
def _role(also_free: bool, *bonds: str) -> int:
    codes = list(dict.fromkeys(map(_head_code, bonds)))
    if also_free or len(codes) > _MAX_HEADS:
        codes = [*codes[: _MAX_HEADS - 1], _ALSO_FREE]
    role = 0
    for code in codes:
        role = role << _HEAD_BITS | code
    return role


def _described(tokens: list[Token], at: int) -> list[str]:
    """Return the nouns that follow a word within its phrase."""
    word, _, kind = tokens[at]
    if at + 1 == len(tokens) or tokens[at + 1].kind is _FUNCTION:
        return []
    if kind is _NOUN and tokens[at + 1].kind is not _NOUN:
        return []
    if kind is _NOUN and lexicon.singular(word) != word:
        return []  # A plural ends its phrase.
    if kind is _PARTICIPLE and not _opens_phrase(tokens, at):
        return []
    nouns: list[str] = []
    after_noun = kind is _NOUN
    for then, following in enumerate(tokens[at + 1 : at + 4], at + 1):
        if after_noun and (
            _is_verb_in_s(tokens, at, then) or (not nouns and _is_key(tokens, then))
        ):
            break
        if following.kind is _NOUN:
            nouns.append(following.term)
            after_noun = True
        elif after_noun or following.kind not in _DESCRIBES:
            # 'Big spill' and 'north dock' end in a noun that is also a verb.
            if not after_noun and following.kind in _NOUN_TOO:
                nouns.append(following.term)
            break
    return nouns


def _is_key(tokens: list[Token], at: int) -> bool:
    """Tell whether a word only names the figure after it, as in 'cone conf=0.9'."""
    return at + 2 < len(tokens) and tokens[at + 1] is PAUSE and tokens[at + 2].word[:2] == '0.'


def _is_verb_in_s(tokens: list[Token], start: int, at: int) -> bool:
    """Tell 'a pallet teeters' and 'pallet crushes the box' from 'pallet jacks'."""
    if lexicon.singular(tokens[at].word) == tokens[at].word:
        return False
    while start and tokens[start - 1].kind in _DESCRIBES:
        start -= 1
    one = start > 0 and tokens[start - 1].word in ('a', 'an', 'one')
    return one or (at + 1 < len(tokens) and tokens[at + 1].word in ('a', 'an', 'the'))


def _opens_phrase(tokens: list[Token], at: int) -> bool:
    """Tell 'near the damaged rack' from 'forklift damaged rack' and 'is blocking aisle 3'."""
    before = tokens[at - 1] if at else None
    if before is None or before.kind is _ADJECTIVE:
        return before is not None
    return before.word in ('a', 'an', 'the') or before.word in lexicon.PREPOSITIONS


def _named(tokens: list[Token], at: int) -> list[str]:
    """Return what a number or a letter names, or counts."""
    before = at - 1 - (at > 1 and tokens[at - 1].word in ('number', 'no'))
    named = tokens[before] if before >= 0 else None
    after = tokens[at + 1] if at + 1 < len(tokens) else None
    if after and after.word in _UNITS and tokens[at].word[0].isdecimal():
        return [after.term]
    if named and named.kind in _NAMEABLE:
        return [named.term]
    beside = [one.term for one in (named, after) if one and one.kind is not _FUNCTION]
    return beside or ['']
