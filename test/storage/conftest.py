import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sealed_stores import NOW, fill, seal

from memory_node import Config, Memory, MemoryNodeError, NotFoundError, Pose
from memory_node.cli.main import main
from memory_node.index.index import Index


@dataclass
class Original:
    """A sound store that has been amended and has reused its slots, and what it holds."""

    path: Path
    episodes: dict
    blobs: dict
    vectors: dict
    forgotten: list

    def copy_to(self, path):
        shutil.rmtree(path, ignore_errors=True)
        shutil.copytree(self.path, path)
        return path / 'data.mdb'

    def compare(self, memory):
        """Fail on any data that is not as it was stored. Returns the episodes that are whole."""
        whole = 0
        for hit in memory.recall(order='latest', k=10_000, reinforce=False).hits:
            episode, id = hit.episode, hit.episode.id
            assert id in self.episodes, 'a forgotten episode is back'
            true = self.episodes[id]
            assert (episode.text, episode.labels, episode.pose) == (
                true.text,
                true.labels,
                true.pose,
            )
            try:
                assert id not in self.blobs or memory.attachment(id, 'a') == self.blobs[id]
                whole += 1
            except MemoryNodeError as error:
                assert isinstance(error, NotFoundError) or 'damaged' in str(error)
        for id in list(self.vectors)[::25]:
            for found, cosine in memory.nearest(self.vectors[id], 1):
                assert cosine < 0.9 or found == id
        return whole


@pytest.fixture(scope='session')
def original(tmp_path_factory):
    pick, normal = random.Random(0), np.random.default_rng(0).normal
    made = Original(tmp_path_factory.mktemp('original') / 'robot.mem', {}, {}, {}, [])
    config = Config(text_model='none', image_model='none', disk_budget_mb=8)
    with Memory.open(made.path, config) as memory:
        for n in range(120):
            blob, vector = pick.randbytes(pick.choice((0, 0, 0, 300, 9000))), normal(size=64)
            id = memory.remember(
                f'pallet {n} ' * pick.choice((5, 5, 20, 20, 20, 600 if n % 9 == 0 else 9)),
                pose=Pose(n, 0),
                embedding=vector,
                attachments={'a': blob} if blob else None,
                durable=n % 5 == 0,
            )
            made.vectors[id] = vector
            made.blobs |= {id: blob} if blob else {}
            if n % 7 == 6:
                memory.amend(pick.choice(list(made.vectors)), labels=[f'seen {n}'])
            if n % 6 == 5 and n < 110:
                made.forgotten.append(pick.choice(list(made.vectors)))
                memory.forget(made.forgotten[-1])
                del made.vectors[made.forgotten[-1]]
        made.episodes = {id: memory.get(id) for id in made.vectors}
        memory.recall('pallet')
    return made


@pytest.fixture
def small_segments(monkeypatch):
    """Has a store of a few episodes sealed, merged and mapped as a large one is."""
    monkeypatch.setattr('memory_node.engine.sealing.MIN_EPISODES', 1)
    monkeypatch.setattr('memory_node.engine.sealing.TAIL', 3)
    monkeypatch.setattr('memory_node.engine.sealing.TAIL_AT_CLOSE', 2)
    monkeypatch.setattr('memory_node.index.segments.FULL', 8)
    monkeypatch.setattr('memory_node.index.vectors.SHORTLIST_FROM', 3)
    monkeypatch.setattr('memory_node.index.column_files._BASE_PER_LATER_ROW', 1.5)


@pytest.fixture
def memctl(store, capsys):
    """Runs a command on the test's store. Gives the status, the JSON and the errors."""

    def run(*words, on=store):
        status = main([*map(str, words), '--store', str(on), '--json'])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else None, err

    return run


@pytest.fixture
def opened(open_memory):
    return lambda **settings: open_memory(**{'clock': lambda: NOW, **settings})


@pytest.fixture
def indexed(monkeypatch):
    """The slots whose records have been decoded and indexed."""
    slots, put = [], Index.put
    monkeypatch.setattr(Index, 'put', lambda self, *args: (slots.append(args[0]), put(self, *args)))
    return slots


@pytest.fixture
def ids(opened):
    """Those of a closed store that has been sealed several times, and has reused slots."""
    with opened() as memory:
        memory.remember('dock', kind='place', pose=Pose(3, 0), extent=2.5, stamp=NOW - 2000)
        made = []
        for first in range(0, 60, 15):
            made += fill(memory, range(first, first + 15))
            memory.forget(made.pop(first // 2))
            memory.amend(
                made[1], text=f'a barrel, moved {first} times', links=[('follows', made[0])]
            )
            seal(memory)
    return made
