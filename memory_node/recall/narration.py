"""A situation and a story in an operator's words. They say only what the fields show."""

from collections.abc import Sequence

from memory_node.episode import Episode
from memory_node.results import Situation, Story
from memory_node.text import wording

_FRESH = 5.0  # Seconds for which a position is the present one
_FRESH_BATTERY = 65.0
_MAX_INCIDENTS, _MAX_PLACES = 3, 5
_THROUGHOUT = 0.95


def of_situation(found: Situation, now: float, *, is_now: bool) -> str:
    """Say where the robot was, what it was doing, and its charge."""
    be, sentences = 'am' if is_now else 'was', []
    lead = 'I' if is_now else f'At {wording.clock_time(found.stamp)} I'
    position = found.pose or found.geo
    if position and found.pose_stamp is not None:
        where = f'{f"in {found.place}, " if found.place else ""}at {wording.position(position)}'
        if abs(found.stamp - found.pose_stamp) <= _FRESH:
            sentences.append(f'{lead} {be} {where}')
        elif is_now:
            sentences.append(f'I was last {where}, {wording.ago(found.pose_stamp, now)}')
        else:
            sentences.append(f'At {wording.clock_time(found.pose_stamp)} I was {where}')
    else:
        when = '' if is_now else f' at {wording.clock_time(found.stamp)}'
        sentences.append(f'I have no record of where I {be}{when}')
    if found.doing:
        sentences.append(f'Under way: {", with ".join(map(_goal, found.doing))}')
    elif found.last_action:
        ended = wording.duration(found.stamp - found.last_action.last_seen)
        sentences.append(
            f'The last action ended {ended} {"ago" if is_now else "before"}: '
            f'{_told(found.last_action)}'
        )
    if found.battery is not None and found.battery_stamp is not None:
        charge = f'{found.battery:.0%}{" and charging" if found.charging else ""}'
        if found.stamp - found.battery_stamp > _FRESH_BATTERY:
            sentences.append(f'The battery was at {charge} {wording.ago(found.battery_stamp, now)}')
        else:
            sentences.append(f'The battery {"is" if is_now else "was"} at {charge}')
    return _joined(sentences)


def of_story(story: Story, incidents: Sequence[Episode]) -> str:
    """Give a handover: incidents first, then goals, travel, places, changes and battery.

    `incidents` are the story's without its failed steps, which are only counted.
    """
    cut = '' if story.complete else 'Older records were dropped, so there may have been more'
    if story.since is None:
        return _joined(['Nothing is recorded for that time', cut])
    changes = f'{_counted(story.change_count, "change")}: ' if story.changes else ''
    return _joined(
        [
            _incidents(story, incidents),
            _impacts(story, incidents),
            _goals(story),
            _travel(story),
            *_places(story),
            changes and changes + _latest(story.changes, story.change_count, 2),
            _battery(story),
            cut,
        ]
    )


def _incidents(story: Story, incidents: Sequence[Episode]) -> str:
    steps = story.outcomes.failed - story.goals.failed
    count, told = story.incident_count - steps, []
    if incidents:
        told.append(f'{_counted(count, "incident")}: {_latest(incidents, count, _MAX_INCIDENTS)}')
    if steps:
        told.append(f'{_counted(steps, "step")} within goals failed')
    return '. '.join(told) or 'No incident is recorded'


def _impacts(story: Story, incidents: Sequence[Episode]) -> str:
    if story.impacts:
        shown = incidents[-_MAX_INCIDENTS:]
        is_told = story.impact_count == sum(one in shown for one in story.impacts)
        return '' if is_told else f'{_counted(story.impact_count, "impact")} in all'
    if 'imu' not in story.heard or not story.complete:
        return ''
    return f'The IMU felt no impact{_while_heard(story, ("imu",), "it was heard")}'


def _goals(story: Story) -> str:
    outcomes = story.goals
    counts = {
        'succeeded': outcomes.succeeded,
        'failed': outcomes.failed,
        'canceled': outcomes.canceled,
    }
    told = ', '.join(f'{count} {how}' for how, count in counts.items() if count)
    return told and f'Goals: {told}'


def _travel(story: Story) -> str:
    took = wording.duration(story.duration)
    if story.distance is None:
        return f'The record covers {took}, with no track' if story.duration >= 1 else ''
    metres = story.distance
    far = f'{metres / 1000:.1f} km' if metres >= 10_000 else f'{metres:.{int(metres < 10)}f} m'
    if partly := _while_heard(story, ('pose', 'gps'), 'I knew my position'):
        return f'I travelled {far}{partly}'
    return f'I travelled {far} in {took}'


def _while_heard(story: Story, senses: tuple[str, ...], clause: str) -> str:
    seconds = max(story.heard.get(sense, 0.0) for sense in senses)
    if seconds >= _THROUGHOUT * story.duration - 2:
        return ''
    return (
        f' in the {wording.duration(seconds)} of {wording.duration(story.duration)} that {clause}'
    )


def _places(story: Story) -> list[str]:
    longest_first = sorted(story.time_in, key=lambda name: -story.time_in[name])
    stays = [
        f'{name} ({wording.duration(story.time_in[name])})' if story.time_in[name] >= 1 else name
        for name in longest_first
    ]
    missed = [name for name in story.unvisited if story.complete and name not in story.unchecked]
    return [
        f'I was in {_listed(stays, "and")}' if stays else '',
        f'I was not in {_listed(missed, "or")}' if missed else '',
    ]


def _battery(story: Story) -> str:
    start, end, lowest = story.battery_start, story.battery_end, story.battery_lowest
    if start is None or end is None or lowest is None:
        return ''
    dip = f', and was {lowest:.0%} at its lowest' if lowest < min(start, end) - 0.01 else ''
    if f'{start:.0%}' == f'{end:.0%}':
        return f'The battery began and ended at {end:.0%}{dip}'
    return f'The battery went from {start:.0%} to {end:.0%}{dip}'


def _goal(episode: Episode) -> str:
    """Name an action without how it ended, which was not known at the time."""
    return episode.subject or wording.what(episode)


def _told(episode: Episode) -> str:
    told = wording.what(episode)
    return told if episode.outcome in told else f'{told} ({episode.outcome})'


def _latest(episodes: Sequence[Episode], count: int, shown: int) -> str:
    told = '; '.join(
        f'{_told(one)} at {wording.clock_time(one.last_seen if one.outcome else one.stamp)}'
        for one in episodes[-shown:]
    )
    return f'the latest were {told}' if count > shown else told


def _listed(names: list[str], conjunction: str) -> str:
    if len(names) > _MAX_PLACES + 1:
        names = [*names[:_MAX_PLACES], f'{len(names) - _MAX_PLACES} more']
    return f' {conjunction} '.join(filter(None, (', '.join(names[:-1]), names[-1])))


def _counted(count: int, noun: str) -> str:
    return f'{count} {noun}{"" if count == 1 else "s"}'


def _joined(sentences: list[str]) -> str:
    return ' '.join(f'{sentence}.' for sentence in sentences if sentence)
