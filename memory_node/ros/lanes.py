"""Threads for slow requests, so that none holds up a fast one."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from memory_node.errors import UnavailableError


class Lane:
    """A few threads with a bounded queue."""

    def __init__(self, name: str, threads: int, most_waiting: int) -> None:
        self._name = name
        self._most_waiting = most_waiting
        self._room = threading.BoundedSemaphore(most_waiting)
        self._pool = ThreadPoolExecutor(threads, f'memory-{name}')

    def submit(self, work: Callable[[], None]) -> Future[None]:
        """Queue work.

        Raises:
            UnavailableError: The queue is full.
        """
        if not self._room.acquire(blocking=False):
            raise UnavailableError(
                f'the node is busy: {self._most_waiting} requests already wait for the {self._name}'
            )
        future = self._pool.submit(work)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def close(self) -> None:
        """Finish what is queued."""
        self._pool.shutdown()
