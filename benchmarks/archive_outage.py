"""What an archive that works, or that hangs, costs a running node's recall and recording."""

import argparse
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from benchmarks import archived
from memory_node import Config, Memory
from memory_node.archive import database, schema
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess, keep_traffic_local

NO_MODELS = {'text_model': 'none', 'image_model': 'none'}
THINGS = ('pallet', 'ladder', 'cart', 'crate', 'cone', 'barrel', 'forklift')
CASES = ('none', 'working', 'never answers', 'hangs in mid-push')
PERIOD = 0.02


@contextmanager
def archive_in(case: str, dsn: str) -> Iterator[str]:
    """Yield the node's setting `archive`."""
    if case == 'never answers':  # The kernel accepts connections for it.
        with socket.create_server(('127.0.0.1', 0)) as silent:
            yield f'postgresql://robot@127.0.0.1:{silent.getsockname()[1]}/fleet'
    elif case == 'hangs in mid-push':
        with database.connect(dsn) as connection:
            schema.ensure(connection)
            with connection.transaction():
                connection.execute('LOCK memory.episodes')
                yield dsn
    else:
        yield dsn if case == 'working' else ''


def note(number: int) -> str:
    """Return an episode's text."""
    return f'a {THINGS[number % len(THINGS)]} in aisle {number % 40}'


def measure(archive: str, episodes: int, seconds: float) -> tuple[list[float], list[float], int]:
    """Return the seconds of each recall and of each remember, and how many episodes are missing."""
    recalls, writes = list[float](), list[float]()
    with tempfile.TemporaryDirectory() as folder:
        store = f'{folder}/robot.mem'
        with Memory.open(store, Config(**NO_MODELS)) as memory:
            memory.remember_many({'text': note(n)} for n in range(episodes))
        with NodeProcess(NO_MODELS | {'store': store, 'archive': archive}) as node:
            node.wait_until_active()
            with MemoryClient(timeout=30) as client:
                until = time.monotonic() + seconds
                while (started := time.monotonic()) < until:
                    client.recall(THINGS[len(recalls) % len(THINGS)], reinforce=False)
                    recalls.append((between := time.monotonic()) - started)
                    client.remember(note(len(writes)), durable=False)
                    writes.append(time.monotonic() - between)
                    time.sleep(PERIOD)
                held = client.recall(kinds='note', k=1, reinforce=False).count
    return recalls, writes, episodes + len(writes) - held


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, default=10_000, help='in the store, all unsent')
    parser.add_argument('--seconds', type=float, default=20.0, help='for each case')
    parser.add_argument('--domain', type=int, default=68, help='a ROS domain that is not in use')
    args = parser.parse_args()
    keep_traffic_local(args.domain)
    print('| Archive | recall, ms: median; 99% | remember, ms: median; 99% | Calls | Missing |')
    with archived.databases() as new_database:
        for case in CASES:
            with archive_in(case, new_database()) as archive:
                *times, missing = measure(archive, args.episodes, args.seconds)
            each = ('{:.1f}; {:.1f}'.format(*1000 * np.percentile(one, (50, 99))) for one in times)
            print(f'| {case} | {" | ".join(each)} | {len(times[0])} | {missing} |', flush=True)


if __name__ == '__main__':
    main()
