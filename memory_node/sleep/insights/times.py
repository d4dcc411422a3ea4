"""Patterns in time: at some hours of the day, or soon after some event."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from memory_node.sleep.insights.clusters import Cluster
from memory_node.sleep.insights.table import Pattern, Topic
from memory_node.text import wording

_LONGEST_WINDOW = 12
_DELAYS = (60, 300, 1800)


def by_hour(topic: Topic) -> Iterator[Pattern]:
    """Yield each window of hours that starts and ends with a hit, over midnight too."""
    table = topic.table
    hours = np.unique(table.hour[topic.among & table.hit]).tolist()
    for first in hours:
        into = (table.hour - first) % 24
        for length in sorted((last - first) % 24 + 1 for last in hours):
            if length <= _LONGEST_WINDOW:
                end = (first + length - 1) % 24 + 1
                yield Pattern(
                    topic,
                    'hour',
                    f'hour {first}+{length}',
                    f'between {first:02}:00 and {end:02}:00',
                    into < length,
                    topic.among,
                    tallied=topic.of_outcomes,
                    details={'from_hour': str(first), 'until_hour': str(end)},
                    kin=partial(_overlapping, first, length),
                )


def after_events(topic: Topic, clusters: list[Cluster], horizon: float) -> Iterator[Pattern]:
    """Yield the actions that began soon after each kind of event, or name one as their cause."""
    table = topic.table
    starts = np.array([row.start for row in table.rows])
    causes = [(at, row.causes) for at, row in enumerate(table.rows) if row.causes]
    for cluster in clusters:
        began = np.array([-np.inf, *(member.episode.stamp for member in cluster.members)])
        ended = np.array([-np.inf, *(member.episode.last_seen for member in cluster.members)])
        order = np.argsort(began)
        latest = np.searchsorted(began[order], np.nan_to_num(starts)) - 1
        waited = starts - np.maximum.accumulate(ended[order])[latest]
        ids = {member.episode.id for member in cluster.members}
        waited[[at for at, named in causes if ids.intersection(named)]] = 0
        among = topic.among & (starts > max(horizon, cluster.timed_after) + _DELAYS[-1])
        for delay in _DELAYS:
            yield Pattern(
                topic,
                'after',
                f'after {cluster.keys[0]} {delay}',
                f'within {wording.duration(delay)} after "{cluster.name}"',
                waited <= delay,
                among,
                details={'after': cluster.name, 'within': str(delay)},
                kin=partial(_any_delay, cluster.keys),
            )


def _overlapping(first: int, length: int) -> Iterator[str]:
    for start in range(24):
        for other in range(1, _LONGEST_WINDOW + 1):
            if (start - first) % 24 < length or (first - start) % 24 < other:
                yield f'hour {start}+{other}'


def _any_delay(keys: list[str]) -> Iterator[str]:
    return (f'after {key} {delay}' for key in keys for delay in _DELAYS)
