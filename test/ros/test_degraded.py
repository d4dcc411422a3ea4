import os
from contextlib import closing

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from waiting import until

from memory_node import StoreError
from memory_node.cli.main import main
from memory_node.storage.recovery.integrity import IntegrityScan
from memory_node.storage.recovery.pages import LmdbFile


def degraded(peer):
    status = peer.statuses.get('memory_node: store')
    return status and status.level == DiagnosticStatus.ERROR and status.message


def test_the_node_serves_what_is_left_of_a_damaged_store(
    start_node, peer, client, open_memory, store
):
    with open_memory() as memory:
        memory.remember_many({'text': f'pallet number {n}'} for n in range(500))
    with closing(LmdbFile(store / 'data.mdb')) as pages:
        leaf = IntegrityScan(pages).leaves[b'episodes'][0]
        lost = len(pages.entries(leaf))
    with (store / 'data.mdb').open('r+b') as file:
        file.seek(leaf * pages.size)
        file.write(b'\xff' * pages.size)
    before = (store / 'data.mdb').read_bytes()
    node = start_node()
    answer = client.recall('pallet')
    assert (answer.count, answer.complete) == (500 - lost, False)
    with pytest.raises(StoreError, match='damaged'):
        client.remember('more')
    client.flush()
    assert 'memctl check --repair' in until(lambda: degraded(peer))
    assert main(['check', '--repair', '--store', str(store)]) == 0
    assert node.stop() == 0
    assert '[ERROR]' in node.log() and 'is damaged' in node.log() and 'Traceback' not in node.log()
    assert (store / 'data.mdb').read_bytes() == before


def test_the_node_does_not_start_afresh_on_an_emptied_file(start_node, peer, open_memory, store):
    with open_memory() as memory:
        memory.remember('pallet')
    os.truncate(store / 'data.mdb', 0)
    node = start_node()
    assert 'truncated' in until(lambda: degraded(peer))
    assert node.stop() == 0 and not (store / 'data.mdb').stat().st_size


def test_check_and_backup_work_beside_the_node(start_node, client, open_memory, store):
    start_node()
    id = client.remember('pallet')
    assert main(['check', '--store', str(store)]) == 0
    assert main(['backup', str(store.with_name('copy')), '--store', str(store)]) == 0
    client.remember('forklift')
    assert open_memory(path=store.with_name('copy')).get(id).text == 'pallet'
