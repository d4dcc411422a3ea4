"""Counting recalls as uses, and saving them with the next commit."""

from collections import defaultdict

import numpy as np

from memory_node.engine.catalog import Catalog
from memory_node.storage.use_log import Entry

_SPACING = 60.0  # A planner that polls makes one use a minute, not hundreds.
_MAX_HITS_USED = 10
_MAX_BONDED = 4


class Usage:
    """The uses since the last commit. Each method takes the catalog's lock."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._unsaved: Entry = defaultdict(list)

    def add(self, slots: list[int], now: float, *, together: bool = False) -> None:
        """Count a use of the first few slots, and if `together`, that they belong together."""
        uses, columns = self._catalog.index.uses, self._catalog.index.columns
        with self._catalog.lock:
            numbers = list(map(columns['number'].item, slots[:_MAX_HITS_USED]))
            count, newest = uses.count.item, uses.newest.item
            for slot, number in zip(slots, numbers, strict=False):
                if not count(slot) or abs(now - newest(slot, 0)) >= _SPACING:
                    uses.add(slot, now)
                    self._unsaved['uses'].append((number, now))
            if numbers:
                uses.in_mind.hold(numbers[0], now)
            if together and uses.bonds.strengthen(numbers[:_MAX_BONDED], now):
                self._unsaved['together'].append((now, *numbers[:_MAX_BONDED]))

    def judge(self, episode_id: str, now: float, *, helped: bool) -> None:
        """Count a planner's word on an episode. Having helped is also a use."""
        catalog = self._catalog
        with catalog.lock:
            slot = catalog.slot_of(episode_id)
            catalog.index.uses.judge(slot, helped=helped)
            self._unsaved['feedback'].append((int(catalog.index.columns['number'][slot]), helped))
            self.add([slot] if helped else [], now)

    def shift(self, low: float, high: float, offset: float) -> None:
        """Correct the uses that were timed by a clock that was wrong."""
        uses = self._catalog.index.uses
        with self._catalog.lock:
            uses.newest[(uses.newest >= low) & (uses.newest <= high)] += offset
            for a, b, weight, when in list(uses.bonds.all()):
                uses.bonds.put(a, b, weight, when + offset * (low <= when <= high))
            self._checkpoint()

    def save(self) -> None:
        """Queue what is new."""
        catalog = self._catalog
        with catalog.lock:
            if self._unsaved and catalog.use_log.is_long:
                self._checkpoint()
            elif self._unsaved:
                catalog.store.queue.push(catalog.use_log.append(dict(self._unsaved)))
                self._unsaved.clear()

    def _checkpoint(self) -> None:
        catalog = self._catalog
        columns, uses = catalog.index.columns, catalog.index.uses
        used = columns['alive'] & (uses.count[: columns.slots] + uses.misled[: columns.slots] > 0)
        summaries = [
            [int(columns['number'][slot]), *uses.summary(slot)]
            for slot in np.flatnonzero(used).tolist()
        ]
        entry: Entry = {'summaries': summaries, 'bonds': list(uses.bonds.all())}
        catalog.store.queue.push(catalog.use_log.checkpoint(entry))
        self._unsaved.clear()
