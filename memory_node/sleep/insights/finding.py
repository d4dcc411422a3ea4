"""Cluster, test, gate, state; and withdraw what is no longer borne out."""

from collections.abc import Generator, Iterator, Mapping
from itertools import chain

import numpy as np

from memory_node.sleep.insights import clusters, outcomes, recurrences, statement
from memory_node.sleep.insights.gate import Gate
from memory_node.sleep.insights.reading import Snapshot
from memory_node.sleep.insights.table import Pattern
from memory_node.sleep.sleeper import Sleeper

_TESTS_AT_ONCE = 40


def run(sleeper: Sleeper) -> Iterator[None]:
    """Make, restate and withdraw insights."""
    snapshot = Snapshot(sleeper)
    standing = yield from _standing(snapshot)
    gate, thinned_until = Gate(standing), snapshot.horizon
    for code in np.flatnonzero(np.bincount(snapshot.column['ns'][snapshot.alive])):
        ns = snapshot.name(int(code))
        events = yield from clusters.of_events(snapshot, ns)
        thinned_until = max((thinned_until, *(cluster.timed_after for cluster in events)))
        sought = (source.patterns(snapshot, ns, events) for source in (outcomes, recurrences))
        for at, found in enumerate(chain.from_iterable(sought)):
            if isinstance(found, Pattern):
                gate.test(found)
            elif found:
                gate.tried += found
            if found is None or at % _TESTS_AT_ONCE == 0:
                yield
    undone = [pattern for pattern in gate.significant() if sleeper.is_undone(pattern.key)]
    stated, restated_otherwise = set(), set()
    for pattern in (yield from gate.passed(undone)):
        yield
        related = pattern.related_keys()
        restated_otherwise.update(related)
        if pattern.key in standing or not any(map(sleeper.is_undone, related)):
            sleeper.conclude(pattern.key, **statement.fields(pattern))
            stated.add(pattern.key)
    for key in standing.keys() - stated:
        yield
        superseded = key in gate.refuted or key in restated_otherwise
        if superseded or not _lost_its_evidence(standing[key], thinned_until):
            sleeper.withdraw(key)


def _standing(snapshot: Snapshot) -> Generator[None, None, dict[str, Mapping[str, str]]]:
    """Return the attributes of the insights that earlier cycles made, by key."""
    own = snapshot.alive & ~snapshot.column['foreign']
    slots = np.flatnonzero(own & (snapshot.column['kind'] == snapshot.code('insight')))
    found = [read.episode for read in (yield from snapshot.read(slots))]
    ours = (one.attributes for one in found if one.source == 'consolidate')
    return {
        stated['key']: stated for stated in ours if stated.get('key', '').startswith('insight|')
    }


def _lost_its_evidence(stated: Mapping[str, str], thinned_until: float) -> bool:
    """Tell whether eviction or merging, rather than the facts, may have taken its support."""
    try:
        return stated['basis'] == 'episodes' and float(stated['since']) <= thinned_until
    except (KeyError, ValueError):
        return False
