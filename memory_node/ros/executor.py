"""The node's executor."""

from types import SimpleNamespace
from typing import Any

from rclpy.executors import SingleThreadedExecutor

_WAKES_NOBODY = SimpleNamespace(trigger=lambda: None)


class QuietExecutor(SingleThreadedExecutor):
    """A single-threaded executor that does not wake itself after each callback.

    rclpy's does, for the sake of other threads that may be waiting. With one thread that only
    builds the wait set a second time, which makes waiting half as dear again.
    """

    _guard: Any

    def _make_handler(self, *args: Any, **kwargs: Any) -> Any:
        guard, self._guard = self._guard, _WAKES_NOBODY
        try:
            return super()._make_handler(*args, **kwargs)
        finally:
            self._guard = guard
