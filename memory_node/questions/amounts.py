"""Numbers with units, as people write them."""

import re
from typing import NamedTuple

_ONES = (
    'zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen '
    'sixteen seventeen eighteen nineteen'
)
_TENS = 'twenty thirty forty fifty sixty seventy eighty ninety'
WHOLE_NUMBERS: dict[str, float] = {word: value for value, word in enumerate(_ONES.split())}
WHOLE_NUMBERS |= {word: 20 + 10 * at for at, word in enumerate(_TENS.split())}
_VAGUE = {'half': 0.5, 'quarter': 0.25, 'couple': 2, 'few': 3, 'several': 5, 'dozen': 12}
_SPELT = '|'.join(sorted([*WHOLE_NUMBERS, 'hundred'], key=len, reverse=True))

NUMBER = (
    rf'(?:\d{{1,12}}(?:\.\d+)?|\.\d+|(?:an? )?(?:{"|".join(_VAGUE)})(?: of)?(?:[ -]an?)?'
    rf'|(?:a )?(?:{_SPELT})(?:[ -](?:{_SPELT})){{0,3}}|an?)(?: and a half)?'
)
SECONDS = {
    r'seconds?|secs?|s': 1,
    r'minutes?|mins?': 60,
    r'hours?|hrs?|h': 3600,
    r'days?|d': 86_400,
    r'weeks?': 7 * 86_400,
    r'months?': 30 * 86_400,
    r'years?': 365 * 86_400,
}
METRES = {
    r'kilomet(?:er|re)s?|km': 1000,
    r'centimet(?:er|re)s?|cm': 0.01,
    r'met(?:er|re)s?|m': 1,
    r'feet|foot|ft': 0.3048,
    r'yards?': 0.9144,
    r'miles?': 1609.344,
}
DURATION = rf'(?:{NUMBER}[ -]?)?(?:{"|".join(SECONDS)})\b(?: and a half)?'
DISTANCE = rf'{NUMBER}[ -]?(?:{"|".join(METRES)})\b'
_THRESHOLD = re.compile(
    r'\b(?:(above|over|(?:more|further|farther) than)|below|under|less than) '
    rf'(?:(\d+(?:\.\d+)?) ?(?:%|per ?cent\b)|({DISTANCE}))',
    re.I,
)


class Threshold(NamedTuple):
    """Such words as 'below 10%' or 'more than 2 km', in percent or in metres."""

    is_above: bool
    limit: float
    kind: str


def take_threshold(text: str) -> tuple[Threshold | None, str]:
    """Return the threshold in a question about charge or travel, and the question without it."""
    found = _THRESHOLD.search(text)
    if not found or re.match(r' ?(?:away|of|from|to)\b', text[found.end() :]):
        return None, text
    limit, kind = (
        (float(found[2]), 'battery') if found[2] else (value(found[3], METRES), 'distance')
    )
    return Threshold(bool(found[1]), limit, kind), f'{text[: found.start()]}{text[found.end() :]}'


def value(text: str, units: dict[str, float] | dict[str, int]) -> float:
    """Return what `DURATION` or `DISTANCE` matched, in seconds or in metres."""
    text, halves = re.subn(' and a half', '', text.lower())
    for unit, size in units.items():
        if found := re.fullmatch(rf'(?:({NUMBER})[ -]?)?(?:{unit})', text):
            return (_number(found[1] or 'one') + halves / 2) * size
    raise ValueError(f'{text!r} is no amount')


def _number(text: str) -> float:
    if text[0].isdecimal() or text[0] == '.':
        return float(text)
    total = 0.0
    for word in re.split('[ -]', text):
        if word == 'hundred':
            total = 100 * (total or 1)
        else:
            total += WHOLE_NUMBERS.get(word, _VAGUE.get(word, 0))
    return total or float('zero' not in text)


def number(word: str) -> int:
    """Return the whole number that a word is, in figures or spelt out; or 0."""
    return int(word) if word.isdecimal() else int(WHOLE_NUMBERS.get(word, 0))
