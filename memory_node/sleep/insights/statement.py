"""A pattern as the fields of an episode."""

import math
from typing import Any

import numpy as np

from memory_node.geometry import Geo
from memory_node.sleep.insights.exact import Split
from memory_node.sleep.insights.table import Pattern

_MOST_EVIDENCE = 20
_IMPORTANCE = 0.7


def fields(pattern: Pattern) -> dict[str, Any]:
    """Return the arguments of `Sleeper.conclude`."""
    topic, table = pattern.topic, pattern.topic.table
    split = table.split(pattern.inside, pattern.among, repeats=True)
    hits = np.flatnonzero(pattern.inside & pattern.among & table.hit & (table.day >= 0))
    hits = hits[np.argsort(table.time[hits], kind='stable')]
    evidence = list(dict.fromkeys(table.rows[at].id for at in hits))[-_MOST_EVIDENCE:]
    names = ('count', 'total', 'other_count', 'other_total')
    if not topic.of_outcomes:
        numbers = split.hits, split.hits + split.other_hits, split.size - split.hits
        shown = (*numbers, numbers[2] + split.others - split.other_hits)
    else:
        shown = split
    stated: dict[str, Any] = {
        'kind': 'insight',
        'ns': table.ns,
        'subject': topic.subject,
        'text': _of_outcomes(pattern, split) if topic.of_outcomes else _of_events(pattern, shown),
        'importance': _IMPORTANCE,
        'valence': -0.5 if topic.of_outcomes else 0.0,
        'extent': pattern.extent,
        'links': [('evidence', id) for id in evidence],
        'attributes': {
            'pattern': 'failures' if topic.of_outcomes else 'recurrence',
            'by': pattern.by,
            **pattern.details,
            **{name: str(number) for name, number in zip(names, shown, strict=True)},
            'p': f'{max(math.exp(pattern.log_chance), 1e-300):.1e}',
            'basis': 'tallies' if pattern.tallied else 'episodes',
            'since': f'{table.time[hits[0]]:.3f}' if len(hits) else '',
            'key': pattern.key,
        },
    }
    stated['geo' if isinstance(pattern.centre, Geo) else 'target'] = pattern.centre
    return stated


def _of_outcomes(pattern: Pattern, split: Split) -> str:
    failed = f'{pattern.topic.name} failed {split.hits} of {split.size} times'
    otherwise = f'{split.other_hits} of {split.others}'
    if pattern.by == 'sibling':
        return f'{failed}; {pattern.details["siblings"]} failed {otherwise}'
    caveat = '. This shows precedence, not cause' if pattern.by == 'after' else ''
    return f'{failed} {pattern.phrase}; otherwise {otherwise}{caveat}'


def _of_events(pattern: Pattern, numbers: tuple[int, ...]) -> str:
    count, total, other_count, other_total = numbers
    return (
        f'"{pattern.topic.name}" happened {count} of {total} times {pattern.phrase}; '
        f'other things, {other_count} of {other_total}'
    )
