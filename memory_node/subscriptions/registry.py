"""The standing queries of one open memory, kept in step with its episodes."""

import math
import time
from collections.abc import Collection

import numpy as np

from memory_node import validation
from memory_node.engine.engine import Engine
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError, NotFoundError
from memory_node.index.arrays import Slots, with_room
from memory_node.index.views import Views
from memory_node.query import StandingQuery, check_name
from memory_node.results import Notification
from memory_node.storage import record as records
from memory_node.storage.values import DamagedValueError
from memory_node.subscriptions import disk
from memory_node.subscriptions.mailbox import Batch, Mailbox
from memory_node.subscriptions.matching import among, located, reads

MAX_SUBSCRIPTIONS = 32
_MAX_AT_ONCE = 20
_INDEXING_COST = 10_000  # Of one episode, against a word's look-up in each that is stored
_SAVE_DELIVERIES = 60.0  # What a crash may have delivered twice
_SAVE_THE_REST = 600.0  # A crash loses none of it but the order.


class SubscriptionRegistry:
    """Watches a memory until it is closed. Each method takes the archive's lock, and is quick.

    Attributes:
        mailboxes: By name.
        problem: What went wrong as they were read from the store, or ''.
    """

    def __init__(self, core: Engine) -> None:
        self.mailboxes: dict[str, Mailbox] = {}
        self.problem = ''
        self._core = core
        self._archive = archive = core.archive()
        self._views = views = archive.views
        self._touched: dict[int, None] = {}  # Slots, in order
        self._saved: dict[str, tuple[float, int]] = {}  # When, and after how many evictions
        with archive.lock:
            try:
                self.mailboxes = disk.load(archive)
            except DamagedValueError:
                self.problem = 'the stored subscriptions are damaged; subscribe again'
            self._saved = dict.fromkeys(self.mailboxes, self._moment())
            self._numbers = views.columns['number'].copy()  # As of the last look
            if self.mailboxes:
                self._match(self._all_by_time())
            views.after_put.append(self._after_put)
            views.before_remove.append(self._before_remove)

    def close(self) -> None:
        """Stop watching, and queue all that is unsaved."""
        with self._archive.lock:
            self._look()
            self._views.after_put.remove(self._after_put)
            self._views.before_remove.remove(self._before_remove)
            self._save_due(math.inf)

    def subscribe(
        self, name: str, query: StandingQuery, *, needs_acknowledgement: bool = True
    ) -> Mailbox:
        """Keep a query from now on. Of what waits for one that it replaces, misfits are missed.

        Raises:
            LimitError: There are too many.
        """
        check_name(name)
        self._core.recorder()
        with self._archive.lock:
            self._look()
            query, old = located(query, self._core), self.mailboxes.get(name)
            if old and (old.query, old.needs_acknowledgement) == (query, needs_acknowledgement):
                return old
            if not old and len(self.mailboxes) >= MAX_SUBSCRIPTIONS:
                raise LimitError(
                    f'there are already {MAX_SUBSCRIPTIONS} subscriptions, which is the limit; '
                    f'unsubscribe one of {", ".join(sorted(self.mailboxes))}'
                )
            columns = self._views.columns
            self._numbers = columns['number'].copy()
            slots = among(query, self._views, np.flatnonzero(columns['alive']))
            new = Mailbox(query, needs_acknowledgement=needs_acknowledgement)
            new.make_room(columns.slots)
            new.met[slots] = True
            if old:
                old.lose(old.waiting[~np.isin(old.waiting, self._numbers.take(slots))])
                new.waiting, new.missed, new.in_doubt = old.waiting, old.missed, old.in_doubt
            self.mailboxes[name], self.problem = new, ''
            self._save(name, relist=True)
            return new

    def unsubscribe(self, name: str) -> None:
        """Remove a query, with all that waits for it."""
        self._core.recorder()
        with self._archive.lock:
            self.mailbox(name)
            del self.mailboxes[name], self._saved[name]
            disk.save(self._archive, name, self.mailboxes, relist=True)

    def mailbox(self, name: str) -> Mailbox:
        """Return a subscription's mailbox.

        Raises:
            NotFoundError: None has that name.
        """
        if name not in self.mailboxes:
            raise NotFoundError(f'no subscription is named {validation.shown(name)}')
        return self.mailboxes[name]

    def check_scope(self, name: str, scope: Collection[str]) -> None:
        """Refuse a caller who reads only some namespaces the name of a query that reads others."""
        if scope and name in self.mailboxes:
            namespaces = self.mailboxes[name].query.namespaces
            if not namespaces or not set(namespaces) <= set(scope):
                raise InvalidInputError(
                    f"the subscription {name!r} reads namespaces outside this caller's; "
                    'choose another name'
                )

    def update(self, now: float) -> None:
        """Test what has changed, and save what is due at a reading of `time.monotonic`."""
        if self.mailboxes:
            with self._archive.lock:
                self._look()
                self._save_due(now)

    def peek(self, name: str) -> tuple[int, Notification] | None:
        """Return the news, if any, and its receipt. It stays the same until it is acknowledged."""
        with self._archive.lock:
            self._look()
            mailbox = self.mailbox(name)
            if not mailbox.has_news:
                return None
            batch = mailbox.batch or mailbox.open_batch(_MAX_AT_ONCE)
            episodes = self._read(mailbox, batch)
            complete = not (batch.missed or batch.in_doubt)
            rest = len(mailbox.waiting) - len(episodes)
            return batch.receipt, Notification(episodes, batch.missed, complete, rest)

    def acknowledge(self, name: str, receipt: int) -> bool:
        """Take what was offered with a receipt as delivered. Returns False for any other number."""
        with self._archive.lock:
            self._look()
            return self.mailbox(name).settle(receipt)

    def _read(self, mailbox: Mailbox, batch: Batch) -> list[Episode]:
        episodes = []
        for number in batch.numbers.tolist():
            slot = self._views.columns.find('number', number)
            episode = None if slot is None else self._archive.episode(slot)
            if episode and reads(mailbox.query, episode.ns):
                episodes.append(episode)
            else:  # Damaged, or moved to where this subscriber may not look
                mailbox.lose(np.array([number], np.int64))
        return episodes

    def _after_put(self, slot: int) -> None:
        if self.mailboxes:
            self._touched[slot] = None

    def _before_remove(self, slot: int) -> None:
        if slot in self._touched:  # The last chance to learn whether it is a loss to anyone
            self._look()
        self._after_put(slot)

    def _look(self) -> None:
        """Bring the mailboxes up to date with the slots that have changed."""
        if not self._touched:
            return
        columns = self._views.columns
        slots, self._touched = np.fromiter(self._touched, np.intp), {}
        self._numbers = with_room(self._numbers, columns.slots)
        before, now = self._numbers.take(slots), columns['number'].take(slots)
        left = (before != now) & (before != 0)
        vacated, gone = slots[left], before[left]
        self._numbers[slots] = now
        for mailbox in self.mailboxes.values():
            mailbox.make_room(columns.slots)
            if len(gone) and (were_met := mailbox.met.take(vacated)).any():
                mailbox.lose(gone[were_met])
                mailbox.met[vacated] = False
        self._match(slots[now != 0])

    def _match(self, slots: Slots) -> None:
        excerpt = self._excerpt(slots)
        for mailbox in self.mailboxes.values():
            unmet = np.flatnonzero(~mailbox.met.take(slots))
            if not len(unmet):
                continue
            if excerpt:
                new = slots.take(among(mailbox.query, excerpt, unmet))
            else:
                new = among(mailbox.query, self._views, slots.take(unmet))
            if len(new):
                mailbox.add(new, self._numbers.take(new))

    def _excerpt(self, slots: Slots) -> Views | None:
        """Index a few episodes apart, if that beats looking each query's words up in the store."""
        worded = sum(bool(mailbox.query.text) for mailbox in self.mailboxes.values())
        if not 0 < len(slots) * _INDEXING_COST < worded * self._views.columns.count:
            return None
        excerpt = Views()
        for at, slot in enumerate(slots.tolist()):
            try:
                record = self._archive.record(slot)
            except DamagedValueError:
                return None
            if record is None:
                return None
            excerpt.put(at, record, records.to_episode(record, self._archive.runs))
        return excerpt

    def _all_by_time(self) -> Slots:
        columns = self._views.columns
        slots = np.flatnonzero(columns['alive'])
        return slots[np.lexsort((columns['seq'].take(slots), columns['stamp'].take(slots)))]

    def _save_due(self, now: float) -> None:
        for name, mailbox in self.mailboxes.items():
            when, evictions = self._saved[name]
            unsaved = mailbox.changed or evictions != self._archive.evicted['count']
            if unsaved and now - when >= (_SAVE_DELIVERIES if mailbox.advanced else _SAVE_THE_REST):
                self._save(name, relist=False)

    def _save(self, name: str, *, relist: bool) -> None:
        self._saved[name] = self._moment()
        if not self._archive.store.read_only:
            disk.save(self._archive, name, self.mailboxes, relist=relist)

    def _moment(self) -> tuple[float, int]:
        return time.monotonic(), self._archive.evicted['count']
