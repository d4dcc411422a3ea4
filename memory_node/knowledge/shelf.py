"""Figures on disk that would grow without end, kept to a share of the budget."""

from typing import Any

from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

Key = tuple[Any, ...]
_SHARE_OF_BUDGET = 0.04
_MOST_BYTES = 64 * 2**20
_OVERHEAD = 80


class Shelf:
    """Pages of plain data, each with the span of time that it covers. The oldest are dropped.

    Only the spans stay in RAM, with the pages that have changed since the last save.
    """

    def __init__(self, store: Store) -> None:
        self.spans: dict[Key, tuple[float, float]] = {}
        self._store = store
        self._sizes: dict[Key, int] = {}
        self._size = 0
        self._changed: dict[Key, Any] = {}

    def note(self, key: Key, packed: bytes) -> None:
        """Take stock of a page that is on disk."""
        first, last, _ = values.unpack(packed)
        self.spans[key] = first, last
        self._weigh(key, packed)

    def read(self, key: Key) -> Any:
        """Return a page, or None."""
        if key in self._changed or key not in self.spans:
            return self._changed.get(key)
        try:
            packed = self._store.get(Table.FIGURES, values.pack(key))
        except values.DamagedValueError:
            return None
        return values.unpack(packed)[2] if packed else None

    def write(self, key: Key, page: Any, first: float, last: float) -> None:
        """Keep a page until the next save, and widen its span."""
        was = self.spans.get(key, (first, last))
        self.spans[key] = min(first, was[0]), max(last, was[1])
        self._changed[key] = page

    def save(self) -> None:
        """Queue the changed pages, and the removal of those that no longer fit."""
        for key, page in self._changed.items():
            packed = values.pack([*self.spans[key], page])
            self._weigh(key, packed)
            self._store.queue.push(Write([(Table.FIGURES, values.pack(key), packed)]))
        self._changed = {}
        while self._size > min(_MOST_BYTES, _SHARE_OF_BUDGET * self._store.budget.data):
            oldest = min(self.spans, key=lambda key: self.spans[key][1])
            self._size -= self._sizes.pop(oldest)
            del self.spans[oldest]
            self._store.queue.push(Write(drops=[(Table.FIGURES, values.pack(oldest))], frees=True))

    def _weigh(self, key: Key, packed: bytes) -> None:
        self._size += len(packed) + _OVERHEAD - self._sizes.get(key, 0)
        self._sizes[key] = len(packed) + _OVERHEAD
