"""BM25, on a scale that means the same for every query."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memory_node.index.arrays import Scores
from memory_node.index.postings import Holders, Postings

_K1 = 1.2
_B = 0.75
_SURPLUS = 0.1  # What brevity and repeats may add, so that they never make up for a missing word


class WordScores(NamedTuple):
    """By slot: BM25, and the share of the query's weight that the text holds at all.

    BM25 is divided by what a text of average length with each term once would get. Dividing
    by the best score instead would crown a winner for any query.
    """

    bm25: Scores
    coverage: Scores


def score(postings: Postings, found: Sequence[Holders], slots: int) -> WordScores:
    """Score the first `slots` slots, given who holds each of a query's terms."""
    bm25, coverage = np.zeros(slots, np.float32), np.zeros(slots, np.float32)
    if not found or not postings.documents:
        return WordScores(bm25, coverage)
    rarity = [
        math.log(1 + (postings.documents - len(holders.slots) + 0.5) / (len(holders.slots) + 0.5))
        for holders in found
    ]
    per_word = np.float32(_K1 * _B * postings.documents / postings.total_length)
    for (holders, counts, _), idf in zip(found, rarity, strict=True):
        weight = idf / sum(rarity)
        count = counts.astype(np.float32)
        damping = postings.length.take(holders).astype(np.float32) * per_word + _K1 * (1 - _B)
        bm25[holders] += weight * (_K1 + 1) * count / (count + damping)
        coverage[holders] += weight
    return WordScores(np.minimum(bm25, coverage + _SURPLUS * (bm25 - coverage)), coverage)
