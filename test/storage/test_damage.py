import os
import random
import struct
from contextlib import closing

import pytest

from memory_node import Config, StoreError
from memory_node.ros.node import open_memory as open_as_the_node_does
from memory_node.storage.folder import remove
from memory_node.storage.recovery.check import check
from memory_node.storage.recovery.integrity import IntegrityScan
from memory_node.storage.recovery.pages import LmdbFile
from memory_node.storage.recovery.repair import repair

ROUNDS = int(os.environ.get('MEMORY_NODE_ROUNDS', '1'))
CONFIG = Config(text_model='none', image_model='none')


def contents(store):
    return {file.name: file.read_bytes() for file in store.iterdir()}


def overwrite(file, offset, data):
    with file.open('r+b') as opened:
        opened.seek(offset)
        opened.write(data)


def flip(file, offset, bit):
    overwrite(file, offset, bytes([file.read_bytes()[offset] ^ 1 << bit]))


def surveyed(file):
    with closing(LmdbFile(file)) as pages:
        heads = sorted((pages.meta(number), number) for number in (0, 1))
        return IntegrityScan(pages), *heads[-1], pages.size


def spoil(file, how, pick):
    survey, head, _, size = surveyed(file)
    leaves = [page for pages in survey.leaves.values() for page in pages]
    roots = [0, 1, head.main.root, head.free.root]
    page = pick.choice(pick.choice((leaves, roots, range(head.last_page + 1))))
    if how == 'a bit':
        flip(file, page * size + pick.randrange(size), pick.randrange(8))
    elif how == 'a bit of a header':
        flip(file, page * size + pick.randrange(152 if page < 2 else 32), pick.randrange(8))
    elif how == 'a page':
        overwrite(
            file, page * size, pick.choice((bytes(size), pick.randbytes(size), b'\xff' * size))
        )
    elif how == 'a sector':
        overwrite(file, page * size + 512 * pick.randrange(8), pick.randbytes(512))
    elif how == 'a misplaced page':
        overwrite(file, page * size, file.read_bytes()[pick.choice(leaves) * size :][:size])
    else:
        os.truncate(file, pick.randrange(head.last_page * size))


@pytest.mark.parametrize(
    'how', ['a bit', 'a bit of a header', 'a page', 'a sector', 'a misplaced page', 'the end']
)
def test_damage_never_crashes_misleads_or_goes_unseen(original, store, open_memory, how):
    repaired, found = store.with_name('repaired'), 0
    for seed in range(12 * ROUNDS):
        spoil(original.copy_to(store), how, random.Random(f'{how} {seed}'))
        before, damaged = contents(store), bool(check(store).problems)
        found += damaged
        saved = repair(store, repaired)
        assert contents(store) == before
        assert not check(repaired).problems
        with open_memory(path=repaired) as memory:
            assert len(memory) == saved.episodes
            if not saved.unsure:
                original.compare(memory)
            memory.remember('it takes more')
        remove(repaired, keep_folder=False)
        with open_as_the_node_does(str(store), CONFIG, None) as memory:
            whole = original.compare(memory)
            assert damaged or whole == len(original.episodes), f'seed {seed}'
            if not memory.stats()['degraded']:  # Then writing must be safe too.
                for hit in memory.recall(order='latest', k=40).hits:
                    memory.forget(hit.episode.id)
                memory.remember('more', attachments={'a': bytes(50_000)})
    assert found


def test_check_passes_a_healthy_store_and_touches_nothing(original, store, memctl):
    original.copy_to(store)
    before = contents(store)
    status, report, errors = memctl('check', '--repair')
    assert (status, report['episodes'], errors) == (0, len(original.episodes), '')
    assert contents(store) == before and list(store.parent.iterdir()) == [store]


def test_check_names_a_folder_that_is_no_store(store, memctl):
    status, _, errors = memctl('check')
    assert status == 1 and 'no store' in errors and not store.exists()


def test_losing_the_list_of_tables_loses_no_episode(original, store, memctl, open_memory):
    file = original.copy_to(store)
    _, head, _, size = surveyed(file)
    overwrite(file, head.main.root * size, bytes(size))
    for read_only in (False, True):
        with pytest.raises(StoreError, match=r'damaged.*memctl check --repair'):
            open_memory(read_only=read_only)
    status, report, errors = memctl('check')
    assert (status, report['healthy'], errors.count('\n')) == (1, False, 1)
    status, report, _ = memctl('check', '--repair')
    assert (status, report['repair']['store']) == (0, f'{store}.repaired')
    memory = open_memory(path=report['repair']['store'])
    assert original.compare(memory) == memory.stats()['spaces']['custom'] == len(original.episodes)
    assert memctl('check', '--repair')[1]['repair']['store'] == f'{store}.repaired-2'


def test_what_a_truncated_file_still_has_is_saved_as_unsure(original, store, memctl, open_memory):
    file = original.copy_to(store)
    _, head, _, size = surveyed(file)
    for page in (head.main.root, head.free.root):  # As when they lay in the part that is lost
        overwrite(file, page * size, bytes(size))
    os.truncate(file, head.last_page * size * 3 // 4)
    saved = memctl('check', '--repair', store.with_name('new'))[1]['repair']
    assert saved['unsure'] == saved['episodes'] > len(original.episodes) // 2
    memory = open_memory(path=saved['store'])
    answer = memory.recall(order='latest', k=1000)
    assert not answer.complete
    for episode in (hit.episode for hit in answer.hits if hit.episode.id in original.episodes):
        assert episode.text == original.episodes[episode.id].text
        if episode.attachments:
            assert memory.attachment(episode.id, 'a') == original.blobs[episode.id]


@pytest.mark.parametrize('newest', [False, True])
def test_a_flipped_commit_number_cannot_undo_a_commit_unseen(original, store, newest):
    file = original.copy_to(store)
    _, head, number, size = surveyed(file)
    page, commit = (number, head.commit - 2) if newest else (1 - number, head.commit + 1)
    overwrite(file, page * size + 144, struct.pack('<Q', commit))
    assert check(store).problems == [f'page {page} has the wrong commit number']


def test_a_damaged_attachment_is_refused_and_repair_keeps_its_episode(
    original, store, memctl, open_memory
):
    file = original.copy_to(store)
    id, blob = next(
        (i, b) for i, b in original.blobs.items() if i in original.episodes and b[5000:]
    )
    file.write_bytes(file.read_bytes().replace(blob[5000:5020], bytes(20)))
    with open_memory() as memory:
        with pytest.raises(StoreError, match="'a' is damaged"):
            memory.attachment(id, 'a')
        assert 'memctl check' in memory.stats()['warnings'][-1]
    assert 'damaged' in memctl('backup', store.with_name('copy'))[2]
    assert not store.with_name('copy').exists()
    saved = memctl('check', '--repair')[1]['repair']
    assert (saved['episodes'], saved['lost_attachments']) == (len(original.episodes), 1)
    episode = open_memory(path=saved['store']).get(id)
    assert not episode.attachments and not episode.attributes


@pytest.mark.parametrize(
    'mishap',
    [
        lambda marker: marker.unlink(),
        lambda marker: marker.write_bytes(b''),
        lambda marker: marker.write_bytes(bytes(256)),
        lambda marker: marker.write_text(marker.read_text().replace(': 8.0', ': 1.0')),
    ],
    ids=['gone', 'empty', 'zeroed', 'another budget'],
)
def test_a_damaged_marker_costs_no_episode(original, store, memctl, open_memory, mishap):
    original.copy_to(store)
    mishap(store / 'store.json')
    with pytest.raises(StoreError, match=r'damaged: store\.json'):
        open_memory()
    saved = memctl('check', '--repair')[1]['repair']
    assert original.compare(open_memory(path=saved['store'])) == len(original.episodes)


@pytest.mark.parametrize('mishap', [os.unlink, lambda file: os.truncate(file, 0)])
def test_a_lost_data_file_is_not_taken_for_a_new_store(original, store, memctl, mishap):
    mishap(original.copy_to(store))
    before = contents(store)
    with open_as_the_node_does(str(store), CONFIG, None) as memory:
        assert not memory.recall('pallet').complete
        with pytest.raises(StoreError, match='truncated or missing'):
            memory.remember('new')
    assert memctl('check')[0] == 1
    assert memctl('check', '--repair')[1]['repair']['episodes'] == 0
    assert contents(store) == before


def test_a_ruined_lock_file_does_no_harm(original, store, open_memory):
    for ruin in (b'', b'\xff' * 100, b'\xff' * 8192):
        original.copy_to(store)
        (store / 'lock.mdb').write_bytes(ruin)
        for read_only in (True, False):
            with open_memory(read_only=read_only) as memory:
                assert len(memory) == len(original.episodes)
