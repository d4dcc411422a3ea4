"""Which slots hold a term, and how often."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.index.arrays import Mask, Slots, pick, with_room

_COUNT_BITS = 4
_MOST_COUNTED = 2**_COUNT_BITS - 1


class Holders(NamedTuple):
    """The slots that hold a term, with its count and its role (see `phrases`) in each."""

    slots: Slots
    counts: NDArray[np.uint32]
    roles: NDArray[np.uint32]


_NOBODY = Holders(np.zeros(0, np.intp), np.zeros(0, np.uint32), np.zeros(0, np.uint32))


class Postings:
    """An inverted index in flat arrays, which take a fraction of the memory of dicts.

    Entries name a document number, never a slot. Removing a document only retires its number, so
    it needs neither the old text nor a search; retired entries are swept out when they are many.
    """

    def __init__(self) -> None:
        self.documents = 0
        self.total_length = 0
        self.length = np.zeros(0, np.uint32)  # By slot
        self._entries: dict[str, array[int]] = {}
        self._slot = np.zeros(0, np.intp)  # By document number; -1 once retired
        self._number = np.zeros(0, np.int32)  # By slot
        self._issued = 0

    def __contains__(self, term: str) -> bool:
        return term in self._entries

    def add(self, slot: int, terms: Mapping[str, tuple[int, int]]) -> None:
        """Index the terms of a slot that has none, each with its count and its role."""
        if not terms:
            return
        number = self._issued
        self._issued += 1
        self._slot = with_room(self._slot, self._issued)
        self._number = with_room(self._number, slot + 1)
        self.length = with_room(self.length, slot + 1)
        self._slot[number], self._number[slot] = slot, number
        self.length[slot] = length = sum(count for count, _ in terms.values())
        self.documents += 1
        self.total_length += length
        for term, (count, role) in terms.items():
            entries = self._entries.get(term)
            if entries is None:
                entries = self._entries[term] = array('I')
            entries.extend((number << _COUNT_BITS | min(count, _MOST_COUNTED), role))

    def remove(self, slot: int) -> None:
        """Drop a slot's terms, if it has any."""
        if slot >= len(self.length) or not self.length[slot]:
            return
        self._slot[self._number[slot]] = -1
        self.documents -= 1
        self.total_length -= int(self.length[slot])
        self.length[slot] = 0
        if self._issued > 1.5 * self.documents + 1000:
            self._sweep()

    def find(self, term: str) -> Holders:
        """Return who holds a term."""
        held = self._entries.get(term)
        if held is None:
            return _NOBODY
        # A copy, since an array that lends its buffer out cannot grow.
        entries, roles = np.frombuffer(held, np.uint32).reshape(-1, 2).T.copy()
        slots = self._slot.take((entries >> _COUNT_BITS).astype(np.intp))
        if self._issued != self.documents:
            live = slots >= 0
            slots, entries, roles = slots[live], entries[live], roles[live]
        return Holders(slots, entries & _MOST_COUNTED, roles)

    def holds_any(self, slots: Slots) -> Mask:
        """Tell for each of some ascending slots whether it has terms."""
        self.length = with_room(self.length, int(slots[-1]) + 1 if len(slots) else 0)
        held: Mask = pick(self.length, slots) > 0
        return held

    def _sweep(self) -> None:
        live = self._slot[: self._issued] >= 0
        renumbered = (np.cumsum(live) - 1).astype(np.uint32) << _COUNT_BITS
        swept = {}
        for term, old in self._entries.items():
            pairs = np.frombuffer(old, np.uint32).reshape(-1, 2)
            pairs = pairs[live[pairs[:, 0] >> _COUNT_BITS]]
            if len(pairs):
                pairs[:, 0] = renumbered[pairs[:, 0] >> _COUNT_BITS] | pairs[:, 0] & _MOST_COUNTED
                swept[term] = array('I', pairs.tobytes())
        self._entries = swept
        self._slot = self._slot[: self._issued][live]
        self._issued = len(self._slot)
        self._number[self._slot] = np.arange(self._issued)
