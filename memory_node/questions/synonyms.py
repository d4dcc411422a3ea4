"""A question in the words that the examples and the memory use, by the parts of `synonyms.txt`.

idle   Words that say nothing of what is asked. They are left out.
tail   The same, where they end a phrase: 'on your round', but not 'on your round table'.
plain  A plain way to say something, and others. One that the memory has is left as it is.
same   Names of one thing. One that the memory lacks is read as the first that it has.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from memory_node.questions.examples import CHOICES, lines_of
from memory_node.text import terms
from memory_node.text.lexicon import Class

_WORD = re.compile(r"[\w'-]+")
_ROUGHLY = re.compile(r'\b(?<!look )(?<!looks )like (?=\d|half\b|a (?:minute|few|couple)\b)', re.I)


class _Entry(NamedTuple):
    part: str
    instead: tuple[str, ...]


def plain(text: str, has_term: Callable[[str], bool]) -> tuple[str, dict[str, str]]:
    """Return a question reworded, and the names of things that were changed in it."""
    text = _ROUGHLY.sub('', text)
    words, changed = list(_WORD.finditer(text)), dict[str, str]()
    longest, said, done = _longest(), '', 0
    for at, first in enumerate(words):
        for last in reversed(words[at : at + longest]) if first.start() >= done else ():
            phrase = text[first.start() : last.end()]
            entry = _entries().get(phrase.lower())
            instead = entry and _instead(phrase, entry, text[last.end() :], has_term)
            if entry and instead is not None:
                said, done = said + text[done : first.start()] + instead, last.end()
                changed |= {phrase: instead} if entry.part == 'same' else {}
                break
    said = ' '.join((said + text[done:]).split()).lstrip(',.!?- ')
    return (said, changed) if _WORD.search(said) else (text, {})


@cache
def vocabulary() -> frozenset[str]:
    """Return every word that it knows."""
    return frozenset(word for phrase in _entries() for word in phrase.split())


def _instead(phrase: str, entry: _Entry, rest: str, has_term: Callable[[str], bool]) -> str | None:
    def are_stored(some: set[str]) -> bool:
        return bool(some) and all(map(has_term, some))

    if entry.part == 'idle':
        return ''
    if entry.part == 'tail':
        goes_on = any(
            t.kind is not Class.FUNCTION or t.word == 'of' for t in terms.tokens(rest)[:1]
        )
        return None if goes_on else ''
    if entry.part == 'plain':
        return (
            None if are_stored(_telling(phrase) - _telling(entry.instead[0])) else entry.instead[0]
        )
    if are_stored(_telling(phrase)):
        return None
    return next((one for one in entry.instead if are_stored(_telling(one))), None)


def _telling(phrase: str) -> set[str]:
    return {token.term for token in terms.tokens(phrase) if token.kind is not Class.FUNCTION}


@cache
def _entries() -> dict[str, _Entry]:
    found: dict[str, _Entry] = {}
    for part, line in lines_of(Path(__file__).with_suffix('.txt')):
        plainly, _, others = line.rpartition(': ')
        phrases = tuple(one for some in others.split('; ') for one in _each(some))
        found |= dict.fromkeys(phrases, _Entry(part, (plainly,) if plainly else phrases))
    return found


@cache
def _longest() -> int:
    return max(len(phrase.split()) for phrase in _entries())


def _each(line: str) -> Iterator[str]:
    choices = (part.split('|') for part in CHOICES.split(line))
    return (' '.join(''.join(parts).split()) for parts in product(*choices))
