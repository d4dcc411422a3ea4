"""A history as a store, kept between runs because embedding it takes a minute."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

from benchmarks.histories.history import NOW, History
from memory_node import Config, Memory

_CACHE = Path(__file__).resolve().parents[2] / 'build' / 'histories'


def open_copy(history: History, scratch: Path, *, rebuild: bool = False) -> Memory:
    """Open a copy of the history's store, and give each fact its id."""
    told = [(one.fields, one.delay, one.cause and one.cause.stamp) for one in history.facts]
    folder = _CACHE / hashlib.sha256(repr(told).encode()).hexdigest()[:16]
    if rebuild or not (folder / 'ids.json').exists():
        _build(history, folder)
    for fact, id in zip(history.facts, json.loads((folder / 'ids.json').read_text()), strict=True):
        fact.id = id
    return _open(shutil.copytree(folder / 'store', scratch / 'store'))


def _open(folder: Path) -> Memory:
    return Memory.open(folder, Config(image_model='none'), clock=lambda: NOW)


def _build(history: History, folder: Path) -> None:
    print(f'Storing {len(history.facts):,} episodes, once.', file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    arriving = sorted(history.facts, key=lambda fact: fact.stamp + fact.delay)
    with _open(folder / 'store') as memory:
        ids = dict(zip(arriving, memory.remember_many(one.fields for one in arriving), strict=True))
        for fact in arriving:
            if fact.cause:
                memory.amend(ids[fact], links=[('caused_by', ids[fact.cause])])
        memory.flush()
    (folder / 'ids.json').write_text(json.dumps([ids[fact] for fact in history.facts]))
