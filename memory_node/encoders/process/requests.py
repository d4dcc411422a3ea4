"""The model process as the encoders use it: requests wait in queues, and queries go first."""

import copy
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from memory_node.encoders.cache import QueryCache
from memory_node.encoders.process import worker
from memory_node.encoders.process.supervisor import CLOSED, Supervisor
from memory_node.encoders.process.worker import LANE_OF, Request
from memory_node.errors import MemoryNodeError, ModelError, TimedOutError
from memory_node.validation import Vector

MAX_ABANDONED_QUERIES = 8


class ModelProcess:
    """The child process that runs the image model and the region model. Thread safe."""

    def __init__(self, setup: worker.Setup) -> None:
        self.supervisor = Supervisor(setup)
        self._queues = {lane: RequestQueue(lane, self._run) for lane in worker.LANES}
        self._failures = dict.fromkeys(LANE_OF, '')

    def run(
        self, request: Request, key: Hashable | None = None, timeout: float | None = None
    ) -> Vector:
        """Answer a query and cache it under `key`. A request without a key is background work."""
        key = None if key is None else (request.tower, key)
        return self._queues[LANE_OF[request.tower]].embed(request, key, timeout)

    def run_all(self, requests: Iterable[Request]) -> list[Vector]:
        """Answer background requests one by one, so that a query can get in between them."""
        return [self.run(request) for request in requests]

    def cached(self, tower: str, key: Hashable) -> Vector | None:
        return self._queues[LANE_OF[tower]].cache.get((tower, key))

    def loaded(self) -> dict[str, worker.Loaded]:
        """Return where each tower runs that has been loaded, the image tower first."""
        child = self.supervisor.current()
        return {tower: child.loaded[tower] for tower in LANE_OF if child and tower in child.loaded}

    def warnings(self) -> list[str]:
        fallbacks = [
            f'{_model_of(tower)} fell back to {loaded.provider}: {reason}'
            for tower, loaded in self.loaded().items()
            for reason in loaded.fallbacks
        ]
        failures = [f'{_model_of(t)} fails: {why}' for t, why in self._failures.items() if why]
        return list(dict.fromkeys([*fallbacks, *failures, *self.supervisor.warnings()]))

    def close(self) -> None:
        """End the child process. Calls that wait, and later ones, raise `ModelError`."""
        for queue in self._queues.values():
            queue.close()
        self.supervisor.close()

    def _run(self, request: Request) -> Vector:
        child = self.supervisor.running()
        try:
            vector = child.embed(request)
        except ModelError as error:
            self._failures[request.tower] = str(error) if child.alive() else ''
            raise
        self._failures[request.tower] = ''
        return vector


def _model_of(tower: str) -> str:
    return 'the image model' if tower in (worker.IMAGES, worker.WORDS) else 'the region model'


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


class RequestQueue:
    """Runs one lane's requests on its own thread, queries first, so a caller can time out."""

    def __init__(self, name: str, run: Callable[[Request], Vector]) -> None:
        self.cache = QueryCache()
        self._run = run
        self._changed = threading.Condition()
        self._jobs: list[_Job] = []
        self._running: _Job | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name=f'embed {name}', daemon=True)

    def embed(self, request: Request, key: Hashable | None, timeout: float | None) -> Vector:
        """Embed a query and cache it under `key`. A request without a key is background work."""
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
        """Drop the jobs that nobody waits for, except recent queries, which may be retried."""
        with self._changed:
            job.waiters -= 1
            idle = [job for job in self._jobs if not job.waiters and job is not self._running]
            kept = [job for job in idle if job.key is not None][-MAX_ABANDONED_QUERIES:]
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
