"""The memory that an open store of text adds to a process, models aside."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import embeddings, notes
from benchmarks.load import private_mb
from benchmarks.recall import history
from memory_node import Config, Memory

_NO_MODELS = Config(text_model='none', image_model='none')


def _fill(folder: Path, count: int) -> None:
    texts = notes.warehouse(count + 200, seed=2)[:count]
    episodes, vectors = history(texts), embeddings.of(texts)
    with Memory.open(folder, _NO_MODELS) as memory:
        memory.remember_many(e | {'embedding': v} for e, v in zip(episodes, vectors, strict=True))


def _use(memory: Memory) -> None:
    for at, text in enumerate(notes.warehouse(200, seed=5)):
        vector = [float(ord(c)) for c in (text * 40)[at % 7 :][:384]]
        memory.recall(text, embedding=vector)
        memory.nearest(vector)


def _added(small: str, folder: str) -> float:
    """In a process of its own: use a tiny store first, so that only the large one counts."""
    with Memory.open(small, _NO_MODELS) as first:
        _use(first)
        before = private_mb(os.getpid())
        with Memory.open(folder, _NO_MODELS) as memory:
            _use(memory)
            return (private_mb(os.getpid()) - before) * 2**20 / 1e6


def main() -> None:
    """Print RssAnon's growth once a store is open and has answered 400 queries."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, nargs='+', default=[10_000, 100_000])
    parser.add_argument('--open', nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.open:
        print(_added(*options.open))
        return
    with tempfile.TemporaryDirectory() as scratch:
        _fill(small := Path(scratch, 'small'), 20)
        for count in options.episodes:
            _fill(folder := Path(scratch, str(count)), count)
            command = [sys.executable, '-m', 'benchmarks.resident', '--open', small, folder]
            added = json.loads(subprocess.check_output(command))
            print(f'{count:8,} episodes: {added:5.1f} MB, {added * 1e6 / count:5.0f} bytes each')


if __name__ == '__main__':
    main()
