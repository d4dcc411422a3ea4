"""A query's text, taken apart: the words to find, how they hang together, and the place named."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from memory_node.index.arrays import Mask
from memory_node.index.postings import Holders, Postings
from memory_node.places import Place, Places
from memory_node.text import lexicon, phrases, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_SEEING = frozenset(terms.token(verb).term for verb in lexicon.SEEING_VERBS)
_LONGEST_KEPT = 500


class Word(NamedTuple):
    """A word of a query, with the terms that it is bound to there; None if it is negated.

    `compound` is the noun that it makes one name with, as luggage does with cart.
    """

    token: Token
    heads: list[str] | None
    compound: str = ''

    @property
    def is_needed(self) -> bool:
        """Whether a match must have it. 'Pallet near door' matches 'saw a pallet by the door'."""
        verb = self.token.kind in (Class.VERB, Class.PARTICIPLE)
        return self.token.kind is not Class.FUNCTION and not (verb and self.token.term in _SEEING)


@dataclass(frozen=True)
class Sought:
    """What a text asks for. With a `place`, `thing` and `words` are the rest of it."""

    thing: str
    words: list[Word]
    place: Place | None = None
    place_words: tuple[Word, ...] = ()

    @classmethod
    def of(cls, text: str, places: Places, namespaces: Sequence[str] | None = None) -> 'Sought':
        """Read a query's text."""
        tokens, whole = _read(text) if len(text) <= _LONGEST_KEPT else _read.__wrapped__(text)
        mention = places.mentioned(tokens)
        place = places.named(mention[0].name, namespaces) if mention else None
        if mention is None or place is None:
            return cls(text, whole)
        _, start, end = mention
        before, after = tokens[:start], tokens[end:]
        while before and before[-1].kind is Class.FUNCTION:
            before.pop()
        rest = [*before, terms.PAUSE, *after]
        words = [word for word in words_of(rest, or_any=False) if word.is_needed]
        thing = ' '.join(token.word for token in rest if token.word) if words else ''
        return cls(thing, words, place, tuple(words_of(tokens[start:end])))

    @property
    def needed(self) -> list[Word]:
        """The words that a match must have."""
        return [word for word in self.words if word.is_needed] or self.words

    def unknown(self, postings: Postings) -> list[Word]:
        """Return the needed words that no episode has."""
        return [word for word in self.needed if word.token.term not in postings]


@lru_cache(maxsize=256)
def _read(text: str) -> tuple[list[Token], list[Word]]:
    """Keep the reading of recent queries, as their embeddings are kept. Callers share the lists."""
    tokens = terms.tokens(text, query=True)
    return tokens, words_of(tokens)


def words_of(tokens: list[Token], *, or_any: bool = True) -> list[Word]:
    """Return each term that carries meaning once; if none does, and `or_any`, all of them."""
    pairs = [
        Word(tokens[at], heads, _compound(tokens, at, heads))
        for at, heads in enumerate(phrases.heads(tokens))
        if tokens[at].term
    ]
    telling = [
        word
        for word in pairs
        if word.token.kind is not Class.FUNCTION or word.token.word not in lexicon.STOP_WORDS
    ]
    return list({w.token.term: w for w in telling or (pairs if or_any else [])}.values())


def _compound(tokens: list[Token], at: int, heads: list[str] | None) -> str:
    if at + 2 < len(tokens) and tokens[at + 2].kind is Class.NAME:
        return ''  # 'Pallet aisle 3' is two things.
    if tokens[at].kind is Class.NOUN:
        return heads[0] if heads else ''
    opens = not at or tokens[at - 1].kind in (Class.FUNCTION, Class.ADJECTIVE)
    return phrases.kind_of(tokens, at) if opens else ''


def holding(words: list[Word], found: dict[str, Holders], slots: int) -> tuple[Mask, Mask]:
    """Return, by slot, who has all the words as the query means them: surely, and loosely.

    Loosely allows a noun that only describes another, as pallet does in 'pallet jack', and the two
    words of a compound apart from each other.
    """
    loosely = np.ones(slots, np.bool_)
    all_terms = [word.token.term for word in words]
    for at, holders in enumerate(sorted((found[term].slots for term in all_terms), key=len)):
        holders = holders[loosely.take(holders)] if at else holders
        loosely = np.zeros(slots, np.bool_)
        if not len(holders):
            return loosely, loosely
        loosely[holders] = True
    surely = loosely.copy()
    for word in words:
        if word.heads is None:
            continue
        holders, _, roles = found[word.token.term]
        left = loosely.take(holders).nonzero()[0]
        holders, roles = holders.take(left), roles.take(left)
        if word.compound:
            surely[holders[~phrases.bound_to(roles, [word.compound], or_free=False)]] = False
        if word.heads and word.heads != ['']:
            loosely[holders[~phrases.bound_to(roles, word.heads)]] = False
        elif roles.any():
            loosely[holders[roles >= phrases.NEGATED]] = False
            if word.token.kind is Class.NOUN:
                surely[holders[~phrases.bound_to(roles, all_terms)]] = False
    return surely & loosely, loosely
