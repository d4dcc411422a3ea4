"""The insights and procedures that someone has forgotten, so that they are not concluded again."""

import hashlib
from collections.abc import Mapping
from typing import Any

from memory_node import validation
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.episode import CONCLUSIONS, Episode
from memory_node.reader import Snapshot


class Retractions(DerivedView):
    """A digest of each one's key. The key itself would keep its words."""

    name = 'undone'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._digests: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return _digest(key) in self._digests

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        self._digests.add(key[0])

    def remove(self, episode: Episode, record: Mapping[str, Any], *, forgotten: bool) -> None:
        if forgotten and episode.kind in CONCLUSIONS and 'key' in record:
            self.restore((_digest(record['key']),), True)

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.word('a digest', validation.as_list('key', key, 1, 1)[0])


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
