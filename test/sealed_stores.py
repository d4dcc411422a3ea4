"""A small store of many kinds of episodes, and a set of questions to compare its indexes by."""

import shutil

import numpy as np

from memory_node import Config, Memory, Pose
from memory_node.engine import sealing
from memory_node.memory import engine_of
from memory_node.storage.recovery.backup import back_up

NOW = 1_750_000_000.0
CONFIG = Config(text_model='none', image_model='none')
THINGS = ('pallet', 'ladder', 'barrel')


def vector(n):
    """Return one that rounds to the same int8 from float16 as from float32."""
    return np.append(np.random.default_rng(n).integers(-126, 127, 31), 127.0)


def fill(memory, numbers, space=None):
    return memory.remember_many(
        {
            'text': f'a {THINGS[n % 3]} in aisle {n}',
            'stamp': NOW - 1000 + n,
            'pose': Pose(n % 20, 0),
            'labels': ['red'] * (n % 4 == 0),
            'embedding': vector(n),
            'space': space,
            'key': f'key {n}',
            **({'subject': f'door {n % 2}', 'state': f'state {n}'} if n % 5 == 0 else {}),
        }
        for n in numbers
    )


def answers(memory, space=None):
    nearest = memory.nearest(vector(7), 5, space=space)  # First: it waits for any rebuild
    queries = [
        *({'text': thing} for thing in (*THINGS, 'giraffe', 'pallet at the dock')),
        {'text': 'pallet', 'embedding': vector(3), 'space': space},
        {'labels': 'red', 'order': 'latest'},
        {'since': NOW - 980, 'order': 'earliest'},
        {'near': Pose(3, 0), 'radius': 2.5, 'order': 'latest'},
    ]
    found = [memory.recall(**query, k=500, reinforce=False) for query in queries]
    return (
        len(memory),
        [(one.verdict, one.count, one.complete) for one in found],
        [
            {hit.episode.id: (round(hit.score, 4), hit.reliability) for hit in one.hits}
            for one in found
        ],
        [id for id, _ in nearest],
        memory.state('door 0').value,
        memory.stats()['spaces'],
    )


def rebuilt(store, space=None):
    """Return the answers of a copy that has no index files."""
    copy = store.with_name('copy')
    shutil.rmtree(copy, ignore_errors=True)
    back_up(store, copy)
    with Memory.open(copy, CONFIG, read_only=True, clock=lambda: NOW) as memory:
        return answers(memory, space)


def seal(memory):
    engine_of(memory)._sealer._seal_if_due(0)


def size_of(store):
    return sum(file.stat().st_size for file in store.rglob('*') if file.is_file())


def hold_sealing(monkeypatch):
    monkeypatch.setattr(sealing, 'TAIL', 10**6)
    monkeypatch.setattr(sealing, 'TAIL_AT_CLOSE', 10**6)
