"""The standing queries of one open memory, kept in step with its episodes."""

import math
import time
from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.arrays import with_room
from memory_node.engine import Engine
from memory_node.episode import OBJECT, Episode, is_simulated
from memory_node.errors import InvalidInputError, LimitError, NotFoundError
from memory_node.geometry import Pose, is_odometry
from memory_node.prepared_query import needed_words
from memory_node.query import EVERYTHING, Filters, StandingQuery, check_name
from memory_node.reader import Snapshot, resolve
from memory_node.results import Notification
from memory_node.storage.record import TENTATIVE
from memory_node.storage.values import DamagedValueError
from memory_node.subscriptions.mailbox import (
    SAVED_AS,
    Batch,
    Mailbox,
    Numbers,
    load_mailboxes,
    values_to_save,
)
from memory_node.summary import SUMMARY

MAX_SUBSCRIPTIONS = 32
_STORED = EVERYTHING.where(tracked=True)
_MAX_BATCH = 20
_SAVE_PERIOD = 60.0  # Seconds of deliveries that a crash may repeat
_IDLE_SAVE_PERIOD = 600.0  # Without deliveries, a crash loses only the queue's order.


class SubscriptionRegistry:
    """Watches a memory until it is closed. Each method holds a snapshot, and is quick.

    Attributes:
        mailboxes: By name.
        problem: The error from loading the saved subscriptions, or ''.
    """

    def __init__(self, engine: Engine) -> None:
        self.mailboxes: dict[str, Mailbox] = {}
        self.problem = ''
        self._engine, self._reader = engine, engine.reader
        self._dirty: dict[int, None] = {}  # Handles, in order
        self._numbers: Numbers = np.zeros(0, np.int64)  # By handle, as of the last `_refresh`
        with self._reader.snapshot() as snapshot:
            self._stored = self._reader.records
            try:
                if self._stored.saved(SAVED_AS):
                    self._list_episodes(snapshot)
                    self.mailboxes = load_mailboxes(self._stored, self._numbers)
                    rows = snapshot.select(_STORED)
                    by_time = np.lexsort((rows.field('seq'), rows.field('stamp')))
                    self._match(snapshot, np.take(rows.field('handle'), by_time).tolist())
            except DamagedValueError:
                self.problem = 'the stored subscriptions are damaged; subscribe again'
            # The time and the eviction count
            self._saved = dict.fromkeys(self.mailboxes, self._save_marker())
            self._stop_watching = self._reader.watch(self)

    def close(self) -> None:
        """Stop watching, and queue all that is unsaved."""
        with self._reader.partial_snapshot():
            self._refresh()
            self._stop_watching()
            self._save_due(math.inf)

    def subscribe(
        self, name: str, query: StandingQuery, *, needs_acknowledgement: bool = True
    ) -> Mailbox:
        """Add or replace a query. Queued episodes that do not fit a replacement count as missed.

        Raises:
            LimitError: There are too many subscriptions.
        """
        check_name(name)
        _ = self._engine.writer  # Raises on a read-only store.
        with self._reader.snapshot() as snapshot:
            self._refresh()
            query, old = _pinned(snapshot, query), self.mailboxes.get(name)
            if old and (old.query, old.needs_acknowledgement) == (query, needs_acknowledgement):
                return old
            if not old and len(self.mailboxes) >= MAX_SUBSCRIPTIONS:
                raise LimitError(
                    f'there are already {MAX_SUBSCRIPTIONS} subscriptions, which is the limit; '
                    f'unsubscribe one of {", ".join(sorted(self.mailboxes))}'
                )
            self._list_episodes(snapshot)
            handles = self._matching(snapshot, query, None)
            new = Mailbox(query, needs_acknowledgement=needs_acknowledgement)
            new.grow(len(self._numbers))
            new.matched[handles] = True
            if old:
                old.lose(old.waiting[~np.isin(old.waiting, self._numbers.take(handles))])
                new.waiting, new.missed, new.in_doubt = old.waiting, old.missed, old.in_doubt
            self.mailboxes[name], self.problem = new, ''
            self._save(name, relist=True)
            return new

    def unsubscribe(self, name: str) -> None:
        """Remove a query and its queue."""
        _ = self._engine.writer  # Raises on a read-only store.
        with self._reader.snapshot():
            self.mailbox(name)
            del self.mailboxes[name]
            self._save(name, relist=True)
            del self._saved[name]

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
            with self._reader.snapshot():
                self._refresh()
                self._save_due(now)

    def peek(self, name: str) -> tuple[int, Notification] | None:
        """Return the next receipt and notification, if any. They repeat until acknowledged."""
        with self._reader.snapshot() as snapshot:
            self._refresh()
            mailbox = self.mailbox(name)
            if not mailbox.has_news:
                return None
            batch = mailbox.batch or mailbox.start_batch(_MAX_BATCH)
            episodes = self._read(snapshot, mailbox, batch)
            complete = not (batch.missed or batch.in_doubt)
            rest = len(mailbox.waiting) - len(episodes)
            return batch.receipt, Notification(episodes, batch.missed, complete, rest)

    def acknowledge(self, name: str, receipt: int) -> bool:
        """Mark a notification as delivered. Returns False if the receipt is not the current one."""
        with self._reader.snapshot():
            self._refresh()
            return self.mailbox(name).acknowledge(receipt)

    def after_put(self, handle: int) -> None:
        """Note that an episode was stored or changed."""
        if self.mailboxes:
            self._dirty[handle] = None

    def before_remove(self, handle: int) -> None:
        """Note that an episode is about to go."""
        if handle in self._dirty:  # Match it while it exists, so that its loss is counted.
            self._refresh()
        self.after_put(handle)

    def _read(self, snapshot: Snapshot, mailbox: Mailbox, batch: Batch) -> list[Episode]:
        handles = np.flatnonzero(np.isin(self._numbers, batch.numbers)).tolist()
        rows = {row.number: row for row in snapshot.select(EVERYTHING.where(handles=handles))}
        episodes = []
        for number in batch.numbers.tolist():
            found = snapshot.read([rows[number]]) if number in rows else []
            if found and _covers(mailbox.query, found[0].ns):
                episodes += found
            else:  # Damaged, or moved to a namespace outside the query
                mailbox.lose(np.array([number], np.int64))
        return episodes

    def _list_episodes(self, snapshot: Snapshot) -> None:
        rows = snapshot.select(_STORED)
        handles = rows.field('handle')
        self._numbers = with_room(np.zeros_like(self._numbers), max(handles, default=0) + 1)
        self._numbers[handles] = rows.field('number')

    def _refresh(self) -> None:
        """Bring the mailboxes up to date with the episodes that have changed."""
        if not self._dirty:
            return
        handles, self._dirty = list(self._dirty), {}
        with self._reader.snapshot() as snapshot:
            rows = snapshot.select(EVERYTHING.where(handles=handles))
            self._numbers = with_room(self._numbers, max(handles) + 1)
            before, stored = self._numbers[handles], rows.field('handle')
            self._numbers[handles] = 0
            self._numbers[stored] = rows.field('number')
            left = (before != self._numbers[handles]) & (before != 0)
            vacated, gone = np.compress(left, handles), before[left]
            for mailbox in self.mailboxes.values():
                mailbox.grow(len(self._numbers))
                if len(gone) and (were_matched := mailbox.matched.take(vacated)).any():
                    mailbox.lose(gone[were_matched])
                    mailbox.matched[vacated] = False
            self._match(snapshot, stored)

    def _match(self, snapshot: Snapshot, handles: list[int]) -> None:
        for mailbox in self.mailboxes.values():
            found = self._matching(snapshot, mailbox.query, handles)
            if len(new := found[~mailbox.matched.take(found)]):
                mailbox.add(new, self._numbers.take(new))

    def _matching(
        self, snapshot: Snapshot, query: StandingQuery, among: list[int] | None
    ) -> NDArray[np.intp]:
        """An object matches only if `kinds` names it, and once it has a name and is borne out."""
        handles = _passing(snapshot, query, among)
        objects = _STORED.where(handles=handles.tolist(), kinds=(OBJECT,), has=('tracked',))
        unwanted = [
            row.handle
            for row in snapshot.select(objects)
            if OBJECT not in query.kinds
            or row.subject == OBJECT
            or (self._stored.read(row) or {}).get(TENTATIVE)
        ]
        return handles[~np.isin(handles, unwanted)]

    def _save_due(self, now: float) -> None:
        for name, mailbox in self.mailboxes.items():
            when, evictions = self._saved[name]
            unsaved = mailbox.changed or evictions != self._stored.evicted['count']
            if unsaved and now - when >= (_SAVE_PERIOD if mailbox.delivered else _IDLE_SAVE_PERIOD):
                self._save(name, relist=False)

    def _save(self, name: str, *, relist: bool) -> None:
        _, evicted = self._saved[name] = self._save_marker()
        if not self._engine.read_only:
            changes = values_to_save(name, self.mailboxes, self._numbers, evicted, relist=relist)
            self._engine.writer.records.save(changes)

    def _save_marker(self) -> tuple[float, int]:
        return time.monotonic(), self._stored.evicted['count']


def _pinned(snapshot: Snapshot, query: StandingQuery) -> StandingQuery:
    """Fix a query's area and its real or simulated world, so old episodes cannot start to match."""
    if query.text and not needed_words(query.text):
        raise InvalidInputError(f'text {validation.shown(query.text)} has no word to look for')
    area = Filters(query.near, query.radius, namespaces=query.namespaces or snapshot.world())
    area = resolve(snapshot, area)
    near = area.near
    if isinstance(near, Pose):
        if is_odometry(near.frame) and not near.map_id:
            raise InvalidInputError(f'near is in {near.frame!r}, which has had no odometry yet')
        near = Pose(near.x, near.y, near.z, frame=near.frame, map_id=near.map_id)
    simulated = not query.namespaces and is_simulated(snapshot.config.ns)
    return replace(query, near=near, radius=area.radius, simulated=simulated)


def _covers(query: StandingQuery, ns: str) -> bool:
    return ns in query.namespaces if query.namespaces else is_simulated(ns) == query.simulated


def _passing(snapshot: Snapshot, query: StandingQuery, among: list[int] | None) -> NDArray[np.intp]:
    """Return the handles of the episodes that match, of all or in the order of `among`."""
    filters = _STORED.where(
        handles=among,
        words=query.text,
        kinds=query.kinds,
        # Summaries describe old episodes, so they match only if `kinds` names them.
        not_kinds=() if SUMMARY in query.kinds else (SUMMARY,),
        min_importance=query.min_importance,
        near=query.near,
        radius=query.radius,
    )
    rows = snapshot.select(filters)
    namespaces = rows.field('ns')
    covered = {ns: _covers(query, ns) for ns in set(namespaces)}
    return np.fromiter(compress(rows.field('handle'), map(covered.get, namespaces)), np.intp)
