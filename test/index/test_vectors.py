import numpy as np
import pytest

from memory_node.index import vectors as scans
from memory_node.index.vectors import Vectors


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def data(kind, count, random):
    noise = random.normal(size=(count, 200))
    if kind == 'uniform':  # Signs tell least here, so the shortlist must give way to a full scan.
        return unit(noise)
    shape = np.random.default_rng(0).normal(size=(12, 200))
    return unit(2 + random.normal(size=(count, 12)) @ shape + noise)


@pytest.mark.parametrize('kind', ['uniform', 'structured'])
@pytest.mark.parametrize('scan', ['tiles', 'signs', 'signs without NumPy 2'])
def test_the_top_ten_are_the_exact_ones_through_removals_and_filters(kind, scan, monkeypatch):
    if scan != 'tiles':
        monkeypatch.setattr(scans, 'SHORTLIST_FROM', 4000)
    if scan == 'signs without NumPy 2':
        monkeypatch.setattr('memory_node.index.vectors._HAS_BIT_COUNT', False)
    random = np.random.default_rng(1)
    rows, queries = data(kind, 9000, random), data(kind, 60, random)
    vectors = Vectors(200)
    vectors.add(list(range(7000)), rows[:7000])
    vectors.nearest(queries[0], 10, None)
    vectors.add(list(range(7000, 9000)), rows[7000:])
    vectors.nearest(queries[0], 10, None)
    for slot in range(0, 9000, 9):
        vectors.remove(slot)
    for among in (None, np.arange(0, 9000, 2), np.arange(300), np.arange(4)):
        pool = np.arange(9000) if among is None else among
        pool = pool[pool % 9 != 0]
        shares = []
        for query in queries:
            found, cosines = vectors.nearest(query, 10, among)
            assert np.isin(found, pool).all()
            assert np.allclose(cosines, rows[found] @ query, atol=0.005)
            shares.append(np.isin(pool[np.argsort(-(rows[pool] @ query))[:10]], found).mean())
        assert np.mean(shares) >= 0.98


def test_a_slot_without_a_vector_has_no_cosine():
    vectors = Vectors(2)
    vectors.add([1], unit(np.array([[3.0, 4.0]])))
    cosines = vectors.cosines(np.array([1, 0], np.float32), np.array([0, 1, 900]))
    assert np.allclose(cosines, [np.nan, 0.6, np.nan], atol=0.01, equal_nan=True)


def test_a_crowded_store_tells_close_neighbours_apart(memory, monkeypatch):
    monkeypatch.setattr('memory_node.engine.snapshot._CROWDED', 100)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(300, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    ids = memory.remember_many({'embedding': vector} for vector in vectors)
    exact = vectors @ vectors[0]
    found = memory.nearest(vectors[0], 10)
    assert [id for id, _ in found] == [ids[at] for at in np.argsort(-exact)[:10]]
    assert [cosine for _, cosine in found] == pytest.approx(np.sort(exact)[:-11:-1], abs=2e-4)
