"""Answers about actions: how they ended, how often, what put them right, and the way to a place."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from memory_node.derived.destinations import NAVIGATION_LABELS
from memory_node.derived.lessons import Lessons
from memory_node.derived.tallies import outcomes_of
from memory_node.episode import Episode
from memory_node.geometry import Pose
from memory_node.query import EVERYTHING, Filters
from memory_node.questions import goals
from memory_node.questions.examples import ACTION
from memory_node.questions.goals import is_place
from memory_node.questions.incidents import incidents
from memory_node.questions.inquiry import MANY, Inquiry, doubted, nothing, unsure
from memory_node.questions.reading import ORDINALS, Reading
from memory_node.questions.sightings import sighting
from memory_node.questions.visits import visit
from memory_node.reader import resolve
from memory_node.results import Answer
from memory_node.text import lexicon, wording
from memory_node.text.terms import name_key

_OUTCOMES = {'failure': 'failed', 'success': 'succeeded'}
_CANCELED = lexicon.words('cancel cancels canceled cancelled cancellation cancellations preempted')
_FAILING = (
    'fail failure abort wrong error stop miss not never unable unsuccessful give trouble problem '
    'short struggle badly bail abandon difficulty'
)
_SUCCEEDING = (
    'succeed success successful successfully complete finish done work ok okay fine reach manage '
    'make made well right off'
)
_BEFORE_A_NOUN = lexicon.words('the that this your its last latest recent first previous longest')
_HAD_TROUBLE = re.compile(r'\bha(?:ve|d) (?:any |some |a )?(?:trouble|problem|difficult)', re.I)
_BEGINNING = 'start begin send issue give receive leave depart head'
_WAYS = 'way route path road get go reach pass drive through walk'
_AT_ONCE = 3.0  # Seconds
_DESCRIBED = {'failed': 'failed', 'unsuccessful': 'failed', 'successful': 'succeeded'}
_OWN = {*ORDINALS, *_CANCELED, *_DESCRIBED}


def with_subject(inquiry: Inquiry, reading: Reading) -> Reading:
    """Take the words that are sought for an action's name, if they are short for one."""
    if reading.action or not (said := reading.nouns):
        return reading
    with inquiry.reader.snapshot() as snapshot:
        lessons = snapshot.view(Lessons)
        meant = lessons.named_by(said)
        is_label = snapshot.has_label(name_key(said)) and snapshot.count(
            EVERYTHING.where(has=('outcome',), labels=(said,))
        )
        subject = lessons.own_name(min(meant)) if len(meant) == 1 else said
    return replace(reading, action=subject, sought={}) if meant or is_label else reading


def attempts(inquiry: Inquiry, reading: Reading) -> Answer:
    """Answer whether, when, where, how often or how long an action was tried, failed or worked."""
    answer = _ended_attempts(inquiry, reading)
    says_how = any(token.word in _OWN for token in reading.tokens)
    is_of_any = not says_how and (reading.kind not in _OUTCOMES or reading.form == 'whether')
    is_counted = is_of_any and reading.form == 'count'
    is_of_the_last = is_of_any and reading.order == 'latest' and _is_of_attempts(reading)
    has_none = not (answer.hits or answer.outcomes)
    if not (is_counted or is_of_the_last or has_none):
        return answer
    unended = goals.unended(inquiry, with_subject(inquiry, reading))
    ended = [hit.episode for hit in answer.hits]
    if unended and is_counted and ended:
        total = answer.count + len(unended)
        summary = f'{wording.counted(total, "time")}, {len(unended)} of them with no outcome'
        return replace(answer, count=total, summary=f'{summary}: {inquiry.describe(unended[0])}.')
    if unended and all(one.stamp < unended[0].stamp for one in ended):
        summary = f'The last attempt has no outcome: {inquiry.describe(unended[0])}.'
        return inquiry.listing(unended, summary, answer.understood)
    return answer


def _ended_attempts(inquiry: Inquiry, reading: Reading) -> Answer:
    words = [token.word for token in reading.tokens]
    ordinal = goals.ordinal_of(reading)
    outcome = 'canceled' if _CANCELED & {*words} else _OUTCOMES.get(reading.kind, '')
    if reading.form != 'whether':  # 'The failed docking'
        outcome = outcome or next((_DESCRIBED[word] for word in words if word in _DESCRIBED), '')
    own = {at: p for at, p in reading.sought.items() if words[at] not in _OWN}
    reading = with_subject(inquiry, replace(reading, sought=own))
    if outcome == 'failed' and reading.form == 'whether' and not reading.says(_FAILING):
        outcome = ''
    is_of_failing = reading.form == 'whether' and not reading.order
    if is_of_failing and (reading.says('fail abort miss') or _HAD_TROUBLE.search(reading.question)):
        outcome = outcome or 'failed'  # Whatever its kind, a yes must not mean the opposite.
    is_of_goals = any(word.removesuffix('s') in ('job', 'goal', 'trip', 'task') for word in words)
    if (
        (outcome, reading.form) == ('succeeded', 'count')
        and is_of_goals
        and not reading.says(_SUCCEEDING)
    ):
        outcome = ''
    reading.heeded.update(token.term for token in reading.tokens if token.word in _OWN)
    if reading.form == 'why' and outcome != 'canceled':
        answer = lesson(inquiry, reading)
        is_of_a_choice = reading.opener == 'why' and not reading.says(_FAILING)
        return doubted(answer, 'No reason for that is recorded.') if is_of_a_choice else answer
    is_of_chances = reading.where.here and reading.form == 'whether' and not reading.order
    if is_of_chances or (outcome == 'succeeded' and reading.says('often')):
        return rate(inquiry, reading)
    order = 'earliest' if ordinal is not None else reading.order or 'latest'
    tried, understood = goals.tried(inquiry, reading, order)
    if not tried and reading.sought and is_place(reading):  # 'Was it stuck at the charger?'
        return sighting(inquiry, replace(reading, action=''))
    if not tried and reading.sought and reading.action:
        return doubted(
            _ended_attempts(inquiry, replace(reading, sought={})),
            f'"{reading.text}" was not found in it.',
        )
    is_of_a_place = reading.place and not (reading.action or reading.sought or outcome)
    if not tried and is_of_a_place and reading.form == 'whether':  # Getting there is being there.
        return visit(inquiry, reading)
    if not tried:
        summary = f'No attempt at {reading.action or reading.text or "any action"} is remembered.'
        if not reading.action or (is_place(reading) and _may_be_missing(inquiry, reading)):
            return unsure(summary, understood)
        return inquiry.listing([], nothing(reading) + summary, understood)
    if reading.form == 'most':
        reading.says('most')
        return goals.commonest(inquiry, tried, understood)
    if reading.form == 'list' and not outcome and not (reading.order or ordinal):
        return goals.listed(inquiry, tried, understood)
    if reading.is_yes_or_no and reading.says('retry retried again another'):
        reading.says('after')
        answer = goals.listed(inquiry, tried, understood)
        return replace(answer, summary=f'{"Yes" if len(tried) > 1 else "No"}: {answer.summary}')
    if reading.is_yes_or_no and reading.says('all every each always both'):
        return _all_of(inquiry, tried, outcome or 'succeeded', understood)
    is_of_one = reading.form == 'whether' and bool(
        not outcome or reading.order or ordinal is not None
    )
    found = tried if is_of_one or not outcome else [one for one in tried if one.outcome == outcome]
    if reading.form in ('when', 'where', 'duration') and not (
        outcome or ordinal or _is_of_attempts(reading)
    ):
        found = [one for one in found if one.outcome == 'succeeded'] or found
    if reading.form == 'what' and not reading.action and reading.says('before'):
        ordinal = 1  # 'The one before the last'
    elif reading.form == 'count' and reading.action and tried[0].outcome == 'succeeded':
        reading.says('before until')  # 'How many tries before it worked?'
    found, outcomes = found[ordinal or 0 :], outcomes_of(Counter(one.outcome for one in tried))
    if not found:
        attempted = wording.counted(len(tried), 'attempt')
        summary = f'{nothing(reading)}Of {attempted}, {wording.ended(outcomes)}.'
        answer = inquiry.listing([], summary, understood, outcomes=outcomes)
        is_open = reading.place and outcome and _may_be_missing(inquiry, reading)
        return doubted(answer, 'The destination of some goals is unknown.') if is_open else answer
    if reading.form == 'duration' and reading.says(
        'average typical usual usually typically normally per'
    ):
        return _on_average(inquiry, found, understood)
    if reading.form == 'duration' and reading.says('total together combined') and len(found) > 1:
        total = wording.span(sum(one.last_seen - one.stamp for one in found))
        answer = inquiry.listing(
            found, f'For {total} in all, over {len(found)} attempts.', understood
        )
        is_timed = all(one.last_seen > one.stamp for one in found)
        return answer if is_timed else doubted(answer, 'Memory does not know when each began.')
    if reading.form == 'list' and outcome == 'succeeded':
        return goals.listed(inquiry, found, understood)
    if reading.says('longest slowest shortest fastest quickest longer slower faster quicker') or (
        reading.form == 'duration' and not reading.order and reading.says('most more least')
    ):
        return _by_length(inquiry, reading, found, understood)
    first, told = found[0], inquiry.describe(found[0])
    if is_of_one:
        reply = 'Yes: ' if first.outcome == (outcome or 'succeeded') else 'No: '
        which = 'the last' if order == 'latest' else 'that'
        summary = f'{reply * reading.is_yes_or_no}{which} attempt {first.outcome}, {told}.'
        summary = wording.capitalised(summary)
    elif reading.form != 'duration':
        summary = inquiry.tell(reading.form, found, len(found), order)
        if reading.form == 'when' and first.last_seen > first.stamp and reading.says(_BEGINNING):
            summary = f'It began at {inquiry.moment(first.stamp)}: {told}.'
    elif first.last_seen > first.stamp:
        summary = f'It took {wording.span(first.last_seen - first.stamp)}: {told}.'
    else:
        return doubted(
            inquiry.listing(found, f'{told}.', understood), 'Memory does not know when it began.'
        )
    return inquiry.listing(found, summary, understood, outcomes=outcomes)


def lesson(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell how an action last failed, and what worked then."""
    ordinal = goals.ordinal_of(reading)
    own = {n: p for n, p in reading.sought.items() if reading.tokens[n].word not in ORDINALS}
    reading = with_subject(inquiry, replace(reading, sought=own))
    subject = reading.action or reading.text
    bounds = inquiry.bounds(reading, in_place=not is_place(reading))
    understood = wording.call('lesson', subject or '*', **bounds)
    found = (
        None
        if reading.sought
        else inquiry.memory.lesson(subject or '*', **bounds, namespaces=inquiry.namespaces)
    )
    if reading.sought:  # The words may be those of the failure itself.
        failures = inquiry.recall(
            reading.text,
            **bounds,
            subject=reading.action or None,
            outcome='failed',
            order='latest',
            k=1,
            reinforce=False,
        )
        for failure in (hit.episode for hit in failures.hits):
            by_then: dict[str, Any] = bounds | {
                'until': failure.last_seen,
                'namespaces': inquiry.namespaces,
            }
            found = inquiry.memory.lesson(failure.subject or '*', **by_then)
    if found is None and reading.sought and reading.action:
        return doubted(
            lesson(inquiry, replace(reading, sought={})), f'"{reading.text}" was not checked.'
        )
    if found is None and is_place(reading):  # It is then where something else went wrong.
        return incidents(inquiry, replace(reading, form='list'))
    if found is None:
        answer = inquiry.listing(
            [], f'No failure of {subject or "any action"} is remembered.', understood
        )
        is_open = reading.sought or reading.place  # Much that goes wrong there is no action.
        return replace(answer, verdict='uncertain') if is_open else answer
    summary = found.summary
    if reading.says('code'):
        code = found.failure.attributes.get('error_code')
        if not code:
            return doubted(
                inquiry.listing([found.failure], summary, understood), 'It gave no code.'
            )
        summary = f'Error code {code}. {summary}'
    if reading.form == 'why' and found.failure.reasoning:
        summary += f' The reasoning then: "{found.failure.reasoning}".'
    is_unexplained = reading.form == 'why' and 'cause' not in found.failure.attributes
    troubles = _troubles(inquiry, found.failure) if is_unexplained else []
    if troubles:
        summary += f' At that time: {"; ".join(map(wording.what, troubles))}.'
    episodes = [found.failure, *found.tried, *filter(None, [found.fix]), *troubles]
    with inquiry.reader.snapshot() as snapshot:
        answer = replace(
            inquiry.listing(episodes, summary, understood, lesson=found),
            hits=snapshot.as_hits(episodes),
        )
    if ordinal or reading.order == 'earliest':  # A lesson is of the last failure.
        meant, _ = goals.singled_out(inquiry, reading)
        if all(one.id != meant.id for one in episodes):
            other = inquiry.listing([meant], f'{inquiry.describe(meant)}.', understood)
            is_told = meant.outcome == 'failed' and meant.attributes.get('cause')
            return other if is_told else doubted(other, 'No lesson of that attempt is at hand.')
    return answer


def rate(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell how often actions work."""
    reading = with_subject(inquiry, reading)
    if reading.sought:
        return unsure(
            f'Memory knows no action "{reading.text}".', wording.call('outcomes', reading.text)
        )
    subject, bounds = '' if is_place(reading) else reading.action, inquiry.bounds(reading)
    is_bounded = (
        bounds['since'] is not None
        or bounds['until'] is not None
        or bounds['near'] not in (None, reading.place)
        or reading.where.near
    )
    # The tallies count evicted actions too, but know neither dates nor positions.
    asked = bounds if is_bounded else {'place': reading.place}
    if not (subject or bounds['near']):  # The steps within a goal are not tries at it.
        outcomes = inquiry.story(reading)[0].goals
    else:
        outcomes = inquiry.memory.outcomes(subject, **asked, namespaces=inquiry.namespaces)
    with inquiry.reader.snapshot() as snapshot:
        filters = resolve(snapshot, Filters(**bounds, namespaces=inquiry.namespaces))
        latest = snapshot.read(
            snapshot.select(snapshot.view(Lessons).actions(subject, filters), 'newest', inquiry.k)
        )
    count = outcomes.succeeded + outcomes.failed + outcomes.canceled
    summary = f'Of {count} attempts, {wording.ended(outcomes)}.' if count else 'It was never tried.'
    answer = inquiry.listing(
        latest, summary, wording.call('outcomes', subject, **asked), outcomes=outcomes
    )
    answer = replace(answer, count=count, verdict='found' if count else 'none')
    return (
        doubted(answer, 'What it leaves out was not checked.')
        if reading.is_outside or reading.excluded
        else answer
    )


def route(inquiry: Inquiry, reading: Reading) -> Answer:
    """Give the way to a place, say whether it is blocked, and fill in the goal."""
    way = inquiry.memory.route(reading.place, namespaces=inquiry.namespaces)
    understood = wording.call('route', reading.place)
    with inquiry.reader.snapshot() as snapshot:
        named = snapshot.places.named(reading.place, inquiry.namespaces)
    centre = named.centre if named and isinstance(named.centre, Pose) else None
    if reading.form == 'whether' and not reading.says(_WAYS):
        return unsure(f'Memory knows of no state of {reading.place}.', understood)
    if (
        way is None
        and reading.form == 'whether'
        and is_place(reading)
        and reading.says('reach reachable get go')
    ):
        return attempts(inquiry, reading)
    if way is None:
        found = (
            [inquiry.memory.get(named.id)]
            if named and centre and (not inquiry.namespaces or named.ns in inquiry.namespaces)
            else []
        )
        where = f'{reading.place} is{wording.where(found[0])}; no' if found else 'No'
        answer = inquiry.listing(
            found, f'{where} way to {"it" if found else reading.place} is remembered.', understood
        )
        return (
            replace(answer, goal=centre)
            if found and reading.form == 'goal'
            else replace(answer, verdict='uncertain')
        )
    summary = way.summary
    if reading.form == 'whether':
        is_so = bool(way.blocked_by) == reading.says('block obstruct obstacle closed shut anything')
        summary = f'{"Yes" if is_so else "No"}: {wording.continued(summary)}'
        summary += ' Nothing on it is known to be blocked.' * (not way.blocked_by)
    return inquiry.listing([way.action], summary, understood, route=way, goal=way.poses[-1])


def _all_of(inquiry: Inquiry, tried: list[Episode], outcome: str, understood: str) -> Answer:
    others = [one for one in tried if one.outcome != outcome]
    outcomes = outcomes_of(Counter(one.outcome for one in tried))
    attempted = wording.counted(len(tried), 'attempt')
    summary = f'{"No" if others else "Yes"}: of {attempted}, {wording.ended(outcomes)}.'
    return inquiry.listing(others or tried, summary, understood, outcomes=outcomes)


def _troubles(inquiry: Inquiry, failure: Episode) -> list[Episode]:
    """Return what else went wrong at the time of a failure, which may say what it does not."""
    since, until = failure.stamp - _AT_ONCE, failure.last_seen + _AT_ONCE
    found = inquiry.recall(since=since, until=until, order='earliest', reinforce=False, k=MANY)
    bad = {hit.episode.subject: hit.episode for hit in found.hits if hit.episode.valence < 0}
    return [
        one for one in bad.values() if one.subject != failure.subject and one.outcome != 'canceled'
    ][:3]


def _on_average(inquiry: Inquiry, found: list[Episode], understood: str) -> Answer:
    lengths = [one.last_seen - one.stamp for one in found if one.last_seen > one.stamp]
    if not lengths:
        return unsure('Memory does not know when each began.', understood)
    attempted = wording.counted(len(lengths), 'attempt')
    summary = f'{wording.span(float(np.mean(lengths)))} on average, of {attempted}.'
    return inquiry.listing(found, summary, understood)


def _by_length(inquiry: Inquiry, reading: Reading, found: list[Episode], understood: str) -> Answer:
    is_longest = reading.says('longest slowest longer slower most more')
    # One that was cut short was not quick.
    whole = found if is_longest else [one for one in found if one.outcome == 'succeeded'] or found
    ranked = sorted(whole, key=lambda one: one.last_seen - one.stamp, reverse=is_longest)
    seconds, told = ranked[0].last_seen - ranked[0].stamp, inquiry.describe(ranked[0])
    answer = inquiry.listing(ranked, f'It took {wording.span(seconds)}: {told}.', understood)
    return answer if seconds else doubted(answer, 'Memory does not know when each began.')


def _may_be_missing(inquiry: Inquiry, reading: Reading) -> bool:
    """Tell whether some navigation did not arrive, and nothing said where it was going."""
    bounds = inquiry.bounds(reading, in_place=False)
    lost = Filters(**bounds, namespaces=inquiry.namespaces, outcomes=('failed', 'canceled'))
    with inquiry.reader.snapshot() as snapshot:
        lost = resolve(snapshot, lost).where(lacks=('target',))
        return any(snapshot.count(lost.where(labels=(one,))) for one in NAVIGATION_LABELS)


def _is_of_attempts(reading: Reading) -> bool:
    """Tell 'when was the last flight', which may have failed, from 'when did you dock'."""
    start = min(reading.named.get(ACTION, ()), default=0)
    is_a_noun = start and not is_place(reading) and reading.tokens[start - 1].word in _BEFORE_A_NOUN
    return reading.says('try attempt goal trip run job') or bool(is_a_noun)
