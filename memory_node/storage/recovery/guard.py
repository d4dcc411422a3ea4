"""Checking only the pages that a read is about to need.

After a crash, a damaged page could crash LMDB too. Checking all of a large file first would keep
the first answer waiting, so until that is done each read is checked by itself.
"""

from bisect import bisect_right
from pathlib import Path

from memory_node.storage import folder
from memory_node.storage.layout import Table
from memory_node.storage.recovery.integrity import IntegrityScan, check_order
from memory_node.storage.recovery.pages import FIRST, HEADER, NO_PAGE, BadPageError, LmdbFile

_FROM_PAGES = 2**13  # Fewer are all checked in a fraction of a second.
_MAX_DEPTH = 32
_MAX_BRANCHES = 256
_LARGE = (Table.EPISODES, Table.VECTORS, Table.BLOBS, Table.FIGURES, Table.USES)
_LAST = b'\xff' * 512


class PageGuard:
    """Guards the file as of one transaction. `reads` is its identity, and that transaction."""

    def __init__(self, path: Path, pages: LmdbFile) -> None:
        """Check all but the large tables, or raise `BadPageError`."""
        self._path, self._pages = path, pages
        scan = IntegrityScan(pages, but_for=_LARGE)
        if scan.problems:
            raise BadPageError(scan.problems[0])
        meta = max(map(pages.meta, range(FIRST)))
        self.reads = pages.identity(), meta.commit
        self._trees = scan.trees
        self._is_sound = bytearray(min(meta.last_page + 1, pages.count()))  # By leaf
        self._branches: dict[int, tuple[list[bytes], list[int]]] = {}

    @classmethod
    def of(cls, path: Path) -> 'PageGuard | None':
        """Return None if the whole file should be checked now: it is small, or seems damaged."""
        pages = LmdbFile(path / folder.DATA)
        try:
            if pages.meta(0).last_page >= _FROM_PAGES:
                return cls(path, pages)
        except BadPageError:
            pass
        pages.close()
        return None

    def close(self) -> None:
        """Close the file."""
        self._pages.close()

    def check(self, table: Table, prefix: bytes) -> None:
        """Raise `DamagedStoreError` unless LMDB can safely read the keys that start so."""
        tree = self._trees[table.value]
        if tree.root == NO_PAGE:
            return
        try:
            if tree.flags or not 0 < tree.depth <= _MAX_DEPTH:
                raise BadPageError('its root is broken')
            self._visit(tree.root, tree.depth, (prefix, prefix + _LAST), b'', None)
        except BadPageError as error:
            raise folder.DamagedStoreError(self._path, f'{table.value.decode()}: {error}') from None

    def _visit(
        self, number: int, depth: int, span: tuple[bytes, bytes], low: bytes, high: bytes | None
    ) -> None:
        if number >= len(self._is_sound):
            raise BadPageError(f'page {number} is past the end of the file')
        if depth == 1:
            self._check_leaf(number, low, high)
            return
        keys, children = self._branches.get(number) or self._branch(number)
        check_order(number, keys[:1] + keys[1:][-1:], low, high)
        first, last = (bisect_right(keys, key) for key in span)
        # A cursor steps on to the next leaf, to see whether the span goes on there.
        for at in range(first, min(last + 2, len(children))):
            bounds = keys[at - 1] if at else low, keys[at] if at < len(keys) else high
            self._visit(children[at], depth - 1, span, *bounds)

    def _branch(self, number: int) -> tuple[list[bytes], list[int]]:
        children = self._pages.children(number)
        keys = [key for key, _ in children[1:]]
        check_order(number, keys, b'', None)
        if len(self._branches) >= _MAX_BRANCHES:
            self._branches.clear()
        self._branches[number] = keys, [child for _, child in children]
        return self._branches[number]

    def _check_leaf(self, number: int, low: bytes, high: bytes | None) -> None:
        if self._is_sound[number]:
            return
        entries, size = self._pages.entries(number), self._pages.size
        check_order(number, [entry.key for entry in entries], low, high)
        for entry in entries:
            fits = FIRST <= entry.overflow < len(self._is_sound) and entry.size <= size - HEADER
            if entry.overflow and not fits:
                raise BadPageError(f'a value of page {number} is not within the file')
        self._is_sound[number] = True
