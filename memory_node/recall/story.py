"""A span of the robot's own time: its incidents, goals, travel, places and battery."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memory_node import intervals
from memory_node.derived.evictions import Evictions
from memory_node.derived.lessons import Lessons
from memory_node.derived.logbook import BATTERY, RECORDING, Logbook
from memory_node.derived.states import blocking_states
from memory_node.derived.tallies import outcomes_of
from memory_node.derived.travel import OWN, History, Travel
from memory_node.episode import CHANGE, CONSEQUENCE, INCIDENT_IMPORTANCE, Episode
from memory_node.intervals import Span
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import Reader, Rows, Snapshot, resolve
from memory_node.recall import narration
from memory_node.recall.itinerary import Itinerary
from memory_node.recall.situation import battery_at, places_in
from memory_node.results import Outcomes, Story
from memory_node.text.terms import name_key

_MAX_EPISODES = 50
_STATUS_DELAY = 0.2  # Two servers' statuses need not arrive in order.
_IMPACTS = ('impact', 'collision', 'bump', 'bumper')  # As a label, or as an event's subject


def story(reader: Reader, span: Filters) -> Story:
    """Tell the story of `span.since` to `span.until`. Writers get their turn as it reads."""
    with reader.snapshot() as snapshot:
        span = resolve(snapshot, span)
        since = -math.inf if span.since is None else span.since
        until = math.inf if span.until is None else span.until
        history = snapshot.view(Travel).history(span.namespaces)
        own = OWN.where(since=since, until=until, namespaces=span.namespaces or snapshot.world())
        if len(snapshot.robots) > 1:
            return _of_several(snapshot, own, since, until)
        heard = _heard(history, since, until)
        recorded = heard.pop(RECORDING, [])
        itinerary = Itinerary(history, places_in(snapshot, own.namespaces), since, until)
        loose = itinerary.add_episodes(snapshot, snapshot.select(own))
        fields, incidents = _happenings(snapshot, own, since, until)
        fields |= _battery(snapshot, history, heard.get(BATTERY, []))
        has_lost = snapshot.view(Evictions).may_match(own)
        covered = intervals.within([*recorded, *_times(loose, fields['changes'])], since, until)
        recorded += intervals.within(_unlogged_runs(loose, history), since, until)
    itinerary.add_tracks(reader)
    recorded = intervals.union(recorded)
    is_cut = history.cut_until > -math.inf and since <= history.cut_until
    found = Story(
        since=min((start for start, _ in covered), default=None),
        until=max((end for _, end in covered), default=None),
        duration=intervals.length(recorded),
        senses=tuple(heard),
        heard={sense: intervals.length(spans) for sense, spans in heard.items()},
        complete=not (has_lost or is_cut),
        **fields,
        **itinerary.fields(recorded),
    )
    return replace(found, summary=narration.of_story(found, incidents))


def _of_several(snapshot: Snapshot, own: Filters, since: float, until: float) -> Story:
    """Tell what happened to some robots. They have no one distance, place or battery."""
    fields, incidents = _happenings(snapshot, own, since, until)
    ends = [*snapshot.select(own, 'oldest', 1), *snapshot.select(own, 'newest', 1)]
    found = Story(
        since=max(since, ends[0].stamp) if ends else None,
        until=min(until, ends[-1].last_seen) if ends else None,
        complete=not snapshot.view(Evictions).may_match(own),
        **fields,
    )
    return replace(found, summary=narration.of_story(found, incidents))


def _heard(history: History, since: float, until: float) -> dict[str, list[Span]]:
    senses = sorted({sense for run in history.runs.values() for sense in run.heard})
    heard = {sense: intervals.within(history.heard(sense), since, until) for sense in senses}
    return {sense: spans for sense, spans in heard.items() if spans}


def _times(rows: Rows, episodes: list[Episode]) -> list[Span]:
    spans = [(one.stamp, one.stamp) for one in episodes]
    return [*spans, (min(rows.field('stamp')), max(rows.field('last_seen')))] if rows else spans


def _unlogged_runs(rows: Rows, history: History) -> list[Span]:
    """Take a run that only a caller wrote to, to last from its first episode to its last."""
    origins = np.array(rows.field('number'), np.int64) - np.array(rows.field('seq'), np.int64)
    order = np.argsort(origins)
    runs, starts = np.unique(origins[order], return_index=True)
    if not len(runs):
        return []
    firsts = np.minimum.reduceat(np.array(rows.field('stamp'))[order], starts).tolist()
    lasts = np.maximum.reduceat(np.array(rows.field('last_seen'))[order], starts).tolist()
    spans = zip(runs.tolist(), firsts, lasts, strict=True)
    return [(first, last) for origin, first, last in spans if origin not in history.runs]


def _battery(snapshot: Snapshot, history: History, heard: list[Span]) -> dict[str, Any]:
    if not heard:
        return {}
    since, until = heard[0][0], heard[-1][1]
    start, end = (battery_at(snapshot, history, time, 0.0) for time in (since, until))
    if not (start and end):
        return {}
    lowest = snapshot.view(Logbook).lowest_charge(history.runs, since, until)
    return {
        'battery_start': start.charge,
        'battery_end': end.charge,
        'battery_lowest': min(lowest, start.charge, end.charge),
    }


def _happenings(
    snapshot: Snapshot, own: Filters, since: float, until: float
) -> tuple[dict[str, Any], list[Episode]]:
    """Return the fields that come from episodes, and the incidents that are not steps."""
    rows = snapshot.select(own.where(has=('outcome',)))
    handles, starts, ends = (np.array(rows.field(n)) for n in ('handle', 'stamp', 'last_seen'))
    robots = rows.field('robot') if snapshot.robots else ()
    is_step, has_ended = are_steps(starts, ends, robots), ends <= until
    goals, steps = (
        _rows(snapshot, handles[has_ended & one].tolist()) for one in (~is_step, is_step)
    )
    failed_goals, failed_steps = (
        [
            handle
            for handle, how in zip(r.field('handle'), r.field('outcome'), strict=True)
            if how == 'failed'
        ]
        for r in (goals, steps)
    )
    severe = own.where(min_importance=INCIDENT_IMPORTANCE, lacks=(*own.lacks, 'action'))
    consequences = set(snapshot.select(own.where(labels=(CONSEQUENCE,))).field('handle'))
    incidents = [handle for handle in failed_goals if handle not in consequences]
    incidents += snapshot.select(severe).field('handle')

    events = own.where(lacks=(*own.lacks, 'action', 'state'))
    any_of = [events.where(labels=(word,)) for word in _IMPACTS]
    any_of.append(events.where(kinds=('event',), subjects=set(map(name_key, _IMPACTS))))
    hits = {handle for one in any_of for handle in snapshot.select(one).field('handle')}
    hits -= set(snapshot.select(events.where(labels=('normal',))).field('handle'))  # A rule's end

    changes = snapshot.select(own.where(kinds=(CHANGE,))).field('handle')
    changes = list({*changes, *_state_changes(snapshot, own, since)})
    return {
        'outcomes': _outcomes(snapshot, goals, steps),
        'goals': _outcomes(snapshot, goals),
        'actions': _latest(snapshot, goals.field('handle'), steps.field('handle')),
        'incidents': _latest(snapshot, incidents, failed_steps),
        'incident_count': len(incidents) + len(failed_steps),
        'impacts': _latest(snapshot, list(hits)),
        'impact_count': sum(_rows(snapshot, list(hits)).field('seen_count')),
        'changes': _latest(snapshot, changes),
        'change_count': len(changes),
    }, _latest(snapshot, incidents)


def are_steps(starts: np.ndarray, ends: np.ndarray, robots: Sequence[str] = ()) -> np.ndarray:
    """Tell which actions began after another of their robot had, and ended by just after it."""
    if len(set(robots)) > 1:
        of_each, whose = np.zeros(len(starts), bool), np.unique(robots, return_inverse=True)[1]
        for own in (whose == robot for robot in range(whose.max() + 1)):
            of_each[own] = are_steps(starts[own], ends[own])
        return of_each
    order = np.lexsort((-ends, starts))
    busy_until = np.maximum.accumulate(np.concatenate(([-math.inf], ends[order])))[:-1]
    found = np.zeros(len(starts), bool)
    # A goal that preempts another also begins within it, but outlasts it.
    found[order] = (starts[order] < busy_until) & (ends[order] <= busy_until + _STATUS_DELAY)
    return found


def _outcomes(snapshot: Snapshot, *groups: Rows) -> Outcomes:
    counts: Counter[tuple[str, str]] = Counter()
    for rows in groups:
        counts.update(zip(rows.field('subject'), rows.field('outcome'), strict=True))
    by_subject: dict[str, Counter[str]] = defaultdict(Counter)
    for (subject, outcome), count in counts.items():
        by_subject[subject][outcome] = count
    names = snapshot.view(Lessons).own_names()
    for rows in groups:  # The tallies may have folded a subject's name away.
        keys = rows.field('subject')
        unnamed = {key: rows[at] for at, key in enumerate(keys) if key and key not in names}
        names |= {name_key(one.subject): one.subject for one in snapshot.read(unnamed.values())}
    return outcomes_of(
        sum(by_subject.values(), Counter()),
        by_subject={names.get(key, key): outcomes_of(of) for key, of in by_subject.items() if key},
    )


def _state_changes(snapshot: Snapshot, own: Filters, since: float) -> list[int]:
    """Return the reports that differ from the one before. A first one counts if it blocks."""
    blocking = blocking_states(snapshot)
    rows = snapshot.select(own.where(has=('state',)))
    earlier = snapshot.earlier_states(rows, own.where(since=None)) if len(rows) else []
    fields = *map(rows.field, ('handle', 'state', 'stamp')), earlier
    return [
        handle
        for handle, state, stamp, before in zip(*fields, strict=True)
        if stamp >= since and (state != before if before else state in blocking)
    ]


def _rows(snapshot: Snapshot, handles: Sequence[int]) -> Rows:
    return snapshot.select(EVERYTHING.where(handles=handles))


def _latest(snapshot: Snapshot, *groups: Sequence[int]) -> list[Episode]:
    """Return the latest of one group, and of the next as far as there is room; oldest first."""
    kept: list[int] = []
    for handles in groups:
        if room := _MAX_EPISODES - len(kept):
            newest = snapshot.select(EVERYTHING.where(handles=handles), 'newest', room)
            kept += newest.field('handle')
    return snapshot.read(snapshot.select(EVERYTHING.where(handles=kept), 'oldest'))
