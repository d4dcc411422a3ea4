"""The pass that finds patterns, states them with their numbers, and withdraws those that fail."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from memory_node.consolidation.cycle import Cycle, Sliced
from memory_node.consolidation.insights.candidates import of_failures, of_recurrences
from memory_node.consolidation.insights.history import History, event_clusters
from memory_node.consolidation.insights.patterns import Gate, Pattern, Split
from memory_node.derived.retractions import CONCLUDED
from memory_node.geometry import Geo
from memory_node.query import Filters

_TESTS_AT_ONCE = 40
_MAX_EVIDENCE = 20
_IMPORTANCE = 0.7


def run(cycle: Cycle) -> Iterator[None]:
    """Make, restate and withdraw insights."""
    history = History(cycle)
    standing = yield from _standing(cycle)
    gate, thinned_until = Gate(standing), history.horizon
    for ns in history.namespaces:
        events = yield from event_clusters(history, ns)
        thinned_until = max((thinned_until, *(cluster.timed_after for cluster in events)))
        sought = (source(history, ns, events) for source in (of_failures, of_recurrences))
        for at, found in enumerate(chain.from_iterable(sought)):
            if isinstance(found, Pattern):
                gate.test(found)
            elif found:
                gate.tried += found
            if found is None or at % _TESTS_AT_ONCE == 0:
                yield
    undone = [pattern for pattern in gate.significant() if cycle.is_undone(pattern.key)]
    stated, restated_otherwise = set(), set()
    for pattern in (yield from gate.passed(undone)):
        yield
        related = pattern.related_keys()
        restated_otherwise.update(related)
        if pattern.key in standing or not any(map(cycle.is_undone, related)):
            cycle.conclude(pattern.key, **_fields(pattern))
            stated.add(pattern.key)
    for key in standing.keys() - stated:
        yield
        superseded = key in gate.refuted or key in restated_otherwise
        if superseded or not _lost_its_evidence(standing[key], thinned_until):
            cycle.withdraw(key)


def _standing(cycle: Cycle) -> Sliced[dict[str, Mapping[str, str]]]:
    """Return the attributes of the insights that earlier cycles made, by key."""
    found = yield from cycle.read(cycle.select(Filters(kinds='insight', lacks=('from_peer',))))
    ours = (one.attributes for _, one in found if one.source == CONCLUDED)
    return {
        stated['key']: stated for stated in ours if stated.get('key', '').startswith('insight|')
    }


def _lost_its_evidence(stated: Mapping[str, str], thinned_until: float) -> bool:
    """Tell whether eviction or merging, rather than the facts, may have taken its support."""
    try:
        return stated['basis'] == 'episodes' and float(stated['since']) <= thinned_until
    except (KeyError, ValueError):
        return False


def _fields(pattern: Pattern) -> dict[str, Any]:
    """Return the arguments of `Cycle.conclude`."""
    population, table = pattern.population, pattern.population.table
    split = table.split(pattern.inside, pattern.among, repeats=True)
    hits = np.flatnonzero(pattern.inside & pattern.among & table.hit & (table.day >= 0))
    hits = hits[np.argsort(table.time[hits], kind='stable')]
    evidence = list(dict.fromkeys(table.cases[at].id for at in hits))[-_MAX_EVIDENCE:]
    names = ('count', 'total', 'other_count', 'other_total')
    if not population.of_outcomes:
        numbers = split.hits, split.hits + split.other_hits, split.size - split.hits
        shown = (*numbers, numbers[2] + split.others - split.other_hits)
    else:
        shown = split
    stated: dict[str, Any] = {
        'kind': 'insight',
        'ns': table.ns,
        'subject': population.subject,
        'text': _of_outcomes(pattern, split)
        if population.of_outcomes
        else _of_events(pattern, shown),
        'importance': _IMPORTANCE,
        'valence': -0.5 if population.of_outcomes else 0.0,
        'extent': pattern.extent,
        'links': [('evidence', id) for id in evidence],
        'attributes': {
            'pattern': 'failures' if population.of_outcomes else 'recurrence',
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
    failed = f'{pattern.population.name} failed {split.hits} of {split.size} times'
    otherwise = f'{split.other_hits} of {split.others}'
    if pattern.by == 'sibling':
        return f'{failed}; {pattern.details["siblings"]} failed {otherwise}'
    caveat = '. This shows precedence, not cause' if pattern.by == 'after' else ''
    return f'{failed} {pattern.phrase}; otherwise {otherwise}{caveat}'


def _of_events(pattern: Pattern, numbers: tuple[int, ...]) -> str:
    count, total, other_count, other_total = numbers
    return (
        f'"{pattern.population.name}" happened {count} of {total} times {pattern.phrase}; '
        f'other things, {other_count} of {other_total}'
    )
