"""What a parcel does to the archive's tables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from memory_node.archive import database, schema
from memory_node.archive.storing import Item, Parcel, store
from memory_node.engine import Embedding

START = 1.75e9
TABLES = ('episodes', 'vectors', 'attachments', 'counts', 'outline', 'tallies', 'terms')


@pytest.fixture
def connection(dsn):
    with database.connect(dsn) as opened:
        schema.ensure(opened)
        yield opened


def record(seq, origin=1 << 50, **fields):
    return {'id': f'{origin:016x}-{seq}', 'stamp': START + seq, **fields}


def parcel(*items, robot='r1', origin=1 << 50, run=(), **more):
    return Parcel(robot, 'store', items, {origin: dict(run)}, **more)


def rows(connection, table, columns='*'):
    return sorted(connection.execute(f'SELECT {columns} FROM memory.{table}').fetchall())


def everything(connection):
    return [rows(connection, 'episodes', 'id, record, spaces')] + [
        rows(connection, table) for table in TABLES[1:]
    ]


def failure(seq=1):
    fields = {'text': 'hit a pallet', 'subject': 'dock', 'outcome': 'failed', 'labels': ['x']}
    fields['attachments'] = {'log': ['text/plain', 3, 7]}
    vectors = {'custom': Embedding('', np.float32([0.6, 0.8]))}
    return Item(record(seq, **fields), vectors, {'log': f'key{seq}'})


def test_a_parcel_that_comes_twice_changes_nothing(connection):
    store(connection, parcel(failure(), cursor=b'one'))
    first = everything(connection)
    assert all(first)
    store(connection, parcel(failure()))
    assert everything(connection) == first
    assert rows(connection, 'doomed_attachments') == []
    assert rows(connection, 'stores', 'robot, cursor') == [('r1', b'one')]


def test_what_is_forgotten_leaves_no_word_and_does_not_come_back(connection):
    store(connection, parcel(failure()))
    store(connection, parcel(robot='r2', forgotten=[(1 << 50, 1, 5)]))
    store(connection, parcel(failure(), failure(2)))
    assert not any(everything(connection))
    assert rows(connection, 'doomed_attachments') == [('key1',), ('key2',)]


def test_an_attachment_that_its_robot_has_shed_stays(connection):
    store(connection, parcel(failure()))
    store(connection, parcel(Item(failure().record | {'shed': True})))
    assert rows(connection, 'attachments', 'key') == [('key1',)]
    assert rows(connection, 'episodes', 'spaces') == [([1],)]


@pytest.mark.parametrize('step', [1, -1])
def test_two_robots_copies_are_joined_in_either_order(connection, step):
    amendment = {'id': f'{2 << 50:016x}-1', 'turn': 1, 'fields': {'labels': ['checked']}}
    theirs = record(1, text='a crate', peer=True, amendments=[amendment])
    for one in [parcel(Item(record(1, text='a crate'))), parcel(Item(theirs), robot='r2')][::step]:
        store(connection, one)
    assert rows(connection, 'episodes', 'robot, labels') == [('r1', ['checked'])]
    assert rows(connection, 'counts', 'robot, count') == [('r1', 1)]


def test_a_corrected_clock_moves_what_was_sent_into_another_partition(connection):
    store(connection, parcel(Item(record(1, text='booted') | {'stamp': 100.0})))
    store(connection, parcel(run={'revision': 1, 'corrections': [[0, 200, START, 9]]}))
    store(connection, parcel(Item(record(1, text='booted') | {'stamp': 100.0})))  # An older run
    assert rows(connection, 'episodes_2025_q2', 'stamp') == [(START + 100,)]
    assert rows(connection, 'episodes_1970_q1') == []


def test_robots_may_all_make_the_schema_and_push_at_once(dsn):
    def push(number):
        with database.connect(dsn) as connection:
            schema.ensure(connection)
            origin = number << 50
            item = Item(record(1, origin, text='a crate'), failure().vectors)
            store(connection, parcel(item, robot=f'r{number}', origin=origin))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(push, range(1, 7)))
    with database.connect(dsn) as connection:
        assert len(rows(connection, 'vectors')) == 6


def test_a_newer_schema_is_refused_in_one_line(connection):
    connection.execute('UPDATE memory.version SET version = version + 1')
    with pytest.raises(database.ArchiveError, match=r'^[^\n]*newer[^\n]*$'):
        schema.ensure(connection)


def test_a_user_who_may_not_add_pgvector_is_told_who_can(dsn):
    with database.connect(dsn) as connection:
        connection.execute('SET ROLE pg_read_all_data')
        with pytest.raises(database.ArchiveError, match=r'pgvector.*superuser'):
            schema.ensure(connection)
