"""Plain vector searches: each is built from some vectors, and gives the rows of a top 10."""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from usearch.index import Index

Search = Callable[[Any], Any]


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


def by_usearch(vectors: Any) -> tuple[Search, float]:
    """USearch's HNSW at its default settings, and the megabytes that it says it takes."""
    index = Index(ndim=vectors.shape[1], metric='cos')
    index.add(np.arange(len(vectors)), vectors, threads=1)
    return lambda query: index.search(query, 10, threads=1).keys, index.memory_usage / 1e6
