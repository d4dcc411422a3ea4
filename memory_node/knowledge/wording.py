"""Episodes, times and places in a few words, for an answer's summary."""

from memory_node.episode import Episode

_LONGEST_QUOTE = 100
_UNITS = ((2 * 86_400, 86_400, 'days'), (2 * 3600, 3600, 'h'), (120, 60, 'min'), (0, 1, 's'))


def duration(seconds: float) -> str:
    """Say a length of time in the unit that suits it."""
    _, unit, name = next(row for row in _UNITS if abs(seconds) >= row[0])
    return f'{abs(seconds) / unit:.0f} {name}'


def ago(stamp: float, now: float) -> str:
    """Say when something was."""
    if abs(now - stamp) < 1:
        return 'just now'
    return f'{duration(now - stamp)} {"ago" if stamp < now else "from now"}'


def what(episode: Episode) -> str:
    """Name an episode."""
    told = episode.text or ' '.join((episode.subject, episode.state, episode.outcome))
    told = ' '.join(told.split())
    if not told:
        return 'a picture' if 'image' in episode.attachments else f'episode {episode.id}'
    return f'"{told if len(told) <= _LONGEST_QUOTE else told[: _LONGEST_QUOTE - 3] + "..."}"'


def where(episode: Episode) -> str:
    """Say where an episode was, with a space in front; nothing if that is not known."""
    if place := episode.target or episode.pose:
        return f' at ({round(place.x, 1) + 0}, {round(place.y, 1) + 0}) in {place.frame}'
    if episode.geo:
        return f' at latitude {episode.geo.latitude:.6f}, longitude {episode.geo.longitude:.6f}'
    return ''


def describe(episode: Episode, now: float) -> str:
    """Say what, where and when."""
    return f'{what(episode)}{where(episode)}, {ago(episode.last_seen, now)}'
