"""The bytes written to flash in a day of one text episode a second and five recalls a second.

Notes go through perception as a topic's do, and the real text model embeds them. Time is
simulated: the periodic commit is made by hand, once in each `commit_period` of it.

Index files are written once in hours, and merged once in days. Their bytes depend only on the
episodes that come and go, so they are counted apart, while the store is aged in batches.
"""

import argparse
import mmap
import random
import shutil
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import embeddings, notes
from memory_node import Config, Memory, Pose
from memory_node.engine import sealing
from memory_node.memory import engine_of
from memory_node.perception import Perception
from memory_node.simulation import messages

_DAY = 86_400
_START = 1.75e9
_RECALLS = 5
_SPEED = 0.5
_SIDE = 40
_TEXTS = 2000
_BATCH = 100
_SECONDS, _FULL_SECONDS = 300, 1800  # The longer has a checkpoint of the uses, and some evictions.
_PRESETS = ('default', 'pi')


def written(memory: Memory) -> tuple[int, int]:
    """Return the bytes that this process has written for the data, and for the index files.

    LMDB writes whole pages but for the head of each commit, for which a page is added.
    """
    sealers = (one.native_id for one in threading.enumerate() if one.name == 'memory-seal')
    of_index = sum(_wchar(Path(f'/proc/self/task/{thread}/io')) for thread in sealers)
    heads = engine_of(memory)._store.version()[1] * mmap.PAGESIZE
    return _wchar(Path('/proc/self/io')) + heads - of_index, of_index


def _wchar(file: Path) -> int:
    return int(dict(line.split(': ') for line in file.read_text().splitlines())['wchar'])


def age(store: Path, config: Config, count: int, counted: int, *, mixed: bool = False) -> float:
    """Store earlier notes. Returns the index files' bytes for a day, over the last `counted`."""
    pick, now, texts = random.Random(1), [_START - count], notes.warehouse(_TEXTS, seed=4)
    vectors = embeddings.of(texts)
    with Memory.open(store, config, clock=lambda: now[0]) as memory:
        model, before = engine_of(memory).encoders.text, 0
        space = model.space if model else None  # So that the later vectors lie among these
        for first in range(0, count, _BATCH):
            now[0] += _BATCH
            memory.remember_many(
                {
                    'text': texts[at % _TEXTS],
                    'embedding': vectors[at % _TEXTS],
                    'space': space,
                    'stamp': _START - count + at,
                    'pose': _patrol(pick.uniform(0, 1000)),
                    'key': f'/notes {at}',
                    'importance': pick.uniform(0.1, 0.7) if mixed else None,
                }
                for at in range(first, first + _BATCH)
            )
            # What is recalled outlives its neighbours, which scatters the free slots.
            memory.recall(embedding=vectors[pick.randrange(_TEXTS)], space=space)
            _wait_for_seal(memory)
            if first < count - counted:
                before = written(memory)[1]
        return (written(memory)[1] - before) * _DAY / counted


def _wait_for_seal(memory: Memory) -> None:
    """A robot has an hour for each seal, so none covers more than a tail."""
    core = engine_of(memory)
    while core._store.tail >= sealing.TAIL and len(memory) >= sealing.MIN_EPISODES:
        assert core._sealer and core._sealer._thread.is_alive() and not core._sealer.last_error
        time.sleep(0.001)
    with core._store.sealing:
        pass


def run(store: Path, config: Config, seconds: int, *, driving: bool) -> float:
    """Return the bytes for a day, but for the index files."""
    pick, now = random.Random(0), [_START]
    texts = notes.warehouse(seconds + _TEXTS, seed=3)
    by_hand = replace(config, commit_period=3600)
    with Memory.open(store, by_hand, clock=lambda: now[0]) as memory:
        core = engine_of(memory)
        perception = Perception(memory, config, live=False, warn=print)
        perception.choose({'/notes': 'std_msgs/msg/String', '/odom': 'nav_msgs/msg/Odometry'})
        before = written(memory)[0]
        for second in range(seconds):
            for fifth in range(_RECALLS):
                now[0] = _START + second + fifth / _RECALLS
                pose = _patrol((now[0] - _START) * _SPEED * driving)
                odometry = messages.odometry(now[0], pose, _SPEED * driving, 0.0)
                perception.feed('/odom', odometry, now[0])
                if not fifth:
                    perception.feed('/notes', messages.string(texts[second]), now[0])
                perception.tick(now[0])
                memory.recall(' '.join(pick.choice(texts).split()[-4:]))
            if (second + 1) % config.commit_period < 1:
                while memory.stats()['backlog']:  # It has seconds for this on a robot.
                    time.sleep(0.001)
                core.writer._committer.end_period()
        after = written(memory)[0]
        assert perception.counts['/notes'].stored >= seconds - 2
    return (after - before) * _DAY / seconds


def _patrol(metres: float) -> Pose:
    """Return a pose on the way up and down the aisles of a hall."""
    aisle, along = divmod(metres, _SIDE)
    return Pose(_SIDE - along if aisle % 2 else along, 3 * (aisle % 10), frame='odom')


def main() -> None:
    """Measure a new store, a large one and a full one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seconds', type=int, help='of simulated time')
    parser.add_argument('--episodes', type=int, default=50_000, help='in the large store')
    parser.add_argument('--only', choices=('new', 'large', 'full', 'mixed'))
    parser.add_argument('--preset', choices=_PRESETS, help='by default, each')
    args = parser.parse_args()
    # Of each: the earlier episodes, how many of them count for the index files, and the budget.
    # A full one holds under half of `episodes`, and turns over twice while they are counted.
    # With mixed importance, what is evicted lies scattered over the pages.
    cases = {
        'new, standing': (0, 0, None),
        'new, driving': (0, 0, None),
        'large, driving': (args.episodes, args.episodes, None),
        'full and evicting, driving': (2 * args.episodes, args.episodes, args.episodes / 800),
        'mixed importance, full, driving': (2 * args.episodes, args.episodes, args.episodes / 800),
    }
    print(f'GB a day, at pages of {mmap.PAGESIZE} bytes   preset    data   index     all')
    for name, (stored, counted, budget) in cases.items():
        if not name.startswith(args.only or ''):
            continue
        with tempfile.TemporaryDirectory() as folder:
            aged, index = Path(folder, 'aged'), 0.0
            if stored:
                index = age(
                    aged, _config('default', budget), stored, counted, mixed='mixed' in name
                )
            for preset in [args.preset] if args.preset else _PRESETS:
                store = Path(folder, preset)
                if stored:
                    shutil.copytree(aged, store)
                seconds = args.seconds or (_FULL_SECONDS if budget else _SECONDS)
                data = run(store, _config(preset, budget), seconds, driving='driving' in name)
                figures = ''.join(f'{day / 1e9:8.2f}' for day in (data, index, data + index))
                print(f'{name:<32}{preset:>9}{figures}', flush=True)


def _config(preset: str, budget_mb: float | None) -> Config:
    return Config(preset=preset, image_model='none', disk_budget_mb=budget_mb)


if __name__ == '__main__':
    main()
