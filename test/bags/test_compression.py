"""Data that unpacks to more than it declares."""

import bz2
import struct
import tracemalloc

import lz4.frame
import pytest
import zstandard
from bags.made_bags import notes, numbers_in, write_db3, write_mcap

from memory_node.bags import compression, mcap_file, ros1_file
from memory_node.bags.reader import Bag
from memory_node.errors import InvalidInputError

PLAIN = 2**24
PACKERS = {'zstd': zstandard.compress, 'lz4': lz4.frame.compress, 'bz2': bz2.compress}


@pytest.fixture(autouse=True)
def little_memory_is_used(monkeypatch):
    monkeypatch.setattr(compression, '_MAX_PLAIN_BYTES', 2**20)
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < peak < PLAIN / 2


def read(path):
    tracemalloc.start()
    return Bag(path)


def sized(data):
    return struct.pack('<I', len(data)) + data


def mcap(method, data, size):
    chunk = struct.pack('<QQQI', 0, 1, size, 0) + sized(method) + struct.pack('<Q', len(data))
    return mcap_file.MAGIC + struct.pack('<BQ', 6, len(chunk + data)) + chunk + data


def ros1(method, data, size):
    fields = b'op=\x05', b'compression=' + method, b'size=' + struct.pack('<I', size)
    header = sized(sized(b'op=\x03')) + sized(b'')
    return ros1_file.MAGIC + header + sized(b''.join(map(sized, fields))) + sized(data)


def frame(declared):
    """A zstd frame of zeros whose header declares another size, or none."""
    packed = zstandard.ZstdCompressor(write_content_size=False).compress(bytes(PLAIN))
    if declared is None:
        return packed
    return packed[:4] + b'\x80' + packed[5:6] + struct.pack('<I', declared) + packed[6:]


@pytest.mark.parametrize('method', PACKERS)
@pytest.mark.parametrize('form', [mcap, ros1])
@pytest.mark.parametrize(('size', 'cause'), [(1000, 'the 1000 bytes that it'), (2**31, 'limit')])
def test_a_chunk_that_outgrows_its_size_is_refused(tmp_path, form, method, size, cause):
    (tmp_path / 'bag').write_bytes(form(method.encode(), PACKERS[method](bytes(PLAIN)), size))
    with pytest.raises(InvalidInputError, match=f'a chunk is left out: it unpacks to .*{cause}'):
        read(tmp_path / 'bag')


@pytest.mark.parametrize('write', [write_db3, write_mcap])
@pytest.mark.parametrize('declared', [1000, None])
def test_a_message_that_outgrows_its_size_is_left_out(tmp_path, write, declared):
    rows = [(time, zstandard.compress(data)) for time, data in notes(range(3))]
    rows[1] = rows[1][0], frame(declared)
    bag = read(write(tmp_path / 'bag', rows))
    assert numbers_in(bag) == [0, 2]
    assert bag.warnings[0].startswith('bag: a message on /notes is left out')


@pytest.mark.parametrize('declared', [1000, None])
def test_a_whole_file_that_outgrows_its_size_is_refused(tmp_path, declared):
    (tmp_path / 'a.db3.zstd').write_bytes(frame(declared))
    with pytest.raises(InvalidInputError, match='times its size' if not declared else '0 bytes'):
        read(tmp_path / 'a.db3.zstd')
