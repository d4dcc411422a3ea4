"""Reading a set of questions, and marking an answer against what is true.

A set has a `[site]` line for each store, then lines of `question | expectation`. An expectation is
clauses that must all hold, between semicolons; a clause is checks, between ` or `, of which one
must. WORDS are choices between slashes, each the start of a word.

    yes, no          The summary opens so. A `none` that denies is a no too, and an answer that
                     opens with neither is a yes if there are other clauses to show it.
    unknown          Memory cannot know: `uncertain`, or a `none` that claims no fact.
    gone             The summary says that a thing is no longer there.
    says WORDS       In the summary; `lacks WORDS` is the opposite.
    about WORDS      In the summary or the first hit; `shows WORDS` takes any hit that matches.
    near X Y [R]     A position in the summary or, if it has none, the first hit's.
    goal X Y R       `Answer.goal`.
    at FROM TO       A time in the summary or, if it has none, the first hit's,
                     in seconds into the shift.
    count N/M [WORDS]  The summary's first plain number, or the number just before those words.
    seconds, metres, percent, speed LOW HIGH    Such a quantity in the summary.
"""

import math
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from memory_node import Answer, Episode

RIGHT, UNCERTAIN, WRONG = MARKS = ('right', 'uncertain', 'sure and wrong')

_NUMBER = r'-?\d+(?:\.\d+)?'
_POSITION = re.compile(rf'\(({_NUMBER}), ?({_NUMBER})(?:, ?{_NUMBER})?\)')
_CLOCK = re.compile(r'(?:\d{4}-\d\d-\d\d )?\b(\d\d?):(\d\d)(?::(\d\d))?')
_SPAN = re.compile(
    rf'(?=\d)(?:({_NUMBER}) ?min(?:utes?)?\b(?:,? (?:and )?(?=\d))?)?'
    rf'(?:({_NUMBER}) ?s(?:ec(?:ond)?s?)?\b)?( ago)?'
)
_UNITS = {
    'metres': re.compile(rf'({_NUMBER}) ?(?:m|metres?|meters?)\b(?!/)'),
    'percent': re.compile(rf'({_NUMBER}) ?(?:%|per ?cent)'),
    'speed': re.compile(rf'({_NUMBER}) ?m/s\b(?!²)'),
}
_NOT_COUNTS = re.compile(
    r'aisle \d+|\d+\.\d+|\d+ ?(?:%|(?:m|metres?|s|seconds?|min|minutes?|h|hours?)\b)'
)
_NUMERALS = {'once': 1, 'twice': 2} | {
    word: value
    for value, word in enumerate(
        ('zero', 'one', 'two', 'three', 'four', 'five', 'six', 'seven', 'eight', 'nine', 'ten')
    )
}
_DENIAL = r"\b(?:no|not|none|nothing|never|nobody|gone)\b|n't"
_GONE = 'gone/no longer/missing/removed/disappeared/not there'
_OF_MEMORY = 'record/memory/remember/know/seen/saw/match/report/stored/noted/told/mention/found'


class Question(NamedTuple):
    """What is asked of which store, and the clauses that a true answer meets."""

    site: str
    text: str
    expected: str


def read_set(path: Path) -> Iterator[Question]:
    """Yield the questions of a file."""
    site = ''
    for line in map(str.strip, path.read_text().splitlines()):
        if line.startswith('['):
            site = line.strip('[]')
        elif line and not line.startswith('#'):
            yield Question(site, *line.split(' | '))


def mark(expected: str, answer: Answer, start: float, now: float) -> str:
    """Return one of `MARKS`, for an answer given at `now` about a shift that began at `start`."""
    clauses = [[check.split() for check in clause.split(' or ')] for clause in expected.split(';')]
    if answer.verdict == 'uncertain':
        return RIGHT if all(['unknown'] in clause for clause in clauses) else UNCERTAIN
    reading = _Reading(answer, start, now, has_evidence=len(clauses) > 1)
    if clauses[0] == [['yes']] and not answer.hits and re.match(r'Yes\b', answer.summary):
        return RIGHT  # An answer from the track has no hit to check.
    holds = all(any(reading.meets(*check) for check in clause) for clause in clauses)
    return RIGHT if holds else WRONG


def _has(text: str, words: str) -> bool:
    return any(re.search(rf'\b{re.escape(word)}', text) for word in words.split('/'))


def _told(episode: Episode) -> str:
    parts = episode.text, episode.subject, episode.state, episode.outcome, episode.reasoning
    return ' '.join((*parts, *episode.labels)).lower()


class _Reading:
    """What a sure answer claims."""

    def __init__(self, answer: Answer, start: float, now: float, *, has_evidence: bool) -> None:
        self._answer, self._start, self._now = answer, start, now
        self._has_evidence = has_evidence
        self._summary = answer.summary.lower()
        self._hits = [hit.episode for hit in answer.hits if hit.matches]
        self._yes = bool(re.match(r'yes\b', self._summary))
        self._no = bool(re.match(r'(?:no|not|none|nothing|never)\b', self._summary))
        self._denies = answer.verdict == 'none' and not self._yes

    def meets(self, check: str, *given: str) -> bool:
        """Tell whether one check holds."""
        summary, words = self._summary, ' '.join(given)
        match check:
            case 'no':
                return self._no or (self._denies and bool(re.search(_DENIAL, summary)))
            case 'unknown':
                return self._denies and (not self._no or _has(summary, _OF_MEMORY))
            case 'gone':
                return _has(summary, _GONE)
            case 'lacks':
                return not _has(summary, words)
            case _ if self._denies and not _has(summary, _GONE):
                return False  # It may well repeat the question's words.
            case 'yes':
                return self._yes or (self._has_evidence and not self._no)
            case 'says':
                return _has(summary, words)
            case 'about' | 'shows':
                hits = self._hits[: 1 if check == 'about' else None]
                return _has(' '.join((summary, *map(_told, hits))), words)
            case 'count':
                return any(str(n) in given[0].split('/') for n in self._counts(' '.join(given[1:])))
        return self._measures(check, *map(float, given))

    def _measures(self, check: str, a: float, b: float, radius: float = 1.2) -> bool:
        match check:
            case 'near':
                return any(math.dist(at, (a, b)) <= radius for at in self._positions())
            case 'goal':
                goal = self._answer.goal
                return goal is not None and math.dist((goal.x, goal.y), (a, b)) <= radius
            case 'at':
                return any(a - slack <= time <= b + slack for time, slack in self._times())
            case 'seconds':
                return any(a - slack <= s <= b + slack for s, slack in self._spans(ago=False))
        return any(a <= float(value) <= b for value in _UNITS[check].findall(self._summary))

    def _positions(self) -> list[tuple[float, float]]:
        said = [(float(x), float(y)) for x, y in _POSITION.findall(self._summary)]
        return said or [(at.x, at.y) for e in self._hits[:1] if (at := e.target or e.pose)]

    def _spans(self, *, ago: bool) -> Iterator[tuple[float, float]]:
        """Yield each length of time in seconds, and how far rounding may have moved it."""
        for minutes, seconds, past in _SPAN.findall(self._summary):
            if (minutes or seconds) and bool(past) == ago:
                slack = 0.5 if seconds else 30
                yield 60 * float(minutes or 0) + float(seconds or 0), slack

    def _times(self) -> list[tuple[float, float]]:
        """Return each moment in seconds into the shift, and how far rounding may have moved it."""
        end = self._now - self._start
        said = [(end - span, slack) for span, slack in self._spans(ago=True)]
        said += [(end, 1.0)] * ('just now' in self._summary)
        for hour, minute, second in _CLOCK.findall(self._summary):
            time = 3600 * int(hour) + 60 * int(minute) - self._start % 86_400
            said.append((time + int(second), 1.0) if second else (time + 30, 30.0))
        stamps = (stamp for e in self._hits[:1] for stamp in (e.stamp, e.last_seen))
        return said or [(stamp - self._start, 0.0) for stamp in stamps]

    def _counts(self, words: str) -> list[int]:
        plain = _NOT_COUNTS.sub('', _CLOCK.sub('', _POSITION.sub('', self._summary)))
        tokens = [str(_NUMERALS.get(token, token)) for token in re.findall(r'\w+', plain)]
        numbers = [(at, int(token)) for at, token in enumerate(tokens) if token.isdecimal()]
        named = [
            number
            for at, number in numbers
            if words and _has(' '.join(takewhile(str.isalpha, tokens[at + 1 : at + 3])), words)
        ]
        return named + [number for _, number in numbers[:1]]
