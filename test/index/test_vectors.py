import numpy as np
import pytest

from memory_node import kernels
from memory_node.index.segments import Segment
from memory_node.index.vector_lists import quantise
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.storage.index_files import DamagedIndexError

pytestmark = pytest.mark.usefixtures('each_kernel')


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def data(kind, count, random):
    noise = random.normal(size=(count, 200))
    if kind == 'uniform':  # No list is better than another, so the search must not end early.
        return unit(noise)
    if kind == 'sparse':  # Unrotated, nearly all their signs would be the same.
        return unit(np.abs(noise) * (random.random(noise.shape) < 0.1) + 1e-6)
    shape = np.random.default_rng(0).normal(size=(12, 200))
    return unit(2 + random.normal(size=(count, 12)) @ shape + noise)


def seal(vectors):
    vectors.freeze()
    tail = list(vectors.segments.all.values())[-1]
    merged = vectors.merged([(tail, np.arange(len(tail.slots)))], [])
    vectors.segments.replace([tail], [Segment(merged)])


def filled(rows, queries):
    """Two segments and a tail, each with removals. The tail's signs are made before it is whole."""
    vectors = SegmentedVectors(200)
    for slots in (np.arange(0, 6000, 2), np.arange(1, 6000, 2)):
        vectors.add(slots.tolist(), rows[slots])
        seal(vectors)
    for start, end in ((6000, 8500), (8500, 9000)):
        vectors.add(list(range(start, end)), rows[start:end])
        vectors.nearest(queries[0], 10)
    for slot in range(0, 9000, 9):
        vectors.remove(slot)
    return vectors


@pytest.mark.parametrize('kind', ['uniform', 'sparse', 'structured'])
def test_the_top_ten_are_the_exact_ones_through_removals_and_filters(kind, monkeypatch):
    monkeypatch.setattr('memory_node.index.vector_segments._MIN_ROWS', 0)
    random = np.random.default_rng(1)
    rows, queries = data(kind, 9000, random), data(kind, 40, random)
    vectors, slots = filled(rows, queries), np.arange(9000)
    codes, scale = quantise(rows)
    held = codes * scale[:, None]  # Rounding alone costs uniform vectors 2% of their top ten.
    for among in (None, slots % 2 == 0, slots % 13 == 0, slots < 300, slots < 4):
        pool = slots[(slots % 9 != 0) & (True if among is None else among)]
        shares = []
        for query in queries:
            found, cosines = vectors.nearest(query, 10, among)
            assert np.isin(found, pool).all() and len(set(found)) == min(10, len(pool))
            assert np.allclose(cosines, rows[found] @ query, atol=0.005)
            assert (np.diff(cosines) <= 0).all()
            shares.append(np.isin(pool[np.argsort(-(held[pool] @ query))[:10]], found).mean())
        assert np.mean(shares) >= 0.99


def test_cosines_are_those_of_the_vectors_and_absent_for_removed_slots():
    random = np.random.default_rng(2)
    rows, queries = data('structured', 9000, random), data('structured', 1, random)
    vectors = filled(rows, queries)
    exact = np.where(np.arange(9000) % 9, rows @ queries[0], np.nan)
    for slots in (np.arange(9000), random.permutation(9000)[:500], np.arange(0)):
        found = vectors.cosines(queries[0], slots)
        assert np.allclose(found, exact[slots], atol=0.005, equal_nan=True)


def test_a_floor_leaves_out_all_below_it():
    random = np.random.default_rng(3)
    rows, queries = data('structured', 9000, random), data('structured', 1, random)
    vectors = filled(rows, queries)
    slots, cosines = vectors.nearest(queries[0], 6)
    floor = float(cosines[4] + cosines[5]) / 2
    assert vectors.nearest(queries[0], 50, floor=floor)[0].tolist() == slots[:5].tolist()


def test_copies_of_one_vector_and_its_opposite_are_sealed_and_found():
    row = data('uniform', 1, np.random.default_rng(4))
    vectors = SegmentedVectors(200)
    vectors.add(list(range(600)), np.concatenate((row, -row) * 300))
    for _ in range(2):
        slots, cosines = vectors.nearest(row[0], 10)
        assert (slots % 2 == 0).all() and cosines == pytest.approx([1] * 10, abs=1e-3)
        seal(vectors)


def test_segments_that_were_sealed_without_the_kernels_are_searched(monkeypatch):
    rows = data('structured', 900, np.random.default_rng(5))
    vectors = SegmentedVectors(200)
    vectors.add(list(range(900)), rows)
    with monkeypatch.context() as without:
        without.setattr(kernels, 'enabled', False)
        seal(vectors)
    assert vectors.nearest(rows[77], 1)[0].tolist() == [77]


def test_a_row_that_fails_its_crc_gives_no_cosine():
    if not kernels.enabled:
        pytest.skip('without the kernels, all rows are checked before any is read')
    rows = data('structured', 900, np.random.default_rng(6))
    vectors = SegmentedVectors(200)
    vectors.add(list(range(900)), rows)
    seal(vectors)
    (segment,) = vectors.segments.all.values()
    segment.arrays['codes'][77, 199] ^= 1
    assert vectors.cosines(rows[5], np.array([5])) == pytest.approx([1], abs=1e-3)
    with pytest.raises(DamagedIndexError):
        vectors.cosines(rows[5], np.array([5, 77]))
    with pytest.raises(DamagedIndexError):
        vectors.nearest(rows[77], 1)


def test_a_slot_without_a_vector_has_no_cosine():
    vectors = SegmentedVectors(2)
    vectors.add([1], unit(np.array([[3.0, 4.0]])))
    cosines = vectors.cosines(np.array([1, 0], np.float32), np.array([0, 1, 900]))
    assert np.allclose(cosines, [np.nan, 0.6, np.nan], atol=0.01, equal_nan=True)


def test_a_crowded_store_tells_close_neighbours_apart(memory, monkeypatch):
    monkeypatch.setattr('memory_node.engine.snapshot._CROWDED', 100)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(300, 70))
    vectors[:, ::5] *= 1e-4  # Too small for float16's leading bit
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    ids = memory.remember_many({'embedding': vector} for vector in vectors)
    exact = vectors @ vectors[0]
    found = memory.nearest(vectors[0], 10)
    assert [id for id, _ in found] == [ids[at] for at in np.argsort(-exact)[:10]]
    assert [cosine for _, cosine in found] == pytest.approx(np.sort(exact)[:-11:-1], abs=2e-4)
