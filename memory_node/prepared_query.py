"""A query as a search takes it: its text parsed into words and a place, and its embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from memory_node.places import Place, Places
from memory_node.query import Query
from memory_node.text import lexicon, phrases, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token
from memory_node.validation import Vector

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
class ParsedQuery:
    """What a text asks for. With a `place`, `thing` and `words` are the rest of it."""

    thing: str
    words: list[Word]
    place: Place | None = None
    place_words: tuple[Word, ...] = ()

    @classmethod
    def of(
        cls, text: str, places: Places, namespaces: Sequence[str] | None = None
    ) -> 'ParsedQuery':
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

    def unknown(self, has_word: Callable[[str], bool]) -> list[Word]:
        """Return the needed words that no episode has."""
        return [word for word in self.needed if not has_word(word.token.term)]


@dataclass(frozen=True)
class QueryEmbedding:
    """A vector to compare a space with, and how to read the cosines.

    An episode matches from the cosine `threshold` up. `width` is the change in cosine that takes
    a poor match to a good one. `cells` is a second space and vector, which reorder the best
    images and have no say in which of them match.
    """

    space: str
    vector: Vector
    threshold: float
    width: float = 1.0
    is_callers: bool = False
    cells: tuple[str, Vector] | None = None

    @classmethod
    def of_likeness(cls, space: str, vector: Vector, threshold: float) -> 'QueryEmbedding':
        """Make the embedding of one thing against others of its kind."""
        return cls(space, vector, threshold, max(2 * (1 - threshold), 0.02))


@dataclass
class QueryEmbeddings:
    """The embeddings of one query, and the signals that it had to do without."""

    meaning: QueryEmbedding | None = None  # Against the vectors of text, or the caller's own
    unknown_words: Vector | None = None  # Those that no episode has, in the same space
    alike: dict[str, list[QueryEmbedding]] = field(default_factory=dict)  # By signal
    skipped: list[str] = field(default_factory=list)


class PreparedQuery(NamedTuple):
    """A query with resolved filters, parsed and embedded."""

    query: Query
    parsed: ParsedQuery
    embeddings: QueryEmbeddings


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


def needed_words(text: str) -> list[Word]:
    """Return the words that an episode must have to match a text that names no place."""
    return ParsedQuery(text, _read(text)[1]).needed
