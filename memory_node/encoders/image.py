"""The image encoder: it queues images and words for a model that runs in a child process."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memory_node import images, validation
from memory_node.encoders.manifest import ImageManifest, RegionManifest, Words
from memory_node.encoders.names import NameVectors, default_tags
from memory_node.encoders.process import worker
from memory_node.encoders.process.requests import ModelProcess
from memory_node.encoders.process.worker import IMAGES, WORDS, Crop, Request
from memory_node.encoders.spaces import image_space
from memory_node.errors import InvalidInputError
from memory_node.validation import Vector

WORDS_IDLE_SECONDS = 60.0


class ImageVectors(NamedTuple):
    """An image's vector, and that of its 2 x 2 cells if the model gives one."""

    whole: Vector
    cells: Vector | None


class ImageEncoder:
    """Turns images, and words about images, into unit vectors. Thread safe.

    Embedding raises `ModelError` when the model or its process fails, and `TimedOutError` after
    `timeout` seconds. A query that timed out still finishes and is cached. The vector of a query
    is shared with the cache, so it is read-only. `process` also runs the model of `regions`.
    """

    def __init__(
        self,
        manifest: ImageManifest,
        provider: str = 'auto',
        threads: int = 1,
        regions: RegionManifest | None = None,
    ) -> None:
        self.dimension = manifest.dimension
        self.match_cosine = manifest.match_cosine
        self.reads_words = manifest.words is not None
        words = manifest.words or Words
        self.logit_scale = words.logit_scale
        self.logit_bias = words.logit_bias
        self.match_logit = words.match_logit
        self._manifest = manifest
        self._names = NameVectors(manifest) if manifest.words else None
        self._tags = NameVectors(manifest, default_tags()) if manifest.words else None
        setup = worker.Setup(manifest, regions, provider, threads, WORDS_IDLE_SECONDS)
        self.process = ModelProcess(setup)

    @cached_property
    def space(self) -> str:
        """The name of the embedding space. The first use may read the model's files."""
        return image_space(self._manifest)

    @property
    def pid(self) -> int | None:
        """The id of the child process, while there is one."""
        child = self.process.supervisor.current()
        return child.pid if child else None

    @property
    def provider(self) -> str:
        """The execution provider of the image tower, or else of another."""
        return next((loaded.provider for loaded in self.process.loaded().values()), 'not loaded')

    def embed_image(
        self, data: bytes, *, query: bool = False, timeout: float | None = None
    ) -> Vector:
        """Return the `whole` of `embed_with_cells`."""
        return self.embed_with_cells(data, query=query, timeout=timeout).whole

    def embed_with_cells(
        self, data: bytes, *, query: bool = False, timeout: float | None = None
    ) -> ImageVectors:
        """Embed JPEG or PNG bytes. A `query` goes ahead of other images.

        Raises:
            InvalidInputError: The image is broken or too large.
        """
        data = bytes(data)
        images.inspect(data)
        key = hashlib.sha256(data).digest() if query else None
        both = self.process.run(Request(IMAGES, data), key, timeout)
        whole, cells = np.split(both, [self.dimension])
        return ImageVectors(whole, cells if len(cells) else None)

    def embed_crops(self, data: bytes, boxes: ArrayLike) -> NDArray[np.float32]:
        """Embed parts of an image as background work, and return a row for each.

        A box is x0, y0, x1 and y1, as fractions of the image. It is clipped to the image.

        Raises:
            InvalidInputError: The image is broken or too large, or a box is not four numbers.
        """
        data, corners = bytes(data), np.asarray(boxes, float)
        images.inspect(data)
        if corners.size and (corners.shape[1:] != (4,) or not np.isfinite(corners).all()):
            raise InvalidInputError('boxes must be rows of four finite numbers')
        crops = (Crop(data, box, at < len(corners)) for at, box in enumerate(corners.tolist(), 1))
        rows = self.process.run_all(Request(IMAGES, crop) for crop in crops)
        return np.array([row[: self.dimension] for row in rows], np.float32).reshape(
            -1, self.dimension
        )

    def embed_words(self, text: str, *, timeout: float | None = None) -> Vector:
        """Embed the name or description of something to be found in images."""
        request = Request(WORDS, self._prompts(text))
        known = self.cached_words(text)
        return self.process.run(request, text, timeout) if known is None else known

    def embed_list(self, texts: Sequence[str]) -> list[Vector]:
        """Embed each text as background work, and then unload the text tower."""
        return self.process.run_all(worker.batch(WORDS, [self._prompts(text) for text in texts]))

    def cached_words(self, text: str) -> Vector | None:
        """Return the vector of `embed_words` if that needs no model."""
        for stored in (self._names, self._tags):
            if stored and (vector := stored.get(text)) is not None:
                return vector
        return self.process.cached(WORDS, text)

    def name_vectors(self) -> NDArray[np.float32] | None:
        """Return a row for each of the `common_names`, if `memctl models` has stored them."""
        return self._names.read() if self._names else None

    def warnings(self) -> list[str]:
        return self.process.warnings()

    def close(self) -> None:
        """End the child process. Calls that wait, and later ones, raise `ModelError`."""
        self.process.close()

    def _prompts(self, text: str) -> tuple[str, ...]:
        return self._manifest.prompts(validation.text('text', text))
