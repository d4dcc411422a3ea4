"""What any `Snapshot` must do."""

import random

import pytest

from memory_node import Pose, StoreError
from memory_node.memory import engine_of
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import newest_of

START = 1.75e9


@pytest.fixture
def memory(open_memory):
    return open_memory(clock=lambda: START + 1000)


def texts(memory, filters, *how):
    with engine_of(memory).reader.snapshot() as snapshot:
        return [episode.text for episode in snapshot.read(snapshot.select(filters, *how))]


def test_a_limit_gives_the_start_of_the_whole_order_even_among_ties(memory):
    pick = random.Random(0)
    stamps = [START + pick.randrange(20) for _ in range(300)]
    memory.remember_many({'text': str(n), 'stamp': stamp} for n, stamp in enumerate(stamps))
    oldest = [str(n) for n in sorted(range(300), key=lambda n: (stamps[n], n))]
    assert texts(memory, EVERYTHING, 'oldest') == oldest
    assert texts(memory, EVERYTHING, 'oldest', 7) == oldest[:7]
    assert texts(memory, EVERYTHING, 'newest', 40) == oldest[::-1][:40]


@pytest.mark.parametrize(
    ('conditions', 'expected'),
    [
        ({'has': ('state',)}, ['was open', 'is shut']),
        ({'has': ('current',)}, ['is shut']),
        ({'has': ('protected',)}, ['is shut', 'dock', 'pinned']),
        ({'has': ('position',), 'not_kinds': ('place',)}, ['red pallet']),
        ({'has': ('action',), 'lacks': ('outcome',)}, ['driving']),
        ({'outcomes': ('failed', 'canceled')}, ['slipped']),
        ({'subjects': ()}, []),
        ({'states': ('open',)}, ['was open']),
        ({'min_importance': 0.8}, ['slipped']),
        ({'words': 'pallets'}, ['red pallet']),
        ({'handles': [3, 0, 1], 'lacks': ('current',)}, ['red pallet', 'was open']),
    ],
)
def test_each_condition_selects_its_rows(memory, conditions, expected):
    memory.remember_many(
        [
            {'text': 'was open', 'subject': 'door', 'state': 'Open', 'stamp': START},
            {'text': 'is shut', 'subject': 'door', 'state': 'shut', 'stamp': START + 1},
            {'text': 'dock', 'kind': 'place', 'pose': Pose(1, 2)},
            {'text': 'red pallet', 'pose': Pose(5, 0)},
            {'text': 'slipped', 'outcome': 'failed', 'importance': 0.8},
            {'text': 'driving', 'kind': 'action'},
            {'text': 'pinned', 'pinned': True},
        ]
    )
    assert texts(memory, EVERYTHING.where(**conditions)) == expected


def test_a_row_is_plain_values_and_the_same_however_it_is_reached(memory):
    ids = memory.remember_many([{'subject': 'Doors', 'state': 'Open', 'pose': Pose(1, 2)}] * 30)
    with engine_of(memory).reader.snapshot() as snapshot:
        rows = snapshot.select(EVERYTHING, 'oldest')
        assert [row.id for row in rows] == ids
        ways = list(rows)[20], rows[20], snapshot.find(ids[20])
        assert len({repr(row) for row in ways}) == 1  # Their NaNs are not equal.
        assert rows[5:8].field('seq') == [row.seq for row in rows[5:8]]
        assert {type(value) for value in rows[0]} == {int, float, str, bool}
        assert (rows[0].subject, rows[0].state, rows[0].positions) == ('door', 'open', [Pose(1, 2)])


def test_rows_that_are_kept_skip_what_is_gone_though_its_handle_is_given_anew(memory):
    reader = engine_of(memory).reader
    first, second = memory.remember_many([{'text': 'first'}, {'text': 'second'}])
    with reader.snapshot() as snapshot:
        rows = snapshot.select(EVERYTHING)
        listed = list(rows)
    memory.forget(first)
    third = memory.remember('third')
    assert [row.id for row in rows] == [second]
    with reader.snapshot() as snapshot:
        assert snapshot.find(third).handle == listed[0].handle
        assert snapshot.read(rows) == snapshot.read(listed) == [memory.get(second)]


def test_rows_that_pass_two_filters_come_once(memory):
    ids = memory.remember_many(
        {'text': 'a', 'labels': labels, 'stamp': START + n}
        for n, labels in enumerate((['x'], ['x', 'y'], [], ['y']))
    )
    with engine_of(memory).reader.snapshot() as snapshot:
        found = newest_of(snapshot, [Filters(labels='x'), Filters(labels='y')], 5)
        assert [row.id for row in found] == [ids[3], ids[1], ids[0]]


def test_a_reader_beside_a_writer_changes_only_between_snapshots(memory, open_memory):
    memory.remember('first')
    reading = open_memory(read_only=True)
    with engine_of(reading).reader.snapshot():
        memory.remember('second')
        assert len(reading) == 1
    assert len(reading) == 2
    reading.close()
    with pytest.raises(StoreError, match='closed'):
        len(reading)
