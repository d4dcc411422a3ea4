"""A real writer's system calls are recorded, and played onto a disk that loses its power."""

import copy
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import ledger
from memory_node import Memory, StoreError
from memory_node.storage.recovery.check import check

ROUNDS = int(os.environ.get('MEMORY_NODE_ROUNDS', '1'))
SECTOR = 512
WRITER = """
import os, sys
from benchmarks import ledger
from memory_node import Memory

journal = os.open(os.environ['JOURNAL'], os.O_WRONLY | os.O_APPEND)
say = lambda line: os.write(journal, b'said - 0 %d\\n' % len(line) + line)
with Memory.open(sys.argv[1], ledger.CONFIG) as memory:
    ledger.work(memory, 1, say, 90)
    ledger.work(memory, 2, say, 30, sleeps=True)
"""


class Disk:
    """What has been synced is safe. Of the rest, any sectors may have landed, in any order."""

    def __init__(self, files):
        self.safe = {name: bytearray(data) for name, data in files.items()}
        self.unsynced = []

    def play(self, what, name, offset, data):
        if what == 'sync':
            for change in self.unsynced:
                if change[0] == name:
                    land(self.safe, *change)
            self.unsynced = [change for change in self.unsynced if change[0] != name]
        elif what == 'sync-last':
            land(self.safe, *self.unsynced.pop())
        else:
            cuts = range(0, len(data) or 1, SECTOR)
            self.unsynced += [(name, offset + at, data[at : at + SECTOR]) for at in cuts]

    def cut_power(self, pick, store):
        files, share = copy.deepcopy(self.safe), pick.choice((0, 0.1, 0.5, 0.9, 1))
        for change in pick.sample(self.unsynced, round(share * len(self.unsynced))):
            land(files, *change)
        for name, data in files.items():
            (store / name).write_bytes(data)


def land(files, name, offset, data):
    files[name] += bytes(max(0, offset + len(data) - len(files[name])))
    files[name][offset : offset + len(data)] = data


@pytest.fixture(scope='module')
def recording(tmp_path_factory):
    """The files of a new store, the calls of a writer that fills it, and the files after that."""
    if not shutil.which('cc'):
        pytest.skip('recording system calls needs a C compiler')
    folder = tmp_path_factory.mktemp('power')
    store, journal, shim = folder / 'robot.mem', folder / 'journal', folder / 'journal.so'
    source = Path(__file__).with_name('journal.c')
    subprocess.run(['cc', '-shared', '-fPIC', '-o', shim, source, '-ldl'], check=True)
    Memory.open(store, ledger.CONFIG).close()
    before = {file.name: file.read_bytes() for file in store.iterdir()}
    journal.touch()
    environment = os.environ | {'LD_PRELOAD': str(shim), 'JOURNAL': str(journal)}
    command = [sys.executable, '-c', WRITER, store]
    subprocess.run(command, env=environment, cwd=source.parents[2], check=True)
    calls = []
    with journal.open('rb') as file:
        while line := file.readline():
            what, name, offset, size = line.decode().split()
            calls.append((what, name, int(offset), file.read(int(size))))
    return before, calls, store


def cut_here_and_there(recording, store, cuts, ignored=()):
    before, calls, _ = recording
    pick, disk, said = random.Random(0), Disk(before), []
    store.mkdir()
    moments = set(pick.sample(range(len(calls)), min(cuts, len(calls))))
    moments |= {at + n for at, call in enumerate(calls) if call[0] == 'grow' for n in (1, 3)}
    for at, call in enumerate(calls):
        if at in moments:
            disk.cut_power(pick, store)
            assert not check(store).problems
            Memory.open(store, ledger.CONFIG).close()
            book = ledger.Ledger()
            book.note(said)
            book.audit(store)
        if call[0] == 'said':
            said.append(call[3])
        elif call[0] not in ignored:
            disk.play(*call)
    return disk


def test_a_power_cut_loses_nothing_acknowledged(recording, store):
    disk = cut_here_and_there(recording, store, 30 * ROUNDS)
    real = recording[2]
    assert disk.safe['data.mdb'] == (real / 'data.mdb').read_bytes(), 'a write was not recorded'
    with Memory.open(real, ledger.CONFIG, read_only=True) as memory:
        assert memory.stats()['evicted'] and memory.stats()['kinds']['summary']


def test_the_same_cuts_do_harm_on_a_disk_that_ignores_syncs(recording, store):
    with pytest.raises((AssertionError, StoreError, ledger.BrokenPromiseError)):
        cut_here_and_there(recording, store, 30, ignored=['sync'])
