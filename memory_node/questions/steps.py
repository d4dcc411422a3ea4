"""Answers about what went on inside goals: errors of planning and control, and recoveries."""

import re
from dataclasses import replace

from memory_node.episode import NAVIGATION, Episode
from memory_node.questions.inquiry import MANY, Inquiry, doubted, nothing
from memory_node.questions.reading import Reading
from memory_node.results import Answer
from memory_node.steps import MAX_STEPS, RECOVERY, Step, steps_of
from memory_node.text import terms, wording
from memory_node.text.lexicon import Class

_ERROR = 'error'
# The names of the recoveries and of Nav2's parts, as people say them. The first that fits counts.
_NAMES = {
    name: re.compile(rf'\b(?:{pattern})\b', re.I)
    for name, pattern in {
        'spin': r'sp[iu]n(?:s|ning)?(?: a?round)?',
        'rotate': r'rotat(?:e[ds]?|ing|ions?)',
        'back up': r'back(?:s|ed|ing)?[ -]?ups?|revers(?:e[ds]?|ing)',
        'clear costmap': r'costmaps?',
        'wait': r'wait(?:s|ed|ing)?(?=.*recover)|wait (?:behaviou?rs?|actions?)',
        'planner': r'(?:path )?plann?(?:er|ing)(?: an?y? (?:path|route))?|no (?:valid )?path'
        r'|(?:find|plan|compute)(?:ing)?(?: an?y?)? (?:path|route|way)',
        'controller': r'controller|follow(?:ing)? path|path follow\w*|(?:mak\w+ )?progress',
        RECOVERY: r'recover(?:y|ies)(?: behaviou?rs?| actions?)?',
        _ERROR: r'errors?(?: (?:messages?|logs?))?',
    }.items()
}
_OF_A_STEP = {
    token.term
    for token in terms.tokens(
        'recovery error trouble failed during clear take get '
        'say try anywhere itself warning message log '
        'not work succeed stuck problem issue run perform execute trigger '
        'behaviour behavior manoeuvre maneuver server around'
    )
}
_HELD_UP = re.compile(
    r'\b(?:unstuck|free[ds]?|(?:going|moving) again|(?:sort '
    r'|get )?(?:your|it)self (?:out|unstuck|free)'
    r'|so (?:long|slow)|slowed|h[eo]ld \w+ up|delay\w*)\b'
)
_FAILING = 'fail failure abort wrong'
_Found = tuple[Step, Episode]


def answer(inquiry: Inquiry, reading: Reading) -> Answer | None:
    """Answer a question that names a step that some goal has had. Return None for any other."""
    said = ' '.join(token.word for token in reading.tokens)
    name, mention = next(((n, m) for n, p in _NAMES.items() if (m := p.search(said))), ('', None))
    if (
        not mention
        and (reading.interrogative in ('why', 'how', 'what') or reading.opener == 'did')
        and reading.form != 'duration'
    ):
        mention = _HELD_UP.search(said)
    if not mention or (name == _ERROR and reading.says('code')):
        return None
    since, until = reading.when.since, reading.when.until
    goals = inquiry.recall(
        labels=[NAVIGATION], since=since, until=until, order='latest', reinforce=False, k=MANY
    )
    steps = [(step, hit.episode) for hit in goals.hits for step in steps_of(hit.episode)[::-1]]
    if name:
        found = [one for one in steps if _is_named(one[0], name)]
    else:  # How it got free, or why it was late: a goal that got there in spite of troubles
        arrived = (one for one in steps if one[1].outcome == 'succeeded')
        found = [one for one in arrived if reading.place in ('', one[1].subject)]
    if name:  # A goal that overlaps a span may have had the step outside it.
        had, found = found, [one for one in found if _is_within(one[0], since, until)]
        if had and not found:
            return inquiry.listing(
                [], f'{nothing(reading)}None is recorded then.', goals.understood
            )
    if not found or (reading.action and terms.name_key(reading.action) == terms.name_key(name)):
        return None
    if name:
        told = _tell(inquiry, reading, name, found, goals.understood)
    else:
        told = _account(inquiry, found[0][1], goals.understood)
    own = {token.term for token in terms.tokens(mention[0])} | _OF_A_STEP
    own |= {token.term for step, _ in found for token in terms.tokens(step.words)}
    sought = (reading.tokens[at] for at in sorted(reading.sought))
    left = [one.word for one in sought if one.kind is not Class.FUNCTION and one.term not in own]
    if left:
        return None if name == _ERROR else doubted(told, f'"{" ".join(left)}" was not checked.')
    reading.heeded.update(own)
    reading.says('' if name else 'why')
    is_cut = goals.count > MANY or any(len(steps_of(goal)) >= MAX_STEPS for _, goal in found)
    return doubted(told, 'Not every step is kept.') if is_cut and reading.form == 'count' else told


def _is_within(step: Step, since: float | None, until: float | None) -> bool:
    return (since is None or step.until >= since) and (until is None or step.since <= until)


def _is_named(step: Step, name: str) -> bool:
    if step.part == RECOVERY:
        return name in (RECOVERY, step.words)
    return name in (_ERROR, step.part)


def _tell(
    inquiry: Inquiry, reading: Reading, name: str, found: list[_Found], understood: str
) -> Answer:
    order, form = reading.order or 'latest', reading.form
    if reading.place:  # On the way there, or there
        there = [one for one in found if inquiry.within(reading, [_as_episode(*one)])]
        bound = [one for one in found if one[1].subject == reading.place and not reading.is_outside]
        found = (there or bound) if reading.says('in at near') else (bound or there)
    shown = [_as_episode(*one) for one in found]
    if name == _ERROR:
        events = inquiry.recall(_ERROR, **inquiry.bounds(reading), kinds=['event'], order='latest')
        shown += [hit.episode for hit in events.hits if hit.matches]
    shown.sort(key=lambda one: one.stamp, reverse=order != 'earliest')
    shown = shown[reading.nth() :]
    if not shown:
        return inquiry.listing([], f'{nothing(reading)}No such step is recorded.', understood)
    is_recovery = bool(found) and found[0][0].part == RECOVERY
    is_of_handling = (
        reading.kind == 'lesson' or reading.says('try') or ' do when ' in reading.question
    )
    if found and (reading.interrogative == 'why' if is_recovery else is_of_handling):
        return _account(inquiry, found[0][1], understood)
    if is_recovery and reading.says(_FAILING):
        failed = [one for one in shown if one.outcome == 'failed']
        if not failed:
            summary = f'{nothing(reading)}It ran {wording.times(len(shown))}, and never failed.'
            is_known = all(one.outcome for one in shown)
            none = inquiry.listing([], summary, understood)
            return none if is_known else doubted(none, 'How it ended is not always known.')
        shown = failed
    form = 'whether' if reading.is_yes_or_no else form
    if form == 'duration':
        took = f'It took {wording.span(shown[0].last_seen - shown[0].stamp)}'
        lasted = inquiry.listing(shown, f'{took}: {inquiry.describe(shown[0])}.', understood)
        is_timed = is_recovery and shown[0].outcome
        return lasted if is_timed else doubted(lasted, 'Memory does not know how long it lasted.')
    return inquiry.listing(shown, inquiry.tell(form, shown, len(shown), order), understood)


def _account(inquiry: Inquiry, goal: Episode, understood: str) -> Answer:
    """Say what went wrong in a goal and what was run, without a claim that any of it helped."""
    steps = steps_of(goal)
    troubles = dict.fromkeys(one.words for one in steps if one.part != RECOVERY)
    ran = dict.fromkeys(one.words for one in steps if one.part == RECOVERY)
    parts = (
        f'the trouble was "{", ".join(troubles)}"' if troubles else '',
        f'the recoveries that ran were {", ".join(ran)}' if ran else 'no recovery ran',
        f'then it {goal.outcome or "went on"}, {wording.ago(goal.last_seen, inquiry.now)}',
    )
    summary = f'During {wording.action(goal)}, {"; ".join(filter(None, parts))}.'
    return inquiry.listing([goal], summary, understood)


def _as_episode(step: Step, goal: Episode) -> Episode:
    """Return a step as a hit. It has the id of its goal, and its own time and place."""
    what = f'{step.part} error: {step.words}'
    if step.part == RECOVERY:
        what = f'recovery: {step.words} {step.outcome or "ran"}'
    return replace(
        goal,
        text=f'{what}, during {wording.action(goal)}',
        subject=step.words,
        outcome=step.outcome,
        stamp=step.since,
        last_seen=step.until,
        pose=step.pose,
        target=None,
        labels=(step.part,),
        attributes={},
    )
