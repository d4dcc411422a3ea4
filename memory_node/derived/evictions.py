"""When the evicted episodes were, so that an answer can tell 'none' from 'no longer known'."""

import math
import zlib
from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from typing import Any, Literal

from memory_node import intervals, validation
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.intervals import Span
from memory_node.query import Filters
from memory_node.reader import Row, Snapshot
from memory_node.summary import SUMMARY
from memory_node.text.terms import name_key

EVICTED = 'episodes of that time were evicted'
# Episodes are listed by kind; reports, actions, failures and their fixes also by subject.
Group = Literal['kind', 'state', 'action', 'failure', 'fix', 'incident', 'view']
_LIMITS: dict[str, tuple[int, int]] = {  # How many names a group keeps apart, and spans for each
    'kind': (16, 16),
    'state': (96, 3),
    'action': (16, 3),
    'failure': (16, 4),
    'fix': (16, 4),
    'incident': (4, 8),
    'view': (4, 1),
}
_Name = tuple[int, int]  # The CRCs of a namespace and of a name, which keep no words
_ANY = -1
_OTHERS = _ANY, _ANY


class Evictions(DerivedView):
    """Spans of time that hold all that was evicted. To stay small they widen, and never shrink.

    A store may have lost episodes that are not listed: to an earlier release, or to damage. All
    time up to `Snapshot.evicted_until` is then in doubt.
    """

    name = 'evictions'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._groups: dict[str, dict[_Name, list[Span]]] = {group: {} for group in _LIMITS}
        self._listed_until = self._unlisted_until = -math.inf

    def may_match(self, filters: Filters) -> bool:
        """Tell whether an evicted episode may have passed some filters."""
        if self.snapshot.evicted_until is None:
            return False
        subjects = (name_key(filters.subject),) if filters.subject else filters.subjects
        tests: list[tuple[Group, Collection[str] | None]] = [
            ('kind', (*filters.kinds, SUMMARY) if filters.kinds else None)
        ]
        if filters.outcome == 'failed':
            tests.append(('failure', subjects))
        elif filters.outcome or 'outcome' in filters.has:
            tests.append(('action', subjects))
        if filters.states is not None or 'state' in filters.has:
            tests.append(('state', subjects))
        if filters.min_importance >= INCIDENT_IMPORTANCE:
            tests.append(('incident', None))
        span = filters.since, filters.until
        return all(self.latest(*test, filters.namespaces, *span) is not None for test in tests)

    def latest(
        self,
        group: Group,
        names: Collection[str] | None = None,
        namespaces: Collection[str] | None = None,
        since: float | None = None,
        until: float | None = None,
        *,
        surely: bool = False,
    ) -> float | None:
        """Return the last time in a span that an evicted episode may be of; None if there is none.

        With `surely`, only those count that are listed under one of the `names`.
        """
        spans = [] if surely or group == 'view' else [(-math.inf, self._unlisted())]
        wanted = None if names is None else set(map(_crc, names))
        readable = set(map(_crc, namespaces or ()))
        for (ns, name), listed in self._groups[group].items():
            if name == _ANY:
                spans += () if surely else listed
            elif (wanted is None or name in wanted) and (not readable or ns in readable):
                spans += listed
        since, until = -math.inf if since is None else since, math.inf if until is None else until
        last = max((end for _, end in intervals.within(spans, since, until)), default=-math.inf)
        return None if last == -math.inf else last

    def add(self, rows: Iterable[Row], fixes: Container[int]) -> None:
        """List episodes before `evicted_until` counts them. `fixes` has those rows' handles."""
        self._unlisted_until = self._unlisted()
        new: dict[tuple[str, str, str], list[Span]] = defaultdict(list)
        for row in rows:
            listed_in = (
                ('kind', row.kind, True),
                ('state', row.subject, row.state),
                ('action', row.subject, row.outcome),
                ('failure', row.subject, row.outcome == 'failed'),
                ('fix', row.subject, row.handle in fixes),
                ('incident', '', row.importance >= INCIDENT_IMPORTANCE - 1e-6),
            )
            span = min(row.stamp, row.last_seen), max(row.stamp, row.last_seen)
            for group, name, belongs in listed_in:
                if belongs:
                    new[group, row.ns, name].append(span)
            self._listed_until = max(self._listed_until, span[1])
        for (group, ns, name), spans in new.items():
            self._widen(group, (_crc(ns), _crc(name)), spans)
        self._store()

    def add_dropped(self, view: str, span: Span) -> None:
        """List a span of time of which a view has dropped some data."""
        self._widen('view', (_crc(''), _crc(view)), [span])
        self._store()

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        listed_until, unlisted_until, entries = value
        if listed_until is not None:
            self._listed_until = max(self._listed_until, listed_until)
        if unlisted_until is not None:
            self._unlisted_until = max(self._unlisted_until, unlisted_until)
        for group, ns, name, spans in entries:
            self._widen(group, (ns, name), spans)

    def correct(self, low: float, high: float, offset: float) -> None:
        # Which run's clock gave a span is not kept, so it stays where it is as well.
        moved = [
            (group, name, [(start + offset, end + offset) for start, end in wrong])
            for group, listed in self._groups.items()
            for name, spans in listed.items()
            if (wrong := intervals.within(spans, low, high))
        ]
        for group, name, spans in moved:
            self._widen(group, name, spans)
        if moved:
            self._store()

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.as_list('key', key, 0, 0)
        *times, entries = validation.as_list('the evictions', value, 3, 3)
        for time in times:
            validation.number('a time', 0 if time is None else time)
        for entry in validation.as_list('the evictions', entries):
            group, *crcs, spans = validation.as_list('an entry', entry, 4, 4)
            validation.choice('a group', group, tuple(_LIMITS))
            for crc in crcs:
                validation.as_int('a CRC', crc, _ANY, 2**32)
            for span in validation.as_list('spans', spans, 1):
                validation.as_numbers(span, 2)

    def restore(self, key: ViewKey, value: Any) -> None:
        self.load(key, value, 0)
        self._store()

    @staticmethod
    def unlisted(value: Any, evicted_until: float | None) -> list[Any] | None:
        """Return a value to restore, if an export's own does not list all that it has lost."""
        listed_until = -math.inf if value is None or value[0] is None else value[0]
        is_whole = evicted_until is None or evicted_until <= listed_until
        return None if is_whole else [None, evicted_until, []]

    def _unlisted(self) -> float:
        until = self.snapshot.evicted_until
        is_listed = until is None or until <= self._listed_until
        return max(self._unlisted_until, -math.inf if until is None or is_listed else until)

    def _widen(self, group: str, name: _Name, spans: list[Span]) -> None:
        listed, (max_names, max_spans) = self._groups[group], _LIMITS[group]
        listed[name] = _at_most(max_spans, [*listed.get(name, ()), *spans])
        if len(listed.keys() - {_OTHERS}) > max_names:
            oldest = min(listed.keys() - {_OTHERS}, key=lambda one: listed[one][-1][1])
            self._widen(group, _OTHERS, listed.pop(oldest))

    def _store(self) -> None:
        times = [t if t > -math.inf else None for t in (self._listed_until, self._unlisted_until)]
        entries = [
            [group, *name, spans]
            for group, listed in self._groups.items()
            for name, spans in listed.items()
        ]
        self.table.put((), [*times, entries])


def _at_most(count: int, spans: list[Span]) -> list[Span]:
    """Join spans across the shortest gaps, until only so many are left."""
    joined = intervals.union(spans)
    if len(joined) <= count:
        return joined
    after_gaps = sorted(range(1, len(joined)), key=lambda at: joined[at - 1][1] - joined[at][0])
    firsts = [0, *sorted(after_gaps[: count - 1])]
    ends = [*firsts[1:], len(joined)]
    return [(joined[a][0], joined[b - 1][1]) for a, b in zip(firsts, ends, strict=True)]


def _crc(name: str) -> int:
    return zlib.crc32(name.encode())
