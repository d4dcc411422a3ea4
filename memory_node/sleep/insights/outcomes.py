"""Where, when and with what a subject fails more often than otherwise."""

import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator

import numpy as np

from memory_node.episode import Episode
from memory_node.index.arrays import Mask
from memory_node.knowledge.procedures import gist
from memory_node.knowledge.tallies import Tally
from memory_node.sleep.insights import spots, times
from memory_node.sleep.insights.clusters import Cluster
from memory_node.sleep.insights.reading import Snapshot, position
from memory_node.sleep.insights.table import BURST, LEAST_HITS, Pattern, Row, Table, Topic, calendar
from memory_node.text.terms import name_key

_MOST_READ = 3000  # Of one family of subjects
_ENDED = ('succeeded', 'failed')
# These report how an action ended, so they would only predict themselves.
_RESULT = re.compile(
    r'(?<![a-z])(fail|err|abort|succe|result|status|outcome|timeout|timed|incident|retr|attempt'
    r'|duration|summary|feedback|preempt|reason|cause|end_pose)',
    re.IGNORECASE,
)


def patterns(snapshot: Snapshot, ns: str, events: list[Cluster]) -> Iterator[Pattern | int | None]:
    """Yield all that is worth testing in a namespace. None is a pause."""
    families: dict[str, dict[Tally, int]] = defaultdict(dict)
    for at, (tally, count) in enumerate(snapshot.tallies.items()):
        if count and tally.ns == ns and tally.subject and tally.outcome in _ENDED:
            families[gist.family(tally.subject)][tally] = count
        if at % 500 == 0:
            yield None
    for _, tallies in sorted(families.items()):
        if sum(n for tally, n in tallies.items() if tally.outcome == 'failed') < LEAST_HITS:
            continue
        names = {name_key(name): name for name in sorted({t.subject for t in tallies})}
        table, horizon = yield from _table(snapshot, ns, tallies, list(names))
        subjects = np.array([row.subject for row in table.rows])
        for key, name in names.items():
            yield None
            topic = Topic(table, subjects == key, f'insight|{ns}|{key}', name, name, True)
            if table.weight[topic.among & table.hit].sum() < LEAST_HITS:
                continue
            if len(names) > 1:
                yield _against_siblings(topic, [n for n in names.values() if n != name])
            yield from times.by_hour(topic)
            yield from spots.by_place(topic, snapshot.places)
            yield from spots.by_spot(topic, snapshot.places, horizon)
            yield from _by_trait(topic, horizon)
            yield from times.after_events(topic, events, horizon)


def _table(
    snapshot: Snapshot, ns: str, tallies: dict[Tally, int], keys: list[str]
) -> Generator[None, None, tuple[Table, float]]:
    """Return a row for each action that is read, and rows for what else the tallies hold."""
    column, code = snapshot.column, snapshot.code
    ours = snapshot.alive & (column['ns'] == code(ns))
    slots = np.flatnonzero(ours & np.isin(column['outcome'], [code(name) for name in _ENDED]))
    slots = slots[np.isin(column['subject'][slots], [code(key) for key in keys])]
    slots, horizon = snapshot.newest(slots, _MOST_READ)
    places: dict[tuple[str, int, bool], Counter[str]] = defaultdict(Counter)
    for tally, count in tallies.items():
        places[name_key(tally.subject), tally.hour, tally.outcome == 'failed'][tally.place] += count
    rows: list[Row] = []
    failed_at: dict[str, float] = {}
    for at, (episode, place, _) in enumerate((yield from snapshot.read(slots))):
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
        row = Row(failed, hour, episode.id, episode.last_seen, day, position(episode), place)
        causes = tuple(link.id for link in episode.links if link.type == 'caused_by')
        rows.append(
            row._replace(
                subject=subject,
                repeat=repeat,
                start=episode.stamp,
                traits=_traits(episode),
                causes=causes,
            )
        )
    if horizon > -np.inf:
        rows += (
            Row(failed, hour, place=place, subject=subject, weight=count)
            for (subject, hour, failed), left in places.items()
            for place, count in left.items()
            if count > 0
        )
    return Table(ns, rows), horizon


def _traits(episode: Episode) -> tuple[tuple[str, str], ...]:
    labels = [('', label) for label in episode.labels if not _RESULT.search(label)]
    pairs = [(n, v) for n, v in episode.attributes.items() if len(v) <= 60]
    return (*labels, *((name, value) for name, value in pairs if not _RESULT.search(name)))


def _against_siblings(topic: Topic, siblings: list[str]) -> Pattern:
    everything = np.ones(len(topic.among), np.bool_)
    named = ', '.join(siblings[:4]) + (' and others' if len(siblings) > 4 else '')
    details = {'siblings': named}
    return Pattern(topic, 'sibling', 'sibling', '', topic.among, everything, True, details=details)


def _by_trait(topic: Topic, horizon: float) -> Iterator[Pattern | int]:
    table = topic.table
    known = topic.among & (table.time > horizon)
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at in np.flatnonzero(known).tolist():
        for trait in table.rows[at].traits:
            holders[trait].append(at)
    named: dict[str, list[int]] = defaultdict(list)
    for (name, _), rows in holders.items():
        named[name] += rows
    for (name, value), rows in sorted(holders.items()):
        if len(rows) < LEAST_HITS:
            continue
        inside, among = np.zeros_like(known), known
        inside[rows] = True
        if name and len(named[name]) > len(rows):  # Against the attribute's other values
            among = np.zeros_like(known)
            among[named[name]] = True
        if table.hit[named[name] if name else rows].all() and (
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
            topic, by, f'{by} {name}={name_key(value)}', phrase, inside, among, details=details
        )


def _marks_all(table: Table, inside: Mask, known: Mask) -> bool:
    return not (table.hit & known & ~inside).any()
