"""What holds for a subject, and what is blocked. Reports count by their time, not by arrival."""

import math
from functools import partial
from typing import NamedTuple

from memory_node.derived.evictions import Evictions
from memory_node.derived.view import DerivedView
from memory_node.episode import Episode
from memory_node.geometry import Pose
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import Row, Rows, Snapshot
from memory_node.results import UNKNOWN, State
from memory_node.text import wording
from memory_node.text.terms import name_key

_MAX_HISTORY = 30
_MAX_EVIDENCE = 5
_DEFAULT_EXTENT = 1.0
_REPORTS = Filters(has=('state',))


def blocking_states(snapshot: Snapshot) -> set[str]:
    """Return the values of a state that block the way, in lower case."""
    return {value.strip().casefold() for value in snapshot.config.blocking_states}


class Obstacle(NamedTuple):
    """The current report that bars the way, and the ball that it covers."""

    report: Episode
    centre: Pose
    extent: float


class States(DerivedView):
    """Works states out from the reports when it is asked."""

    name = 'states'

    def state(self, subject: str, at: float | None, namespaces: tuple[str, ...]) -> State:
        """Return a subject's state at a time; with None, as last reported."""
        snapshot, keys = self.snapshot, [name_key(subject)]
        reports = _REPORTS.where(subjects=keys, namespaces=namespaces)
        rows = self._latest(reports.where(until=at))
        if not rows and not snapshot.count(EVERYTHING.where(subjects=keys)):
            keys = shortened_to(keys[0].split(), self.subjects(namespaces))
            reports = reports.where(subjects=keys if len(keys) == 1 else ())
            rows = self._latest(reports.where(until=at))
        if snapshot.robots and len(owners := snapshot.count_by('owner', reports)) > 1:
            return self._of_several(subject, reports.where(until=at), sorted(owners))
        history = snapshot.read(rows[-_MAX_HISTORY:])
        evicted = partial(snapshot.view(Evictions).latest, 'state', keys, namespaces, until=at)
        if not history:
            if evicted() is not None and (snapshot.count(reports) or evicted(surely=True)):
                return _evicted(subject)
            when = '' if at is None else ' by then'
            return State(subject, summary=f'Nothing was reported about {subject}{when}.')
        newest, last, now = history[-1], rows[-1], snapshot.now
        moment = now if at is None else at
        # Reports are missing up to this time, so only those after it follow one another.
        gap = -math.inf if (lost := evicted()) is None else lost
        if gap >= min(last.last_seen, moment):
            # The newest report is never evicted, though an older one is newest after a `forget`.
            is_newest = at is None or snapshot.count(reports.where(until=at)) == snapshot.count(
                reports
            )
            later = math.nextafter(last.last_seen, math.inf)
            if not is_newest or (later <= moment and evicted(later, surely=True) is not None):
                return _evicted(newest.subject)
        history = [one for one in history[:-1] if one.last_seen > gap] + [newest]
        values, stamps, seen, valid = map(rows.field, ('state', 'stamp', 'last_seen', 'valid_for'))
        # A value dates from its last change, or from the last time that it had lapsed.
        start = len(rows) - 1
        while start and values[start - 1] == last.state:
            if stamps[start] > seen[start - 1] + valid[start - 1]:
                break
            start -= 1
        evidence = history[::-1][: min(_MAX_EVIDENCE, len(rows) - start)]
        if self.has_lapsed(last, at):
            told = f'it was {newest.state} {wording.ago(newest.last_seen, now)}, and has lapsed'
            summary = f'The state of {newest.subject} is unknown: {told}.'
            since = min(last.last_seen + last.valid_for, moment)
            return State(
                newest.subject, False, UNKNOWN, since, newest.state, evidence, history, summary
            )
        holds = f'{newest.subject} {"is" if at is None else "was"} {newest.state}'
        if lost is not None and (not start or seen[start - 1] <= gap):
            reported = wording.ago(min(newest.last_seen, moment), now)
            summary = f'{holds}, as reported {reported}; earlier reports may have been evicted.'
            return State(newest.subject, True, newest.state, None, '', evidence, history, summary)
        since, previous = min(stamps[start:]), ''
        other = next((n for n in reversed(range(start)) if values[n] != last.state), None)
        if other is not None and seen[other] > gap:
            # A long report may have been interrupted by another.
            since = max(since, min(seen[other], newest.last_seen, moment))
            previous = ''.join(one.state for one in snapshot.read(rows[other : other + 1]))
        before = f'; before that, {previous}' if previous else ''
        summary = f'{holds}, since {wording.ago(since, now)}{before}.'
        return State(
            newest.subject, True, newest.state, since, previous, evidence, history, summary
        )

    def has_lapsed(self, report: Row, at: float | None = None) -> bool:
        """Tell whether a report is past its `valid_for`, or may be for all that is known."""
        snapshot = self.snapshot
        if at is None and not snapshot.is_clock_set and report.origin != snapshot.origin:
            return report.valid_for != math.inf
        return (snapshot.now if at is None else at) > report.last_seen + report.valid_for

    def obstacles(self, namespaces: tuple[str, ...] = ()) -> list[Obstacle]:
        """Return the subjects whose current state is one of `Config.blocking_states`."""
        snapshot = self.snapshot
        namespaces = namespaces or snapshot.world()
        blocking = blocking_states(snapshot)
        current = EVERYTHING.where(states=blocking, namespaces=namespaces, has=('current',))
        reports = snapshot.read(r for r in snapshot.select(current) if not self.has_lapsed(r))
        return [found for report in reports if (found := self._located(report, namespaces))]

    def subjects(self, namespaces: tuple[str, ...] = ()) -> list[str]:
        """Return the `name_key` of each subject that has a state."""
        found = self.snapshot.count_by('subject', _REPORTS.where(namespaces=namespaces))
        return [key for key in found if key]

    def values(self, key: str) -> list[str]:
        """Return the values that a subject has had."""
        return list(self.snapshot.count_by('state', _REPORTS.where(subjects=(key,))))

    def own_name(self, key: str) -> str:
        """Return a subject as it was written."""
        rows = self.snapshot.select(EVERYTHING.where(subjects=(key,)), 'newest', 1)
        return next((episode.subject for episode in self.snapshot.read(rows)), key)

    def _latest(self, reports: Filters) -> Rows:
        """Return the reports, oldest first; of an archive's, only those back to another value."""
        if not self.snapshot.robots:
            return self.snapshot.select(reports, 'oldest')
        limit = _MAX_HISTORY
        while len(rows := self.snapshot.select(reports, 'newest', limit)) == limit:
            if len(set(rows.field('state'))) > 1:
                break
            limit *= 8
        return rows[::-1]

    def _of_several(self, subject: str, reports: Filters, owners: list[str]) -> State:
        """Refuse to make one state of several robots' own, and tell the last report of a few."""
        snapshot, robots = self.snapshot, [one for one in owners if one]
        each = (reports.where(robots=(robot,)) for robot in robots[:_MAX_EVIDENCE])
        rows = [row for one in each for row in snapshot.select(one, 'newest', 1)]
        told = [
            f'{row.robot}: {row.state}, {wording.ago(row.last_seen, snapshot.now)}' for row in rows
        ]
        listed = f' ({wording.listed(told, len(robots), "; ")})' if told else ''
        summary = f'Each robot has its own {subject}; say which{listed}.'
        history = snapshot.read(sorted(rows, key=lambda row: row.last_seen))
        return State(subject, history=history, summary=summary)

    def _located(self, report: Episode, namespaces: tuple[str, ...]) -> Obstacle | None:
        places, extent = self.snapshot.places, report.extent
        place = places.named(report.subject, (report.ns,)) or places.named(
            report.subject, namespaces
        )
        if report.target:
            centre = report.target
        elif place and isinstance(place.centre, Pose):
            centre, extent = place.centre, place.extent if extent is None else extent
        elif report.pose and not report.source.startswith('/'):
            centre = report.pose
        else:  # A topic's report only has where the robot happened to be when it came.
            return None
        return Obstacle(report, centre, _DEFAULT_EXTENT if extent is None else extent)


def _evicted(subject: str) -> State:
    summary = f'The state of {subject} is unknown: reports of that time may have been evicted.'
    return State(subject, summary=summary)


def shortened_to(said: list[str], keys: list[str]) -> list[str]:
    """Return the subjects that some terms are short for: 'valve 3' for 'irrigation valve 3'."""
    found = []
    for key in keys:
        parts = key.split()
        nouns = [part for part in parts if len(part) > 1 and not part[0].isdecimal()]
        rest = iter(parts)
        is_number = said == parts[-len(said) :] and len(' '.join(said)) > 2  # '204', or 'Q1'
        if nouns and (nouns[-1] in said or is_number) and all(term in rest for term in said):
            found.append(key)
    return found
