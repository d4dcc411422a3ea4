"""Makes one episode of an event that several topics show."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.sensors.events import Fields, truncated

# By subject, how many seconds apart two topics may put one event
_SAME_WITHIN = {'impact': 0.5, 'obstacle': 1.0, 'battery': 30.0, 'gps': 5.0}
_USUALLY_WITHIN = 3.0
_SAME_CHARGE = 3.0
_MAX_REPORTS = 64


@dataclass
class _Report:
    episode: PendingEpisode
    fields: Fields
    topics: list[str]


class Witnesses:
    """The latest events of all sensors. A second topic's report only adds to the first."""

    def __init__(self, context: PerceptionContext) -> None:
        self._context = context
        self._reports: deque[_Report] = deque(maxlen=_MAX_REPORTS)

    def emit(self, topic: str, stamp: float, **fields: Any) -> PendingEpisode:
        """Queue an event, or return the episode that another topic has made of it."""
        within = _SAME_WITHIN.get(fields['subject'], _USUALLY_WITHIN)
        for report in reversed(self._reports):
            coincides = topic not in report.topics and abs(stamp - report.episode.stamp) <= within
            if coincides and _agree(report.fields, fields):
                self._join(report, topic, fields)
                return report.episode
        episode = self._context.emit(topic, stamp, **fields)
        self._reports.append(_Report(episode, fields, [topic]))
        return episode

    def _join(self, report: _Report, topic: str, fields: Fields) -> None:
        report.topics.append(topic)
        changes: Fields = {'attributes': {'also_on': truncated(' '.join(report.topics[1:]))}}
        if _says_more(fields, report.fields):
            report.fields = fields
            changes['text'] = fields['text']
            changes['attributes'] |= fields['attributes']
        self._context.pending.amend(report.episode, **changes)


def _agree(first: Fields, second: Fields) -> bool:
    if any(first[name] != second[name] for name in ('subject', 'labels', 'importance')):
        return False
    one, other = first['attributes'], second['attributes']
    if first['labels'] == ('obstacle',):
        return bool('direction' in one and one['direction'] == other.get('direction'))
    apart = abs(float(one.get('percent', 0)) - float(other.get('percent', 0)))
    return apart <= _SAME_CHARGE and one.get('fault') == other.get('fault')


def _says_more(new: Fields, old: Fields) -> bool:
    """Of two reports of an impact, prefer one with a direction, and then the harder."""
    ranks = [
        ('direction' in one['attributes'], float(one['attributes'].get('acceleration', 0)))
        for one in (new, old)
    ]
    return ranks[0] > ranks[1]
