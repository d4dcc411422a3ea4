"""BM25, on a scale that means the same for every query."""

import math
from collections.abc import Sequence

import numpy as np

from memory_node.index.arrays import Scores
from memory_node.index.postings import Holders, Postings

_K1 = 1.2
_B = 0.75
_SURPLUS = 0.1  # What brevity and repeats may add, so that they never make up for a missing word


def score(postings: Postings, found: Sequence[Holders], slots: int) -> Scores:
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
    bm25 = np.bincount(holders, weights * counts, slots).astype(np.float32)
    counts *= _SURPLUS
    counts += 1 - _SURPLUS
    capped = np.bincount(holders, weights * counts, slots).astype(np.float32)
    scores: Scores = np.minimum(bm25, capped, out=bm25)
    return scores
