"""Slips of typing, put right from the words that questions and the memory use."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cache
from itertools import pairwise

from memory_node.encoders.names import common_names
from memory_node.questions import classifier, synonyms, when
from memory_node.reader import Snapshot
from memory_node.text import lexicon, terms

Dictionary = Callable[[str], bool]
_ROWS = ('qwertyuiop', 'asdfghjkl', 'zxcvbnm')
# Keys that lie side by side, and letters that sound alike
_MISTAKEN = [
    *(pair for row in _ROWS for pair in pairwise(row)),
    *['ae', 'ai', 'ao', 'ei', 'eo', 'iy', 'ou', 'ck', 'cs', 'sz'],
]
_SHORTHAND = {
    'u': 'you',
    'ur': 'your',
    'r': 'are',
    'y': 'why',
    'wat': 'what',
    'wen': 'when',
    'rn': 'now',
    'plz': 'please',
    'pls': 'please',
    'im': "I'm",
    'thru': 'through',
    'batt': 'battery',
    'nav': 'navigation',
    'wer': 'where',
    'wats': "what's",
    'hw': 'how',
    'abt': 'about',
    'ya': 'you',
    'youve': "you've",
    'youre': "you're",
}
_NO_APOSTROPHE = re.compile(
    r'\b(?:(what|where|when|how|who|there|that)(s|d)|(did|do|does'
    r'|have|has|is|are|was|were|could|ca|wo)(nt))\b',
    re.I,
)
_SHORTEST, _LONG, _LONGEST = 3, 8, 24
_ALIKE = 0.87
_SOMETIMES = 5
_OFTEN = 20  # Examples. A slip is likelier to be of such a word than of a thing's name.


def corrected(
    text: str, snapshot: Snapshot, is_word: Dictionary | None
) -> tuple[str, dict[str, str]]:
    """Return a question as it was meant, and what that changed among the things that it names.

    Without `is_word`, which knows English, only longer words are touched.
    """
    changed: dict[str, str] = {}

    def mend(found: re.Match[str]) -> str:
        word = found[0].lower()
        if (
            word in _SHORTHAND
            and not _names_a_bay(found)
            and not (len(word) > 2 and _is_stored(word, snapshot))
        ):
            return _SHORTHAND[word]
        is_english = is_word and (is_word(word) or is_word(lexicon.singular(word)))
        is_short = len(word) < (_SHORTEST if is_word else _SHORTEST + 2)
        if is_english or is_short or len(word) > _LONGEST or _is_known(word, snapshot):
            return found[0]
        near = sorted(set(_slips(word)))
        if is_word and len(word) >= _LONG:  # A long word is plain enough after two slips.
            near += get_close_matches(word, _starting(word[:2]), 1, _ALIKE)
        near += _shortened().get(word, ())
        framing = max((one for one in near if one in _framing()), key=_uses, default='')
        stored = [
            one
            for one in near
            if _is_stored(one, snapshot)
            and (
                not is_word
                or is_word(one)
                or is_word(lexicon.singular(one))
                or lexicon.singular(one) in _things()
            )
        ]
        stored.sort(key=lambda one: -snapshot.count_word(terms.token(one).term))
        things = stored or [
            one for one in near if is_word and len(word) > _SHORTEST + 1 and one in _things()
        ]
        is_likelier = _uses(framing) < _OFTEN or any(map(snapshot.places.named, things[:1]))
        if things and len(word) > _SHORTEST and is_likelier:
            changed[found[0]] = things[0]
        return changed.get(found[0]) or framing or found[0]

    text = _NO_APOSTROPHE.sub(lambda f: f"{f[1]}'{f[2]}" if f[1] else f"{f[3]}n't", text)
    return re.sub(r"(?<![\w'])[a-zA-Z]+(?![\w'])", mend, text), changed


def _uses(word: str) -> int:
    return classifier.frames().counts['', terms.token(word).term] if word else 0


def _names_a_bay(found: re.Match[str]) -> bool:
    """Tell the letter of 'bay R' or 'u-turn' from shorthand."""
    return (
        found[0].isupper()
        or found.string[found.end() :].startswith('-')
        or (found[0] == 'y' and found.start() > 0)
    )


def _is_known(word: str, snapshot: Snapshot) -> bool:
    token = terms.token(word)
    is_listed = word in lexicon.ADJECTIVES or token.kind in (
        lexicon.Class.FUNCTION,
        lexicon.Class.NEGATION,
    )
    return (
        is_listed
        or word in _framing()
        or word in synonyms.vocabulary()
        or lexicon.singular(word) in _things()
        or _is_stored(word, snapshot)
    )


def _is_stored(word: str, snapshot: Snapshot) -> bool:
    return snapshot.has_word(terms.token(word).term)


@cache
def _framing() -> frozenset[str]:
    return frozenset({*classifier.frames().words, *when.WORDS})


@cache
def _things() -> frozenset[str]:
    return frozenset(word for name in common_names() for word in name.split())


@cache
def _shortened() -> dict[str, list[str]]:
    """Return the common words of questions, by what is left of them without vowels: 'lvl'."""
    found: dict[str, list[str]] = {}
    for word in sorted(_framing()):
        if _uses(word) >= _SOMETIMES:
            found.setdefault(re.sub('[aeiou]', '', word), []).append(word)
    return found


@cache
def _starting(letters: str) -> list[str]:
    return sorted(word for word in _framing() | _things() if word.startswith(letters))


def _slips(word: str) -> Iterator[str]:
    """Yield what is one slip away. A wrong first letter more often makes another word."""
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        if at:
            yield head + tail[1:]
            yield from (head + letter + tail for row in _ROWS for letter in row)
            for one, other in _MISTAKEN if tail else ():
                if tail[0] in (one, other):
                    yield head + (one if tail[0] == other else other) + tail[1:]
