"""The `Rows` of the archive."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from memory_node.archive.rows import ROW, to_row
from memory_node.archive.sql import FALSE, Sql
from memory_node.archive.transaction import Transaction
from memory_node.reader import Row, Rows

_ANY_ORDER = Sql('')


class ListedRows(Rows):
    """Rows that have been read."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, at: Any) -> Any:
        return ListedRows(self._rows[at]) if isinstance(at, slice) else self._rows[at]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)


class SqlRows(ListedRows):
    """Rows that are read only when they are looked at. Many are only counted, or tested."""

    def __init__(
        self, txn: Transaction, where: Sql, order: Sql = _ANY_ORDER, limit: int | None = None
    ) -> None:
        self._txn, self.where, self._order, self.limit = txn, where, order, limit

    def __bool__(self) -> bool:
        is_cheap = self.limit is not None or '_rows' in vars(self)
        return bool(self._rows) if is_cheap else self._txn.has_any(self.where)

    @cached_property
    def _rows(self) -> Sequence[Row]:  # type: ignore[override]
        if self.where == FALSE:
            return ()
        order = Sql(f'ORDER BY {self._order}' if self._order else '')
        read = 'SELECT {} FROM memory.episodes e WHERE {} {} LIMIT {}'
        rows = list(map(to_row, self._txn.rows(read, ROW, self.where, order, self.limit)))
        return rows if order else sorted(rows, key=lambda row: row.handle)
