"""Reading a damaged store directly from its pages, without LMDB. Nothing here writes."""

import contextlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from memory_node.storage import folder, layout, values
from memory_node.storage.layout import Table
from memory_node.storage.recovery.integrity import IntegrityScan
from memory_node.storage.recovery.pages import BadPageError, LeafEntry, LmdbFile

_SIZE_BITS = 16
_SLOT_BYTES = 4
# By key: the offset and the size of each chunk, or 0 for one that is missing
_Index = dict[bytes, 'array[int]']


class SalvageReader:
    """Reads the pages that are known to be current, through the methods of `Environment`."""

    def __init__(self, path: Path) -> None:
        self._chunks: dict[Table, _Index] = {table: {} for table in Table}
        self._scan: IntegrityScan | None = None
        self._pages: LmdbFile | None = None
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self._pages = LmdbFile(path / folder.DATA)
        if self._pages is None:
            return
        scan = self._scan = IntegrityScan(self._pages)
        for table in Table:
            for number in scan.leaves.get(table.value, ()):
                _place(self._chunks[table], self._leaf(number))
        if scan.knows_free:  # A leaf that is not free is current, even if its branch is lost.
            for table, entries in self._classify(scan.strays()):
                _place(self._chunks[table], entries)

    def release(self) -> None:
        """Close the file."""
        if self._pages:
            self._pages.close()
            self._pages = None

    def get_many(self, keys: Sequence[tuple[Table, bytes]]) -> list[bytes | None]:
        """Return several values. One that is damaged is None."""
        return [self._value(key, self._chunks[table].get(key, ())) for table, key in keys]

    def scan(self, table: Table, prefix: bytes = b'') -> Iterator[tuple[bytes, bytes | None]]:
        """Yield a table's keys that start with `prefix`, and their values. Damaged is None."""
        for key, chunks in sorted(
            one for one in self._chunks[table].items() if one[0].startswith(prefix)
        ):
            yield key, self._value(key, chunks)

    def version(self) -> tuple[int, int]:
        """Return no inode, and the last transaction. The file does not change."""
        return 0, self._scan.commit if self._scan else 0

    def used_bytes(self) -> int:
        """Return the size of the values."""
        chunks = (c for table in self._chunks.values() for value in table.values() for c in value)
        return sum(chunk % 2**_SIZE_BITS for chunk in chunks)

    def versions(self, table: Table, key: bytes) -> Iterator[bytes]:
        """Yield each value of a key on the pages that may be either current or stale.

        There are such pages only when the list of free pages is lost, as by a truncation.
        """
        pieces = [*self._doubts[table].get(key, ())]
        # A long value goes on from one leaf to the next.
        others = [*pieces, self._chunks[table].get(key, array('Q'))]
        found = (self._value(key, _completed(piece, others)) for piece in pieces)
        return (value for value in found if value is not None)

    def in_doubt(self, table: Table) -> list[bytes]:
        """Return the keys that may have `versions`."""
        return sorted(self._doubts[table])

    @cached_property
    def _doubts(self) -> dict[Table, dict[bytes, list['array[int]']]]:
        doubts: dict[Table, dict[bytes, list[array[int]]]] = {t: defaultdict(list) for t in Table}
        scan = self._scan
        if scan is None or scan.knows_free:
            return doubts
        for table, entries in self._classify(scan.strays()):
            sound = (e for e in entries if scan.may_lack(table, e.key) and self._is_sound(e))
            for key, chunks in _place({}, sound).items():
                doubts[table][key].append(chunks)
        return doubts

    def _leaf(self, number: int) -> list[LeafEntry]:
        assert self._pages is not None
        try:
            entries = self._pages.entries(number, strict=False)
        except BadPageError:
            return []
        end = self._pages.count() * self._pages.size
        return [e if e.size < self._pages.size and e.offset < end else _lost(e) for e in entries]

    def _classify(self, numbers: list[int]) -> Iterator[tuple[Table, list[LeafEntry]]]:
        """Infer the table of each orphaned leaf from its keys and values."""
        for entries in map(self._leaf, numbers):
            sound = next(filter(self._is_sound, entries), None)
            if sound and (table := self._table_of(sound.key, entries)):
                yield table, entries

    def _table_of(self, key: bytes, entries: list[LeafEntry]) -> Table | None:
        if key[0] >= 0x90:  # msgpack's lists and strings
            return Table.FIGURES if key[0] < 0xA0 else Table.META
        if len(key) == 8:
            return Table.VECTORS if self._are_vectors(entries) else Table.BLOBS
        if len(key) == 10:
            return Table.RUNS if any(key[:3]) else Table.USES
        return Table.EPISODES if len(key) == _SLOT_BYTES + 2 else None

    def _are_vectors(self, entries: list[LeafEntry]) -> bool:
        """Tell vectors from blobs, whose keys are alike: a vector has unit length."""
        whole = (self._value(key, chunks) for key, chunks in _place({}, entries).items())
        verdicts = [layout.is_vector(value) for value in whole if value is not None]
        return bool(verdicts) and all(verdicts)

    def _is_sound(self, entry: LeafEntry) -> bool:
        chunk = self._chunk(entry.offset << _SIZE_BITS | entry.size)
        return len(entry.key) > 2 and values.is_sound(entry.key, chunk)

    def _chunk(self, place: int) -> bytes:
        try:
            return self._pages.read(*divmod(place, 2**_SIZE_BITS)) if self._pages else b''
        except BadPageError:
            return b''

    def _value(self, key: bytes, chunks: Sequence[int]) -> bytes | None:
        keyed = ((key + at.to_bytes(2, 'big'), self._chunk(one)) for at, one in enumerate(chunks))
        return next(values.join(keyed), (key, None))[1]


def _lost(entry: LeafEntry) -> LeafEntry:
    return LeafEntry(entry.key, 0, 0, 0)


def _place(index: _Index, entries: Iterable[LeafEntry]) -> _Index:
    for entry in entries:
        chunks = index.setdefault(entry.key[:-2], array('Q'))
        at = int.from_bytes(entry.key[-2:], 'big')
        chunks.extend([0] * (at + 1 - len(chunks)))
        chunks[at] = chunks[at] or entry.offset << _SIZE_BITS | entry.size
    return index


def _completed(piece: 'array[int]', others: list['array[int]']) -> 'array[int]':
    whole = array('Q', piece)
    for other in others:
        whole.extend([0] * (len(other) - len(whole)))
        for at, chunk in enumerate(other):
            whole[at] = whole[at] or chunk
    return whole
