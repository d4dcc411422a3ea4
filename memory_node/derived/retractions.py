"""The insights and procedures that someone has forgotten, so that they are not concluded again."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from memory_node import validation
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.episode import CONCLUSIONS, Episode
from memory_node.reader import Snapshot

CONCLUDED = 'consolidate'  # The source of what sleep concludes
_SHARE_OF_BUDGET, _BYTES_EACH, _MAX_KEPT = 0.01, 80, 10_000


class Retractions(DerivedView):
    """A digest of each one's key. The key itself would keep its words.

    Attributes:
        forgotten: How many other episodes this run has forgotten.
    """

    name = 'undone'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self.forgotten = 0
        self._digests: dict[str, int] = {}  # With the order in which they came
        self._is_suspended = False

    def __contains__(self, key: str) -> bool:
        return _digest(key) in self._digests

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Let what is forgotten meanwhile be concluded again."""
        self._is_suspended = True
        try:
            yield
        finally:
            self._is_suspended = False

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        self._digests[key[0]] = value if isinstance(value, int) else 0

    def remove(self, episode: Episode, record: Mapping[str, Any], *, forgotten: bool) -> None:
        if forgotten and episode.kind in CONCLUSIONS and 'key' in record and not self._is_suspended:
            self.restore((_digest(record['key']),), 1 + max(self._digests.values(), default=0))
            limit = min(_MAX_KEPT, _SHARE_OF_BUDGET * self.table.budget / _BYTES_EACH)
            if len(self._digests) > limit:
                oldest = min(self._digests, key=self._digests.__getitem__)
                del self._digests[oldest]
                self.table.delete((oldest,))

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.word('a digest', validation.as_list('key', key, 1, 1)[0])


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
