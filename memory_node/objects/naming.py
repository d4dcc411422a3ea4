"""What a caller's episode is a sighting of, and whether two names can be of one thing."""

from functools import cache, lru_cache
from itertools import dropwhile, groupby, takewhile

from memory_node.encoders.names import common_names
from memory_node.episode import SIGHTINGS, Episode
from memory_node.text import lexicon, phrases, terms
from memory_node.text.lexicon import Class

UNNAMED = 'object'
_IN_A_NAME = (Class.ADJECTIVE, Class.NOUN, Class.LIGHT_NOUN, Class.NAME)
_NOUNS = (Class.NOUN, Class.LIGHT_NOUN)
_NOT_THERE = lexicon.words('gone missing absent removed cleared')
_ARTICLES = lexicon.words('a an the my our your any some all')
_JOINS = lexicon.words('of and')
_MAX_NAME = 60
_PEOPLE = frozenset(
    terms.name_key(word)
    for word in lexicon.words('person human man woman child worker pedestrian operator face hand')
)


def name_of(episode: Episode) -> str:
    """Return the name of the thing that an episode says is at its target; '' if it says none is."""
    tokens = terms.tokens(episode.text[:1000], query=True)
    if episode.kind not in SIGHTINGS or _has_left(episode, tokens):
        return ''
    heads = phrases.heads(tokens)
    if given := episode.subject or next(iter(episode.labels), ''):
        denied = {token.term for token, bound in zip(tokens, heads, strict=True) if bound is None}
        return '' if _head(given) in denied else given
    return _first_name(tokens)


def says_gone(episode: Episode, name: str) -> bool:
    """Tell whether an episode says that a thing is not there: 'pallet removed', or 'no pallet'."""
    tokens = terms.tokens(episode.text[:1000], query=True)
    if episode.kind not in (*SIGHTINGS, 'state'):
        return False
    if _has_left(episode, tokens):
        return agree(episode.subject or _first_name(tokens), name)
    bound = zip(tokens, phrases.heads(tokens), strict=True)
    return any(token.term == _head(name) and heads is None for token, heads in bound)


def sought_in(text: str, *, singular: bool = True) -> tuple[str, bool]:
    """Return the name in a query, and whether that is all that the query says."""
    tokens = list(dropwhile(lambda token: token.word in _ARTICLES, terms.tokens(text, query=True)))
    inside = list(takewhile(lambda t: t.kind is not Class.FUNCTION or t.word in _JOINS, tokens))
    is_whole = all(token.kind is Class.FUNCTION for token in tokens[len(inside) :])
    words = [token.word for token in inside if token.word]
    if not (words and text.isascii()):
        return text, True
    if singular and ' '.join(words) not in common_names():  # As 'glasses' and 'stairs' are
        words[-1] = lexicon.singular(words[-1])
        return _common().get(terms.name_key(' '.join(words)), ' '.join(words)), is_whole
    return ' '.join(words), is_whole


def without_colour(name: str) -> str:
    """Return 'mug' for 'red mug'."""
    words = name.split()
    return ' '.join([*(word for word in words[:-1] if word not in lexicon.COLOURS), *words[-1:]])


def answers_to(key: str, sought: str) -> bool:
    """Tell by their `name_key`s whether a name says all that is sought.

    'Red mug' does of 'mug', and 'mug tree' does not.
    """
    return set(sought.split()) <= set(key.split()) and _head_of_key(key) == _head_of_key(sought)


@lru_cache(maxsize=4096)
def agree(one: str, other: str) -> bool:
    """Tell whether two names can be of one thing."""
    one, other = terms.name_key(one), terms.name_key(other)
    return answers_to(one, other) or answers_to(other, one)


def is_individual(name: str) -> bool:
    """Tell whether only one thing can have a name, such as 'pallet 7'."""
    tokens = terms.tokens(name, query=True)
    return len(tokens) > 1 and tokens[-1].kind is Class.NAME


def is_person(name: str) -> bool:
    """Tell whether a name is that of a person, whose coming and going is no change of the site."""
    return _head(name) in _PEOPLE


def head_word(name: str) -> str:
    """Return the word of a name that says what kind of thing it is."""
    head = _head(name)
    return next((one.word for one in terms.tokens(name, query=True) if one.term == head), name)


@lru_cache(maxsize=1024)
def _head(name: str) -> str:
    return _head_of_key(terms.name_key(name))


def _head_of_key(key: str) -> str:
    words = [word for word in key.split() if lexicon.class_of(word) is not Class.NAME]
    return words[-1] if words else key


@cache
def _common() -> dict[str, str]:
    """Return the names by their keys, which mends a singular such as 'shelve'."""
    return {terms.name_key(name): name for name in sorted(common_names(), key=len, reverse=True)}


def _has_left(episode: Episode, tokens: list[terms.Token]) -> bool:
    """Tell 'the pallet is missing' from 'a pallet with a missing board' and 'not removed'."""
    following = [*tokens[1:], terms.PAUSE]
    return episode.state.casefold() in _NOT_THERE or any(
        token.word in _NOT_THERE and heads is not None and after.kind is Class.FUNCTION
        for token, after, heads in zip(tokens, following, phrases.heads(tokens), strict=False)
    )


def _first_name(tokens: list[terms.Token]) -> str:
    """Return the first phrase that names a thing; '' if it is denied."""
    for is_name, group in groupby(range(len(tokens)), lambda at: _is_in_name(tokens, at)):
        phrase = [at for at in group if tokens[at].word not in _NOT_THERE]
        if is_name and any(tokens[at].kind not in (Class.ADJECTIVE, Class.NAME) for at in phrase):
            if phrases.heads(tokens)[phrase[-1]] is None:
                return ''
            return ' '.join(tokens[at].word for at in phrase)[:_MAX_NAME]
    return ''


def _is_in_name(tokens: list[terms.Token], at: int) -> bool:
    token, before = tokens[at], tokens[at - 1] if at else terms.PAUSE
    if token.kind in _IN_A_NAME:
        return not phrases.is_measure(tokens, at)
    # 'A damaged rack', 'the spill' and 'oil leak' have a verb's form in them.
    opens = before.word in ('a', 'an', 'the') or before.kind is Class.ADJECTIVE
    if token.kind is Class.PARTICIPLE:
        describes = at + 1 < len(tokens) and tokens[at + 1].kind in _NOUNS
        return describes and (opens or not at) and token.word not in lexicon.BASE_FORMS
    return token.word in lexicon.NOUN_VERBS and (opens or not at or before.kind in _NOUNS)
