"""What sleep does when the budget needs room: it merges routine, and sheds attachments."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from memory_node import draft, summary
from memory_node.arrays import Mask
from memory_node.consolidation.cycle import Cycle, Sliced
from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, Episode
from memory_node.query import Filters
from memory_node.reader import Row, Snapshot
from memory_node.retention import DAY

_ROOMY = 0.75  # Sleep leaves a store alone while it is no fuller than this.
_HIGHEST_BAR = 0.25
_MIN_REPEATS, _MAX_REPEATS = 5, 250
_MAX_TEXT = 250  # Bytes, so that the texts of a summary fit in one
_CELL = 0.25  # Metres: about the error of a robot's position
_GEO_CELL = 1e-5  # Degrees: about a metre
_OUTLIER = 3.5 * 1.4826  # Median absolute deviations: 3.5 standard ones, were the values normal
_NUMBER = re.compile(r'[-\u2212]?\d+(?:\.\d+)?')
_SEVERE = float(np.float32(INCIDENT_IMPORTANCE))  # As a row has it
_AT_ONCE, _SORTED_AT_ONCE = 50, 2000
_ROUTINE = Filters(
    not_kinds=(summary.SUMMARY, *CONCLUSIONS, 'place', 'action'),
    has=('text',),
    lacks=(
        'outcome',
        'state',
        'protected',
        'helped',
        'attachments',
        'key',
        'links',
        'other_vector',
    ),
)


def bar(fill: float) -> float:
    """Return the strength below which an episode is weak, for a store that is `fill` full."""
    return _HIGHEST_BAR * min(max((fill - _ROOMY) / (1 - _ROOMY), 0), 1)


def merge_routine(cycle: Cycle) -> Iterator[None]:
    """Replace a past day's repeats of one thing at one spot with a summary, oldest day first."""
    used, budget = cycle.writer.disk_use()
    excess = used - _ROOMY * budget
    if excess <= 0:
        return
    for numbers in (yield from _routines(cycle)):
        read = yield from cycle.read(cycle.select(_ROUTINE.where(handles=list(numbers))))
        # Eviction may since have given a handle to a new episode.
        found = {row: episode for row, episode in read if row.number == numbers[row.handle]}
        for repeats in _repeats(found):
            key = f'summary {repeats[0].id}'
            merged: list[Episode] = []
            for at in range(0, len(repeats), _AT_ONCE):
                yield
                with cycle.reader.snapshot() as snapshot:
                    some = [
                        r for r in repeats[at : at + _AT_ONCE] if _is_free(snapshot, r, found[r])
                    ]
                    if some and not cycle.is_outdated():
                        excess -= sum(row.size for row in some)
                        cycle.counts['summaries'] += not merged
                        cycle.counts['merged'] += len(some)
                        merged += [found[row] for row in some]
                        # One write does both, so a crash neither loses nor doubles any.
                        whole = draft.of_episode(summary.fields_of(merged) | {'key': key})
                        cycle.writer.merge(some, whole)
            if excess <= 0:
                return


def shed_attachments(cycle: Cycle) -> Iterator[None]:
    """Take the attachments of weak episodes. They are still found, by their vectors and text."""
    used, budget = cycle.writer.disk_use()
    if not bar(used / budget):
        return
    with cycle.reader.snapshot() as snapshot:
        rows = snapshot.select(Filters(has=('attachments',), lacks=('protected',)))
        strengths = snapshot.strengths(rows, for_eviction=True)
    for count, at in enumerate(np.argsort(strengths).tolist()):
        if strengths[at] >= bar(used / budget):
            return
        if count % _AT_ONCE == 0:
            yield
        for row in rows[at : at + 1]:
            if cycle.writer.shed(row):
                used -= row.size
                cycle.counts['shed'] += 1


def _routines(cycle: Cycle) -> Sliced[list[dict[int, int]]]:
    """Return each group that may be repeats, oldest first, as its rows' numbers by handle."""
    with cycle.reader.snapshot() as snapshot:
        yesterday = snapshot.now // DAY - 1
        rows = snapshot.select(_ROUTINE.where(until=yesterday * DAY))
    groups: dict[tuple[float, bool, int], list[tuple[float, int, int]]] = defaultdict(list)
    for at, row in enumerate(rows):
        if at % _SORTED_AT_ONCE == 0:
            yield
        day = row.stamp // DAY
        if day == row.last_seen // DAY < yesterday and row.importance < _SEVERE:
            groups[day, row.from_peer, row.gist].append((row.stamp, row.handle, row.number))
    large = sorted(item for item in groups.items() if len(item[1]) >= _MIN_REPEATS)
    return [{handle: number for _, handle, number in sorted(group)} for _, group in large]


def _is_free(snapshot: Snapshot, row: Row, episode: Episode) -> bool:
    """Tell whether an episode is as it was read, and nothing links to it."""
    return snapshot.read([row]) == [episode] and not snapshot.linked(row)


def _repeats(episodes: dict[Row, Episode]) -> Iterator[list[Row]]:
    """Yield the groups that differ only in their times and in measurements that are usual."""
    groups: dict[Any, dict[Row, list[float]]] = defaultdict(dict)
    for row, one in episodes.items():
        if len(one.text.encode()) <= _MAX_TEXT and summary.ATTRIBUTES.isdisjoint(one.attributes):
            measures = _measures(one.text)
            shared = (getattr(one, name) for name in summary.SHARED_FIELDS)
            alike = row.stamp // DAY, row.from_peer, row.gist, one.kind, *shared
            key = alike, frozenset(one.attributes.items()), *_spot(one), len(measures)
            groups[key][row] = measures
    for group in groups.values():
        usual = list(compress(group, ~_outliers(list(group.values()))))
        for at in range(0, len(usual) - _MIN_REPEATS + 1, _MAX_REPEATS):
            yield usual[at : at + _MAX_REPEATS]


def _spot(episode: Episode) -> list[Any]:
    geo = episode.geo
    return [
        geo and (round(geo.latitude / _GEO_CELL), round(geo.longitude / _GEO_CELL)),
        *(
            at and (at.frame, at.map_id, *(round(metres / _CELL) for metres in (at.x, at.y, at.z)))
            for at in (episode.pose, episode.target)
        ),
    ]


def _measures(text: str) -> list[float]:
    """Return the numbers in a text, with their signs."""
    return [float(number.replace('\u2212', '-')) for number in _NUMBER.findall(text)]


def _outliers(measures: list[list[float]]) -> Mask:
    """Tell for each row whether any of its values is far from the median of its column."""
    deviations = np.abs(measures - np.median(measures, axis=0))
    return np.asarray((deviations > _OUTLIER * np.median(deviations, axis=0)).any(axis=1))
