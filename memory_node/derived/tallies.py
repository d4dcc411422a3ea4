"""How actions ended, counted apart from their episodes so that eviction cannot bias a rate."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memory_node import validation
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.episode import OUTCOMES, Episode
from memory_node.reader import Snapshot
from memory_node.results import Outcomes
from memory_node.text.terms import name_key

_MAX_NAME_BYTES = 148  # So that three of them fit in a key
_KEPT = 10
_RECENT, _BAD = 5, 3
_WEIGHT_OF_OLDER = 0.7
_WARN_FOR = 86_400.0
_SAME_TIME = 1e-3


class Tally(NamedTuple):
    """What an action is counted under. `hour` is the local hour of the day."""

    ns: str
    subject: str
    place: str
    hour: int
    outcome: str


class Tallies(DerivedView):
    """How many actions there have been of each `Tally`."""

    name = 'tally'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self.counts: Counter[Tally] = Counter()

    def outcomes(
        self, subjects: set[str] | None, place: str, namespaces: Sequence[str]
    ) -> Outcomes:
        """Add up the tallies of some subjects, given by `name_key`, at a place, in namespaces."""
        total: Counter[str] = Counter()
        groups: dict[str, dict[str, Counter[str]]] = {
            field: defaultdict(Counter) for field in ('subject', 'place')
        }
        spelt: dict[str, str] = {}
        wanted_place = place and name_key(place)
        for tally, count in self.counts.items():
            if not count or (namespaces and tally.ns not in namespaces):
                continue
            if subjects is not None and name_key(tally.subject) not in subjects:
                continue
            if wanted_place and name_key(tally.place) != wanted_place:
                continue
            total[tally.outcome] += count
            for field, name in (('subject', tally.subject), ('place', tally.place)):
                if name:
                    groups[field][spelt.setdefault(name_key(name), name)][tally.outcome] += count
        by = {
            f'by_{f}': {n: outcomes_of(c) for n, c in group.items()} for f, group in groups.items()
        }
        return outcomes_of(total, **by)

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        self.counts[Tally(*key)] = value

    def mark(self, episode: Episode) -> Any:
        if not episode.outcome:
            return None
        names = episode.ns, episode.subject, self.snapshot.places.name_around(episode)
        hour = time.localtime(max(episode.last_seen, 0)).tm_hour
        return [*(_cut(name, _MAX_NAME_BYTES) for name in names), hour, episode.outcome]

    def put(self, episode: Episode, record: Mapping[str, Any]) -> None:
        self._count(record, 1)

    def remove(self, episode: Episode, record: Mapping[str, Any], *, forgotten: bool) -> None:
        self._count(record, -1)

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        *names, hour, outcome = validation.as_list('a tally', key, 5, 5)
        for name in (*names, outcome):
            validation.word('a name in a tally', name)
        validation.as_int('the hour', hour, 0, 23)
        validation.as_int('a count', value)

    def restore(self, key: ViewKey, value: Any) -> None:
        # A node may have counted on since an import that was cut short.
        super().restore(key, max(value, self.counts[Tally(*key)]))

    def _count(self, record: Mapping[str, Any], step: int) -> None:
        if mark := record.get(self.name):
            tally = Tally(*mark)
            self.counts[tally] = max(0, self.counts[tally] + step)
            self.table.put(tally, self.counts[tally])


class Trends(DerivedView):
    """This robot's last few outcomes, with their times, for each subject and for each place."""

    name = 'trend'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        # By namespace, 'subject' or 'place', and name key: the name, and [time, succeeded] pairs
        self._runs: dict[ViewKey, list[Any]] = {}
        self._inherited: set[float] = set()  # Times that this run's clock did not give

    def valence(self, of: str, keys: set[str], namespaces: Sequence[str]) -> float | None:
        """Return a running mean from -1, all failed, to 1, in which newer outcomes count more."""
        ended = sorted(
            one
            for (ns, kind, key), (_, run) in self._runs.items()
            if kind == of and key in keys and (not namespaces or ns in namespaces)
            for one in run
        )[::-1]
        weights = [_WEIGHT_OF_OLDER**age for age in range(len(ended))]
        total = sum(
            w if succeeded else -w for w, (_, succeeded) in zip(weights, ended, strict=True)
        )
        return total / sum(weights) if ended else None

    def warnings(self, now: float) -> list[str]:
        """Say what has turned bad within the last day, and has not yet worked twice running."""
        found = []
        for (_, of, _), (name, run) in self._runs.items():
            recent = [succeeded for _, succeeded in run[-_RECENT:]]
            if (
                recent.count(False) >= _BAD
                and not all(recent[-2:])
                and now - run[-1][0] < _WARN_FOR
            ):
                what = name if of == 'subject' else f'actions at {name}'
                found.append(f'{what} failed {recent.count(False)} of the last {len(recent)} times')
        return found

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        self._runs[key] = value
        self._inherited.update(when for when, _ in value[1])

    def put(self, episode: Episode, record: Mapping[str, Any]) -> None:
        for key, name in _trends_of(record):
            ended = self._runs[key][1] if key in self._runs else []
            new = [episode.last_seen, episode.outcome == 'succeeded']
            self._replace(key, name, sorted([*ended, new])[-_KEPT:])

    def remove(self, episode: Episode, record: Mapping[str, Any], *, forgotten: bool) -> None:
        for key, _ in _trends_of(record):
            name, ended = self._runs.get(key, ('', []))
            for at, (when, succeeded) in reversed(list(enumerate(ended))):
                same = succeeded == (episode.outcome == 'succeeded')
                # The first release left the time alone when an amendment moved `last_seen` on.
                if same and episode.stamp - _SAME_TIME < when < episode.last_seen + _SAME_TIME:
                    self._replace(key, name, ended[:at] + ended[at + 1 :])
                    break

    def correct(self, low: float, high: float, offset: float) -> None:
        for key, (name, ended) in list(self._runs.items()):
            if wrong := {when for when, _ in ended if low <= when <= high} - self._inherited:
                moved = ([when + offset * (when in wrong), how] for when, how in ended)
                self._replace(key, name, sorted(moved))

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        name, outcomes = validation.as_list('a trend', value, 2, 2)
        for word in (*validation.as_list('key', key, 3, 3), name):
            validation.word('a name in a trend', word)
        for ended in validation.as_list('outcomes', outcomes, 1):
            validation.number('a time', validation.as_list('an outcome', ended, 2, 2)[0])
            validation.flag('an outcome', ended[1])

    def _replace(self, key: ViewKey, name: str, ended: list[Any]) -> None:
        if ended:
            self._runs[key] = [name, ended]
            self.table.put(key, self._runs[key])
        else:
            del self._runs[key]
            self.table.delete(key)


def _trends_of(record: Mapping[str, Any]) -> list[tuple[ViewKey, str]]:
    """Return the key and the name of each trend that a record's outcome is part of."""
    mark = record.get(Tallies.name)
    if not mark or 'peer' in record or (tally := Tally(*mark)).outcome == 'canceled':
        return []
    named = (('subject', tally.subject), ('place', tally.place))
    return [((tally.ns, of, _cut(name_key(name), 200)), name) for of, name in named if name]


def outcomes_of(counts: Mapping[str, int], **more: Any) -> Outcomes:
    """Make `Outcomes` of a count for each outcome."""
    succeeded, failed, canceled = (counts.get(outcome, 0) for outcome in OUTCOMES)
    return Outcomes(succeeded, failed, canceled, **more)


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors='ignore')
