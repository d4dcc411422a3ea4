"""The compiled loops against the NumPy that does their work where they are not built."""

import dataclasses
import zlib

import msgpack
import numpy as np
import pytest

from memory_node import Geo, Pose, kernels
from memory_node.arrays import best
from memory_node.memory import engine_of
from memory_node.storage import record as records

pytestmark = pytest.mark.skipif(not kernels.enabled, reason='the kernels are not built')
NOW = 1.76e9
KINDS = ('note', 'observation', 'action', 'event', 'inspection')
THINGS = ('red pallet', 'pallet jack', 'no pallet', 'blue door', 'red door', 'wet floor')


def varied(random, count):
    """Episodes with every field in some, with equal stamps, and with repeats."""

    def pick(options):
        return options[random.integers(len(options))]

    for _ in range(count):
        stamp = NOW - pick((1, 30, 4000, 90_000)) * float(random.integers(40))
        optional = {
            'pose': Pose(*random.uniform(0, 5, 3), frame=pick(('map', 'roof'))),
            'geo': Geo(50 + random.uniform(0, 4e-5), 8),
            'target': Pose(*random.uniform(0, 5, 2)),
            'subject': pick(('door', 'dock')),
            'state': pick(('open', 'shut')),
            'outcome': pick(('failed', 'succeeded')),
            'labels': ['größe', 'x' * 40],
            'rejected': ['wait'],
            'attributes': {f'key {n}': 'value' for n in range(pick((1, 20)))},
            'attachments': {'log': b'data'},
            'reasoning': 'why ' * pick((1, 100, 2000)),
            'importance': pick((0, 0.3, 0.8, 1)),
            'confidence': 0.5,
            'valence': -1,
            'pinned': True,
            'valid_for': 60,
            'last_seen': stamp + pick((0, 500)),
            'seen_count': pick((2, 300, 70_000)),
        }
        some = {name: value for name, value in optional.items() if random.random() < 0.25}
        yield {'text': pick(THINGS), 'kind': pick(KINDS), 'stamp': stamp, **some}


def assert_same(ours, theirs):
    assert dataclasses.replace(ours, hits=[]) == dataclasses.replace(theirs, hits=[])
    for one, other in zip(ours.hits, theirs.hits, strict=True):
        assert repr(one.episode) == repr(other.episode)
        assert one.parts == pytest.approx(other.parts)
        assert (one.score, one.salience) == pytest.approx((other.score, other.salience))
        for name in ('matches', 'reliability', 'superseded', 'confidence'):
            assert getattr(one, name) == getattr(other, name)


def test_answers_are_the_same_with_and_without_them(open_memory, each_kernel, monkeypatch):
    random, clock = np.random.default_rng(0), [NOW]
    memory = open_memory(clock=lambda: clock[0])
    ids = memory.remember_many(varied(random, 400))
    for turn in range(4):
        clock[0] += 200 * 4**turn
        memory.recall(THINGS[turn % 2])
        memory.feedback(ids[turn], helped=bool(turn % 2))
        memory.amend(ids[10 + turn], labels=['amended'], links={'evidence': ids[20]})
        memory.forget(ids[30 + turn])
        memory.remember_many(varied(random, 30))
        for text in ('', 'pallet', 'red door', 'giraffe'):
            for order in ('relevance', 'latest', 'earliest'):
                asked = {'order': order, 'reinforce': False, 'k': 500 if turn == 3 else 10}
                asked |= {'until': NOW - 100 * turn} if turn % 2 or not text else {}
                with monkeypatch.context() as without:
                    without.setattr(kernels, 'enabled', False)
                    expected = memory.recall(text, **asked)
                assert_same(memory.recall(text, **asked), expected)


@pytest.mark.parametrize('dtype', [np.float32, np.float64, np.int64])
def test_the_best_are_the_highest_and_then_the_earliest(each_kernel, dtype):
    scores = np.random.default_rng(0).integers(40, size=5000).astype(dtype)
    for k in (0, 1, 10, 300, 6000):
        assert best(scores, k).tolist() == np.argsort(-scores, kind='stable')[:k].tolist()


def test_a_damaged_record_is_left_to_python_or_read_as_python_would(memory):
    random = np.random.default_rng(1)
    episode_id = memory.remember('a pallet', pose=Pose(1, 2), labels=['a'], attributes={'b': 'c'})
    with engine_of(memory).reader.snapshot() as snapshot:
        catalog, slot = snapshot.catalog, snapshot.find(episode_id).handle
        packed, numbers = msgpack.packb(catalog.record(slot)), catalog.index.columns['number']

    def read(data):
        return records.plain_episodes([bytes(data)], [slot], numbers, catalog.runs).get(slot)

    assert read(packed) == memory.get(episode_id)
    assert not any(read(packed[:end]) for end in range(len(packed)))
    for _ in range(5000):
        changed = bytearray(packed)
        changed[random.integers(len(packed))] = random.integers(256)
        if episode := read(changed):
            record = msgpack.unpackb(changed)
            assert repr(episode) == repr(records.to_episode(record, catalog.runs))


def test_a_value_is_read_only_if_it_passes_its_crc():
    for size in range(40):
        body = b'\0' + bytes(range(size))
        chunk = zlib.crc32(body, zlib.crc32(b'key\0\0')).to_bytes(4, 'big') + body
        flipped = [bytes([*chunk[:at], chunk[at] ^ 1, *chunk[at + 1 :]]) for at in range(size + 5)]
        for stored in (chunk, None, chunk[:-1], *flipped):
            (found,) = kernels.compiled.short_values(lambda *_, c=stored: c, [0], [(0, b'key')])
            assert found == (body[1:] if stored is chunk else stored and False)


def test_row_crcs_are_crc32c(each_kernel):
    out = np.empty(2, np.uint32)
    kernels.compiled.row_crcs(np.frombuffer(b'123456789' * 2, np.int8), out)
    assert out.tolist() == [0xE3069283] * 2


def test_arrays_that_do_not_fit_are_refused():
    times, seq, out = np.zeros(4), np.zeros(4, np.int64), np.empty(1, np.intp)
    with pytest.raises(IndexError):
        kernels.compiled.first_in_time(np.array([4]), 1, times, times, seq, out)
    for wrong in (times[:3], times.astype(np.float32), np.zeros(8)[::2]):
        with pytest.raises(ValueError):
            kernels.compiled.first_in_time(np.array([0]), 1, times, wrong, seq, out)
