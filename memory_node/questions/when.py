"""The time that a question is about. Days and hours of the clock are local."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from memory_node.questions.amounts import DURATION, SECONDS, value
from memory_node.text import lexicon

_WEEKDAYS = ('monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday')
_PARTS = {'morning': (0, 12), 'afternoon': (12, 18), 'evening': (18, 24), 'night': (18, 30)}
_PART = '|'.join(_PARTS)
_MONTHS = (
    'jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? '
    'sep(?:t|tember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?'
)
_MONTH = _MONTHS.replace(' ', '|')
_NTH = r'\d\d?(?:st|nd|rd|th)?'
_DAY = (
    rf'(?:the )?day before yesterday|yesterday|today|(?:last )?(?:{"|".join(_WEEKDAYS)})'
    rf'|\d{{4}}-\d\d-\d\d|(?:(?:{_MONTH}) {_NTH}|(?:the )?{_NTH} (?:of )?(?:{_MONTH}))\b(?!:)'
    r'(?:,? \d{4}\b)?'
)
_HALF = r'[ap]\.?m\b\.?'
_CLOCK = rf"\d\d?:\d\d(?::\d\d)?(?: ?{_HALF})?|\d\d? ?(?:{_HALF}|o'clock)|\bnoon|midday|midnight"
_MOMENT = (
    rf'(?:(?:about|around|roughly) )?{DURATION} (?:ago|back|earlier)'
    rf'|(?:{_DAY})(?: at | |t)(?:{_CLOCK})|(?:{_CLOCK})'
    rf'(?:(?: on)? (?:{_DAY})(?: (?:{_PART}))?| this (?:{_PART}))?'
    rf"|(?:{_DAY})(?:'s)?(?: (?:{_PART}))?|this (?:{_PART}|week|month|year)"
    r"|tonight(?:'?s)?"
    r'|last night|overnight'
)
WORDS = (  # Those of times and distances that a slip of typing may be put right to
    *_WEEKDAYS,
    *lexicon.words('yesterday today tonight morning afternoon evening midnight since ago'),
    *lexicon.words('second seconds minute minutes hour hours week weeks metres meters'),
)
_AROUND_A_CLOCK_TIME = 900.0
_EPSILON = 1e-6


@dataclass
class When:
    """The bounds for a search, and the one moment for a state. `None` is no bound, or now.

    `first` is the seconds of 'in the first hour', which count from the start of the record.
    """

    since: float | None = None
    until: float | None = None
    at: float | None = None
    first: float | None = None


@dataclass(frozen=True)
class _Span:
    start: float
    end: float
    point: float | None = None  # Set if it is a moment, which the span only surrounds


def take(text: str, now: float) -> tuple[When, str]:
    """Return the time in a question, and the question without it."""
    when, text = When(), _in_full(text)

    def rule(pattern: str, apply: Callable[..., None]) -> None:
        nonlocal text

        def replace(found: re.Match[str]) -> str:
            try:
                apply(*(group.lower() for group in found.groups()))
            except (ValueError, OverflowError, OSError):  # Such as 25:70
                return found[0]
            return ' , '

        text = re.sub(rf'(?<![\w.:]){pattern}(?!\w)', replace, text, flags=re.IGNORECASE)

    def since(words: str, *, after: bool = False) -> None:
        span = _span(words, now)
        when.since = span.point if span.point is not None else span.end if after else span.start

    def until(words: str, *, before: bool = False) -> None:
        span = _span(words, now)
        bound = span.point if span.point is not None else span.start if before else span.end
        when.until = when.at = bound - _EPSILON * (span.point is None)

    def between(first: str, last: str) -> None:
        day = re.search(_DAY, first + ' ' + last)
        ends = [f'{day[0]} {w}' if day and re.fullmatch(_CLOCK, w) else w for w in (first, last)]
        ends.sort(key=lambda words: _span(words, now).start)
        since(ends[0])
        until(ends[1])

    def during(words: str) -> None:
        span = _span(words, now)
        when.since, when.until = span.start, span.end - _EPSILON
        when.at = span.point if span.point is not None or span.end > now else when.until

    def lately(words: str) -> None:
        when.since = now - value(words, SECONDS)

    def at_first(words: str) -> None:
        when.first = value(words, SECONDS)

    rule(rf'(?:in|within|during|over|for) the first ({DURATION})', at_first)
    rule(rf'(?:between|from) ({_MOMENT}) (?:and|to|until|till) ({_MOMENT})', between)
    rule(rf'(?:since|less than|under|newer than) ({_MOMENT})', since)
    rule(rf'(?:after|later than) ({_MOMENT})', lambda words: since(words, after=True))
    rule(r'(?:on )?((?:the )?day before yesterday)', during)
    earlier = r'before|prior to|earlier than|more than|over|older than'
    rule(rf'(?:{earlier}) ({_MOMENT})', lambda words: until(words, before=True))
    rule(rf'(?:until|till|by|up to|as of) ({_MOMENT})', until)
    rule(rf'(?:(?:at|on|around|about|during|earlier|so far) )?({_MOMENT})', during)
    lead = (
        r'(?:(?:in|within|during|over|for|from|throughout|across|inside) )?(?:(?:the|this|these) )?'
    )
    rule(rf"{lead}(?:last|past|previous|preceding|most recent|recent) ({DURATION})(?:'s)?", lately)
    rule(rf'within (?:the )?({DURATION})', lately)
    return when, text


def _in_full(text: str) -> str:
    """Write out what is left unsaid in 'at 8 this morning' and 'Monday between 2 and 3 pm'."""
    part = rf'\b((?:this|yesterday) (?:{_PART})) at ({_CLOCK}|\d\d?\b)'
    text = re.sub(part, r'at \2 \1', text, flags=re.I)
    hour = r'\b(at|since|before|after|until|around) (\d\d?)'
    text = re.sub(rf'{hour}(?= (?:this|yesterday) (?:{_PART}))', r'\1 \2:00', text, flags=re.I)

    def first_hour(found: re.Match[str]) -> str:
        crosses_noon = int(found[2]) % 12 > int(found[4]) % 12
        half = 'ap'[(found[5][0].lower() == 'p') != crosses_noon]
        return f'{found[1]} {found[2]} {half}m {found[3]} {found[4]} {found[5]}'

    hours = rf'\b(between|from) (\d\d?) (and|to|until|till) (\d\d?) ?({_HALF})'
    text = re.sub(hours, first_hour, text, flags=re.I)
    span = rf'(?:between|from) (?:{_CLOCK}) (?:and|to|until|till) (?:{_CLOCK})'
    return re.sub(rf'\b(?:on )?({_DAY}),? ({span})', r'\2 \1', text, flags=re.I)


def _span(words: str, now: float) -> _Span:
    if ago := re.search(rf'\b({DURATION}) (?:ago|back|earlier)$', words):
        length = value(ago[1], SECONDS)
        return _Span(now - 1.25 * length, now - 0.75 * length, now - length)
    today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    starts = {
        'this week': today - timedelta(days=today.weekday()),
        'this month': today.replace(day=1),
        'this year': today.replace(month=1, day=1),
    }
    if words in starts:
        return _Span(starts[words].timestamp(), (today + timedelta(days=1)).timestamp())
    hour = (now - today.timestamp()) / 3600  # Before the evening, 'tonight' can only mean today.
    tonight = 'last night' if hour < 6 else 'today' if hour < 18 else 'today night'
    words = tonight if words.startswith('tonight') else words.replace('overnight', 'last night')
    words = words.replace('last night', 'yesterday night')
    named = re.search(_DAY, words)
    day = _day(named[0], today) if named else today
    part = re.search(rf'\b(?:{_PART})', words)
    if clock := re.search(_CLOCK, words.replace(named[0], '') if named else words):
        moment = day + _time_of_day(clock[0], later=bool(part) and 'morning' not in words)
        if not named and moment.timestamp() > now:
            moment -= timedelta(days=1)
        point = moment.timestamp()
        return _Span(point - _AROUND_A_CLOCK_TIME, point + _AROUND_A_CLOCK_TIME, point)
    start, end = _PARTS[part[0]] if part else (0, 24)
    return _Span(*((day + timedelta(hours=hours)).timestamp() for hours in (start, end)))


def _day(words: str, today: datetime) -> datetime:
    for month, name in enumerate(_MONTHS.split(), 1):
        if re.search(rf'\b{name}\b', words):
            number, *year = map(int, re.findall(r'\d+', words))
            day = today.replace(year[0] if year else today.year, month, number)
            return day if year or day <= today else day.replace(today.year - 1)
    if words[0].isdecimal():
        return datetime.fromisoformat(words)
    weekday = words.removeprefix('last ')
    if weekday in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(weekday)) % 7
        return today - timedelta(days=back or 7 * (weekday != words))
    return today - timedelta(days={'today': 0, 'yesterday': 1}.get(words, 2))


def _time_of_day(words: str, *, later: bool) -> timedelta:
    numbers = [int(n) for n in re.findall(r'\d+', words)] or [0 if words == 'midnight' else 12]
    hour, minute, second = [*numbers, 0, 0][:3]
    if hour > 24 or minute > 59 or second > 59:
        raise ValueError(f'{words} is no time of day')
    if half := re.search(r'\d ?([ap])', words):
        hour = hour % 12 + 12 * (half[1] == 'p')
    elif later and hour < 12:
        hour += 12
    return timedelta(hours=hour, minutes=minute, seconds=second)
