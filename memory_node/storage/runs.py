"""Runs of a writer: the ids that they hand out, their clock corrections and what is gone."""

import re
import secrets
from typing import Any, NamedTuple

from memory_node.storage import ranges, values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store

_ID = re.compile(r'([0-3][0-9a-f]{15})-([1-9][0-9]{0,14})')
_CHANGES_PER_RUN = 2**40
_MOST_EVICTED_RANGES = 256


class Id(NamedTuple):
    """An episode's or an amendment's identity: a run's random origin and a sequence number."""

    origin: int
    seq: int

    def __str__(self) -> str:
        return f'{self.origin:016x}-{self.seq}'

    @property
    def number(self) -> int:
        """One integer that stands for it. Origins are random, so these do not collide."""
        return self.origin + self.seq

    @classmethod
    def parse(cls, text: str) -> 'Id | None':
        """Return the id that `text` spells, if any."""
        found = _ID.fullmatch(text)
        return cls(int(found[1], 16), int(found[2])) if found else None


class Correction(NamedTuple):
    """Stamps from `low` to `high`, written before sequence number `before`, are `offset` early."""

    low: float
    high: float
    offset: float
    before: float


class Runs:
    """The table of runs. A run's record is a dict, so that unknown fields survive a rewrite.

    Whatever a peer should hear of is marked with a *change*, a number that only ever rises in one
    store. Each run counts in a block of its own, so a kill cannot make a number mean two things.

    Attributes:
        change: The latest change.
        own_change: The latest that was not merely passed on from another robot.
    """

    def __init__(self, store: Store, *, simulated: bool) -> None:
        self.records: dict[int, dict[str, Any]] = {
            int.from_bytes(key, 'big'): values.unpack(value)
            for key, value in store.scan(Table.RUNS)
            if value is not None
        }
        self.origin = secrets.randbits(62)
        self.seq = 0
        ordinal = 1 + max((run.get('ordinal', 0) for run in self.records.values()), default=0)
        self.change = self.own_change = ordinal * _CHANGES_PER_RUN
        self.records[self.origin] = {'local': True, 'simulated': simulated, 'ordinal': ordinal}

    def next_id(self) -> Id:
        """Hand out this run's next id."""
        self.seq += 1
        return Id(self.origin, self.seq)

    def next_change(self, *, own: bool) -> int:
        """Hand out the next change."""
        self.change += 1
        if own:
            self.own_change = self.change
        return self.change

    def lineage(self) -> list[int]:
        """Return the runs that have counted this store's changes, newest first."""
        counted = [origin for origin, run in self.records.items() if 'ordinal' in run]
        return sorted(counted, key=lambda origin: -self.records[origin]['ordinal'])

    def is_local(self, origin: int) -> bool:
        """Tell whether a run was this robot's."""
        return bool(self.records.get(origin, {}).get('local'))

    def is_simulated(self, origin: int) -> bool:
        """Tell whether a run took its time from a simulator or a bag."""
        return bool(self.records.get(origin, {}).get('simulated'))

    def corrected(self, written_by: Id, stamp: float) -> float:
        """Read a stamp through its run's corrections."""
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

    def mark_forgotten(self, origin: int, first: int, last: int, *, own: bool) -> bool:
        """Add to a run's ranges of forgotten sequence numbers. Returns whether that is news."""
        forgotten = self.records.setdefault(origin, {}).setdefault('forgotten', [])
        if ranges.holds(forgotten, first, last):
            return False
        ranges.add(forgotten, first, last, self.next_change(own=own))
        return True

    def mark_evicted(self, origin: int, first: int, last: int) -> None:
        """Note that episodes were let go, so that no peer brings them back.

        The ranges may also cover episodes that are still held, which they do not affect.
        """
        evicted = self.records.setdefault(origin, {}).setdefault('evicted', [])
        # This robot has had all of its own earlier episodes, so one range will do for them.
        ranges.add(evicted, 1 if self.is_local(origin) else first, last)
        ranges.coarsen(evicted, _MOST_EVICTED_RANGES)

    def is_gone(self, absent: Id) -> bool:
        """Tell whether an episode that is not held was forgotten or evicted."""
        run = self.records.get(absent.origin, {})
        return any(ranges.holds(run.get(how, []), absent.seq) for how in ('forgotten', 'evicted'))

    def put(self, origin: int) -> tuple[Table, bytes, bytes]:
        """Return the change that saves a run's record."""
        return Table.RUNS, origin.to_bytes(8, 'big'), values.pack(self.records[origin])
