"""The last few things that came on a topic, by time."""

from collections import deque
from typing import Generic, TypeVar

_Item = TypeVar('_Item')
SAME_MOMENT = 0.005


class Recent(Generic[_Item]):
    """Drops the oldest to stay within a count and a size in bytes. The newest always stays."""

    def __init__(self, most: int, most_bytes: int = 32 * 2**20) -> None:
        self.most = most
        self._most_bytes = most_bytes
        self._bytes = 0
        self._items: deque[tuple[float, _Item, int]] = deque()

    def __len__(self) -> int:
        return len(self._items)

    def add(self, time: float, item: _Item, size: int = 0) -> None:
        """Keep an item."""
        items = self._items
        items.append((time, item, size))
        self._bytes += size
        while len(items) > self.most or (self._bytes > self._most_bytes and len(items) > 1):
            self._bytes -= items.popleft()[2]

    def has_reached(self, time: float) -> bool:
        """Tell whether nothing nearer to `time` is still to come."""
        return bool(self._items) and self._items[-1][0] >= time - SAME_MOMENT

    def nearest(self, time: float, within: float) -> tuple[float, _Item] | None:
        """Return the item nearest to `time`, with its own time."""
        near = self.between(time - within, time + within)
        return min(near, key=lambda found: abs(found[0] - time), default=None)

    def between(self, start: float, end: float) -> list[tuple[float, _Item]]:
        """Return the items from `start` to `end`, with their times."""
        return [(time, item) for time, item, _ in self._items if start <= time <= end]
