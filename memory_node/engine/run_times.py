"""Keeps each run's stamps right, and after those of the runs before it, whatever the clock does.

A run that starts before the last one ended shows that one of the two clocks was wrong. If it is
this one, `Timeline` places the run after the last. If it was the earlier one, that run is moved
back. Either is a guess, which is made anew when the clock is set.
"""

import math
from collections.abc import Callable

import numpy as np

from memory_node.engine.changes import Changes
from memory_node.engine.clock import GAP, SLACK
from memory_node.engine.objects import ObjectWriter
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.engine.usage import Usage
from memory_node.storage.runs import Correction, Runs
from memory_node.storage.write_queue import Write

_DAY = 86_400.0
_MAX_BEHIND = 7 * _DAY  # A saved time is seldom older, so beyond it the earlier run is doubted.
_SAME_BOOT_TIME = 3600.0
_LEASE = 300.0  # A run's span is saved this far ahead, so that few commits have to rewrite it.


class RunTimes:
    """The writer's side of the clock. Its methods are called with the catalog's lock held."""

    def __init__(
        self,
        snapshot: LocalSnapshot,
        changes: Changes,
        usage: Usage,
        objects: ObjectWriter,
        commit_soon: Callable[[], None],
    ) -> None:
        self._snapshot, self._catalog, self._changes = snapshot, snapshot.catalog, changes
        self._usage, self._objects = usage, objects
        self._runs, self._timeline = snapshot.catalog.runs, snapshot.run.timeline
        self._commit_soon = commit_soon
        self._until = -math.inf
        self._moved_back: dict[int, Correction] = {}
        self._timeline.on_correction = self._correct
        with self._catalog.lock:
            if not follow_earlier_runs(snapshot):
                self._move_earlier_runs_back()

    def note(self, time: float = -math.inf) -> None:
        """Have the run's span cover the present, which `time` may show, before a write."""
        if time > self._until:
            self._timeline.reading()
        if self._timeline.is_system and (now := self._timeline.latest) > self._until:
            self._save_span(now + _LEASE)

    def close(self) -> None:
        """End the run's span."""
        if self._until > -math.inf:
            with self._snapshot as snapshot:
                self._save_span(snapshot.now)

    def _save_span(self, until: float) -> None:
        self._until = until
        self._runs.set_span(self._runs.origin, self._timeline.started, until)
        self._changes.save_run()

    def _correct(self, corrections: list[Correction], moved: Correction) -> None:
        self._runs.set_corrections(corrections)
        if self._until > -math.inf:
            self._save_span(self._until + moved.offset)
        else:
            self._changes.save_run()
        self._snapshot.views.correct(moved.low, moved.high, moved.offset)
        self._shift(moved)
        while self._moved_back:
            origin, (low, high, offset, before) = self._moved_back.popitem()
            self._move_run(origin, Correction(low + offset, high + offset, -offset, before))
        self._move_earlier_runs_back()
        self._commit_soon()

    def _move_earlier_runs_back(self) -> None:
        """Make each earlier run end before the next one starts."""
        limit, later = self._timeline.started, [self._runs.origin]
        for origin, first, until in self._runs.spans() if self._timeline.is_system else ():
            if until > limit and (end := _end_of(self._snapshot, origin, later)) > limit:
                move = Correction(first - SLACK, until + SLACK, limit - GAP - end, math.inf)
                self._moved_back[origin] = move
                self._move_run(origin, move)
                limit = first + move.offset
            later.append(origin)

    def _move_run(self, origin: int, move: Correction) -> None:
        self._runs.move(origin, move)
        self._changes.begin_run()
        self._catalog.store.queue.push(Write([self._runs.put(origin)]))
        # Objects and uses do not say which run timed them, so only the future is surely that run's.
        self._shift(move, only_after=self._timeline.latest + SLACK if move.offset < 0 else None)

    def _shift(self, moved: Correction, only_after: float | None = None) -> None:
        """Move the times that are not corrected on read, and index anew those that are."""
        catalog, columns = self._catalog, self._catalog.index.columns
        low = moved.low if only_after is None else max(moved.low, only_after)
        if low <= moved.high:
            self._usage.shift(low, moved.high, moved.offset)
            self._objects.correct_times(low, moved.high, moved.offset)
        affected = (columns['last_seen'] >= moved.low) & (columns['stamp'] <= moved.high)
        for slot in np.flatnonzero(affected & columns['alive']).tolist():
            if record := catalog.intact_record(slot):
                catalog.put(slot, record)


def follow_earlier_runs(snapshot: LocalSnapshot) -> bool:
    """Place a run after the earlier ones if its clock seems behind. Returns whether it is."""
    timeline, runs = snapshot.run.timeline, snapshot.catalog.runs
    if timeline.is_system and not timeline.guess and not timeline.is_synchronised():
        start = timeline.started
        ahead = (origin for origin, _, until in runs.spans() if until > start)
        end = next((end for origin in ahead if (end := _end_of(snapshot, origin, [])) > start), 0)
        if end and (end - start <= _MAX_BEHIND or _always_boots_at(runs, start)):
            timeline.follow(end + GAP)
            runs.set_corrections(timeline.corrections)
    return bool(timeline.guess)


def _end_of(snapshot: LocalSnapshot, origin: int, later: list[int]) -> float:
    """Return the last moment that a run stored. A stamp beyond its span is not from its clock."""
    columns = snapshot.catalog.index.columns
    first, until = snapshot.catalog.runs.records[origin]['span']
    seen = columns['last_seen']
    within = columns['alive'] & ~columns['from_peer'] & (seen >= first - SLACK) & (seen <= until)
    slots = np.flatnonzero(within)
    slots = slots[~np.isin(columns['number'].take(slots) - columns['seq'].take(slots), later)]
    recorded, by = snapshot.views.last_recorded()
    tracked = recorded if by == origin and first <= recorded <= until else -math.inf
    return float(seen.take(slots).max(initial=tracked))


def _always_boots_at(runs: Runs, start: float) -> bool:
    """Tell whether the clock has often been set far on from here, as on a read-only system."""
    steps = (
        low
        for origin, _, _ in runs.spans()
        for low, high, offset, _ in runs.records[origin].get('corrections', ())[:1]
        if offset > _MAX_BEHIND and high - low < _DAY
    )
    return sum(abs(low - start) < _SAME_BOOT_TIME for low in steps) > 1
