import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import ledger
from memory_node import NotFoundError
from memory_node.storage.recovery.backup import NewStore, back_up
from memory_node.storage.recovery.check import check

WRITER = """
import os, sys
from benchmarks import ledger
from memory_node import Memory

with Memory.open(sys.argv[1], ledger.CONFIG) as memory:
    ledger.work(memory, 2, lambda line: os.write(1, line))
"""


def test_a_backup_is_a_whole_store_with_the_same_budget(original, store, memctl, open_memory):
    original.copy_to(store)
    status, report, _ = memctl('backup', store.parent / 'backups' / 'monday')
    assert (status, report['episodes']) == (0, len(original.episodes))
    memory = open_memory(path=report['backup'])
    assert {id: memory.get(id) for id in original.episodes} == original.episodes
    assert original.compare(memory) == len(memory) and memory.stats()['disk_budget_mb'] == 8
    memory.remember('it takes more')


def test_a_backup_overwrites_nothing_and_stays_out_of_the_store(original, store, memctl):
    original.copy_to(store)
    taken = store.with_name('taken')
    taken.mkdir()
    (taken / 'data.mdb').write_text('mine')
    assert 'not an empty folder' in memctl('backup', taken)[2]
    assert 'not an empty folder' in memctl('backup', taken / 'data.mdb')[2]
    assert (taken / 'data.mdb').read_text() == 'mine'
    assert 'within the store' in memctl('backup', store / 'copy')[2]
    assert 'no store' in memctl('backup', store.with_name('copy'), on=store.with_name('typo'))[2]


def test_what_changes_during_a_backup_is_copied_again(open_memory, store, monkeypatch):
    memory = open_memory()
    gone, changed, _ = memory.remember_many({'attachments': {'a': bytes([n])}} for n in range(3))
    put, calls, new = NewStore.put, itertools.count(), []

    def put_and_change(*arguments):
        put(*arguments)
        if next(calls) == 1:
            memory.forget(gone)
            new.append(memory.remember(attachments={'b': b'in the same slot'}))
            memory.amend(changed, attachments={'a': b'later'})

    monkeypatch.setattr(NewStore, 'put', put_and_change)
    assert back_up(store, store.with_name('copy')) == 3
    copy = open_memory(path=store.with_name('copy'))
    assert copy.attachment(new[0], 'b') == b'in the same slot'
    assert copy.attachment(changed, 'a') == b'later'
    with pytest.raises(NotFoundError):
        copy.get(gone)


def test_backups_and_checks_beside_a_busy_full_store_disturb_neither(store):
    command = [sys.executable, '-c', WRITER, store]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE) as writer:
        try:
            said = [writer.stdout.readline() for _ in range(80)]
            for n in range(6):
                said += [writer.stdout.readline() for _ in range(5)]
                copy = store.with_name(f'copy {n}')
                back_up(store, copy)
                assert not check(store).problems and not check(copy).problems
                assert sum(f.stat().st_size for f in store.iterdir()) <= ledger.BUDGET_MB * 2**20
                book = ledger.Ledger()  # A keepsake may have been forgotten since it was heard of.
                book.note(line for line in said if line.startswith((b'["lap', b'["frames')))
                book.audit(copy)
            assert writer.poll() is None, 'a write failed'
        finally:
            writer.kill()


def test_stores_backups_and_repairs_are_private_whatever_the_umask(open_memory, store, memctl):
    before = os.umask(0)
    try:
        copy = store.with_name('copy')
        for folder in (store, copy):
            folder.mkdir(0o777)
        with open_memory(disk_budget_mb=8) as memory:
            memory.remember(attachments={'a': bytes(2_000_000)})
        open_memory(disk_budget_mb=2).close()  # Shrinking makes a new file.
        memctl('backup', copy)
        (store / 'store.json').write_text('')
        repaired = Path(memctl('check', '--repair')[1]['repair']['store'])
    finally:
        os.umask(before)
    for folder in (store, copy, repaired):
        assert folder.stat().st_mode & 0o777 == 0o700
        assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}
