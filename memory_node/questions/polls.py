"""Questions about the robots themselves: which, how many, whether all, and which the most.

Each robot's own episodes are asked the same plain question, and the answers are put together.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

from memory_node.questions.inquiry import doubted
from memory_node.results import Answer
from memory_node.text import wording

MAX_POLLED = 100
_SHOWN = 10
_ROBOTS = r'(?:of (?:the|our) )?(?:robot|drone)s?'
_WHICH = re.compile(
    rf'\W*(?:(?:which|what) {_ROBOTS}|(how many) {_ROBOTS}'
    r'|who(?= (?:has |last |first |never )*'
    r'(?:saw|seen|fail(?:ed|s)|docked|got stuck|the most fail\w+)\b)) (.+)',
    re.I,
)
_ASKING = re.compile(
    r'^\W*(?:please )?(?:(?:can|could) you )?(?:please )?(?:tell me|show me|say|list)'
    r' (?=which|what|who|how many)',
    re.I,
)
_LISTING = re.compile(
    rf'^.*?\b(?:list|name|show|find|any)(?: me)? (?:all )?(?:the )?{_ROBOTS} (?:that|which|who) ',
    re.I,
)
_EVERY = rf'(?:(?:all|both) (?:the |our )?{_ROBOTS}|(?:every|each) {_ROBOTS})'
_AUXILIARY = 'is|are|was|were|do|does|did|has|have|had'
_WHETHER = re.compile(rf'\W*({_AUXILIARY}) (?:({_EVERY})|any {_ROBOTS}) (.+)', re.I)
_PER_ROBOT = re.compile(
    r' (?:per|by|for each) (?:robot|drone)\b|\b(each|every) (?:robot|drone)\b', re.I
)
_COUNTING = re.compile(r'\W*how (?:many|often)\b', re.I)
_VERB = re.compile(rf"(?:({_AUXILIARY})(n['\u2019]t)? )?(?:(not|never) )?(.*)", re.I)
_PARTICIPLE = re.compile(r'(?:\w+ed|seen|been|had|got|gotten|found|hit|ever|never|not)\b', re.I)
_MOST = re.compile(
    r' (?:the )?(most|least|fewest)\b(?! recent)(?: often| frequently| times)?', re.I
)
_IN_TURN = re.compile(
    r'^(?:last|first)\b|\b(?:last|first|most recently|latest)\W*$|^the (?:last|first) to\b', re.I
)
_COMPARING = re.compile(
    r'\b(?:best|worst|better|worse|more|less|fewer|than|twice|once|\w+ times'
    r'|(?:low|high|long|short|fast|slow|quick|furth|farth|near|clos|old|new|full|busi|empti)e(?:st|r))\b',
    re.I,
)
_SINGULAR = {'are': 'is', 'were': 'was'}

Form = Literal['which', 'how many', 'all', 'any', 'most', 'least', 'each', 'in turn', 'compared']


class Poll(NamedTuple):
    """What to ask each robot. If it `is_negated`, those that answer no are sought."""

    form: Form
    question: str
    is_negated: bool = False


def read(question: str) -> Poll | None:
    """Return the poll that a question asks for, if it does."""
    question = _LISTING.sub('which robots ', _ASKING.sub('', question, 1), 1)
    question = question.replace(' at least once', '')
    if which := _WHICH.match(question):
        return _of_which(which[2], 'how many' if which[1] else 'which')
    if whether := _WHETHER.match(question):
        is_of_now = whether[1].lower() in ('is', 'are', 'do', 'does')
        if whether[2] or is_of_now:  # Of the past, the whole fleet's episodes tell if any did.
            return _of_which(f'{whether[1]} {whether[3]}', 'all' if whether[2] else 'any')
    if _COUNTING.match(question) and (each := _PER_ROBOT.search(question)):
        text = _PER_ROBOT.sub('you' if each[1] else '', question, 1)
        return Poll('each', re.sub('how often', 'how many times', text, flags=re.I))
    return None


def _of_which(said: str, form: Form) -> Poll:
    """Make a question to one robot of what follows 'which robot'."""
    verb = _VERB.match(said)
    assert verb
    auxiliary, rest = (verb[1] or 'did').lower(), verb[4]
    is_negated = bool(verb[2] or verb[3])
    if auxiliary in ('has', 'have', 'had') and not _PARTICIPLE.match(rest):
        auxiliary, rest = 'did' if auxiliary == 'had' else 'do', f'have {rest}'
    if auxiliary in ('is', 'are', 'was', 'were'):
        lead = f'{_SINGULAR.get(auxiliary, auxiliary)} the robot'
    else:
        lead = {'has': 'have', 'does': 'do'}.get(auxiliary, auxiliary) + ' you'
    if _COMPARING.search(_MOST.sub('', f' {rest}')):
        return Poll('compared', '')
    if most := _MOST.search(f' {rest}'):
        if is_negated or form != 'which':
            return Poll('compared', '')
        before, after = f' {rest}'[: most.start()], f' {rest}'[most.end() :]
        form = 'most' if most[1].lower() == 'most' else 'least'
        is_of_things = most[0].endswith(most[1]) and re.match(
            r' (?!(?:at|in|on|near|to|since|this|last|today|yesterday|during)\b)(\w+)(.*)', after
        )
        lead = 'did you' if lead == 'do you' else lead
        if is_of_things:
            return Poll(form, f'how many {is_of_things[1]} {lead}{before}{is_of_things[2]}')
        return Poll(form, f'how many times {lead}{before}{after}')
    if form == 'which' and _IN_TURN.search(rest) and not is_negated:
        rest = re.sub(r'^the (last|first) to\b', r'\1', rest)
        return Poll('in turn', f'when did you {rest}')
    is_never = (verb[3] or '').lower() == 'never'
    return Poll(form, f'{lead} {"ever " * is_never}{rest}', is_negated)


def combined(poll: Poll, answers: Mapping[str, Answer]) -> Answer:
    """Make one answer of each robot's. Its `count` is of robots, or of what each has counted."""
    is_counted = poll.form in ('most', 'least', 'each')
    told = {robot: _count(one) if is_counted else _yes(poll, one) for robot, one in answers.items()}
    known = {robot: value for robot, value in told.items() if value is not None}
    unknown = [robot for robot in told if robot not in known]
    if is_counted:
        chosen, summary = _ranked(poll, known)
    else:
        chosen = [robot for robot, is_so in known.items() if is_so != poll.is_negated]
        chosen.sort(key=lambda robot: -_time(answers[robot]))
        summary = _of_some(poll, chosen, [one for one in known if one not in chosen], len(told))
    hits = [hit for robot in chosen for hit in answers[robot].hits[:1] if hit.matches][:_SHOWN]
    if hits and not (is_counted or poll.is_negated):
        summary += f' From {chosen[0]}: {answers[chosen[0]].summary.removeprefix("Yes: ")}'
    shown = answers[next(iter([*chosen, *answers]))]
    answer = Answer(
        'found' if chosen or (poll.form == 'all' and known) else 'none',
        hits,
        sum(known[robot] for robot in chosen) if is_counted else len(chosen),
        summary,
        all(one.complete for one in answers.values()),
        tuple(dict.fromkeys(why for one in answers.values() for why in one.skipped)),
        understood=shown.understood and f'{shown.understood} of each robot',
    )
    if not unknown:
        return answer
    why = f'It is not known of {_names(unknown)}.'
    if not known:
        return replace(answer, verdict='uncertain', summary=f'{why} {answers[unknown[0]].summary}')
    is_settled = {'which': chosen, 'any': chosen, 'all': len(chosen) < len(known)}.get(poll.form)
    if is_settled:
        return replace(answer, summary=f'{summary} {why}', complete=False)
    return doubted(answer, why)


def _yes(poll: Poll, answer: Answer) -> bool | None:
    """An answer that says neither yes nor no has not taken the question as it was meant."""
    if answer.verdict == 'uncertain':
        return None
    if answer.verdict == 'none' or re.match(r'No\b', answer.summary):
        return False
    is_over = poll.question.startswith(('is ', 'do ')) and any(
        h.superseded for h in answer.hits[:1]
    )
    return True if re.match(r'Yes\b', answer.summary) and not is_over else None


def _count(answer: Answer) -> int | None:
    if answer.verdict == 'none':
        return 0
    is_a_count = answer.verdict == 'found' and answer.summary.startswith(f'{answer.count} ')
    return answer.count if is_a_count else None


def _ranked(poll: Poll, counts: Mapping[str, int]) -> tuple[list[str], str]:
    ranked = sorted(counts, key=counts.__getitem__, reverse=poll.form != 'least')
    if not any(counts.values()):
        return [], 'No robot has any.'
    each = wording.listed([f'{robot} {counts[robot]}' for robot in ranked[:_SHOWN]], len(ranked))
    if poll.form == 'each':
        return [robot for robot in ranked if counts[robot]], f'By robot: {each}.'
    leaders = [robot for robot in ranked if counts[robot] == counts[ranked[0]]]
    which = 'most' if poll.form == 'most' else 'fewest'
    return leaders, f'The {which}: {_names(leaders)}. By robot: {each}.'


def _of_some(poll: Poll, chosen: list[str], others: list[str], polled: int) -> str:
    if poll.form == 'all' and others:
        return f'No: not {_names(others)}.'
    is_yes_or_no = poll.form in ('all', 'any')
    if not chosen:
        whom = 'No robot' if len(others) == polled else f'Not {_names(others)}'
        return f'{"No. " * is_yes_or_no}{whom}.'
    share = f'{len(chosen)} of {wording.counted(polled, "robot")}'
    return f'{"Yes: " * is_yes_or_no}{share}: {_names(chosen)}.'


def _time(answer: Answer) -> float:
    return answer.hits[0].episode.last_seen if answer.hits else 0.0


def _names(robots: list[str]) -> str:
    return wording.listed(robots[:_SHOWN], len(robots))
