"""Text into the terms that it is searched by."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

# Han, kana and Hangul. These scripts are searched by pairs of characters: the first two have no
# spaces, and Korean joins its particles to the word.
_CJK = (
    '\u3005\u3040-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f'
)
_MARKS = '\u0900-\u0963\u0980-\u0dff\u0e31-\u0e4e'  # Indic and Thai vowel signs are not \w.
_TOKEN = re.compile(rf'([{_CJK}]+)|(\d+(?:\.\d+)?|(?:[^\W\d_{_CJK}]|[{_MARKS}])+)')
_CLITIC = re.compile(r"(?<=\w)['\u2019](?:s|d|m|ll|re|ve)\b", re.IGNORECASE)
_LATIN_ACCENT = re.compile('(?<=[a-zA-Z])[\u0300-\u036f]+')
_LONGEST_WORD = 64
_IRREGULAR_PLURALS = {
    'children': 'child',
    'feet': 'foot',
    'geese': 'goose',
    'halves': 'half',
    'knives': 'knife',
    'leaves': 'leaf',
    'men': 'man',
    'mice': 'mouse',
    'people': 'person',
    'shelves': 'shelf',
    'teeth': 'tooth',
    'women': 'woman',
    'buses': 'bus',
}
STOP_WORDS = frozenset(
    """
    a about all also am an and any anything are as at be been being by can could did do does for
    from had has have he her here hers him his how i if in into is it its just me might my of on
    onto or our ours she should so some something than that the their theirs them then there these
    they this those to us very was we were what when where which while who whom whose why will with
    would you your yours
    """.split()  # noqa: SIM905
)
_stemmer = Stemmer.Stemmer('english', 0)


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """Return the form that a word shares with its plural and its tenses."""
    lower = word[:_LONGEST_WORD].casefold()
    if lower.isdecimal():
        return str(int(lower))
    stemmed: str = _stemmer.stemWord(_IRREGULAR_PLURALS.get(lower, lower))
    return stemmed


def of_document(text: str) -> list[str]:
    """Return every term of a text, with repeats."""
    terms: list[str] = []
    for run, word in _TOKEN.findall(_normalised(text)):
        if word:
            terms.append(stem(word))
        else:
            terms += [*run, *_pairs(run)]
    return terms


def of_query(text: str) -> dict[str, str]:
    """Return the terms that carry a query's meaning, each with the word that it came from."""
    tokens = _TOKEN.findall(_normalised(text))
    terms: dict[str, str] = {}
    for at, (run, word) in enumerate(tokens):
        if run:
            terms |= {pair: pair for pair in _pairs(run) or [run]}
        elif word.casefold() not in STOP_WORDS or _is_a_name(tokens, at):
            terms.setdefault(stem(word), word)
    return terms or {stem(word): word for _, word in tokens}


def _is_a_name(tokens: list[tuple[str, str]], at: int) -> bool:
    """Tell the letter of 'aisle A' or 'A3' from the article."""
    word = tokens[at][1]
    if word not in ('a', 'A'):
        return False
    last = at + 1 == len(tokens)
    return last or (word == 'A' and (at > 0 or tokens[at + 1][1][:1].isdecimal()))


def _normalised(text: str) -> str:
    if not text.isascii():
        plain = _LATIN_ACCENT.sub('', unicodedata.normalize('NFKD', text))
        text = unicodedata.normalize('NFKC', plain)
    return _CLITIC.sub('', text)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
