"""Kills a writer at each step of migrating, sealing and merging, and audits the store each time."""

import itertools
import os
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks import ledger
from memory_node import Memory
from memory_node.engine import loading, rebuilding, sealing
from memory_node.index import segments, vectors
from memory_node.memory import engine_of
from memory_node.storage.recovery.check import check
from memory_node.storage.store import Store

STEPS = ((os, 'fsync'), (Path, 'replace'), (Path, 'unlink'), (Store, 'mark'))


def write_until(step, store, said):
    steps = itertools.count()

    def fatal(call):
        def counted(*arguments, **options):
            if engine._store.sealing.locked() and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **options)

        return counted

    sealing.MIN_EPISODES, segments.FULL, vectors.SHORTLIST_FROM = 1, 32, 20
    sealing.Sealer._run = lambda self: None  # So that the steps come in one order
    loading.READ_AT_OPEN, rebuilding.Rebuilder.start = 0, lambda self: None
    memory = Memory.open(store, ledger.CONFIG)
    engine = engine_of(memory)
    for owner, name in STEPS:
        setattr(owner, name, fatal(getattr(owner, name)))
    for run in range(1, 5):
        engine.reader.rebuilder._step(10)
        memory.remember('lap of its own', durable=False)
        engine._sealer._seal_if_due(0)
        ledger.work(memory, run, lambda line: os.write(said, line), 6)
    engine._store.compact()
    memory.close()


def main(folder, stride):
    old, store, before = folder / 'old', folder / 'robot.mem', []
    with Memory.open(old, ledger.CONFIG) as memory:
        ledger.work(memory, 0, before.append, 15)
    assert not (old / 'index').exists()
    for step in itertools.count(0, stride):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(old, store)
        with tempfile.TemporaryFile() as said:
            if not (child := os.fork()):
                try:
                    write_until(step, store, said.fileno())
                    os._exit(0)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL)
            said.seek(0)
            book = ledger.Ledger()
            book.note([*before, *said])
        book.audit(store)
        Memory.open(store, ledger.CONFIG).close()
        book.audit(store)
        assert not check(store).problems
        if not status:
            assert (store / 'index' / 'manifest').exists()
            break
    print(step // stride)


if __name__ == '__main__':
    main(Path(sys.argv[1]), int(sys.argv[2]))
