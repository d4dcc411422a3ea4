"""memctl export and memctl import."""

import json
import math
import os

import pytest
from robot import scenery
from rows import record_of, row_of
from tracked import add_change, add_keyframe, add_object

from memory_node import Pose, images
from memory_node.cli.main import main
from memory_node.derived.track import Track
from memory_node.engine import RecordWriter
from memory_node.memory import engine_of
from memory_node.query import Filters
from memory_node.ros.process import NodeProcess
from memory_node.storage import layout, values
from memory_node.storage.layout import Table
from memory_node.storage.write_queue import Write

NOW = 1_750_000_000.0
UNKNOWN = {'bytes': b'\0\xff', 'far': math.inf, 'odd': {'$bytes': 'not bytes'}, 'big': 2**63 + 1}


@pytest.fixture
def memctl(capsys):
    """Gives a command's JSON, or its error."""

    def run(command, path, store, *more):
        status = main([command, str(path), '--store', str(store), '--json', *more])
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == status
        return err if status else json.loads(out)

    return run


@pytest.fixture
def lived(open_memory, clock):
    """Fills the test's store with some of everything, and gives a few ids."""
    clock.time = 12.0
    with open_memory(clock=clock) as memory:
        core = engine_of(memory)
        ids = {'early': memory.remember('Before the clock was set: café', key='boot')}
        clock.time = NOW
        ids['picture'] = memory.remember(
            'pallet',
            image=scenery(1),
            attachments={'../log': (b'a log', 'text/plain')},
            pose=Pose(1, 2, yaw=0.3),
            embedding=[0.1, -0.7, 1e-6, 0.3],
        )
        memory.amend(ids['picture'], labels='blue', attachments={'later': b'frame'})
        for subject in ('dock', 'lift'):
            for x in range(3):
                clock.time += 5000
                core.writer.add_pose(clock.time, Pose(20 + x, 5), None)
                memory.remember(f'{subject} failed: no marker', subject=subject, outcome='failed')
                clock.time += 20
                memory.remember('Did it after backing up', subject=subject, outcome='succeeded')
                memory.recall('marker')
        with core.reader.snapshot() as snapshot:
            core.writer.reinforce(snapshot.select(Filters(handles=[2, 4])), together=True)
        memory.feedback(ids['picture'], helped=False)
        memory.consolidate()
        memory.approve(memory.procedures('dock')[0].id, 'automatic', bounds={'speed': 'low'})
        memory.forget(memory.procedures('lift')[0].id)
        ids['forgotten'] = memory.remember('mistake')
        memory.forget(ids['forgotten'])
        evicted = memory.remember('evicted', subject='door', outcome='failed')
        core.writer.discard(evicted)
        slot = row_of(memory, ids['early']).handle
        record = values.pack(record_of(memory, ids['early']) | {'later_release': UNKNOWN})
        core._store.queue.push(Write([(Table.EPISODES, layout.slot_key(slot), record)]))
    return ids


@pytest.fixture
def export(lived, memctl, store, tmp_path):
    assert memctl('export', tmp_path / 'out', store)['episodes'] == 15
    return tmp_path / 'out'


def files(folder):
    """Return an export's files, less its own id and the runs that only imported."""
    found = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob('*.*')}
    found['export.json'] = json.loads(found['export.json'])['evicted']
    found['runs.jsonl'] = [run for run in found['runs.jsonl'].splitlines() if b'corrections' in run]
    return found


def episodes(memory):
    hits = memory.recall(order='earliest', k=1000, reinforce=False).hits
    return {hit.episode.id: hit.episode for hit in hits}


def test_an_export_restores_everything(export, lived, memctl, open_memory, clock, tmp_path):
    report = memctl('import', export, tmp_path / 'new')
    assert (report['restored'], report['new']) == (True, 15)
    memctl('export', tmp_path / 'again', tmp_path / 'new')
    assert files(tmp_path / 'again') == files(export)
    assert all(files(export).values())

    old, new = open_memory(clock=clock), open_memory(path=tmp_path / 'new', clock=clock)
    assert episodes(new) == episodes(old)
    assert new.attachment(lived['picture'], '../log') == b'a log'
    assert (new.image(lived['picture']) == old.image(lived['picture'])).all()
    assert new.nearest([1, 2, 3, 4]) == old.nearest([1, 2, 3, 4])
    assert new.outcomes() == old.outcomes() and new.outcomes('door').failed == 1
    assert new.remember('again', key='boot') == lived['early']
    scored = [
        [(h.score, h.reliability) for h in m.recall('marker pallet').hits] for m in (old, new)
    ]
    assert scored[0] == scored[1]
    assert 'has been there' in new.recall('ladder', near=Pose(21, 5)).summary
    with engine_of(new).reader.snapshot() as snapshot:
        assert snapshot.view(Track).between(0, 2e9, Pose(0, 0))
    new.consolidate()
    assert [(p.subject, p.level) for p in new.procedures()] == [('dock', 'automatic')]
    assert record_of(new, lived['early'])['later_release'] == UNKNOWN


def test_an_export_is_strict_json_and_plain_files(export, lived):
    rows = [
        json.loads(line, parse_constant=pytest.fail)
        for file in sorted(export.glob('*.json*'))
        for line in file.read_text().splitlines()
    ]
    (row,) = (row for row in rows if row.get('record', {}).get('id') == lived['picture'])
    assert row['files']['image'].endswith('.jpg') and len(row['vectors']['custom']['values']) == 4
    assert (export / row['files']['../log']).read_bytes() == b'a log'
    assert export.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize('source', ['store', 'export', 'export as a peer'])
def test_another_robots_memory_is_merged_as_sync_would(
    source, export, lived, store, memctl, open_memory, tmp_path
):
    ours, more = tmp_path / 'ours', ['--as-peer'] if 'peer' in source else []
    if source == 'export':
        with open_memory(path=ours) as memory:
            memory.remember('ours')
    first = memctl('import', store if source == 'store' else export, ours, *more)
    again = memctl('import', store if source == 'store' else export, ours, *more)
    assert (first['restored'], first['new'], again['new'], again['known']) == (False, 15, 0, 15)
    memory, theirs = open_memory(path=ours), open_memory()
    for name in ('early', 'picture'):
        assert memory.get(lived[name]) == theirs.get(lived[name])
    assert memory.attachment(lived['picture'], 'later') == b'frame'
    assert memory.procedures()[0].level == 'suggested' and memory.outcomes('dock').failed == 3
    for spot in (Pose(21, 5), Pose(1, 2)):
        assert 'never been there' in memory.recall('ladder', near=spot).summary


def test_a_later_import_brings_amendments_and_forgetting_but_nothing_back(
    memctl, open_memory, store, tmp_path
):
    with open_memory() as theirs:
        amended, dropped, unwanted = theirs.remember_many({'text': t} for t in 'abc')
    memctl('import', store, tmp_path / 'ours')
    with open_memory() as theirs, open_memory(path=tmp_path / 'ours') as ours:
        theirs.amend(amended, labels='new')
        theirs.forget(dropped)
        theirs.remember('slight', importance=0.1)
        ours.forget(unwanted)
    report = memctl('import', store, tmp_path / 'ours', '--set', 'sync_min_importance=0.2')
    assert (report['updated'], report['forgotten']) == (1, 1)
    assert report['left_out'] == {'gone': 1, 'filtered': 1}
    assert [e.labels for e in episodes(open_memory(path=tmp_path / 'ours')).values()] == [('new',)]


@pytest.mark.parametrize(
    ('owner', 'step'), [(RecordWriter, 'put'), (RecordWriter, 'restore_view_value')]
)
def test_an_interrupted_restore_goes_on(owner, step, export, memctl, tmp_path, monkeypatch, capsys):
    real, calls = getattr(owner, step), []

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(owner, step, interrupted)
    assert main(['import', str(export), '--store', str(tmp_path / 'new')]) == 130
    capsys.readouterr()
    report = memctl('import', export, tmp_path / 'new')
    assert report['restored'] and report['known'] >= 5 and report['new'] + report['known'] == 15
    assert memctl('import', export, tmp_path / 'new')['known'] == 15
    memctl('export', tmp_path / 'again', tmp_path / 'new')
    assert files(tmp_path / 'again') == files(export)


def changed(**fields):
    return lambda line: json.dumps(json.loads(line) | fields)


@pytest.mark.parametrize(
    ('name', 'number', 'change', 'reason'),
    [
        ('episodes.jsonl', 9, lambda line: line[:40], 'not JSON'),
        ('episodes.jsonl', 9, lambda line: '[' * 100_000, 'cannot be read'),
        ('episodes.jsonl', 9, lambda line: '[]', 'must be a map'),
        ('episodes.jsonl', 9, changed(record={'id': 'x'}), 'is not an id'),
        ('episodes.jsonl', 9, changed(vectors={'custom': {'values': [1]}}), 'differ in length'),
        ('episodes.jsonl', 9, changed(vectors={'s': {'values': ['a']}}), 'list of numbers'),
        ('episodes.jsonl', 2, changed(files={'later': '../secret'}), 'outside the export'),
        ('episodes.jsonl', 2, changed(files={'later': 'link'}), 'outside the export'),
        ('episodes.jsonl', 2, changed(files={'later': '/secret'}), 'outside the export'),
        ('episodes.jsonl', 2, changed(files={'later': 'pipe'}), 'has no file'),
        ('episodes.jsonl', 2, changed(files={'later': 'a\0b'}), 'has no file'),
        ('episodes.jsonl', 2, changed(files={'later': 'runs.jsonl'}), 'its CRC'),
        ('runs.jsonl', 1, changed(run={'forgotten': [[9, 2]]}), 'end of a range'),
        ('figures.jsonl', 3, changed(key=['track', 1, 1], value=3), 'a page must be'),
        ('uses.jsonl', 1, changed(recalls=-1), 'recalls must be'),
        ('associations.jsonl', 1, changed(weight='x'), 'weight must be'),
        ('export.json', 1, changed(format=2), 'upgrade memory_node'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_a_damaged_export_is_refused_by_line_before_anything_is_stored(
    name, number, change, reason, export, memctl, tmp_path
):
    (tmp_path / 'secret').write_bytes(b'frame')
    (export / 'link').symlink_to(tmp_path / 'secret')
    os.mkfifo(export / 'pipe')
    lines = (export / name).read_text().splitlines()
    lines[number - 1] = change(lines[number - 1])
    (export / name).write_text('\n'.join(lines))
    error = memctl('import', export, tmp_path / 'new')
    assert f'{name}, line {number}: ' in error and reason in error
    assert not (tmp_path / 'new').exists()


def test_an_export_that_was_cut_short_is_refused(export, memctl, tmp_path):
    lines = (export / 'episodes.jsonl').read_text().splitlines(keepends=True)
    (export / 'episodes.jsonl').write_text(''.join(lines[:4]))
    assert 'ends at line 4' in memctl('import', export, tmp_path / 'new')
    (export / 'export.json').unlink()
    assert 'unfinished' in memctl('import', export, tmp_path / 'new')


def test_folders_that_cannot_serve_are_named(export, memctl, store, tmp_path):
    assert 'absent or empty' in memctl('export', export, store)
    assert 'inside the store' in memctl('export', store / 'out', store)
    assert 'no store' in memctl('export', tmp_path / 'other', tmp_path / 'absent')
    assert 'the store itself' in memctl('import', store, store)
    assert 'neither an export nor a store' in memctl('import', tmp_path / 'absent', store)


def test_a_store_with_no_room_says_so(memctl, open_memory, store, tmp_path):
    with open_memory() as memory:
        memory.remember_many(
            {'text': f'{n} ' + 'filler ' * 400, 'pinned': True} for n in range(300)
        )
    assert 'is full' in memctl('import', store, tmp_path / 'small', '--set', 'disk_budget_mb=1')
    report = memctl('import', store, tmp_path / 'small', '--set', 'disk_budget_mb=20')
    assert report['known'] and report['new'] + report['known'] == 300


def test_simulated_time_is_not_imported_into_a_real_store_unasked(
    memctl, open_memory, store, clock, tmp_path
):
    with open_memory() as real, open_memory(path=tmp_path / 'bag', use_sim_time=True) as bag:
        real.remember('real')
        bag.remember('replayed', stamp=5)
    assert 'sync_mix_simulated' in memctl('import', tmp_path / 'bag', store)
    assert memctl('import', tmp_path / 'bag', store, '--set', 'sync_mix_simulated=true')['new'] == 1


def test_beside_a_node_export_works_and_import_refuses(export, memctl, store, tmp_path, ros_domain):
    with NodeProcess({'store': str(store), 'text_model': 'none', 'image_model': 'none'}) as node:
        node.wait_until_active()
        assert memctl('export', tmp_path / 'live', store)['episodes'] == 15
        assert memctl('import', store, tmp_path / 'other')['new'] == 15
        assert 'a node is writing the store' in memctl('import', export, store)


@pytest.mark.parametrize('merged', [False, True], ids=['restored', 'merged'])
def test_objects_changes_and_regions_are_imported_whole(
    memctl, open_memory, store, tmp_path, merged
):
    def contents(memory):
        stored = engine_of(memory).reader.records
        vectors = [stored.vectors(row_of(memory, id)).items() for id in ids]
        return (
            [memory.get(id) for id in ids],
            [{space: (of, vector.tolist()) for space, (of, vector) in one} for one in vectors],
            [memory.attachment(frame, name) for name in (images.CAMERA, images.REGIONS)],
        )

    with open_memory() as memory:
        frame = add_keyframe(memory, scenery(0))
        mug = add_object(memory, 'mug', vector=[3, 4], links=[('evidence', frame)])
        ids = frame, mug, add_change(memory, mug, 'appeared')
        doubtful = add_object(memory, 'cat', tentative=True)
    if merged:
        with open_memory(path=tmp_path / 'other') as other:
            other.remember('Its own')
    memctl('export', tmp_path / 'export', store)
    memctl('import', tmp_path / 'export', tmp_path / 'other')
    other = open_memory(path=tmp_path / 'other')
    assert contents(other) == contents(open_memory())
    assert ('tracking' in record_of(other, mug)) != merged
    assert not row_of(other, doubtful) if merged else record_of(other, doubtful)['tentative']
