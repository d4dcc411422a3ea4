"""The bytes of each message, which robots on different releases must agree on."""

import msgpack
import numpy as np
import pytest

from memory_node.fleet import wire
from memory_node.fleet.sync_record import Embedding, SyncFilter, SyncRecord, Version
from memory_node.storage.runs import Id

RECORD = {'id': '0000000000000007-1', 'stamp': 5.0}
RUN = {'simulated': False}
VECTORS = {'own': Embedding('', np.array([0, 1], np.float32))}
CHANGED = [
    wire.ChangedEpisode(Id(7, 1), Version(0, 0), False),
    wire.ChangedEpisode(Id(7, 2), Version(1, 4), True),
]


@pytest.mark.parametrize(
    ('message', 'name', 'fields'),
    [
        (wire.Hello(9, 8, True, 1, 2), 'hello', [9, 8, True, 1, 2]),
        (wire.LineageRequest(), 'who', []),
        (wire.LineageReply([7, 6]), 'lineage', [[7, 6]]),
        (
            wire.ChangesRequest(3, SyncFilter(0.5, ('note',), ()), 'clip'),
            'pull',
            [3, [0.5, ['note'], []], 'clip'],
        ),
        (
            wire.ChangesReply(9, CHANGED, {7: [(3, 4)]}, {7: RUN}),
            'offer',
            [9, [[7, 1, [2, 1, 4, 1]]], [[7, [[3, 4]]]], [[7, RUN]]],
        ),
        (
            wire.RecordsRequest([Id(7, 1), Id(7, 2), Id(6, 1)], ['clip']),
            'want',
            [[[7, 1, 2], [6, 1]], ['clip']],
        ),
        (
            wire.RecordsReply(1, [SyncRecord(RECORD, VECTORS)], {7: RUN}),
            'records',
            [1, [[RECORD, {'own': ['', b'\0\0\0<']}]], [[7, RUN]]],
        ),
        (wire.ChunkRequest(Id(7, 1), 'image', 4, 16), 'read', [[7, 1], 'image', 4, 16]),
        (wire.ChunkReply(b'ab'), 'piece', [b'ab']),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_a_message_has_the_bytes_of_version_1(message, name, fields):
    data = msgpack.packb([1, name, 5, *fields])
    assert wire.encode(message, 5) == data
    assert wire.encode(wire.decode(wire.envelope(data)), 5) == data
