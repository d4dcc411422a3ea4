"""The `Rows` of a store on this computer."""

from collections.abc import Iterator
from typing import Any

from memory_node.arrays import Slots
from memory_node.engine.catalog import Catalog
from memory_node.reader import Row, Rows

_FEW_ROWS, _MANY_ROWS = 4, 256


class SlotRows(Rows):
    """Rows that are made only when they are looked at."""

    def __init__(self, catalog: Catalog, slots: Slots, numbers: Any = None, revision: int = -1):
        self._catalog, self.slots = catalog, slots
        if numbers is None:
            numbers, revision = catalog.index.columns['number'].take(slots), catalog.index.revision
        self._numbers, self._revision = numbers, revision

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return SlotRows(self._catalog, self.slots[at], self._numbers[at], self._revision)
        return self._catalog.index.columns.row(self.slots.item(at))

    def __iter__(self) -> Iterator[Row]:
        columns = self._catalog.index.columns
        for start in range(0, len(self.slots), _MANY_ROWS):
            with self._catalog.lock:
                slots = self[start : start + _MANY_ROWS].remaining()
                if len(slots) <= _FEW_ROWS:
                    rows = list(map(columns.row, slots.tolist()))
                else:
                    rows = list(map(Row, *(columns.field(name, slots) for name in Row._fields)))
            yield from rows

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        return start + int(self.slots[start:stop].tolist().index(value.handle))

    def field(self, name: str) -> list[Any]:
        return self._catalog.index.columns.field(name, self.slots)

    def remaining(self) -> Slots:
        """Return the slots that still hold the same episode."""
        index = self._catalog.index
        if index.revision == self._revision:
            return self.slots
        return self.slots.compress(index.columns['number'].take(self.slots) == self._numbers)
