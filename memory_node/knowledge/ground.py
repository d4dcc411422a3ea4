"""What every question reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from memory_node.config import Config
from memory_node.episode import Episode
from memory_node.index.arrays import Slots
from memory_node.index.views import Views
from memory_node.knowledge.figures import Figures

_TIES = ('number', 'seq', 'stamp')  # With the number, every robot has the same order.


@dataclass(frozen=True, slots=True)
class Ground:
    """A memory at one moment. The caller keeps it still while it is read.

    Attributes:
        read: Gives a slot's episode, or None if it is gone.
        evicted_until: The last moment of the newest episode that was evicted.
        only_run: Set to this run's origin while the time since the earlier runs is not known.
    """

    views: Views
    figures: Figures
    read: Callable[[int], Episode | None]
    config: Config
    now: float
    evicted_until: float | None
    only_run: int | None

    def episodes(self, slots: Iterable[int]) -> list[Episode]:
        """Return the episodes of some slots, without those that are gone."""
        return [episode for slot in slots if (episode := self.read(int(slot)))]

    def read_many(self, slots: Iterable[int]) -> dict[int, Episode]:
        """Return the same by slot."""
        return {slot: episode for slot in slots if (episode := self.read(slot))}

    def in_order(self, slots: Slots, at: float | None = None) -> Slots:
        """Sort slots by when they were last seen, as of `at`; then by start, then as written."""
        columns = self.views.columns
        seen = columns['last_seen'].take(slots)
        seen = seen if at is None else np.minimum(seen, at)
        return slots[np.lexsort((*(columns[name].take(slots) for name in _TIES), seen))]
