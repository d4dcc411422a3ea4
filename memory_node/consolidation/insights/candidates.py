"""The patterns worth testing: where and when a subject fails, or an event recurs."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from memory_node.arrays import Mask
from memory_node.consolidation.cycle import Sliced
from memory_node.consolidation.insights import conditions
from memory_node.consolidation.insights.history import (
    Cluster,
    History,
    PlacedEpisode,
    moments,
    position,
)
from memory_node.consolidation.insights.patterns import (
    BURST,
    MIN_HITS,
    Case,
    CaseTable,
    Pattern,
    Population,
    calendar,
)
from memory_node.derived.tallies import ANY_HOUR, Tally
from memory_node.episode import CONCLUSIONS, Episode
from memory_node.query import Filters
from memory_node.text import gist
from memory_node.text.terms import name_key

_MAX_READ = 3000  # Of one family of subjects
_ENDED = ('succeeded', 'failed')
# These report how an action ended, so they would only predict themselves.
_RESULT = re.compile(
    r'(?<![a-z])(fail|err|abort|succe|result|status|outcome|timeout|timed|incident|retr|attempt'
    r'|duration|summary|feedback|preempt|reason|cause|end_p|destination|steps|trouble'
    r'|recover|missed|timeline)',
    re.IGNORECASE,
)
_MAX_OTHERS = 1500


def of_failures(history: History, ns: str, events: list[Cluster]) -> Iterator[Pattern | int | None]:
    """Yield all that is worth testing in a namespace. None is a pause."""
    families: dict[str, dict[Tally, int]] = defaultdict(dict)
    for at, (tally, count) in enumerate(history.tallies.items()):
        if count and tally.ns == ns and tally.subject and tally.outcome in _ENDED:
            families[gist.family(tally.subject)][tally] = count
        if at % 500 == 0:
            yield None
    for _, tallies in sorted(families.items()):
        if sum(n for tally, n in tallies.items() if tally.outcome == 'failed') < MIN_HITS:
            continue
        names = {name_key(name): name for name in sorted({t.subject for t in tallies})}
        table, horizon = yield from _table(history, ns, tallies, list(names))
        subjects = np.array([case.subject for case in table.cases])
        for key, name in names.items():
            yield None
            population = Population(table, subjects == key, f'insight|{ns}|{key}', name, name, True)
            if table.weight[population.among & table.hit].sum() < MIN_HITS:
                continue
            if len(names) > 1:
                yield _against_siblings(population, [n for n in names.values() if n != name])
            yield from conditions.by_hour(population)
            yield from conditions.by_place(population, history.places)
            yield from conditions.by_spot(population, history.places, horizon)
            yield from _by_trait(population, horizon)
            yield from conditions.after_events(population, events, horizon)


def _table(
    history: History, ns: str, tallies: dict[Tally, int], keys: list[str]
) -> Sliced[tuple[CaseTable, float]]:
    """Return a case for each action that is read, and cases for what else the tallies hold."""
    attempts = Filters(namespaces=ns, outcomes=_ENDED, subjects=keys)
    latest, horizon = history.newest(attempts, _MAX_READ)
    if any(tally.hour == ANY_HOUR for tally in tallies):
        # Folded tallies cannot make up for what is missing, so only the whole part is used.
        since = math.nextafter(horizon, math.inf)
        latest, tallies = history.newest(attempts.where(since=since), _MAX_READ)[0], {}
    places: dict[tuple[str, int, bool], Counter[str]] = defaultdict(Counter)
    for tally, count in tallies.items():
        places[name_key(tally.subject), tally.hour, tally.outcome == 'failed'][tally.place] += count
    cases: list[Case] = []
    failed_at: dict[str, float] = {}
    for at, (episode, place, _) in enumerate((yield from history.read(latest))):
        if at % 200 == 0:
            yield
        subject, failed = name_key(episode.subject), episode.outcome == 'failed'
        hour, day = calendar(episode.last_seen)
        repeat = episode.stamp - failed_at.pop(subject, -np.inf) <= BURST
        if failed:
            failed_at[subject] = episode.last_seen
        left = places[subject, hour, failed]
        # It was tallied under another place, or none, if this one was named later.
        left[place if left[place] > 0 or not left else left.most_common(1)[0][0]] -= 1
        case = Case(failed, hour, episode.id, episode.last_seen, day, position(episode), place)
        causes = tuple(link.id for link in episode.links if link.type == 'caused_by')
        cases.append(
            case._replace(
                subject=subject,
                repeat=repeat,
                start=episode.stamp,
                traits=_traits(episode),
                causes=causes,
            )
        )
    if horizon > -np.inf:
        cases += (
            Case(failed, hour, place=place, subject=subject, weight=count)
            for (subject, hour, failed), left in places.items()
            for place, count in left.items()
            if count > 0
        )
    return CaseTable(ns, cases), horizon


def _traits(episode: Episode) -> tuple[tuple[str, str], ...]:
    labels = [('', label) for label in episode.labels if not _RESULT.search(label)]
    pairs = [(n, v) for n, v in episode.attributes.items() if len(v) <= 60]
    return (*labels, *((name, value) for name, value in pairs if not _RESULT.search(name)))


def _against_siblings(population: Population, siblings: list[str]) -> Pattern:
    everything = np.ones(len(population.among), np.bool_)
    named = ', '.join(siblings[:4]) + (' and others' if len(siblings) > 4 else '')
    details = {'siblings': named}
    return Pattern(
        population, 'sibling', 'sibling', '', population.among, everything, True, details=details
    )


def _by_trait(population: Population, horizon: float) -> Iterator[Pattern | int]:
    table = population.table
    known = population.among & (table.time > horizon)
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at in np.flatnonzero(known).tolist():
        for trait in table.cases[at].traits:
            holders[trait].append(at)
    named: dict[str, list[int]] = defaultdict(list)
    for (name, _), cases in holders.items():
        named[name] += cases
    for (name, value), cases in sorted(holders.items()):
        if len(cases) < MIN_HITS:
            continue
        inside, among = np.zeros_like(known), known
        inside[cases] = True
        if name and len(named[name]) > len(cases):  # Against the attribute's other values
            among = np.zeros_like(known)
            among[named[name]] = True
        if table.hit[named[name] if name else cases].all() and (
            name or _marks_all(table, inside, known)
        ):
            yield 1  # Only failures carry it, so it was written because of them.
            continue
        by, phrase = (
            ('attribute', f'with {name} {value}')
            if name
            else ('label', f'with the label "{value}"')
        )
        details = {'name': name, 'value': value} if name else {'label': value}
        yield Pattern(
            population, by, f'{by} {name}={name_key(value)}', phrase, inside, among, details=details
        )


def _marks_all(table: CaseTable, inside: Mask, known: Mask) -> bool:
    return not (table.hit & known & ~inside).any()


def of_recurrences(
    history: History, ns: str, events: list[Cluster]
) -> Iterator[Pattern | int | None]:
    """Yield all that is worth testing, against what else was remembered. None is a pause."""
    if not events:
        return
    horizon = events[0].horizon
    happened = Filters(namespaces=ns, not_kinds=('place', *CONCLUSIONS))
    others = history.cycle.select(happened.where(since=math.nextafter(horizon, math.inf)), 'oldest')
    sample = others[:: len(others) // _MAX_OTHERS + 1]
    background = []
    for at, read in enumerate((yield from history.read(sample))):
        if at % 200 == 0:
            yield None
        background += [_case(time, read, hit=False) for time in moments(read.episode)]
    for cluster in events:
        yield None
        cases = [
            _case(time, read, hit=True) for time, read in cluster.occasions() if time > horizon
        ]
        if len(cases) < MIN_HITS:
            continue
        own = {member.episode.id for member in cluster.members}
        # What is remembered along with the event says nothing about where the robot usually is.
        beside = {int(case.time // (BURST / 10)) for case in cases}
        cases += (r for r in background if r.id not in own and r.time // (BURST / 10) not in beside)
        table = CaseTable(ns, cases)
        everything = np.ones(len(cases), np.bool_)
        key = f'insight|{ns}|event {cluster.keys[0]}'
        population = Population(table, everything, key, cluster.name, cluster.subject, False)
        yield from conditions.by_hour(population)
        if not cluster.is_state:  # A door is always found where it is.
            located = population._replace(among=table.where(lambda case: case.where))
            yield from conditions.by_place(located, history.places)
            yield from conditions.by_spot(located, history.places, horizon)


def _case(time: float, read: PlacedEpisode, *, hit: bool) -> Case:
    hour, day = calendar(time)
    episode = read.episode
    return Case(hit, hour, episode.id, time, day, position(episode), read.place)
