"""A walk over every tree of an LMDB file, to learn whether LMDB can open it safely."""

import struct
from array import array
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np

from memory_node.storage.layout import Table
from memory_node.storage.recovery.pages import (
    FIRST,
    HEADER,
    NO_PAGE,
    TREE,
    BadPageError,
    BTree,
    LeafEntry,
    LmdbFile,
    MetaPage,
)

_FREE, _MAIN = b'the free list', b'the list of tables'
_MAX_DEPTH = 32
_UNSEEN, _IN_USE, _UNUSED = range(3)


class IntegrityScan:
    """What is wrong with a file's structure, and what can still be reached in it.

    It reads branches and leaves, which are a small part of a store of images.

    Attributes:
        problems: Empty if the structure is sound.
        commit: The id of the last transaction; 0 if it is not known.
        leaves: By table, the leaves that its root leads to.
        value_pages: The pages that hold one chunk each. They are not read.
        trees: By table.
        knows_free: Whether the free list is intact, so that every other page is in use.
    """

    def __init__(self, pages: LmdbFile, but_for: Collection[Table] = ()) -> None:
        """Walk every tree `but_for` those of some tables."""
        self.trees: dict[bytes, BTree] = {}
        self._left_out = {table.value for table in but_for}
        self.problems: list[str] = []
        self.leaves: dict[bytes, list[int]] = {}
        self.value_pages = array('Q')
        self.knows_free = False
        self._pages = pages
        self._counted: Counter[str] = Counter()
        self._kept: list[LeafEntry] = []
        self._gaps: dict[bytes, list[tuple[bytes, bytes | None]]] = {}
        self._has_unknown_tree = bool(but_for)
        meta = self._newest_meta()
        self.commit = meta.commit if meta else 0
        reached = meta.last_page + 1 if meta else pages.count()
        self._state = bytearray(min(reached, pages.count()))
        if meta is None:
            return
        self._read_free_list(meta)
        self._read_tables(meta.main)
        accounted = len(self._state) - self._state.count(_UNSEEN) + self._counted['past the end']
        if not self.problems and not self._has_unknown_tree and accounted != reached - FIRST:
            self.problems.append(f'{abs(reached - FIRST - accounted)} pages are unaccounted for')
            self.knows_free = False

    def strays(self) -> list[int]:
        """Return the pages that no root leads to, and that are not known to be free."""
        state = np.frombuffer(self._state, np.uint8)
        found: list[int] = (np.flatnonzero(state[FIRST:] == _UNSEEN) + FIRST).tolist()
        return found

    def may_lack(self, table: Table, key: bytes) -> bool:
        """Tell whether a key belongs in a part of its table that could not be read."""
        gaps = self._gaps.get(table.value, [(b'', None)])
        return any(low <= key and (high is None or key < high) for low, high in gaps)

    def _newest_meta(self) -> MetaPage | None:
        metas = []
        for number in range(FIRST):
            try:
                meta = self._pages.meta(number)
            except BadPageError as error:
                self.problems.append(str(error))
                continue
            # LMDB takes the later meta page, so a flipped bit would undo a commit.
            true_commit = self._last_to_free(meta.free) or meta.commit
            if true_commit != meta.commit or (meta.commit and meta.commit % 2 != number):
                self.problems.append(f'page {number} has the wrong commit number')
            metas.append((true_commit, meta))
        return max(metas)[1] if metas else None

    def _last_to_free(self, free: BTree) -> int:
        """Return the last commit that freed a page, or 0. Every commit but the first frees one."""
        try:
            number = free.root
            for _ in range(min(free.depth, _MAX_DEPTH) - 1):
                number = self._pages.children(number)[-1][1]
            return int.from_bytes(self._pages.entries(number)[-1].key, 'little')
        except BadPageError:
            return 0

    def _read_free_list(self, meta: MetaPage) -> None:
        known = len(self.problems)
        for entry in self._walk(_FREE, meta.free):
            try:
                data = self._pages.read(entry.offset, min(entry.size, 8 * len(self._state) + 2**16))
                (count,) = struct.unpack_from('<Q', data)
                for number in struct.unpack_from(f'<{count}Q', data, 8):
                    if len(self._state) <= number <= meta.last_page:  # Freed, and never written
                        self._counted['past the end'] += 1
                    else:
                        self._claim(number, _UNUSED)
            except (BadPageError, struct.error) as error:
                self.problems.append(f'{_FREE.decode()}: {error}')
        self.knows_free = len(self.problems) == known

    def _read_tables(self, main: BTree) -> None:
        trees = self.trees
        for entry in self._walk(_MAIN, main):
            if entry.size == TREE.size and not entry.overflow:
                trees[entry.key] = BTree(*TREE.unpack(self._pages.read(entry.offset, entry.size)))
        missing = [table.value.decode() for table in Table if table.value not in trees]
        if missing:
            self.problems.append(f'these tables cannot be found: {", ".join(missing)}')
        ours = {table.value for table in Table}
        for name, tree in trees.items():
            if name in self._left_out:
                continue
            if name in ours or not (missing or tree.flags):
                self._walk(name, tree)
            else:  # A table with a damaged name, or a later release's with another layout
                self._has_unknown_tree = True

    def _walk(self, name: bytes, tree: BTree) -> list[LeafEntry]:
        """Visit a tree. Returns the entries of the free list and of the list of tables only."""
        known, counted = len(self.problems), self._counted
        self.leaves[name], self._gaps[name], self._kept = [], [], []
        for part in ('branches', 'leaves', 'overflows', 'entries'):
            counted[part] = 0
        if tree.root != NO_PAGE and 0 < tree.depth <= _MAX_DEPTH:
            self._visit(name, tree.root, tree.depth, b'', None)
        found = counted['branches'], counted['leaves'], counted['overflows'], counted['entries']
        is_empty = tree.root == NO_PAGE
        wrong = (tree.flags and name != _FREE) or found != tree[3:7] or is_empty != (not tree.depth)
        if wrong and len(self.problems) == known:
            self.problems.append(f'{name.decode(errors="replace")}: its page counts are wrong')
            self._gaps[name].append((b'', None))
        return self._kept

    def _visit(self, name: bytes, number: int, depth: int, low: bytes, high: bytes | None) -> None:
        try:
            if depth == 1:
                self._visit_leaf(name, number, low, high)
                return
            children = self._pages.children(number)
            keys = _comparable(name, [key for key, _ in children[1:]])
            check_order(number, keys, low, high)
            self._claim(number)
        except BadPageError as error:
            self.problems.append(f'{name.decode(errors="replace")}: {error}')
            self._gaps[name].append((low, high))
            return
        self._counted['branches'] += 1
        for (_, child), start, end in zip(children, [low, *keys], [*keys, high], strict=True):
            self._visit(name, child, depth - 1, start, end)

    def _visit_leaf(self, name: bytes, number: int, low: bytes, high: bytes | None) -> None:
        entries = self._pages.entries(number, of_trees=name == _MAIN)
        check_order(number, _comparable(name, [entry.key for entry in entries]), low, high)
        self._claim(number)
        self.leaves[name].append(number)
        self._counted['leaves'] += 1
        self._counted['entries'] += len(entries)
        if name in (_FREE, _MAIN):
            self._kept += entries
        room = self._pages.size - HEADER
        for _, _, size, first in entries:
            if not first:
                continue
            length = 1
            if name == _FREE or size > room:
                length = self._pages.run_length(first)
                if size > length * self._pages.size - HEADER:
                    raise BadPageError(f'the value on page {first} is longer than its pages')
            else:
                self.value_pages.append(first)
            self._counted['overflows'] += length
            for page in range(first, first + length):
                self._claim(page)

    def _claim(self, number: int, state: int = _IN_USE) -> None:
        if not FIRST <= number < len(self._state):
            raise BadPageError(f'page {number} is past the end of the file')
        if self._state[number]:
            if self._state[number] == _UNUSED:  # The free list or a branch is wrong.
                self.knows_free, self._state[number] = False, _UNSEEN
            raise BadPageError(f'page {number} is referenced twice')
        self._state[number] = state


def broken_value_pages(pages: LmdbFile, numbers: Iterable[int]) -> set[int]:
    """Return the pages of chunks whose headers are wrong. LMDB reads those to delete them."""
    broken = set()
    for number in sorted(numbers):
        try:
            if pages.run_length(number) != 1:
                broken.add(number)
        except BadPageError:
            broken.add(number)
    return broken


def _comparable(name: bytes, keys: list[bytes]) -> list[bytes]:
    return [key[::-1] for key in keys] if name == _FREE else keys


def check_order(number: int, keys: list[bytes], low: bytes, high: bytes | None) -> None:
    """Raise unless a page's keys ascend, from `low` up to `high`."""
    outside = keys and (keys[0] < low or not keys[0] or (high is not None and keys[-1] >= high))
    if outside or any(first >= second for first, second in pairwise(keys)):
        raise BadPageError(f'the keys of page {number} are out of order')
