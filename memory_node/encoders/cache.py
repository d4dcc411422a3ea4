"""The embeddings of recent queries."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

from memory_node.validation import Vector

CAPACITY = 256


class QueryCache:
    """A thread-safe LRU cache. Unlike `functools.lru_cache`, it can be asked without computing."""

    def __init__(self) -> None:
        self._vectors: OrderedDict[Hashable, Vector] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Vector | None:
        with self._lock:
            if key in self._vectors:
                self._vectors.move_to_end(key)
            return self._vectors.get(key)

    def put(self, key: Hashable, vector: Vector) -> None:
        """Keep `vector`, and make it read-only, since every later caller shares it."""
        vector.flags.writeable = False
        with self._lock:
            self._vectors[key] = vector
            if len(self._vectors) > CAPACITY:
                self._vectors.popitem(last=False)
