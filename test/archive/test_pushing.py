"""Pushing a store to a real archive."""

import json
import shlex
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from archive.archives import attached, column, files_in, memctl, push, query, result_of
from robot import scenery

from memory_node import Memory, Pose, draft
from memory_node.archive import attachments, database, pushing
from memory_node.archive.database import ArchiveError
from memory_node.archive.session import Session
from memory_node.corrections import PoseCorrection
from memory_node.memory import engine_of
from memory_node.storage import values

LOG = {'log': (b'all is well', 'text/plain')}
WASHROOM = {'kind': 'place', 'subject': 'washroom', 'target': Pose(20, 20), 'extent': 3}


def notes(memory, count, **fields):
    return [
        memory.remember(f'note {n} of aisle {n % 7}', durable=False, **fields) for n in range(count)
    ]


def test_only_the_news_is_sent_through_restarts_and_beside_a_writer(dsn, open_memory):
    writer = open_memory()
    first = writer.remember('a spill in aisle 3')
    reader = open_memory(read_only=True)
    assert [push(dsn, reader).counts['episodes'] for _ in range(2)] == [1, 0]
    second = writer.remember('a pallet in aisle 4')
    writer.amend(first, text='an oil spill in aisle 3')
    assert [push(dsn, reader).counts['episodes'] for _ in range(2)] == [2, 0]
    reader.close()
    writer.close()
    third = (writer := open_memory()).remember('a cart')
    assert [push(dsn, writer).counts['episodes'] for _ in range(2)] == [1, 0]
    assert push(dsn, writer, again=True).counts['episodes'] == 3
    assert sorted(column(dsn, 'id')) == sorted([first, second, third])
    assert column(dsn, 'text', f"id = '{first}'") == ['an oil spill in aisle 3']


def test_incidents_go_first(dsn, memory):
    notes(memory, 30)
    crash = memory.remember('hit a rack', importance=0.8)
    push(dsn, memory, seconds=0)
    assert column(dsn, 'id') == [crash]
    push(dsn, memory)
    assert len(column(dsn, 'id')) == 31


@pytest.mark.parametrize('kind', ['folder', 'bucket'])
def test_amendments_forget_and_erase_reach_the_attachments(
    request, dsn, open_memory, tmp_path, kind
):
    place = {'archive_attachments': request.getfixturevalue('bucket')} if kind == 'bucket' else {}
    memory = open_memory(**place)
    kept, forgotten, _ = (memory.remember(t, attachments=LOG) for t in ('door', 'gate', 'Ann'))
    push(dsn, memory)
    keys = [key for (key,) in query(dsn, 'SELECT key FROM memory.attachments')]
    memory.amend(kept, labels=['seen'])
    assert push(dsn, memory).counts['attachments'] == 0
    memory.amend(kept, attachments={'log': (b'it squeaks', 'text/plain')})
    memory.forget(forgotten)
    memory.erase('Ann', yes=True)
    push(dsn, memory)
    assert column(dsn, 'id') == [kept]
    assert attached(dsn) == {(kept, 'log'): b'it squeaks'}
    with database.connect(dsn) as connection:
        assert [attachments.of(connection).get(key) for key in keys] == [None] * 3


def test_the_place_of_the_attachments_cannot_change_under_them(dsn, open_memory, tmp_path):
    for name in ('one', 'two'):
        memory = open_memory(path=tmp_path / f'{name}.mem', archive_attachments=tmp_path / name)
        memory.remember('a door', attachments=LOG)
        if name == 'one':
            push(dsn, memory)
    with pytest.raises(ArchiveError, match=f'keeps its attachments in {tmp_path}/one'):
        push(dsn, memory)


def test_eviction_does_not_reach_it_and_what_was_evicted_unsent_is_reported(dsn, open_memory):
    memory, random, ids = (
        open_memory(disk_budget_mb=2, eviction='oldest'),
        np.random.default_rng(0),
        [],
    )

    def record(count):
        for _ in range(count):
            blob = {'scan': (random.bytes(50_000), 'application/octet-stream')}
            ids.append(memory.remember('a scan', attachments=blob))

    for _ in range(6):
        record(10)
        assert push(dsn, memory).cursor.lost_until is None
    assert memory.stats()['evicted']
    assert column(dsn, 'id') == ids and len(attached(dsn)) == 60
    record(60)
    lost_until = push(dsn, memory).cursor.lost_until
    assert len(column(dsn, 'id')) < 120
    assert lost_until and query(dsn, 'SELECT lost_until FROM memory.stores') == [(lost_until,)]


def test_an_attachment_that_the_robot_sheds_stays(dsn, memory):
    id = memory.remember('a door', attachments=LOG)
    push(dsn, memory)
    unsent = memory.remember('a gate', attachments=LOG)
    engine = engine_of(memory)
    with engine.reader.snapshot() as snapshot:
        assert all(engine.writer.shed(snapshot.find(one)) for one in (id, unsent))
    assert push(dsn, memory).counts['attachments_dropped'] == 1
    assert attached(dsn) == {(id, 'log'): b'all is well'}


def test_corrections_move_the_episodes_and_the_track(dsn, open_memory, clock):
    memory, start = open_memory(clock=clock), clock.time
    writer = engine_of(memory).writer
    for step in range(10):
        writer.add_pose(start + step, Pose(step, step % 2 * 3), None)
    seen = draft.of_episode({'text': 'a cone', 'pose': Pose(4, 0), 'stamp': start + 4})
    seen.measured['pose'] = start + 4
    writer.add([seen], durable=True)

    def track():
        pages = query(dsn, "SELECT value FROM memory.views WHERE view = 'track'")
        return values.unpack(pages[0][0])[2]['points'][0][:2]

    push(dsn, memory)
    assert track() == [start, 0]
    knots = [[start + step, 0, 0, 0, 2, 0, 0, 0, 0, 0, 1] for step in (-1, 20)]
    writer.correct_poses(PoseCorrection('map', np.array(knots, float), ''))
    push(dsn, memory)
    assert (column(dsn, 'x'), track()) == ([6], [start, 2])
    clock.time += 20
    writer.set_clock(clock.time, clock.time + 1000)
    clock.time += 1000
    memory.flush()
    push(dsn, memory)
    assert column(dsn, 'stamp') == [start + 1004] == [memory.recall('cone').hits[0].episode.stamp]


def test_no_image_of_a_private_place_is_sent_or_left(dsn, open_memory, tmp_path):
    memory = open_memory(archive_attachments=tmp_path / 'data')
    memory.remember(**WASHROOM)
    seen = {'image': scenery(1), 'attachments': LOG}
    outside, inside, evicted = (
        memory.remember('a view', pose=Pose(n, n), **seen) for n in (1, 20, 21)
    )
    push(dsn, memory)
    unsent = memory.remember('a view', pose=Pose(20, 19), **seen)
    engine_of(memory).writer.discard(evicted)
    memory.close()
    push(dsn, open_memory(read_only=True, no_image_places=['washroom']))
    logs = {(id, 'log') for id in (outside, inside, evicted, unsent)}
    assert attached(dsn).keys() == {(outside, 'image'), *logs}
    assert len(files_in(tmp_path / 'data')) == 5


def test_an_image_goes_when_its_pose_turns_out_to_be_private(dsn, open_memory):
    memory = open_memory(no_image_places=['washroom'])
    memory.remember(**WASHROOM)
    id = memory.remember('a view', pose=Pose(1, 1), image=scenery(1))
    push(dsn, memory)
    assert attached(dsn).keys() == {(id, 'image')}
    memory.amend(id, pose=Pose(20, 20))
    push(dsn, memory)
    assert attached(dsn) == {}


def test_a_store_put_back_from_a_backup_loses_no_news(dsn, open_memory, store, tmp_path):
    def run(text):
        with open_memory() as memory:
            memory.remember(text)
        with open_memory(read_only=True) as memory:
            push(dsn, memory)

    run('first')
    shutil.copytree(store, tmp_path / 'backup')
    run('second')
    run('third')
    shutil.rmtree(store)
    shutil.copytree(tmp_path / 'backup', store)
    run('fourth')
    assert column(dsn, 'text') == ['first', 'second', 'third', 'fourth']


@pytest.mark.parametrize('name', ['robot1', 'robot2'])
def test_a_copy_of_a_store_sends_only_its_own_news_and_hides_none(dsn, open_memory, tmp_path, name):
    original = open_memory()
    notes(original, 5)
    original.flush()
    push(dsn, original)
    result_of(memctl('backup', tmp_path / 'copy', '--store', tmp_path / 'robot.mem'))
    copy = open_memory(path=tmp_path / 'copy')
    for turn in range(3):
        for memory, robot in ((copy, name), (original, 'robot1')):
            id = memory.remember(f'turn {turn}')
            pusher = push(dsn, memory, robot)
            assert pusher.counts['episodes'] == 1
            assert column(dsn, 'robot', f"id = '{id}'") == [robot]
    assert len(column(dsn, 'id')) == 11
    assert (pusher.namesake_at is not None) == (name == 'robot1')


def test_two_stores_with_one_name_are_told_of_it_but_a_successor_is_not(dsn, open_memory, tmp_path):
    old, new = (open_memory(path=tmp_path / name) for name in ('old', 'new'))
    told = []
    for memory in (old, new, new, old, new):
        memory.remember('a door')
        told.append(push(dsn, memory).namesake_at is not None)
    assert told == [False, False, False, True, True]
    assert len(column(dsn, 'id')) == 5


def test_corrections_move_what_was_evicted_into_another_place_and_quarter(dsn, open_memory, clock):
    memory, start = open_memory(clock=clock), clock.time
    writer = engine_of(memory).writer
    for name in ('cone', 'crate'):
        fields = {'text': f'a {name}', 'pose': Pose(4, 0), 'stamp': start, 'attachments': LOG}
        seen = draft.of_episode(fields)
        seen.measured['pose'] = start
        writer.add([seen], durable=True)
    push(dsn, memory)
    writer.discard(evicted := memory.recall('cone').hits[0].episode.id)
    knots = [[start + step, 0, 0, 0, 20, 0, 0, 0, 0, 0, 1] for step in (-1, 20)]
    writer.correct_poses(PoseCorrection('map', np.array(knots, float), ''))
    push(dsn, memory)
    clock.time += 20
    writer.set_clock(clock.time, clock.time + 2e7)
    clock.time += 2e7
    memory.flush()
    push(dsn, memory)
    assert query(dsn, 'SELECT x, stamp FROM memory.episodes_2026_q1') == [(24, start + 2e7)] * 2
    with Memory.open_archive(dsn, engine_of(memory).config, clock=clock) as archive:
        found = archive.recall('cone', near=Pose(24, 0), radius=1, since=start + 1e7)
        assert [hit.episode.id for hit in found.hits] == [evicted]
        assert (len(archive), archive.recall(until=start + 1e7).count) == (2, 0)
        assert archive.attachment(evicted, 'log') == b'all is well'


def test_an_episode_arrives_with_its_vector_though_the_backlog_is_behind(dsn, open_memory, models):
    memory = open_memory(text_model=models['text_model'])
    notes(memory, 20)
    push(dsn, memory)
    assert query(dsn, 'SELECT count(*) FROM memory.vectors') == [(20,)]


def test_the_bytes_on_the_wire_keep_within_the_cap(link, memory):
    push(link.dsn, memory)
    notes(memory, 200, pose=Pose(1, 2), labels=['box'], embedding=np.ones(384))
    link.sent, started = 0, time.monotonic()
    push(link.dsn, memory, kb=200)
    assert len(column(link.dsn, 'id')) == 200
    assert 200_000 < link.sent <= 200 * 1024 * (time.monotonic() - started)


def test_one_process_at_a_time_pushes_a_store(dsn, memory, monkeypatch):
    monkeypatch.setattr(pushing, '_WAIT_FOR_OTHER', 0.1)
    memory.remember('a door')
    with database.connect(dsn) as connection:
        pushing.Pusher(Session(engine_of(memory), None), 'robot1').push(connection)
        with pytest.raises(ArchiveError, match='another process is pushing'):
            push(dsn, memory)


def test_memctl_names_a_wrong_dsn_in_one_line(postgres, memory, store):
    wrong = f'postgresql://memory:hunter2@127.0.0.1:{postgres.port}/postgres'
    process = memctl('archive', 'push', '--archive', wrong, '--store', store)
    assert process.communicate() == (
        '',
        f'memctl archive: cannot connect to the archive 127.0.0.1:{postgres.port}/postgres: '
        'password authentication failed for user "memory"\n',
    )


def test_the_trial_takes_a_push_with_the_variables_that_it_names(s3, memory, store, monkeypatch):
    id = memory.remember('a door', attachments=LOG)
    with tempfile.TemporaryDirectory() as folder:
        trial = memctl('archive', 'trial', folder)
        try:
            told = json.loads(trial.stdout.readline())
            for line in Path(told['environment']).read_text().splitlines():
                monkeypatch.setenv(*shlex.split(line)[1].split('=', 1))
            result_of(memctl('archive', 'push', '--archive', told['archive'], '--store', store))
            assert attached(told['archive']) == {(id, 'log'): b'all is well'}
            assert query(told['archive'], 'SELECT value FROM memory.settings')[0][0][:5] == 's3://'
        finally:
            trial.terminate()
            trial.communicate()
    assert trial.returncode == 0
