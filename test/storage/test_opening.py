import json
import os
import subprocess
import sys

import lmdb
import pytest

from memory_node import NotFoundError, StoreError
from memory_node.storage import values


def test_a_newer_format_is_refused_by_name(open_memory, store):
    open_memory().close()
    marker = json.loads((store / 'store.json').read_text())
    (store / 'store.json').write_text(json.dumps(marker | {'format': 2}))
    with pytest.raises(StoreError, match='format 2, newer'):
        open_memory()


def test_a_folder_of_other_things_is_refused_and_left_alone(open_memory, store):
    store.mkdir()
    (store / 'thesis.tex').write_text('mine')
    with pytest.raises(StoreError, match='not a store'):
        open_memory()
    assert [entry.name for entry in store.iterdir()] == ['thesis.tex']


def test_another_programs_lmdb_is_refused(open_memory, store):
    lmdb.open(str(store)).close()
    with pytest.raises(StoreError, match='not a store'):
        open_memory()


def test_a_second_writer_is_refused_here_and_in_another_process(memory, open_memory, store):
    with pytest.raises(StoreError, match=f'another writer .process {os.getpid()}'):
        open_memory()
    code = f'from memory_node import Memory; Memory.open({str(store)!r})'
    other = subprocess.run([sys.executable, '-c', code], capture_output=True, text=True)
    assert 'another writer' in other.stderr
    assert memory.get(memory.remember('still fine')).text == 'still fine'


def test_a_reader_makes_no_store(open_memory, store):
    with pytest.raises(StoreError, match='no store'):
        open_memory(read_only=True)
    assert not store.exists()


@pytest.mark.parametrize('size', [0, 8192])
def test_a_truncated_file_is_refused_and_not_taken_for_new(open_memory, store, size):
    with open_memory() as memory:
        memory.remember('kept')
    os.truncate(store / 'data.mdb', size)
    with pytest.raises(StoreError, match='truncated'):
        open_memory()
    assert (store / 'data.mdb').stat().st_size == size


def test_a_flipped_bit_is_left_out_and_reported(open_memory, store):
    with open_memory() as memory:
        hurt, sound = memory.remember_many([{'text': 'valve is open'}, {'text': 'door is shut'}])
    data = (store / 'data.mdb').read_bytes()
    (store / 'data.mdb').write_bytes(data.replace(b'valve is open', b'valve is opeo'))
    memory = open_memory()
    assert memory.get(sound).text == 'door is shut'
    with pytest.raises(NotFoundError):
        memory.get(hurt)
    assert memory.stats()['damaged'] == 1


def test_damaged_pages_after_an_unclean_exit_are_refused(open_memory, store):
    with open_memory() as memory:
        memory.remember_many({'text': f'note {n}'} for n in range(500))
    with (store / 'data.mdb').open('r+b') as file:
        file.seek(2 * 4096)
        file.write(b'\xff' * 30 * 4096)
    (store / 'writer.lock').write_text('12345')
    with pytest.raises(StoreError, match='damaged'):
        open_memory()


@pytest.mark.parametrize('reader_first', [False, True])
def test_a_reader_beside_the_writer_follows_it_and_cannot_write(open_memory, reader_first):
    with open_memory() as writer:
        old = writer.remember('old')
    first, second = (open_memory(read_only=flag) for flag in (reader_first, not reader_first))
    reader, writer = (first, second) if reader_first else (second, first)
    writer.forget(old)
    new = writer.remember('new')
    with pytest.raises(NotFoundError):
        reader.get(old)
    assert reader.get(new).text == 'new'
    with pytest.raises(StoreError, match='read-only'):
        reader.remember('x')


def test_the_store_is_private_and_preallocated(memory, store):
    memory.remember('x')
    assert all(path.stat().st_mode & 0o077 == 0 for path in (store, *store.iterdir()))
    data = (store / 'data.mdb').stat()
    assert data.st_blocks * 512 >= data.st_size


def test_no_value_is_larger_than_a_page_and_unknown_fields_survive(open_memory, store):
    with open_memory() as memory:
        id = memory.remember('long ' * 5000, attachments={'a': os.urandom(100_000)})
    with lmdb.open(str(store), max_dbs=16) as env, env.begin(write=True) as txn:
        page = env.stat()['psize']
        episodes, blobs = (env.open_db(name, txn=txn) for name in (b'episodes', b'blobs'))
        sizes = [len(value) for table in (episodes, blobs) for _, value in txn.cursor(table)]
        assert max(sizes) == page - 16
        record = values.unpack(values.get(txn, episodes, bytes(4))) | {'mood': 'calm'}
        values.put(txn, episodes, bytes(4), values.pack(record), page)
    with open_memory() as memory:
        memory.amend(id, labels=['more'])
    with lmdb.open(str(store), max_dbs=16) as env, env.begin() as txn:
        record = values.unpack(values.get(txn, env.open_db(b'episodes', txn=txn), bytes(4)))
    assert (record['mood'], len(record['amendments'])) == ('calm', 1)
