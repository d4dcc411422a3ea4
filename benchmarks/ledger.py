"""A writer that says what it has been promised, and the audit of a store against that.

Frames are weak and old, so they alone are evicted. Laps are routine, which sleep merges.
Keepsakes are pinned, then amended, then forgotten.
"""

import hashlib
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from memory_node import Config, Episode, Memory

BUDGET_MB = 3
CONFIG = Config(
    text_model='none',
    image_model='none',
    disk_budget_mb=BUDGET_MB,
    commit_period=0.02,
    stability_days=1e5,
)
_LAP = 12
_THREE_DAYS = 3 * 86_400


class BrokenPromiseError(Exception):
    """Something acknowledged is lost, or something is there in part."""


def work(
    memory: Memory,
    run: int,
    say: Callable[[bytes], object],
    steps: int = 10**9,
    *,
    sleeps: bool = False,
) -> None:
    """Change the memory at random. `say` is given one line for each thing that `Ledger` needs.

    A memory that `sleeps` sheds attachments, and so seldom has to evict.
    """
    pick = random.Random(run)
    keepsakes: list[str] = []

    def tell(*words: Any) -> None:
        say(json.dumps(words).encode() + b'\n')

    for step in range(steps):
        name, choice = f'{run} {step}', pick.random()
        if choice < 0.55:
            weak = {'importance': 0.01, 'stamp': time.time() - 2 * _THREE_DAYS}
            frames = [_episode(f'frame {name} {n}', **weak) for n in range(1 + step % 3)]
            durable = pick.random() < 0.7
            ids = memory.remember_many(frames, durable=durable)
            if durable:
                tell('frames', ids)
        elif choice < 0.7:
            lap = {'text': f'lap {name}', 'stamp': time.time() - _THREE_DAYS, 'importance': 0.6}
            memory.remember_many([lap] * _LAP)
            tell('lap', lap['text'])
            if sleeps:
                memory.consolidate()
        elif choice < 0.8 or not keepsakes:
            keepsakes.append(memory.remember(**_episode(f'kept {name}', pinned=True)))
            tell('kept', keepsakes[-1])
        elif choice < 0.9:
            id = pick.choice(keepsakes)
            memory.amend(id, labels=[name], attachments={name: _content(name)[0][:5000]})
            tell('amended', id, name)
        else:
            id = keepsakes.pop(0)
            tell('forgetting', id)
            memory.forget(id)
            tell('forgotten', id)


class Ledger:
    """What one store has acknowledged."""

    def __init__(self) -> None:
        self.promises = 0
        self._frames: set[str] = set()
        self._laps: set[str] = set()
        self._kept: dict[str, set[str]] = {}
        self._forgotten: set[str] = set()
        self._evicted = 0

    def note(self, lines: Iterable[bytes]) -> None:
        """Take in what `work` said."""
        for what, about, *name in map(json.loads, lines):
            self.promises += what != 'forgetting'
            if what == 'frames':
                self._frames.update(about)
            elif what == 'lap':
                self._laps.add(about)
            elif what == 'kept':
                self._kept[about] = set()
            elif what == 'amended':
                self._kept[about].update(name)
            elif what == 'forgetting':
                del self._kept[about]
            else:
                self._forgotten.add(about)

    def audit(self, store: Path) -> None:
        """Raise `BrokenPromiseError` unless the store has all that it should, and all whole."""
        with Memory.open(store, CONFIG, read_only=True) as memory:
            hits = memory.recall(order='latest', k=10_000).hits
            held = {hit.episode.id: hit.episode for hit in hits}
            stats = memory.stats()
            _demand(len(held) == len(memory) and not stats['damaged'], 'values are damaged')
            laps: Counter[str] = Counter()
            for episode in held.values():
                if episode.text.startswith('lap'):
                    laps[episode.text] += int(episode.attributes.get('merged', 1))
                else:
                    _check_whole(memory, episode)
        short = {lap: laps[lap] for lap in self._laps if laps[lap] < _LAP}
        long = {lap: count for lap, count in laps.items() if count > _LAP}
        _demand(not short and not long, f'laps lack episodes: {short}; or have too many: {long}')
        for id, labels in self._kept.items():
            _demand(id in held and labels <= set(held[id].labels), f'{id} or an amendment is lost')
        _demand(not self._forgotten & held.keys(), 'a forgotten episode is back')
        gone = len(self._frames - held.keys())
        _demand(gone <= stats['evicted'] - self._evicted, 'frames are gone, and were not evicted')
        self._evicted = stats['evicted']
        self._frames = {id for id, episode in held.items() if episode.text.startswith('frame')}


def _content(name: str) -> tuple[bytes, Any]:
    seed = hashlib.sha256(name.encode()).digest()
    return seed * (1 + seed[0] * 10), np.frombuffer(seed, np.int8) + 0.5


def _episode(name: str, **fields: Any) -> dict[str, Any]:
    blob, vector = _content(name)
    blob = blob[:5000] if fields.get('pinned') else blob
    return {'text': name, 'attachments': {'a': blob}, 'embedding': vector, **fields}


def _check_whole(memory: Memory, episode: Episode) -> None:
    blob, vector = _content(episode.text)
    wanted = {'a': blob[:5000] if episode.pinned else blob}
    wanted |= {label: _content(label)[0][:5000] for label in episode.labels}
    found = {name: memory.attachment(episode.id, name) for name in episode.attachments}
    shed = not found and not episode.pinned
    _demand(shed or found == wanted, f'the attachments of {episode.id} are not as stored')
    _demand(memory.nearest(vector, 1)[0][0] == episode.id, f'{episode.id} lacks its vector')


def _demand(holds: bool, otherwise: str) -> None:
    if not holds:
        raise BrokenPromiseError(otherwise)
