"""100 simulated robots push to a real PostgreSQL: ingest, each question's time, and recall.

The robots make their parcels without a store, and take turns on `--jobs` connections. The history
grows longer at one pace, a million episodes to a year, and is asked the same at each size. One more
robot has a real store, and shows what pushing and pulling cost it, alone and among the others.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks import archived, scale
from memory_node import Config, Memory, Pose
from memory_node.archive import database, schema
from memory_node.archive.pulling import Puller
from memory_node.archive.pushing import Pusher
from memory_node.archive.session import Session
from memory_node.archive.storing import Item, Parcel, store
from memory_node.engine import Embedding
from memory_node.memory import engine_of
from memory_node.storage.record import to_disk

_ROBOTS, _PARCEL = 100, 250
_ROUND = _ROBOTS * _PARCEL  # In which each robot sends one parcel
_START, _PACE, _DAY = 1.7515e9, 31.5, 86_400
_SIDE = 100.0
_KINDS = {'observation': 0.63, 'note': 0.2, 'event': 0.1, 'action': 0.05, 'state': 0.02}
_OBJECTS = 20  # That each robot tracks, of ten times as many on the site
_K, _QUERIES, _REPEATS = 10, 20, 9
_NO_MODELS = Config(text_model='none', image_model='none')
_PLACES = {f'dock {n}': Pose(10.0 * n, 50) for n in range(1, 10)}


class _Batch(NamedTuple):
    """What one robot recorded in one round."""

    robot: int
    seqs: Any
    stamps: Any
    positions: Any
    kinds: Any
    vectors: Any


def _batch(number: int) -> _Batch:
    random, (turn, robot) = np.random.default_rng(number + 1), divmod(number, _ROBOTS)
    seqs = turn * _PARCEL + np.arange(_PARCEL)
    vectors = scale._vectors(random, _PARCEL).astype(np.float32)
    return _Batch(
        robot,
        seqs + 1000,  # The first are left for places and objects.
        _START + (seqs * _ROBOTS + robot) * _PACE,
        random.uniform(0, _SIDE, (_PARCEL, 2)),
        random.choice(list(_KINDS), _PARCEL, p=list(_KINDS.values())),
        vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
    )


def _origin(robot: int) -> int:
    return (robot + 1) << 52


def _id(robot: int, seq: int) -> str:
    return f'{_origin(robot):016x}-{seq}'


def _items(number: int) -> Iterator[Item]:
    batch, random = _batch(number), np.random.default_rng(2**40 + number)
    lists = scale._LOOKS, scale._THINGS, scale._DOING, scale._THINGS, scale._WHERE, range(1, 60)
    words = zip(*(random.choice(one, _PARCEL).tolist() for one in lists), strict=True)
    for at, (look, thing, doing, other, where, which) in enumerate(words):
        kind, ns = str(batch.kinds[at]), f'robot{batch.robot}'
        record = to_disk({'pose': Pose(*batch.positions[at])}) | {
            'id': _id(batch.robot, batch.seqs[at]),
            'stamp': float(batch.stamps[at]),
            'kind': kind,
            'ns': ns,
            'text': f'a {look} {thing} {doing} the {other} in {where} {which}',
        }
        if kind == 'action':
            subject, outcome = f'fetch {thing}', 'succeeded' if which % 5 else 'failed'
            record |= {'subject': subject, 'outcome': outcome, 'text': f'{subject} {outcome}'}
            record['tally'] = [ns, subject, f'dock {which}' * (which < 10), 0, outcome]
        elif kind == 'state' and which % 2:
            record |= {'subject': 'battery', 'state': ('low', 'full')[which % 3 > 0], 'text': ''}
        elif kind == 'state':
            state = ('open', 'shut')[which % 3 > 0]
            record |= {'subject': f'{where} door', 'state': state, 'text': '', 'site': True}
        yield Item(record, {'custom': Embedding('', batch.vectors[at])})
    if number < _ROBOTS:
        yield from _site(batch.robot, random)


def _site(robot: int, random: np.random.Generator) -> Iterator[Item]:
    """Yield the places that the first robot names, and the objects that each one tracks."""
    known = [{'kind': 'place', 'subject': n, 'pose': at} for n, at in _PLACES.items() if not robot]
    for n in random.choice(10 * _OBJECTS, _OBJECTS, replace=False).tolist():
        name = scale._THINGS[n % len(scale._THINGS)]
        known.append(
            {'kind': 'object', 'source': 'memory_node/objects', 'subject': name, 'labels': [name]}
            | {'state': 'present', 'target': Pose(5 * (n % 20), 9 * (n // 20)), 'extent': 0.3}
            | {'seen_count': 5}
        )
    for seq, fields in enumerate(known, 1):
        yield Item(to_disk(fields) | {'id': _id(robot, seq), 'stamp': _START, 'site': True})


@cache
def _connection(dsn: str) -> Any:
    return database.connect(dsn)


def _push(dsn: str, number: int) -> float:
    """Returns the seconds that storing one parcel took."""
    robot = number % _ROBOTS
    parcel = Parcel(f'robot{robot}', 'store', list(_items(number)), {_origin(robot): {}})
    start = time.perf_counter()
    store(_connection(dsn), parcel)
    return time.perf_counter() - start


def _questions(memory: Memory, now: float) -> dict[str, Callable[[int], Any]]:
    """Each takes a number, which varies what it asks about."""
    vectors = scale._vectors(np.random.default_rng(0), _REPEATS + 1)
    thing, look, where = (
        one.__getitem__ for one in (scale._THINGS, scale._LOOKS, 2 * scale._WHERE)
    )
    recall, day = memory.recall, {'since': now - 8 * _DAY, 'until': now - 7 * _DAY}
    return {
        'recall, two words': lambda n: recall(f'{look(n)} {thing(n)}'),
        'recall, a common word': lambda n: recall(thing(n)),
        'recall, a common word, latest': lambda n: recall(thing(n), order='latest'),
        'recall, words and a vector': lambda n: recall(
            f'{look(n)} {thing(n)}', embedding=vectors[n]
        ),
        'recall, words at a place': lambda n: recall(f'{thing(n)} at dock 2', order='latest'),
        'recall, words by one robot': lambda n: recall(thing(n), robots=f'robot{n}'),
        'recall, a place on one day': lambda n: recall(near=Pose(9 * n, 30), radius=5, **day),
        'recall, failures of a week': lambda n: recall(
            outcome='failed', since=now - (7 + n) * _DAY
        ),
        'recall, never seen': lambda n: recall('giraffe', near=Pose(9 * n, 30)),
        'nearest': lambda n: memory.nearest(vectors[n]),
        'nearest, of one kind': lambda n: memory.nearest(vectors[n], kinds='event'),
        'nearest, by one robot': lambda n: memory.nearest(vectors[n], robots=f'robot{n}'),
        'nearest, near a place': lambda n: memory.nearest(vectors[n], near='dock 2', radius=10),
        'locate': lambda n: memory.locate(thing(n)),
        "state, the site's": lambda n: memory.state(f'{where(n)} door'),
        "state, a robot's": lambda n: memory.state('battery', robots=f'robot{n}'),
        'lesson': lambda n: memory.lesson(f'fetch {thing(n)}'),
        'outcomes': lambda n: memory.outcomes(f'fetch {thing(n)}'),
        'attempts': lambda n: memory.attempts(f'fetch {thing(n)}'),
        "situation, a robot's": lambda n: memory.situation(now - _DAY, robots=f'robot{n}'),
        'story, one day': lambda n: memory.story(**day),
        'ask, a thing': lambda n: memory.ask(f'Where did you last see a {look(n)} {thing(n)}?'),
        'ask, a state': lambda n: memory.ask(f'Is the {where(n)} door open?'),
        'ask, a place': lambda n: memory.ask(f'What happened at dock {1 + n % 9} last week?'),
        'ask, a failure': lambda n: memory.ask(f'When did fetch {thing(n)} last fail?'),
        'ask, a rate': lambda n: memory.ask(f'How often does fetch {thing(n)} succeed?'),
        'ask, a count': lambda n: memory.ask(f'How many failures did robot{n} have?'),
    }


def _milliseconds(questions: list[Callable[[int], Any]]) -> list[float]:
    """Time one kind of question on each archive. They take turns, as the machine's speed drifts."""
    times: list[list[float]] = [[] for _ in questions]
    for n in range(_REPEATS + 1):
        for question, taken in zip(questions, times, strict=True):
            start = time.perf_counter()
            question(n)
            taken.append(time.perf_counter() - start)
    return [1000 * median(taken[1:]) for taken in times]


def _recalls(memory: Memory, size: int, now: float) -> dict[str, float]:
    """Return by filter the share of the true nearest that is found. NumPy gives the truth."""
    queries = scale._vectors(np.random.default_rng(2**41), _QUERIES).astype(np.float32)
    filters: dict[str, tuple[dict[str, Any], Callable[[_Batch], Any]]] = {
        'all': ({}, lambda b: np.ones(_PARCEL, bool)),
        'one kind (10%)': ({'kinds': 'event'}, lambda b: b.kinds == 'event'),
        'within 10 m (3%)': (
            {'near': Pose(50, 50), 'radius': 10},
            lambda b: np.hypot(*(b.positions - 50).T) <= 10,
        ),
        'one robot (1%)': ({'robots': 'robot7'}, lambda b: np.full(_PARCEL, b.robot == 7)),
        'the last 30 days': ({'since': now - 30 * _DAY}, lambda b: b.stamps >= now - 30 * _DAY),
    }
    ids, cosines, passing = [], [], {name: [] for name in filters}
    for batch in map(_batch, range(size // _PARCEL)):
        ids += [_id(batch.robot, seq) for seq in batch.seqs.tolist()]
        cosines.append(batch.vectors @ queries.T)
        for name, (_, test) in filters.items():
            passing[name].append(test(batch))
    shares, every = {}, np.concatenate(cosines)
    for name, (options, _) in filters.items():
        rows = np.flatnonzero(np.concatenate(passing[name]))
        best = rows[np.argpartition(-every[rows], _K, axis=0)[:_K]].T
        found = ({id for id, _ in memory.nearest(one, _K, **options)} for one in queries)
        hits = (ids[row] in got for true, got in zip(best, found, strict=True) for row in true)
        shares[name] = sum(hits) / best.size
    return shares


def _robots_cost(dsn: str, now: float) -> dict[str, float]:
    """Return the CPU time of a real store's pushes, and of its pulls once it knows the site."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory.open(folder, _NO_MODELS, clock=lambda: now) as memory,
        database.connect(dsn) as connection,
    ):
        session = Session(engine_of(memory), None)
        pusher, puller = Pusher(session, 'real'), Puller(session, simulated=False)
        pushes, pulls = [], []
        for _ in range(_REPEATS):
            memory.remember_many({'text': 'a note', 'pose': Pose(n, 0)} for n in range(_PARCEL))
            memory.flush()
            for step, times in ((pusher.push, pushes), (puller.pull, pulls)):
                start = time.process_time()
                step(connection)
                times.append(time.process_time() - start)
    return {
        "a store's CPU to push an episode, us": 1e6 * median(pushes) / _PARCEL,
        "a store's CPU for a pull, us": 1e6 * median(pulls),
    }


def _fill(dsn: str, size: int, jobs: int) -> dict[str, float]:
    """Push a history. Its vectors are indexed halfway, since an index is seldom new."""
    spawning, parcels = multiprocessing.get_context('spawn'), range(size // _PARCEL)
    with database.connect(dsn) as connection, ProcessPoolExecutor(jobs, spawning) as pool:
        schema.ensure(connection)
        list(pool.map(partial(_push, dsn), parcels[: len(parcels) // 2]))
        start = time.perf_counter()
        schema.tend(connection)
        indexed = time.perf_counter()
        waits = list(pool.map(partial(_push, dsn), parcels[len(parcels) // 2 :]))
        pushed = time.perf_counter()
        connection.execute('VACUUM ANALYZE')  # As autovacuum would, over so long a time
        connection.execute('CHECKPOINT')
        ((used,),) = connection.execute('SELECT pg_database_size(current_database())')
    return {
        'ingest of the second half, episodes/s': len(waits) * _PARCEL / (pushed - indexed),
        "a robot's wait for an episode, us": 1e6 * median(waits) / _PARCEL,
        'indexing the first half, s': indexed - start,
        'bytes for an episode': used / size,
    }


def measure(archives: dict[int, str], jobs: int) -> list[dict[str, float]]:
    """Fill an archive of each size, given its DSN, and return the figures of each by name."""
    figures = [_fill(dsn, size, jobs) for size, dsn in archives.items()]
    with ExitStack() as stack:
        questions = []
        for (size, dsn), of_size in zip(archives.items(), figures, strict=True):
            now = _START + size * _PACE
            memory = Memory.open_archive(dsn, _NO_MODELS, clock=partial(float, now))
            questions.append(_questions(stack.enter_context(memory), now))
            for name, share in _recalls(memory, size, now).items():
                of_size[f'recall@{_K}, {name}'] = share
        for name in questions[0]:
            times = _milliseconds([of_size[name] for of_size in questions])
            for of_size, taken in zip(figures, times, strict=True):
                of_size[f'{name}, ms'] = taken
    for (size, dsn), of_size in zip(archives.items(), figures, strict=True):
        of_size |= _robots_cost(dsn, _START + size * _PACE)
    return figures


def main() -> None:
    """Print the figures at each size, and for a question the last size's over the first's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--sizes', type=int, nargs='+', default=[100_000, 1_000_000])
    parser.add_argument('--jobs', type=int, default=2, help='robots that push at one time')
    args = parser.parse_args()
    if any(size < 1 or size % _ROUND for size in args.sizes):
        parser.error(f'--sizes must be multiples of {_ROUND}')
    with archived.databases() as new_database:
        archives = {size: new_database() for size in sorted(set(args.sizes))}
        figures, alone = measure(archives, args.jobs), _robots_cost(new_database(), _START)
    print('Targets: a ratio of at most 3 for ten times the size, and a recall of 0.95.')
    print(f'{"":40}', *(f'{size:10,}' for size in archives))
    for name in figures[0]:
        row = [of_size[name] for of_size in figures]
        more = f'{row[-1] / row[0]:6.1f} x' if name.endswith(', ms') else ''
        more = f' alone: {alone[name]:.0f}' if name in alone else more
        print(f'{name:40}', *(f'{figure:10.2f}' for figure in row), more)


if __name__ == '__main__':
    main()
