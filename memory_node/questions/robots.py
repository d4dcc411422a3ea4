"""Questions to a fleet: the robots that one names, and the answers that need it to name one."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise

from memory_node.derived.evictions import Evictions
from memory_node.derived.logbook import BATTERY
from memory_node.query import EVERYTHING
from memory_node.questions import polls, robot_names
from memory_node.questions.inquiry import doubted, unsure
from memory_node.questions.robot_names import Mention
from memory_node.reader import Snapshot
from memory_node.results import CAPPED, Answer
from memory_node.text import wording
from memory_node.text.terms import name_key

Narrowing = Callable[[tuple[str, ...] | None], AbstractContextManager[Snapshot]]
Ask = Callable[[str], Answer]
_OF_ONE_ROBOT = ('situation(', 'story(', 'track(')  # As `understood` starts
_BY = re.compile(r'\b(?:by|on|of|for|from|according to) (?:(?:the )?robot )?$', re.I)
_CALLED = re.compile(r'\b(?:both |either )?(?:the )?(?:robots? )?/?$', re.I)
_JOINS = re.compile(r' ?(?:,|,? ?\b(?:and|or)\b) ?(?:robot )?', re.I)
_EXCEPT = re.compile(
    r',? (?:other than|apart from|aside from|except(?: for)?|besides|excluding|but(?: not)?)'
    r' (?:robots? )?$',
    re.I,
)
_COMPARED = re.compile(
    r'\b(?:than|only|just|not|like|unlike|without|versus|vs|as|neither|before|after|to)'
    r' (?:robots? )?$',
    re.I,
)
_THE_ROBOT = re.compile(r'\b(?:the|this|that|my|our) (?:robot|drone)\b', re.I)
_ANY_ROBOT = re.compile(
    r'\b(?:any (?:of (?:the|our) )?(?:robot|drone)s?'
    r'|(?:all )?(?:the|our) (?:robots|drones|fleet))\b',
    re.I,
)
_ANYONE = re.compile(r'\bany(?:one|body)\b', re.I)
# These pick robots in a way that no filter does, unless they are what was seen.
_SOME_ROBOTS = re.compile(
    r'(?<!see )(?<!saw )(?<!seen )(?<!meet )(?<!hit )(?<!any )'
    r'\b(?:(?:any )?other|another|each|every|all|per|no|same|which|what|most|many|both|two|one)'
    r' (?:of (?:the|our) )?(?:robot|drone)s?\b',
    re.I,
)
_YES_OR_NO = re.compile(r'\W*(?:is|are|was|were|do|does|did|has|have|had) $', re.I)
_LASTING = re.compile(r'^\W*(?:is|are)\b|\b(?:how long|still|anymore)\b', re.I)
_SUBJECT = re.compile(r"""\bsubject=(['"])(.*?)\1""")
_COUNTING = re.compile(r'\bhow (?:many|often)\b|\b(?:count|number of)\b', re.I)
_NOT_COMPARED = 'Memory compares robots only by most and fewest; ask about each by itself.'


def answer(question: str, narrowed: Narrowing, ask: Ask) -> Answer:
    """Put a question to the robots that it names, or else to all. `ask` knows of no robots."""
    with narrowed(None) as snapshot:
        fleet = snapshot.robots
    question = robot_names.with_plain_kind(question, fleet)
    mentions = robot_names.mentions(question, fleet)
    if not mentions:
        return _of_robots(question, (), narrowed, ask)
    if unknown := next((one for one in mentions if not one.robot), None):
        said, known = question[unknown.start : unknown.end], list(fleet[:6])
        return unsure(f'"{said}" is not one of the robots: {wording.listed(known, len(fleet))}.')
    gaps = [question[a.end : b.start] for a, b in pairwise(mentions)]
    before, after = question[: mentions[0].start], question[mentions[-1].end :]
    named = tuple(sorted({one.robot for one in mentions}))
    if not all(map(_JOINS.fullmatch, gaps)):
        return unsure('The question names several robots; ask about each by itself.')
    if left_out := _EXCEPT.search(before):
        if not (named := tuple(robot for robot in fleet if robot not in named)):
            return unsure('There is no other robot.')
        text = _ANYONE.sub('any robot', before[: left_out.start()]) + after.lstrip(',')
        text = re.sub(r'\bother (?=robot|drone)', '', text)
    elif _COMPARED.search(before):
        return unsure(_NOT_COMPARED)
    elif len(named) > 1 and not re.search(r'\bor\b', ''.join(gaps), re.I):
        lead = _CALLED.sub('', before)
        every = f'{lead}every robot{after.removeprefix(" both")}'
        text = every if _YES_OR_NO.match(lead) else _without(question, mentions)
    else:
        text = _without(question, mentions)
    found = _of_robots(text, named, narrowed, ask)
    if found.understood.endswith(' of each robot') or not found.understood:
        return found
    return replace(found, understood=f'{found.understood} of {", ".join(named)}')


def _of_robots(question: str, named: tuple[str, ...], narrowed: Narrowing, ask: Ask) -> Answer:
    """Answer a question that no longer has their names in it."""
    poll = polls.read(question)
    with narrowed(named) as snapshot:
        if poll and poll.form == 'compared':
            return unsure(_NOT_COMPARED)
        if poll and poll.form != 'in turn' and 0 < len(snapshot.robots) <= polls.MAX_POLLED:
            each = {one: _of_one(poll.question, one, narrowed, ask) for one in snapshot.robots}
            return polls.combined(poll, each)
        text = poll.question if poll else _ANY_ROBOT.sub('you', question)
        found = _allowed_for_losses(snapshot, text, ask(text))
        if len(snapshot.robots) < 2:
            return found
        if found.lesson and found.hits:  # What else went wrong then is its own robot's.
            with narrowed((found.hits[0].robot,) if found.hits[0].robot else None):
                found = ask(text)
        is_vague = not named and bool(_THE_ROBOT.search(question))
        is_of_any = bool(poll or _ANY_ROBOT.search(question))
        found = _of_several(snapshot, question, found, is_vague=is_vague, is_of_any=is_of_any)
    if poll and poll.form != 'in turn':
        return doubted(found, f'More than {polls.MAX_POLLED} robots are too many to ask each.')
    if (some := _SOME_ROBOTS.search(text)) and found.verdict != 'uncertain':
        return doubted(found, f'"{some[0]}" was not understood.')
    return found


def _of_one(question: str, robot: str, narrowed: Narrowing, ask: Ask) -> Answer:
    with narrowed((robot,)) as snapshot:
        return _allowed_for_losses(snapshot, question, ask(question))


def _without(question: str, mentions: list[Mention]) -> str:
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


def _of_several(
    snapshot: Snapshot, question: str, found: Answer, *, is_vague: bool, is_of_any: bool
) -> Answer:
    """Say whose the answer is, or that the question must."""
    which = wording.which_robot(snapshot.robots)
    if found.understood.startswith(_OF_ONE_ROBOT) and found.verdict == 'uncertain':
        return replace(found, summary=f'{which} {found.summary}' if found.hits else which)
    matched = [hit for hit in found.hits if hit.matches]
    robots = list(dict.fromkeys(hit.robot for hit in matched if hit.robot))
    if robots and found.verdict != 'uncertain':
        is_of_many = found.count > 1 and (len(robots) > 1 or found.count > len(matched))
        is_of_many = is_of_many and found.state is None
        whose = 'Of the robots together; the first hit is by' if is_of_many else 'Recorded by'
        found = replace(found, summary=f'{found.summary} {whose} {robots[0]}.')
    # One robot's trouble is not ended by another's recovery.
    is_mixed = len(robots) > 1 and all(hit.episode.kind == 'event' for hit in matched[:2])
    is_mixed = is_mixed and bool(_LASTING.search(question))
    subject = _SUBJECT.search(found.understood)
    is_own = bool(subject and _is_each_robots(snapshot, subject[2]))
    is_own = is_own and not (is_of_any and 'kinds=' in found.understood)
    is_open = is_vague or is_mixed or is_own
    return doubted(found, which) if is_open and found.verdict != 'uncertain' else found


def _is_each_robots(snapshot: Snapshot, subject: str) -> bool:
    reports = EVERYTHING.where(subjects=(name_key(subject),), has=('state',))
    return subject == BATTERY or len(snapshot.count_by('owner', reports)) > 1
