"""How far this robot has read each peer's feed. It is kept on disk, so a restart costs nothing."""

from collections import deque

from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

_NAME = 'cursor '
_MAX_KEPT = 1000


class Cursors:
    """By a peer's run: a change, and a digest of the terms that it was reached under.

    A cursor is saved only once all that it stands for is on disk.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        found = []
        for packed_key, packed in store.scan(Table.META):
            key = values.unpack(packed_key)
            if packed and isinstance(key, str) and key.startswith(_NAME):
                found.append((*values.unpack(packed)[:3], int(key.removeprefix(_NAME), 16)))
        self._saves = max((one[0] for one in found), default=0)
        self._saved = {origin: (change, terms) for _, change, terms, origin in sorted(found)}
        self._unsaved: dict[int, deque[tuple[int, int, list[Write]]]] = {}

    def get(self, origin: int, terms: int) -> int | None:
        """Return the last change that was read of a run, if any was under these terms."""
        waiting = self._unsaved.get(origin)
        change, was = waiting[-1][:2] if waiting else self._saved.get(origin, (None, None))
        return change if was == terms else None

    def advance(self, origin: int, change: int, terms: int, writes: list[Write]) -> None:
        """Move a cursor on, given the writes that stored what was read."""
        self._unsaved.setdefault(origin, deque()).append((change, terms, writes))

    def save(self) -> list[int]:
        """Queue the cursors that can be. Returns the runs for which a write failed."""
        failed = []
        for origin, waiting in list(self._unsaved.items()):
            reached = None
            while waiting and all(write.done for write in waiting[0][2]):
                change, terms, writes = waiting.popleft()
                if any(write.error for write in writes):
                    failed.append(origin)
                    waiting.clear()
                else:
                    reached = change, terms
            if reached:
                self._put(origin, reached)
            if not waiting:
                del self._unsaved[origin]
        return failed

    def _put(self, origin: int, cursor: tuple[int, int]) -> None:
        self._saves += 1
        self._saved.pop(origin, None)
        self._saved[origin] = cursor
        write = Write([(Table.META, _key(origin), values.pack([self._saves, *cursor]))])
        if len(self._saved) > _MAX_KEPT:
            oldest = next(iter(self._saved))
            del self._saved[oldest]
            write.drops.append((Table.META, _key(oldest)))
        self._store.queue.push(write)


def _key(origin: int) -> bytes:
    return values.pack(f'{_NAME}{origin:016x}')
