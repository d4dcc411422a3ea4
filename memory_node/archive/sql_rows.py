"""The `Rows` of the archive."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from memory_node.archive.rows import ROW, to_row
from memory_node.archive.sql import FALSE, TRUE, Sql, all_of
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
    """Rows that are read only when they are looked at. Many are only counted, or tested.

    `order` may come in parts: a test for the rows of each, and the order within it.
    """

    def __init__(
        self,
        txn: Transaction,
        where: Sql,
        order: Sql | list[tuple[Sql, Sql]] = _ANY_ORDER,
        limit: int | None = None,
    ) -> None:
        self._txn, self.where, self._order, self.limit = txn, where, order, limit

    def __bool__(self) -> bool:
        is_cheap = self.limit is not None or '_rows' in vars(self)
        return bool(self._rows) if is_cheap else self._txn.has_any(self.where)

    def outcomes(self) -> Counter[str]:
        if self.limit is not None:
            return super().outcomes()
        each = 'SELECT outcome, count(*) FROM memory.episodes e WHERE {} GROUP BY 1'
        return Counter(dict(self._txn.rows(each, self.where)))

    @cached_property
    def _rows(self) -> Sequence[Row]:  # type: ignore[override]
        read, rows = 'SELECT {} FROM memory.episodes e WHERE {} {} LIMIT {}', list[Row]()
        for test, by in self._order if isinstance(self._order, list) else [(TRUE, self._order)]:
            room = None if self.limit is None else self.limit - len(rows)
            if self.where != FALSE and room != 0:
                given = all_of((self.where, test)), Sql(by and f'ORDER BY {by}'), room
                rows += map(to_row, self._txn.rows(read, ROW, *given))
        return rows if self._order else sorted(rows, key=lambda row: row.handle)
