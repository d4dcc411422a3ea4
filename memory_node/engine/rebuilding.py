"""Indexing the unread episodes in the background, and who waits for that."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from memory_node.engine.catalog import Catalog
from memory_node.errors import MemoryNodeError, TimedOutError, UnavailableError

WAITED_FOR = 100_000  # A question with no deadline waits for so many: about as long as 20 s.
_STEP, _HURRIED_STEP = 16, 128  # Slots. Everything else waits for the lock meanwhile.
_REST = 0.5  # Of a step's time
_YIELD = 0.0002


class Rebuilder:
    """Works on whichever catalog is the current one. A caller that waits lends its thread.

    Attributes:
        may_wait: If False, what cannot do without the whole indexes is refused until they are.
        after_step: Called with no lock held.
    """

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self.may_wait = True
        self.after_step: Callable[[], None] = lambda: None
        self._catalog = catalog
        self._thread: threading.Thread | None = None
        self._is_running = False
        self._starting, self._stopped = threading.Lock(), threading.Event()

    def start(self) -> None:
        """Have the thread run for as long as anything is unread."""
        with self._starting:
            if not (self._is_running or self._stopped.is_set()):
                self._is_running = True
                self._thread = threading.Thread(target=self._run, name='memory-index', daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """End the thread. A writer's next start goes on from its last seal."""
        with self._starting:
            self._stopped.set()
        if self._thread:
            self._thread.join()

    def is_worth_waiting_for(self, unread: int) -> bool:
        """Tell whether what could do without the whole indexes should wait for them even so."""
        return self.may_wait and unread <= WAITED_FOR

    def require_whole(self) -> None:
        """Return when nothing is unread; or raise `UnavailableError`, unless it `may_wait`."""
        if not self.may_wait and (unread := self._catalog().unread):
            self.start()
            raise UnavailableError(f'{progress(unread)}; try again later')
        self.finish()

    def finish(self, until: float | None = None) -> None:
        """Return when nothing is unread, or raise once `time.monotonic()` has reached `until`."""
        while unread := self._catalog().unread:
            if until is not None and time.monotonic() >= until:
                raise TimedOutError(f'timed out: {progress(unread)}')
            self._step(_HURRIED_STEP)
            time.sleep(_YIELD)

    def _run(self) -> None:
        try:
            with suppress(MemoryNodeError):  # The next call starts this anew.
                while not self._stopped.is_set() and self._catalog().unread:
                    self._stopped.wait(_REST * self._step(_STEP))
        finally:
            self._is_running = False

    def _step(self, count: int) -> float:
        catalog = self._catalog()
        with catalog.lock:
            started = time.monotonic()
            catalog.loader.read_on(count)
            took = time.monotonic() - started
        self.after_step()
        return took


def progress(unread: int) -> str:
    """Say how far a rebuild has come."""
    return f'the indexes are being rebuilt, and still lack {unread} episodes'
