"""The slots that each commit has changed, so that indexes can catch up without a full scan.

It is kept in blocks in the table `meta`, in the same transaction as the changes. The last block
names the last transaction. So a writer that keeps no journal, a copy and a compaction all show,
as a transaction id that does not agree. A random token tells a block from that of another store.
"""

import secrets
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from memory_node.storage import values
from memory_node.storage.environment import Environment
from memory_node.storage.layout import Table

# The last block stays within its leaf, and the others move to pages of their own. So a commit
# writes one page for the journal.
_BLOCK_BYTES = 2000
_MAX_BLOCKS = 4096
_DIGITS = 12
_SLOT = '<u4'


def _key(block: int) -> bytes:
    return values.pack(f'journal {block:0{_DIGITS}}')


_PREFIX = _key(0)[:-_DIGITS]


class Position(NamedTuple):
    """A place in the journal."""

    block: int
    token: int
    offset: int = 0


class _Block(NamedTuple):
    number: int
    token: int
    transaction: int
    slots: bytes


def is_journal(table: Table, key: bytes) -> bool:
    """Tell whether a key is the journal's. It means nothing in a copy of the store."""
    return table is Table.META and key.startswith(_PREFIX)


class Journal:
    """A store has none until `mark` begins one."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    def append(self, txn: Any, slots: Iterable[int]) -> None:
        """Record what a write transaction changes. Every one must call this, or `mark`."""
        if last := self._last(txn):
            if len(last.slots) > _BLOCK_BYTES:
                last = _Block(last.number + 1, last.token, 0, b'')
            self._put(txn, last._replace(slots=last.slots + np.fromiter(slots, _SLOT).tobytes()))

    def mark(self, txn: Any, keep: Position | None) -> Position:
        """Begin a new block, and drop those before `keep`; without it, all of them."""
        last = self._last(txn)
        block = _Block(last.number + 1 if last else 0, secrets.randbits(63), 0, b'')
        first = keep.block if keep and block.number - keep.block < _MAX_BLOCKS else block.number
        with txn.cursor(self._table) as cursor:
            while cursor.set_range(_PREFIX) and cursor.key() < _key(first):
                cursor.delete()
        self._put(txn, block)
        return Position(block.number, block.token)

    def since(self, start: Position) -> tuple[list[int], Position] | None:
        """Return the slots changed after a position, and the end; None if that is not known."""
        with self._environment.reading() as txn:
            blocks, transaction = self._blocks(txn, start.block), txn.id()
        if not blocks or (blocks[0].token, blocks[-1].transaction) != (start.token, transaction):
            return None
        changed = np.frombuffer(b''.join(block.slots for block in blocks)[start.offset :], _SLOT)
        last = blocks[-1]
        return sorted(set(changed.tolist())), Position(last.number, last.token, len(last.slots))

    @property
    def _table(self) -> Any:
        return self._environment.tables[Table.META]

    def _blocks(self, txn: Any, first: int) -> list[_Block]:
        """Return the blocks from one on, or none if any is missing or damaged."""
        blocks: list[_Block] = []
        with txn.cursor(self._table) as cursor:
            chunks = cursor if cursor.set_range(_key(first)) else ()
            ours = takewhile(lambda chunk: chunk[0].startswith(_PREFIX), chunks)
            for number, (key, packed) in enumerate(values.join(ours), first):
                if packed is None or key != _key(number):
                    return []
                blocks.append(_Block(number, *values.unpack(packed)))
        return blocks

    def _last(self, txn: Any) -> _Block | None:
        """Return the last block. A journal that has missed a transaction is dropped."""
        with txn.cursor(self._table) as cursor:
            found = cursor.prev() if cursor.set_range(_PREFIX + b'\xff') else cursor.last()
            key = cursor.key() if found else b''
        if not key.startswith(_PREFIX):
            return None
        digits = key[len(_PREFIX) :][:_DIGITS]
        blocks = self._blocks(txn, int(digits)) if digits.isdigit() else []
        if blocks and blocks[-1].transaction == txn.id() - 1:
            return blocks[-1]
        values.drop(txn, self._table, _PREFIX)
        return None

    def _put(self, txn: Any, block: _Block) -> None:
        packed = values.pack([block.token, txn.id(), block.slots])
        values.put(txn, self._table, _key(block.number), packed, self._environment.page_size)
