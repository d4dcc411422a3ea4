"""Answers about the robot's shift: its distance, length, impacts and doings."""

from dataclasses import replace

from memory_node.questions.incidents import also, noted
from memory_node.questions.inquiry import Inquiry, doubted, nothing, unsure
from memory_node.questions.reading import Reading
from memory_node.questions.sightings import happenings
from memory_node.questions.visits import visit
from memory_node.results import Answer, Story
from memory_node.text import wording

_BREAK = 1800.0  # Seconds without recording, which may part two shifts
_MOSTLY_HEARD = 0.8  # Of the time: enough of an IMU to say that nothing was hit


def distance(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say how far the robot has gone."""
    story, understood = inquiry.story(reading)
    if story.distance is None:
        return unsure('Memory has no track of that time.', understood)
    metres = f'{story.distance:.{int(story.distance < 20)}f} m'
    summary = f'{reply(reading, story.distance)}{metres}, in {wording.span(story.duration)}.'
    answer = figure(story, summary, understood, reading)
    return doubted(answer, 'That is of all the time.') if reading.order == 'earliest' else answer


def shift(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say for how long the robot has been running, or when that began or ended."""
    if reading.place:
        return visit(inquiry, reading)
    story, understood = inquiry.story(reading)
    if not story.duration or story.since is None:
        return unsure('Memory does not know for how long the robot was running.', understood)
    summary = f'For {wording.span(story.duration)}, from {inquiry.moment(story.since)}.'
    if reading.form == 'when' and story.until is not None:
        is_of_start = reading.order == 'earliest' and not reading.says('end finish')
        stamp, edge = (story.since, 'begins') if is_of_start else (story.until, 'ends')
        summary = (
            f'At {inquiry.moment(stamp)}, the record {edge}. '
            f'It covers {wording.span(story.duration)}.'
        )
        if reading.says('does will') and reading.says('shift'):
            return unsure('Memory knows no schedule.', understood)
        if not story.complete or story.until - story.since > story.duration + _BREAK:
            answer = figure(story, summary, understood, reading)
            return doubted(answer, 'The record is of more than one shift, or of part of one.')
    return figure(story, summary, understood, reading)


def impact(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say whether the robot has hit anything."""
    (story, understood), order = inquiry.story(reading), reading.order or 'latest'
    found = inquiry.within(reading, story.impacts[:: 1 if order == 'earliest' else -1])
    if story.impact_count > sum(one.seen_count for one in story.impacts):
        inquiry.unread.add('older')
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
    if reading.form == 'status' and not reading.place:
        now, understood = inquiry.situation(when.at)
        if not (now.pose_stamp or now.last_action):
            return unsure(now.summary, understood)
        return Answer('found', [], 1, now.summary, understood=understood)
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
    notes = noted(inquiry, reading, story.incidents)
    told = (*story.incidents[::-1], *notes, *(hit.episode for hit in recent.hits))
    first, summary = {one.id: one for one in told}, story.summary + also(inquiry, notes)
    answer = inquiry.listing([*first.values()], summary, understood, complete=story.complete)
    return replace(answer, verdict='found', count=recent.count)


def reply(reading: Reading, amount: float) -> str:
    """Return a yes or a no if the question holds a figure against a threshold."""
    if reading.threshold is None:
        return ''
    is_above, limit, _ = reading.threshold
    return 'Yes: ' if (amount > limit if is_above else amount < limit) else 'No: '


def figure(story: Story, summary: str, understood: str, reading: Reading) -> Answer:
    """Return a figure of the whole story, which says nothing of one place."""
    answer = Answer('found', [], 1, summary, story.complete, understood=understood)
    is_local = reading.place or reading.where.near or reading.where.landmark or reading.excluded
    return doubted(answer, 'That is known only for everywhere together.') if is_local else answer
