"""Text into the tokens that it is searched by."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import Stemmer

from memory_node.text import lexicon
from memory_node.text.lexicon import Class

# Han, kana and Hangul. These scripts are searched by pairs of characters: the first two have no
# spaces, and Korean joins its particles to the word.
_CJK = (
    '\u3005\u3040-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f'
)
_MARKS = '\u0900-\u0963\u0980-\u0dff\u0e31-\u0e4e'  # Indic and Thai vowel signs are not \w.
_TOKEN = re.compile(
    rf'([{_CJK}]+)|(%|\d+(?:\.\d+)?|(?:[^\W\d_{_CJK}]+|[{_MARKS}])+)'
    r'|[.,;:!?()\[\]"/=\n\u2014]|\s-\s'
)
_CLITIC = re.compile(r"(?<=\w)['\u2019](?:s|d|m|ll|re|ve)\b", re.IGNORECASE)
_NOT = re.compile(r"\b(?:(ca|wo)|(\w+))n['\u2019]t\b", re.IGNORECASE)
_LATIN_ACCENT = re.compile('(?<=[a-zA-Z])[\u0300-\u036f]+')
_LONGEST_WORD = 64
_stemmer = Stemmer.Stemmer('english', 0)


class Token(NamedTuple):
    """A word in lower case, the term that it is indexed under, and its class."""

    word: str
    term: str
    kind: Class


PAUSE = Token('', '', Class.FUNCTION)  # Punctuation, which ends a phrase
PERCENT = Token('', '', Class.FUNCTION)  # The same, told apart by identity
_LETTER_A = Token('a', 'a', Class.NAME)
_ARTICLE_A = Token('a', '', Class.FUNCTION)
_NOUN_CAN = Token('can', 'can', Class.NOUN)
_VERB_CAN = Token('can', 'could', Class.FUNCTION)
_CAN = frozenset(('can', 'Can', 'CAN'))
_SPECIAL = _CAN | {'', '%', 'a', 'A'}
_AFTER_VERB_CAN = lexicon.words('be have do i we you it they also still only now just the a an')


@lru_cache(maxsize=4096)
def token(word: str) -> Token:
    """Return a word's token. Its term is shared with its plural and its tenses."""
    lower = word[:_LONGEST_WORD].casefold()
    if lower.isdecimal():
        term = str(int(lower))
    else:
        term = _stemmer.stemWord(lexicon.BASE_FORMS.get(lower, lower))
    return Token(lower, term, lexicon.class_of(lower))


def tokens(text: str, *, query: bool = False) -> list[Token]:
    """Split a text. A document also has each lone CJK character, for a query of only one."""
    found = _TOKEN.findall(_normalised(text))
    result: list[Token] = []
    for at, (run, word) in enumerate(found):
        if word not in _SPECIAL:
            result.append(token(word))
        elif run:
            pairs = [run[n : n + 2] for n in range(len(run) - 1)]
            pieces = (pairs or [run]) if query else [*run, *pairs]
            result += [Token(piece, piece, Class.LIGHT_NOUN) for piece in pieces]
        elif word == '%':
            result.append(PERCENT)
        elif word in ('a', 'A'):
            after = found[at + 1][1] if at + 1 < len(found) else ''
            result.append(_LETTER_A if _is_letter(word, result, after) else _ARTICLE_A)
        elif word in _CAN:
            after = found[at + 1][1] if at + 1 < len(found) else ''
            result.append(_NOUN_CAN if _is_noun_can(result, after.lower()) else _VERB_CAN)
        else:
            result.append(PAUSE)
    return result


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    """Return the form that names are compared in: 'the North Corridors' is 'north_corridor'."""
    return ' '.join(t.term for t in tokens(name) if t.term and t.word != 'the') or name


def _is_letter(word: str, before: list[Token], after: str) -> bool:
    """Tell the letter of 'aisle A' or 'A3' from the article."""
    if not after or token(after).kind is Class.FUNCTION:
        return True
    follows_word = bool(before) and before[-1].kind is not Class.FUNCTION
    return word == 'A' and (follows_word or after[0].isdecimal())


def _is_noun_can(before: list[Token], after: str) -> bool:
    """Tell 'the oil can is empty' from 'the robot can pass'."""
    last = before[-1] if before else PAUSE
    if last.word in ('a', 'the') or not (last.word or after):
        return True
    if last.kind is Class.FUNCTION or after in _AFTER_VERB_CAN:
        return False
    if after in ('', 'last', 'first'):
        return True
    kind = token(after).kind
    is_inflected = after in lexicon.BASE_FORMS or lexicon.singular(after) != after
    return is_inflected or kind in (Class.FUNCTION, Class.PARTICIPLE, Class.ADJECTIVE, Class.NAME)


def _normalised(text: str) -> str:
    if not text.isascii():
        plain = _LATIN_ACCENT.sub('', unicodedata.normalize('NFKD', text))
        text = unicodedata.normalize('NFKC', plain)
    if "'" in text or '\u2019' in text:
        text = _NOT.sub(lambda found: f'{found[2] or "can"} not', _CLITIC.sub('', text))
    return text
