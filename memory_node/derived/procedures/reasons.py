"""What an action's own words say: why it failed, and what was done before it."""

import re
from typing import NamedTuple

from memory_node.episode import Episode
from memory_node.text import gist, lexicon
from memory_node.text.gist import Gist
from memory_node.text.lexicon import Class

_LONGEST = 400
_SENTENCE = re.compile(r'[:;]\s|[.!?](?:\s|$)|\n|\s[-\u2013\u2014]\s|,?\s(?:but|so)\s', re.I)
_LIST = re.compile(r',\s(?:and\s)?(?:then\s)?|\sand\s(?:then\s)?|\sthen\s|\s->\s|\s\+\s', re.I)
_TRIED = r'(?:re)?tr(?:ied|ying|y)(?:\sagain)?(?:\s(?:after|with|by|to|using))?'
_DONE = re.compile(rf'\b(?:{_TRIED}|after|despite|by(?=\s\w+ing\b)|(?:fix|step)s?\s*=)\s', re.I)
_HELPED = re.compile(r'\b(?:with|using|via)\s', re.I)
_BECAUSE = re.compile(r'\b(?:because|since|due to)\b.*', re.I)
_DESCRIBES = re.compile(r'\b(?:is|are|was|were|seems?|seemed|has|had|may|might)\b', re.I)
_CODE = re.compile(r'\b(?:error(?:[ _]code)?|code)[ :=#]*([a-z]?-?\d+)\b(?!\.\d)', re.I)


class Trigger(NamedTuple):
    """A kind of failure: its error code if it has one, its gist, and how it was put."""

    code: str
    words: Gist
    text: str

    def is_like(self, other: 'Trigger') -> bool:
        """Tell whether two failures are of one kind."""
        if self.code or other.code:
            return self.code == other.code
        return gist.alike(self.words, other.words)


def code_in(text: str) -> str:
    """Return the error code that a text names, or ''."""
    found = _CODE.search(text)
    return found[1].casefold() if found else ''


def trigger(failure: Episode, earlier: Trigger | None = None) -> Trigger:
    """Return a failure's kind. A retry that gives no new reason keeps the `earlier` one."""
    # The node's own summary of a goal is free of what a planner added to the text.
    text = (failure.attributes.get('summary') or failure.text)[:_LONGEST]
    code = failure.attributes.get('error_code', '').casefold() or code_in(text)
    code = '' if code == '0' else code
    own = gist.of(failure.subject)
    causes = [_DONE.split(sentence)[0] for sentence in _SENTENCE.split(text)]
    if 'summary' in failure.attributes and 'cause' in failure.attributes:
        causes = [failure.attributes['cause']]  # The rest tells of its steps, which vary.
    words = gist.of(' ; '.join([*causes, failure.attributes.get('error_msg', '')])) - own
    if earlier and not code and (words & earlier.words or not words or not _states_why(text)):
        return earlier
    text = text or failure.reasoning[:_LONGEST] or f'{failure.subject} failed'
    return Trigger(code, words or gist.of(text) - own, ' '.join(text.split()))


def steps(retry: Episode, cause: Trigger, usual: list[Episode]) -> list[str]:
    """Return what a retry says was done. What the `usual` episodes say too is no step."""
    known = gist.of(retry.subject) | cause.words
    said = {gist.of(clause) for one in usual for way in _readings(one) for clause in way}
    for clauses in _readings(retry):
        found = [c for c in clauses if gist.of(c) - known and gist.of(c) not in said]
        if found:
            return found
    return []


def _states_why(text: str) -> bool:
    return bool(re.search(r'(?:fail|abort)\w*[^:]*:', text, re.I))


def _readings(episode: Episode) -> tuple[list[str], list[str], list[str]]:
    """Return the clauses that may be steps, the surest first."""
    marked: list[str] = []
    led_by_verb: list[str] = []
    failed = episode.outcome == 'failed'
    text = episode.text.removesuffix(episode.attributes.get('summary', ''))[:_LONGEST]
    for at, sentence in enumerate(_SENTENCE.split(text)):
        if mark := _DONE.search(sentence) or (None if failed else _HELPED.search(sentence)):
            marked += _clauses(sentence[mark.end() :])
        elif not (failed and at and _states_why(text)):
            led_by_verb += filter(_starts_with_verb, _clauses(sentence))
    reasoned: list[str] = []
    for sentence in _SENTENCE.split(episode.reasoning[:_LONGEST]):
        mark = _DONE.match(sentence)
        reasoned += _clauses(sentence[mark.end() if mark else 0 :])
    return marked, reasoned, led_by_verb


def _clauses(words: str) -> list[str]:
    listed = _LIST.split(_BECAUSE.sub('', words))
    clauses = (' '.join(clause.split()).strip(' ,.()') for clause in listed)
    return [c for c in clauses if c and not _DESCRIBES.search(c) and not code_in(c)]


def _starts_with_verb(clause: str) -> bool:
    first = clause.split()[0].casefold()
    return first.endswith('ed') or lexicon.class_of(first) in (Class.VERB, Class.PARTICIPLE)
