"""A store of a million episodes beside one of 10,000: opening, private memory and recall.

The stores are built once, in `--folder`, and kept. Each is measured in fresh processes on one
core, by CPU time, with the files in the page cache.

With `--objects`, half of the episodes are objects, and the others the sightings that made them.
With `--rebuild`, the larger store first loses its index files, and is measured as it regains them.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.timing import pin_to_one_core
from memory_node import Config, Memory, Pose
from memory_node.index import pool
from memory_node.memory import engine_of
from memory_node.results import Answer

CONFIG = Config(text_model='none', image_model='none', disk_budget_mb=8192)
_DIMENSION, _TOPICS, _BATCH = 384, 2000, 1000
_START = 1.75e9
_RECALLS = 20
_RECALLS_BY: dict[str, dict[str, Any]] = {'words and vector': {}, 'words': {'embedding': None}}
_WAYS = {  # Whether it is read-only, and whether the code is loaded
    'The writer': (False, False),
    'A reader': (True, False),
    'A reader whose code is loaded': (True, True),
}
_CRASHED = 'The writer, after a crash'
_THINGS = (
    *('pallet', 'forklift', 'ladder', 'barrel', 'crate', 'trolley', 'cone', 'door', 'shelf'),
    *('spill', 'cable', 'person', 'helmet', 'box', 'scanner', 'charger', 'bin', 'hose', 'sign'),
    *('drum', 'cart', 'bag', 'chair', 'toolbox', 'extinguisher'),
)
_LOOKS = (
    *('red', 'blue', 'green', 'yellow', 'broken', 'empty'),
    *('wet', 'tall', 'small', 'heavy', 'open', 'dusty'),
)
_DOING = ('blocking', 'beside', 'behind', 'near', 'under', 'inside', 'facing')
_WHERE = ('aisle', 'dock', 'bay', 'corridor', 'gate', 'ramp', 'office', 'lift')
_KINDS = ('observation', 'observation', 'observation', 'event', 'note')


def _vectors(random: np.random.Generator, count: int) -> Any:
    """Return vectors that share a common part and gather in topics, as embeddings do."""
    fixed = np.random.default_rng(0)
    shape, common = fixed.normal(size=(48, _DIMENSION)), fixed.normal(size=_DIMENSION)
    topics = fixed.normal(size=(_TOPICS, 48))[random.integers(_TOPICS, size=count)]
    latent = topics + 0.6 * random.normal(size=topics.shape)
    return 4 * common + latent @ shape + 3 * random.normal(size=(count, _DIMENSION))


def _episodes(first: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(first + 1)
    for number, vector in enumerate(_vectors(random, _BATCH), first):
        thing, other, look, doing, where, kind = (
            words[random.integers(len(words))]
            for words in (_THINGS, _THINGS, _LOOKS, _DOING, _WHERE, _KINDS)
        )
        text = f'a {look} {thing} {doing} the {other} in {where} {random.integers(1, 60)}'
        episode = {
            'text': text + (f', order {number}' if number % 10 == 0 else ''),
            'kind': kind,
            'stamp': _START + 10 * number,
            'pose': Pose(*random.uniform(0, 100, 2)),
            'embedding': vector,
        }
        if number % 50 == 0:
            episode |= {'subject': f'{where} door', 'state': ('open', 'shut')[random.integers(2)]}
        elif number % 20 == 1:
            episode |= {'subject': f'fetch {thing}', 'outcome': 'succeeded', 'labels': [look]}
        yield episode


def _sightings(first: int) -> Iterator[dict[str, Any]]:
    """Each is of a new thing, and has a vector, as a keyframe has one for its regions."""
    for number, episode in enumerate(_episodes(first), first):
        thing, where = episode['text'].split()[2], Pose(5.0 * (number % 500), 5.0 * (number // 500))
        shared = {name: episode[name] for name in ('text', 'stamp', 'embedding')}
        yield shared | {'kind': 'observation', 'subject': thing, 'target': where}


def build(path: Path, size: int, *, objects: bool = False) -> None:
    """Fill a store, or go on with one that was begun. It ends closed, with whole index files."""
    with Memory.open(path, CONFIG) as memory:
        for first in range(len(memory), size // 2 if objects else size, _BATCH):
            memory.remember_many((_sightings if objects else _episodes)(first))


def crash(path: Path) -> None:
    """Leave a store open, with as many changes since the last seal as it has on average."""
    from memory_node.engine.sealing import TAIL  # Here, so that opening still loads the engine

    memory = Memory.open(path, CONFIG)
    for hit in memory.recall(order='latest', k=TAIL // 2, reinforce=False).hits:
        memory.amend(hit.episode.id, attributes={'crash': str(time.time())}, durable=False)
    memory.flush()


def rebuild(path: Path) -> str:
    """Delete a store's index files, and ask it until its answers are complete again."""
    pin_to_one_core()
    shutil.rmtree(path / 'index')
    start, most = time.process_time(), 0.0
    with Memory.open(path, CONFIG) as memory:
        answer = memory.recall(_THINGS[0], reinforce=False, deadline=1)
        first = f'{answer.verdict} after {time.process_time() - start:.1f} s'
        while engine_of(memory).reader.unread:
            most = max(most, _private_mb())
            time.sleep(0.05)
        assert memory.recall(_THINGS[0], reinforce=False).complete
    whole = f'whole after {time.process_time() - start:.0f} s'
    return f'Without index files: {first}, {whole}, in at most {most:.0f} MB of private memory'


def _private_mb() -> float:
    status = Path('/proc/self/status').read_text()
    return int(status.split('RssAnon:')[1].split()[0]) * 1024 / 1e6


def _questions(count: int) -> list[dict[str, Any]]:
    random = np.random.default_rng(2**32)
    return [
        {'text': f'{random.choice(_LOOKS)} {random.choice(_THINGS)}', 'embedding': vector}
        for vector in _vectors(random, count)
    ]


def measure(path: Path, *, read_only: bool, warm: bool, closes: bool) -> dict[str, float]:
    """Open a store and ask it. With `warm`, an empty one has loaded the code beforehand."""
    pin_to_one_core()
    first, *questions = _questions(_RECALLS + 1)
    if warm:
        with tempfile.TemporaryDirectory() as folder, Memory.open(folder, CONFIG) as memory:
            memory.recall(**first)
    start = time.process_time()
    memory = Memory.open(path, CONFIG, read_only=read_only)
    figures = {'opening, s': time.process_time() - start}
    answer = memory.recall(**first, reinforce=False)
    figures['first answer, s'] = time.process_time() - start
    assert answer.verdict == 'found' and answer.complete
    for name, left_out in _RECALLS_BY.items():
        times = []
        for question in questions:
            start = time.process_time()
            memory.recall(**question | left_out, reinforce=False)
            times.append(time.process_time() - start)
        figures[f'recall by {name}, ms'] = 1000 * median(times)
    if path.name.endswith('objects'):
        start = time.process_time()
        memory.locate(_THINGS[1], here=Pose(0, 0))
        figures['locate, ms'] = 1000 * (time.process_time() - start)
    figures['private memory, MB'] = _private_mb()
    if closes:
        memory.close()
    return figures


def agreement(path: Path) -> str:
    """Compare recalls with those that weigh every candidate."""
    lines, usual, now = [], pool.PRUNED_FROM, time.time()
    with Memory.open(path, CONFIG, read_only=True, clock=lambda: now) as memory:

        def answers(left_out: dict[str, Any], pruned_from: int) -> tuple[list[Answer], float]:
            pool.PRUNED_FROM, start = pruned_from, time.process_time()
            found = [memory.recall(**one | left_out) for one in _questions(_RECALLS)]
            return found, 1000 * (time.process_time() - start) / _RECALLS

        for name, left_out in (_RECALLS_BY | {'vector': {'text': ''}}).items():
            (whole, slow), (pruned, quick) = (answers(left_out, n) for n in (2**32, usual))
            pairs = list(zip(pruned, whole, strict=True))
            counts = sum((a.verdict, a.count) == (b.verdict, b.count) for a, b in pairs)
            hits = sum(a.hits == b.hits for a, b in pairs)
            lines.append(
                f'  by {name}: the same verdict and count in {counts}, and hits in {hits}; '
                f'a mean of {quick:.1f} ms against {slow:.1f}'
            )
    return '\n'.join([f'{_RECALLS} recalls of the larger, beside a full scan', *lines])


def _in_new_process(call: Any, *arguments: Any, **options: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as process:
        return process.submit(call, *arguments, **options).result()


def main() -> None:
    """Build what is missing, and print each figure at both sizes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--folder', type=Path, required=True)
    parser.add_argument('--sizes', type=int, nargs=2, default=(10_000, 1_000_000))
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument('--objects', action='store_true')
    parser.add_argument('--rebuild', action='store_true')
    args = parser.parse_args()
    paths = [args.folder / f'{size}{"-objects" * args.objects}' for size in args.sizes]
    for path, size in zip(paths, args.sizes, strict=True):
        _in_new_process(build, path, size, objects=args.objects)
    if args.rebuild:
        print(_in_new_process(rebuild, paths[1]), flush=True)
    print(f'{"":32}{args.sizes[0]:>10,}{args.sizes[1]:>11,}   ratio')
    for title, (read_only, warm) in (*_WAYS.items(), (_CRASHED, (False, False))):
        way = {'read_only': read_only, 'warm': warm, 'closes': title != _CRASHED}
        for path in () if way['closes'] else paths:
            _in_new_process(crash, path)
        runs = [
            [_in_new_process(measure, path, **way) for path in paths] for _ in range(args.rounds)
        ]
        print(title)
        for name in runs[0][0]:
            small, large = (median(run[at][name] for run in runs) for at in (0, 1))
            print(f'  {name:30}{small:10.2f}{large:11.2f}{large / small:8.1f}', flush=True)
    print(_in_new_process(agreement, paths[1]), flush=True)
    for path in paths:
        with Memory.open(path, CONFIG) as memory:
            files = sum(file.stat().st_size for file in path.glob('index/*')) / 2**20
            print(
                f'{len(memory):,}: {memory.stats()["used_mb"]:.0f} MiB, and {files:.0f} of indexes'
            )


if __name__ == '__main__':
    main()
