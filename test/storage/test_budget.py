import os
import random
import resource
import signal
import subprocess
import sys
import threading

import pytest

from benchmarks import turnovers
from memory_node import LimitError, NotFoundError, StoreError, StoreFullError
from memory_node.storage import store as stores

MIB = 2**20


def folder_size(store):
    return sum(entry.stat().st_size for entry in store.iterdir())


@pytest.mark.parametrize(('budget', 'durable'), [(1, True), (4, True), (4, False), (16, False)])
def test_the_folder_stays_in_budget_and_the_oldest_go_first(open_memory, store, budget, durable):
    pick = random.Random(budget)
    memory = open_memory(disk_budget_mb=budget)
    pinned = memory.remember('home', pinned=True, stamp=0)
    ids, written = [], 0
    while written < 5 * budget * MIB:
        blob = os.urandom(pick.randint(100, 90_000))
        ids.append(memory.remember('frame', attachments={'a': blob}, durable=durable))
        written += len(blob)
        assert folder_size(store) <= budget * MIB
    memory.flush()
    assert folder_size(store) <= budget * MIB
    answer = memory.recall('frame', order='earliest', k=10_000)
    assert [hit.episode.id for hit in answer.hits] == ids[-answer.count :]
    assert memory.stats()['used_mb'] > 0.5 * budget
    assert not answer.complete
    assert memory.recall('frame', since=answer.hits[-1].episode.stamp).complete
    assert memory.get(pinned).text == 'home'
    assert memory.attachment(ids[-1], 'a') == blob


def test_small_episodes_turn_over_too(open_memory, store):
    memory = open_memory(disk_budget_mb=1)
    for batch in range(5):
        ids = memory.remember_many({'text': f'note {batch} {n} ' * 20} for n in range(800))
    assert folder_size(store) <= MIB
    assert 500 < len(memory) < 2500
    assert memory.recall('note 4 799', k=1).hits[0].episode.id == ids[-1]


def test_a_store_of_pinned_episodes_refuses_more_and_can_be_freed(open_memory):
    memory = open_memory(disk_budget_mb=2)
    ids = []
    with pytest.raises(StoreFullError, match='pinned'):
        while True:
            ids.append(memory.remember('keep', pinned=True, attachments={'a': bytes(50_000)}))
    assert memory.recall('keep').count == len(memory) == len(ids)
    memory.amend(ids[0], pinned=False)
    memory.forget(ids[1])
    for _ in range(3):
        memory.remember('more', attachments={'a': bytes(50_000)})
    with pytest.raises(NotFoundError):
        memory.get(ids[0])


def test_an_episode_too_large_for_the_budget_evicts_nothing(open_memory):
    memory = open_memory(disk_budget_mb=2)
    memory.remember('small')
    with pytest.raises(LimitError, match='disk_budget_mb'):
        memory.remember(attachments={'a': bytes(3 * MIB)})
    assert len(memory) == 1


def test_a_store_keeps_its_budget_until_told_and_then_shrinks(open_memory, store):
    with open_memory(disk_budget_mb=32) as memory:
        ids = memory.remember_many({'attachments': {'a': bytes(100_000)}} for _ in range(150))
    with open_memory() as memory:
        assert (memory.stats()['disk_budget_mb'], len(memory)) == (32, 150)
    with open_memory(disk_budget_mb=4) as memory:
        memory.remember('after')
        assert folder_size(store) <= 4 * MIB
    assert open_memory().attachment(ids[-1], 'a') == bytes(100_000)


def test_when_the_disk_refuses_the_error_is_the_truth_and_nothing_else_is_lost(open_memory, store):
    memory = open_memory(commit_period=3600)
    kept = memory.remember('before')
    waiting = memory.remember('from a topic', durable=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((store / 'data.mdb').stat().st_size, limits[1]))
    try:
        with pytest.raises(StoreError, match='cannot grow'):
            memory.remember('too much', attachments={'a': bytes(3 * MIB)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert memory.recall('too much').count == 0
    memory.close()
    memory = open_memory()
    assert {hit.episode.id for hit in memory.recall(order='latest').hits} == {kept, waiting}


def test_twenty_turnovers_stay_in_the_budget_and_hold_as_much_as_at_first(store):
    rounds = list(turnovers.run(store, budget_mb=2, turnovers=20, pictures=1))
    assert max(one.largest_folder for one in rounds) <= 2 * MIB
    early, late = (sum(one.episodes for one in part) for part in (rounds[2:8], rounds[-6:]))
    assert late > 0.7 * early and rounds[-1].evicted > 10 * rounds[-1].episodes


@pytest.mark.parametrize('protected', [{'pinned': True}, {'state': 'open'}])
def test_a_store_that_can_evict_nothing_says_so_until_it_can(open_memory, protected):
    memory = open_memory(disk_budget_mb=1)
    ids = [
        memory.remember(
            'door',
            subject=f'door {n}',
            attachments={'a': bytes(50_000)},
            durable=False,
            **protected,
        )
        for n in range(30)
    ]
    memory.flush()
    stats = memory.stats()
    assert stats['degraded'] and 'is full' in stats['warnings'][0]
    assert stats['refused'] == len(ids) - memory.recall('door').count > 0
    memory.forget(ids[0])
    memory.remember('small')
    assert not memory.stats()['degraded']


def test_a_stuck_reader_holds_up_writes_but_cannot_break_the_budget(
    open_memory, store, monkeypatch
):
    monkeypatch.setattr(stores, '_WAIT_FOR_READERS', 0.05)
    memory = open_memory(disk_budget_mb=1)
    code = 'import lmdb, sys; t = lmdb.open(sys.argv[1], readonly=True).begin(); print(); input()'
    command = [sys.executable, '-uc', code, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        with pytest.raises(StoreFullError, match='a reader'):
            for _ in range(200):
                memory.remember(attachments={'a': bytes(20_000)})
        assert folder_size(store) <= MIB
        monkeypatch.setattr(stores, '_WAIT_FOR_READERS', 60)
        threading.Timer(0.1, reader.kill).start()
        ids = [memory.remember(attachments={'a': bytes(20_000)}) for _ in range(60)]
    assert memory.attachment(ids[-1], 'a') == bytes(20_000)
