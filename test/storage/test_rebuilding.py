"""Lost indexes are rebuilt in the background. Meanwhile writes are safe, and no answer is sure."""

import os
import shutil

import numpy as np
import pytest
from sealed_stores import NOW, answers, fill, hold_sealing, rebuilt, seal, vector
from waiting import until

from memory_node import NotFoundError, Pose, UnavailableError
from memory_node.engine import loading, rebuilding, sealing
from memory_node.memory import engine_of
from memory_node.storage import index_files


@pytest.fixture(autouse=True)
def large(small_segments, monkeypatch):
    """Any rebuild is too long to wait for."""
    monkeypatch.setattr(loading, 'READ_AT_OPEN', 0)
    monkeypatch.setattr(rebuilding, 'WAITED_FOR', 0)


@pytest.fixture
def paused(monkeypatch):
    """The rebuild moves only by `step`, or when a call waits for it."""
    monkeypatch.setattr(rebuilding.Rebuilder, 'start', lambda self: None)


@pytest.fixture
def lost(ids, store):
    """The true answers of a store that has lost its index files."""
    true = rebuilt(store)
    shutil.rmtree(store / 'index')
    return true


def step(memory, count):
    engine_of(memory).reader.rebuilder._step(count)


def unread(memory):
    return engine_of(memory).reader.unread


def files_of(store, index):
    manifest = index_files.read_manifest(store)
    entries = manifest['column_files'] if index == 'columns' else manifest['segment_files'][index]
    return [store / 'index' / name for name, *_ in entries]


def overwrite(file):
    with file.open('r+b') as opened:
        opened.write(bytes(255 - byte for byte in file.read_bytes()[:-300]))


@pytest.mark.parametrize('read_only', [False, True])
def test_it_ends_by_itself(lost, opened, read_only):
    memory = opened(read_only=read_only)
    until(lambda: not unread(memory))
    assert answers(memory) == lost and not memory.stats()['warnings']


@pytest.mark.parametrize('read_only', [False, True])
def test_no_answer_is_sure_meanwhile(lost, paused, opened, ids, read_only):
    memory = opened(read_only=read_only)
    step(memory, 20)
    for answer in (
        memory.recall('giraffe'),
        found := memory.recall('pallet'),
        memory.locate('pallet'),
        memory.attempts('dock'),
        memory.reminders(Pose(3, 0)),
        *map(memory.ask, ('Have you seen a giraffe?', 'Is door 0 open?', 'How many ladders?')),
    ):
        assert (answer.verdict, answer.complete, answer.state) == ('uncertain', False, None)
        assert 'being rebuilt' in answer.summary
    assert found.hits[0].matches and not memory.state('door 0').known
    assert memory.get(ids[0]).text == 'a ladder in aisle 1'
    stats = memory.stats()
    assert stats['episodes'] == lost[0] and 'being rebuilt' in stats['warnings'][0]
    assert unread(memory)


def test_a_call_that_cannot_say_so_waits_or_on_a_node_is_refused(lost, paused, opened, ids):
    memory = opened()
    engine_of(memory).reader.rebuilder.may_wait = False
    for call in (
        memory.story,
        memory.consolidate,
        lambda: memory.lesson('dock'),
        lambda: memory.nearest(vector(7)),
        lambda: memory.forget(ids[0]),
        lambda: memory.erase('pallet', yes=True),
        lambda: engine_of(memory).reader.records,
    ):
        with pytest.raises(UnavailableError, match='being rebuilt'):
            call()
    engine_of(memory).reader.rebuilder.may_wait = True
    assert [id for id, _ in memory.nearest(vector(7), 5)] == lost[3]


def test_a_short_one_is_waited_for_unless_there_is_a_deadline(lost, paused, opened, monkeypatch):
    monkeypatch.setattr(rebuilding, 'WAITED_FOR', 100)
    memory = opened()
    assert not memory.recall('giraffe', deadline=1).complete
    assert memory.recall('giraffe').verdict == 'none'


def test_memctl_waits_however_long(lost, paused, memctl):
    _, answer, _ = memctl('recall', 'pallet', '--set', 'text_model=none')
    assert (answer['verdict'], answer['count'], answer['complete']) == lost[1][0]


def test_writes_meanwhile_meet_the_episodes_that_are_unread(lost, paused, opened, ids, store):
    memory = opened()
    assert fill(memory, [2]) == [ids[1]]
    new = fill(memory, range(100, 110))
    memory.amend(ids[4], text='a giraffe', embedding=vector(7) * (np.arange(32) > 7))
    memory.remember('docked', subject='dock', outcome='succeeded', pose=Pose(3, 0))
    step(memory, 9)
    assert unread(memory)
    assert len(memory) == lost[0] + 11 and all(map(memory.get, ids + new))
    assert answers(memory) == rebuilt(store)
    assert memory.outcomes(place='dock').succeeded == 1


def test_it_is_sealed_as_it_goes_and_the_next_start_goes_on(lost, paused, opened, store, indexed):
    with opened() as memory:
        for _ in range(5):
            step(memory, 6)
        left = unread(memory)
        with opened(read_only=True) as reader:
            assert unread(reader) == left and answers(reader) == lost
    indexed.clear()
    with opened() as memory:
        assert answers(memory) == lost and len(indexed) == left
    indexed.clear()
    assert answers(opened()) == lost and not indexed


def test_a_reader_takes_what_the_writer_has_rebuilt(lost, paused, opened, indexed):
    writer, reader = opened(), opened(read_only=True)
    writer.flush()
    seal(writer)
    indexed.clear()
    assert not unread(reader) and answers(reader) == lost and not indexed


def test_a_writer_without_files_does_not_restart_a_readers_rebuild(
    lost, paused, opened, monkeypatch
):
    monkeypatch.setattr(sealing, 'MIN_EPISODES', 10**6)
    writer, reader = opened(), opened(read_only=True)
    step(reader, 20)
    left = unread(reader)
    fill(writer, [100])
    assert unread(reader) == left and len(reader) >= lost[0]


@pytest.mark.parametrize('index', ['words', 'labels', 'space custom'])
def test_only_what_a_lost_segment_held_is_read_again(ids, paused, opened, store, indexed, index):
    true = rebuilt(store)
    files_of(store, index)[0].unlink()
    indexed.clear()
    with opened() as memory:
        assert not memory.recall('giraffe').complete
        assert answers(memory) == true
    assert len(indexed) < len(ids) * (index != 'space custom') + 1
    assert not unread(opened())


@pytest.mark.parametrize('read_only', [False, True])
def test_vectors_are_checked_when_first_read(ids, paused, opened, store, read_only):
    true = rebuilt(store)
    for file in files_of(store, 'space custom'):
        data, codes = file.read_bytes(), vector(7).astype(np.int8).tobytes()
        file.write_bytes(data.replace(codes, bytes(len(codes))))
    memory = opened(read_only=read_only)
    assert memory.recall('pallet', reinforce=False).complete
    assert not memory.recall(embedding=vector(7)).complete
    assert answers(memory) == true


@pytest.mark.parametrize('harm', [overwrite, lambda file: os.truncate(file, 0)])
@pytest.mark.parametrize('index', ['columns', 'words', 'links', 'space custom'])
def test_damage_while_mapped_gives_no_wrong_answer(ids, opened, store, monkeypatch, index, harm):
    monkeypatch.setattr(loading, '_WATCH_SHARE', np.inf)
    hold_sealing(monkeypatch)
    monkeypatch.setattr(sealing.Sealer, '_run', lambda self: None)
    writer, reader = opened(commit_period=3600), opened(read_only=True)
    before = answers(reader)
    writer.amend(ids[0], text='a barrel', durable=False)
    engine_of(writer).writer.discard(ids[-1])
    writer.remember('a ladder', embedding=vector(200), durable=False)
    after = answers(writer)
    for file in files_of(store, index):
        harm(file)
    for memory, true in ((reader, before), (writer, after)):
        first = memory.recall('pallet', k=500, reinforce=False)
        assert not first.complete or first.count == true[1][0][1]
        assert answers(memory) == true
    writer.close()
    assert answers(opened()) == rebuilt(store) == after


def test_rot_that_leaves_no_trace_is_found_by_the_writer(ids, opened, store, monkeypatch):
    true = rebuilt(store)
    monkeypatch.setattr(sealing, '_SCRUB_PERIOD', 0.002)
    monkeypatch.setattr(index_files, '_modified', lambda status: (0, 0))
    memory = opened()
    with engine_of(memory)._store.sealing:
        overwrite(file := files_of(store, 'words')[0])
    until(lambda: not file.exists())
    assert answers(memory) == true


def test_an_erasure_leaves_nothing_that_was_unread(lost, paused, opened, store, ids):
    memory = opened()
    step(memory, 10)
    assert memory.erase('ladder', yes=True).count == lost[1][1][1]
    assert not any(b'ladder' in file.read_bytes() for file in store.rglob('*') if file.is_file())
    with pytest.raises(NotFoundError):
        memory.get(ids[0])
    assert answers(memory) == rebuilt(store)


def test_a_full_store_evicts_routine_meanwhile(paused, opened, store, monkeypatch):
    monkeypatch.setattr('memory_node.engine.eviction._SAMPLE', 1)

    def notes(numbers, **fields):
        return ({'text': f'note {n}', 'attachments': {'a': bytes(3000)}, **fields} for n in numbers)

    with monkeypatch.context() as older:
        older.setattr(sealing, 'MIN_EPISODES', 10**6)
        with opened(disk_budget_mb=3) as memory:
            kept = memory.remember_many(notes(range(60), importance=0.95, stamp=NOW - 9000))
            memory.remember_many(notes(range(600), stamp=NOW - 5000))
            before = memory.stats()['evicted']
    memory = opened(disk_budget_mb=3)
    kept += memory.remember_many(notes(range(60)))
    assert unread(memory) and memory.stats()['evicted'] > before
    assert all(map(memory.get, kept))
