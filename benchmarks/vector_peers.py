"""Plain vector searches: each is built from some vectors, and gives the rows of a top 10."""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from usearch.index import Index

Search = Callable[[Any], Any]
_WIDEST = 4096


def by_numpy(vectors: Any) -> Search:
    """An exact scan of float32."""

    def search(query: Any) -> Any:
        scores = vectors @ query
        top = np.argpartition(scores, -10)[-10:]
        return top[np.argsort(-scores[top])]

    return search


def by_faiss(vectors: Any) -> Search:
    """FAISS's exact flat index."""
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda query: index.search(query[None], 10)[1][0]


def by_usearch(vectors: Any, is_good: Callable[[Search], bool]) -> tuple[Search, str]:
    """USearch's HNSW at its defaults, searching wider until it is good enough; and a note on it."""
    index = Index(ndim=vectors.shape[1], metric='cos')
    index.add(np.arange(len(vectors)), vectors, threads=1)

    def search(query: Any) -> Any:
        return index.search(query, 10, threads=1).keys

    while not is_good(search) and index.expansion_search < _WIDEST:
        index.expansion_search = index.expansion_search * 3 // 2
    return search, f'expansion {index.expansion_search}, {index.memory_usage / 1e6:.0f} MB'
