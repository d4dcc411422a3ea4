"""Answers about many things at once: what is in a place or beside a thing, and what has changed."""

import re
from collections import Counter
from dataclasses import replace

from memory_node.episode import CHANGE, OBJECT, Episode
from memory_node.geometry import Pose, distance
from memory_node.objects import naming
from memory_node.objects.history import APPEARED, MOVED
from memory_node.objects.tracked import GONE
from memory_node.questions.inquiry import MANY, Inquiry, doubted, unsure
from memory_node.questions.reading import SIGHTING, Reading
from memory_node.questions.things import BESIDE, CHANGES, thing
from memory_node.results import Answer
from memory_node.text import wording

_NEAR = re.compile(r'\b(?:near|beside|next to|by|against|behind|in front)\b', re.I)
_PAST = {APPEARED: 'appeared', MOVED: 'moved, and is', GONE: 'is gone; it was'}
_KINDS_LISTED, _CHANGES_LISTED = 12, 5


def contents(inquiry: Inquiry, reading: Reading) -> Answer:
    """List what is in a place, or beside a thing."""
    bounds, beside, spaces = inquiry.bounds(reading), reading.nouns, inquiry.namespaces
    if reading.sought:
        anchor = inquiry.memory.locate(beside, namespaces=spaces, deadline=inquiry.deadline)
        said = thing(inquiry, replace(reading, kind=SIGHTING, form='what'))
        is_told = said.count and len(said.hits[0].episode.text.split()) > len(beside.split()) + 2
        is_told = is_told or reading.says('in inside')  # What is in a thing is not what is by it.
        first = anchor.hits[0].episode if anchor.hits and anchor.verdict != 'uncertain' else None
        if said.count and said.hits[0].episode.outcome:  # 'Near the dock' is where it docked.
            first, is_told = first or said.hits[0].episode, False
        note = said.hits[0].episode if said.count and not first else None
        if note and note.pose and inquiry.has_objects() and not _NEAR.search(note.text):
            first, is_told = note, reading.says('in inside')  # It says where, and not beside what.
        if is_told or not first or not (first.target or (first.kind != OBJECT and first.pose)):
            return said
        bounds |= {'near': first.target or first.pose, 'radius': BESIDE + (first.extent or 0)}
    elif reading.order == 'nearest' and reading.where.here and bounds['radius'] is None:
        bounds['near'] = None
    shown = {'near': bounds['near'], 'radius': bounds['radius'], 'at': reading.when.at}
    located = inquiry.memory.locate(**shown, here=inquiry.here, namespaces=spaces, k=MANY)
    located = replace(located, understood=wording.call('locate', '', **shown))
    found = [
        one
        for one in (hit.episode for hit in located.hits if hit.matches)
        if one.state != GONE
        and inquiry.passes(reading, one)
        and not (beside and naming.agree(one.subject, beside))
    ]
    if found and reading.order == 'nearest':
        told = f'{found[0].subject} is{inquiry.whereabouts(found[0])}{inquiry.away(found[0])}'
        return inquiry.listing(found, f'The {told}.', located.understood, skipped=located.skipped)
    if found:
        reply = ('No: ' if reading.says('empty') else 'Yes: ') * reading.is_yes_or_no
        summary = f'{reply}{_tally(found)}; the first is{inquiry.whereabouts(found[0])}.'
        gone = [hit.episode for hit in located.hits if hit.matches and hit.episode.state == GONE]
        if (
            gone
            and reading.says('saw seen spotted noticed found')
            and not (beside or reading.excluded or reading.is_outside)
        ):
            summary += f' Seen, and now gone: {_tally(gone)}.'
        return inquiry.listing(found, summary, located.understood, skipped=located.skipped)
    if beside:
        return _closest(inquiry, beside, bounds['near'], located)
    if not (bounds['near'] or reading.is_outside):
        return unsure('Memory knows of no thing.', located.understood)
    return _recorded_there(inquiry, reading, located)


def changes(inquiry: Inquiry, reading: Reading) -> Answer:
    """List the things that have appeared, moved or gone, and the states that have changed."""
    wanted = {label for label, words in CHANGES.items() if reading.says(words)}
    is_of_sameness = reading.says('everything all') and not (wanted or reading.says('change not'))
    if reading.says('not no') and reading.says('there'):
        wanted.add(GONE)
    bounds, spaces = inquiry.bounds(reading), inquiry.namespaces
    found = inquiry.recall(reading.text, **bounds, kinds=[CHANGE], order='latest', k=MANY)
    if found.count > len(found.hits):
        inquiry.unread.add('older')
    episodes = [hit.episode for hit in found.hits if not wanted or wanted & {*hit.episode.labels}]
    if not wanted and not reading.sought:
        story, _ = inquiry.story(reading)
        episodes += inquiry.within(reading, [o for o in story.changes[::-1] if o.kind != CHANGE])
    episodes = [one for one in episodes if inquiry.passes(reading, one)]
    if episodes:
        told = [_change(inquiry, one) for one in episodes[:_CHANGES_LISTED]]
        reply = ('No: ' if is_of_sameness else 'Yes: ') * reading.is_yes_or_no
        summary = f'{reply}{wording.listed(told, len(episodes), "; ")}.'
        return inquiry.listing(episodes, summary, found.understood)
    known = inquiry.memory.locate(reading.text, namespaces=spaces, deadline=inquiry.deadline)
    if not any(hit.matches for hit in known.hits) or found.visited is False:
        summary = 'Memory has tracked no such thing there, so it cannot say what has changed.'
        return unsure(summary, found.understood)
    summary = (
        f'{("Yes. " if is_of_sameness else "No. ") * reading.is_yes_or_no}No such change was seen.'
    )
    return inquiry.listing([], summary, found.understood)


def _closest(inquiry: Inquiry, name: str, at: Pose, located: Answer) -> Answer:
    """Tell what was beside a thing and has gone, or else what is a little further from it."""
    wider = inquiry.memory.locate(
        near=at, radius=2 * BESIDE, here=at, namespaces=inquiry.namespaces, k=MANY
    )
    others = [
        (metres, one)
        for one in (hit.episode for hit in wider.hits if hit.matches)
        if one.target and not naming.agree(one.subject, name)
        if (metres := distance(at, one.target)) is not None
    ]
    if not others:
        return unsure(f'Memory knows of no other thing beside the {name}.', located.understood)
    metres, one = min(others, key=lambda pair: pair[0])
    told = (
        'was the {}, {:.1f} m off, which is gone'
        if one.state == GONE
        else 'is the {}, {:.1f} m off'
    )
    summary = (
        f'Nothing is known to be right beside it. The closest {told.format(one.subject, metres)}.'
    )
    return inquiry.listing([one], summary, located.understood)


def _tally(objects: list[Episode]) -> str:
    counts = Counter(one.subject for one in objects).most_common()
    names = [wording.counted(n, name) for name, n in counts]
    return wording.listed(names[:_KINDS_LISTED], len(names))


def _recorded_there(inquiry: Inquiry, reading: Reading, located: Answer) -> Answer:
    """Answer by episodes for a place in which no object is known."""
    bounds, has_objects = inquiry.bounds(reading), inquiry.has_objects()
    seen = inquiry.recall(**bounds, order='latest', kinds=['observation', 'note'], k=MANY)
    episodes = [hit.episode for hit in seen.hits if inquiry.passes(reading, hit.episode)]
    if has_objects:  # What was seen there is no longer there.
        episodes = [one for one in episodes if not one.target and one.text]
    if episodes:
        summary = inquiry.tell('list', episodes, len(episodes))
        answer = inquiry.listing(episodes, summary, seen.understood)
        why = 'No object is known there. These were recorded there:'
        return doubted(answer, why) if has_objects else answer
    if located.visited is False or seen.visited is False or located.skipped:
        summary = seen.summary if seen.visited is False else located.summary
        return replace(unsure(summary, located.understood), visited=seen.visited)
    answer = inquiry.listing([], 'Nothing was seen to be there.', located.understood)
    return replace(answer, visited=True)


def _change(inquiry: Inquiry, one: Episode) -> str:
    ago = wording.ago(one.stamp, inquiry.now)
    if one.kind != CHANGE:
        return f'{one.subject} became {one.state}, {ago}'
    what = next((_PAST[label] for label in one.labels if label in _PAST), 'changed')
    return f'{one.subject} {what}{inquiry.whereabouts(one)}, {ago}'
