"""How memctl reaches a store, whether or not a node has it open."""

import json
from dataclasses import replace
from typing import Any

from memory_node.config import Config
from memory_node.memory import Memory, engine_of
from memory_node.ros import require_ros
from memory_node.storage.folder import SecondWriterError


def open_to_read(store: str, config: Config) -> Memory:
    """Open read-only. In a store made from bags or a simulator, now is its latest moment."""
    memory = Memory.open(store, config, read_only=True)
    if memory.stats()['simulated'] and not config.use_sim_time:
        memory.close()
        return Memory.open(store, replace(config, use_sim_time=True), read_only=True)
    return memory


def now(memory: Memory) -> float:
    """Return the present, as that memory has it."""
    return engine_of(memory).now()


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
    with open_to_read(store, config) as memory:
        config = engine_of(memory).config
    return open_to_write(store, config)
