"""Keeping a thread of background work from holding up the others.

A recall gives up the GIL many times, and each time a busy thread would keep it for 5 ms.
"""

import threading
import time

_WORK = 0.0004
_PAUSE = 0.0008
_thread = threading.local()


def enable(until: threading.Event) -> None:
    """Have `pause` take effect on this thread, until it is told to end."""
    _thread.resumed, _thread.until = time.monotonic(), until


def pause() -> None:
    """Let other threads run, if this one has worked for a while. Hold no lock."""
    resumed = getattr(_thread, 'resumed', None)
    if resumed is not None and time.monotonic() - resumed > _WORK:
        _thread.until.wait(_PAUSE)
        _thread.resumed = time.monotonic()
