"""Group commit: what is stored without waiting for the disk reaches it within a period."""

import threading
from collections.abc import Callable, Sequence

from memory_node.engine.eviction import Evictor
from memory_node.errors import StoreError
from memory_node.storage.budget import MIB
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

_EARLY_BYTES = 4 * MIB
_EARLY_WRITES = 2000
_PERIODS_PER_SAVE = 6


class Committer:
    """Commits on request, and on a thread of its own each period or when much is queued."""

    def __init__(
        self, store: Store, evictor: Evictor, save: Callable[[], None], period: float
    ) -> None:
        self.last_error = ''
        self._store = store
        self._evictor = evictor
        self._save = save
        self._period = period
        self._periods = 0
        self._due = threading.Event()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name='memory-commit', daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        """Whether enough is queued to be worth a commit of its own."""
        queue = self._store.queue
        return queue.size > _EARLY_BYTES or len(queue) > _EARLY_WRITES

    def commit(self, promised: Sequence[Write] = ()) -> None:
        """Return when all that is queued is on disk. Callers that meet here share a commit."""
        if not promised:  # What is kept back can wait; a caller's write should not wait for it.
            self._save()
        self._store.commit(self._evictor, promised)
        self.last_error = ''

    def end_period(self) -> None:
        """Commit what is queued, and now and then what is kept back: uses and derived views.

        Those would be a third of the pages of each commit, and flash wears by the page. They do
        go with an outcome, whose route is read from the track. The periods in between go to the
        store's log if they can.
        """
        self._periods += 1
        if self._periods % _PERIODS_PER_SAVE == 0 or self._store.queue.values_of(Table.FIGURES):
            self.commit()
        elif not self._store.commit_to_log():
            self._store.commit(self._evictor)
        self.last_error = ''

    def hurry(self) -> None:
        """Have the thread commit now, without waiting for it."""
        self._due.set()

    def stop(self) -> None:
        """End the thread."""
        self._stopped.set()
        self._due.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.is_set():
            hurried = self._due.wait(self._period)
            self._due.clear()
            try:
                if hurried:
                    self.commit()
                else:
                    self.end_period()
            except StoreError as error:
                self.last_error = str(error)
                self._stopped.wait(min(self._period, 1))
