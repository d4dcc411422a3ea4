"""Chooses the episodes, objects and changes that the page is given, within limits."""

from itertools import islice
from typing import Any, NamedTuple

from memory_node import places
from memory_node.derived.states import blocking_states
from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, OBJECT, Episode
from memory_node.memory import Memory, engine_of
from memory_node.query import Filters
from memory_node.reader import Rows, Snapshot, newest_of
from memory_node.report import objects

FAILED: dict[str, Any] = {'outcome': 'failed'}
SEVERE: dict[str, Any] = {
    'min_importance': INCIDENT_IMPORTANCE,
    'not_kinds': (*CONCLUSIONS, places.KIND),
    'outcomes': ('', 'succeeded', 'canceled'),  # So that none is counted twice
}


class Limits(NamedTuple):
    """How much is shown at most.

    Attributes:
        episodes: In all.
        each: Of the incidents, of what still stands, and of the matches of some words.
        objects: And as many changes.
        track_pages: The newest; None for all.
    """

    episodes: int
    each: int
    objects: int
    states: int
    track_pages: int | None


class Selection(NamedTuple):
    """`whole_since`: if some that pass the filters were left out, none of those is newer."""

    rows: Rows
    worded: set[int]
    left_out: int
    whole_since: float | None


def select_tracked(
    memory: Memory, snapshot: Snapshot, filters: Filters, limit: int
) -> tuple[list[Episode], list[Episode], int]:
    """Return the objects and the changes to show, newest first, and how many were left out.

    A change brings its object, whenever that was last seen.
    """
    changes = snapshot.read(objects.changes(snapshot, filters, limit))
    left_out = objects.count_changes(snapshot, filters) - limit if len(changes) == limit else 0
    if not snapshot.count(Filters(kinds=OBJECT, has=('tracked',))):
        return [], changes, left_out
    if snapshot.robots:  # `locate` makes one object of what several robots saw.
        if not set(robots := [*(filters.robots or ())]) <= set(snapshot.robots):
            return [], [], 0
        found = memory.locate(namespaces=filters.namespaces or None, robots=robots or None, k=limit)
        things = sorted((hit.episode for hit in found.hits), key=lambda thing: -thing.last_seen)
        return things, changes, left_out + max(found.count - limit, 0)
    stored = engine_of(memory).reader.records
    linked = (snapshot.find(link.id) for change in changes for link in change.links)
    changed = Filters(namespaces=filters.namespaces, handles=[row.handle for row in linked if row])
    named = {
        row.handle: row
        for some in (changed, filters)
        for row in objects.named_objects(snapshot, stored, some)
    }
    things = snapshot.read(islice(named.values(), limit))
    things.sort(key=lambda thing: -thing.last_seen)
    return things, changes, left_out + max(len(named) - limit, 0)


def select(
    snapshot: Snapshot, asked: Filters, limits: Limits, frames: list[str] | None
) -> Selection:
    """Choose the rows to show, oldest first.

    Places, current states and conclusions have priority, whatever their time. So have their
    evidence and the objects' `frames`, unless that is None: the live page fetches those when it
    needs them. Then come the matches of the words, incidents, and the newest of the rest.
    """
    allowed = Filters(namespaces=asked.namespaces)
    filters = asked.where(words='', lacks=('tracked',) if asked.kinds else ())
    cited: list[int] = []
    if frames is not None:
        conclusions = snapshot.select(allowed.where(kinds=CONCLUSIONS))
        cited += [handle for row in conclusions for handle in snapshot.linked(row).field('handle')]
        cited += [row.handle for row in map(snapshot.find, frames) if row]
    worded = [filters.where(words=asked.words)] if asked.words else []
    current = allowed.where(has=('current',))
    tiers = (
        [allowed.where(kinds=(places.KIND,))],
        [allowed.where(kinds=CONCLUSIONS)],
        [current.where(robots=asked.robots)] if asked.robots else [],
        [current.where(states=blocking_states(snapshot))],
        [current, allowed.where(handles=cited)],
        [one.where(**more) for one in worded for more in (FAILED, SEVERE)],
        worded,
        [filters.where(**more) for more in (FAILED, SEVERE)],
    )
    found = [newest_of(snapshot, any_of, limits.each).field('handle') for any_of in tiers]
    newest = snapshot.select(filters, 'newest', limits.episodes)
    handles, seen = newest.field('handle'), newest.field('last_seen')
    wanted = dict.fromkeys(handle for tier in (*found, handles) for handle in tier)
    kept = list(wanted)[: limits.episodes]
    by_time = sorted(snapshot.select(allowed.where(handles=kept)), key=lambda r: (r.stamp, r.seq))
    left_out = snapshot.count(filters) - snapshot.count(filters.where(handles=kept))
    is_kept = set(kept).__contains__
    missing = (time for handle, time in zip(handles, seen, strict=True) if not is_kept(handle))
    return Selection(
        snapshot.select(allowed.where(handles=[row.handle for row in by_time])),
        {*found[-3], *found[-2]},
        left_out,
        next(missing, seen[-1]) if left_out and seen else None,
    )
