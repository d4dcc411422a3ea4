"""Episodes, times and places in a few words, for an answer's summary."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from memory_node.episode import NAVIGATION, OBJECT, Episode
from memory_node.geometry import Geo, Pose
from memory_node.results import Outcomes

_LONGEST_QUOTE = 100
_UNITS = ((2 * 86_400, 86_400, 'days'), (2 * 3600, 3600, 'h'), (120, 60, 'min'))


def duration(seconds: float) -> str:
    """Say a length of time in the unit that suits it."""
    for least, unit, name in _UNITS:
        if abs(seconds) >= least:
            return f'{abs(seconds) / unit:.0f} {name}'
    return f'{abs(seconds):.0f} s'


def span(seconds: float) -> str:
    """Say a length of time more exactly, as an answer to 'how long'."""
    if seconds < 120:
        return f'{seconds:.{int(seconds < 10)}f} s'
    return f'{seconds / 60:.1f} min' if seconds < 7200 else f'{seconds / 3600:.1f} h'


def counted(count: int, noun: str) -> str:
    """Say a number of things."""
    return f'{count} {noun}{"s" * (count != 1 and not noun.endswith("s"))}'


def listed(items: list[str], count: int, between: str = ', ') -> str:
    """Join the first items of so many."""
    return between.join(items) + (
        f'{between}and {count - len(items)} more' if count > len(items) else ''
    )


def which_robot(robots: Sequence[str]) -> str:
    """Ask which of several robots is meant."""
    return f'There are {len(robots)} robots; say which: {listed(list(robots[:6]), len(robots))}.'


def capitalised(sentence: str) -> str:
    """Make a sentence begin with a capital."""
    return sentence[:1].upper() + sentence[1:]


def ago(stamp: float, now: float) -> str:
    """Say when something was."""
    if abs(now - stamp) < 1:
        return 'just now'
    return f'{duration(now - stamp)} {"ago" if stamp < now else "from now"}'


def clock_time(stamp: float) -> str:
    """Say a moment in local time, or as seconds if it is a simulator's."""
    if not 1e8 <= stamp < 1e11:
        return f'{stamp:.1f} s'
    return f'{datetime.fromtimestamp(stamp):%Y-%m-%d %H:%M:%S}'


def times(count: int) -> str:
    """Say how often."""
    return {1: 'once', 2: 'twice'}.get(count, f'{count} times')


def ended(outcomes: Outcomes) -> str:
    """Say how some actions ended."""
    rate = '' if outcomes.success_rate is None else f' ({outcomes.success_rate:.0%})'
    canceled = f', {outcomes.canceled} canceled' if outcomes.canceled else ''
    return f'{outcomes.succeeded} succeeded{rate} and {outcomes.failed} failed{canceled}'


def position(place: Pose | Geo) -> str:
    """Say a position."""
    if isinstance(place, Geo):
        return f'latitude {place.latitude:.6f}, longitude {place.longitude:.6f}'
    return f'{coordinates(place)} in {place.frame}'


def coordinates(pose: Pose) -> str:
    """Say a position without its frame."""
    height = f', {round(pose.z, 1) + 0}' if abs(pose.z) >= 0.5 else ''
    return f'({round(pose.x, 1) + 0}, {round(pose.y, 1) + 0}{height})'


def action(episode: Episode) -> str:
    """Name what an action set out to do. A navigation's subject may be just a place."""
    to = episode.attributes.get('destination')
    if to and NAVIGATION in episode.labels:
        return f'{NAVIGATION if to == episode.subject else episode.subject} to {to}'
    return f'{episode.subject} at {to}' if to else episode.subject or 'an action'


def call(name: str, first: str, **arguments: Any) -> str:
    """Write a call much as it would be typed, without the arguments that are unset."""
    shown = [repr(first)] if first else []
    for key, value in arguments.items():
        if isinstance(value, Pose | Geo):
            shown.append(f'{key}={position(value)}')
        elif value is not None and key in ('since', 'until', 'at'):
            shown.append(f'{key}={clock_time(value)}')
        elif value not in (None, ''):
            shown.append(f'{key}={value!r}')
    return f'{name}({", ".join(shown)})'


def what(episode: Episode, *, reasoned: bool = False) -> str:
    """Name an episode; if `reasoned`, with its reasoning."""
    told = episode.text or ' '.join((episode.subject, episode.state, episode.outcome))
    told = ' '.join(
        (f'{told}: {episode.reasoning}' if reasoned and episode.reasoning else told).split()
    )
    if not told:
        tags = f' ({", ".join(episode.labels[:3])})' if episode.labels else ''
        if 'image' in episode.attachments:
            return f'a picture{tags}'
        return f'an episode{tags}' if tags else f'episode {episode.id}'
    longest = _LONGEST_QUOTE * (2 if 'summary' in episode.attributes else 1)  # A goal's is dense.
    return f'"{told if len(told) <= longest else told[: longest - 3] + "..."}"'


def at(episode: Episode) -> Pose | None:
    """Return the position to tell. A goal's text has its destination, and it may not be there."""
    is_goal = 'summary' in episode.attributes and episode.kind == 'action'
    return (episode.pose or episode.target) if is_goal else (episode.target or episode.pose)


def where(episode: Episode) -> str:
    """Say where an episode was, with a space in front; nothing if that is not known."""
    place: Pose | Geo | None = at(episode) or episode.geo
    if place is episode.pose and place and 'odom' in place.frame:  # It means nothing next time.
        place = episode.geo or place
    is_keyframe = episode.kind == 'observation' and 'image' in episode.attachments
    is_view = not episode.target and (episode.kind == OBJECT or is_keyframe)
    return f' {"seen from" if is_view else "at"} {position(place)}' if place else ''


def continued(sentence: str) -> str:
    """Make a sentence the second half of another."""
    return sentence[:1].lower() + sentence[1:]


def describe(episode: Episode, now: float) -> str:
    """Say what, where and when."""
    return f'{what(episode)}{where(episode)}, {ago(episode.last_seen, now)}'
