"""When episodes were recalled: a log that is appended to, and now and then a checkpoint.

Saving each count in place would rewrite a page for every hit of every recall.
"""

from collections.abc import Iterator
from typing import Any

from memory_node.storage import values
from memory_node.storage.environment import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

Use = tuple[int, float]  # The number of an episode's id, and when it was recalled
Summary = list[Any]  # That number, how often in all, then the times of the newest uses
_ROWS_PER_VALUE = 4096


class UseLog:
    """Entries in order. A checkpoint replaces all before it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._next = 0
        self._logged = 0
        self._checkpointed = 0

    def read(self) -> Iterator[tuple[list[Summary], list[Use]]]:
        """Yield the summaries and the uses of each entry, oldest first."""
        for key, value in self._store.scan(Table.USES):
            self._next = int.from_bytes(key, 'big') + 1
            if value is not None:
                entry = values.unpack(value)
                summaries, uses = entry.get('summaries', []), entry.get('uses', [])
                self._checkpointed += len(summaries)
                self._logged += len(uses)
                yield summaries, uses

    @property
    def is_long(self) -> bool:
        """Whether a checkpoint would now cost little beside what the log has cost."""
        return self._logged > max(2 * self._checkpointed, self._store.budget.data // 2000)

    def append(self, uses: list[Use]) -> Write:
        """Return the write that logs some uses."""
        self._logged += len(uses)
        return Write([self._entry({'uses': uses})])

    def checkpoint(self, summaries: list[Summary]) -> Write:
        """Return the write that replaces the whole log."""
        self._logged, self._checkpointed = 0, len(summaries)
        entries = [
            self._entry({'summaries': summaries[at : at + _ROWS_PER_VALUE]})
            for at in range(0, len(summaries), _ROWS_PER_VALUE)
        ]
        return Write(entries, drops=[(Table.USES, b'\0')])

    def _entry(self, entry: dict[str, Any]) -> tuple[Table, bytes, bytes]:
        self._next += 1
        return Table.USES, (self._next - 1).to_bytes(8, 'big'), values.pack(entry)
