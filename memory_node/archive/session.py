"""What pushing and pulling share: the store that they work on, and the cap on their bandwidth."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from memory_node.engine import Engine, RecordReader
from memory_node.fleet import pacing
from memory_node.token_bucket import TokenBucket

ROBOT = 'robot'  # The key under which a node leaves its robot's name in the store, for memctl
NAMESAKE = 'another store pushes under the same name: give each robot its own, in the setting robot'
_MAX_BATCH_BYTES = 8 * 2**20


class StoppedError(Exception):
    """The session was stopped. What was under way is done again by the next one."""


class Session:
    """One thread's use of a store for the archive. Another thread may `stop` it at any time.

    The store is used only within `store()`, and the network never is. So a stop does not wait for
    the archive, and the store may be closed straight after it.

    Attributes:
        batch_bytes: How much to send at once: about a second's worth.
        spent: The bytes so far, as estimated.
        last_active: The monotonic time at which it last did anything but wait for the archive.
    """

    def __init__(self, engine: Engine, bandwidth_kb: float | None) -> None:
        self.engine = engine
        self.stopping = threading.Event()
        self.spent = 0
        self.last_active = time.monotonic()
        rate = bandwidth_kb and bandwidth_kb * 1024
        self.batch_bytes = min(_MAX_BATCH_BYTES, int(rate or _MAX_BATCH_BYTES))
        self._bucket = TokenBucket(0, 1 / rate) if rate else None
        self._using = threading.RLock()

    @contextmanager
    def store(self) -> Iterator[RecordReader]:
        """Use the store, briefly.

        Raises:
            StoppedError: It may have been closed.
        """
        pacing.pause()
        self.last_active = time.monotonic()
        with self._using:
            if self.stopping.is_set():
                raise StoppedError
            yield self.engine.reader.records

    def spend(self, size: int) -> None:
        """Wait for as long as some bytes take at the cap."""
        self.spent += size
        if self._bucket:
            self._bucket.spend(size, time.monotonic())
            while not self._bucket.has(0, now := time.monotonic()):
                self.last_active = now
                if self.stopping.wait(0.02):
                    raise StoppedError

    def stop(self) -> None:
        """Return once the store is no longer in use."""
        self.stopping.set()
        with self._using:
            pass


def robot_name(engine: Engine) -> str:
    """Return the `robot` setting; or else the name that its node had, or this host's."""
    return str(engine.config.robot or engine.reader.records.saved(ROBOT) or socket.gethostname())
