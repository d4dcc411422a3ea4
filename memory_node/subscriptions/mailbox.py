"""What one subscription has matched, and what of that is still to be delivered."""

import secrets
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.index.arrays import Mask, Slots, with_room
from memory_node.query import StandingQuery

Numbers = NDArray[np.int64]  # Of episodes' ids
MAX_WAITING = 10_000
_MAX_RECENT = 1000
_MAX_MISSED = 2**32 - 1


def new_token() -> int:
    """Return a number that is not 0, and that no earlier run has used."""
    return secrets.randbits(52) + 1  # Exact in JSON, for those who come through a bridge


@dataclass
class Batch:
    """The head of the queue, and the losses told with it, from its sending to its receipt."""

    receipt: int
    numbers: Numbers
    missed: int
    in_doubt: bool


class Mailbox:
    """An episode is new if it matches and is not among those `met`.

    So it does not matter how or when it arrived, and whatever a crash kept from being saved is
    found again. On disk, those met are a base that is seldom rewritten, and the recent ones.

    Attributes:
        met: By slot: it matched when the query was made, or has been queued since.
        missed: The queued matches that were lost, and that the subscriber has not been told of.
        in_doubt: Episodes may have been lost before they were tested.
    """

    def __init__(self, query: StandingQuery, *, needs_acknowledgement: bool) -> None:
        self.query = query
        self.needs_acknowledgement = needs_acknowledgement
        self.version = new_token()
        self.met: Mask = np.zeros(0, np.bool_)
        self.waiting: Numbers = np.zeros(0, np.int64)
        self.missed = 0
        self.in_doubt = False
        self.batch: Batch | None = None
        self.changed = self.advanced = False  # Since the last save: at all, and by a delivery
        self._recent: Numbers | None = None  # None once the base must be rewritten

    @property
    def has_news(self) -> bool:
        """Whether there is anything to tell."""
        return bool(len(self.waiting) or self.missed or self.in_doubt)

    def make_room(self, slots: int) -> None:
        """Follow the growth of the store."""
        self.met = with_room(self.met, slots)

    def add(self, slots: Slots, numbers: Numbers) -> None:
        """Queue new matches. A full queue loses its oldest."""
        self.met[slots] = self.changed = True
        self.waiting = np.concatenate((self.waiting, numbers))
        if self._recent is not None:
            recent = np.concatenate((self._recent, numbers))
            self._recent = recent if len(recent) <= _MAX_RECENT else None
        if len(self.waiting) > MAX_WAITING:
            self.lose(self.waiting[:-MAX_WAITING])

    def lose(self, numbers: Numbers) -> None:
        """Count as missed those of some episodes that wait."""
        lost = np.isin(self.waiting, numbers)
        if not lost.any():
            return
        self.waiting, self.changed = self.waiting[~lost], True
        self.missed = min(self.missed + int(lost.sum()), _MAX_MISSED)
        if batch := self.batch:  # Whoever acknowledges it has seen either them or their count.
            kept = batch.numbers[~np.isin(batch.numbers, numbers)]
            batch.missed = min(batch.missed + len(batch.numbers) - len(kept), self.missed)
            batch.numbers = kept

    def open_batch(self, most: int) -> Batch:
        """Start to deliver the first `most` that wait."""
        self.batch = Batch(new_token(), self.waiting[:most].copy(), self.missed, self.in_doubt)
        return self.batch

    def settle(self, receipt: int) -> bool:
        """Take the batch as delivered, if that is its receipt."""
        batch = self.batch
        if batch is None or batch.receipt != receipt:
            return False
        self.waiting = self.waiting[len(batch.numbers) :]
        self.missed -= batch.missed
        self.in_doubt &= not batch.in_doubt
        self.batch, self.changed, self.advanced = None, True, True
        return True

    def save(self, by_slot: Numbers) -> dict[str, Any]:
        """Return the parts to write, given the number of the episode in each slot."""
        parts: dict[str, Any] = {}
        if self._recent is None:
            self.make_room(len(by_slot))
            parts['base'] = _packed(np.sort(by_slot[self.met[: len(by_slot)]]))
            self._recent = np.zeros(0, np.int64)
        parts['state'] = {
            'recent': _packed(self._recent),
            'waiting': _packed(self.waiting),
            'missed': self.missed,
            'in_doubt': self.in_doubt,
        }
        self.changed = self.advanced = False
        return parts

    def restore(self, base: bytes, state: dict[str, Any], by_slot: Numbers) -> None:
        """Undo `save`, in a store that may have changed since."""
        self._recent = _unpacked(state['recent'])
        self.met = np.isin(by_slot, np.concatenate((_unpacked(base), self._recent)))
        self.waiting = _unpacked(state['waiting'])
        self.missed, self.in_doubt = state['missed'], state['in_doubt']
        self.lose(self.waiting[~np.isin(self.waiting, by_slot)])


def _packed(numbers: Numbers) -> bytes:
    """Store the steps between numbers. Within a run they are small, so they compress well."""
    return zlib.compress(np.diff(numbers, prepend=0).astype('<i8').tobytes(), 1)


def _unpacked(packed: bytes) -> Numbers:
    return np.cumsum(np.frombuffer(zlib.decompress(packed), '<i8'), dtype=np.int64)
