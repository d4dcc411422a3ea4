"""Makes a background thread yield the GIL often.

A recall releases the GIL many times, and each time a busy thread would hold it for 5 ms.
"""

import threading
import time

_WORK = 0.0004
_PAUSE = 0.0008
_thread = threading.local()


def enable(until: threading.Event) -> None:
    """Make `pause` take effect on the calling thread, until the event is set."""
    _thread.resumed, _thread.until = time.monotonic(), until


def pause() -> None:
    """Let other threads run, if this one has worked for a while. Call it with no lock held."""
    resumed = getattr(_thread, 'resumed', None)
    if resumed is not None and time.monotonic() - resumed > _WORK:
        _thread.until.wait(_PAUSE)
        _thread.resumed = time.monotonic()
