"""A query's words against the postings: who has them all, BM25, and a bound on it for the rest."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import kernels
from memory_node.arrays import Mask, Scores, Slots
from memory_node.index.postings import Holders, Postings, Run, holders_in, holding
from memory_node.prepared_query import ParsedQuery, Word

_K1 = 1.2
_B = 0.75
_SURPLUS = 0.1  # What brevity and repeats may add, so that they never make up for a missing word
_MOST = 1 + _SURPLUS * _K1  # The score that a text with every term stays below
_STEPS = 190  # Of a tally, for all the terms. Each is rounded up, and the sum must fit in a byte.
_MAX_IN_A_BYTE = 255 - _STEPS


class QueryWords:
    """It lasts for one query. All slots that it takes or gives ascend."""

    def __init__(self, postings: Postings, parsed: ParsedQuery, slots: int) -> None:
        self._postings, self._needed, self._slots = postings, parsed.needed, slots
        self._runs = {word.token.term: postings.runs(word.token.term) for word in parsed.words}
        sizes = (sum(len(entries) for entries, _ in runs) for runs in self._runs.values())
        rarity = [math.log(1 + (postings.documents - size + 0.5) / (size + 0.5)) for size in sizes]
        total = sum(rarity)
        self._weights = {term: idf / total for term, idf in zip(self._runs, rarity, strict=True)}
        self._last: tuple[Slots, dict[str, Holders]] | None = None

    @cached_property
    def candidates(self) -> Slots:
        """The slots of the whole store that may have all the needed words, and few others."""
        needed = sum(self._step(word.token.term) for word in self._needed)
        return (self._tally >= needed).nonzero()[0]

    @cached_property
    def literal(self) -> Slots | None:
        """The slots that have them as the query means them, or else loosely; None if none has."""
        slots = self.candidates
        if not len(slots):
            return None
        surely, loosely = holding(self._needed, self._among(slots), len(slots))
        found = slots[surely if surely.any() else loosely]
        return found if len(found) else None

    def having(self, words: list[Word], slots: Slots) -> Mask:
        """Tell which of some slots have all of some of the words, at least loosely."""
        return holding(words, self._among(slots), len(slots))[1]

    def may_have(self, words: list[Word]) -> Slots:
        """Return the slots that may have all of some of the words."""
        return (self._tally >= sum(self._step(word.token.term) for word in words)).nonzero()[0]

    def scores(self, slots: Slots) -> Scores:
        """Return BM25, divided by what a text of average length with each term once would get.

        Dividing by the best score instead would crown a winner for any query.
        """
        found, postings = self._among(slots).values(), self._postings
        sizes = [len(holders.slots) for holders in found]
        if not any(sizes):
            return np.zeros(len(slots), np.float32)
        weights = np.array(list(self._weights.values())).repeat(sizes)
        holders = np.concatenate([one.slots for one in found])
        counts = np.concatenate([one.counts for one in found]).astype(np.float32)
        damping = postings.length.take(slots.take(holders)).astype(np.float32)
        damping *= _K1 * _B * postings.documents / postings.total_length
        damping += counts + np.float32(_K1 * (1 - _B))
        counts *= _K1 + 1
        counts /= damping
        plain = np.bincount(holders, weights * counts, len(slots)).astype(np.float32)
        counts *= _SURPLUS
        counts += 1 - _SURPLUS
        capped = np.bincount(holders, weights * counts, len(slots)).astype(np.float32)
        scores: Scores = np.minimum(plain, capped, out=plain)
        return scores

    def most_beside(self, slots: Slots) -> float:
        """Return a score that no slot exceeds but for these."""
        tally = self._tally
        own, tally[slots] = tally.take(slots), 0
        most = int(tally.max(initial=0))
        tally[slots] = own
        return most * _MOST / _STEPS

    def exceeding(self, score: float) -> Slots:
        """Return the slots whose score may be above one that is not negative."""
        return (self._tally > math.floor(score * _STEPS / _MOST)).nonzero()[0]

    @cached_property
    def _tally(self) -> NDArray[Any]:
        """By slot, the steps of the terms that it has."""
        in_a_byte = len(self._runs) <= _MAX_IN_A_BYTE
        tally: NDArray[Any] = np.zeros(self._slots, np.uint8 if in_a_byte else np.uint32)
        for term, runs in self._runs.items():
            if kernels.enabled and in_a_byte:
                kernels.compiled.tally(runs, self._step(term), tally)
            else:
                tally[holders_in(runs).slots] += self._step(term)
        return tally

    def _step(self, term: str) -> int:
        return math.floor(self._weights[term] * _STEPS) + 1

    def _among(self, slots: Slots) -> dict[str, Holders]:
        """Return who holds each term, as positions among some slots."""
        if self._last is None or self._last[0] is not slots:
            found = {
                term: _restricted(runs, slots, self._slots) for term, runs in self._runs.items()
            }
            self._last = slots, found
        return self._last[1]


def _restricted(runs: list[Run], slots: Slots, size: int) -> Holders:
    if not (runs and len(slots)):
        return holders_in([])
    if kernels.enabled:
        room = len(slots)
        out = np.empty(room, np.intp), np.empty(room, np.uint32), np.empty(room, np.uint32)
        found = kernels.compiled.restrict_to(runs, slots, *out)
        return Holders(out[0][:found], out[1][:found], out[2][:found])
    holders, marked = holders_in(runs), np.zeros(size, np.bool_)
    if len(slots) == size:
        return holders
    marked[slots] = True
    at = marked.take(holders.slots).nonzero()[0]
    positions = slots.searchsorted(holders.slots.take(at))
    return Holders(positions, holders.counts.take(at), holders.roles.take(at))
