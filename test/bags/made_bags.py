"""Small bags of every format, written by other code than the reader under test."""

import sqlite3
from contextlib import closing

from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.typesys import Stores, get_typestore

from memory_node.bags.decoder import Decoder
from memory_node.simulation import messages

STRING = 'std_msgs/msg/String'
START_NS = 1_700_000_000 * 10**9
NOETIC = get_typestore(Stores.ROS1_NOETIC)


def cdr(message):
    return bytes(messages.TYPES.serialize_cdr(message, message.__msgtype__))


def notes(numbers, padding=0):
    """Rows of (log time, data), 10 ms apart, whose texts are the numbers."""
    return [(START_NS + n * 10**7, cdr(messages.string(f'{n}'.ljust(padding)))) for n in numbers]


def numbers_in(bag):
    decoder = Decoder()
    return [int(decoder.decode(raw).data) for raw in bag.messages()]


def write_mcap(path, rows, topic='/notes', type_name=STRING, definition='string data', **options):
    write_mcap_topics(path, [(topic, type_name, definition, rows)], **options)
    return path


def write_mcap_topics(path, topics, encoding='cdr', qos='', **options):
    with path.open('wb') as file:
        writer = McapWriter(file, **{'chunk_size': 2000} | options)
        writer.start('ros2')
        for topic, type_name, definition, rows in topics:
            schema = writer.register_schema(type_name, 'ros2msg', definition.encode())
            channel = writer.register_channel(
                topic, encoding, schema, {'offered_qos_profiles': qos}
            )
            for log_time, data in rows:
                writer.add_message(channel, log_time, data, log_time)
        writer.finish()
    return path


def fill_db3(database, rows, type_name=STRING):
    """Write rosbag2's first schema, which has neither QoS nor definitions."""
    database.executescript(
        'CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT, serialization_format);'
        'CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data);'
        'CREATE INDEX timestamp_idx ON messages (timestamp ASC);'
    )
    database.execute("INSERT INTO topics VALUES (1, '/notes', ?, 'cdr')", [type_name])
    database.executemany('INSERT INTO messages VALUES (NULL, 1, ?, ?)', rows)
    database.commit()


def write_db3(path, rows, type_name=STRING):
    with closing(sqlite3.connect(path)) as database:
        fill_db3(database, rows, type_name)
    return path


def write_ros1(path, numbers, compression=None, chunk_size=2000):
    writer = Ros1Writer(path)
    writer.chunk_threshold = chunk_size
    if compression:
        writer.set_compression(Ros1Writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection('/notes', STRING, typestore=NOETIC, latching=1)
        for number in numbers:
            data = NOETIC.serialize_ros1(NOETIC.types[STRING](str(number)), STRING)
            writer.write(connection, START_NS + number * 10**7, data)
    return path


def write_metadata(folder, names, count):
    (folder / 'metadata.yaml').write_text(
        f'rosbag2_bagfile_information: {{relative_file_paths: {names}, message_count: {count}}}'
    )


def cut(path, share):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    return path
