"""Runs: each time that a writer opens the store is one, with its own ids and corrections.

A run also lists which of its episodes were forgotten or evicted, so that sync cannot restore them.
"""

import bisect
import math
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from memory_node.corrections import PoseCorrection
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store

_ID = re.compile(r'([0-3][0-9a-f]{15})-([1-9][0-9]{0,14})')
CHANGES_PER_RUN = 2**40
_MAX_EVICTED_RANGES = 256
MAX_KNOTS = 512  # Of one epoch's pose correction; and of a run's earlier epochs together
MAX_EPOCHS = 256
_AS_STORED = ContextVar('as_stored', default=False)
# Sorted ranges of sequence numbers. Each is [first, last], inclusive, and may end with a change.
Ranges = list[list[int]]


class Id(NamedTuple):
    """An episode's or an amendment's identity: a run's random origin and a sequence number."""

    origin: int
    seq: int

    def __str__(self) -> str:
        return f'{self.origin:016x}-{self.seq}'

    @property
    def number(self) -> int:
        """The id as one integer. Origins are random, so these do not collide."""
        return self.origin + self.seq

    @classmethod
    def parse(cls, text: str) -> 'Id | None':
        """Return the id in `text`, or None if it is malformed."""
        found = _ID.fullmatch(text)
        return cls(int(found[1], 16), int(found[2])) if found else None


class Correction(NamedTuple):
    """Stamps from `low` to `high`, written before sequence number `before`, are `offset` early."""

    low: float
    high: float
    offset: float
    before: float


@contextmanager
def times_as_stored() -> Iterator[None]:
    """Take this thread's query times as on the stored timeline, not as readings of the clock.

    While a run's start is a guess, the two differ, and a time may lie on either.
    """
    token = _AS_STORED.set(True)
    try:
        yield
    finally:
        _AS_STORED.reset(token)


class Runs:
    """The table of runs. A run's record is a dict, so that unknown fields survive a rewrite.

    Each update that peers should receive gets a *change* number, which only rises within a store.
    Each run numbers from a block of its own, so a number is never reused after a crash.

    Attributes:
        change: The latest change.
        own_change: The latest change that was made here, and not relayed from another robot.
        epoch: The number of this run's current epoch, which `engine/poses.py` explains.
    """

    def __init__(self, store: Store, *, simulated: bool) -> None:
        self.records: dict[int, dict[str, Any]] = {
            int.from_bytes(key, 'big'): values.unpack(value)
            for key, value in store.scan(Table.RUNS)
            if value is not None
        }
        self.origin = secrets.randbits(62)
        self.seq = self.epoch = 0
        self._has_measured = False  # Whether an episode has a pose of this epoch
        self._parsed: dict[int, tuple[Any, dict[int, PoseCorrection]]] = {}
        ordinal = 1 + max((run.get('ordinal', 0) for run in self.records.values()), default=0)
        self.change = self.own_change = ordinal * CHANGES_PER_RUN
        self.records[self.origin] = {'local': True, 'simulated': simulated, 'ordinal': ordinal}

    @classmethod
    def of(cls, records: dict[int, dict[str, Any]]) -> 'Runs':
        """Make a table of other stores' runs, only to read their episodes by."""
        runs = cls.__new__(cls)
        vars(runs).update(records=records, _parsed={}, origin=-1, seq=0, epoch=0)
        return runs

    def next_id(self) -> Id:
        """Allocate this run's next id."""
        self.seq += 1
        return Id(self.origin, self.seq)

    def next_change(self, *, own: bool) -> int:
        """Allocate the next change number."""
        self.change += 1
        if own:
            self.own_change = self.change
        return self.change

    def lineage(self) -> list[int]:
        """Return the origins of the runs that have written this store, newest first."""
        counted = [origin for origin, run in self.records.items() if 'ordinal' in run]
        return sorted(counted, key=lambda origin: -self.records[origin]['ordinal'])

    def is_local(self, origin: int) -> bool:
        """Tell whether a run was this robot's."""
        return bool(self.records.get(origin, {}).get('local'))

    def is_simulated(self, origin: int) -> bool:
        """Tell whether a run took its time from a simulator or a bag."""
        return bool(self.records.get(origin, {}).get('simulated'))

    def corrected(self, written_by: Id, stamp: float) -> float:
        """Apply a run's clock corrections to a stamp."""
        if written_by.seq > self.seq and written_by.origin == self.origin and _AS_STORED.get():
            return stamp
        record = self.records.get(written_by.origin)
        for low, high, offset, before in record.get('corrections', ()) if record else ():
            if low <= stamp <= high and written_by.seq < before:
                stamp += offset
        return stamp

    def set_corrections(self, corrections: list[Correction]) -> None:
        """Replace this run's corrections, which apply in order."""
        run = self.records[self.origin]
        if corrections:
            run['corrections'] = [list(one) for one in corrections]
            run['revision'] = run.get('revision', 0) + 1
            run['change'] = self.next_change(own=True)

    def spans(self) -> list[tuple[int, float, float]]:
        """Return the earlier runs on this robot's own clock, newest first, each with its span."""
        found = []
        for origin in self.lineage():
            match self.records[origin].get('span'):
                case [float(first), float(until)] if origin != self.origin:
                    found.append((origin, first, until))
        return found

    def set_span(self, origin: int, first: float, until: float) -> None:
        """Record when a run started, and a time that its clock has not passed."""
        self.records[origin]['span'] = [first, until]

    def move(self, origin: int, move: Correction) -> None:
        """Correct an earlier run, or take its last correction back if this is the reverse."""
        run = self.records[origin]
        earlier = run.get('corrections', [])
        is_reverse = move.offset > 0 and earlier and earlier[-1][2] == -move.offset
        run['corrections'] = earlier[:-1] if is_reverse else [*earlier, list(move)]
        run['revision'] = run.get('revision', 0) + 1
        run['change'] = self.next_change(own=True)
        self.set_span(origin, *(time + move.offset for time in run['span']))

    def pose_corrections(self, origin: int) -> dict[int, PoseCorrection]:
        """Return what a run's measured poses are corrected by, by epoch."""
        stored = self.records.get(origin, {}).get('poses')
        if not stored:
            return {}
        if self._parsed.get(origin, (None,))[0] is not stored:
            self._parsed[origin] = (
                stored,
                {
                    one['epoch']: PoseCorrection(
                        one['frame'], np.array(one['knots'], float), one['map_id']
                    )
                    for one in stored
                },
            )
        return self._parsed[origin][1]

    def set_pose_correction(self, total: PoseCorrection) -> None:
        """Replace the correction of this run's current epoch."""
        self._set_poses(self.pose_corrections(self.origin) | {self.epoch: total})

    def use_epoch(self) -> int:
        """Return the current epoch, for a pose that is about to be stored."""
        self._has_measured = True
        return self.epoch

    def begin_epoch(self) -> None:
        """Start the next epoch. The earlier ones share a limit, and one without poses goes."""
        epochs = dict(self.pose_corrections(self.origin))
        if self.epoch in epochs:
            if not self._has_measured:
                del epochs[self.epoch]
            kept = sorted(epochs)[1 - MAX_EPOCHS :]
            if sum(len(epochs[epoch].times) for epoch in kept) > MAX_KNOTS:
                epochs = {e: epochs[e].simplified(MAX_KNOTS // len(kept)) for e in kept}
            self._set_poses({epoch: epochs[epoch] for epoch in kept})
        self.epoch, self._has_measured = self.epoch + 1, False

    def _set_poses(self, epochs: dict[int, PoseCorrection]) -> None:
        run = self.records[self.origin]
        run['poses'] = [
            {'epoch': epoch, 'frame': one.frame, 'map_id': one.map_id, 'knots': one.knots.tolist()}
            for epoch, one in epochs.items()
        ]
        # Not `revision`, which a robot that knows nothing of poses would pass on without them.
        run['pose_revision'] = run.get('pose_revision', 0) + 1
        run['change'] = self.next_change(own=True)

    def mark_forgotten(self, origin: int, first: int, last: int, *, own: bool) -> bool:
        """Record a range of a run's episodes as forgotten. Returns False if it already was."""
        forgotten = self.records.setdefault(origin, {}).setdefault('forgotten', [])
        if in_ranges(forgotten, first, last):
            return False
        _add_range(forgotten, first, last, self.next_change(own=own))
        return True

    def mark_evicted(self, origin: int, first: int, last: int) -> None:
        """Record a range of episodes as evicted, so that no peer sends them again.

        The ranges may also cover episodes that are still held, which they do not affect.
        """
        evicted = self.records.setdefault(origin, {}).setdefault('evicted', [])
        # This robot has had all of its own earlier episodes, so one range will do for them.
        _add_range(evicted, 1 if self.is_local(origin) else first, last)
        if (excess := len(evicted) - _MAX_EVICTED_RANGES) > 0:  # Close the lowest gaps.
            evicted[: excess + 1] = [[evicted[0][0], evicted[excess][1]]]

    def mark_dropped(self, origin: int, seq: int, last_seen: float) -> None:
        """Note the newest of an own run's episodes that went for room: the archive may lack it."""
        if self.is_local(origin):
            newest, until = self.records[origin].get('dropped', (seq, last_seen))
            self.records[origin]['dropped'] = [max(newest, seq), max(until, last_seen)]

    def is_gone(self, absent: Id) -> bool:
        """Tell whether an episode that is not held was forgotten or evicted."""
        run = self.records.get(absent.origin, {})
        return any(in_ranges(run.get(how, []), absent.seq) for how in ('forgotten', 'evicted'))

    def put(self, origin: int) -> tuple[Table, bytes, bytes]:
        """Return the table, key and value that save a run's record."""
        return Table.RUNS, origin.to_bytes(8, 'big'), values.pack(self.records[origin])


def in_ranges(ranges: Ranges, first: int, last: int | None = None) -> bool:
    """Tell whether a number, or all from `first` to `last`, is in one of the ranges."""
    at = bisect.bisect_right(ranges, [first, math.inf])
    return at > 0 and ranges[at - 1][1] >= (first if last is None else last)


def _add_range(ranges: Ranges, first: int, last: int, *change: int) -> None:
    """Add a range. It absorbs those that it touches, and its change number replaces theirs."""
    start = bisect.bisect_left(ranges, [first])
    if start and ranges[start - 1][1] >= first - 1:
        start -= 1
    end = bisect.bisect_right(ranges, [last + 1, math.inf])
    if start < end:
        first, last = min(first, ranges[start][0]), max(last, ranges[end - 1][1])
    ranges[start:end] = [[first, last, *change]]


def ranges_of(ids: list[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """Yield the origin and the first and last sequence number of each unbroken range of ids."""
    for (origin, _), group in groupby(enumerate(ids), lambda one: (one[1][0], one[1][1] - one[0])):
        seqs = [seq for _, (_, seq) in group]
        yield origin, seqs[0], seqs[-1]
