"""Opening the node's memory: whole if that can be done, and else as much as can be read."""

import time
from pathlib import Path

from memory_node.config import Config
from memory_node.engine.engine import Engine
from memory_node.engine.timeline import Clock
from memory_node.errors import StoreFullError
from memory_node.memory import Memory
from memory_node.storage.folder import DamagedStoreError, SecondWriterError, UnwritableStoreError
from memory_node.storage.store import Store

_WAIT_FOR_MEMCTL = 5.0


def open_memory(store: str, config: Config, clock: Clock | None) -> Memory:
    """Open a store to write; or, if it is damaged, full or read-only, to read what it has.

    Exiting would only have the node respawned into the same fault, with no answers meanwhile.
    """
    try:
        return _open_to_write(store, config, clock)
    except (DamagedStoreError, UnwritableStoreError, StoreFullError) as error:
        path = Path(store).expanduser().resolve()
        remains = Store(path, None, read_only=True, fault=f'degraded to read-only: {error}')
    return Memory(Engine(path, config, read_only=True, clock=clock, store=remains))


def _open_to_write(store: str, config: Config, clock: Clock | None) -> Memory:
    until = time.monotonic() + _WAIT_FOR_MEMCTL
    while True:
        try:
            return Memory.open(store, config, clock=clock)
        except SecondWriterError as error:
            # A node gives its address. Any other writer may be there for a single write.
            if error.address or time.monotonic() > until:
                raise
        time.sleep(0.1)
