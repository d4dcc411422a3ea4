"""The quick pass over every record that a rebuild starts with, so that writes can go on beside it.

It takes about a twentieth of the time of indexing them.
"""

import math
from array import array
from typing import NamedTuple

import numpy as np

from memory_node.episode import OBJECT_MAP
from memory_node.index.columns import key_hash
from memory_node.places import KIND as PLACE
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.index_files import Arrays
from memory_node.storage.layout import Table
from memory_node.storage.store import Store

_WIDEST_GAP = 2**16


class Survey(NamedTuple):
    """What a writer must know of the episodes that are not indexed yet.

    Attributes:
        columns: The `number`, `seq` and `key` of each slot; zeros for a free one.
        urgent: The slots to index before any write: the named places, the object map, and the
            latest episodes of each run, which the clock is checked against.
        damaged: The slots whose record fails its CRC.
    """

    columns: Arrays
    urgent: list[int]
    damaged: list[int]


def survey(store: Store) -> Survey:
    """Read every record on disk."""
    numbers, seqs, keys = columns = array('q'), array('q'), array('q')
    urgent, damaged = [], []
    latest: dict[int, tuple[float, int]] = {}  # By origin: the greatest time, and its slot
    last: dict[int, tuple[int, int]] = {}  # The same for the sequence number
    for key, packed in store.scan(Table.EPISODES):
        slot = layout.slot_of(key)
        if packed is None:
            if slot < len(numbers) + _WIDEST_GAP:  # The key itself may be damaged.
                damaged.append(slot)
            continue
        if slot > len(numbers):
            for column in columns:
                column.frombytes(bytes(column.itemsize * (slot - len(column))))
        record = values.unpack(packed)
        origin, seq = records.id_of(record)
        numbers.append(origin + seq)
        seqs.append(seq)
        keys.append(key_hash(record['key']) if 'key' in record else 0)
        for part in records.parts(record) if 'amendments' in record else (record,):
            if part.get('kind') == PLACE or part.get('source') == OBJECT_MAP:
                urgent.append(slot)
            time = part.get('last_seen') or part.get('stamp') or -math.inf
            if origin not in latest or time > latest[origin][0]:
                latest[origin] = time, slot
        if origin not in last or seq > last[origin][0]:
            last[origin] = seq, slot
    urgent += (slot for _, slot in (*latest.values(), *last.values()))
    known = {
        name: np.frombuffer(column, np.int64)
        for name, column in zip(('number', 'seq', 'key'), columns, strict=True)
    }
    return Survey(known, sorted(set(urgent)), damaged)
