"""One read-only transaction on the archive, and what it has read so far."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from memory_node.archive.database import one_line_errors
from memory_node.archive.rows import ROW, to_row, unpacked
from memory_node.archive.sql import FALSE, Connection, Sql, among, sql, unescaped
from memory_node.episode import Episode
from memory_node.reader import Row
from memory_node.storage.record import Record
from memory_node.validation import Vector


class Space(NamedTuple):
    """An embedding space. `lists` are those of its index; 0 while it has none."""

    id: int
    dimension: int
    made_of: str
    lists: int


class Loaded(NamedTuple):
    """An episode in all its forms."""

    row: Row
    record: Record
    episode: Episode


class Lender(Protocol):
    """Lends a connection that is in a transaction."""

    def __call__(self) -> AbstractContextManager[Connection]: ...


class Transaction:
    """All that it reads is of one moment. Once it has ended, each read has a moment of its own.

    In every statement, `e` names the table that conditions are about.
    """

    def __init__(self, connection: Connection, lend: Lender, now: float) -> None:
        self.connection: Connection | None = connection
        self.now = now
        self._lend = lend
        self._kept: dict[Sql, list[Any]] = {}
        self._loaded: dict[int, Loaded] = {}
        self._vectors: dict[int, dict[int, Vector]] = {}

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        """Give the connection, and turn its errors into ours."""
        with one_line_errors():
            if self.connection:
                yield self.connection
            else:
                with self._lend() as connection:
                    yield connection

    def rows(self, template: str, *values: Any, **named: Any) -> list[Any]:
        """Run a statement. It is not run again in this transaction."""
        statement = sql(template, *values, **named)
        if statement not in self._kept:
            with self.connected() as connection:
                self._kept[statement] = connection.execute(statement, binary=True).fetchall()
        return self._kept[statement]

    def value(self, template: str, *values: Any, **named: Any) -> Any:
        """Return the first column of the first row, or None."""
        return next((row[0] for row in self.rows(template, *values, **named)), None)

    def has_any(self, where: Sql) -> bool:
        """Tell whether any episode passes."""
        found = 'SELECT true FROM memory.episodes e WHERE {} LIMIT 1'
        return where != FALSE and bool(self.value(found, where))

    def numbers(self, where: Sql, order: Sql, limit: int) -> list[int]:
        """Return the numbers of the first episodes that pass."""
        first = 'SELECT number FROM memory.episodes e WHERE {} ORDER BY {} LIMIT {}'
        return [] if where == FALSE else [n for (n,) in self.rows(first, where, order, limit)]

    def total(self, where: Sql) -> int:
        """Count the episodes that pass a test of the columns that `memory.counts` has."""
        return self.value('SELECT sum(count)::int8 FROM memory.counts e WHERE {}', where) or 0

    def load(self, numbers: Iterable[int]) -> list[Loaded]:
        """Return those of some episodes that exist, in order."""
        wanted = list(numbers)
        if new := set(wanted) - self._loaded.keys():
            read = 'SELECT record, local, {} FROM memory.episodes e WHERE {}'
            for record, local, *row in self.rows(read, ROW, among('number', new)):
                self._loaded[row[0]] = Loaded(to_row(row), *unpacked(record, local))
        return [self._loaded[number] for number in wanted if number in self._loaded]

    def vectors(self, numbers: Iterable[int]) -> dict[int, dict[int, Vector]]:
        """Return by number some episodes' vectors, by the id of their space."""
        wanted = list(numbers)
        if set(wanted) - self._vectors.keys():
            # Whoever has read some episodes often goes on to ask for each one's vectors.
            new = {*wanted, *self._loaded} - self._vectors.keys()
            read = 'SELECT number, space, halfvec_send(vector) FROM memory.vectors WHERE {}'
            found = self.rows(read, among('number', new))
            self._vectors |= {number: {} for number in new}
            for number, space, sent in found:
                self._vectors[number][space] = np.frombuffer(sent[4:], '>f2').astype(np.float32)
        return {number: self._vectors[number] for number in wanted}

    @cached_property
    def spaces(self) -> dict[str, Space]:
        """The embedding spaces by name."""
        found = self.rows('SELECT name, id, dimension, made_of, lists FROM memory.spaces')
        return {unescaped(name): Space(*rest) for name, *rest in found}

    @cached_property
    def sizes(self) -> dict[int, int]:
        """How many vectors each space has, by its id."""
        sizes = dict.fromkeys((space.id for space in self.spaces.values()), 0)
        for _, spaces, count, _, _ in self.outline:
            for space in spaces:
                sizes[space] += count
        return sizes

    @cached_property
    def outline(self) -> list[tuple[int, list[int], int, int, bool]]:
        """For each combination of traits and spaces: the episodes, their words, any summary."""
        return self.rows(
            """
            SELECT traits, spaces, sum(count)::int8, sum(length)::int8, bool_or(kind = 'summary')
            FROM memory.outline GROUP BY 1, 2
            """
        )

    @cached_property
    def span(self) -> tuple[float | None, float | None]:
        """When the first episode began and the last ended."""
        ((first, last),) = self.rows('SELECT min(stamp), max(last_seen) FROM memory.episodes')
        return first, last

    @cached_property
    def has_summaries(self) -> bool:
        """Whether any episode may stand for several."""
        return any(row[-1] for row in self.outline)
