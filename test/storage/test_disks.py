"""Full and read-only disks: a small tmpfs, which only one child process can see."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memory_node import Config, Memory, StoreError, StoreFullError
from memory_node.ros.node import open_memory
from memory_node.storage.recovery.backup import back_up
from memory_node.storage.recovery.check import check

CONFIG = Config(text_model='none', image_model='none')
OWN_MOUNTS = ['unshare', '--user', '--map-root-user', '--mount']
SERVE = """
import sys
from memory_node import Config
from memory_node.ros.node import open_memory

with open_memory(sys.argv[1], Config(text_model='none', image_model='none'), None) as memory:
    print(len(memory), *memory.stats()['warnings'])
"""


def fill(disk):
    with (disk / 'filler').open('wb', buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))


def make_read_only(disk):
    subprocess.run(['mount', '-o', 'remount,ro,bind', disk], check=True)


def fills_while_writing(disk, store):
    with Memory.open(store, CONFIG) as memory:
        with pytest.raises(StoreFullError, match='No space left'):
            for _ in range(100):
                memory.remember('frame', attachments={'a': bytes(100_000)})
        held = memory.recall('frame').count
        assert held > 30 and memory.stats()['degraded'] and memory.recall('pallet').count
    assert check(store).episodes == held + 1 and not check(store).problems


def is_full_at_the_start_and_then_freed(disk, store):
    fill(disk)
    with open_memory(str(store), CONFIG, None) as memory:
        assert 'is full' in memory.stats()['warnings'][0] and memory.recall('pallet').count
        with pytest.raises(StoreFullError):
            memory.remember(attachments={'a': bytes(1_500_000)})
        (disk / 'filler').unlink()
        memory.remember(attachments={'a': bytes(1_500_000)})
        assert not memory.stats()['degraded']


def has_no_room_for_the_lock_files(disk, store):
    for name in ('lock.mdb', 'writer.lock'):
        (store / name).unlink()
    fill(disk)
    with open_memory(str(store), CONFIG, None) as memory:
        assert 'No space left' in memory.stats()['warnings'][0] and memory.recall('pallet').count
    with Memory.open(store, CONFIG, read_only=True) as memory:
        assert memory.recall('pallet').count


def has_no_room_for_a_new_store(disk, store):
    fill(disk)
    with open_memory(str(disk / 'new.mem'), CONFIG, None) as memory:
        assert memory.stats()['degraded'] and not len(memory)
    (disk / 'filler').unlink()
    with open_memory(str(disk / 'new.mem'), CONFIG, None) as memory:
        assert memory.get(memory.remember('first')).text == 'first'


def has_no_room_for_a_backup(disk, store):
    with Memory.open(store, CONFIG) as memory:
        memory.remember(attachments={'a': bytes(2_200_000)})
    with pytest.raises(StoreError, match='cannot write'):
        back_up(store, disk / 'copy')
    assert not (disk / 'copy').exists()


def has_no_room_for_an_erasure(disk, store):
    with Memory.open(store, CONFIG) as memory:
        memory.remember('zqx')
        fill(disk)
        with pytest.raises(StoreError, match='not finished'):
            memory.erase('zqx', yes=True)
        assert memory.get(memory.remember('more')).text == 'more'
    (disk / 'filler').unlink()
    with Memory.open(store, CONFIG) as memory:
        assert len(memory) == 2 and b'zqx' not in (store / 'data.mdb').read_bytes()


def is_read_only(disk, store):
    make_read_only(disk)
    with pytest.raises(StoreError, match='Read-only file system'):
        Memory.open(store, CONFIG)
    with open_memory(str(store), CONFIG, None) as memory:
        assert memory.stats()['degraded'] and memory.recall('pallet').count
        with pytest.raises(StoreError, match='Read-only file system'):
            memory.remember('more')
    assert not check(store).problems
    assert back_up(store, disk.with_name('rescued')) == 1


CASES = [
    *(fills_while_writing, is_full_at_the_start_and_then_freed, has_no_room_for_the_lock_files),
    *(has_no_room_for_a_new_store, has_no_room_for_a_backup, is_read_only),
    has_no_room_for_an_erasure,
]


def test_a_full_or_read_only_disk_is_named_and_recall_goes_on(tmp_path):
    probe = [*OWN_MOUNTS, 'mount', '-t', 'tmpfs', 'tmpfs', tmp_path]
    if not can_run(probe):
        pytest.skip('this user may not mount a file system of its own')
    command = [*OWN_MOUNTS, sys.executable, __file__, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [case.__name__ for case in CASES]


def test_a_store_without_write_permission_is_served(original, store):
    powerless = [] if os.geteuid() else ['unshare', '--user']  # Root may write anything.
    if powerless and not can_run([*powerless, 'true']):
        pytest.skip('root cannot give up its powers here')
    original.copy_to(store)
    for path in (*store.iterdir(), store):
        path.chmod(0o500)
    done = subprocess.run([*powerless, sys.executable, '-c', SERVE, store], capture_output=True)
    store.chmod(0o700)
    assert done.stdout.startswith(b'%d degraded' % len(original.episodes)), done.stderr
    assert b'Permission denied' in done.stdout


def can_run(command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


if __name__ == '__main__':
    for case in CASES:
        disk = Path(sys.argv[1], case.__name__)
        disk.mkdir()
        subprocess.run(['mount', '-t', 'tmpfs', '-o', 'size=4m', 'tmpfs', disk], check=True)
        with Memory.open(disk / 'robot.mem', CONFIG) as memory:
            memory.remember('pallet')
        case(disk, disk / 'robot.mem')
        print(case.__name__)
