"""The actions of one namespace in order, copied out of the columns."""

import numpy as np

from memory_node.episode import Episode
from memory_node.index.arrays import Slots
from memory_node.knowledge.ground import Ground

MOST_STEPS = 8
_USUAL_GAPS = 20
_USUAL_SHARE = 0.15


class Course:
    """Arrays by position in time. Copy under the lock; `arrange` needs none."""

    def __init__(self, ground: Ground, ns: str) -> None:
        columns, code = ground.views.columns, ground.views.columns.code
        acts = (columns['outcome'] != 0) | (columns['kind'] == code('action'))
        acts &= columns['alive'] & (columns['ns'] == code(ns))
        acts &= ~columns['foreign']  # What another robot did next fixed nothing on this one.
        self.slots = np.flatnonzero(acts & (columns['kind'] != code('summary')))
        self._numbers, self._seqs, self.subject, self.start, self.end, outcome = (
            columns[name].take(self.slots)
            for name in ('number', 'seq', 'subject', 'stamp', 'last_seen', 'outcome')
        )
        self.failed = outcome == code('failed')
        self.ended = self.failed | (outcome == code('succeeded'))
        self.done = ~self.failed & (outcome != code('canceled'))
        self.next = np.full(len(self.slots), -1)  # The subject's next attempt
        self._recovers = np.zeros(len(self.slots), np.bool_)

    def arrange(self) -> 'Course':
        """Sort by time, and mark what was done between a failure and its retry."""
        order = np.lexsort((self._seqs, self.end))
        for name, array in vars(self).items():
            setattr(self, name, array[order])
        ended = np.flatnonzero(self.ended & (self.subject != 0))
        ended = ended[np.argsort(self.subject[ended], kind='stable')]
        same = self.subject[ended[:-1]] == self.subject[ended[1:]]
        self.next[ended[:-1][same]] = ended[1:][same]
        failures = np.flatnonzero(self.failed)
        gaps = self.next[failures] - failures
        for step in range(1, MOST_STEPS + 1):
            self._recovers[failures[(step < gaps) & (gaps <= MOST_STEPS + 1)] + step] = True
        return self

    def attempts(self, subject: int) -> Slots:
        """Return the positions of a subject's successes and failures."""
        return np.flatnonzero(self.ended & (self.subject == subject))

    def read(self, ground: Ground, at: int) -> Episode | None:
        """Return the episode at a position, unless it has gone since the copy."""
        slot = int(self.slots[at])
        there = ground.views.columns['number'][slot] == self._numbers[at]
        return ground.read(slot) if there else None

    def between(self, failure: int, successes: list[int]) -> list[int]:
        """Return what was done before a failure's retry, less the work that follows a success too.

        `successes` are the subject's earlier ones. Only the past is read, so the answer stays.
        """
        done = failure + 1 + np.flatnonzero(self.done[failure + 1 : self.next[failure]])
        if not len(done) or len(done) > 4 * MOST_STEPS:
            return []
        recent = successes[-_USUAL_GAPS:]
        subjects, seen = self.subject[done], np.zeros(len(done))
        for at in recent:
            gap = slice(at + 1, min(self.next[at], at + 200))
            seen += (subjects[:, None] == self.subject[gap][~self._recovers[gap]]).any(axis=1)
        steps: list[int] = done[seen < max(1, _USUAL_SHARE * len(recent))].tolist()
        return steps if len(steps) <= MOST_STEPS else []
