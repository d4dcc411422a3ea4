"""One subscription's queue of undelivered matches, and how it is saved.

The store holds one list of all the queries, and two values for each mailbox.
"""

import secrets
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.engine.archive import Archive
from memory_node.index.arrays import Mask, Slots, with_room
from memory_node.query import StandingQuery
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.write_queue import Write

Numbers = NDArray[np.int64]  # Episode ids, each as one integer
MAX_WAITING = 10_000
_MAX_RECENT = 1000
_MAX_MISSED = 2**32 - 1
_NAME = 'subscriptions'
_LIST = values.pack(_NAME)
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
        matched: By slot, whether the episode fitted when the query was made, or was queued since.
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

    def grow(self, slots: int) -> None:
        """Grow `matched` to the store's number of slots."""
        self.matched = with_room(self.matched, slots)

    def add(self, slots: Slots, numbers: Numbers) -> None:
        """Queue new matches. A full queue drops its oldest."""
        self.matched[slots] = self.changed = True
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

    def save(self, by_slot: Numbers) -> dict[str, Any]:
        """Return the parts to write, given the number of the episode in each slot."""
        parts: dict[str, Any] = {}
        if self._recent is None:
            self.grow(len(by_slot))
            parts['base'] = _packed(np.sort(by_slot[self.matched[: len(by_slot)]]))
            self._recent = np.zeros(0, np.int64)
        parts['state'] = {
            'recent': _packed(self._recent),
            'waiting': _packed(self.waiting),
            'missed': self.missed,
            'in_doubt': self.in_doubt,
        }
        self.changed = self.delivered = False
        return parts

    def restore(self, base: bytes, state: dict[str, Any], by_slot: Numbers) -> None:
        """Load what `save` returned. The store may have changed since."""
        self._recent = _unpacked(state['recent'])
        self.matched = np.isin(by_slot, np.concatenate((_unpacked(base), self._recent)))
        self.waiting = _unpacked(state['waiting'])
        self.missed, self.in_doubt = state['missed'], state['in_doubt']
        self.lose(self.waiting[~np.isin(self.waiting, by_slot)])


def load_mailboxes(archive: Archive) -> dict[str, Mailbox]:
    """Return the saved mailboxes. A damaged one restarts empty, with `in_doubt` set.

    Raises:
        DamagedValueError: The list itself is damaged.
    """
    mailboxes = {}
    numbers = archive.views.columns['number']
    listed = archive.store.get(Table.META, _LIST)
    for name, entry in (values.unpack(listed) if listed else {}).items():
        query = StandingQuery.from_disk(entry['query'])
        mailbox = Mailbox(query, needs_acknowledgement=entry['needs_acknowledgement'])
        mailboxes[name], mailbox.version = mailbox, entry['version']
        base, state = (_read(archive, _key(name, part)) for part in _PARTS)
        if base is None or state is None:
            mailbox.matched = archive.views.columns['alive'].copy()
            mailbox.in_doubt = mailbox.changed = True
            continue
        mailbox.restore(base, state, numbers)
        # The count is the only trace of episodes that arrived and were evicted since the save.
        mailbox.in_doubt |= archive.evicted['count'] != state['evicted']
    return mailboxes


def save_mailbox(
    archive: Archive, name: str, mailboxes: Mapping[str, Mailbox], *, relist: bool
) -> None:
    """Queue one mailbox, or its removal, for the next commit; with `relist`, the list too."""
    write = Write()
    if mailbox := mailboxes.get(name):
        parts = mailbox.save(archive.views.columns['number'])
        parts['state']['evicted'] = archive.evicted['count']
        write.puts += [(Table.META, _key(name, p), values.pack(v)) for p, v in parts.items()]
    else:
        write.drops += [(Table.META, _key(name, part)) for part in _PARTS]
    if relist:
        listed = {
            one: {
                'query': box.query.to_disk(),
                'version': box.version,
                'needs_acknowledgement': box.needs_acknowledgement,
            }
            for one, box in mailboxes.items()
        }
        write.puts.append((Table.META, _LIST, values.pack(listed)))
    archive.store.queue.push(write)


def _key(name: str, part: str) -> bytes:
    return values.pack([_NAME, name, part])


def _read(archive: Archive, key: bytes) -> Any:
    try:
        packed = archive.store.get(Table.META, key)
    except values.DamagedValueError:
        archive.counts['damaged'] += 1
        return None
    return values.unpack(packed) if packed else None


def _new_token() -> int:
    """Return a random nonzero number, so that no earlier run's version or receipt is reused."""
    return secrets.randbits(52) + 1  # Exact in JSON, for clients behind rosbridge


def _packed(numbers: Numbers) -> bytes:
    """Delta-encode numbers. Within a run the deltas are small, so they compress well."""
    return zlib.compress(np.diff(numbers, prepend=0).astype('<i8').tobytes(), 1)


def _unpacked(packed: bytes) -> Numbers:
    return np.cumsum(np.frombuffer(zlib.decompress(packed), '<i8'), dtype=np.int64)
