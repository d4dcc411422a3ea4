"""The candidates that a recall weighs: all of them or, in a large store, those that can matter.

Every candidate that can match, or come close to it, is weighed, so the verdict and the count are
those of a full scan. Another is left out only if a bound on its words and its cosine keeps it below
the hits, as in Fagin's threshold algorithm. The bounds on cosines rest on a search of the vectors.
"""

import math

import numpy as np

from memory_node import kernels
from memory_node.arrays import Mask, Scores, Slots, best, pick
from memory_node.index import filtering, matching
from memory_node.index.index import IndexAt
from memory_node.index.matching import Evidence
from memory_node.prepared_query import PreparedQuery

PRUNED_FROM = 5000  # Fewer candidates are as quick to weigh all.
SOURCES = 10  # So many of the most relevant draw their associates up.
_MAX_SHARE = 4  # More than one in so many is no quicker than all.
_FIRST_NEAREST = 64
_FEEDBACK = 0.1
_MAX_COSINE = 1.01  # Rounding can give a little more than 1.
_ROUNDING = 1e-5


class Pool:
    """`evidence` is by position in `slots`, which ascend.

    No other candidate has a relevance above `ceiling`.
    """

    def __init__(self, at: IndexAt, prepared: PreparedQuery, passing: Mask) -> None:
        """Start empty. `passing` marks the slots that pass the query's filters."""
        self._at, self._prepared, self._passing = at, prepared, passing
        self._words = matching.words_of(at.index, prepared)
        self._limit = int(np.count_nonzero(passing)) // _MAX_SHARE
        self._all_from = math.inf  # The cosine from which every candidate is here
        self.is_whole, self.ceiling = False, 0.0
        self.slots: Slots = np.zeros(0, np.intp)
        self.evidence = Evidence.uniform(0, passes=False)

    def fill(self, headroom: float) -> None:
        """Weigh all that may be a hit, if ranking adds at most `headroom` to a relevance."""
        is_large = kernels.enabled and self._limit * _MAX_SHARE >= PRUNED_FROM
        if not (is_large and self._add_deciding() and self._add_contending(headroom)):
            self.slots, self.is_whole = self.candidates(), True
            self.evidence = self._weighed(self.slots)

    def candidates(self) -> Slots:
        """Return all the slots that pass the filters."""
        return self.slots if self.is_whole else self._passing.nonzero()[0]

    def add(self, slots: Slots) -> None:
        """Weigh those of some slots that pass the filters, and are not here yet."""
        if self.is_whole or (len(self.slots) and not len(slots)):
            return
        if np.count_nonzero(slots[1:] <= slots[:-1]):
            slots = np.sort(slots, kind='stable')  # `np.unique` would first import numpy.ma.
            slots = np.concatenate((slots[:1], slots[1:][slots[1:] != slots[:-1]]))
        is_new = self._passing.take(slots)
        if len(self.slots):
            is_new &= self.slots.take(self.slots.searchsorted(slots), mode='clip') != slots
        slots = slots if np.count_nonzero(is_new) == len(slots) else slots[is_new]
        if not len(self.slots):
            self.slots, self.evidence = slots, self._weighed(slots)
        elif len(slots):
            every = np.concatenate((self.slots, slots))
            order = every.argsort(kind='stable')
            self.slots = every.take(order)
            self.evidence = self.evidence.followed_by(self._weighed(slots), order)

    def ranked(self) -> Scores:
        """Return each one's relevance; minus infinity where no signal applies."""
        relevance, judged = self.evidence.relevance, self.evidence.judged
        if np.count_nonzero(judged) == len(judged):
            return relevance
        return np.where(judged, relevance, np.float32(-np.inf))

    def _weighed(self, slots: Slots) -> Evidence:
        index, config = self._at.index, self._at.config
        evidence = matching.weigh(index, slots, self._prepared, config, self._words)
        if index.uses.has_feedback and self._prepared.query.order == 'relevance':
            judged = pick(index.uses.helped, slots).astype(np.float32)
            judged -= pick(index.uses.misled, slots)
            evidence.parts['feedback'] = np.asarray(_FEEDBACK * np.tanh(judged / 2), np.float32)
        return evidence

    def _add_deciding(self) -> bool:
        """Add all that may match or be close, or have more than words and meaning to go by."""
        index = self._at.index
        deciding = matching.deciding(index, self._prepared, self._words, self._passing, self._limit)
        if deciding is None:
            return False
        found, self._all_from = deciding
        if index.uses.has_feedback:
            found.append(filtering.having(index, 'helped').nonzero()[0])
        slots = found[0] if len(found) == 1 else np.concatenate([self.slots, *found])
        return self._add_few(slots)

    def _add_contending(self, headroom: float) -> bool:
        """Add all that may come near the hits by words and meaning."""
        query, parsed, embeddings = self._prepared
        embedding, words = embeddings.meaning, self._words
        if query.order != 'relevance' or not (embedding or words):
            return True
        by_vector, by_words, words_alone = matching.shares(parsed, embeddings, self._at.config)
        vectors = embedding and self._at.index.vectors.get(embedding.space)
        most_words = words.most_beside(self.slots) if words else 0.0
        floor, most_cosine = self._floor(headroom), 0.0
        if embedding and vectors and by_vector:
            for k in (max(_FIRST_NEAREST, 2 * query.k), self._limit // 4):
                most_cosine = (floor - by_words * most_words) / by_vector - _ROUNDING
                if most_cosine >= min(self._all_from, _MAX_COSINE):
                    break
                slots, cosines = vectors.nearest(embedding.vector, k, self._passing, most_cosine)
                self.add(slots)
                floor = self._floor(headroom) if len(slots) else floor
                most_cosine = float(cosines[-1]) if len(slots) == k else most_cosine
                if by_vector * most_cosine < floor:
                    break
            else:
                return False
        most_cosine = min(max(most_cosine, -1), self._all_from, _MAX_COSINE)
        if words:
            left = floor - by_vector * most_cosine
            needed = min(_divided(left, by_words), _divided(floor, words_alone))
            if needed < most_words:
                if not self._add_few(words.exceeding(max(needed, 0))):
                    return False
                floor = self._floor(headroom)
        by_both = by_vector * most_cosine + by_words * most_words
        self.ceiling = min(floor, max(0, by_both, words_alone * most_words)) + _ROUNDING
        return floor > 0

    def _add_few(self, slots: Slots) -> bool:
        if len(slots) > self._limit and np.count_nonzero(self._passing.take(slots)) > self._limit:
            return False
        self.add(slots)
        return True

    def _floor(self, headroom: float) -> float:
        """Return the relevance below which a candidate can be neither a hit nor a source."""
        ranked, k = self.ranked(), self._prepared.query.k
        if len(ranked) < max(k, SOURCES):
            return -math.inf
        leading = ranked.take(best(ranked, max(k, SOURCES)))
        return float(min(leading[k - 1] - headroom, leading[-1])) - _ROUNDING


def _divided(score: float, share: float) -> float:
    return score / share if share else math.inf
