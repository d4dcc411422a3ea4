"""Makes one incident of a physical event that shows in several ways, as a crash does."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext

# By label: a part, the incident that it may be part of, and the most seconds between them
_PARTS = {
    ('impact', 'impact'): 0.5,  # A second blow so soon is reported only if it is harder.
    ('tilt', 'impact'): 2.0,
    ('tilt', 'flight_failure'): 3.0,
    ('flight_failure', 'impact'): 3.0,
    ('battery_low', 'failsafe'): 10.0,
    ('diagnostic_error', 'battery_low'): 5.0,
}
_LABELS = {label for pair in _PARTS for label in pair}
_MAX_RECENT = 16


@dataclass(eq=False)
class _Event:
    episode: PendingEpisode
    label: str
    text: str


class Merger:
    """Each part keeps its episode, and the incident's text tells of it."""

    def __init__(self, context: PerceptionContext) -> None:
        self._pending = context.pending
        self._incidents: deque[_Event] = deque(maxlen=_MAX_RECENT)

    def add(self, episode: PendingEpisode) -> None:
        """Take an episode as it is emitted."""
        fields: dict[str, Any] = episode.fields
        is_ours = episode.is_incident and episode.topic not in self._pending.user_defined
        if not is_ours or (label := (fields.get('labels') or ('',))[0]) not in _LABELS:
            return
        new = _Event(episode, label, fields['text'])
        for part in [one for one in self._incidents if _is_part(one, new)]:
            self._incidents.remove(part)
            self._join(part, new)
        wholes = (one for one in reversed(self._incidents) if _is_part(new, one))
        if whole := next(wholes, None):
            self._join(new, whole)
        else:
            self._incidents.append(new)

    def _join(self, part: _Event, whole: _Event) -> None:
        self._pending.make_part(part.episode, of=whole.episode)
        if told := part.text if part.label != whole.label else part.text.partition('. ')[2]:
            whole.text += f'. {told}'
            self._pending.amend(whole.episode, text=whole.text)


def _is_part(part: _Event, whole: _Event) -> bool:
    apart = abs(part.episode.stamp - whole.episode.stamp)
    is_of_battery = ['batter' in one.text.lower() for one in (part, whole)]
    is_unrelated = any(is_of_battery) and not all(is_of_battery)
    return apart <= _PARTS.get((part.label, whole.label), -1) and not is_unrelated
