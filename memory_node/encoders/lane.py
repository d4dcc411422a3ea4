"""A queue of requests for one tower, in which queries go first."""

import copy
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from memory_node.encoders.cache import QueryCache
from memory_node.encoders.supervisor import CLOSED
from memory_node.encoders.wire import Request
from memory_node.errors import MemoryNodeError, ModelError, TimedOutError
from memory_node.validation import Vector

ABANDONED_QUERIES = 8


@dataclass(eq=False)
class _Job:
    request: Request
    key: Hashable | None
    waiters: int = 0
    done: threading.Event = field(default_factory=threading.Event)
    result: Vector | MemoryNodeError = field(default_factory=lambda: ModelError(CLOSED))

    def rank(self) -> int:
        """Queries that are waited for, then those that timed out, then background work."""
        return 2 if self.key is None else 0 if self.waiters else 1


class Lane:
    """Runs requests one at a time on its own thread, so that a caller is free to stop waiting."""

    def __init__(self, name: str, run: Callable[[Request], Vector]) -> None:
        self.cache = QueryCache()
        self._run = run
        self._changed = threading.Condition()
        self._jobs: list[_Job] = []
        self._running: _Job | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name=f'embed {name}', daemon=True)

    def embed(self, request: Request, key: Hashable | None, timeout: float | None) -> Vector:
        """Embed a query, which is cached under `key`, or with no key a piece of background work."""
        with self._changed:
            if self._closed:
                raise ModelError(CLOSED)
            if (cached := self.cache.get(key)) is not None:
                return cached
            job = self._job_for(request, key)
            job.waiters += 1
        try:
            if not job.done.wait(timeout and min(timeout, threading.TIMEOUT_MAX)):
                raise TimedOutError(f'the image model did not answer within {timeout:g} s')
        finally:
            self._leave(job)
        if isinstance(job.result, MemoryNodeError):
            raise copy.copy(job.result)  # Each waiter gets a traceback of its own.
        return job.result

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for job in self._jobs:
                job.done.set()
            self._changed.notify()

    def _job_for(self, request: Request, key: Hashable | None) -> _Job:
        for job in self._jobs:
            if key is not None and job.key == key:
                return job
        if self._thread.ident is None:
            self._thread.start()
        self._jobs.append(_Job(request, key))
        self._changed.notify()
        return self._jobs[-1]

    def _leave(self, job: _Job) -> None:
        """Drop what nobody waits for, but for the newest queries, which may be asked again."""
        with self._changed:
            job.waiters -= 1
            idle = [job for job in self._jobs if not job.waiters and job is not self._running]
            kept = [job for job in idle if job.key is not None][-ABANDONED_QUERIES:]
            self._jobs = [job for job in self._jobs if job not in idle or job in kept]

    def _work(self) -> None:
        while job := self._next():
            result: Vector | MemoryNodeError
            try:
                result = self._run(job.request)
            except MemoryNodeError as error:
                result = error.with_traceback(None)
            except Exception as error:  # If this thread ended, every later caller would hang.
                result = ModelError(f'the image model failed: {error!r}')
            with self._changed:
                if self._closed:
                    return
                if job.key is not None and not isinstance(result, MemoryNodeError):
                    self.cache.put(job.key, result)
                job.result = result
                self._jobs.remove(job)
                job.done.set()

    def _next(self) -> _Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            self._running = None if self._closed else min(self._jobs, key=_Job.rank)
            return self._running
