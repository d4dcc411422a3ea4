"""Fills a store twenty times over, and watches its folder, its speed and its memory."""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import notes, timing
from memory_node import Config, Memory, Pose

_MIB = 2**20
_PER_COMMIT = 10


@dataclass(frozen=True)
class Turnover:
    """The figures of one budget's worth of writing. In CPU seconds: mean write, median recall."""

    largest_folder: int
    episodes: int
    evicted: int
    remember: float
    recall: float
    memory: int


def run(store: Path, budget_mb: float, turnovers: int, pictures: float) -> Iterator[Turnover]:
    """Write notes with vectors, of which the share `pictures` have 5 to 90 kB attached."""
    pick, vectors = random.Random(0), np.random.default_rng(0).normal(size=(1000, 384))
    texts, now = notes.warehouse(5000, seed=1), [1.75e9]
    config = Config(text_model='none', image_model='none', disk_budget_mb=budget_mb)
    with Memory.open(store, config, clock=lambda: now[0]) as memory:
        for _ in range(turnovers):
            written, largest, writes, recalls = 0, 0, [], []
            while written < budget_mb * _MIB:
                batch = []
                for _ in range(_PER_COMMIT):
                    now[0] += 1
                    blob = pick.randbytes(pick.randint(5000, 90_000) * (pick.random() < pictures))
                    written += len(blob) + 1000
                    batch.append(
                        {
                            'text': pick.choice(texts),
                            'embedding': vectors[pick.randrange(len(vectors))],
                            'pose': Pose(pick.uniform(0, 50), pick.uniform(0, 50)),
                            'importance': pick.random(),  # So that eviction is scattered
                            'attachments': {'frame': blob} if blob else None,
                        }
                    )
                start = time.process_time()
                memory.remember_many(batch)
                middle = time.process_time()
                memory.recall('pallet', embedding=vectors[pick.randrange(len(vectors))])
                writes.append((middle - start) / _PER_COMMIT)
                recalls.append(time.process_time() - middle)
                largest = max(largest, _folder_size(store))
            evicted = memory.stats()['evicted']
            yield Turnover(
                largest, len(memory), evicted, sum(writes) / len(writes), median(recalls), _rss()
            )


def _folder_size(store: Path) -> int:
    """Return the larger of what `ls` and `du` would say."""
    files = []
    for file in (store, *store.rglob('*')):
        with suppress(FileNotFoundError):  # A seal has replaced it.
            files.append(file.stat())
    return max(sum(f.st_size for f in files), sum(f.st_blocks * 512 for f in files))


def _rss() -> int:
    lines = Path('/proc/self/status').read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith('RssAnon'))


def main() -> None:
    """Print each turnover's figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--budget-mb', type=float, default=64)
    parser.add_argument('--turnovers', type=int, default=20)
    parser.add_argument('--pictures', type=float, default=0.2, help='the share with an attachment')
    args = parser.parse_args()
    timing.pin_to_one_core()
    print('turnover  folder MiB  episodes   evicted  remember us  recall us  RssAnon MiB')
    with tempfile.TemporaryDirectory() as folder:
        rounds = run(Path(folder, 'store'), args.budget_mb, args.turnovers, args.pictures)
        for number, one in enumerate(rounds, 1):
            print(
                f'{number:8}{one.largest_folder / _MIB:12.2f}{one.episodes:10}{one.evicted:10}'
                f'{one.remember * 1e6:13.0f}{one.recall * 1e6:11.0f}{one.memory / _MIB:13.1f}',
                flush=True,
            )


if __name__ == '__main__':
    main()
