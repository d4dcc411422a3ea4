"""How often and how lately each episode was recalled, and what planners said of it."""

from typing import Any

import numpy as np

from memory_node.dynamics import forgetting
from memory_node.dynamics.bonds import Bonds
from memory_node.dynamics.working_memory import WorkingMemory
from memory_node.index.arrays import with_room

NEWEST_KEPT = 2


class Uses:
    """By slot: the `count` of recalls, the times of the `newest`, newest first, the `practice`
    that their spacing gave, and how often it `helped` or `misled`."""

    def __init__(self) -> None:
        self.count = np.zeros(0, np.uint32)
        self.newest = np.zeros((0, NEWEST_KEPT), np.float64)
        self.practice = np.zeros(0, np.float32)
        self.helped = np.zeros(0, np.uint32)
        self.misled = np.zeros(0, np.uint32)
        self.has_feedback = False
        self.bonds = Bonds()
        self.in_mind = WorkingMemory()

    def reset(self, slot: int) -> None:
        """Start a slot's history afresh."""
        if slot >= len(self.count):
            for name in ('count', 'newest', 'practice', 'helped', 'misled'):
                setattr(self, name, with_room(getattr(self, name), slot + 1))
        if self.count[slot] or self.misled[slot]:
            self.restore(slot, [0, *[0.0] * NEWEST_KEPT, 0.0, 0, 0])

    def add(self, slot: int, when: float) -> None:
        """Count one recall."""
        gap = when - self.newest[slot, 0] if self.count[slot] else np.inf
        self.practice[slot] += forgetting.practice(gap)
        self.count[slot] += 1
        self.newest[slot] = [when, *self.newest[slot, :-1]]

    def judge(self, slot: int, *, helped: bool) -> None:
        """Count a planner's word that it helped, or misled."""
        (self.helped if helped else self.misled)[slot] += 1
        self.has_feedback = True

    def summary(self, slot: int) -> list[Any]:
        """Return a slot's history as plain numbers."""
        judged = int(self.helped[slot]), int(self.misled[slot])
        newest = self.newest[slot].tolist()
        return [int(self.count[slot]), *newest, float(self.practice[slot]), *judged]

    def restore(self, slot: int, summary: list[Any]) -> None:
        """Undo `summary`."""
        self.count[slot], self.newest[slot] = summary[0], summary[1 : 1 + NEWEST_KEPT]
        self.practice[slot], self.helped[slot], self.misled[slot] = summary[1 + NEWEST_KEPT :][:3]
        self.has_feedback |= bool(self.helped[slot] or self.misled[slot])
