"""A model that loads when it is first needed."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from memory_node.encoders import heap
from memory_node.errors import ModelError

RETRY_SECONDS = 30.0
_Model = TypeVar('_Model')


class OnDemand(Generic[_Model]):
    """Loads once, whichever thread asks. A failed load is not tried again for a while."""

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
                heap.trim()
            return self.loaded

    def unload(self) -> None:
        with self._lock:
            if self.loaded is not None:
                self.loaded = None
                heap.trim()
