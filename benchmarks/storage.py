"""Durable inserts and blobs beside motedb-python. One core.

Both sides have each write on disk before the call returns, which takes motedb-python's `general`
preset. Its `robotics` preset acknowledges first.
"""

import argparse
import itertools
import os
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import motedb

from benchmarks import embeddings, notes, timing
from memory_node import Config, Memory

_CONFIG = Config(text_model='none', image_model='none')
_BLOB_SIZES = (60_000, 1_000_000)  # A keyframe; a depth image
_BLOB_BYTES = 24_000_000  # Of each size, in each round
_ROUNDS = 5


def inserts(folder: Path, texts: list[str], vectors: Any) -> None:
    """Time notes with their vectors: one to a commit, and a hundred."""
    peer, serial = _peer(folder, 'note TEXT, emb VECTOR(384)'), itertools.count()
    insert = 'INSERT INTO ep VALUES (?, ?, ?)'
    rows = [(text, vector, vector.tolist()) for text, vector in zip(texts, vectors, strict=True)]
    with Memory.open(folder / 'memory', _CONFIG) as memory:
        _compare(
            'durable insert',
            lambda row: memory.remember(row[0], embedding=row[1]),
            lambda row: peer.execute(insert, [next(serial), row[0], row[2]]),
            rows[:300],
        )
        _compare(
            'durable insert of 100',
            lambda some: memory.remember_many({'text': r[0], 'embedding': r[1]} for r in some),
            lambda some: peer.executemany(insert, [[next(serial), r[0], r[2]] for r in some]),
            [rows[at : at + 100] for at in range(0, 1000, 100)],
        )
    peer.close()


def blobs(folder: Path, size: int) -> None:
    """Time incompressible blobs: written, read at once, and read after opening again."""
    peer, ids, serial = _peer(folder, 'data BLOB'), [], itertools.count()
    memory = Memory.open(folder / 'memory', _CONFIG)
    data = [os.urandom(size) for _ in range(_BLOB_BYTES // size // 4)]
    _compare(
        f'write {size // 1000} kB',
        lambda blob: ids.append(memory.remember(attachments={'a': blob})),
        lambda blob: peer.execute('INSERT INTO ep VALUES (?, ?)', [next(serial), blob]),
        data,
    )
    reads: tuple[Callable[[int], bytes], ...] = (
        lambda at: memory.attachment(ids[at], 'a'),
        lambda at: peer.query('SELECT data FROM ep WHERE id = ?', [at])[1][0][0],
    )
    order = random.Random(0).sample(range(len(ids)), len(ids))
    _compare(f'read {size // 1000} kB just written', *reads, order[: len(data)])
    memory.close()
    peer.checkpoint()
    peer.close()
    memory = Memory.open(folder / 'memory', _CONFIG)
    peer = motedb.Database(str(folder / 'peer.mote'), preset='general')
    _compare(f'read {size // 1000} kB after reopening', *reads, order, rounds=1)
    assert reads[0](1) == reads[1](1) == data[0]
    memory.close()
    peer.close()


def _peer(folder: Path, columns: str) -> Any:
    database = motedb.Database(str(folder / 'peer.mote'), preset='general')
    database.execute(f'CREATE TABLE ep (id INT PRIMARY KEY, {columns})')
    return database


def _compare(
    work: str,
    ours: Callable[[Any], object],
    peer: Callable[[Any], object],
    inputs: list[Any],
    rounds: int = _ROUNDS,
) -> None:
    seconds = timing.medians({'ours': ours, 'peer': peer}, inputs, rounds)
    ratio = seconds['peer'] / seconds['ours']
    print(f'{work:<32}{seconds["ours"] * 1e6:9.0f}{seconds["peer"] * 1e6:15.0f}{ratio:8.2f} x')


def main() -> None:
    """Measure each kind of work in a folder of its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--no-blobs', action='store_true', help='time only the inserts')
    sizes = () if parser.parse_args().no_blobs else _BLOB_SIZES
    texts = notes.warehouse(2000, seed=4)
    vectors = embeddings.of(texts)
    timing.pin_to_one_core()
    print(f'{"median us":<32}{"ours":>9}{"motedb-python":>15}')
    works: list[Callable[[Path], None]] = [
        lambda folder: inserts(folder, texts, vectors),
        *(lambda folder, size=size: blobs(folder, size) for size in sizes),  # type: ignore[misc]
    ]
    for work in works:
        with tempfile.TemporaryDirectory() as folder:
            work(Path(folder))


if __name__ == '__main__':
    main()
