"""What the passes of one cycle share: reading in slices, and storing conclusions."""

from collections import Counter
from collections.abc import Generator
from typing import Any, TypeVar

from memory_node import draft
from memory_node.derived.retractions import CONCLUDED, Retractions
from memory_node.engine import Engine
from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.query import Filters
from memory_node.reader import Reader, Row, RowOrder, Rows

_Item = TypeVar('_Item')
Sliced = Generator[None, None, _Item]  # Work that yields between slices, and returns a result
_READ_AT_ONCE = 32


class Cycle:
    """A pass is a generator that is given this, and yields between slices of a few milliseconds.

    It never holds a snapshot across a yield, so recall goes on beside it.
    """

    def __init__(self, engine: Engine) -> None:
        self.reader: Reader = engine.reader
        self.writer = engine.writer
        self.text_space = engine.encoders.text.space if engine.encoders.text else ''
        self.counts: Counter[str] = Counter()
        self.concluded: list[str] = []
        with self.reader.snapshot() as snapshot:
            self._forgotten = snapshot.view(Retractions).forgotten

    def is_outdated(self) -> bool:
        """Tell whether an episode was forgotten since it began. What it has read may quote that."""
        with self.reader.snapshot() as snapshot:
            return snapshot.view(Retractions).forgotten != self._forgotten

    def select(self, filters: Filters, order: RowOrder = 'any', limit: int | None = None) -> Rows:
        """Select rows in a snapshot of their own."""
        with self.reader.snapshot() as snapshot:
            return snapshot.select(filters, order, limit)

    def read(self, rows: Rows) -> Sliced[list[tuple[Row, Episode]]]:
        """Read the episodes that are still there."""
        found: list[tuple[Row, Episode]] = []
        for at in range(0, len(rows), _READ_AT_ONCE):
            yield
            with self.reader.snapshot() as snapshot:
                some = {row.id: row for row in rows[at : at + _READ_AT_ONCE]}
                found += ((some[episode.id], episode) for episode in snapshot.read(some.values()))
        return found

    def is_undone(self, key: str) -> bool:
        """Tell whether someone has forgotten what was concluded under a key."""
        with self.reader.snapshot() as snapshot:
            return key in snapshot.view(Retractions)

    def conclude(self, key: str, **fields: Any) -> None:
        """Store an insight or a procedure, or replace those fields of the one with that key.

        Lists and maps are replaced too. One that someone has forgotten is not stored again.
        """
        conclusion = draft.of_episode({'key': key, 'source': CONCLUDED, **fields})
        with self.reader.snapshot():
            if self.is_undone(key) or self.is_outdated():
                return
            if known := self.writer.id_for(key, ns=DEFAULT_NAMESPACE):
                self.writer.restate(known, conclusion)
            else:
                self.concluded += self.writer.add([conclusion], durable=False)
                self.counts[f'{fields["kind"]}s'] += 1

    def withdraw(self, key: str) -> None:
        """Delete a conclusion that the evidence no longer bears out. It may be made again."""
        with self.reader.snapshot():
            if known := self.writer.id_for(key, ns=DEFAULT_NAMESPACE):
                self.writer.discard(known)
