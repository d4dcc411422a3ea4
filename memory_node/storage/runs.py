"""Runs of a writer: the ids that they hand out, their clock corrections and what was forgotten."""

import re
import secrets
from typing import Any, NamedTuple

from memory_node.storage import values
from memory_node.storage.environment import Table
from memory_node.storage.store import Store

_ID = re.compile(r'([0-3][0-9a-f]{15})-([1-9][0-9]{0,14})')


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
    """The table of runs. A run's record is a dict, so that unknown fields survive a rewrite."""

    def __init__(self, store: Store, *, simulated: bool) -> None:
        self._records: dict[int, dict[str, Any]] = {
            int.from_bytes(key, 'big'): values.unpack(value)
            for key, value in store.scan(Table.RUNS)
            if value is not None
        }
        self.origin = secrets.randbits(62)
        self.seq = 0
        self._records[self.origin] = {'local': True, 'simulated': simulated}

    def next_id(self) -> Id:
        """Hand out this run's next id."""
        self.seq += 1
        return Id(self.origin, self.seq)

    def is_simulated(self, origin: int) -> bool:
        """Tell whether a run took its time from a simulator or a bag."""
        return bool(self._records.get(origin, {}).get('simulated'))

    def corrected(self, written_by: Id, stamp: float) -> float:
        """Read a stamp through its run's corrections."""
        record = self._records.get(written_by.origin)
        for low, high, offset, before in record.get('corrections', ()) if record else ():
            if low <= stamp <= high and written_by.seq < before:
                stamp += offset
        return stamp

    def set_corrections(self, corrections: list[Correction]) -> None:
        """Replace this run's corrections, which apply in order."""
        self._records[self.origin]['corrections'] = [list(one) for one in corrections]

    def mark_forgotten(self, forgotten: Id) -> None:
        """Add an id to its run's ranges of forgotten sequence numbers."""
        record = self._records.setdefault(forgotten.origin, {})
        merged: list[list[int]] = []
        for first, last in sorted([*record.get('forgotten', []), [forgotten.seq, forgotten.seq]]):
            if merged and first <= merged[-1][1] + 1:
                merged[-1][1] = max(merged[-1][1], last)
            else:
                merged.append([first, last])
        record['forgotten'] = merged

    def put(self, origin: int) -> tuple[Table, bytes, bytes]:
        """Return the change that saves a run's record."""
        return Table.RUNS, origin.to_bytes(8, 'big'), values.pack(self._records[origin])
