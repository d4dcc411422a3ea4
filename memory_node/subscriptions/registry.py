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
from memory_node.subscriptions.mailbox import Batch, Mailbox, load_mailboxes, save_mailbox
from memory_node.subscriptions.matching import covers_namespace, matches, resolve

MAX_SUBSCRIPTIONS = 32
_MAX_BATCH = 20
_INDEXING_COST = 10_000  # Indexing one episode costs as much as scanning this many for a word.
_SAVE_PERIOD = 60.0  # Seconds of deliveries that a crash may repeat
_IDLE_SAVE_PERIOD = 600.0  # Without deliveries, a crash loses only the queue's order.


class SubscriptionRegistry:
    """Watches a memory until it is closed. Each method takes the archive's lock, and is quick.

    Attributes:
        mailboxes: By name.
        problem: The error from loading the saved subscriptions, or ''.
    """

    def __init__(self, engine: Engine) -> None:
        self.mailboxes: dict[str, Mailbox] = {}
        self.problem = ''
        self._engine = engine
        self._archive = archive = engine.archive()
        self._views = views = archive.views
        self._dirty: dict[int, None] = {}  # Slots, in order
        self._saved: dict[str, tuple[float, int]] = {}  # The time and the eviction count
        with archive.lock:
            try:
                self.mailboxes = load_mailboxes(archive)
            except DamagedValueError:
                self.problem = 'the stored subscriptions are damaged; subscribe again'
            self._saved = dict.fromkeys(self.mailboxes, self._save_marker())
            self._numbers = views.columns['number'].copy()  # As of the last `_refresh`
            if self.mailboxes:
                self._match(self._all_by_time())
            views.after_put.append(self._after_put)
            views.before_remove.append(self._before_remove)

    def close(self) -> None:
        """Stop watching, and queue all that is unsaved."""
        with self._archive.lock:
            self._refresh()
            self._views.after_put.remove(self._after_put)
            self._views.before_remove.remove(self._before_remove)
            self._save_due(math.inf)

    def subscribe(
        self, name: str, query: StandingQuery, *, needs_acknowledgement: bool = True
    ) -> Mailbox:
        """Add or replace a query. Queued episodes that do not fit a replacement count as missed.

        Raises:
            LimitError: There are too many subscriptions.
        """
        check_name(name)
        self._engine.recorder()
        with self._archive.lock:
            self._refresh()
            query, old = resolve(query, self._engine), self.mailboxes.get(name)
            if old and (old.query, old.needs_acknowledgement) == (query, needs_acknowledgement):
                return old
            if not old and len(self.mailboxes) >= MAX_SUBSCRIPTIONS:
                raise LimitError(
                    f'there are already {MAX_SUBSCRIPTIONS} subscriptions, which is the limit; '
                    f'unsubscribe one of {", ".join(sorted(self.mailboxes))}'
                )
            columns = self._views.columns
            self._numbers = columns['number'].copy()
            slots = matches(query, self._views, np.flatnonzero(columns['alive']))
            new = Mailbox(query, needs_acknowledgement=needs_acknowledgement)
            new.grow(columns.slots)
            new.matched[slots] = True
            if old:
                old.lose(old.waiting[~np.isin(old.waiting, self._numbers.take(slots))])
                new.waiting, new.missed, new.in_doubt = old.waiting, old.missed, old.in_doubt
            self.mailboxes[name], self.problem = new, ''
            self._save(name, relist=True)
            return new

    def unsubscribe(self, name: str) -> None:
        """Remove a query and its queue."""
        self._engine.recorder()
        with self._archive.lock:
            self.mailbox(name)
            del self.mailboxes[name], self._saved[name]
            save_mailbox(self._archive, name, self.mailboxes, relist=True)

    def mailbox(self, name: str) -> Mailbox:
        """Return a subscription's mailbox.

        Raises:
            NotFoundError: None has that name.
        """
        if name not in self.mailboxes:
            raise NotFoundError(f'no subscription is named {validation.shown(name)}')
        return self.mailboxes[name]

    def check_scope(self, name: str, scope: Collection[str]) -> None:
        """Raise InvalidInputError if the named query reads namespaces outside a caller's scope."""
        if scope and name in self.mailboxes:
            namespaces = self.mailboxes[name].query.namespaces
            if not namespaces or not set(namespaces) <= set(scope):
                raise InvalidInputError(
                    f"the subscription {name!r} reads namespaces outside this caller's; "
                    'choose another name'
                )

    def update(self, now: float) -> None:
        """Match the episodes that changed, and save what is due. `now` is monotonic time."""
        if self.mailboxes:
            with self._archive.lock:
                self._refresh()
                self._save_due(now)

    def peek(self, name: str) -> tuple[int, Notification] | None:
        """Return the next receipt and notification, if any. They repeat until acknowledged."""
        with self._archive.lock:
            self._refresh()
            mailbox = self.mailbox(name)
            if not mailbox.has_news:
                return None
            batch = mailbox.batch or mailbox.start_batch(_MAX_BATCH)
            episodes = self._read(mailbox, batch)
            complete = not (batch.missed or batch.in_doubt)
            rest = len(mailbox.waiting) - len(episodes)
            return batch.receipt, Notification(episodes, batch.missed, complete, rest)

    def acknowledge(self, name: str, receipt: int) -> bool:
        """Mark a notification as delivered. Returns False if the receipt is not the current one."""
        with self._archive.lock:
            self._refresh()
            return self.mailbox(name).acknowledge(receipt)

    def _read(self, mailbox: Mailbox, batch: Batch) -> list[Episode]:
        episodes = []
        for number in batch.numbers.tolist():
            slot = self._views.columns.find('number', number)
            episode = None if slot is None else self._archive.episode(slot)
            if episode and covers_namespace(mailbox.query, episode.ns):
                episodes.append(episode)
            else:  # Damaged, or moved to a namespace outside the query
                mailbox.lose(np.array([number], np.int64))
        return episodes

    def _after_put(self, slot: int) -> None:
        if self.mailboxes:
            self._dirty[slot] = None

    def _before_remove(self, slot: int) -> None:
        if slot in self._dirty:  # Match it while it exists, so that its loss is counted.
            self._refresh()
        self._after_put(slot)

    def _refresh(self) -> None:
        """Bring the mailboxes up to date with the slots that have changed."""
        if not self._dirty:
            return
        columns = self._views.columns
        slots, self._dirty = np.fromiter(self._dirty, np.intp), {}
        self._numbers = with_room(self._numbers, columns.slots)
        before, now = self._numbers.take(slots), columns['number'].take(slots)
        left = (before != now) & (before != 0)
        vacated, gone = slots[left], before[left]
        self._numbers[slots] = now
        for mailbox in self.mailboxes.values():
            mailbox.grow(columns.slots)
            if len(gone) and (were_matched := mailbox.matched.take(vacated)).any():
                mailbox.lose(gone[were_matched])
                mailbox.matched[vacated] = False
        self._match(slots[now != 0])

    def _match(self, slots: Slots) -> None:
        index = self._small_index(slots)
        for mailbox in self.mailboxes.values():
            unmatched = np.flatnonzero(~mailbox.matched.take(slots))
            if not len(unmatched):
                continue
            if index:
                new = slots.take(matches(mailbox.query, index, unmatched))
            else:
                new = matches(mailbox.query, self._views, slots.take(unmatched))
            if len(new):
                mailbox.add(new, self._numbers.take(new))

    def _small_index(self, slots: Slots) -> Views | None:
        """Build a small index of these episodes, if that is faster than searching the full one."""
        text_queries = sum(bool(mailbox.query.text) for mailbox in self.mailboxes.values())
        if not 0 < len(slots) * _INDEXING_COST < text_queries * self._views.columns.count:
            return None
        index = Views()
        for at, slot in enumerate(slots.tolist()):
            try:
                record = self._archive.record(slot)
            except DamagedValueError:
                return None
            if record is None:
                return None
            index.put(at, record, records.to_episode(record, self._archive.runs))
        return index

    def _all_by_time(self) -> Slots:
        columns = self._views.columns
        slots = np.flatnonzero(columns['alive'])
        return slots[np.lexsort((columns['seq'].take(slots), columns['stamp'].take(slots)))]

    def _save_due(self, now: float) -> None:
        for name, mailbox in self.mailboxes.items():
            when, evictions = self._saved[name]
            unsaved = mailbox.changed or evictions != self._archive.evicted['count']
            if unsaved and now - when >= (_SAVE_PERIOD if mailbox.delivered else _IDLE_SAVE_PERIOD):
                self._save(name, relist=False)

    def _save(self, name: str, *, relist: bool) -> None:
        self._saved[name] = self._save_marker()
        if not self._archive.store.read_only:
            save_mailbox(self._archive, name, self.mailboxes, relist=relist)

    def _save_marker(self) -> tuple[float, int]:
        return time.monotonic(), self._archive.evicted['count']
