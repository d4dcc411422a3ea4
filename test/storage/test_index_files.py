"""A store that opens from its index files answers as one whose indexes are rebuilt."""

import random
import shutil
from contextlib import suppress

import numpy as np
import pytest
from sealed_stores import NOW, answers, fill, hold_sealing, rebuilt, seal, size_of, vector

from memory_node import Geo, Pose, StoreError
from memory_node.corrections import PoseCorrection
from memory_node.derived.track import Track
from memory_node.draft import Draft
from memory_node.engine import sealing
from memory_node.index.postings import _hashed
from memory_node.memory import engine_of
from memory_node.storage import index_files
from memory_node.storage.journal import Journal
from memory_node.storage.recovery.check import check
from memory_node.storage.recovery.integrity import IntegrityScan
from memory_node.storage.recovery.pages import LmdbFile

pytestmark = pytest.mark.usefixtures('small_segments')


@pytest.mark.parametrize('read_only', [False, True])
def test_opening_reads_only_what_came_after_the_seal(
    ids, store, opened, indexed, monkeypatch, read_only
):
    hold_sealing(monkeypatch)
    with opened() as memory:
        memory.forget(ids[5])
        fill(memory, [100, 101])
        memory.amend(ids[9], embedding=vector(7) * (np.arange(32) > 7))
    indexed.clear()
    memory = opened(read_only=read_only)
    assert len(indexed) == 3
    assert answers(memory) == rebuilt(store)
    assert read_only or fill(memory, [59]) == [ids[-1]]


def test_a_reader_follows_by_reading_only_what_is_new(ids, store, opened, indexed, monkeypatch):
    hold_sealing(monkeypatch)
    writer, reader = opened(), opened(read_only=True)
    for turn in range(3):
        writer.forget(ids[turn])
        fill(writer, [100 + turn])
        writer.recall('ladder')
        writer.flush()
        indexed.clear()
        engine_of(reader).reader._reload_after = 0
        found = answers(reader)
        assert len(indexed) == 1
        assert found == rebuilt(store)


def test_after_a_seal_a_reader_checks_only_the_new_files(ids, store, opened, monkeypatch):
    hold_sealing(monkeypatch)
    writer, reader, checked = opened(), opened(read_only=True), set()
    answers(reader)
    old, check = set(store.glob('index/*.seg')), index_files.ArrayFile._check
    fill(writer, [100])
    seal(writer)
    true = rebuilt(store)
    monkeypatch.setattr(
        index_files.ArrayFile,
        '_check',
        lambda file, *at: (checked.add(file.path), check(file, *at)),
    )
    assert answers(reader) == true
    assert checked and not checked & old and any(file.exists() for file in old)


def test_a_small_store_has_no_files(store, opened, monkeypatch):
    monkeypatch.setattr(sealing, 'MIN_EPISODES', 50)
    with opened() as memory:
        fill(memory, range(49))
    assert not (store / 'index').exists()


@pytest.mark.parametrize('how', ['a bit', 'a sector', 'the end', 'emptied', 'deleted', 'swapped'])
def test_damage_to_any_file_is_found_and_mended(ids, store, opened, indexed, how):
    true, pick, sound = rebuilt(store), random.Random(how), store.with_name('sound')
    shutil.copytree(store, sound)
    files = sorted(file.name for file in (store / 'index').iterdir() if file.name != 'closed')
    for name in ('manifest', *pick.sample(files, 4)):
        shutil.rmtree(store)
        shutil.copytree(sound, store)
        file = store / 'index' / name
        data = bytearray(file.read_bytes())
        at = pick.randrange(2, len(data) - 5)
        if how == 'a bit':
            data[at] ^= 1 << pick.randrange(8)
        elif how == 'a sector':
            data[at : at + 512] = pick.randbytes(len(data[at : at + 512]))
        elif how == 'swapped':
            data = file.with_name(files[files.index(name) - 1]).read_bytes()
        file.write_bytes({'the end': data[:at], 'emptied': b''}.get(how, data))
        if how == 'deleted':
            file.unlink()
        for read_only in (True, False):
            with opened(read_only=read_only) as memory:
                assert answers(memory) == true
        indexed.clear()
        with opened(read_only=True) as memory:
            assert not indexed and answers(memory) == true


def test_damage_while_open_is_not_copied_into_a_merge(ids, store, opened):
    with opened(commit_period=3600) as memory:
        memory.amend(ids[0], text='a ladder', durable=False)
        engine_of(memory).writer.discard(ids[-1])
        true = answers(memory)
        with engine_of(memory)._store.sealing:
            for file in store.glob('index/*.seg'):
                with file.open('r+b') as damaged:
                    damaged.seek(file.stat().st_size // 2)
                    damaged.write(b'\1')
        engine_of(memory)._store.compact()
        assert answers(memory) == true and not memory.stats()['warnings']
    assert answers(opened()) == rebuilt(store) == true


def test_a_writer_that_keeps_no_journal_makes_the_files_stale(ids, store, opened, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(Journal, 'append', lambda *_: None)
        hold_sealing(older)
        with opened() as memory:
            memory.forget(ids[3])
            fill(memory, [100])
    assert answers(opened(read_only=True)) == answers(opened()) == rebuilt(store)


def test_the_files_of_a_copy_that_went_another_way_are_not_used(ids, store, opened):
    other = store.with_name('other')
    shutil.copytree(store, other)
    for path, first in ((store, 100), (other, 201)):
        with opened(path=path) as memory:
            fill(memory, range(first, first + 4))
    shutil.rmtree(store / 'index')
    shutil.copytree(other / 'index', store / 'index')
    assert answers(opened()) == rebuilt(store)


def test_the_files_of_other_code_are_not_used(ids, opened, indexed, monkeypatch):
    monkeypatch.setattr('memory_node.engine.sealed._version', lambda: ['another stemmer'])
    indexed.clear()
    assert len(opened(read_only=True)) == len(indexed)


def test_a_write_that_was_sealed_but_never_committed_is_not_found(ids, store, opened):
    true = rebuilt(store)
    memory = opened(commit_period=3600)
    memory.remember('a giraffe', embedding=vector(7), durable=False)
    memory.amend(ids[0], text='a giraffe', durable=False)
    seal(memory)
    assert answers(opened(read_only=True)) == true


def test_what_changes_during_a_seal_is_kept(ids, store, opened, monkeypatch):
    hold_sealing(monkeypatch)
    memory, write = opened(), index_files.write_manifest

    def meanwhile(*arguments):
        for id in ids[10:40:3]:
            memory.forget(id)
        memory.amend(
            ids[0], text='a ladder', pose=Pose(3, 1), embedding=vector(7) * (np.arange(32) > 7)
        )
        fill(memory, range(100, 400))
        write(*arguments)

    monkeypatch.setattr(index_files, 'write_manifest', meanwhile)
    engine_of(memory)._store.compact()  # So that everything is merged
    assert answers(memory) == answers(opened(read_only=True)) == rebuilt(store)


@pytest.mark.parametrize('sealed_again', [False, True])
def test_a_clock_correction_moves_what_was_sealed(store, opened, clock, monkeypatch, sealed_again):
    hold_sealing(monkeypatch)
    clock.time = 12.0
    writer = opened(clock=clock)
    writer.remember_many([{'text': 'early'}] * 5)
    seal(writer)
    follower = opened(read_only=True)
    clock.time = NOW
    writer.remember('after')
    if sealed_again:
        seal(writer)
    for memory in (follower, opened(read_only=True)):
        assert memory.recall('early', since=NOW - 60).count == 5


@pytest.mark.parametrize('sealed_again', [False, True])
def test_a_pose_correction_moves_what_was_sealed(store, opened, monkeypatch, sealed_again):
    hold_sealing(monkeypatch)
    memory = opened()
    writer = engine_of(memory).writer
    for n in range(10):
        draft = Draft({'text': 'a pallet', 'pose': Pose(0, 0)}, measured={'pose': NOW - 100 + n})
        writer.add([draft], durable=True)
    seal(memory)
    follower = opened(read_only=True)
    for times, there in (([NOW - 95.5, NOW], 5), ([NOW - 92.5, NOW], 3)):
        step = PoseCorrection.of('map', times, [[0, 0, 0]] * 2, [[9, 0, 0]] * 2, [[0, 0, 0, 1]] * 2)
        writer.correct_poses(step)
        memory.flush()
        if sealed_again:
            seal(memory)
        engine_of(follower).reader._reload_after = 0
        for one in (memory, follower, opened(read_only=True)):
            assert one.recall(near=Pose(9, 0), radius=1).count == there


def test_a_pose_correction_during_a_seal_is_kept(store, opened, monkeypatch):
    hold_sealing(monkeypatch)
    memory, write = opened(), index_files.write_manifest
    writer = engine_of(memory).writer
    draft = Draft({'text': 'a pallet', 'pose': Pose(0, 0)}, measured={'pose': NOW - 100})
    writer.add([draft], durable=True)
    seal(memory)
    times, unturned = [NOW - 200, NOW], [[0, 0, 0, 1]] * 2
    step = PoseCorrection.of('map', times, [[0, 0, 0]] * 2, [[9, 0, 0]] * 2, unturned)
    monkeypatch.setattr(
        index_files, 'write_manifest', lambda *both: (writer.correct_poses(step), write(*both))
    )
    engine_of(memory)._store.compact()
    assert memory.recall(near=Pose(9, 0), radius=1).count == 1


def test_compaction_leaves_nothing_of_a_removed_episode(ids, store, opened, indexed):
    memory, geo = opened(), Geo(47.123456789, 8.5)
    id = memory.remember('zqxtext', subject='zqxname', geo=geo, embedding=np.ones(32))
    seal(memory)
    traces = (b'zqxname', np.float64(geo.latitude).tobytes(), b'\x7f' * 32)
    traces += (np.uint64(_hashed('zqxtext')).tobytes(),)

    def left():
        held = b''.join(file.read_bytes() for file in store.glob('index/*'))
        return [trace in held for trace in traces]

    with engine_of(memory)._store.sealing:
        assert all(left())
    memory.forget(id)
    engine_of(memory)._store.compact()
    assert not any(left())
    indexed.clear()
    reader = opened(read_only=True)
    assert not indexed and answers(reader) == rebuilt(store)


def churn(memory, rounds, first=0):
    for turn in range(first, first + rounds):
        yield memory.remember_many(
            {'text': f'note {turn} {n}', 'embedding': np.random.default_rng(n).normal(size=384)}
            for n in range(100)
        )


@pytest.mark.parametrize('full_before', [False, True])
def test_the_files_count_in_the_budget(store, opened, indexed, monkeypatch, full_before):
    monkeypatch.setattr('memory_node.index.segments.FULL', 256)
    monkeypatch.setattr('memory_node.storage.store._SHARE_STEPS', 32)
    if full_before:
        with monkeypatch.context() as older:
            older.setattr(sealing, 'MIN_EPISODES', 10**6)
            with opened(disk_budget_mb=3) as memory:
                list(churn(memory, 20))
                held = len(memory)
        with opened() as memory:
            assert len(memory) == held
    with opened(disk_budget_mb=3) as memory:
        for _ in churn(memory, 25, 20):
            seal(memory)
            with engine_of(memory)._store.sealing:
                assert size_of(store) <= 3 * 2**20
        assert memory.stats()['evicted'] and len(memory) > 500
    indexed.clear()
    assert len(opened(read_only=True)) > 500 and len(indexed) < 10


def test_a_disk_that_refuses_the_files_stops_no_write(ids, store, opened, monkeypatch):
    def refuse(*_):
        raise OSError(28, 'No space left on device')

    with monkeypatch.context() as full:
        full.setattr(index_files, 'write_manifest', refuse)
        memory = opened()
        fill(memory, range(100, 120))
        seal(memory)
        assert 'No space left' in memory.stats()['warnings'][-1]
        fill(memory, range(120, 140))
        assert answers(memory) == answers(opened(read_only=True)) == rebuilt(store)
    memory.close()
    assert answers(opened()) == rebuilt(store)


def test_a_derived_view_is_read_only_when_it_is_used(opened, monkeypatch):
    with opened() as memory:
        memory.remember('a pallet')
        for step in range(100):
            engine_of(memory).writer.add_pose(NOW - 100 + step, Pose(step / 2, 0), None)
    loaded, load = [], Track.load
    monkeypatch.setattr(Track, 'load', lambda *given: (loaded.append(given), load(*given)))
    memory = opened()
    assert memory.recall('pallet').count == 1 and not loaded
    assert memory.story().distance == pytest.approx(49.5, abs=0.5) and loaded


def crashed(store, monkeypatch):
    monkeypatch.setattr('memory_node.storage.recovery.guard._FROM_PAGES', 0)
    (store / 'writer.lock').write_text('12345')
    (store / 'index' / 'closed').unlink()


@pytest.mark.parametrize('read_only', [False, True])
def test_after_a_crash_only_a_write_waits_for_all_pages(ids, store, opened, monkeypatch, read_only):
    true, checks = rebuilt(store), []
    crashed(store, monkeypatch)
    monkeypatch.setattr(
        'memory_node.storage.recovery.check.IntegrityScan',
        lambda pages: checks.append(1) or IntegrityScan(pages),
    )
    with opened(read_only=read_only) as memory:
        assert answers(memory) == true and not checks
    with opened() as memory:
        memory.remember('more')
        assert len(checks) == 1


def test_after_a_crash_no_damaged_page_reaches_lmdb(ids, store, opened, monkeypatch):
    with opened() as memory:
        ids += fill(memory, range(100, 300))
        texts = {id: memory.get(id).text for id in ids}
    pages = LmdbFile(store / 'data.mdb')
    scan, size = IntegrityScan(pages), pages.size
    numbers = [scan.trees[b'episodes'].root, *scan.leaves[b'episodes'][::4]]
    pages.close()
    crashed(store, monkeypatch)
    sound, pick = (store / 'data.mdb').read_bytes(), random.Random(0)
    for number in numbers:
        at = number * size + 16  # Where its entries are listed
        damaged = sound[:at] + pick.randbytes(64) + sound[at + 64 :]
        (store / 'data.mdb').write_bytes(damaged)
        with pytest.raises(StoreError, match='damaged'), opened() as memory:
            assert all(memory.get(id).text == text for id, text in texts.items())
        with pytest.raises(StoreError, match='damaged'), opened() as memory:
            memory.remember('more')
        assert (store / 'data.mdb').read_bytes() == damaged


def test_pages_that_rot_while_closed_are_found_before_the_first_write(ids, store, opened):
    pages = LmdbFile(store / 'data.mdb')
    leaf = IntegrityScan(pages).leaves[b'vectors'][0]
    with (store / 'data.mdb').open('r+b') as file:
        file.seek(leaf * pages.size)
        file.write(bytes(pages.size))
    pages.close()
    index_files.note_closed(store)  # Rot leaves the file's time as it was.
    before, memory = (store / 'data.mdb').read_bytes(), opened()
    with pytest.raises(StoreError, match='damaged'):
        memory.remember('more')
    assert memory.stats()['degraded']
    with suppress(StoreError):
        memory.close()
    assert (store / 'data.mdb').read_bytes() == before
    with pytest.raises(StoreError, match='damaged'):
        opened()
    assert check(store).problems
