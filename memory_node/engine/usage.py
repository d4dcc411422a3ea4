"""Counting recalls as uses, and saving them with the next commit."""

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.storage.use_log import Use

_SPACING = 60.0  # A planner that polls makes one use a minute, not hundreds.
_MOST_HITS_USED = 10


class Usage:
    """The uses since the last commit. Each method takes the archive's lock."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._unsaved: list[Use] = []

    def add(self, slots: list[int], now: float) -> None:
        """Count a use of the first few slots."""
        views = self._archive.views
        with self._archive.lock:
            for slot in slots[:_MOST_HITS_USED]:
                if not views.uses.count[slot] or abs(now - views.uses.newest[slot, 0]) >= _SPACING:
                    views.uses.add(slot, now)
                    self._unsaved.append((int(views.columns['number'][slot]), now))

    def shift(self, low: float, high: float, offset: float) -> None:
        """Correct the uses that were timed by a clock that was wrong."""
        with self._archive.lock:
            newest = self._archive.views.uses.newest
            newest[(newest >= low) & (newest <= high)] += offset
            self._checkpoint()

    def save(self) -> None:
        """Queue what is new."""
        archive = self._archive
        with archive.lock:
            if self._unsaved and archive.use_log.is_long:
                self._checkpoint()
            elif self._unsaved:
                archive.store.queue.push(archive.use_log.append(self._unsaved))
                self._unsaved = []

    def _checkpoint(self) -> None:
        archive, views = self._archive, self._archive.views
        used = views.columns['alive'] & (views.uses.count[: views.columns.slots] > 0)
        summaries = [
            [int(views.columns['number'][slot]), *views.uses.summary(slot)]
            for slot in np.flatnonzero(used).tolist()
        ]
        archive.store.queue.push(archive.use_log.checkpoint(summaries))
        self._unsaved = []
