"""How memctl reaches a store, whether or not a node has it open."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from memory_node import draft
from memory_node.config import Config
from memory_node.errors import NotFoundError
from memory_node.memory import Memory, engine_of
from memory_node.ros import require_ros
from memory_node.storage.folder import SecondWriterError

_WAIT_FOR_WRITER = 5.0


class Archive(str):
    """The DSN of `--archive`, where the folder of a store is otherwise given."""

    __slots__ = ()


def open_to_read(store: str, config: Config, *, whole: bool = True) -> Memory:
    """Open read-only. In a store made from bags or a simulator, now is its latest moment.

    With `whole` it waits for a rebuild of the indexes: a single call has no later chance.
    """
    is_archive = isinstance(store, Archive)
    opened = Memory.open_archive if is_archive else partial(Memory.open, read_only=True)
    memory = opened(store, config)
    if not config.use_sim_time and engine_of(memory).reader.is_simulated():
        memory.close()
        memory = opened(store, replace(config, use_sim_time=True))
    if whole and not is_archive:
        engine_of(memory).reader.rebuilder.finish()
    return memory


def now(memory: Memory) -> float:
    """Return the current time by that memory's clock."""
    with engine_of(memory).reader.partial_snapshot() as snapshot:
        return snapshot.now


def open_to_write(store: str, config: Config) -> Any:
    """Return the memory, or a client with the same calls if a node is its writer."""
    try:
        return Memory.open(store, config)
    except SecondWriterError as error:
        if not error.address:
            raise
        address = json.loads(error.address)
    require_ros()
    from memory_node.ros.client import MemoryClient

    return MemoryClient(address['node'], timeout=15, domain_id=address['domain'])


def open_to_change(store: str, config: Config) -> Any:
    """Return `open_to_write` for a store that must exist, with now as `open_to_read` has it."""
    with open_to_read(store, config, whole=False) as memory:
        config = engine_of(memory).config
    return open_to_write(store, config)


class StoreSession:
    """A long-running server's use of a store: a reader, and the writer for one write at a time.

    It opens the store when first asked, so that it may start before the store exists.
    """

    def __init__(self, store: str, config: Config, ns: str | None, read: Sequence[str]) -> None:
        self.is_archive = isinstance(store, Archive)
        self._store = store
        self._config = config
        self._ns = ns
        self._read = read
        self._reader: Memory | None = None
        self._written: str | None = None
        self._reading = threading.Lock()
        self._writing = threading.Lock()

    def close(self) -> None:
        """Close the store."""
        with self._reading:
            if self._reader:
                self._reader.close()
            self._reader = None

    @contextmanager
    def reading(self) -> Iterator[Memory]:
        """Give the memory, read-only, with all that this session has written."""
        with self._reading:
            if self._reader and not self._is_current(self._reader):
                self._reader.close()
                self._reader = None
            self._reader = self._reader or open_to_read(self._store, self._config, whole=False)
            self._written = None
            yield self._scoped(self._reader)

    def remember(self, fields: dict[str, Any]) -> str:
        """Store an episode, through the node if one has the store open."""
        draft.of_episode(fields)  # A refused episode must not leave a new store behind.
        with self._writing:
            with self._writer() as memory:
                episode_id: str = self._scoped(memory).remember(**fields)
            with self._reading:
                self._written = episode_id
        return episode_id

    def _is_current(self, reader: Memory) -> bool:
        """Tell whether a reader still has the store's kind of clock, and our last write.

        The reader of a large store catches up with the writer only now and then.
        """
        simulated = self._config.use_sim_time or engine_of(reader).reader.is_simulated()
        same_clock = simulated == engine_of(reader).config.use_sim_time
        return bool(same_clock and (self._written is None or _holds(reader, self._written)))

    def _writer(self) -> Any:
        """Wait a little for a writer that is not a node: it may be another server, in mid-write."""
        deadline = time.monotonic() + _WAIT_FOR_WRITER
        while True:
            try:
                return open_to_write(self._store, self._config)
            except SecondWriterError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _scoped(self, memory: Any) -> Any:
        return memory if self._ns is None else memory.scoped(self._ns, self._read)


def _holds(memory: Memory, episode_id: str) -> bool:
    try:
        return bool(memory.get(episode_id))
    except NotFoundError:
        return False
