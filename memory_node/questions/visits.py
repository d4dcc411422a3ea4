"""Answers about where the robot is and has been."""

from dataclasses import replace

from memory_node.episode import Episode
from memory_node.geometry import Pose
from memory_node.questions.examples import PLACE
from memory_node.questions.inquiry import Inquiry, UnanswerableError, doubted, nothing, unsure
from memory_node.questions.reading import Reading
from memory_node.questions.when import When
from memory_node.results import Answer, Hit, Story
from memory_node.text import wording

_NO_PLACES = 'No place has a name, so memory cannot say where the robot has been.'
_GAPS = 'Part of its track is not known.'


def position(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say where the robot is, or was at a time."""
    if reading.place:
        return visit(inquiry, replace(reading, form='whether'))
    at = inquiry.story(reading)[0].since if reading.order == 'earliest' else reading.when.at
    if at is None and reading.when.since is not None:
        return visit(inquiry, replace(reading, form='list'))
    now, understood = inquiry.situation(at)
    if at is None and (here := inquiry.here) and not (now.pose or now.geo):
        now = replace(now, pose=here) if isinstance(here, Pose) else replace(now, geo=here)
        now = replace(now, pose_stamp=now.stamp)
    stamp = now.pose_stamp
    if stamp is None or not (now.pose or now.geo):
        return unsure('Memory does not know where the robot was then.', understood)
    # No episode holds a point of the track, so the hit has one that is made for it, with no id.
    point = Episode('', stamp, 'position', pose=now.pose, geo=now.geo, last_seen=stamp)
    where = wording.capitalised(inquiry.whereabouts(point).strip())
    summary = f'{where}, {wording.ago(stamp, inquiry.now)}.'
    return Answer('found', [Hit(point, 0.0, True, {}, 1.0)], 1, summary, understood=understood)


def visit(inquiry: Inquiry, reading: Reading) -> Answer:
    """Answer about the places that the robot has been in."""
    if reading.form == 'duration' and not reading.place and reading.says('where this there'):
        reading = replace(reading, where=replace(reading.where, here=reading.says('been')))
    if reading.where.here and not reading.place:
        reading = replace(reading, place=inquiry.situation(None)[0].place)
    is_of_one = reading.place and not reading.is_outside
    is_past = reading.says('have has had did was were ever been went gone got') or any(
        token.word.endswith('ed') and token.word not in ('parked', 'stopped', 'docked', 'located')
        for at, token in enumerate(reading.tokens)
        if at not in reading.named.get(PLACE, ())
    )
    is_of_a_moment = reading.when.at or not is_past
    if is_of_one and reading.form == 'whether' and is_of_a_moment:
        now, _ = inquiry.situation(reading.when.at)
        if reading.when.since is None and now.pose_stamp is not None:
            there = position(inquiry, replace(reading, place=''))
            reply = 'Yes' if now.place == reading.place else 'No'
            return replace(there, summary=f'{reply}: {wording.continued(there.summary)}')
    story, understood = inquiry.story(reading)
    if not (story.stays or story.unvisited):
        return unsure(_NO_PLACES, understood)
    answer = _stays(inquiry, reading, story) if is_of_one else _places(inquiry, reading, story)
    return replace(answer, complete=story.complete, understood=understood)


def unvisited(inquiry: Inquiry, reading: Reading) -> Answer:
    """List the named places that the robot has not been in."""
    if reading.place and not reading.is_outside:
        return visit(inquiry, replace(reading, form='when'))
    story, understood = inquiry.story(reading)
    if not (story.stays or story.unvisited):
        return unsure(_NO_PLACES, understood)
    missed = [name for name in story.unvisited if name != reading.place]
    is_of_all = reading.says('every all everywhere')
    lead = ('Yes: ' if bool(missed) != is_of_all else 'No: ') * reading.is_yes_or_no
    told = f'not yet visited: {wording.listed(missed, len(missed))}'
    told = told if missed else 'the robot has been in every named place'
    answer = Answer('found' if missed else 'none', [], len(missed), '', story.complete)
    answer = replace(answer, summary=wording.capitalised(f'{lead}{told}.'), understood=understood)
    return doubted(answer, _GAPS) if story.unchecked or not story.complete else answer


def neighbour(inquiry: Inquiry, reading: Reading) -> Answer:
    """Say which place the robot was in just before or after another."""
    story, understood = inquiry.story(reading)
    stays = story.stays if reading.kind == 'after' else story.stays[::-1]
    reading = replace(reading, place=reading.place or inquiry.situation(None)[0].place)
    # Each stay there, with the next one elsewhere
    pairs = [
        (stay, next((one for one in stays[at:] if one.place != stay.place), None))
        for at, stay in enumerate(stays)
        if stay.place == reading.place
    ]
    pairs.sort(key=lambda pair: pair[0].since, reverse=reading.order != 'earliest')
    others = [other for _, other in pairs[reading.nth() :]]
    stay = next(iter(others) if reading.order == 'earliest' else filter(None, others), None)
    if stay is None:
        return unsure(f'No stay is known {reading.kind} one in {reading.place}.', understood)
    summary = f'{stay.place}, from {inquiry.moment(stay.since)}.'
    return Answer('found', [], 1, summary, story.complete, understood=understood)


def during_its_stay(inquiry: Inquiry, reading: Reading) -> Reading:
    """Turn the place that a question names, if any, into the time of the last stay there."""
    if not reading.place or reading.is_outside:
        return reading
    for stay in reversed(inquiry.story(reading)[0].stays):
        if stay.place == reading.place:
            return replace(reading, when=When(stay.since, stay.until))
    raise UnanswerableError(f'Memory knows of no stay in {reading.place}.')


def _stays(inquiry: Inquiry, reading: Reading, story: Story) -> Answer:
    place, form = reading.place, reading.form
    if reading.other_place and reading.says('longer more'):
        both = sorted((story.time_in.get(one, 0.0), one) for one in (place, reading.other_place))
        told = '; '.join(f'{name}, for {wording.span(seconds)}' for seconds, name in both[::-1])
        return Answer('found', [], 1, f'{told}.')
    stays = [stay for stay in story.stays if stay.place == place]
    if not stays:
        summary = f'{nothing(reading)}The robot has not been in {place}.'
        answer = Answer('none', [], 0, summary, visited=False)
        return answer if story.complete and place not in story.unchecked else doubted(answer, _GAPS)
    count = story.visits[place]
    if reading.nth() >= len(stays) or (reading.nth() and count > len(stays)):
        return unsure(f'Memory knows of {wording.counted(len(stays), "stay")} in {place}.')
    stay = stays[reading.nth() if reading.order == 'earliest' else -1]
    until = ', and still is' if stay.ongoing else f', for {wording.span(stay.until - stay.since)}'
    told = f'the robot was in {place} from {inquiry.moment(stay.since)}{until}'
    if form == 'when' and reading.says('leave left exit depart departure out'):
        if stay.ongoing and len(stays) == 1:
            return Answer('none', [], 0, f'It has not left: {told}.')
        left = stays[-2] if stay.ongoing else stay
        told = f'at {inquiry.moment(left.until)}, the robot left {place}'
    is_so_far = (
        stay.ongoing and reading.says('been') and not reading.says('total overall cumulative')
    )
    is_of_one = reading.order or reading.says('this current now') or is_so_far
    total = stay.until - stay.since if is_of_one else story.time_in[place]
    in_all = f' in {count} stays' * (count > 1 and not is_of_one)
    if form == 'whether' and reading.says('twice once several often'):
        form = 'count'
    summary = {
        'whether': f'Yes: {told}.',
        'count': f'{wording.counted(count, "time")}; {"last, " * (count > 1)}{told}.',
        'duration': f'For {wording.span(total)}{in_all}; {told}.',
    }.get(form, f'{wording.capitalised(told)}.')
    return Answer('found', [], count, summary, visited=True)


def _places(inquiry: Inquiry, reading: Reading, story: Story) -> Answer:
    stays = [stay for stay in story.stays if stay.place != reading.place]
    names = list(dict.fromkeys(stay.place for stay in stays))
    if reading.says('know exist named map') and not reading.says('been go visit'):
        names += story.unvisited
    if not names:
        summary = f'The robot has been in no {"other " * reading.is_outside}named place.'
        return Answer('uncertain' if story.unchecked else 'none', [], 0, summary)
    if reading.says('longest most more shortest least'):
        pick = max if reading.says('longest most more') else min
        if reading.says('often frequently') or reading.form == 'count':
            name = pick(names, key=story.visits.__getitem__)
            return Answer('found', [], 1, f'{name}, {wording.times(story.visits[name])}.')
        name = pick(names, key=story.time_in.__getitem__)
        return Answer('found', [], 1, f'{name}, for {wording.span(story.time_in[name])}.')
    summary = f'{wording.counted(len(names), "place")}: {wording.listed(names, len(names))}.'
    if reading.order in ('earliest', 'latest'):
        # Where it began is no place that it went to.
        is_reached = len(stays) > 1 and reading.says('go went drive drove reach head')
        stays = stays[1:] if is_reached and stays[0].since - (story.since or 0) < 5 else stays
        stay = stays[0 if reading.order == 'earliest' else -1]
        summary = f'{stay.place}, from {inquiry.moment(stay.since)}.'
    if reading.is_outside and reading.form == 'whether':
        return Answer('found', [], len(names), f'Yes: {summary}')
    answer = Answer('found', [], len(names), summary)
    is_of_all = reading.form in ('list', 'count')
    return answer if is_of_all else doubted(answer, 'No place of that name is known.')
