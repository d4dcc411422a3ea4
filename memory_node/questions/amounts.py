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
_BOUND = (
    r'\b(?:(above|over|(?:more|further|farther|faster|higher) '
    r'than)|below|under|(?:less|lower) than) '
)
_YES_OR_NO = r'(?:is|was|were|did|has|have)\b'
# By kind: what a question of that kind has besides, and the figure
_THRESHOLDS = (
    ('speed', r'\b(?:you|it|robot|speed)\b', r'(\d+(?:\.\d+)?) ?m/s'),
    (
        'battery',
        r'^(?!how|which|where).*(?:batter|charge\b|\b(?:you'
        r'|it) (?:ever )?(?:go|get|drop|fall|dip)\b)',
        r'(\d+(?:\.\d+)?) ?(?:%|percent\b)',
    ),
    (
        'battery',
        r'^(?!how|which|where).*batter',
        r'(\d\d?)(?=\W*$| (?:at|on|in|during|now|yet|to\w+)\b)',
    ),
    ('distance', rf'^{_YES_OR_NO}.*\b(?:drive|driven|travel|cover|gone?)', f'({DISTANCE})'),
)


class Threshold(NamedTuple):
    """Such words as 'below 10%' or 'more than 2 km', in percent, in metres or in m/s."""

    is_above: bool
    limit: float
    kind: str


def take_threshold(text: str) -> tuple[Threshold | None, str]:
    """Return the threshold in a question about charge or travel, and the question without it."""
    for kind, context, figure in _THRESHOLDS:
        found = re.search(_BOUND + figure, text, re.I)
        if found and re.search(context, text, re.I):
            rest = text[found.end() :]
            if re.match(r' ?(?:away|of|from|to)\b', rest):
                break
            limit = value(found[2], METRES) if kind == 'distance' else float(found[2])
            return Threshold(bool(found[1]), limit, kind), text[: found.start()] + rest
    return None, text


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
