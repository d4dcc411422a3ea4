"""Kills a writer at random moments, and after each audits the store against what it promised."""

import argparse
import mmap
import os
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from benchmarks import ledger
from memory_node import Memory
from memory_node.storage import folder, layout
from memory_node.storage.recovery.check import check
from memory_node.storage.store import Store

PHASES = ('growth', 'opening', 'eviction', 'consolidation', 'another commit', 'between commits')
_OPENING = PHASES.index('opening')
_KILLS_PER_STORE = 20  # Then a new one, since only a young store grows
_LATER_AIMS = ('opening', 'eviction', 'eviction', 'consolidation', '', '', '', '')
_LONGEST_AIM = 0.5


def run(kills: int, parent: Path, seed: int = 0) -> tuple[Counter[str], int]:
    """Return the kills by what they interrupted, and the promises that were audited."""
    pick, hit, promises = random.Random(seed), Counter[str](), 0
    Memory.open(parent / 'warm', ledger.CONFIG).close()  # So that no child imports anything
    for first in range(0, kills, _KILLS_PER_STORE):
        store, book = parent / str(first), ledger.Ledger()
        for kill in range(first, min(kills, first + _KILLS_PER_STORE)):
            # The short phases would seldom be hit by chance, so some kills wait for one.
            aims = ('opening', 'growth', 'growth') if kill - first < 4 else _LATER_AIMS
            aim = pick.choice(aims)
            phase, lines = _kill_once(store, seed * kills + kill, aim, pick)
            hit[phase] += 1
            book.note(lines)
            if book.promises or folder.read_marker(store):
                book.audit(store)
                size = sum(file.stat().st_size for file in store.iterdir())
                if (problems := check(store).problems) or size > ledger.BUDGET_MB * 2**20:
                    raise ledger.BrokenPromiseError(f'{size} bytes, and damage: {problems}')
        promises += book.promises
        folder.remove(store, keep_folder=False)
    return hit, promises


def _kill_once(store: Path, seed: int, aim: str, pick: random.Random) -> tuple[str, list[bytes]]:
    with mmap.mmap(-1, len(PHASES)) as inside, tempfile.TemporaryFile() as said:
        inside[_OPENING] = inside[-1] = 1
        child = os.fork()
        if not child:
            _write_for_ever(store, seed, inside, said.fileno(), aim)
        if aim not in ('opening', 'growth'):
            _wait_until(lambda: not inside[_OPENING])
        time.sleep(pick.uniform(0, 0.02 if aim == 'opening' else 0.1))
        _wait_until(lambda: aim in ('', 'opening') or inside[PHASES.index(aim)])
        time.sleep(pick.uniform(0, 0.0005))
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if -status not in (signal.SIGKILL, signal.SIGALRM):  # Neither is handled.
            raise ledger.BrokenPromiseError(f'the writer ended by itself, with status {status}')
        said.seek(0)
        lines = [line for line in said if line.endswith(b'\n')]
        return PHASES[inside[:].index(1)], lines


def _wait_until(condition: Callable[[], object]) -> None:
    until = time.monotonic() + _LONGEST_AIM
    while not condition() and time.monotonic() < until:
        time.sleep(0.0001)


def _write_for_ever(store: Path, seed: int, inside: mmap.mmap, out: int, aim: str) -> NoReturn:
    pick = random.Random(seed)

    def watch(owner: Any, method: str, phase: str, when: Any = lambda *_: True) -> None:
        call, at = getattr(owner, method), PHASES.index(phase)

        def watched(*arguments: Any) -> Any:
            inside[at] = bool(when(*arguments))
            if phase == aim == 'growth' and pick.random() < 0.5:  # Too short for the parent to hit
                signal.setitimer(signal.ITIMER_REAL, pick.uniform(1e-5, 5e-4))
            try:
                return call(*arguments)
            finally:
                inside[at] = 0

        setattr(owner, method, watched)

    def evicts(_: Store, batch: list[Any]) -> bool:
        return any(key == layout.EVICTED for write in batch for _, key, _ in write.puts)

    try:
        signal.alarm(30)  # In case the parent is gone
        watch(folder, 'allocate', 'growth')
        watch(folder, 'write_marker', 'growth')
        watch(Store, '_transact', 'eviction', evicts)
        watch(Store, '_transact', 'another commit')
        watch(Memory, 'consolidate', 'consolidation')
        memory = Memory.open(store, ledger.CONFIG)
        inside[_OPENING] = 0
        ledger.work(memory, seed, lambda line: os.write(out, line), sleeps=aim == 'consolidation')
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def main() -> None:
    """Kill, and print where the kills fell."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--kills', type=int, default=1000)
    parser.add_argument('--seed', type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as parent:
        hit, promises = run(args.kills, Path(parent), args.seed)
    print(f'{args.kills:,} kills, {promises:,} acknowledged calls: none lost, nothing partial')
    for phase in PHASES:
        print(f'  {phase:<16}{hit[phase]:5}')


if __name__ == '__main__':
    main()
