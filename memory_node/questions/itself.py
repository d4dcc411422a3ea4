"""Answers about the robot's shift: its distance, battery, impacts, doings and incidents."""

from dataclasses import replace

from memory_node.questions.inquiry import Inquiry, doubted, nothing, unsure
from memory_node.questions.reading import Reading
from memory_node.questions.sightings import happenings, sighting
from memory_node.questions.visits import visit
from memory_node.results import Answer, Story
from memory_node.text import terms, wording

_REPORTS = {terms.token(word).term for word in ('error', 'warning', 'alarm')}
_FULL = 0.95
_MOSTLY_HEARD = 0.8  # Of the time: enough of an IMU to say that nothing was hit


def distance(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say how far the robot has gone."""
    story, understood = inquiry.story(reading)
    if story.distance is None:
        return unsure('Memory has no track of that time.', understood)
    metres = f'{story.distance:.{int(story.distance < 20)}f} m'
    summary = f'{_reply(reading, story.distance)}{metres}, in {wording.span(story.duration)}.'
    return _figure(story, summary, understood, reading)


def shift(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say for how long the robot has been running."""
    if reading.place:
        return visit(inquiry, reading)
    story, understood = inquiry.story(reading)
    if not story.duration or story.since is None:
        return unsure('Memory does not know for how long the robot was running.', understood)
    summary = f'For {wording.span(story.duration)}, from {inquiry.moment(story.since)}.'
    return _figure(story, summary, understood, reading)


def battery(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say what the battery's charge is or was, and whether it ran low."""
    if over_time := _battery_over_time(inquiry, reading):
        return over_time
    now, understood = inquiry.situation(reading.when.at)
    if now.battery is None or now.battery_stamp is None:
        return unsure('Memory has no reading of the battery for that time.', understood)
    charging = {True: ', and charging', False: ', and not charging', None: ''}[now.charging]
    summary = f'{now.battery:.0%}{charging}, {wording.ago(now.battery_stamp, inquiry.now)}.'
    answer = Answer('found', [], 1, summary, understood=understood)
    if not reading.is_yes_or_no and (reading.says('when long where') or reading.place):
        return doubted(answer, 'Memory has only the level.')
    if reply := _reply(reading, 100 * now.battery):
        return replace(answer, summary=reply + summary)
    is_of_charging = any(token.word in ('charging', 'plugged') for token in reading.tokens)
    if reading.is_yes_or_no and is_of_charging and now.charging is not None:
        return replace(answer, summary=f'{"Yes" if now.charging else "No"}: {summary}')
    with inquiry.reader.snapshot() as snapshot:
        is_low = now.battery <= snapshot.config.battery_low
    for words, is_so in (
        ('low flat dying', is_low),
        ('ok okay fine good', not is_low),
        ('full', now.battery >= _FULL),
    ):
        if reading.is_yes_or_no and reading.says(words):
            return replace(answer, summary=f'{"Yes" if is_so else "No"}: {summary}')
    return answer


def impact(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say whether the robot has hit anything."""
    (story, understood), order = inquiry.story(reading), reading.order or 'latest'
    found = inquiry.within(reading, story.impacts[:: 1 if order == 'earliest' else -1])
    if found:
        summary = inquiry.tell(reading.form, found, len(found), order)
        return inquiry.listing(found, summary, understood)
    if not story.complete or story.heard.get('imu', 0.0) <= _MOSTLY_HEARD * story.duration:
        summary = 'No impact is recorded, but memory had no IMU to feel one for that time.'
        return unsure(summary, understood)
    return inquiry.listing([], f'{nothing(reading)}The IMU felt no impact.', understood)


def doing(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say what the robot is or was doing."""
    when = reading.when
    is_of_the_past = reading.says('did done have been') and not reading.order
    is_of_a_span = when.at is None and (when.since is not None or is_of_the_past)
    if reading.place or reading.where.here or is_of_a_span:
        return digest(inquiry, reading)
    now, understood = inquiry.situation(when.at)
    if now.doing:
        told = [wording.what(one) if one.id else one.subject for one in now.doing]
        began = wording.ago(now.doing[0].stamp, inquiry.now)
        summary = f'{wording.listed(told, len(told))}, from {began}.'
        stored = [one for one in now.doing if one.id]
        return replace(inquiry.listing(stored, summary, understood), verdict='found')
    if not now.last_action:
        return unsure('No goal was under way.', understood)
    summary = f'No goal was under way. The last was {inquiry.describe(now.last_action)}.'
    answer = inquiry.listing([now.last_action], summary, understood)
    return answer if now.recording or when.at is None else replace(answer, verdict='uncertain')


def digest(inquiry: Inquiry, reading: Reading) -> Answer:
    """Tell what happened: in a place as a list, and otherwise with the incidents first."""
    recent = happenings(inquiry, reading)
    is_local = inquiry.bounds(reading)['near'] is not None or reading.is_outside
    if is_local or reading.excluded or reading.order:
        return recent
    story, understood = inquiry.story(reading)
    if not (story.incidents or story.actions or story.distance):
        return recent
    first = {one.id: one for one in (*story.incidents[::-1], *(hit.episode for hit in recent.hits))}
    answer = inquiry.listing([*first.values()], story.summary, understood, complete=story.complete)
    return replace(answer, verdict='found', count=recent.count)


def incidents(inquiry: Inquiry, reading: Reading) -> Answer:
    """List failures and severe events."""
    for at, token in enumerate(reading.tokens):  # A log's errors are asked for by that name.
        if token.term in _REPORTS:
            form = 'whether' if reading.is_yes_or_no else reading.form.replace('what', 'when')
            named = sighting(
                inquiry, replace(reading, sought=reading.sought | {at: 1.0}, form=form)
            )
            if named.verdict == 'found':
                return named
    answer = _incidents(inquiry, reading)
    return doubted(answer, f'"{reading.text}" was not checked.') if reading.sought else answer


def _incidents(inquiry: Inquiry, reading: Reading) -> Answer:
    (story, understood), order = inquiry.story(reading), reading.order or 'latest'
    found = inquiry.within(reading, story.incidents[:: 1 if order == 'earliest' else -1])
    if not found and reading.place and not (reading.is_outside or reading.where.around):
        nearby = _incidents(inquiry, replace(reading, where=replace(reading.where, around=True)))
        if nearby.hits:
            return doubted(nearby, f'None was in {reading.place} itself, but some were close by.')
    if not found and (story.since is None or not story.complete):
        return unsure('No incident is recorded, but memory does not cover that time.', understood)
    if not found:
        return inquiry.listing([], f'{nothing(reading)}No incident is recorded.', understood)
    count = story.incident_count if len(found) == len(story.incidents) else len(found)
    summary = inquiry.tell(reading.form, found, count, order, noun='incident')
    answer = inquiry.listing(found, f'{"Yes: " * reading.is_yes_or_no}{summary}', understood)
    return replace(answer, count=count)


def _battery_over_time(inquiry: Inquiry, reading: Reading) -> Answer | None:
    story, understood = inquiry.story(reading)
    start, end, lowest = story.battery_start, story.battery_end, story.battery_lowest
    if reading.says('low flat warning critical dead die') and not reading.says('lowest'):
        since, until = reading.when.since, reading.when.until
        events = inquiry.recall(
            subject='battery', kinds=['event'], since=since, until=until, order='latest'
        )
        low = [hit.episode for hit in events.hits if hit.episode.valence < 0]
        if low and not reading.says('is now'):
            form = 'where' if reading.says('where') else 'when'
            summary = inquiry.tell('whether' if reading.is_yes_or_no else form, low, len(low))
            return inquiry.listing(low, summary, events.understood)
        if lowest is not None and not low and reading.is_yes_or_no:
            return Answer('none', [], 0, f'No: its lowest was {lowest:.0%}.', understood=understood)
    if start is None or end is None or lowest is None:
        return None
    is_of_past = reading.opener not in ('is', 'are') and reading.when.at is None
    if reading.says('lowest minimum') or (reading.threshold and is_of_past):
        summary = f'{_reply(reading, 100 * lowest)}{lowest:.0%} at its lowest.'
        if reading.threshold and reading.threshold.is_above:
            return unsure(
                f'Memory has the lowest level, and not the highest: {lowest:.0%}.', understood
            )
    elif reading.says('use drain drop consume lose spend fall down'):
        summary = f'{start - lowest:.0%} of a charge: from {start:.0%} down to {lowest:.0%}'
        summary += f', and then {end:.0%}.'
    elif reading.is_yes_or_no:
        return None
    elif reading.order == 'earliest' or reading.says('start begin beginning set'):
        summary = f'{start:.0%} at the start.'
    else:
        return None
    return _figure(story, summary, understood, reading)


def _reply(reading: Reading, figure: float) -> str:
    """Return a yes or a no if the question holds a figure against a threshold."""
    if reading.threshold is None:
        return ''
    is_above, limit, _ = reading.threshold
    return 'Yes: ' if (figure > limit if is_above else figure < limit) else 'No: '


def _figure(story: Story, summary: str, understood: str, reading: Reading) -> Answer:
    """Return a figure of the whole story, which says nothing of one place."""
    answer = Answer('found', [], 1, summary, story.complete, understood=understood)
    is_local = reading.place or reading.where.near or reading.where.landmark or reading.excluded
    return doubted(answer, 'That is known only for everywhere together.') if is_local else answer
