"""What an encoder keeps in RAM: its model, loaded on first use, and recent query embeddings."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from memory_node.arrays import trim_heap
from memory_node.errors import ModelError
from memory_node.validation import Vector

RETRY_SECONDS = 30.0
_Model = TypeVar('_Model')
MAX_CACHED_QUERIES = 256


class LazyModel(Generic[_Model]):
    """Loads a model once, on whichever thread needs it. A failure is retried after a pause."""

    def __init__(self, load: Callable[[], _Model]) -> None:
        self.loaded: _Model | None = None
        self.failure = ''
        self._load = load
        self._retry_at = 0.0
        self._lock = threading.Lock()

    def get(self) -> _Model:
        """Return the model, or raise the `ModelError` of its last load."""
        with self._lock:
            if self.loaded is None:
                if self.failure and time.monotonic() < self._retry_at:
                    raise ModelError(self.failure)
                try:
                    self.loaded, self.failure = self._load(), ''
                except (ModelError, ImportError) as error:
                    missing = isinstance(error, ImportError)
                    self.failure = f'a model library is missing: {error}' if missing else str(error)
                    self._retry_at = time.monotonic() + RETRY_SECONDS
                    raise ModelError(self.failure) from error
                trim_heap()
            return self.loaded

    def unload(self) -> None:
        with self._lock:
            if self.loaded is not None:
                self.loaded = None
                trim_heap()


class QueryCache:
    """A thread-safe LRU cache. Unlike `functools.lru_cache`, a lookup never computes."""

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
            if len(self._vectors) > MAX_CACHED_QUERIES:
                self._vectors.popitem(last=False)
