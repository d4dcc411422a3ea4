"""How often and how lately each episode was recalled."""

from typing import Any

import numpy as np

from memory_node.index.arrays import with_room

NEWEST_KEPT = 2


class Uses:
    """By slot: the `count` of recalls, and the times of the `newest`, newest first."""

    def __init__(self) -> None:
        self.count = np.zeros(0, np.uint32)
        self.newest = np.zeros((0, NEWEST_KEPT), np.float64)

    def reset(self, slot: int) -> None:
        """Start a slot's history afresh."""
        if slot >= len(self.count):
            self.count = with_room(self.count, slot + 1)
            self.newest = with_room(self.newest, slot + 1)
        self.count[slot] = 0

    def add(self, slot: int, when: float) -> None:
        """Count one recall."""
        self.count[slot] += 1
        self.newest[slot] = [when, *self.newest[slot, :-1]]

    def summary(self, slot: int) -> list[Any]:
        """Return a slot's history as plain numbers."""
        return [int(self.count[slot]), *self.newest[slot].tolist()]

    def restore(self, slot: int, summary: list[Any]) -> None:
        """Undo `summary`."""
        self.count[slot] = summary[0]
        self.newest[slot] = summary[1 : 1 + NEWEST_KEPT]
