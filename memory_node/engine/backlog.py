"""Work that is done on stored episodes in the background, one thread for each kind.

A backlog is not a list of its own. It is whatever wants a vector in a model's space and has none,
so it survives a restart, and a change of model refills it.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from memory_node.arrays import Slots, with_room
from memory_node.encoders.server import ServerDownError
from memory_node.engine.catalog import Catalog
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.errors import InvalidInputError, MemoryNodeError, ModelError, TimedOutError

_TRIES = 3
_PAUSE_AFTER_FAILURE = 1.0
_RETRY_FAILED_AFTER = 300.0


@dataclass(frozen=True)
class Job:
    """One kind of work. It is due where the column `wanted` is set and `space` has no vector.

    Attributes:
        read: Gives a slot's content.
        work: Runs a model on that, without the catalog's lock.
        store: Is given the slot, its content and what came of it, unless the content has changed.
        in_order: The oldest goes first, since each builds on those before it.
        remote: It needs a server. That may be away, so its failure holds nothing else up.
    """

    of: str
    wanted: str
    space: str
    read: Callable[[int], Any]
    work: Callable[[Any], Any]
    store: Callable[[int, Any, Any], None]
    in_order: bool = False
    remote: bool = False


class Backlog:
    """Embeds what a `flush` waits for first, then what came in this run, then what it inherited.

    Within each, incidents go first and then the newest, unless the job is `in_order`.
    """

    def __init__(self, catalog: Catalog, job: Job) -> None:
        self.last_error = ''
        self._catalog = catalog
        self._job = job
        self._changed = threading.Condition(catalog.lock)
        self._work = threading.Event()
        self._stopped = threading.Event()
        self._failures: Counter[int] = Counter()
        self._failed = 0  # How many tries have failed in all
        self._awaited: list[Any] = []
        self._inherited = np.zeros(1, np.int64)  # By slot: the number of what waited at the start
        with self._changed:
            self._inherit(None)
            catalog.loader.after_reading.append(self._inherit)
        self._thread = threading.Thread(target=self._run, name=f'memory-{job.of}', daemon=True)
        self._work.set()
        self._thread.start()

    def __len__(self) -> int:
        """Count what came in this run. A store that is embedded anew must not slow the camera."""
        with self._changed:
            return int(self._is_fresh(self.waiting()).sum())

    def wake(self) -> None:
        """Say that there may be new work."""
        if self._catalog.index.columns[self._job.wanted].any():
            self._work.set()

    def pending(self, *, tracked: bool = False) -> Any:
        """Return the numbers of the episodes that wait now, and try the failed ones again.

        With `tracked`, only those that the object map or a language model has made.
        """
        with self._changed:
            if not self._job.remote:  # There, one that fails again would end the wait for the rest.
                self._failures.clear()
            slots = self._untried()
            columns = self._catalog.index.columns
            made = columns['tracked'][slots] | columns['drawn'][slots]
            return self._numbers(slots[made] if tracked else slots)

    def wait(self, numbers: Any, until: float | None) -> None:
        """Return when the episodes that `pending` gave are embedded.

        For a remote job it raises nothing, and returns at the first failure or at `until`.

        Raises:
            TimedOutError: `time.monotonic()` reached `until` first.
            ModelError: The model keeps failing on one of them.
        """
        with self._changed:
            self._awaited.append(numbers)
            self.wake()
            failed = self._failed
            try:
                while len(left := np.intersect1d(numbers, self._numbers(self.waiting()))):
                    is_late = until is not None and time.monotonic() >= until
                    is_stuck = self._stopped.is_set() or np.isin(left, self._given_up()).any()
                    if self._job.remote and (is_late or is_stuck or self._failed > failed):
                        return
                    things = f'{len(left)} episodes still wait for the {self._job.of} model'
                    if is_stuck:
                        raise ModelError(f'{things}: {self.last_error or "the memory was closed"}')
                    if is_late:
                        raise TimedOutError(f'flush timed out: {things}')
                    self._changed.wait(1 if until is None else min(1, until - time.monotonic()))
            finally:
                self._awaited = [other for other in self._awaited if other is not numbers]

    def stop(self) -> None:
        """Take no more work. What is left waits in the store."""
        self._stopped.set()
        self._work.set()
        with self._changed:
            self._changed.notify_all()

    def join(self) -> None:
        """Wait for the thread to end."""
        self._thread.join()

    def _run(self) -> None:
        retry_at = time.monotonic() + _RETRY_FAILED_AFTER
        while not self._stopped.is_set():
            self._work.wait(max(0, retry_at - time.monotonic()))
            if time.monotonic() >= retry_at:
                retry_at = time.monotonic() + _RETRY_FAILED_AFTER
                with self._changed:
                    self._failures.clear()
            self._work.clear()
            while not self._stopped.is_set() and self._embed_next():
                pass

    def _embed_next(self) -> bool:
        job, columns = self._job, self._catalog.index.columns
        with self._changed:
            slot = self._next()
            if slot is None:
                return False
            number = int(columns['number'][slot])
        try:
            with self._changed:
                content = job.read(slot) if columns['number'][slot] == number else None
            result = None if content is None else job.work(content)
            with self._changed:
                # It may have been forgotten, evicted or amended while the model ran.
                still_wanted = columns['number'][slot] == number and len(
                    self.waiting(np.array([slot]))
                )
                if result is not None and still_wanted and (now := job.read(slot)) == content:
                    job.store(slot, now, result)
                self.last_error = ''
                self._changed.notify_all()
        except InvalidInputError:  # Such as a clip of silence. No model will do better later.
            with self._changed:
                if columns['number'][slot] == number:
                    columns[job.wanted][slot] = False
                    self._catalog.passed_over.add(slot)
                self._changed.notify_all()
        except Exception as error:  # Were the thread to end, a flush would wait for ever.
            with self._changed:
                self.last_error = str(error) if isinstance(error, MemoryNodeError) else repr(error)
                self._failed += 1
                if not isinstance(error, ServerDownError):  # That is not this episode's fault.
                    self._failures[number] += 1
                self._changed.notify_all()
            self._stopped.wait(_PAUSE_AFTER_FAILURE * max(1, self._failures[number]))
        return True

    def _next(self) -> int | None:
        columns = self._catalog.index.columns
        slots = self._untried()
        if self._catalog.unread:  # Old work may build on what is unread, and so may any note.
            slots = slots[:0] if self._job.remote else slots[self._is_fresh(slots)]
        if not len(slots):
            return None
        if self._awaited:
            awaited = np.isin(self._numbers(slots), self._awaited[0])
            slots = slots[awaited] if awaited.any() else slots
        fresh = self._is_fresh(slots)
        slots = slots[fresh] if fresh.any() else slots
        if self._job.in_order:
            return int(slots[columns['stamp'].take(slots).argmin()])
        incidents = columns['importance'].take(slots) >= np.float32(INCIDENT_IMPORTANCE)
        slots = slots[incidents] if incidents.any() else slots
        return int(slots[columns['stamp'].take(slots).argmax()])

    def waiting(self, among: Slots | None = None) -> Slots:
        """Return the slots that lack a vector. The caller holds the catalog's lock."""
        return self._catalog.index.unembedded(self._job.wanted, self._job.space, among)

    def _untried(self) -> Slots:
        """Return the slots that wait, without those that have been given up for now."""
        slots = self.waiting()
        return slots[~np.isin(self._numbers(slots), self._given_up())] if self._failures else slots

    def _inherit(self, among: Slots | None) -> None:
        if len(slots := self.waiting(among)):
            self._inherited = with_room(self._inherited, int(slots.max()) + 2)
            self._inherited[slots] = self._numbers(slots)
        if not self._catalog.unread:
            self._work.set()

    def _is_fresh(self, slots: Slots) -> Any:
        return self._numbers(slots) != self._inherited.take(slots, mode='clip')

    def _numbers(self, slots: Slots) -> Any:
        return self._catalog.index.columns['number'].take(slots)

    def _given_up(self) -> list[int]:
        return [number for number, count in self._failures.items() if count >= _TRIES]
