"""The pages of an LMDB 0.9 file, read without LMDB.

LMDB trusts its file, and a damaged page can crash it. This maps nothing and checks every offset.
"""

import os
import struct
from pathlib import Path
from typing import NamedTuple

HEADER = 16
FIRST = 2  # The pages before it are the two meta pages.
BRANCH, LEAF, OVERFLOW = 1, 2, 4
_INTEGER_KEYS = 8
NO_PAGE = 2**64 - 1
TREE = struct.Struct('<IHH5Q')
_PAGE = struct.Struct('<Q2xHHH')
_RUN = struct.Struct('<Q2xHI')
_NODE = struct.Struct('<IHH')
_META = struct.Struct(f'<Q2xH4xII8xQ{TREE.size}s{TREE.size}sQQ')
_META_START = (8, 0xBEEFC0DE, 1)  # Its flag, LMDB's magic number, and the version of its format
_PAGE_SIZES = (4096, 8192, 16384, 32768)
_MAX_MAP_SIZE = 2**41
_IS_OVERFLOW, _IS_TREE = 1, 2


class BadPageError(Exception):
    """A page is not what it should be."""


class BTree(NamedTuple):
    """A B-tree's root, and LMDB's counts of its pages and entries."""

    page_size: int
    flags: int
    depth: int
    branches: int
    leaves: int
    overflows: int
    entries: int
    root: int


class MetaPage(NamedTuple):
    """One of the two pages that commits write in turn. Each is the root of a whole snapshot."""

    commit: int
    free: BTree
    main: BTree
    last_page: int


class LeafEntry(NamedTuple):
    """A key of a leaf, and where in the file its value lies. `overflow` is its own page, or 0."""

    key: bytes
    offset: int
    size: int
    overflow: int


class LmdbFile:
    """An LMDB file, open for reading. A method that finds damage raises `BadPageError`."""

    def __init__(self, file: Path) -> None:
        self._file = os.open(file, os.O_RDONLY)
        self.size = self._page_size()

    def close(self) -> None:
        """Close the file."""
        os.close(self._file)

    def identity(self) -> tuple[int, int]:
        """Return the file's device and inode."""
        found = os.fstat(self._file)
        return found.st_dev, found.st_ino

    def count(self) -> int:
        """Return how many whole pages the file has."""
        return os.fstat(self._file).st_size // self.size

    def read(self, offset: int, size: int) -> bytes:
        """Return some bytes of the file."""
        try:
            data = os.pread(self._file, size, offset)
        except (OSError, OverflowError) as error:
            raise BadPageError(f'page {offset // self.size} cannot be read: {error}') from None
        if len(data) < size:
            raise BadPageError(f'page {offset // self.size} is past the end of the file')
        return data

    def meta(self, number: int) -> MetaPage:
        """Return meta page 0 or 1."""
        raw = b''
        while raw != (raw := self.read(number * self.size, _META.size)):
            pass  # A writer may be in the middle of it.
        own, flags, magic, version, map_size, free, main, last, commit = _META.unpack(raw)
        meta = MetaPage(commit, BTree(*TREE.unpack(free)), BTree(*TREE.unpack(main)), last)
        sound = (own, (flags, magic, version)) == (number, _META_START)
        sound &= (meta.free.flags, meta.main.flags, meta.main.page_size) == (_INTEGER_KEYS, 0, 0)
        if not sound or meta.free.page_size != self.size or map_size > _MAX_MAP_SIZE:
            raise BadPageError(f'page {number} is not an LMDB meta page')
        return meta

    def children(self, number: int) -> list[tuple[bytes, int]]:
        """Return a branch's pages, each with its lowest key. LMDB omits the first key."""
        page, starts, room = self._nodes(number, BRANCH)
        found = []
        for at in starts:
            low, high, length = _NODE.unpack_from(page, at)
            found.append((page[at + 8 : at + 8 + length], low | high << 32))
            room -= (9 + length) & ~1
        if room:
            raise BadPageError(f'the entries of page {number} do not add up')
        return found

    def entries(
        self, number: int, *, of_trees: bool = False, strict: bool = True
    ) -> list[LeafEntry]:
        """Return a leaf's entries. Unless `strict`, only the values' CRCs will reveal damage."""
        page, starts, room = self._nodes(number, LEAF)
        found, base = [], number * self.size
        for at in starts:
            size, flags, length = _NODE.unpack_from(page, at)
            end = at + 8 + length
            if flags == _IS_OVERFLOW:
                own = int.from_bytes(page[end : end + 8], 'little')
                found.append(LeafEntry(page[at + 8 : end], own * self.size + HEADER, size, own))
                room -= (17 + length) & ~1
            else:
                found.append(LeafEntry(page[at + 8 : end], base + end, size, 0))
                room -= (9 + length + size) & ~1
                if strict and flags != _IS_TREE * of_trees:
                    raise BadPageError(f'an entry of page {number} has unknown flags')
        if strict and room:
            raise BadPageError(f'the entries of page {number} do not add up')
        return found

    def run_length(self, number: int) -> int:
        """Return how many pages the value that starts on an overflow page has."""
        own, flags, length = _RUN.unpack(self.read(number * self.size, HEADER))
        if (own, flags) != (number, OVERFLOW):
            raise BadPageError(f'page {number} is not the page of a value')
        return int(length)

    def _nodes(self, number: int, kind: int) -> tuple[bytes, tuple[int, ...], int]:
        """Return a page, where its entries start, and the bytes that they should fill."""
        page = self.read(number * self.size, self.size)
        own, flags, lower, upper = _PAGE.unpack_from(page)
        if (own, flags) != (number, kind) or lower % 2 or not HEADER < lower <= upper < self.size:
            raise BadPageError(f'page {number} has a broken header')
        starts = struct.unpack_from(f'<{(lower - HEADER) // 2}H', page, HEADER)
        if min(starts) != upper or max(starts) > self.size - 8 or len(set(starts)) < len(starts):
            raise BadPageError(f'page {number} has a broken list of entries')
        return page, starts, self.size - upper

    def _page_size(self) -> int:
        """Infer the page size from the page numbers, since a meta page may be damaged."""

        def fits(size: int) -> int:
            starts = ((n, os.pread(self._file, 8, n * size)) for n in range(1, 16))
            return sum(start == number.to_bytes(8, 'little') for number, start in starts)

        try:
            return max(_PAGE_SIZES, key=fits)
        except OSError:
            return _PAGE_SIZES[0]
