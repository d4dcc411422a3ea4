"""Plain vector searches: each is built from some vectors, and gives the rows of a top 10."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from usearch.index import Index

Search = Callable[[Any], Any]
_NARROWEST, _WIDEST = 10, 4096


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


def by_usearch(
    vectors: Any, file: Path, is_good: Callable[[Search], bool]
) -> tuple[dict[str, Search], str]:
    """USearch's HNSW at its defaults, searching wider until it is good enough; and a note on it.

    If the default is good enough, a second search is the narrowest that is. The graph is kept in
    `file`, and read from there into RAM.
    """
    if not file.exists():
        built = Index(ndim=vectors.shape[1], metric='cos')
        built.add(np.arange(len(vectors)), vectors, threads=1)
        built.save(file.with_suffix('.new'))
        file.with_suffix('.new').replace(file)

    def widened(first: int | None) -> tuple[Search, Index]:
        index = Index(ndim=vectors.shape[1], metric='cos')
        index.load(file)
        index.expansion_search = first or index.expansion_search

        def search(query: Any) -> Any:
            return index.search(query, 10, threads=1).keys

        while index.expansion_search < _WIDEST and not is_good(search):
            index.expansion_search = index.expansion_search * 3 // 2
        return search, index

    usual, index = widened(None)
    searches, widths = {'USearch HNSW': usual}, f'expansion {index.expansion_search}'
    if index.expansion_search == Index(ndim=1).expansion_search:
        searches['USearch, narrowest'], narrow = widened(_NARROWEST)
        widths += f' and {narrow.expansion_search}'
    return searches, f'{widths}, {index.memory_usage / 1e6:.0f} MB'
