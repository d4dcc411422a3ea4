import os
import subprocess
import sys

import numpy as np
import pytest
from robot import scenery

from memory_node import InvalidInputError, Pose, StoreFullError, UnavailableError
from memory_node.storage.environment import Environment
from memory_node.storage.recovery.check import check

KILLED = """
import os, sys
from memory_node import Config, Memory
from memory_node.engine import commit
from memory_node.storage import folder, store

commit._EARLY_WRITES = 20
memory = Memory.open(sys.argv[1], Config(text_model='none', image_model='none'))
left = [int(sys.argv[2])]

def dying(owner, name):
    real = getattr(owner, name)
    def step(*args):
        left[0] -= 1
        return real(*args) if left[0] else os._exit(9)
    setattr(owner, name, step)

dying(store.Store, '_transact'), dying(folder, 'sync')
memory.erase(labels='private', yes=True)
"""


def holding(store, data):
    return [file.name for file in store.rglob('*') if file.is_file() and data in file.read_bytes()]


def fill(memory, count=40):
    """Store private and public episodes in turn."""
    memory.remember_many(
        {
            'text': f'{word} came',
            'subject': f'visit {word}{n:03} {"long " * 20}',
            'outcome': 'succeeded',
            'labels': [label],
            'key': f'{word}{n}',
            'attributes': {'who': word},
            'attachments': {'a': word.encode() * 1500},
        }
        for n in range(count)
        for word, label in (('zqx', 'private'), ('kept', 'public'))
    )


def test_nothing_of_what_matches_is_left_in_the_folder(open_memory, store):
    memory = open_memory()
    fill(memory, 200)
    vector = np.arange(1.0, 65) / np.linalg.norm(np.arange(1.0, 65))
    seen = {'target': Pose(1, 1), 'subject': 'zqx', 'embedding': vector, 'image': scenery(1)}
    id = memory.remember('zqx sat', labels=['private'], **seen)
    memory.amend(id, reasoning='zqx asked')
    memory.remember('zqx left', labels=['private'], durable=False)
    assert memory.recall('zqx').count == 202 and memory.locate('zqx').count == 1
    traces = b'zqx', memory.attachment(id, 'image')[700:760], vector.astype('<f2').tobytes()
    assert all(holding(store, trace) for trace in traces)

    assert memory.erase(labels='private', yes=True).count >= 202
    assert not any(holding(store, trace) for trace in traces)
    memory.remember('afterwards')
    memory.close()
    assert not holding(store, b'zqx') and not check(store).problems
    memory = open_memory()
    assert len(memory) == 201 and memory.outcomes().succeeded == 200
    assert memory.attachment(memory.recall('kept').hits[0].episode.id, 'a') == b'kept' * 1500


def test_without_yes_it_only_shows_what_would_go(memory, open_memory):
    fill(memory, 12)
    for asked in (memory, open_memory(read_only=True)):
        answer = asked.erase('zqx', k=3)
        assert (answer.count, [hit.episode.text for hit in answer.hits]) == (12, ['zqx came'] * 3)
    assert len(memory) == 24


@pytest.mark.parametrize(
    'filters',
    [
        {},
        {'text': 'the'},
        {'text': ' ', 'kinds': 'note'},
        {'text': 'saw pallet'},
        {'subject': '', 'kinds': 'note'},
        {'labels': [], 'kinds': 'note'},
        {'state': ' ', 'kinds': 'note'},
        {'kinds': 'note', 'yes': 'no'},
    ],
)
def test_a_missing_or_empty_filter_is_refused(memory, filters):
    memory.remember('the pallet')
    with pytest.raises(InvalidInputError):
        memory.erase(**{'yes': True} | filters)
    assert len(memory) == 1


def test_it_heeds_allow_forget_and_a_callers_scope(open_memory):
    with open_memory(allow_forget=False) as memory:
        memory.remember_many({'text': 'pallet', 'ns': ns} for ns in 'ab')
        with pytest.raises(UnavailableError):
            memory.erase('pallet', yes=True)
    memory = open_memory()
    scoped = memory.scoped('a', read='b')
    for refused in ({}, {'namespaces': 'b'}):
        with pytest.raises(InvalidInputError):
            scoped.erase(yes=True, **refused)
    assert scoped.erase('pallet', yes=True).count == 1
    assert [hit.episode.ns for hit in memory.recall('pallet').hits] == ['b']


def test_an_object_that_was_also_seen_at_another_time_stays(open_memory, clock):
    memory = open_memory(clock=clock)
    memory.remember(subject='mug', target=Pose(1, 1))
    clock.time += 1000
    memory.remember_many({'subject': s, 'target': Pose(x, 1)} for s, x in (('mug', 1), ('pen', 9)))
    memory.erase(since=clock.time - 10, yes=True)
    assert (memory.locate('mug').count, memory.locate('pen').count) == (1, 0)


def test_what_was_only_forgotten_is_wiped_as_well(memory, store):
    memory.forget(memory.remember('zqx'))
    assert holding(store, b'zqx')
    assert memory.erase(subject='nobody', yes=True).count == 0 and not holding(store, b'zqx')


def test_without_room_for_a_copy_it_fails_and_goes_on_later(open_memory, store, monkeypatch):
    def no_room(*_):
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as patch:
        patch.setattr(Environment, '_match_transactions', no_room)
        with open_memory() as memory:
            fill(memory, 5)
            with pytest.raises(StoreFullError, match=r'not finished.*No space'):
                memory.erase('zqx', yes=True)
        with open_memory() as memory:
            assert len(memory) == 5 and 'not finished' in ' '.join(memory.stats()['warnings'])
            assert holding(store, b'zqx') == ['data.mdb']
    assert len(open_memory()) == 5 and not holding(store, b'zqx')


def test_a_kill_at_any_step_erases_all_or_nothing(open_memory, tmp_path):
    outcomes = []
    while 'finished' not in outcomes:
        store = tmp_path / str(len(outcomes))
        with open_memory(path=store) as memory:
            fill(memory)
        done = subprocess.run([sys.executable, '-c', KILLED, store, str(len(outcomes) + 1)])
        assert done.returncode in (0, 9)
        with open_memory(path=store) as memory:
            left = memory.recall('zqx').count
            assert memory.recall('kept').count == 40 and memory.outcomes().succeeded == 40 + left
        assert left == 40 or not (left or holding(store, b'zqx'))
        assert not check(store).problems
        outcomes.append('finished' if not done.returncode else 'untouched' if left else 'resumed')
    assert outcomes[0] == 'untouched' and set(outcomes[1:-1]) == {'resumed'}
