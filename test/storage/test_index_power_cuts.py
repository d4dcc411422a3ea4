"""The power fails at each sync of migrating, sealing, merging and erasing.

LMDB's own writes are the subject of test_power_cuts.py. Here they are whole at every cut.
"""

import os
import random
import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sealed_stores import answers, fill, rebuilt, seal

from memory_node import NotFoundError
from memory_node.engine import loading, rebuilding, sealing
from memory_node.engine.sealed import Sealed
from memory_node.memory import engine_of
from memory_node.storage.store import Store

ROUNDS = int(os.environ.get('MEMORY_NODE_ROUNDS', '1'))
GOLDEN = Path(__file__).with_name('golden') / 'format-1.tar.gz'  # Release 0.1 wrote it.
SPACE = 'newer'


class IndexFolder:
    """What has been synced is safe. Of the rest, any names and any bytes may have landed."""

    def __init__(self, store, *, heeds_syncs):
        self._store, self._path, self._heeds_syncs = store, store / 'index', heeds_syncs
        self._files, self._safe_names, self._safe_data = {}, {}, {}
        self._pick = random.Random(0)

    def synced(self, descriptor):
        inode, names = os.fstat(descriptor).st_ino, self._names()
        if inode in self._files and self._heeds_syncs:
            self._safe_data[inode] = self._data(inode)
        elif inode == (self._path if self._path.exists() else self._store).stat().st_ino:
            self._safe_names = names

    def cut_power(self):
        """Return the store's files as they may be found afterwards."""
        names = self._names()
        files = {f.name: f.read_bytes() for f in self._store.iterdir() if f.is_file()}
        for name in sorted(names.keys() | self._safe_names.keys()):
            if inode := self._pick.choice((names, self._safe_names)).get(name):
                data = self._data(inode)
                torn = data[: self._pick.randint(0, len(data))].ljust(len(data), b'\0')
                files[f'index/{name}'] = self._safe_data.get(inode, torn)
        return files

    def close(self):
        for file in self._files.values():
            file.close()

    def _names(self):
        names = {path.name: path.stat().st_ino for path in self._path.glob('*')}
        for name, inode in names.items():
            if inode not in self._files:  # Held open, so that its number is not used again
                self._files[inode] = (self._path / name).open('rb', 0)
        return names

    def _data(self, inode):
        return os.pread(self._files[inode].fileno(), 2**24, 0)


@pytest.fixture
def cuts(small_segments, store, opened, monkeypatch):
    """Yields stores that lost their power, each with the ids that it must have, or may."""

    def record(count, *, heeds_syncs=True):
        store.mkdir()
        with tarfile.open(GOLDEN) as tar:
            for member in tar:
                (store / member.name).write_bytes(tar.extractfile(member).read())
        folder, kept, private, found = IndexFolder(store, heeds_syncs=heeds_syncs), [], [], []
        with closing(folder), monkeypatch.context() as patch:
            patch.setattr(loading, 'READ_AT_OPEN', 0)
            patch.setattr(rebuilding.Rebuilder, 'start', lambda self: None)
            patch.setattr(sealing.Sealer, '_run', lambda self: None)  # So that one thread writes

            def fsync(descriptor, real=os.fsync):
                found.append((folder.cut_power(), [*kept], [*private]))
                real(descriptor)
                folder.synced(descriptor)

            memory = opened(disk_budget_mb=2, commit_period=3600)
            patch.setattr(os, 'fsync', fsync)
            for first in range(0, 20, 5):
                engine_of(memory).reader.rebuilder._step(2)
                kept += fill(memory, range(first, first + 5), SPACE)
                private.append(memory.remember('zqx', subject='zqx', labels=['private']))
                seal(memory)
            memory.erase(labels='private', yes=True)
            memory.close()
        for files, *ids in [*found[:: max(1, len(found) // count)], found[-1]]:
            shutil.rmtree(store)
            (store / 'index').mkdir(parents=True)
            for name, data in files.items():
                (store / name).write_bytes(data)
            yield ids

    return record


def has_lost_a_file(store):
    """Tell whether the manifest is unreadable, or names a file that is not whole."""
    if not (store / 'index' / 'manifest').exists():
        return False
    with closing(Store(store, None, read_only=True)) as opened:
        sealed = Sealed.read(opened)
    return not sealed or bool(sealed.lost) or not all(one.is_sound() for one in sealed.files())


def holds(memory, id):
    try:
        return bool(memory.get(id))
    except NotFoundError:
        return False


def audit(store, opened, kept, private):
    with opened(read_only=True) as memory:
        assert answers(memory, SPACE) == rebuilt(store, SPACE)
    with opened() as memory:
        memory.flush()  # The release's sighting becomes an object.
        assert all(holds(memory, id) for id in kept) and memory.lesson('dock').fix
        assert answers(memory, SPACE) == rebuilt(store, SPACE)
        left = {holds(memory, id) for id in private}
    traces = [file for file in store.rglob('*') if file.is_file() and b'zqx' in file.read_bytes()]
    assert left <= {True} or (left == {False} and not traces)
    return left


def test_a_power_cut_leaves_whole_files_and_loses_nothing(cuts, store, opened):
    outcomes = set()
    for kept, private in cuts(12 * ROUNDS):
        # Compaction deletes the files in no order. What is left of them is rebuilt.
        is_erasing = b'erasing' in (store / 'data.mdb').read_bytes()
        assert is_erasing or not has_lost_a_file(store)
        outcomes |= audit(store, opened, kept, private)
    assert outcomes == {True, False}


def test_a_disk_that_ignores_syncs_tears_files_but_no_answer(cuts, store, opened):
    torn = 0
    for kept, private in cuts(4 * ROUNDS, heeds_syncs=False):
        torn += has_lost_a_file(store)
        audit(store, opened, kept, private)
    assert torn
