"""Answers about the battery: its charge now and then, what was used, and when it ran low."""

from dataclasses import replace

from memory_node.derived.logbook import Logbook
from memory_node.derived.travel import Travel
from memory_node.questions import visits
from memory_node.questions.inquiry import Inquiry, doubted, unsure
from memory_node.questions.itself import figure, reply
from memory_node.questions.reading import Reading
from memory_node.results import Answer, Story
from memory_node.text import wording

_FULL = 0.95
_USING = (
    'use usage drain drop consume consumption lose spend fall down cost burn eat take discharge'
)


def battery(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say what the battery's charge is or was, and whether it ran low."""
    if reading.place and reading.says('was were') and reading.form == 'what':
        stay = visits.during_its_stay(inquiry, reading).when
        reading.says('when')
        reading = replace(reading, place='', when=replace(stay, at=stay.until), form='level')
    is_of_a_trend = reading.says('up rise rising increase recover') and reading.opener == 'is'
    if not is_of_a_trend and (told := _by_events(inquiry, reading) or _over_time(inquiry, reading)):
        return told
    now, understood = inquiry.situation(reading.when.at)
    if now.battery is None or now.battery_stamp is None:
        return unsure('Memory has no reading of the battery for that time.', understood)
    charging = {True: ', and charging', False: ', and not charging', None: ''}[now.charging]
    summary = f'{now.battery:.0%}{charging}, {wording.ago(now.battery_stamp, inquiry.now)}.'
    answer = Answer('found', [], 1, summary, understood=understood)
    is_of_more = reading.says('when long where highest maximum') or reading.place
    if is_of_more and not (reading.is_yes_or_no or reading.form == 'level'):
        return doubted(answer, 'Memory has only the level.')
    if said := reply(reading, 100 * now.battery):
        return replace(answer, summary=said + summary)
    if reading.is_yes_or_no and _is_of_charging(reading) and now.charging is not None:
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


def _is_of_charging(reading: Reading) -> bool:
    return any(token.word in ('charging', 'recharging', 'plugged') for token in reading.tokens)


def _by_events(inquiry: Inquiry, reading: Reading) -> Answer | None:
    """Tell when it ran low, or began to charge."""
    is_of_a_start = reading.form == 'when' and _is_of_charging(reading)
    is_of_low = reading.says('low flat warning critical dead die') and not reading.says('lowest')
    is_of_low &= not (reading.threshold or reading.says('is are now') or _asks_how_low(reading))
    is_of_low &= reading.opener not in ('do', 'does')
    if not (is_of_a_start or is_of_low):
        return None
    since, until = reading.when.since, reading.when.until
    events = inquiry.recall(
        subject='battery', kinds=['event'], since=since, until=until, order='latest'
    )
    found = [
        one
        for one in (hit.episode for hit in events.hits)
        if ('battery_charging' in one.labels if is_of_a_start else one.valence < 0)
    ]
    if found:
        form = 'whether' if reading.is_yes_or_no else 'where' if reading.says('where') else 'when'
        return inquiry.listing(found, inquiry.tell(form, found, len(found)), events.understood)
    story, understood = inquiry.story(reading)
    if story.battery_lowest is None or not reading.is_yes_or_no:
        return None
    summary = f'No: its lowest was {story.battery_lowest:.0%}.'
    return Answer('none', [], 0, summary, understood=understood)


def _over_time(inquiry: Inquiry, reading: Reading) -> Answer | None:
    story, understood = inquiry.story(reading)
    start, end, lowest = story.battery_start, story.battery_end, story.battery_lowest
    if start is None or end is None or lowest is None:
        return None
    limit = reading.threshold
    is_of_past = reading.says('was were did has have ever') and reading.when.at is None
    if limit and limit.is_above and is_of_past:
        summary = f'Memory has the lowest level, and not the highest: {lowest:.0%}.'
        return unsure(summary, understood)
    if limit and reading.form == 'when':
        if not (start >= limit.limit / 100 > lowest):
            return unsure(f'It began at {start:.0%}, and its lowest was {lowest:.0%}.', understood)
        stamp = _first_below(inquiry, story, limit.limit / 100)
        summary = f'At {inquiry.moment(stamp)}, it first read under {limit.limit:g}%.'
    elif reading.says('lowest minimum') or (limit and is_of_past) or _asks_how_low(reading):
        summary = f'{reply(reading, 100 * lowest)}{lowest:.0%} at its lowest.'
    elif reading.says(_USING) and not limit and reading.form != 'when':
        summary = f'{start - lowest:.0%} of a charge: from {start:.0%} down to {lowest:.0%}'
        summary += f', and then {end:.0%}.'
    elif reading.is_yes_or_no or reading.form == 'when':
        return None
    elif reading.order == 'earliest' or reading.says('start begin beginning set outset'):
        summary = f'{start:.0%} at the start, and {end:.0%} at the end.'
    else:
        return None
    return figure(story, summary, understood, reading)


def _asks_how_low(reading: Reading) -> bool:
    return reading.says('how') and reading.says('low') and reading.says('did was')


def _first_below(inquiry: Inquiry, story: Story, charge: float) -> float:
    assert story.since is not None and story.until is not None
    early, late = story.since, story.until
    with inquiry.reader.snapshot() as snapshot:
        runs, logbook = (
            snapshot.view(Travel).history(inquiry.namespaces).runs,
            snapshot.view(Logbook),
        )
        while late - early > 0.5:
            middle = (early + late) / 2
            is_below = logbook.lowest_charge(runs, story.since, middle) < charge
            early, late = (early, middle) if is_below else (middle, late)
    return late
