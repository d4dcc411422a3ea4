"""What failed, what was tried next, and what worked."""

import math
import re
from dataclasses import replace

import numpy as np

from memory_node.derived.destinations import Destinations
from memory_node.derived.evictions import Evictions
from memory_node.derived.procedures.offering import Procedures
from memory_node.derived.tallies import Tallies, Trends, outcomes_of
from memory_node.derived.view import DerivedView
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import Row
from memory_node.results import Lesson, Outcomes, Procedure
from memory_node.text import wording
from memory_node.text.terms import name_key

_MAX_TRIED = 50
_ENDED = Filters(has=('outcome',))
_HUMP = re.compile('(?<=[a-z])(?=[A-Z])')  # As in NavigateToPose
_DERIVING = ('i', 'eri', 'ment', 'ag', 'al')  # What the stemmer leaves of a noun's ending


class Lessons(DerivedView):
    """Works lessons out from the actions when it is asked."""

    name = 'lessons'

    def lesson(self, subject: str, filters: Filters) -> Lesson | None:
        """Return the lesson of the latest failure that passes the filters, if there is one."""
        snapshot = self.snapshot
        failures = self.actions(subject, filters).where(outcomes=('failed',), has=())
        for latest in snapshot.select(failures, 'newest', 1):
            same = EVERYTHING.where(
                subjects=(latest.subject,),
                namespaces=(latest.ns,),
                outcomes=('failed', 'succeeded'),
                robots=(latest.robot,),  # What another did next fixed nothing on this one.
                **{'has' if latest.from_peer else 'lacks': ('from_peer',)},
            )
            attempts = snapshot.select(same, 'oldest')
            every = np.arange(len(attempts))
            at = attempts.field('handle').index(latest.handle)
            kept = every[Destinations(snapshot, attempts, same).same_as(at, every)].tolist()
            ended = np.array(attempts.field('outcome'), object)[kept]
            start = end = kept.index(at)
            while start and ended[start - 1] == 'failed':
                start -= 1
            while end < len(ended) and ended[end] == 'failed':
                end += 1
            shown = kept[start : start + 1] + kept[start + 1 : end][-_MAX_TRIED:]
            run, fix = ([attempts[at] for at in some] for some in (shown, kept[end : end + 1]))
            evictions, of = snapshot.view(Evictions), ((latest.subject,), (latest.ns,))
            since, until = run[0].last_seen, fix[0].last_seen if fix else None
            # With the success that ended it gone, the next one would pass for the fix.
            lost_fix = evictions.latest('fix', *of, since, until) is not None
            lesson = self._of_run(run, end - start, [] if lost_fix else fix, lost_fix=lost_fix)
            if lesson and not lesson.procedure:
                lesson = replace(lesson, procedure=self._of_a_peer(lesson, filters.namespaces))
            others = failures.where(outcome='failed', since=math.nextafter(since, math.inf))
            if lesson and evictions.may_match(others):
                summary = f'{lesson.summary} Later failures may have been evicted.'
                return replace(lesson, summary=summary)
            return lesson
        return None

    def outcomes(self, subject: str, place: str, namespaces: tuple[str, ...]) -> Outcomes:
        """Return the tallies of a subject, of a place, or of both."""
        meant = self.meant_by(subject) if subject else None
        tallies = self.snapshot.view(Tallies)
        found = tallies.outcomes(meant, place, namespaces)
        if meant and tallies.has_folded:
            found = self._at_least_stored(found, meant, place, namespaces)
        if bool(subject) == bool(place):
            return found
        of, keys = ('place', {name_key(place)}) if meant is None else ('subject', meant)
        return replace(found, trend=self.snapshot.view(Trends).valence(of, keys, namespaces))

    def actions(self, subject: str, filters: Filters) -> Filters:
        """Narrow filters to the ended actions of a subject, or with it as a label; with '', all."""
        if meant := self.meant_by(subject):
            return filters.where(has=('outcome',), subjects=meant)
        return filters.where(has=('outcome',), labels=(subject,) if subject else ())

    def subjects(self) -> list[str]:
        """Return the `name_key` of each subject that has actions, evicted ones included."""
        keys = set(map(name_key, self._names()))
        if self.snapshot.view(Tallies).has_folded:  # Then only its episodes may name a subject.
            keys.update(filter(None, self.snapshot.count_by('subject', _ENDED)))
        return sorted(keys)

    def meant_by(self, subject: str) -> set[str]:
        """Return the subjects that a name is short for. An action's stands for its destinations."""
        named = self.named_by(subject)
        actions = [self.own_name(key) for key in named if self.snapshot.has_label(key)]
        servers = [
            _ENDED.where(labels=(one,)) for one in {subject, *actions} if self.is_server(one)
        ]
        return named.union(*(self.snapshot.count_by('subject', goals) for goals in servers))

    def named_by(self, subject: str) -> set[str]:
        """Return the subjects that a name stands for: itself, or else those that start with it.

        Failing both, and if it is no label, it stands for those that have all its words.
        """
        key, is_folded = name_key(subject), self.snapshot.view(Tallies).has_folded
        if key and is_folded and self.snapshot.count(_ENDED.where(subjects=(key,))):
            return {key}
        if key in (known := self.subjects()):
            return {key}
        longer = {name for name in known if name.startswith(f'{key} ')}
        if longer or not key or self.snapshot.has_label(key):
            return longer
        names = {one: one for one in known} | self.own_names()
        return {one for one, name in names.items() if _has_all(name, key.split())}

    def own_name(self, key: str) -> str:
        """Return a subject of actions as it was written."""
        names = (tally.subject for tally in self.snapshot.view(Tallies).counts)
        if name := next((name for name in names if name_key(name) == key), ''):
            return name
        newest = self.snapshot.select(_ENDED.where(subjects=(key,)), 'newest', 1)
        return next((episode.subject for episode in self.snapshot.read(newest)), key)

    def own_names(self) -> dict[str, str]:
        """Return all the subjects of actions as they were written, by `name_key`."""
        return {name_key(name): name for name in sorted(self._names())}

    def is_server(self, name: str) -> bool:
        """Tell whether a name is 'navigation' or an action server's. Goals have those as labels."""
        snapshot = self.snapshot
        if not snapshot.has_label(name_key(name)):
            return False
        newest = snapshot.select(_ENDED.where(labels=(name,)), 'newest', 1)
        return any('action' in one.attributes for one in snapshot.read(newest))

    def _names(self) -> set[str]:
        return {tally.subject for tally in self.snapshot.view(Tallies).counts} - {''}

    def _at_least_stored(
        self, tallied: Outcomes, subjects: set[str], place: str, namespaces: tuple[str, ...]
    ) -> Outcomes:
        """Make up for tallies that were folded away, with the actions that are still stored."""
        actions = _ENDED.where(subjects=subjects, namespaces=namespaces)
        if named := self.snapshot.places.named(place, namespaces):
            actions.near, actions.radius = named.bounds()
        counts = self.snapshot.count_by('outcome', actions) if named or not place else {}
        stored = outcomes_of(counts)
        totals = [one.succeeded + one.failed + one.canceled for one in (stored, tallied)]
        return stored if totals[0] > totals[1] else tallied

    def _of_run(
        self, failures: list[Row], count: int, success: list[Row], *, lost_fix: bool
    ) -> Lesson | None:
        snapshot = self.snapshot
        first = next(iter(snapshot.read(failures[:1])), None)
        if first is None:
            return None
        tried = snapshot.read(failures[1:])
        fix = next(iter(snapshot.read(success)), None)
        again = f', and {wording.times(count - 1)} more' if tried else ''
        ending = 'what worked may have been evicted' if lost_fix else 'nothing has worked yet'
        ending = f'what worked was {wording.what(fix, reasoned=True)}' if fix else ending
        action = wording.action(first) if first.subject else 'An action'
        summary = (
            f'{action} failed {wording.ago(first.last_seen, snapshot.now)} '
            f'({wording.what(first)}){again}; {ending}.'
        )
        offered = snapshot.view(Procedures).offered(first.subject, first.text, (first.ns,))
        return Lesson(first.subject, first, tried, fix, summary, offered[0] if offered else None)

    def _of_a_peer(self, lesson: Lesson, namespaces: tuple[str, ...] | None) -> Procedure | None:
        """Return a procedure that another robot has learnt, in a namespace of its own."""
        snapshot, failure = self.snapshot, lesson.failure
        offered = snapshot.view(Procedures).offered(failure.subject, failure.text, namespaces or ())
        rows = ((one, snapshot.find(one.id)) for one in offered)
        return next((one for one, row in rows if row and (row.from_peer or row.robot)), None)


def _has_all(name: str, wanted: list[str]) -> bool:
    parts = name_key(_HUMP.sub(' ', name)).split()
    return all(any(_are_akin(term, part) for part in parts) for term in wanted)


def _are_akin(one: str, other: str) -> bool:
    """Tell whether two stems are one word's, as those of 'deliver' and 'delivery' are."""
    short, long = sorted((one, other), key=len)
    is_derived = len(short) >= 4 and long.startswith(short) and long[len(short) :] in _DERIVING
    return one == other or is_derived
