"""Writes that wait for their commit, and can be read meanwhile."""

import threading
from collections import Counter, deque
from collections.abc import Iterable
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
    done: bool = False
    error: MemoryNodeError | None = None

    @property
    def episodes(self) -> int:
        """About how many episodes it touches. Removing one takes three drops."""
        return max(1, len(self.drops) // 3)

    @property
    def slots(self) -> set[int]:
        """The slots whose record or vectors it changes."""
        put = {slot_of(key) for table, key, _ in self.puts if table in INDEXED}
        return put | {slot_of(key) for table, key in self.drops if table in INDEXED}

    @property
    def size(self) -> int:
        """The bytes of its values."""
        return sum(len(value) for _, _, value in self.puts)


class WriteQueue:
    """Writes in the order that they must be committed. No method waits for the disk."""

    def __init__(self) -> None:
        self.size = 0
        self._writes: deque[Write] = deque()
        self._latest: dict[tuple[Table, bytes], bytes] = {}
        self._owners: Counter[int | None] = Counter()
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
            self.size += write.size
            self._owners[write.owner] += 1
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
            return self._cancelled.union(*(write.slots for write in self._writes))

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
                self._cancelled |= cancelled.slots
                self._retire(cancelled)
            self._writes = deque(w for w in waiting if not w.done)
            self._latest = _newest_values(self._writes)

    def _retire(self, write: Write) -> None:
        write.done = True
        self.size -= write.size
        self._owners[write.owner] -= 1
        if not self._owners[write.owner]:
            del self._owners[write.owner]
        for table, key, value in write.puts:
            if self._latest.get((table, key)) is value:
                del self._latest[table, key]


def _newest_values(writes: Iterable[Write]) -> dict[tuple[Table, bytes], bytes]:
    return {(table, key): value for write in writes for table, key, value in write.puts}
