import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard
from bags.made_bags import (
    NOETIC,
    START_NS,
    STRING,
    fill_db3,
    notes,
    numbers_in,
    write_db3,
    write_mcap,
    write_metadata,
    write_ros1,
)
from mcap.writer import CompressionType, IndexType

from memory_node.bags.contents import Qos, parse_qos
from memory_node.bags.reader import Bag
from memory_node.errors import InvalidInputError

WRITERS = {
    'mcap': lambda path, numbers: write_mcap(path, notes(numbers)),
    'mcap lz4': lambda path, numbers: write_mcap(
        path, notes(numbers), compression=CompressionType.LZ4
    ),
    'mcap unchunked': lambda path, numbers: write_mcap(path, notes(numbers), use_chunking=False),
    'mcap unindexed': lambda path, numbers: write_mcap(
        path, notes(numbers), index_types=IndexType.NONE, use_statistics=False
    ),
    'mcap bare summary': lambda path, numbers: write_mcap(
        path, notes(numbers), repeat_schemas=False
    ),
    'db3': lambda path, numbers: write_db3(path, notes(numbers)),
    'ros1': write_ros1,
    'ros1 bz2': lambda path, numbers: write_ros1(path, numbers, 'BZ2'),
    'ros1 lz4': lambda path, numbers: write_ros1(path, numbers, 'LZ4'),
}


@pytest.mark.parametrize('kind', WRITERS)
def test_each_format_is_read_in_order_of_log_time_whatever_its_name(tmp_path, kind):
    written = [*range(150, 300), *range(149, -1, -1)]
    bag = Bag(WRITERS[kind](tmp_path / 'a [b] 100%?#é', written))
    assert numbers_in(bag) == list(range(300))
    assert (bag.counts, bag.warnings) == ({'/notes': 300}, [])
    assert (bag.start_ns, bag.end_ns) == (START_NS, START_NS + 299 * 10**7)
    assert bag.topics['/notes'].type_name == STRING


@pytest.mark.parametrize('kind', ['mcap', 'db3', 'ros1'])
def test_an_empty_bag_says_so(tmp_path, kind):
    bag = Bag(WRITERS[kind](tmp_path / 'empty', []))
    assert list(bag.messages()) == []
    assert bag.warnings == ['the bag is empty: it holds 0 messages']


def test_ros1_messages_in_mcap_are_read(tmp_path):
    data = bytes(NOETIC.serialize_ros1(NOETIC.types[STRING]('7'), STRING))
    path = write_mcap(tmp_path / 'a.mcap', [(1, data)], 'notes', 'std_msgs/String', encoding='ros1')
    bag = Bag(path)
    assert numbers_in(bag) == [7]
    assert bag.topics['/notes'].type_name == STRING


def test_split_files_with_equal_times_are_read_in_natural_order(tmp_path):
    for number, (_, data) in enumerate(notes(range(12))):
        write_mcap(tmp_path / f'run_{number}.mcap', [(START_NS, data)])
    assert numbers_in(Bag(tmp_path)) == list(range(12))


def test_files_that_overlap_in_time_are_merged(tmp_path):
    write_mcap(tmp_path / 'even.mcap', notes(range(0, 200, 2)))
    write_db3(tmp_path / 'odd.db3', notes(range(1, 200, 2)))
    assert numbers_in(Bag(tmp_path)) == list(range(200))


def test_zstd_by_file_and_by_message_needs_no_metadata(tmp_path):
    plain = write_db3(tmp_path / 'run_0.db3', notes(range(5)))
    (tmp_path / 'run_0.db3.zstd').write_bytes(zstandard.compress(plain.read_bytes()))
    rows = [(time, zstandard.compress(data)) for time, data in notes(range(5, 10))]
    write_mcap(tmp_path / 'run_1.mcap', rows)
    assert numbers_in(Bag(tmp_path)) == list(range(10))  # The twins count once.
    plain.unlink()
    assert numbers_in(Bag(tmp_path)) == list(range(10))


def test_foxy_paths_start_with_a_folder_name_that_may_have_changed(tmp_path):
    write_db3(tmp_path / 'run_0.db3', notes(range(5)))
    write_metadata(tmp_path, ['old_name/run_0.db3'], 5)
    bag = Bag(tmp_path / 'metadata.yaml')
    assert (numbers_in(bag), bag.warnings) == (list(range(5)), [])


def test_a_renamed_file_is_read_with_a_warning(tmp_path):
    write_mcap(tmp_path / 'renamed.mcap', notes(range(5)))
    write_metadata(tmp_path, ['run_0.mcap'], 5)
    bag = Bag(tmp_path)
    assert numbers_in(bag) == list(range(5))
    assert 'run_0.mcap; reading renamed.mcap instead' in bag.warnings[0]


def test_a_missing_split_is_named_and_the_counts_are_compared(tmp_path):
    write_mcap(tmp_path / 'run_0.mcap', notes(range(5)))
    write_metadata(tmp_path, ['run_0.mcap', 'run_1.mcap'], 9)
    bag = Bag(tmp_path)
    assert numbers_in(bag) == list(range(5))
    assert 'missing: run_1.mcap' in bag.warnings[0]
    assert bag.warnings[1] == 'the bag declares 9 messages, but 5 were read'


def test_an_unlisted_split_is_read_but_a_converted_copy_is_not(tmp_path):
    write_db3(tmp_path / 'run_0.db3', notes(range(5)))
    write_db3(tmp_path / 'run_1.db3', notes(range(5, 10)))
    write_mcap(tmp_path / 'copy.mcap', notes(range(10)))
    write_metadata(tmp_path, ['run_0.db3'], 5)
    bag = Bag(tmp_path)
    assert numbers_in(bag) == list(range(10))
    assert 'copy.mcap' in bag.warnings[0]


@pytest.mark.parametrize('text', ['', '{[', 'other: 1', 'rosbag2_bagfile_information: 3', '\0'])
def test_broken_metadata_is_passed_over(tmp_path, text):
    write_mcap(tmp_path / 'run_0.mcap', notes(range(5)))
    (tmp_path / 'metadata.yaml').write_text(text)
    bag = Bag(tmp_path)
    assert numbers_in(bag) == list(range(5))
    assert 'metadata.yaml cannot be read' in bag.warnings[0]


def test_a_write_ahead_log_is_read_and_nothing_is_written_beside_it(tmp_path):
    folder = tmp_path / 'killed'
    with closing(sqlite3.connect(tmp_path / 'run_0.db3')) as database:
        database.execute('PRAGMA journal_mode=WAL')
        fill_db3(database, notes(range(50)))
        folder.mkdir()
        for file in tmp_path.glob('run_0.*'):
            shutil.copy(file, folder)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    folder.chmod(0o555)
    try:
        assert numbers_in(Bag(folder)) == list(range(50))
    finally:
        folder.chmod(0o755)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'', '0 bytes'),
        (b'some text', 'not MCAP, SQLite or a ROS 1 bag'),
        (b'#ROSRECORD V1.2\n', 'older than format 2.0'),
        (b'#ROSBAG V2.0\n', 'cut short'),
        (b'\x89MCAP0\r\n', 'cut short'),
        (b'SQLite format 3\0', 'no readable table of topics'),
    ],
)
def test_what_is_not_a_bag_is_refused_in_one_line(tmp_path, content, cause):
    path = tmp_path / os.fsdecode(b'two\nlines\xff.mcap')
    path.write_bytes(content)
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        Bag(path)
    assert str(refusal.value).isprintable()


def test_a_folder_without_bag_files_is_refused_with_the_cause(tmp_path):
    with pytest.raises(InvalidInputError, match='no such file or folder'):
        Bag(tmp_path / 'absent')
    (tmp_path / 'monday').mkdir()
    write_mcap(tmp_path / 'monday' / 'run_0.mcap', notes([1]))
    with pytest.raises(InvalidInputError, match='bags inside it: monday'):
        Bag(tmp_path)
    write_metadata(tmp_path, ['gone.db3'], 3)
    with pytest.raises(InvalidInputError, match=r'missing: gone\.db3'):
        Bag(tmp_path)


def test_mcap_that_is_not_ros_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match='json, not ROS'):
        Bag(write_mcap(tmp_path / 'a.mcap', [(1, b'{}')], encoding='json'))


def test_no_messages_where_some_are_declared_is_a_refusal(tmp_path):
    write_db3(tmp_path / 'run_0.db3', [])
    write_metadata(tmp_path, ['run_0.db3'], 20)
    with pytest.raises(InvalidInputError, match='declares 20 messages'):
        Bag(tmp_path)


@pytest.mark.parametrize(
    ('text', 'qos'),
    [
        ('- {reliability: 2, durability: 1}', Qos(reliable=False, latched=True)),
        ('- {reliability: best_effort, durability: volatile}', Qos(reliable=False)),
        ('[{reliability: 2}, {reliability: 1, durability: transient_local}]', Qos(latched=True)),
        ('', Qos()),
        ('{[', Qos()),
    ],
)
def test_recorded_qos_is_read_as_numbers_or_names(text, qos):
    assert parse_qos(text) == qos


def test_a_latching_ros1_topic_is_latched(tmp_path):
    assert Bag(write_ros1(tmp_path / 'a.bag', [1])).topics['/notes'].qos.latched


def test_topics_are_selected_by_name_or_pattern(tmp_path):
    bag = Bag(write_mcap(tmp_path / 'a.mcap', notes([1])))
    assert bag.select([]) == bag.select(['notes']) == bag.select(['/no*', '/x']) == {'/notes'}
    assert bag.warnings == ['no topic in the bag fits /x']
    with pytest.raises(InvalidInputError, match='no topic fits /x; it has /notes'):
        bag.select(['/x'])
