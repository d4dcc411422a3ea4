"""Periodic commits that go to the log are as safe, and as visible, as those that go to LMDB."""

import os
import random
import shutil

import numpy as np
import pytest
from waiting import until

from memory_node import NotFoundError, StoreError
from memory_node.memory import engine_of
from memory_node.storage import commit_log, environment, folder, index_files
from memory_node.storage.recovery.backup import back_up
from memory_node.storage.recovery.repair import repair

AXES = np.eye(16)


@pytest.fixture
def writer(open_memory, monkeypatch):
    """A sealed store whose periods are ended by hand."""
    monkeypatch.setattr('memory_node.engine.sealing.MIN_EPISODES', 1)
    with open_memory() as first:
        first.remember('an old pallet', embedding=AXES[0])
    memory = open_memory(commit_period=3600)
    memory.remember('a new pallet', embedding=AXES[1])
    return memory


def end_period(memory):
    engine_of(memory).writer._committer.end_period()


def transaction(memory):
    return engine_of(memory)._store.version()[1]


def log_notes(memory, *texts):
    """Store each note in a period of its own, and see that LMDB was left alone."""
    before, ids = transaction(memory), []
    for axis, text in enumerate(texts, 2):
        ids.append(memory.remember(text, embedding=AXES[axis], durable=False))
        end_period(memory)
    assert transaction(memory) == before and not memory.stats()['unwritten']
    return ids


def as_if_killed(store, name='killed'):
    return shutil.copytree(store, store.with_name(name))


def texts_of(memory):
    return [hit.episode.text for hit in memory.recall(order='earliest', k=100).hits][2:]


def test_five_periods_go_to_the_log_and_the_sixth_takes_them_into_lmdb(writer, store, open_memory):
    texts = [f'barrel {n}' for n in range(5)]
    log_notes(writer, *texts)
    assert texts_of(writer) == texts
    end_period(writer)
    copy = as_if_killed(store)
    (copy / commit_log.NAME).unlink()
    assert texts_of(open_memory(path=copy)) == texts


@pytest.mark.parametrize('read_only', [False, True])
@pytest.mark.parametrize('has_index_files', [False, True])
def test_a_kill_loses_nothing_that_was_logged(
    writer, store, open_memory, read_only, has_index_files
):
    barrel, ladder = log_notes(writer, 'a barrel', 'a ladder')
    writer.amend(barrel, labels=['leaking'], durable=False)
    end_period(writer)
    copy = as_if_killed(store)
    if not has_index_files:
        shutil.rmtree(copy / 'index')
    for _ in range(2):
        with open_memory(path=copy, read_only=read_only) as memory:
            assert texts_of(memory) == ['a barrel', 'a ladder']
            assert memory.get(barrel).labels == ('leaking',)
            assert memory.nearest(AXES[3], 1)[0][0] == ladder
    assert (copy / commit_log.NAME).exists() == read_only


def test_a_power_cut_within_a_frame_loses_only_that_period(writer, store, open_memory):
    log_notes(writer, 'a barrel')
    before = (store / commit_log.NAME).read_bytes()
    log_notes(writer, 'a ladder ' * 700)
    after, pick = (store / commit_log.NAME).read_bytes(), random.Random(0)
    sectors = [at for at in range(0, len(after), 512) if before[at:][:512] != after[at:][:512]]
    for lost in (sectors[0], sectors[-1], pick.choice(sectors)):
        copy = as_if_killed(store, f'cut {lost} {pick.random()}')
        (copy / commit_log.NAME).write_bytes(after[:lost] + bytes(512) + after[lost + 512 :])
        assert texts_of(open_memory(path=copy)) == ['a barrel']


def test_a_period_ends_only_when_its_frame_is_synced(writer, store, monkeypatch):
    synced, sync = [], os.fdatasync

    def noting(descriptor):
        sync(descriptor)
        synced.append((store / commit_log.NAME).read_bytes())

    monkeypatch.setattr(os, 'fdatasync', noting)
    log_notes(writer, 'a barrel')
    assert b'a barrel' in synced[-1]


def test_obsolete_frames_do_not_bring_back_what_was_forgotten(writer, store, open_memory):
    _, ladder = log_notes(writer, 'a barrel', 'a ladder')
    writer.forget(ladder)
    log_notes(writer, 'a cone')
    assert b'a ladder' in (store / commit_log.NAME).read_bytes()
    assert texts_of(open_memory(path=as_if_killed(store))) == ['a barrel', 'a cone']


def test_a_reader_follows_each_period(writer, open_memory):
    reader = open_memory(read_only=True)
    for axis in range(2, 12):
        new = writer.remember(f'barrel {axis}', embedding=AXES[axis], durable=False)
        end_period(writer)
        assert reader.nearest(AXES[axis], 1)[0][0] == new
        assert texts_of(reader) == texts_of(writer)
    writer.forget(new)
    with pytest.raises(NotFoundError):
        reader.get(new)


def test_a_reader_on_a_read_only_disk_sees_the_log(writer, store, open_memory, monkeypatch):
    log_notes(writer, 'a barrel')
    copy = as_if_killed(store)

    def refuse(path, map_size):
        raise folder.UnwritableStoreError('read-only')

    monkeypatch.setattr(environment.Environment, 'acquire', refuse)
    assert texts_of(open_memory(path=copy, read_only=True)) == ['a barrel']


@pytest.mark.parametrize('copy', [back_up, repair])
def test_a_backup_and_a_repair_have_what_was_logged(writer, store, open_memory, copy):
    (barrel,) = log_notes(writer, 'a barrel')
    copy(store, store.with_name('copy'))
    memory = open_memory(path=store.with_name('copy'))
    assert texts_of(memory) == ['a barrel'] and memory.nearest(AXES[2], 1)[0][0] == barrel


def test_an_erasure_leaves_no_byte_in_the_log(writer, store):
    log_notes(writer, 'a barrel', 'a xylophone')
    assert writer.erase('xylophone', yes=True).count == 1
    assert not any(b'xylophone' in one.read_bytes() for one in store.rglob('*') if one.is_file())
    assert texts_of(writer) == ['a barrel']


@pytest.mark.parametrize(
    'fields', [{'attachments': {'a': b'x'}}, {'subject': 'dock', 'outcome': 'failed'}, {}]
)
def test_what_the_log_cannot_hold_goes_to_lmdb_after_it(writer, store, open_memory, fields):
    log_notes(writer, 'a barrel')
    count = 1 if fields else 90
    writer.remember_many([{'text': 'a ladder ' * 100, **fields}] * count, durable=False)
    end_period(writer)
    copy = as_if_killed(store)
    (copy / commit_log.NAME).unlink()
    assert texts_of(open_memory(path=copy)) == ['a barrel', *['a ladder ' * 100] * count]


def test_if_the_log_cannot_be_written_lmdb_takes_the_period(writer, store, open_memory):
    log_notes(writer, 'a barrel')
    (store / commit_log.NAME).unlink()
    writer.remember('a ladder', durable=False)
    end_period(writer)
    assert texts_of(open_memory(path=as_if_killed(store))) == ['a barrel', 'a ladder']


def test_nothing_is_logged_into_a_folder_that_has_been_moved(writer, store):
    writer.remember('a barrel', durable=False)
    store.rename(moved := store.with_name('moved'))
    with pytest.raises(StoreError, match='moved'):
        end_period(writer)
    moved.rename(store)
    assert writer.stats()['unwritten']


def test_the_journal_is_cut_though_the_same_slot_changes_again_and_again(writer, monkeypatch):
    monkeypatch.setattr('memory_node.engine.sealing.TAIL', 5)
    stored, id = engine_of(writer)._store, writer.remember('a barrel')
    manifest = index_files.manifest_version(stored.path)
    for n in range(20):
        writer.amend(id, text=f'barrel {n}')
    until(lambda: index_files.manifest_version(stored.path) != manifest)
