"""What every question reads."""

from collections.abc import Callable, Iterable, Sequence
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
        read_many: Gives the episodes of some slots, by slot, without those that are gone.
        evicted_until: The last moment of the newest episode that was evicted.
        only_run: Set to this run's origin while the time since the earlier runs is not known.
    """

    views: Views
    figures: Figures
    read_many: Callable[[Sequence[int]], dict[int, Episode]]
    config: Config
    now: float
    evicted_until: float | None
    only_run: int | None

    def read(self, slot: int) -> Episode | None:
        """Return a slot's episode, or None if it is gone."""
        return self.read_many([slot]).get(slot)

    def episodes(self, slots: Iterable[int]) -> list[Episode]:
        """Return the episodes of some slots, without those that are gone."""
        wanted = [int(slot) for slot in slots]
        found = self.read_many(wanted)
        return [found[slot] for slot in wanted if slot in found]

    def in_order(self, slots: Slots, at: float | None = None) -> Slots:
        """Sort slots by when they were last seen, as of `at`; then by start, then as written."""
        columns = self.views.columns
        seen = columns['last_seen'].take(slots)
        seen = seen if at is None else np.minimum(seen, at)
        return slots[np.lexsort((*(columns[name].take(slots) for name in _TIES), seen))]
