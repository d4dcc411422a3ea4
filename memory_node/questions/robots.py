"""Questions to a fleet: the robots that one names, and the answers that need it to name one."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from memory_node.derived.evictions import Evictions
from memory_node.derived.logbook import BATTERY
from memory_node.query import EVERYTHING
from memory_node.questions.inquiry import doubted, unsure
from memory_node.reader import Snapshot
from memory_node.results import CAPPED, Answer
from memory_node.text import lexicon, wording
from memory_node.text.terms import name_key

Narrowing = Callable[[tuple[str, ...] | None], AbstractContextManager[Snapshot]]
_PIECE = re.compile(r'\d+|[^\W\d_]+')
_OF_ONE_ROBOT = ('situation(', 'story(', 'track(')  # As `understood` starts
_LONGEST_NAME = 8  # Pieces
# After one of these, a name is a plain word ('did you spot it') or what was met ('saw r2').
_NOT_THE_DOER = lexicon.words(
    'i we you a an any this that your my see saw seen sees meet met hit into near beside behind '
    'pass passed notice noticed spotted'
)
_BY = re.compile(r'\b(?:by|on|of|for|from|according to) (?:(?:the )?robot )?$', re.I)
_CALLED = re.compile(r'\b(?:the )?(?:robot )?/?$', re.I)
_JOINS = re.compile(r' ?(?:,|,? ?\b(?:and|or)\b) ?(?:robot )?', re.I)
_THE_ROBOT = re.compile(r'\b(?:the|this|that|my|our) (?:robot|drone)\b', re.I)
_ANY_ROBOT = re.compile(
    r'\b(?:any (?:of (?:the|our) )?(?:robot|drone)s?'
    r'|(?:all )?(?:the|our) (?:robots|drones|fleet))\b',
    re.I,
)
_WHICH_ROBOT = re.compile(r'^\W*(?:which|what) (?:robot|drone)s? (?:ha(?:s|ve) )?', re.I)
_LASTING = re.compile(r'^\W*(?:is|are)\b|\b(?:how long|still|anymore)\b', re.I)
_SUBJECT = re.compile(r"""\bsubject=(['"])(.*?)\1""")
_COUNTING = re.compile(r'\bhow (?:many|often)\b|\b(?:count|number of)\b', re.I)


class _Mention(NamedTuple):
    robot: str
    start: int
    end: int


def answer(question: str, narrowed: Narrowing, ask: Callable[[str], Answer]) -> Answer:
    """Put a question to the robots that it names, or else to all. `ask` knows of no robots."""
    with narrowed(None) as snapshot:
        mentions = _mentions(question, snapshot.robots)
    gaps = (question[a.end : b.start] for a, b in pairwise(mentions))
    if not all(map(_JOINS.fullmatch, gaps)):
        return unsure('The question names several robots; ask about each by itself.')
    named = tuple(sorted({one.robot for one in mentions}))
    text = _without(question, mentions) if named else question
    text = _ANY_ROBOT.sub('you', _WHICH_ROBOT.sub('when did you ', text, 1))
    with narrowed(named) as snapshot:
        found = _allowed_for_losses(snapshot, question, ask(text))
        if len(snapshot.robots) > 1:
            if found.lesson and found.hits:  # What else went wrong then is its own robot's.
                with narrowed((found.hits[0].robot,) if found.hits[0].robot else None):
                    found = ask(text)
            is_vague = not named and bool(_THE_ROBOT.search(question))
            found = _of_several(snapshot, question, found, is_vague=is_vague)
    of_whom = f' of {", ".join(named)}' if named and found.understood else ''
    return replace(found, understood=found.understood + of_whom)


def _mentions(question: str, robots: tuple[str, ...]) -> list[_Mention]:
    """Find names however they are spaced: 'AMR 7' is amr_07."""
    names: dict[tuple[str, ...], list[str]] = {}
    for robot in robots:
        names.setdefault(tuple(map(_plain, _PIECE.findall(robot))), []).append(robot)
    pieces = list(_PIECE.finditer(question))
    said = [_plain(one[0]) for one in pieces]
    found: list[_Mention] = []
    at = 0
    while at < len(said):
        ends = range(min(len(said), at + _LONGEST_NAME), at, -1)
        end = next((end for end in ends if tuple(said[at:end]) in names), at)
        before = said[at - 1] if at else ''
        is_a_number = said[at].isdecimal() and before != 'robot'  # 'Dock 2' is not the robot 2.
        if end > at and before not in _NOT_THE_DOER and not is_a_number:
            start, stop = pieces[at].start(), pieces[end - 1].end()
            alike, is_whole = names[tuple(said[at:end])], not question[stop : stop + 1].isalnum()
            is_whole = is_whole and not question[max(start - 1, 0) : start].isalnum()
            exact = [one for one in alike if one == question[start:stop]]
            found += [_Mention(one, start, stop) for one in (exact or alike)[:is_whole]]
        at = max(end, at + 1)
    return found


def _plain(piece: str) -> str:
    return piece.lstrip('0') or '0' if piece.isdecimal() else piece.casefold()


def _without(question: str, mentions: list[_Mention]) -> str:
    """Ask it as that robot would be asked."""
    before, after = question[: mentions[0].start], question[mentions[-1].end :]
    if after[:2] in ("'s", '\u2019s'):
        return f'{_CALLED.sub("", before)}your{after[2:]}'
    if not before.strip() and after[:1] in (',', ':'):
        return after[1:].strip()
    if _BY.search(before):
        return _BY.sub('', before).rstrip() + after
    return f'{_CALLED.sub("", before)}the robot{after}'


def _allowed_for_losses(snapshot: Snapshot, question: str, found: Answer) -> Answer:
    """Doubt a count that stopped early, and a rate that lacks the actions that were never sent."""
    if stopped := next((one for one in found.skipped if one.startswith(CAPPED)), ''):
        if _COUNTING.search(question):
            return doubted(found, f'There are more than {found.count}.')
        return replace(found, summary=f'{found.summary} ({wording.capitalised(stopped)}.)')
    is_rate = found.understood.startswith('outcomes(') and found.verdict != 'uncertain'
    if is_rate and snapshot.view(Evictions).latest('action') is not None:
        return doubted(replace(found, complete=False), 'Some actions were evicted unsent.')
    return found


def _of_several(snapshot: Snapshot, question: str, found: Answer, *, is_vague: bool) -> Answer:
    """Say whose the answer is, or that the question must."""
    which = wording.which_robot(snapshot.robots)
    if found.understood.startswith(_OF_ONE_ROBOT) and found.verdict == 'uncertain':
        return replace(found, summary=f'{which} {found.summary}' if found.hits else which)
    matched = [hit for hit in found.hits if hit.matches]
    robots = list(dict.fromkeys(hit.robot for hit in matched if hit.robot))
    if robots and found.verdict != 'uncertain':
        shown = robots if _WHICH_ROBOT.match(question) else robots[:1]
        whose = f'Recorded by {wording.listed(shown[:8], len(shown))}'
        is_partial = len(shown) > 1 and found.count > len(matched)
        found = replace(found, summary=f'{found.summary} {whose}{", at least" * is_partial}.')
    # One robot's trouble is not ended by another's recovery.
    is_mixed = len(robots) > 1 and all(hit.episode.kind == 'event' for hit in matched[:2])
    is_mixed = is_mixed and bool(_LASTING.search(question))
    is_of_any = _WHICH_ROBOT.match(question) or _ANY_ROBOT.search(question)
    subject = _SUBJECT.search(found.understood)
    is_own = bool(subject and _is_each_robots(snapshot, subject[2]))
    is_own = is_own and not (is_of_any and 'kinds=' in found.understood)
    is_open = is_vague or is_mixed or is_own
    return doubted(found, which) if is_open and found.verdict != 'uncertain' else found


def _is_each_robots(snapshot: Snapshot, subject: str) -> bool:
    reports = EVERYTHING.where(subjects=(name_key(subject),), has=('state',))
    return subject == BATTERY or len(snapshot.count_by('owner', reports)) > 1
