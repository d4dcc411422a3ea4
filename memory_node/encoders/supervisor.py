"""Keeps a child process going: starts it when needed, and again after it dies."""

import threading
import time

from memory_node.encoders import wire
from memory_node.encoders.child import Child
from memory_node.errors import ModelError

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0
WARNING_SECONDS = 600.0
CLOSED = 'the image encoder is closed'


class Supervisor:
    """Restarts a child at once the first time; then, until one answers, after growing pauses."""

    def __init__(self, setup: wire.Setup) -> None:
        self._setup = setup
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._closed = False
        self._deaths = 0
        self._died_at = 0.0
        self._fate = ''
        self._pause = 0.0

    def current(self) -> Child | None:
        """Return the child if one is running."""
        with self._lock:
            return self._living()

    def running(self) -> Child:
        """Return the child, started if need be, or raise `ModelError` during a pause."""
        with self._lock:
            if self._closed:
                raise ModelError(CLOSED)
            if child := self._living():
                return child
            if (left := self._died_at + self._pause - time.monotonic()) > 0:
                raise ModelError(
                    f"the image model's process {self._fate}; it may restart in {left:.1f} s"
                )
            try:
                self._child = Child(self._setup)
            except OSError as error:
                self._note_death(f'could not start: {error}', answered=False)
                raise ModelError(f"the image model's process {self._fate}") from None
            return self._child

    def warnings(self) -> list[str]:
        with self._lock:
            settled = self._living() and time.monotonic() > self._died_at + WARNING_SECONDS
            if not self._deaths or settled:
                return []
            return [
                f"the image model's process {self._fate}, and is restarted when needed "
                f'(restarts so far: {self._deaths})'
            ]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            child, self._child = self._child, None
        if child:
            child.kill()

    def _living(self) -> Child | None:
        if self._child and not self._child.alive():
            self._note_death(self._child.fate(), self._child.answered)
            self._child = None
        return self._child

    def _note_death(self, fate: str, answered: bool) -> None:
        if answered or not self._deaths:
            self._pause = 0.0
        else:
            self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        self._deaths += 1
        self._died_at, self._fate = time.monotonic(), fate
