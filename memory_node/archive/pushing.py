"""Sending a store's news to the archive: what was forgotten, then incidents, then the rest.

The archive stores each parcel in one transaction with the cursor that follows it, and every push
starts from the archive's cursor. So a push may be repeated, or killed at either end.
"""

import hashlib
import math
import time
from collections import Counter
from copy import deepcopy
from pathlib import Path

from memory_node.archive import attachments, database, outbox, schema, stores, storing
from memory_node.archive.database import ArchiveError
from memory_node.archive.outbox import Cursor, News, Outbox
from memory_node.archive.session import Session
from memory_node.archive.sql import Connection
from memory_node.archive.storing import Parcel
from memory_node.archive.uploads import Uploads
from memory_node.archive.view_changes import ViewChanges
from memory_node.config import default_store
from memory_node.fleet import sync_record
from memory_node.storage import record as records
from memory_node.storage import values

_WAIT_FOR_OTHER = 20  # Seconds
# Estimates of the bytes on the wire. A row repeats its record's words in several columns.
_PER_PARCEL, _PER_ROW, _PER_RECORD_BYTE = 4000, 500, 5


class Pusher:
    """Pushes one store, over one connection after another.

    Attributes:
        cursor: The archive's, as last known.
        counts: The 'episodes', the ranges 'forgotten', and those of `Uploads`, so far.
        namesake_at: The monotonic time of the last push before which another store had pushed
            under the same name, since this one's previous push.
    """

    def __init__(self, session: Session, robot: str, *, at_once: int = 500) -> None:
        self.robot = robot
        self.cursor: Cursor | None = None
        self.counts: Counter[str] = Counter()
        self.namesake_at: float | None = None
        self._session, self._at_once = session, at_once
        self._store = ''
        self._views: ViewChanges | None = None

    def push(
        self,
        connection: Connection,
        *,
        again: bool = False,
        views: bool = True,
        seconds: float = math.inf,
    ) -> bool:
        """Send what is new. Returns False if some is left after so many seconds.

        Args:
            again: Send everything, as for vectors of another model. Nothing is doubled.
            views: Also the track and the other derived views.

        Raises:
            ArchiveError: The archive failed, or another process is pushing the store.
        """
        session, until = self._session, time.monotonic() + seconds
        with database.one_line_errors():
            schema.ensure(connection)
            if location := session.engine.config.archive_attachments:
                attachments.choose(connection, location)
            with session.store() as stored:
                runs = outbox.runs_of(stored, read_only=session.engine.read_only)
            if not runs:
                return True
            pusher = _lock(connection, self.robot, stores.root_of(runs))
            store, cursor, has_namesake = stores.find(connection, self.robot, runs)
            if not self.cursor or cursor.routine < self.cursor.routine or store != self._store:
                self._views = None
            self.cursor, self._store = deepcopy(cursor), store
            self.namesake_at = time.monotonic() if has_namesake else self.namesake_at
            if again:
                cursor.corrections = cursor.incidents = cursor.routine = 0
            uploads = Uploads(session, connection, pusher, self._default_folder(connection))
            run = _Run(self, session, connection, store, Outbox(session, cursor), uploads)
            try:
                return self._send(run, uploads, until, views=views)
            except BaseException:
                self._views = None  # It has counted as sent what may not have arrived.
                raise
            finally:
                self.counts += uploads.counts

    def _send(self, run: '_Run', uploads: Uploads, until: float, *, views: bool) -> bool:
        run.clear_private_places()
        while run.send_corrections() | run.send_episodes(self._at_once):
            if time.monotonic() > until:
                uploads.tidy()
                return False
        uploads.tidy()
        if views:
            self._views = self._views or ViewChanges(
                self._session, run.connection, self.robot, run.store
            )
            run.send_views(self._views)
        run.save_cursor()
        return True

    def _default_folder(self, connection: Connection) -> Path | None:
        """A node must not fill its robot's disk with what a server was meant to hold."""
        is_near = connection.info.hostaddr in ('', '127.0.0.1', '::1')
        if not (is_near or self._session.engine.read_only):
            return None
        return Path(default_store()).with_name('archives') / connection.info.dbname.replace(
            '/', '_'
        )


class _Run:
    """The parcels of one push."""

    def __init__(
        self,
        pusher: Pusher,
        session: Session,
        connection: Connection,
        store: str,
        waiting: Outbox,
        uploads: Uploads,
    ) -> None:
        self.connection, self.store = connection, store
        self._pusher, self._session, self._outbox, self._uploads = pusher, session, waiting, uploads

    def clear_private_places(self, since: float | None = None) -> None:
        """Withdraw the images in private places, if those have changed or poses have `since`."""
        private, cursor = self._uploads.private_places(), self._outbox.cursor
        outlines = repr(sorted(repr(place.bounds()) for place in private.places))
        digest = hashlib.sha256(outlines.encode()).hexdigest()[:16]
        since = since if digest == cursor.private else -math.inf
        if private.places and since is not None:
            for items in self._uploads.withdrawals(self._pusher.robot, private, since):
                self.send(Parcel(self._pusher.robot, self.store, items), _PER_ROW * len(items))
            self._uploads.tidy()
        cursor.private = digest

    def send_corrections(self) -> bool:
        """Send one parcel of what was forgotten or corrected, if there is any."""
        forgotten, runs = self._outbox.corrections()
        if forgotten or runs:
            parcel = Parcel(self._pusher.robot, self.store, runs=runs, forgotten=forgotten)
            self.send(parcel, 200 * len(forgotten))
            self._pusher.counts['forgotten'] += len(forgotten)
        if runs:
            self.clear_private_places(self._outbox.cursor.moved_from)
        if forgotten:
            self._uploads.tidy()
        return bool(forgotten or runs)

    def send_episodes(self, at_once: int) -> bool:
        """Send one parcel of episodes. Returns False if none waited."""
        if self._outbox.is_empty():
            return False
        self._outbox.note_evictions()
        batch: list[News] = []
        size = attached = 0
        for news in self._outbox.episodes():
            batch.append(news)
            size += _PER_ROW + _PER_RECORD_BYTE * len(values.pack(news.record))
            size += sum(2 * len(one.vector) + 40 for one in news.vectors.values())
            attached += sum(blob.size for blob in records.blobs(news.record).values())
            if len(batch) >= at_once or size + attached >= self._session.batch_bytes:
                break
        if batch:
            runs = {origin: run for news in batch for origin, run in news.runs.items()}
            self.send(
                Parcel(self._pusher.robot, self.store, self._uploads.items(batch), runs), size
            )
            self._pusher.counts['episodes'] += len(batch)
        return True

    def send_views(self, changes: ViewChanges) -> None:
        """Send the views' changed values, and any incident that comes meanwhile."""
        batch, size = {}, 0
        for key, value, more in changes.take(self._outbox.cursor.moved_from):
            batch[key], size = value, size + more + 100
            if size >= self._session.batch_bytes:
                self.send(Parcel(self._pusher.robot, self.store, views=batch), size)
                self.send_episodes(1)
                batch, size = {}, 0
        self._outbox.cursor.moved_from = None
        if batch:
            self.send(Parcel(self._pusher.robot, self.store, views=batch), size)

    def save_cursor(self) -> None:
        """Store the cursor, if it has passed changes that were not for the archive."""
        if self._outbox.cursor != self._pusher.cursor:
            self.send(Parcel(self._pusher.robot, self.store), 0)

    def send(self, parcel: Parcel, size: int) -> None:
        """Store a parcel of about so many bytes, with the cursor as it is now."""
        cursor = self._outbox.cursor
        parcel.cursor, parcel.lost_until = cursor.packed(), cursor.lost_until
        size += sum(len(values.pack(sync_record.shareable_run(r))) for r in parcel.runs.values())
        self._session.spend(size + _PER_PARCEL)
        storing.store(self.connection, parcel)
        self._pusher.cursor = deepcopy(cursor)


def _lock(connection: Connection, robot: str, store: str) -> str:
    """Be a store's only pusher until the connection ends. Returns a name for that role."""
    import psycopg

    digest = hashlib.sha256(f'{store}{robot}'.encode()).digest()[:8]
    # The server must notice a robot that has gone out of range, and release this.
    connection.execute(
        'SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 10; '
        'SET tcp_keepalives_count = 3; SET tcp_user_timeout = 60000'
    )
    try:
        with connection.transaction():
            connection.execute(f"SET LOCAL lock_timeout = '{_WAIT_FOR_OTHER}s'")
            key = -1 - int.from_bytes(digest, 'big') // 2  # A run's lock is its origin, from 0 up.
            connection.execute('SELECT pg_advisory_lock(%s::int8)', [key])
    except psycopg.errors.LockNotAvailable:
        raise ArchiveError(f'another process is pushing this store of {robot}') from None
    return digest.hex()
