"""The protocol of a derived view, and the storage that it is given."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Protocol

from memory_node import validation
from memory_node.corrections import PoseCorrection
from memory_node.episode import Episode
from memory_node.geometry import Geo, Pose
from memory_node.reader import Row, Snapshot

ViewKey = tuple[Any, ...]  # Of up to 14 strings and numbers, in under 500 bytes
_MAX_PAGED_BYTES = 64 * 2**20
_OVERHEAD = 80


class ViewTable(Protocol):
    """A view's own plain values in the store. They outlive eviction, and go into exports.

    What `put` or `remove` of a view writes here is committed together with the episode.
    """

    @property
    def budget(self) -> int:
        """The bytes that the whole store may use for data."""

    def get(self, key: ViewKey) -> Any:
        """Return a value; None if it is absent or damaged."""

    def put(self, key: ViewKey, value: Any) -> int:
        """Store a value, and return its size in bytes."""

    def delete(self, key: ViewKey) -> None:
        """Remove a value."""


class DerivedView:
    """Data that follows from episodes or poses. Subclass this, and override the hooks you need.

    A view that can work its answers out from `snapshot` when it is asked needs no hook, and
    follows `forget` by itself. One that stores anything must bound it, and undo `put` in `remove`.
    The memory is held still during every call, so none may be slow.

    Attributes:
        name: The start of its keys on disk, and the field of a record that holds its `mark`.
    """

    name: ClassVar[str]

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        self.table = table
        self.snapshot = snapshot

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        """Take one value of its table, before the view is first used."""

    def mark(self, episode: Episode) -> Any:
        """Return plain data to keep in an episode's record, for `remove` to go by; or None."""
        return None

    def put(self, episode: Episode, record: Mapping[str, Any]) -> None:
        """Take in an episode. One that changes is first removed as it was."""

    def remove(self, episode: Episode, record: Mapping[str, Any], *, forgotten: bool) -> None:
        """Undo `put`, for an episode that is `forgotten`, changes, or could not be stored."""

    def evict(self, row: Row) -> None:
        """Note that an episode goes to make room. What was derived from it still holds."""

    def trim(self) -> Iterator[None]:
        """Make room in its table before a `put`. What it changes up to each yield is one write."""
        yield from ()

    def forget_place(self, key: str) -> Iterator[None]:
        """Drop the name of a place that was forgotten, given by `name_key`. Yields as `trim`."""
        yield from ()

    def add_position(self, time: float, position: Pose | Geo) -> None:
        """Take in where the robot was."""

    def correct(self, low: float, high: float, offset: float) -> None:
        """Move this run's times from `low` to `high`, which a wrong clock gave, by `offset`."""

    def correct_poses(self, correction: PoseCorrection) -> None:
        """Move what it holds of the poses that were measured since `begin_epoch`, in this run."""

    def begin_epoch(self) -> None:
        """Note that no later correction is of the poses so far, though their times may recur."""

    def reindexed(self) -> None:
        """Drop what it has kept of `snapshot`'s answers: the indexes were not whole."""

    def save(self) -> None:
        """Put in its table what it has kept back to spare the disk."""

    def finish(self) -> None:
        """Have the next `save` keep back nothing at all: the memory is flushed or closed."""

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        """Raise `InvalidInputError` for a value from an export that `load` could not take."""

    def restore(self, key: ViewKey, value: Any) -> None:
        """Take one checked value from an export."""
        self.load(key, value, self.table.put(key, value))


class PagedView(DerivedView):
    """A view whose data would grow without end: pages that each cover a span of time.

    The oldest are dropped beyond a share of the budget. Only the spans stay in RAM, with the
    pages that have changed since the last save.
    """

    share_of_budget: ClassVar[float] = 0.04

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self.spans: dict[ViewKey, tuple[float, float]] = {}
        self._sizes: dict[ViewKey, int] = {}
        self._size = 0
        self._changed: dict[ViewKey, Any] = {}
        self.last_stored: tuple[float, ViewKey] = 0.0, ()  # The latest time saved, and its page

    def page(self, key: ViewKey) -> Any:
        """Return a page, or None."""
        if key in self._changed or key not in self.spans:
            return self._changed.get(key)
        stored = self.table.get(key)
        return stored and stored[2]

    def write(self, key: ViewKey, page: Any, first: float, last: float) -> None:
        """Keep a page until the next save, and widen its span."""
        was = self.spans.get(key, (first, last))
        self.spans[key] = min(first, was[0]), max(last, was[1])
        self._changed[key] = page

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        self.spans[key] = value[0], value[1]
        if value[1] > self.last_stored[0]:
            self.last_stored = value[1], key
        self._size += size + _OVERHEAD - self._sizes.get(key, 0)
        self._sizes[key] = size + _OVERHEAD

    def save(self) -> None:
        for key, page in self._changed.items():
            self.restore(key, [*self.spans[key], page])
        self._changed = {}
        while self._size > min(_MAX_PAGED_BYTES, self.share_of_budget * self.table.budget):
            oldest = min(self.spans, key=lambda key: self.spans[key][1])
            self._size -= self._sizes.pop(oldest)
            self.table.delete(oldest)
            self.dropped(self.spans.pop(oldest))

    def dropped(self, span: tuple[float, float]) -> None:
        """Note that a page has gone to make room."""

    @staticmethod
    def checked_page(value: Any) -> dict[str, Any]:
        """Return the page in a value from an export."""
        *span, page = validation.as_list('a page', value, 3, 3)
        validation.as_numbers(span, 2)
        return validation.as_map('a page', page)
