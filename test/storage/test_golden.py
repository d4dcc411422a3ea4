"""A store that an earlier release wrote opens whole. golden/make.py shows what is in each."""

import tarfile
from pathlib import Path

import pytest

from memory_node import Geo, Pose
from memory_node.derived.coverage import Coverage
from memory_node.derived.track import Track
from memory_node.memory import engine_of
from memory_node.storage.folder import FORMAT
from memory_node.storage.recovery.check import check

GOLDEN = Path(__file__).with_name('golden')
START = 1_750_000_000.0


def unpack(format, store):
    store.mkdir()
    with tarfile.open(GOLDEN / f'format-{format}.tar.gz') as tar:
        for member in tar:
            (store / member.name).write_bytes(tar.extractfile(member).read())


def test_each_format_has_its_golden_store():
    assert len(list(GOLDEN.glob('*.tar.gz'))) == FORMAT


@pytest.mark.parametrize('written_since', [False, True])
def test_format_1_opens_whole(store, open_memory, written_since):
    unpack(1, store)
    assert not check(store).problems
    if written_since:
        with open_memory(clock=lambda: START + 400) as memory:
            memory.forget(memory.remember('new', attachments={'a': bytes(9000)}))
    memory = open_memory(read_only=not written_since, clock=lambda: START + 400)

    def only(text, **filters):
        (hit,) = memory.recall(text, order='latest', reinforce=False, **filters).hits
        return hit.episode

    stats = memory.stats()
    assert (stats['episodes'], stats['damaged'], stats['disk_budget_mb']) == (10, 0, 1)
    assert stats['kinds']['procedure'] == len(memory.procedures('dock')) == 1
    assert stats['evicted'] and not memory.recall('filler').complete

    pallet = only('pallet')
    assert (pallet.text, pallet.kind) == ('Pallet across the aisle, 倉庫', 'observation')
    assert (pallet.reasoning, pallet.rejected) == ('It was not on the map', ('push it',))
    assert (pallet.pose.x, pallet.pose.z, pallet.pose.yaw) == pytest.approx((1.5, 0.25, 1.0))
    assert (pallet.target, pallet.extent, pallet.geo) == (Pose(3, 4), 0.5, Geo(48, 11, 520))
    assert (pallet.importance, pallet.confidence, pallet.valence) == (0.75, 0.5, -0.25)
    assert (pallet.stamp, pallet.source) == (START + 40, '/camera')
    assert (pallet.labels, pallet.pinned) == (('pallet', 'moved'), True)
    assert pallet.attributes == {'colour': 'blue'}
    assert pallet.attachments['scan'] == 'application/x-scan'
    assert memory.attachment(pallet.id, 'scan') == bytes(range(256)) * 40
    assert memory.attachment(pallet.id, 'later') == b'after'
    assert memory.image(pallet.id)[8, 8].tolist() == pytest.approx([200, 100, 0], abs=3)
    assert memory.nearest([1, 0, 0, 0]) == [(pallet.id, pytest.approx(0.6, abs=0.01))]
    visitor = only('visitor', namespaces='guest')
    assert memory.nearest([1, 0], space='other', namespaces='guest')[0][0] == visitor.id

    assert only('woke').stamp == pytest.approx(START, abs=60)  # Through the clock's correction
    assert only('quiet').attributes['merged'] == '6'
    state = memory.state('north corridor')
    assert (state.value, state.previous, state.since) == ('clear', 'blocked', START + 40)
    lesson = memory.lesson('dock')
    assert lesson.fix.links == (('follows', lesson.failure.id),)
    assert (memory.outcomes('lift').failed, memory.outcomes('dock').succeeded) == (1, 1)

    with engine_of(memory).reader.snapshot() as snapshot:
        track, coverage = snapshot.view(Track), snapshot.view(Coverage)
        assert len(track.between(START, START + 10, Pose(0, 0))) == 11
        assert coverage.visited(Pose(6, 0), 0.5, START, START + 10)
        assert coverage.visited(Geo(48, 11), 5, START, START + 10)
    uses = {str(id): history for id, history in engine_of(memory).reader.records.uses()}
    recalls, newest, *_, helped, _ = uses[pallet.id]
    assert (recalls, helped, newest) == (3, 1, START + 340)
    if written_since:
        assert memory.remember('Woke up again', key='woke') == only('woke').id
