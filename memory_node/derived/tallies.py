"""How actions ended, counted apart from their episodes so that eviction cannot bias a rate."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from memory_node import validation
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.episode import OUTCOMES, Episode
from memory_node.reader import Snapshot
from memory_node.results import Outcomes
from memory_node.text.terms import name_key

_MAX_NAME_BYTES = 148  # So that three of them fit in a key
ANY_HOUR = -1
_OTHERS = ' (others)'  # Ends the name under which subjects that start alike are counted together
_SHARE_OF_BUDGET, _MAX_BYTES, _OVERHEAD = 0.03, 2**20, 50
_AT_ONCE = 24
_TRENDS_SHARE, _TREND_BYTES, _MAX_TRENDS = 0.01, 200, 2000
_KEPT = 10
_RECENT, _BAD = 5, 3
_WEIGHT_OF_OLDER = 0.7
_WARN_FOR = 86_400.0
_SAME_TIME = 1e-3


class Tally(NamedTuple):
    """What an action is counted under. `hour` is the local hour of the day, or `ANY_HOUR`."""

    ns: str
    subject: str
    place: str
    hour: int
    outcome: str

    @property
    def size(self) -> int:
        """About its bytes on disk."""
        return _OVERHEAD + len(f'{self.ns}{self.subject}{self.place}'.encode())

    def folded(self) -> Iterator['Tally']:
        """Yield itself, and then ever wider tallies that take it in."""
        yield self
        yield (wider := self._replace(hour=ANY_HOUR))
        while wider.subject:
            yield (wider := wider._replace(subject=_shortened(wider.subject)))
        yield wider._replace(place='')


class Tallies(DerivedView):
    """How many actions there have been of each `Tally`.

    Beyond a share of the budget, the rarest are folded into wider ones, so every total holds.

    Attributes:
        has_folded: Some subjects may no longer be counted under their own names.
    """

    name = 'tally'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self.counts: Counter[Tally] = Counter()
        self.has_folded = False
        self._size = 0
        self._emptied: list[Tally] = []  # The first release kept them, with their names.
        self._stuck_at = 0  # A size that folding could not bring down

    def of_named(self) -> dict[Tally, int]:
        """Return the counts of the subjects that are not folded in with others."""
        return {t: count for t, count in self.counts.items() if not t.subject.endswith(_OTHERS)}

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
            if namespaces and tally.ns not in namespaces:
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
        if value:
            self._set(Tally(*key), value)
        else:
            self._emptied.append(Tally(*key))

    def mark(self, episode: Episode) -> Any:
        if not episode.outcome:
            return None
        names = episode.ns, episode.subject, self.snapshot.places.name_around(episode)
        hour = time.localtime(max(episode.last_seen, 0)).tm_hour
        return [*(_cut(name, _MAX_NAME_BYTES) for name in names), hour, episode.outcome]

    def put(self, episode: Episode, record: Mapping[str, Any]) -> None:
        if mark := record.get(self.name):
            self._add(Tally(*mark), 1)

    def remove(self, episode: Episode, record: Mapping[str, Any], *, forgotten: bool) -> None:
        if mark := record.get(self.name):
            own = Tally(*mark)
            # A place that was forgotten has left the tallies, but perhaps not every record.
            wider = (*own.folded(), *own._replace(place='').folded())
            if tally := next((one for one in wider if one in self.counts), None):
                self._add(tally, -1)

    def trim(self) -> Iterator[None]:
        if self._emptied:
            yield from self._drop_emptied()
        limit = min(_MAX_BYTES, _SHARE_OF_BUDGET * self.table.budget)
        if self._size > max(limit, 1.1 * self._stuck_at):
            # Names matter more than hours, but hours are left some of the room.
            yield from self._fold_names(0.5 * limit)
            yield from self._fold_hours(0.8 * limit)
            self._stuck_at = self._size if self._size > limit else 0

    def forget_place(self, key: str) -> Iterator[None]:
        there = [tally for tally in self.counts if name_key(tally.place) == key]
        yield from self._move((tally, tally._replace(place='')) for tally in there)

    def save(self) -> None:
        for _ in self._drop_emptied():
            pass

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        cls.check_mark(key, ANY_HOUR)
        validation.as_int('a count', value)

    @staticmethod
    def check_mark(mark: Any, first_hour: int = 0) -> None:
        """Raise `InvalidInputError` for what is not a tally."""
        *names, hour, outcome = validation.as_list('a tally', mark, 5, 5)
        for name in (*names, outcome):
            validation.word('a name in a tally', name)
        validation.as_int('the hour', hour, first_hour, 23)

    def restore(self, key: ViewKey, value: Any) -> None:
        # A node may have counted on since an import that was cut short.
        if value > self.counts[Tally(*key)]:
            super().restore(key, value)

    def _set(self, tally: Tally, count: int) -> None:
        self._size += tally.size * (bool(count) - (tally in self.counts))
        self.has_folded |= tally.hour == ANY_HOUR
        if count:
            self.counts[tally] = count
        else:
            del self.counts[tally]

    def _add(self, tally: Tally, step: int) -> None:
        self._set(tally, count := self.counts[tally] + step)
        if count:
            self.table.put(tally, count)
        else:
            self.table.delete(tally)

    def _move(self, moves: Iterable[tuple[Tally, Tally]]) -> Iterator[None]:
        at = 0
        for at, (tally, wider) in enumerate(moves, 1):
            count = self.counts[tally]
            self._add(tally, -count)
            self._add(wider, count)
            if at % _AT_ONCE == 0:
                yield
        if at % _AT_ONCE:
            yield

    def _drop_emptied(self) -> Iterator[None]:
        while self._emptied:
            for tally in self._emptied[-_AT_ONCE:]:
                if tally not in self.counts:
                    self.table.delete(tally)
            del self._emptied[-_AT_ONCE:]
            yield

    def _by_subject(self) -> dict[tuple[str, str], list[Tally]]:
        """Group the tallies by namespace and `name_key`, the oldest group first."""
        groups = defaultdict(list)
        for tally in self.counts:
            groups[tally.ns, name_key(tally.subject)].append(tally)
        return groups

    def _fold_names(self, room: float) -> Iterator[None]:
        """Shorten the rarest subjects, until the tallies would fit `room` without their hours."""
        totals: Counter[tuple[str, str]] = Counter()
        # By subject: what its tallies are to become, and which ones each of those takes in
        planned: dict[tuple[str, str], dict[Tally, list[Tally]]] = defaultdict(dict)
        for name, tallies in self._by_subject().items():
            for tally in tallies:
                planned[name].setdefault(tally._replace(hour=ANY_HOUR), []).append(tally)
                totals[name] += self.counts[tally]
        size = sum(tally.size for group in planned.values() for tally in group)
        rarest = [(total, age, name) for age, (name, total) in enumerate(totals.items())]
        heapq.heapify(rarest)
        while size > room and rarest:
            total, _, name = heapq.heappop(rarest)
            if total != totals[name] or not name[1]:  # It has grown since, or has no name to lose.
                continue
            for tally, parts in planned.pop(name).items():
                wider = tally._replace(subject=_shortened(tally.subject))
                group = planned[into := (tally.ns, name_key(wider.subject))]
                size += wider.size * (wider not in group) - tally.size
                group.setdefault(wider, []).extend(parts)
                totals[into] += sum(map(self.counts.__getitem__, parts))
                heapq.heappush(rarest, (totals[into], len(self.counts), into))
            del totals[name]
        moves = [
            (part, tally._replace(place='') if size > room and not tally.subject else tally)
            for group in planned.values()
            for tally, parts in group.items()
            for part in parts
            if part.subject != tally.subject or (size > room and part.place and not part.subject)
        ]
        yield from self._move(moves)

    def _fold_hours(self, room: float) -> Iterator[None]:
        groups = sorted(self._by_subject().values(), key=lambda g: sum(self.counts[t] for t in g))
        for tallies in groups:
            if self._size > room and len(tallies) > 1:
                timed = [tally for tally in tallies if tally.hour != ANY_HOUR]
                yield from self._move((one, one._replace(hour=ANY_HOUR)) for one in timed)


class Trends(DerivedView):
    """This robot's last few outcomes, with their times, for each subject and for each place.

    Beyond a share of the budget, those that have been idle the longest are dropped.
    """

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

    def trim(self) -> Iterator[None]:
        limit = min(_MAX_TRENDS, _TRENDS_SHARE * self.table.budget / _TREND_BYTES)
        if len(self._runs) > limit:
            # Those with one outcome go first, so that subjects used once push out no others.
            weight = {key: (len(run) > 1, run[-1][0]) for key, (_, run) in self._runs.items()}
            dropped = sorted(weight, key=weight.__getitem__)[: -int(0.8 * limit)]
            for at in range(0, len(dropped), _AT_ONCE):
                for key in dropped[at : at + _AT_ONCE]:
                    self._replace(key, '', [])
                yield

    def forget_place(self, key: str) -> Iterator[None]:
        for one in [one for one in self._runs if one[1:] == ('place', _cut(key, 200))]:
            self._replace(one, '', [])
            yield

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


def _shortened(subject: str) -> str:
    """Drop a subject's numbers, or else its last word: 'deliver order 17' is 'deliver order'."""
    words = subject.removesuffix(_OTHERS).split()
    kept = [word for word in words if not any(map(str.isdecimal, word))]
    kept = kept if len(kept) < len(words) else words[:-1]
    return ' '.join(kept) + _OTHERS if kept else ''


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors='ignore')
