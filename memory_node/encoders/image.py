"""The image encoder: it queues images and words for a model that runs in a child process."""

import copy
import hashlib
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from memory_node import images, validation
from memory_node.encoders.cache import QueryCache
from memory_node.encoders.manifest import ImageManifest, Words
from memory_node.encoders.process import worker
from memory_node.encoders.process.supervisor import CLOSED, Supervisor
from memory_node.encoders.process.worker import Request
from memory_node.encoders.spaces import image_space
from memory_node.errors import MemoryNodeError, ModelError, TimedOutError
from memory_node.validation import Vector

WORDS_IDLE_SECONDS = 60.0
MAX_ABANDONED_QUERIES = 8


class ImageEncoder:
    """Turns images, and words about images, into unit vectors. Thread safe.

    Embedding raises `ModelError` when the model or its process fails, and `TimedOutError` after
    `timeout` seconds. A query that timed out still finishes and is cached. The vector of a query
    is shared with the cache, so it is read-only.
    """

    def __init__(self, manifest: ImageManifest, provider: str = 'auto', threads: int = 1) -> None:
        self.dimension = manifest.dimension
        self.match_cosine = manifest.match_cosine
        self.reads_words = manifest.words is not None
        words = manifest.words or Words
        self.logit_scale = words.logit_scale
        self.logit_bias = words.logit_bias
        self.match_logit = words.match_logit
        self._manifest = manifest
        self._supervisor = Supervisor(worker.Setup(manifest, provider, threads, WORDS_IDLE_SECONDS))
        self._queues = {
            tower: RequestQueue(tower, partial(self._run, tower)) for tower in worker.TOWERS
        }
        self._failures = dict.fromkeys(worker.TOWERS, '')

    @cached_property
    def space(self) -> str:
        """The name of the embedding space. The first use may read the model's files."""
        return image_space(self._manifest)

    @property
    def pid(self) -> int | None:
        """The id of the child process, while there is one."""
        child = self._supervisor.current()
        return child.pid if child else None

    @property
    def provider(self) -> str:
        """The execution provider of the image tower, or else of the text tower."""
        return next((loaded.provider for loaded in self._loaded()), 'not loaded')

    def embed_image(
        self, data: bytes, *, query: bool = False, timeout: float | None = None
    ) -> Vector:
        """Embed JPEG or PNG bytes. A `query` goes ahead of other images.

        Raises:
            InvalidInputError: The image is broken or too large.
        """
        data = bytes(data)
        images.inspect(data)
        key = hashlib.sha256(data).digest() if query else None
        return self._queues[worker.IMAGES].embed(data, key, timeout)

    def embed_words(self, text: str, *, timeout: float | None = None) -> Vector:
        """Embed the name or description of something to be found in images."""
        return self._queues[worker.WORDS].embed(self._prompt(text), text, timeout)

    def embed_list(self, texts: Sequence[str]) -> list[Vector]:
        """Embed each text as background work, and then unload the text tower."""
        prompts = [self._prompt(text) for text in texts]
        requests: list[Request] = [*prompts[:-1], *map(worker.LastWords, prompts[-1:])]
        return [self._queues[worker.WORDS].embed(request, None, None) for request in requests]

    def cached_words(self, text: str) -> Vector | None:
        """Return the vector of `embed_words` if that needs no model."""
        return self._queues[worker.WORDS].cache.get(text)

    def warnings(self) -> list[str]:
        fallbacks = [
            f'the image model fell back to {loaded.provider}: {reason}'
            for loaded in self._loaded()
            for reason in loaded.fallbacks
        ]
        failures = [f'the image model fails: {why}' for why in self._failures.values() if why]
        return list(dict.fromkeys([*fallbacks, *failures, *self._supervisor.warnings()]))

    def close(self) -> None:
        """End the child process. Calls that wait, and later ones, raise `ModelError`."""
        for queue in self._queues.values():
            queue.close()
        self._supervisor.close()

    def _prompt(self, text: str) -> str:
        if self._manifest.words is None:
            raise ModelError('the image model has no text tower, so it cannot read words')
        return self._manifest.words.prompt.replace('{}', validation.text('text', text))

    def _loaded(self) -> list[worker.Loaded]:
        child = self._supervisor.current()
        return [child.loaded[tower] for tower in worker.TOWERS if child and tower in child.loaded]

    def _run(self, tower: str, request: Request) -> Vector:
        child = self._supervisor.running()
        try:
            vector = child.embed(tower, request)
        except ModelError as error:
            self._failures[tower] = str(error) if child.alive() else ''
            raise
        self._failures[tower] = ''
        return vector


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
    """Runs one tower's requests on its own thread, queries first, so a caller can time out."""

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
