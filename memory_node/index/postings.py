"""Which slots hold a term, and how often."""

from array import array
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from memory_node.index.arrays import Mask, Slots, with_room

_COUNT_BITS = 4
_MOST_COUNTED = 2**_COUNT_BITS - 1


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
        self._slot = np.zeros(0, np.int32)  # By document number; -1 once retired
        self._number = np.zeros(0, np.int32)  # By slot
        self._issued = 0

    def add(self, slot: int, terms: Iterable[str]) -> None:
        """Index the terms of a slot that has none."""
        counts = Counter(terms)
        if not counts:
            return
        number = self._issued
        self._issued += 1
        self._slot = with_room(self._slot, self._issued)
        self._number = with_room(self._number, slot + 1)
        self.length = with_room(self.length, slot + 1)
        self._slot[number], self._number[slot] = slot, number
        self.length[slot] = length = sum(counts.values())
        self.documents += 1
        self.total_length += length
        for term, count in counts.items():
            entries = self._entries.get(term)
            if entries is None:
                entries = self._entries[term] = array('I')
            entries.append(number << _COUNT_BITS | min(count, _MOST_COUNTED))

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

    def find(self, term: str) -> tuple[Slots, NDArray[np.uint32]]:
        """Return the slots that hold a term, and its count in each."""
        entries = np.array(self._entries.get(term, ()), np.uint32)
        slots = self._slot.take(entries >> _COUNT_BITS).astype(np.intp)
        if self._issued != self.documents:
            live = slots >= 0
            slots, entries = slots[live], entries[live]
        return slots, entries & _MOST_COUNTED

    def holds_any(self, slots: Slots) -> Mask:
        """Tell for each slot whether it has terms."""
        self.length = with_room(self.length, int(slots.max(initial=0)) + 1)
        return self.length.take(slots) > 0

    def _sweep(self) -> None:
        live = self._slot[: self._issued] >= 0
        renumbered = (np.cumsum(live) - 1).astype(np.uint32) << _COUNT_BITS
        swept = {}
        for term, old in self._entries.items():
            entries = np.frombuffer(old, np.uint32)
            entries = entries[live[entries >> _COUNT_BITS]]
            if len(entries):
                entries = renumbered[entries >> _COUNT_BITS] | entries & _MOST_COUNTED
                swept[term] = array('I', entries.astype(np.uint32).tobytes())
        self._entries = swept
        self._slot = self._slot[: self._issued][live]
        self._issued = len(self._slot)
        self._number[self._slot] = np.arange(self._issued)
