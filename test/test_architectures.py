"""A store moves between two Pythons. `scripts/test-arm` makes the other one an x86-64 one."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest

from memory_node import Config, Memory, Pose

OTHER = os.environ.get('MEMORY_NODE_OTHER_PYTHON', sys.executable)
NOW = 1_750_000_000.0
IMAGE = np.full((120, 160, 3), 255, np.uint8)
IMAGE[np.hypot(*(np.mgrid[:120, :160] - [[[60]], [[80]]])) < 40] = (0, 0, 220)


def vector(seed):
    return np.sin((seed + 1) * np.arange(1, 385) ** 2)


def add(memory, lap):
    """Store a little of everything."""
    start = NOW - 1000 + 300 * lap
    memory.remember_many(
        {'embedding': vector(1000 * lap + at), 'stamp': start, 'pose': Pose(at, -lap)}
        for at in range(600)
    )
    blob = {'log': bytes(range(lap, 250)) * 400}
    id = memory.remember(f'Pallet {lap} 托盘', key=f'pallet {lap}', stamp=start, attachments=blob)
    memory.amend(id, reasoning='It blocks the aisle', pose=Pose(30, 39 + lap), valence=-0.25)
    memory.remember(kind='state', subject='door', state=('open', 'shut')[lap % 2], stamp=start)
    for at, outcome in enumerate(('failed', 'succeeded')):
        memory.remember(kind='action', subject='dock', outcome=outcome, stamp=start + at)
    memory.forget(memory.remember('A mistake'))


def describe(memory):
    """Return answers that need every table, and the keys' hashes too."""
    hits = memory.recall('pallet', order='latest', reinforce=False).hits
    return {
        'episodes': len(memory),
        'pallets': [asdict(hit.episode) for hit in hits],
        'logs': [memory.attachment(hit.episode.id, 'log').hex() for hit in hits],
        'by key': memory.remember('Again', key='pallet 0') == hits[-1].episode.id,
        'nearest': [memory.nearest(vector(seed), 1)[0][0] for seed in (0, 77, 599)],
        'door': memory.state('door').value,
        'fix': memory.lesson('dock').fix.id,
        'mistakes': memory.recall('mistake').count,
        'damaged': memory.stats()['damaged'],
    }


def visit(store, lap):
    with Memory.open(store, Config(text_model='none', image_model='none'), clock=lambda: NOW) as it:
        found = describe(it) if len(it) else None
        add(it, int(lap))
        return {'found': found, 'left': describe(it)}


def look(store, _):
    with Memory.open(store, Config(preset='pi', vocabulary=[])) as memory:
        if not len(memory):
            memory.remember_many([{'image': IMAGE}, {'text': 'The corridor is blocked'}])
            memory.flush()
        asked = [
            {'text': 'a red circle'},
            {'image': IMAGE},
            {'text': 'the hallway is obstructed'},
        ]
        answers = [memory.recall(**one, deadline=3000) for one in asked]
        found = [[answer.verdict, answer.hits[0].episode.id] for answer in answers]
        return {'spaces': memory.stats()['spaces'], 'found': found}


def run(python, task, store, lap=0):
    """Run a function of this file on a copy of a store, and then put the copy in its place."""
    copy = store.with_name('copy.mem')
    if store.exists():
        shutil.copytree(store, copy)
        shutil.rmtree(store)
    command = [python, __file__, task.__name__, str(copy), str(lap)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    copy.rename(store)
    return json.loads(printed)


both_ways = pytest.mark.parametrize(
    ('first', 'second'), [(sys.executable, OTHER), (OTHER, sys.executable)], ids=['out', 'in']
)


@both_ways
def test_a_store_answers_alike_after_a_move_and_after_a_move_back(store, first, second):
    visits = [run(python, visit, store, lap) for lap, python in enumerate((first, second, first))]
    assert [one['found'] for one in visits] == [None, visits[0]['left'], visits[1]['left']]
    last = visits[2]['left']
    assert (last['episodes'], len(last['pallets']), last['door']) == (3 * 604, 3, 'open')
    assert last['by key'] and not last['mistakes'] and not last['damaged']


@both_ways
@pytest.mark.skipif(sys.executable == OTHER, reason='needs MEMORY_NODE_OTHER_PYTHON')
def test_the_vectors_of_one_are_found_by_the_models_of_the_other(store, models, first, second):
    made = run(first, look, store)
    assert [verdict for verdict, _ in made['found']] == ['found'] * 3
    assert run(second, look, store) == made


if __name__ == '__main__':
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
