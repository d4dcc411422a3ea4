"""A store's files are removed or replaced while it is open."""

import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from memory_node import StoreError
from memory_node.memory import engine_of
from memory_node.storage.recovery.check import check

KEPT = ('.mdb', '.json', '.new')
READER = """
import sys
from memory_node import Config, Memory

with Memory.open(sys.argv[1], Config(text_model='none', image_model='none'), read_only=True) as m:
    print(len(m), flush=True)
    for _ in sys.stdin:
        print(len(m), flush=True)
"""


def rename(store):
    store.rename(store.with_name('away'))


def replace(store):
    rename(store)
    shutil.copytree(store.with_name('away'), store)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.glob('*') if file.suffix in KEPT}


@pytest.mark.parametrize(
    'displace', [shutil.rmtree, rename, replace, lambda store: (store / 'data.mdb').unlink()]
)
def test_no_write_is_acknowledged_once_the_folder_has_gone(memory, store, displace):
    id = memory.remember('before', key='k')
    memory.remember('queued', durable=False, attachments={'a': bytes(3_000_000)})
    displace(store)
    found = files(store)
    for write in (
        lambda: memory.remember('after'),
        lambda: memory.remember('after', durable=False),
        lambda: memory.remember('before', key='k'),
        lambda: memory.amend(id, labels=['a']),
        lambda: memory.feedback(id, helped=True),
        memory.flush,
        memory.close,
    ):
        assert memory.stats()['degraded'] and memory.recall('before').count == 1
        with pytest.raises(StoreError, match='removed, moved or replaced'):
            write()
    assert files(store) == found


def test_writing_goes_on_when_the_folder_is_back(memory, store):
    rename(store)
    with pytest.raises(StoreError):
        memory.remember('refused')
    store.with_name('away').rename(store)
    memory.remember('stored')
    assert len(memory) == 1 and not memory.stats()['degraded']


def test_a_new_store_in_its_place_waits_for_the_old_one_to_close(open_memory, store):
    old = open_memory()
    old.remember('old')
    shutil.rmtree(store)
    with pytest.raises(StoreError, match='close it before'):
        open_memory()
    with suppress(StoreError):
        old.close()
    assert not len(open_memory())


def test_compacting_beside_a_reader_in_another_process_loses_nothing(memory, store):
    memory.remember('first')
    pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE, 'text': True, 'bufsize': 1}
    with subprocess.Popen([sys.executable, '-c', READER, store], **pipes) as reader:
        assert reader.stdout.readline() == '1\n'
        for commits in (0, 1, 1, 2, 0, 1):
            engine_of(memory)._store.compact()
            for _ in range(commits):
                memory.remember('more')
            reader.stdin.write('\n')
            assert int(reader.stdout.readline()) == len(memory)
        memory.close()
    assert check(store).episodes == 6 and not check(store).problems
