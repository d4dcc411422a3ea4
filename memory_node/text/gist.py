"""What a failure or a step comes to, whatever its tense, word order and measurements."""

import re
from functools import lru_cache

from memory_node.text import lexicon, terms
from memory_node.text.lexicon import Class

Gist = frozenset[str]
_UNITS = (
    'mm|cm|km|m|ms|s|sec|seconds?|min|minutes?|h|hours?|met(?:er|re)s?|ft|deg|degrees?|rad|hz|kg|g'
    '|v|n|nm|percent|times|tries|attempts|retries'
)
_MEASURE = re.compile(
    rf'\([-\d.,\s]+\)|\d+:\d\d(?::\d\d)?|\b(?:attempt|try|retry|run|no\.)\s*#?\d+|#\d+'
    rf'|(?<![\w.])\d+(?:\.\d+)?\s*(?:(?:{_UNITS})(?:/s\^?2?)?\b|%|°)|\d+\.\d+',
    re.IGNORECASE,
)
_EMPTY = frozenset(
    terms.token(word).term
    for word in lexicon.words("""
        fail succeed abort error retry try attempt again still work ok okay done complete finish
        finally time after but because too now yet once first second third same
    """)
)


@lru_cache(maxsize=4096)
def of(text: str) -> Gist:
    """Return the terms that tell one failure or step from another."""
    tokens = terms.tokens(_MEASURE.sub(' ', text))
    return frozenset(t.term for t in tokens if t.term and t.word not in lexicon.STOP_WORDS) - _EMPTY


def spelt(gist: Gist) -> str:
    """Return a gist as a part of a key."""
    return ' '.join(sorted(gist))


def alike(one: Gist, other: Gist) -> bool:
    """Tell whether two are the same but for an added word that neither names nor denies."""
    less, more = sorted((one, other), key=len)
    return less <= more and 3 * len(less) >= 2 * len(more) and not names_or_denies(more - less)


def names_or_denies(words: Gist) -> bool:
    """Tell whether there is a number, a letter or a negation among some terms."""
    return any(lexicon.class_of(term) in (Class.NAME, Class.NEGATION) for term in words)


def family(subject: str) -> str:
    """Return what numbered siblings share: 'dock' for 'dock 2' and 'dock B'."""
    words = terms.name_key(subject).split()
    return ' '.join(w for w in words if lexicon.class_of(w) is not Class.NAME) or ' '.join(words)
