"""A query's words against the postings: who has them all, BM25, and a bound on it for the rest."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node import kernels
from memory_node.arrays import Mask, Scores, Slots
from memory_node.index.postings import Holders, Postings, Rule, Run, holders_in, holding
from memory_node.prepared_query import ParsedQuery, Word
from memory_node.text import phrases

_K1 = 1.2
_B = 0.75
_SURPLUS = 0.1  # What brevity and repeats may add, so that they never make up for a missing word
_MOST = 1 + _SURPLUS * _K1  # The score that a text with every term stays below
_STEPS = 190  # Of a tally, for all the terms. Each is rounded up, and the sum must fit in a byte.
_HEADS = 1024  # As in kernels/postings.c
_MAX_IN_A_BYTE = 255 - _STEPS


class _Weighed(NamedTuple):
    scores: Scores
    surely: Mask
    loosely: Mask


class QueryWords:
    """It lasts for one query. All slots that it takes or gives ascend."""

    def __init__(self, postings: Postings, parsed: ParsedQuery, slots: int) -> None:
        self._postings, self._needed, self._slots = postings, parsed.needed, slots
        self._runs = {word.token.term: postings.runs(word.token.term) for word in parsed.words}
        sizes = (sum(len(entries) for entries, _ in runs) for runs in self._runs.values())
        if corpus := postings.corpus:
            sizes = (corpus.holders.get(term, 0) for term in self._runs)
        documents = (corpus or postings).documents
        rarity = [math.log(1 + (documents - size + 0.5) / (size + 0.5)) for size in sizes]
        total = sum(rarity)
        self._weights = {term: idf / total for term, idf in zip(self._runs, rarity, strict=True)}
        self._last: tuple[Slots, _Weighed] | None = None

    @cached_property
    def candidates(self) -> Slots:
        """The slots of the whole store that may have all the needed words, and few others."""
        return self.may_have(self._needed)

    @property
    def are_held(self) -> bool:
        """Whether any text of the store has all the needed words, at least loosely."""
        return self._holds_surely is not None

    def literal(self, slots: Slots) -> Mask:
        """Tell which of some slots have them as the query means them; if none anywhere, loosely."""
        is_strict, weighed = self._holds_surely, self._weighed(slots)
        return weighed.surely if is_strict else weighed.loosely

    def having(self, words: list[Word], slots: Slots) -> Mask:
        """Tell which of some slots have all of some of the words, at least loosely."""
        return self._weigh(slots, words).loosely

    def may_have(self, words: list[Word]) -> Slots:
        """Return the slots that may have all of some of the words."""
        return (self._tally >= sum(self._step(word.token.term) for word in words)).nonzero()[0]

    def scores(self, slots: Slots) -> Scores:
        """Return BM25, divided by what a text of average length with each term once would get.

        Dividing by the best score instead would crown a winner for any query.
        """
        return self._weighed(slots).scores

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

    @cached_property
    def _holds_surely(self) -> bool | None:
        """Whether some text does, or only loosely; None if none has the words at all."""
        if corpus := self._postings.corpus:
            return corpus.held_surely
        if not len(self.candidates):
            return None
        _, surely, loosely = self._weighed(self.candidates)
        return True if np.count_nonzero(surely) else False if np.count_nonzero(loosely) else None

    def _weighed(self, slots: Slots) -> _Weighed:
        if self._last is None or self._last[0] is not slots:
            self._last = slots, self._weigh(slots, self._needed)
        return self._last[1]

    def _weigh(self, slots: Slots, needed: list[Word]) -> _Weighed:
        postings, count = self._postings, len(slots)
        whole = postings.corpus or postings
        per_term = _K1 * _B * whole.documents / max(1, whole.total_length)
        if not kernels.enabled:
            found = {t: _restricted(runs, slots, self._slots) for t, runs in self._runs.items()}
            scores = self._bm25(list(found.values()), slots, per_term)
            return _Weighed(scores, *holding(needed, found, count))
        sought = [word.token.term for word in needed]
        rules = {word.token.term: _coded(Rule.of(word, sought)) for word in needed}
        terms = [(runs, self._weights[term], rules.get(term)) for term, runs in self._runs.items()]
        out = _Weighed(np.empty(count, np.float32), np.empty(count, bool), np.empty(count, bool))
        bm25 = _K1, _SURPLUS, _K1 * (1 - _B), per_term
        kernels.compiled.weigh_words(terms, slots, postings.length, bm25, *out)
        return out

    def _bm25(self, found: list[Holders], slots: Slots, per_term: float) -> Scores:
        sizes = [len(holders.slots) for holders in found]
        if not any(sizes):
            return np.zeros(len(slots), np.float32)
        weights = np.array(list(self._weights.values())).repeat(sizes)
        holders = np.concatenate([one.slots for one in found])
        counts = np.concatenate([one.counts for one in found]).astype(np.float32)
        damping = self._postings.length.take(slots.take(holders)).astype(np.float32)
        damping *= per_term
        damping += np.float32(_K1 * (1 - _B))
        damping += counts
        counts *= _K1 + 1
        counts /= damping
        plain = np.bincount(holders, weights * counts, len(slots)).astype(np.float32)
        counts *= _SURPLUS
        counts += 1 - _SURPLUS
        capped = np.bincount(holders, weights * counts, len(slots)).astype(np.float32)
        scores: Scores = np.minimum(plain, capped, out=plain)
        return scores


def _coded(rule: Rule) -> tuple[Any, ...]:
    bonds = (rule.loosely, True), (rule.surely, True), (rule.compound, False)
    return rule.unnegated, *(_bound(free, *terms) if terms else None for terms, free in bonds)


@lru_cache(maxsize=256)
def _bound(or_free: bool, *terms: str) -> Mask:
    """Return `phrases.bound_to` for each role with one head or none."""
    return phrases.bound_to(np.arange(_HEADS, dtype=np.uint32), list(terms), or_free=or_free)


def _restricted(runs: list[Run], slots: Slots, size: int) -> Holders:
    """Return who holds a term, as positions among some slots."""
    holders, marked = holders_in(runs), np.zeros(size, np.bool_)
    if len(slots) == size:
        return holders
    marked[slots] = True
    at = marked.take(holders.slots).nonzero()[0]
    positions = slots.searchsorted(holders.slots.take(at))
    return Holders(positions, holders.counts.take(at), holders.roles.take(at))
