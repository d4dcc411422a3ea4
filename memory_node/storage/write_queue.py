"""Writes that wait for their commit, and can be read meanwhile."""

import threading
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from memory_node.errors import MemoryNodeError
from memory_node.storage.layout import INDEXED, Table, slot_of


@dataclass(eq=False, slots=True)
class Write:
    """Changes that reach the disk together or not at all: first `drops`, then `puts`.

    `owner` is the `Id.number` of the episode that it adds to. A write that `grows` the store is
    refused when the budget has no room for it. Any other may use the reserve, so that a full
    store can still be unpinned, and one that `frees` room never causes an eviction.
    """

    puts: list[tuple[Table, bytes, bytes]] = field(default_factory=list)
    drops: list[tuple[Table, bytes]] = field(default_factory=list)
    owner: int | None = None
    grows: bool = False
    frees: bool = False
    size: int = 0  # The bytes of its values, once it is queued
    done: bool = False
    error: MemoryNodeError | None = None

    @property
    def episodes(self) -> int:
        """About how many episodes it touches. Removing one takes three drops."""
        return len(self.drops) // 3 or 1

    def measure(self) -> int:
        """Bring `size` up to date, and return it."""
        size = 0
        for _, _, value in self.puts:
            size += len(value)
        self.size = size
        return size


def slots_of(writes: Collection[Write]) -> set[int]:
    """Return the slots whose record or vectors some writes change."""
    put = {slot_of(key) for write in writes for table, key, _ in write.puts if table in INDEXED}
    return put | {slot_of(key) for write in writes for of, key in write.drops if of in INDEXED}


class WriteQueue:
    """Writes in the order that they must be committed. No method waits for the disk."""

    def __init__(self) -> None:
        self.size = 0
        self._writes: deque[Write] = deque()
        self._latest: dict[tuple[Table, bytes], bytes] = {}
        self._owners: dict[int | None, int] = {}  # How many writes each has here
        self._cancelled: set[int] = set()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._writes)

    def push(self, write: Write, *, first: bool = False) -> None:
        """Add a write: at the back, or ahead of all the others."""
        with self._lock:
            if first:
                self._writes.appendleft(write)
            else:
                self._writes.append(write)
            self.size += write.measure()
            self._owners[write.owner] = self._owners.get(write.owner, 0) + 1
            for table, key, value in write.puts:
                self._latest[table, key] = value

    def get(self, table: Table, key: bytes) -> bytes | None:
        """Return the newest queued value of a key."""
        return self._latest.get((table, key))

    def values_of(self, table: Table) -> dict[bytes, bytes]:
        """Return the newest queued value of each key of a table."""
        with self._lock:
            return {key: value for (of, key), value in self._latest.items() if of is table}

    def last(self) -> Write | None:
        """Return the write that would be committed last."""
        with self._lock:
            return self._writes[-1] if self._writes else None

    def owners(self) -> list[int]:
        """Return the episodes that have writes waiting."""
        with self._lock:
            return [owner for owner in self._owners if owner is not None]

    def unsettled(self) -> set[int]:
        """Return the slots of the writes that wait, and of those that were cancelled."""
        with self._lock:
            return self._cancelled | slots_of(self._writes)

    def head(self, max_bytes: int, overhead: int) -> list[Write]:
        """Return the first writes, up to `max_bytes` with `overhead` for each; at least one."""
        batch: list[Write] = []
        with self._lock:
            for write in self._writes:
                max_bytes -= write.size + overhead * write.episodes
                if max_bytes < 0 and batch:
                    break
                batch.append(write)
        return batch

    def finish(self, batch: list[Write]) -> None:
        """Take the first writes off the queue, now that they are on disk."""
        with self._lock:
            for write in batch:
                self._writes.popleft()
                self._retire(write)

    def cancel(self, write: Write, error: MemoryNodeError) -> None:
        """Cancel a write, and the later writes to its episode, which build on it."""
        with self._lock:
            waiting = list(self._writes)
            at = waiting.index(write)
            later = [w for w in waiting[at + 1 :] if w.owner == write.owner is not None]
            for cancelled in (write, *later):
                cancelled.error = error
                self._cancelled |= slots_of([cancelled])
                self._retire(cancelled)
            self._writes = deque(w for w in waiting if not w.done)
            self._latest = _newest_values(self._writes)

    def _retire(self, write: Write) -> None:
        write.done = True
        self.size -= write.size
        if others := self._owners.pop(write.owner) - 1:
            self._owners[write.owner] = others
        for table, key, value in write.puts:
            if self._latest.get((table, key)) is value:
                del self._latest[table, key]


def _newest_values(writes: Iterable[Write]) -> dict[tuple[Table, bytes], bytes]:
    return {(table, key): value for write in writes for table, key, value in write.puts}
