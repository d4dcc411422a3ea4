"""What a caller's episode is a sighting of, and whether two names can be of one thing."""

from functools import lru_cache
from itertools import groupby

from memory_node.episode import OBJECT, Episode
from memory_node.text import lexicon, phrases, terms
from memory_node.text.lexicon import Class

UNNAMED = 'object'
SIGHTINGS = ('note', 'observation', OBJECT)  # The kinds whose `target` is where a thing is
_IN_A_NAME = (Class.ADJECTIVE, Class.NOUN, Class.LIGHT_NOUN, Class.NAME)
_NOUNS = (Class.NOUN, Class.LIGHT_NOUN)
_NOT_THERE = lexicon.words('gone missing absent removed cleared')
_MAX_NAME = 60
_PEOPLE = frozenset(
    terms.name_key(word)
    for word in lexicon.words('person human man woman child worker pedestrian operator face hand')
)


def name_of(episode: Episode) -> str:
    """Return the name of the thing that an episode says is at its target; '' if it says none is."""
    tokens = terms.tokens(episode.text[:1000], query=True)
    said = {token.word for token in tokens} | {episode.state.casefold()}
    if episode.kind not in SIGHTINGS or not _NOT_THERE.isdisjoint(said):
        return ''
    heads = phrases.heads(tokens)
    if given := episode.subject or next(iter(episode.labels), ''):
        denied = {token.term for token, bound in zip(tokens, heads, strict=True) if bound is None}
        return '' if _head(given) in denied else given
    for is_name, group in groupby(range(len(tokens)), lambda at: _is_in_name(tokens, at)):
        phrase = list(group)
        if is_name and any(tokens[at].kind not in (Class.ADJECTIVE, Class.NAME) for at in phrase):
            if heads[phrase[-1]] is None:
                return ''
            return ' '.join(tokens[at].word for at in phrase)[:_MAX_NAME]
    return ''


@lru_cache(maxsize=4096)
def agree(one: str, other: str) -> bool:
    """Tell whether two names differ only as 'mug' and 'red mug' do, not 'pallet' and 'pallet jack'."""
    less, more = sorted((set(terms.name_key(name).split()) for name in (one, other)), key=len)
    return less <= more and _head(one) == _head(other)


def is_person(name: str) -> bool:
    """Tell whether a name is that of a person, whose coming and going is no change of the site."""
    return _head(name) in _PEOPLE


@lru_cache(maxsize=1024)
def _head(name: str) -> str:
    tokens = [token for token in terms.tokens(name, query=True) if token.term]
    words = [token for token in tokens if token.kind is not Class.NAME] or tokens
    return words[-1].term if words else name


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
