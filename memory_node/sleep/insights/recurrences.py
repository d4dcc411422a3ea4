"""Events that recur at a spot or an hour, more than the robot's being there explains."""

from collections.abc import Iterator

import numpy as np

from memory_node.episode import CONCLUSIONS
from memory_node.sleep.insights import spots, times
from memory_node.sleep.insights.clusters import Cluster, moments
from memory_node.sleep.insights.reading import Read, Snapshot, position
from memory_node.sleep.insights.table import BURST, LEAST_HITS, Pattern, Row, Table, Topic, calendar

_MOST_OTHERS = 1500


def patterns(snapshot: Snapshot, ns: str, events: list[Cluster]) -> Iterator[Pattern | int | None]:
    """Yield all that is worth testing, against what else was remembered. None is a pause."""
    if not events:
        return
    column, code, horizon = snapshot.column, snapshot.code, events[0].horizon
    others = snapshot.alive & (column['ns'] == code(ns)) & (column['last_seen'] > horizon)
    others &= ~np.isin(column['kind'], [code(kind) for kind in ('place', *CONCLUSIONS)])
    slots, _ = snapshot.newest(np.flatnonzero(others), len(others))
    slots = slots[:: len(slots) // _MOST_OTHERS + 1]
    background = []
    for at, read in enumerate((yield from snapshot.read(slots))):
        if at % 200 == 0:
            yield None
        background += [_row(time, read, hit=False) for time in moments(read.episode)]
    for cluster in events:
        yield None
        rows = [_row(time, read, hit=True) for time, read in cluster.occasions() if time > horizon]
        if len(rows) < LEAST_HITS:
            continue
        own = {member.episode.id for member in cluster.members}
        # What is remembered along with the event says nothing about where the robot usually is.
        beside = {int(row.time // (BURST / 10)) for row in rows}
        rows += (r for r in background if r.id not in own and r.time // (BURST / 10) not in beside)
        table = Table(ns, rows)
        everything = np.ones(len(rows), np.bool_)
        key = f'insight|{ns}|event {cluster.keys[0]}'
        topic = Topic(table, everything, key, cluster.name, cluster.subject, False)
        yield from times.by_hour(topic)
        if not cluster.is_state:  # A door is always found where it is.
            located = topic._replace(among=table.where(lambda row: row.where))
            yield from spots.by_place(located, snapshot.places)
            yield from spots.by_spot(located, snapshot.places, horizon)


def _row(time: float, read: Read, *, hit: bool) -> Row:
    hour, day = calendar(time)
    episode = read.episode
    return Row(hit, hour, episode.id, time, day, episode.target or position(episode), read.place)
