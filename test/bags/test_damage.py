import random
import re

import pytest
import zstandard
from bags.made_bags import cut, notes, numbers_in, write_db3, write_mcap, write_ros1
from mcap.writer import CompressionType

from memory_node.bags.reader import Bag
from memory_node.errors import InvalidInputError

COUNT = 600
WRITERS = {
    'mcap': lambda path: write_mcap(path, notes(range(COUNT))),
    'mcap of one chunk': lambda path: write_mcap(
        path, notes(range(COUNT)), chunk_size=2**20, compression=CompressionType.NONE
    ),
    'mcap unchunked': lambda path: write_mcap(path, notes(range(COUNT)), use_chunking=False),
    'db3': lambda path: write_db3(path, notes(range(COUNT), padding=100)),
    'ros1': lambda path: write_ros1(path, range(COUNT)),
    'ros1 bz2': lambda path: write_ros1(path, range(COUNT), 'BZ2'),
    'ros1 lz4': lambda path: write_ros1(path, range(COUNT), 'LZ4'),
}


def assert_reads_the_first_part(bag, at_least):
    found = numbers_in(bag)
    assert len(found) >= at_least
    assert found == list(range(len(found)))
    assert 'cut short' in bag.warnings[0]


@pytest.mark.parametrize('kind', WRITERS)
def test_a_file_cut_short_gives_all_before_the_cut_and_a_warning(tmp_path, kind):
    assert_reads_the_first_part(Bag(cut(WRITERS[kind](tmp_path / 'bag'), 0.6)), COUNT * 0.45)


@pytest.mark.parametrize('kind', ['mcap', 'ros1'])
def test_zeros_after_a_cut_are_not_messages(tmp_path, kind):
    path = cut(WRITERS[kind](tmp_path / 'bag'), 0.6)
    path.write_bytes(path.read_bytes() + bytes(50_000))
    bag = Bag(path)
    assert COUNT * 0.45 < sum(1 for _ in bag.messages()) < COUNT
    assert 'cut short' in bag.warnings[0]


@pytest.mark.parametrize('padding', [3000, 9000])
def test_db3_rows_are_found_when_the_tree_above_them_is_lost(tmp_path, padding):
    path = write_db3(tmp_path / 'a.db3', notes(range(COUNT), padding))
    assert_reads_the_first_part(Bag(cut(path, 0.5)), COUNT * 0.48)


def test_a_zstd_file_cut_short_gives_its_first_part(tmp_path):
    path = write_db3(tmp_path / 'a.db3.zstd', notes(range(COUNT), 3000))
    path.write_bytes(zstandard.compress(path.read_bytes()))
    assert_reads_the_first_part(Bag(cut(path, 0.6)), COUNT * 0.3)


def test_a_ros1_bag_from_a_killed_recorder_is_read_to_its_last_message(tmp_path):
    data = write_ros1(tmp_path / 'whole', range(COUNT), chunk_size=2**20).read_bytes()
    data = re.sub(rb'index_pos=.{8}', b'index_pos=' + bytes(8), data, count=1, flags=re.DOTALL)
    sizes = data.index(b'size=') + 5
    length = int.from_bytes(data[sizes : sizes + 4], 'little')
    (tmp_path / 'a.bag.active').write_bytes(data[:sizes] + bytes(8) + data[sizes + 8 :][:length])
    assert_reads_the_first_part(Bag(tmp_path), COUNT)


@pytest.mark.parametrize('kind', ['mcap', 'db3', 'ros1 bz2'])
def test_damage_in_the_middle_loses_only_what_is_near_it(tmp_path, kind):
    path = WRITERS[kind](tmp_path / 'bag')
    data = bytearray(path.read_bytes())
    # In SQLite, aim at the start of a page of messages, not at one of the index.
    middle = (data.index(b'300   ') if kind == 'db3' else len(data) // 2) // 4096 * 4096
    data[middle : middle + 1200] = b'\xff' * 1200
    path.write_bytes(data)
    bag = Bag(path)
    found = numbers_in(bag)
    assert (found[0], found[-1]) == (0, COUNT - 1)
    assert COUNT * 0.75 < len(found) < COUNT
    assert bag.warnings


def test_an_unreadable_split_is_named_and_the_others_are_read(tmp_path):
    write_mcap(tmp_path / 'run_0.mcap', notes(range(5)))
    (tmp_path / 'run_1.mcap').touch()
    bag = Bag(tmp_path)
    assert numbers_in(bag) == list(range(5))
    assert bag.warnings == ['run_1.mcap is left out: it has 0 bytes']


@pytest.mark.parametrize('kind', WRITERS)
def test_random_damage_ends_in_messages_or_a_refusal(tmp_path, kind):
    path = WRITERS[kind](tmp_path / 'bag')
    whole, chance = path.read_bytes(), random.Random(0)
    for trial in range(25):
        data = bytearray(whole[: chance.randrange(1, len(whole))] if trial % 3 == 0 else whole)
        for _ in range(8):
            # Half of the faults go to the two ends, where headers and indexes are.
            at = chance.randrange(len(data)) if trial % 2 else chance.randrange(-900, 200)
            data[at % len(data)] = chance.randrange(256)
        path.write_bytes(data)
        try:
            bag = Bag(path)
        except InvalidInputError as refusal:
            assert str(refusal).isprintable()
        else:
            count = sum(raw.topic.name in bag.topics for raw in bag.messages())
            assert count == COUNT or (count and bag.warnings)


def test_a_damaged_mcap_index_loses_nothing(tmp_path):
    path = WRITERS['mcap'](tmp_path / 'bag')
    data = bytearray(path.read_bytes())
    data[-400:-300] = b'\xff' * 100
    path.write_bytes(data)
    bag = Bag(path)
    assert numbers_in(bag) == list(range(COUNT))
    assert bag.warnings == ['bag: its index is damaged; reading without it']


def test_a_db3_whose_schema_is_not_text_is_refused(tmp_path):
    path = WRITERS['db3'](tmp_path / 'bag')
    path.write_bytes(path.read_bytes().replace(b'name TEXT', b'\xffame TEXT'))
    with pytest.raises(InvalidInputError, match='no readable table of topics'):
        Bag(path)
