"""The bytes written to flash in a day of one text episode a second and five recalls a second.

Notes go through perception as a topic's do, and the real text model embeds them. Time is
simulated: the periodic commit is made by hand, once in each `commit_period` of it.
"""

import argparse
import mmap
import random
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import embeddings, notes
from memory_node import Config, Memory, Pose
from memory_node.memory import engine_of
from memory_node.perception import Perception
from memory_node.simulation import messages

_DAY = 86_400
_START = 1.75e9
_RECALLS = 5
_SPEED = 0.5
_SIDE = 40


def written(memory: Memory) -> int:
    """Return the bytes that this process has written, and a page for the head of each commit.

    LMDB writes whole pages but for that one, of which it writes a few bytes.
    """
    counts = dict(line.split(': ') for line in Path('/proc/self/io').read_text().splitlines())
    return int(counts['wchar']) + engine_of(memory)._store.version()[1] * mmap.PAGESIZE


def run(store: Path, config: Config, seconds: int, *, stored: int, driving: bool) -> float:
    """Return the bytes for a day, in a store that had `stored` episodes."""
    pick, now = random.Random(0), [_START]
    texts = notes.warehouse(seconds + 2000, seed=3)
    by_hand = replace(config, commit_period=3600)
    with Memory.open(store, by_hand, clock=lambda: now[0]) as memory:
        core = engine_of(memory)
        _fill(memory, texts[-2000:], stored)
        perception = Perception(memory, config, live=False, warn=print)
        perception.choose({'/notes': 'std_msgs/msg/String', '/odom': 'nav_msgs/msg/Odometry'})
        before = written(memory)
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
        after = written(memory)
        assert perception.counts['/notes'].stored >= seconds - 2
    return (after - before) * _DAY / seconds


def _fill(memory: Memory, texts: list[str], count: int) -> None:
    """Store earlier notes, under the model's own space so that new vectors lie among theirs."""
    model, random = engine_of(memory).encoders.text, np.random.default_rng(0)
    vectors = _vectors(tuple(texts))
    memory.remember_many(
        {
            'text': texts[at % len(texts)],
            'embedding': vectors[at % len(texts)],
            'space': model.space if model else None,
            'stamp': _START - count + at,
            'pose': _patrol(random.uniform(0, 1000)),
            'key': f'/notes {at}',
        }
        for at in range(count)
    )


@cache
def _vectors(texts: tuple[str, ...]) -> np.ndarray:
    return embeddings.of(list(texts))


def _patrol(metres: float) -> Pose:
    """Return a pose on the way up and down the aisles of a hall."""
    aisle, along = divmod(metres, _SIDE)
    return Pose(_SIDE - along if aisle % 2 else along, 3 * (aisle % 10), frame='odom')


def main() -> None:
    """Measure a new store, a large one and a full one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seconds', type=int, default=600, help='of simulated time')
    parser.add_argument('--episodes', type=int, default=50_000, help='in the large stores')
    args = parser.parse_args()
    full_mb = max(2, args.episodes // 800)
    cases = {
        'new, standing': (0, None, False),
        'new, driving': (0, None, True),
        'large, driving': (args.episodes, None, True),
        'full and evicting, driving': (args.episodes, full_mb, True),
    }
    presets = ('default', 'pi')
    print(f'GB a day, at pages of {mmap.PAGESIZE} bytes', *(f'{name:>8}' for name in presets))
    for name, (stored, budget, driving) in cases.items():
        print(f'{name:<32}', end='')
        for preset in presets:
            config = Config(preset=preset, image_model='none', disk_budget_mb=budget)
            with tempfile.TemporaryDirectory() as folder:
                store = Path(folder, 'store')
                day = run(store, config, args.seconds, stored=stored, driving=driving)
            print(f'{day / 1e9:9.2f}', end='', flush=True)
        print()


if __name__ == '__main__':
    main()
