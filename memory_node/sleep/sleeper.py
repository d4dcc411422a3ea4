"""What a pass of a sleep cycle may do to the memory."""

from collections import Counter
from contextlib import AbstractContextManager
from typing import Any

from memory_node import draft
from memory_node.engine.engine import Engine
from memory_node.knowledge.ground import Ground


class Sleeper:
    """A pass is a generator that is given this, and yields between slices of a few milliseconds.

    It holds `ground()` within a slice and never across a yield, so slots may change meanwhile.
    """

    def __init__(self, core: Engine) -> None:
        self.core = core
        self.counts: Counter[str] = Counter()
        self.concluded: list[str] = []

    def ground(self) -> AbstractContextManager[Ground]:
        """Hold the memory still."""
        return self.core.ground()

    def fill(self) -> float:
        """Return how full the store is, from 0 to 1."""
        return self.core.store.used_bytes() / self.core.store.budget.data

    def unembedded(self) -> list[int]:
        """Return the slots whose attachments a model has yet to read."""
        backlogs = self.core.recorder().backlogs.values()
        return [slot for backlog in backlogs for slot in backlog.waiting().tolist()]

    def known(self, key: str) -> str:
        """Return the id of the episode that was concluded under a key, or ''."""
        return self.core.recorder().writer.id_for(key)

    def is_undone(self, key: str) -> bool:
        """Tell whether someone has forgotten what was concluded under a key."""
        return self.core.archive().figures.is_undone(key)

    def conclude(self, key: str, **fields: Any) -> str:
        """Store an insight or a procedure, or replace those fields of the one with that key.

        Lists and maps are replaced too. Returns its id, or '' if it was undone.
        """
        if self.is_undone(key):
            return ''
        conclusion = draft.of_episode({'key': key, 'source': 'consolidate', **fields})
        self.core.complete([conclusion], new=True)
        recorder, known = self.core.recorder(), self.known(key)
        if known:
            recorder.restate(known, conclusion)
            return known
        self.concluded += recorder.add([conclusion], durable=False)
        self.counts[f'{fields["kind"]}s'] += 1
        return self.concluded[-1]

    def withdraw(self, key: str) -> None:
        """Delete a conclusion that the evidence no longer bears out. It may be made again."""
        if known := self.known(key):
            writer = self.core.recorder().writer
            with self.ground():
                writer.discard([self.core.archive().slot_of(known)])
