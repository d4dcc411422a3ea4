"""One subscription's queue of undelivered matches, and how it is saved.

The store holds one list of all the queries, and two values for each mailbox.
"""

import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask, with_room
from memory_node.engine import RecordReader
from memory_node.query import StandingQuery
from memory_node.storage.values import DamagedValueError

Numbers = NDArray[np.int64]  # Episode ids, each as one integer
MAX_WAITING = 10_000
_MAX_RECENT = 1000
_MAX_MISSED = 2**32 - 1
SAVED_AS = 'subscriptions'
_PARTS = ('base', 'state')


@dataclass
class Batch:
    """The head of the queue and the losses reported with it, until they are acknowledged."""

    receipt: int
    numbers: Numbers
    missed: int
    in_doubt: bool


class Mailbox:
    """Queues each episode that matches the query and is not yet marked in `matched`.

    How or when an episode arrived does not matter, so matches that a crash kept from being saved
    are found again. On disk, `matched` is a base that is seldom rewritten, plus the recent matches.

    Attributes:
        matched: By handle, whether the episode fitted when the query was made, or was queued since.
        missed: How many queued matches were lost and have not been reported yet.
        in_doubt: Episodes may have been lost before they were tested.
    """

    def __init__(self, query: StandingQuery, *, needs_acknowledgement: bool) -> None:
        self.query = query
        self.needs_acknowledgement = needs_acknowledgement
        self.version = _new_token()
        self.matched: Mask = np.zeros(0, np.bool_)
        self.waiting: Numbers = np.zeros(0, np.int64)
        self.missed = 0
        self.in_doubt = False
        self.batch: Batch | None = None
        self.changed = self.delivered = False  # Since the last save: at all, and by a delivery
        self._recent: Numbers | None = None  # None once the base must be rewritten

    @property
    def has_news(self) -> bool:
        """Whether there are matches or losses to report."""
        return bool(len(self.waiting) or self.missed or self.in_doubt)

    def grow(self, handles: int) -> None:
        """Grow `matched` to the store's number of handles."""
        self.matched = with_room(self.matched, handles)

    def add(self, handles: NDArray[np.intp], numbers: Numbers) -> None:
        """Queue new matches. A full queue drops its oldest."""
        self.matched[handles] = self.changed = True
        self.waiting = np.concatenate((self.waiting, numbers))
        if self._recent is not None:
            recent = np.concatenate((self._recent, numbers))
            self._recent = recent if len(recent) <= _MAX_RECENT else None
        if len(self.waiting) > MAX_WAITING:
            self.lose(self.waiting[:-MAX_WAITING])

    def lose(self, numbers: Numbers) -> None:
        """Drop these episodes from the queue, and count those that were in it as missed."""
        lost = np.isin(self.waiting, numbers)
        if not lost.any():
            return
        self.waiting, self.changed = self.waiting[~lost], True
        self.missed = min(self.missed + int(lost.sum()), _MAX_MISSED)
        if batch := self.batch:  # Its subscriber gets either these episodes or their count.
            kept = batch.numbers[~np.isin(batch.numbers, numbers)]
            batch.missed = min(batch.missed + len(batch.numbers) - len(kept), self.missed)
            batch.numbers = kept

    def start_batch(self, limit: int) -> Batch:
        """Start to deliver up to `limit` episodes from the head of the queue."""
        self.batch = Batch(_new_token(), self.waiting[:limit].copy(), self.missed, self.in_doubt)
        return self.batch

    def acknowledge(self, receipt: int) -> bool:
        """Mark the batch as delivered, if the receipt is its own."""
        batch = self.batch
        if batch is None or batch.receipt != receipt:
            return False
        self.waiting = self.waiting[len(batch.numbers) :]
        self.missed -= batch.missed
        self.in_doubt &= not batch.in_doubt
        self.batch, self.changed, self.delivered = None, True, True
        return True

    def save(self, by_handle: Numbers) -> dict[str, Any]:
        """Return the parts to write, given the number of the episode in each handle."""
        parts: dict[str, Any] = {}
        if self._recent is None:
            self.grow(len(by_handle))
            parts['base'] = _packed(np.sort(by_handle[self.matched[: len(by_handle)]]))
            self._recent = np.zeros(0, np.int64)
        parts['state'] = {
            'recent': _packed(self._recent),
            'waiting': _packed(self.waiting),
            'missed': self.missed,
            'in_doubt': self.in_doubt,
        }
        self.changed = self.delivered = False
        return parts

    def restore(self, base: bytes, state: dict[str, Any], by_handle: Numbers) -> None:
        """Load what `save` returned. The store may have changed since."""
        self._recent = _unpacked(state['recent'])
        self.matched = np.isin(by_handle, np.concatenate((_unpacked(base), self._recent)))
        self.waiting = _unpacked(state['waiting'])
        self.missed, self.in_doubt = state['missed'], state['in_doubt']
        self.lose(self.waiting[~np.isin(self.waiting, by_handle)])


def load_mailboxes(stored: RecordReader, numbers: Numbers) -> dict[str, Mailbox]:
    """Return the saved mailboxes, given the number of each handle's episode.

    A damaged one restarts empty, with `in_doubt` set.

    Raises:
        DamagedValueError: The list itself is damaged.
    """
    mailboxes = {}
    for name, entry in (stored.saved(SAVED_AS) or {}).items():
        query = StandingQuery.from_disk(entry['query'])
        mailbox = Mailbox(query, needs_acknowledgement=entry['needs_acknowledgement'])
        mailboxes[name], mailbox.version = mailbox, entry['version']
        base = state = None
        with suppress(DamagedValueError):
            base, state = (stored.saved([SAVED_AS, name, part]) for part in _PARTS)
        if base is None or state is None:
            mailbox.matched = numbers != 0
            mailbox.in_doubt = mailbox.changed = True
            continue
        mailbox.restore(base, state, numbers)
        # The count is the only trace of episodes that arrived and were evicted since the save.
        mailbox.in_doubt |= stored.evicted['count'] != state['evicted']
    return mailboxes


def values_to_save(
    name: str, mailboxes: Mapping[str, Mailbox], numbers: Numbers, evicted: int, *, relist: bool
) -> Iterator[tuple[Any, Any]]:
    """Yield the keys and values of one mailbox, or of its removal; with `relist`, the list too."""
    parts: dict[str, Any] = dict.fromkeys(_PARTS)
    if mailbox := mailboxes.get(name):
        parts = mailbox.save(numbers)
        parts['state']['evicted'] = evicted
    yield from (([SAVED_AS, name, part], value) for part, value in parts.items())
    if relist:
        listed = {
            one: {
                'query': box.query.to_disk(),
                'version': box.version,
                'needs_acknowledgement': box.needs_acknowledgement,
            }
            for one, box in mailboxes.items()
        }
        yield SAVED_AS, listed


def _new_token() -> int:
    """Return a random nonzero number, so that no earlier run's version or receipt is reused."""
    return secrets.randbits(52) + 1  # Exact in JSON, for clients behind rosbridge


def _packed(numbers: Numbers) -> bytes:
    """Delta-encode numbers. Within a run the deltas are small, so they compress well."""
    return zlib.compress(np.diff(numbers, prepend=0).astype('<i8').tobytes(), 1)


def _unpacked(packed: bytes) -> Numbers:
    return np.cumsum(np.frombuffer(zlib.decompress(packed), '<i8'), dtype=np.int64)
