"""Months, seasons and years in a question, which are rewritten as the dates that they span."""

import re
import time
from datetime import date, timedelta

from memory_node.questions.amounts import DISTANCE, DURATION

_NAMES = 'january february march april may june july august september october november december'
_MONTHS = _NAMES.split()
_SEASONS = {'spring': 3, 'summer': 6, 'autumn': 9, 'winter': 12}  # First months, in the north
_MONTH, _SEASON = '|'.join(_MONTHS), '|'.join(_SEASONS)
_YEAR = rf'(?!{DISTANCE}|{DURATION})(?:19[7-9]\d|20\d\d)'
_OF_YEAR = rf'(?:,| of)? {_YEAR}'
# 'Did you last march' and 'the last spring' tell no time.
_NOT_A_VERB = r'(?<!you )(?<!\bit )(?<!robot )(?<!the )'
_NOT_A_DAY = r'(?<!\d )(?<!\d[snrt][tdh] )(?<!\d[snrt][tdh] of )(?<!\d of )'
_CLEAR = (
    rf'{_NOT_A_VERB}last (?:{_MONTH}|{_SEASON})|this (?:{_SEASON})'
    rf'|(?:the )?(?:{_SEASON}|fall){_OF_YEAR}|{_NOT_A_DAY}(?:{_MONTH}){_OF_YEAR}'
)
_ANY = rf'{_CLEAR}|{_MONTH}|(?:the )?(?:{_SEASON})|{_YEAR}'  # After a preposition
_END = r'(?![\w-]|[.:]\d| \d)'  # Not the start of a date, or of a name such as 'spring 2'
_BETWEEN = re.compile(rf'\b(?:between|from) ({_ANY}) (?:and|to|until|till) ({_ANY}){_END}', re.I)
_BOUNDED = re.compile(rf'\b(in|during|throughout|since|before|after|until) ({_ANY}){_END}', re.I)
_ALONE = re.compile(rf'(?<![\w-])({_CLEAR}){_END}', re.I)


def as_dates(text: str, now: float) -> tuple[str, dict[str, str]]:
    """Return a question with dates for its periods, and the months that each season was read as."""
    today, seasons = date.fromtimestamp(now), {}

    def days(words: str, by: date = today) -> tuple[date, date]:
        first, last = _days(words.lower(), by)
        if re.search(f'{_SEASON}|fall', words, re.I):
            seasons[words] = f'{_month(first)} to {_month(last)}'
        return first, last

    def span(first: date, last: date) -> str:
        return f'between {first} and {last}' if last < today else f'since {first}'

    def between(found: re.Match[str]) -> str:
        start, last = days(found[2])
        return span(days(found[1], start)[0], last)

    def bounded(found: re.Match[str]) -> str:
        how, (first, last) = found[1].lower(), days(found[2])
        # 'After May left' is of a person.
        if how in ('before', 'after', 'until') and re.match(r' \w', found.string[found.end() :]):
            return found[0]
        edge = {'since': first, 'before': first, 'after': last, 'until': last}.get(how)
        return f'{how} {edge}' if edge else span(first, last)

    text = _BOUNDED.sub(bounded, _BETWEEN.sub(between, text))
    return _ALONE.sub(lambda found: span(*days(found[1])), text), seasons


def _days(words: str, today: date) -> tuple[date, date]:
    """Return the first and the last day. Without a year, it is the latest that has begun."""
    name = re.search(f'{_MONTH}|{_SEASON}|fall', words)
    year = re.search(r'\d{4}', words)
    if not name:
        month, length = 1, 12
    elif name[0] in _MONTHS:
        month, length = _MONTHS.index(name[0]) + 1, 1
    else:
        north = _SEASONS.get(name[0], _SEASONS['autumn'])
        month, length = (north + 5) % 12 + 1 if _is_southern(today.year) else north, 3

    def of(year: int) -> tuple[date, date]:
        years, after = divmod(month - 1 + length, 12)
        return date(year, month, 1), date(year + years, after + 1, 1) - timedelta(1)

    if year:
        return of(int(year[0]))
    recent = [of(today.year - back) for back in range(3)]
    if words.startswith('last'):
        return next(one for one in recent if one[1] < today)
    begun = next(one for one in recent if one[0] <= today)
    return recent[0] if words.startswith('this') and begun[1].year < today.year else begun


def _is_southern(year: int) -> bool:
    """Tell whether the local clock is further ahead in January than in July."""
    january, july = (time.localtime(time.mktime((year, m, 15, 12, 0, 0, 0, 0, -1))) for m in (1, 7))
    return january.tm_gmtoff > july.tm_gmtoff


def _month(day: date) -> str:
    return f'{_MONTHS[day.month - 1].capitalize()} {day.year}'
