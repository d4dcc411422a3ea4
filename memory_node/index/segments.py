"""The sealed part of one index: immutable segments, and which of their rows still count."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask, Slots, with_room
from memory_node.storage.index_files import ArrayFile, Arrays

FULL = 2**16  # The rows of a segment that is merged no further
_COPIED_AT_ONCE = 2048
_MAX_DEAD = 0.25  # Rows, for each live one


@dataclass(eq=False)
class Segment:
    """A row for each of the ascending `arrays['slots']`. It is in RAM until it has a `file`."""

    arrays: Arrays
    file: ArrayFile | None = None
    number: int = 0
    dead: int = 0
    slots: NDArray[np.int32] = field(init=False)
    span: tuple[int, int] = field(init=False)  # The first slot and the last

    def __post_init__(self) -> None:
        self.slots = self.arrays['slots']
        self.span = self.slots.item(0), self.slots.item(-1)

    def unchecked(self, name: str) -> NDArray[Any]:
        """See `ArrayFile.unchecked`. `arrays[name]` reads all of it first, to check it."""
        return self.file.unchecked(name) if self.file else self.arrays[name]

    @property
    def is_saved(self) -> bool:
        """Whether its file is in the folder."""
        return self.file is not None and self.file.path.exists()


Picks = list[tuple[Segment, Slots]]  # Some rows of some segments


class Segments:
    """`owner` gives by slot the number of the segment with its current row, or 0 for none.

    Any other row for that slot is dead: the episode has gone or changed, or the slot is reused.
    """

    def __init__(self) -> None:
        self.all: dict[int, Segment] = {}
        self.owner = np.zeros(0, np.uint16)
        self.count = 0  # Of the live rows

    def __contains__(self, slot: int) -> bool:
        return slot < len(self.owner) and bool(self.owner[slot])

    def owners(self, slots: Slots) -> NDArray[np.uint16]:
        """Return `owner` at any slots."""
        self.owner = with_room(self.owner, int(slots.max(initial=0)) + 1)
        return self.owner.take(slots)

    def live(self, segment: Segment) -> Mask:
        """Tell for each of a segment's rows whether it still counts."""
        if not segment.dead:
            return np.ones(len(segment.slots), np.bool_)
        live: Mask = self.owner.take(segment.slots) == segment.number
        return live

    def add(self, segment: Segment, live: Mask | None = None) -> None:
        """Make a segment the owner of its `live` rows, by default all."""
        slots = segment.slots if live is None or live.all() else segment.slots[live]
        segment.number = min(set(range(1, len(self.all) + 2)) - self.all.keys())
        segment.dead = len(segment.slots) - len(slots)
        self.all[segment.number] = segment
        first, end = segment.span[0], segment.span[1] + 1
        self.owner = with_room(self.owner, end)
        self.owner[slice(first, end) if len(slots) == end - first else slots] = segment.number
        self.count += len(slots)

    def remove(self, slot: int) -> bool:
        """Mark a slot's row dead. Returns False if it has none."""
        if slot not in self:
            return False
        self.all[self.owner.item(slot)].dead += 1
        self.owner[slot] = 0
        self.count -= 1
        return True

    def slots_of(self, segment: Segment) -> Slots:
        """Return the slots of a segment's live rows, without reading it."""
        return np.flatnonzero(self.owner == segment.number)

    def replace(self, old: list[Segment], merged: list[Segment]) -> None:
        """Swap segments for their merger. Rows that have died since it began stay dead."""
        numbers = [segment.number for segment in old]
        for segment in merged:
            self.add(segment, np.isin(self.owner.take(segment.slots), numbers))
        for segment in old:
            self.count -= len(segment.slots) - segment.dead
            del self.all[segment.number]

    def live_bytes(self) -> int:
        """Return about how much room the live rows take."""
        return sum(
            size_of(one.arrays) * (len(one.slots) - one.dead) // len(one.slots)
            for one in self.all.values()
        )


class Segmented(Protocol):
    """An index of segments and a tail. Its small segments are merged when there are `fan_in`."""

    segments: Segments
    fan_in: int

    def freeze(self) -> None:
        """Turn the tail into a segment."""

    def remove(self, slot: int) -> None:
        """Drop a slot's row, if it has one. No segment is read."""

    def attach(self, saved: list[tuple[Segment, Mask]]) -> None:
        """Start from some segments, each with its live rows."""

    def merged(self, picks: Picks, beside: list[Segment]) -> Arrays:
        """Return one segment's arrays for some rows. It reads only what cannot change."""

    def sealed_bytes(self) -> int:
        """Return about how much room all of it would take in files."""


def size_of(arrays: Arrays) -> int:
    """Return the bytes of some arrays."""
    if isinstance(arrays, ArrayFile):
        return arrays.size
    return sum(array.nbytes for array in arrays.values())


def to_merge(lives: dict[Segment, Mask], fan_in: int) -> list[Segment]:
    """Choose the segments to write anew. Each row is written a few times at most: flash wears."""
    rows = {segment: int(live.sum()) for segment, live in lives.items()}
    due = [one for one in lives if not one.is_saved or 8 * rows[one] < len(one.slots)]
    # Episodes of one age mostly go together, so a segment that is left alone empties by itself.
    kept = sorted((one for one in lives if one not in due), key=lambda s: rows[s] / len(s.slots))
    while sum(len(one.slots) - rows[one] for one in kept) > _MAX_DEAD * sum(rows.values()):
        due.append(kept.pop(0))
    small = [one for one in lives if one not in due and rows[one] < FULL // 2]
    if len(small) + 1 >= fan_in or sum(rows[one] for one in small) >= FULL:
        return due + small
    return due


def in_batches(lives: dict[Segment, Mask]) -> list[Picks]:
    """Divide the live rows of some segments, by slot, among new ones of about the full size."""
    rows = {segment: np.flatnonzero(live) for segment, live in lives.items()}
    slots = {segment: segment.slots.take(at) for segment, at in rows.items()}
    every = np.sort(np.concatenate([np.zeros(0, np.int32), *slots.values()]))
    batches = np.array_split(every, max(1, round(len(every) / FULL))) if len(every) else []
    return [
        [
            (one, rows[one][slice(*slots[one].searchsorted([batch[0], batch[-1] + 1]))])
            for one in lives
        ]
        for batch in batches
    ]


def gathered(picks: Picks, *names: str) -> dict[str, NDArray[Any]]:
    """Return `slots` and other arrays by row for some rows, in the order of their slots."""
    slots = np.sort(np.concatenate([one.slots.take(rows) for one, rows in picks]))
    found: dict[str, NDArray[Any]] = {'slots': slots}
    for name in names:
        found[name] = with_room(picks[0][0].arrays[name][:0], len(slots))[: len(slots)]
        for one, rows in picks:
            for at in range(0, len(rows), _COPIED_AT_ONCE):
                some = rows[at : at + _COPIED_AT_ONCE]
                found[name][slots.searchsorted(one.slots[some])] = one.arrays[name][some]
    return found
