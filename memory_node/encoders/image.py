"""The image encoder. Its model runs in a child process, which cannot hold up or crash the node."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial

from memory_node import images, validation
from memory_node.encoders import wire
from memory_node.encoders.lane import Lane
from memory_node.encoders.manifest import ImageManifest, Words
from memory_node.encoders.spaces import image_space
from memory_node.encoders.supervisor import Supervisor
from memory_node.errors import ModelError
from memory_node.validation import Vector

WORDS_IDLE_SECONDS = 60.0


class ImageEncoder:
    """Turns pictures, and words about pictures, into unit vectors. Thread safe.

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
        self._supervisor = Supervisor(wire.Setup(manifest, provider, threads, WORDS_IDLE_SECONDS))
        self._lanes = {lane: Lane(lane, partial(self._ask, lane)) for lane in wire.LANES}
        self._failures = dict.fromkeys(wire.LANES, '')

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
        """Where pictures are embedded; or words, if only their tower has loaded."""
        return next((loaded.provider for loaded in self._loaded()), 'not loaded')

    def embed_picture(
        self, data: bytes, *, query: bool = False, timeout: float | None = None
    ) -> Vector:
        """Embed JPEG or PNG bytes. A `query` goes ahead of other pictures.

        Raises:
            InvalidInputError: The picture is broken or too large.
        """
        data = bytes(data)
        images.inspect(data)
        key = hashlib.sha256(data).digest() if query else None
        return self._lanes[wire.PICTURES].embed(data, key, timeout)

    def embed_words(self, text: str, *, timeout: float | None = None) -> Vector:
        """Embed the name or description of something to be found in pictures."""
        return self._lanes[wire.WORDS].embed(self._prompt(text), text, timeout)

    def embed_list(self, texts: Sequence[str]) -> list[Vector]:
        """Do as `embed_words` for each, behind any query, and then unload the text tower."""
        prompts = [self._prompt(text) for text in texts]
        requests: list[wire.Request] = [*prompts[:-1], *map(wire.LastWords, prompts[-1:])]
        return [self._lanes[wire.WORDS].embed(request, None, None) for request in requests]

    def cached_words(self, text: str) -> Vector | None:
        """Return the vector of `embed_words` if that needs no model."""
        return self._lanes[wire.WORDS].cache.get(text)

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
        for lane in self._lanes.values():
            lane.close()
        self._supervisor.close()

    def _prompt(self, text: str) -> str:
        if self._manifest.words is None:
            raise ModelError('the image model has no text tower, so it cannot read words')
        return self._manifest.words.prompt.replace('{}', validation.text('text', text))

    def _loaded(self) -> list[wire.Loaded]:
        child = self._supervisor.current()
        return [child.loaded[lane] for lane in wire.LANES if child and lane in child.loaded]

    def _ask(self, lane: str, request: wire.Request) -> Vector:
        child = self._supervisor.running()
        try:
            vector = child.ask(lane, request)
        except ModelError as error:
            self._failures[lane] = str(error) if child.alive() else ''
            raise
        self._failures[lane] = ''
        return vector
