"""The inverted index: which slots hold a term and how often, BM25 over it, and phrase tests."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask, Scores, Slots, pick, with_room
from memory_node.prepared_query import Word
from memory_node.text import phrases
from memory_node.text.lexicon import Class

_COUNT_BITS = 4
_MAX_COUNTED = 2**_COUNT_BITS - 1
_K1 = 1.2
_B = 0.75
_SURPLUS = 0.1  # What brevity and repeats may add, so that they never make up for a missing word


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
            entries.extend((number << _COUNT_BITS | min(count, _MAX_COUNTED), role))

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
        return Holders(slots, entries & _MAX_COUNTED, roles)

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
                pairs[:, 0] = renumbered[pairs[:, 0] >> _COUNT_BITS] | pairs[:, 0] & _MAX_COUNTED
                swept[term] = array('I', pairs.tobytes())
        self._entries = swept
        self._slot = self._slot[: self._issued][live]
        self._issued = len(self._slot)
        self._number[self._slot] = np.arange(self._issued)


def bm25(postings: Postings, found: Sequence[Holders], slots: int) -> Scores:
    """Score the first `slots` slots, given who holds each of a query's terms.

    BM25 is divided by what a text of average length with each term once would get. Dividing
    by the best score instead would crown a winner for any query.
    """
    sizes = [len(holders.slots) for holders in found]
    if not any(sizes):
        return np.zeros(slots, np.float32)
    rarity = [math.log(1 + (postings.documents - size + 0.5) / (size + 0.5)) for size in sizes]
    total = sum(rarity)
    weights = np.array([idf / total for idf in rarity]).repeat(sizes)
    holders = np.concatenate([one.slots for one in found])
    counts = np.concatenate([one.counts for one in found]).astype(np.float32)
    damping = postings.length.take(holders).astype(np.float32)
    damping *= _K1 * _B * postings.documents / postings.total_length
    damping += counts + np.float32(_K1 * (1 - _B))
    counts *= _K1 + 1
    counts /= damping
    plain = np.bincount(holders, weights * counts, slots).astype(np.float32)
    counts *= _SURPLUS
    counts += 1 - _SURPLUS
    capped = np.bincount(holders, weights * counts, slots).astype(np.float32)
    scores: Scores = np.minimum(plain, capped, out=plain)
    return scores


def holding(words: list[Word], found: dict[str, Holders], slots: int) -> tuple[Mask, Mask]:
    """Return, by slot, who has all the words as the query means them: surely, and loosely.

    Loosely allows a noun that only describes another, as pallet does in 'pallet jack', and the two
    words of a compound apart from each other.
    """
    loosely = np.ones(slots, np.bool_)
    all_terms = [word.token.term for word in words]
    for at, holders in enumerate(sorted((found[term].slots for term in all_terms), key=len)):
        holders = holders[loosely.take(holders)] if at else holders
        loosely = np.zeros(slots, np.bool_)
        if not len(holders):
            return loosely, loosely
        loosely[holders] = True
    surely = loosely.copy()
    for word in words:
        if word.heads is None:
            continue
        holders, _, roles = found[word.token.term]
        left = loosely.take(holders).nonzero()[0]
        holders, roles = holders.take(left), roles.take(left)
        if word.compound:
            surely[holders[~phrases.bound_to(roles, [word.compound], or_free=False)]] = False
        if word.heads and word.heads != ['']:
            loosely[holders[~phrases.bound_to(roles, word.heads)]] = False
        elif roles.any():
            loosely[holders[roles >= phrases.NEGATED]] = False
            if word.token.kind is Class.NOUN:
                surely[holders[~phrases.bound_to(roles, all_terms)]] = False
    return surely & loosely, loosely
