"""The inverted index: which slots hold a term and how often, and phrase tests."""

import hashlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask, Slots, pick, with_room
from memory_node.index.segments import Picks, Segment, Segments, gathered
from memory_node.prepared_query import Word
from memory_node.storage.index_files import Arrays
from memory_node.text import phrases
from memory_node.text.lexicon import Class

_COUNT_BITS = 4
_MAX_COUNTED = 2**_COUNT_BITS - 1
Run = tuple[NDArray[np.uint32], NDArray[np.uint32]]  # Entries, each a slot and a count; and roles


class Holders(NamedTuple):
    """The slots that hold a term, with its count and its role (see `phrases`) in each."""

    slots: Slots
    counts: NDArray[np.uint32]
    roles: NDArray[np.uint32]


class Corpus(NamedTuple):
    """What a whole memory has of a query's words, for an index that holds only a few of its texts.

    Attributes:
        holders: How many texts have each term, for those that any has.
        held_surely: Whether some text has all the words surely, or only loosely; None if none has.
    """

    documents: int
    total_length: int
    holders: Mapping[str, int]
    held_surely: bool | None


_NOBODY = Holders(np.zeros(0, np.intp), np.zeros(0, np.uint32), np.zeros(0, np.uint32))


class Postings:
    """An inverted index in flat arrays, which take a fraction of the memory of dicts.

    The tail's entries name a document number, never a slot. Removing a document only retires its
    number, so it needs neither the old text nor a search; retired entries are swept out when they
    are many. A segment has the sorted hashes of its `terms`, and where each one's `entries` start.
    """

    fan_in = 4
    corpus: Corpus | None = None

    def __init__(self) -> None:
        self.documents = 0
        self.total_length = 0
        self.length = np.zeros(0, np.uint32)  # By slot
        self.segments = Segments()
        self._clear_tail()

    def _clear_tail(self) -> None:
        self._entries: dict[str, array[int]] = {}
        self._slot: Slots = np.zeros(0, np.intp)  # By document number; -1 once retired
        self._number: NDArray[np.int32] = np.zeros(0, np.int32)  # By slot
        self._issued: int = 0

    def __contains__(self, term: str) -> bool:
        if self.corpus:
            return term in self.corpus.holders
        return term in self._entries or any(len(found) for found, _ in self._sealed(term))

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
        length, tail, document = 0, self._entries, number << _COUNT_BITS
        for term, (count, role) in terms.items():
            entries = tail.get(term)
            if entries is None:
                entries = tail[term] = array('I')
            entries.append(document | (count if count < _MAX_COUNTED else _MAX_COUNTED))
            entries.append(role)
            length += count
        self.length[slot] = length
        self.documents += 1
        self.total_length += length

    def remove(self, slot: int) -> None:
        """Drop a slot's terms, if it has any."""
        if slot >= len(self.length) or not self.length[slot]:
            return
        if not self.segments.remove(slot):
            self._slot[self._number[slot]] = -1
        self.documents -= 1
        self.total_length -= int(self.length[slot])
        self.length[slot] = 0
        if self._issued > 1.5 * (self.documents - self.segments.count) + 1000:
            self._sweep()

    def find(self, term: str) -> Holders:
        """Return who holds a term."""
        return holders_in(self.runs(term))

    def runs(self, term: str) -> list[Run]:
        """Return the same in parts, most of them without a copy."""
        newer = [self._in_tail(self._entries[term])] if term in self._entries else []
        return [*self._sealed(term), *newer]

    def freeze(self) -> None:
        """See `Segmented`."""
        slots = self._slot[: self._issued]
        if (slots >= 0).any():
            terms = np.array(list(map(_hashed, self._entries)), np.uint64)
            terms = terms.repeat([len(held) // 2 for held in self._entries.values()])
            pairs = np.frombuffer(b''.join(self._entries.values()), np.uint32).reshape(-1, 2)
            holders = slots.take(pairs[:, 0] >> _COUNT_BITS)
            live = holders >= 0
            entries = holders.astype(np.uint32) << _COUNT_BITS | pairs[:, 0] & _MAX_COUNTED
            slots = np.sort(slots[slots >= 0])
            rows = {'slots': slots.astype(np.int32), 'lengths': self.length.take(slots)}
            self.segments.add(Segment(rows | _by_term(terms[live], entries[live], pairs[live, 1])))
        self._clear_tail()

    def attach(self, saved: list[tuple[Segment, Mask]]) -> None:
        """See `Segmented`."""
        for segment, live in saved:
            self.segments.add(segment, live)
            self.length = with_room(self.length, len(self.segments.owner))
            rows = live if segment.dead else slice(None)
            self.length[segment.slots[rows]] = segment.arrays['lengths'][rows]
        self.documents, self.total_length = self.segments.count, int(self.length.sum())

    def merged(self, picks: Picks, beside: list[Segment]) -> Arrays:
        """See `Segmented`."""
        found = []
        for segment, rows in picks:
            arrays, picked = segment.arrays, np.zeros(segment.slots[-1] + 1, np.bool_)
            picked[segment.slots.take(rows)] = True
            at = np.flatnonzero(picked.take(arrays['entries'] >> _COUNT_BITS))
            terms = arrays['terms'].take(arrays['starts'].searchsorted(at, 'right') - 1)
            found.append((terms, arrays['entries'].take(at), arrays['roles'].take(at)))
        return gathered(picks, 'lengths') | _by_term(*_joined(found))

    def sealed_bytes(self) -> int:
        """See `Segmented`."""
        newer = self.documents - self.segments.count
        of_each = 8 + 8 * self.total_length // max(1, self.documents)
        return self.segments.live_bytes() + newer * of_each + 12 * len(self._entries)

    def _sealed(self, term: str) -> Iterator[Run]:
        """Yield a term's live entries and their roles, from each segment that has it."""
        if not self.segments.count:
            return
        hashed = np.uint64(_hashed(term))
        for segment in self.segments.all.values():
            arrays = segment.arrays
            at = arrays['terms'].searchsorted(hashed)
            if at < len(arrays['terms']) and arrays['terms'][at] == hashed:
                span = slice(*arrays['starts'][at : at + 2].tolist())
                entries, roles = arrays['entries'][span], arrays['roles'][span]
                if segment.dead:
                    live = self.segments.owner.take(entries >> _COUNT_BITS) == segment.number
                    entries, roles = entries[live], roles[live]
                yield entries, roles

    def _in_tail(self, held: 'array[int]') -> Run:
        # A copy, since an array that lends its buffer out cannot grow.
        entries, roles = np.frombuffer(held, np.uint32).reshape(-1, 2).T.copy()
        slots = self._slot.take((entries >> _COUNT_BITS).astype(np.intp))
        if self._issued != self.documents - self.segments.count:
            live = slots >= 0
            slots, entries, roles = slots[live], entries[live], roles[live]
        return slots.astype(np.uint32) << _COUNT_BITS | entries & _MAX_COUNTED, roles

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


def _joined(rows: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(np.concatenate(arrays) for arrays in zip(*rows, strict=True))


def _hashed(term: str) -> int:
    digest = hashlib.blake2b(term.encode(errors='surrogatepass'), digest_size=8).digest()
    return int.from_bytes(digest, 'big')


def _by_term(terms: NDArray[Any], entries: NDArray[Any], roles: NDArray[Any]) -> dict[str, Any]:
    """Group entries by the hash of their term, which is given for each."""
    order = terms.argsort(kind='stable')
    terms = terms.take(order)
    starts = np.flatnonzero(np.concatenate(([True], terms[1:] != terms[:-1], [True])))
    return {
        'terms': terms.take(starts[:-1]),
        'starts': starts.astype(np.uint32),
        'entries': entries.take(order),
        'roles': roles.take(order),
    }


def holders_in(runs: list[Run]) -> Holders:
    """Join a term's runs."""
    if not runs:
        return _NOBODY
    entries, roles = runs[0] if len(runs) == 1 else _joined(runs)
    return Holders((entries >> _COUNT_BITS).astype(np.intp), entries & _MAX_COUNTED, roles)


class Rule(NamedTuple):
    """The role that a text must give a query's word: the terms to bind it to, if any are given."""

    unnegated: bool = False
    loosely: list[str] | None = None  # Or it is free.
    surely: list[str] | None = None  # Or it is free.
    compound: list[str] | None = None  # Also for surely

    @classmethod
    def of(cls, word: Word, all_terms: list[str]) -> 'Rule':
        """Make that of a word among all those that are sought."""
        if word.heads is None:
            return cls()
        compound = [word.compound] if word.compound else None
        if word.heads and word.heads != ['']:
            return cls(False, word.heads, None, compound)
        return cls(True, None, all_terms if word.token.kind is Class.NOUN else None, compound)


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
        rule, (holders, _, roles) = Rule.of(word, all_terms), found[word.token.term]
        left = loosely.take(holders).nonzero()[0]
        holders, roles = holders.take(left), roles.take(left)
        if rule.unnegated:
            loosely[holders[roles >= phrases.NEGATED]] = False
        if rule.loosely:
            loosely[holders[~phrases.bound_to(roles, rule.loosely)]] = False
        if rule.surely:
            surely[holders[~phrases.bound_to(roles, rule.surely)]] = False
        if rule.compound:
            surely[holders[~phrases.bound_to(roles, rule.compound, or_free=False)]] = False
    return surely & loosely, loosely
