"""The region encoder: boxes in an image, each with a vector that any word can be scored against."""

import contextlib
import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node import images, validation
from memory_node.encoders.manifest import RegionManifest
from memory_node.encoders.names import NameVectors, common_names
from memory_node.encoders.process import worker
from memory_node.encoders.process.requests import ModelProcess
from memory_node.encoders.process.worker import REGION_WORDS, REGIONS, Request
from memory_node.encoders.spaces import region_space
from memory_node.validation import Vector


class Proposals(NamedTuple):
    """A region for each patch of an image, whether or not it holds anything.

    Attributes:
        boxes: Rows of x0, y0, x1, y1, as fractions of the image, clipped to it.
        vectors: A row for each box. Its product with `embed_words` is the logit of those words.
    """

    boxes: NDArray[np.float32]
    vectors: NDArray[np.float32]


class RegionEncoder:
    """Runs the region model in the image model's process. Thread safe.

    It raises as `ImageEncoder` does, and is closed with it. Vectors of words are read-only.
    """

    def __init__(self, manifest: RegionManifest, process: ModelProcess) -> None:
        self.names = common_names()
        self.dimension = manifest.dimension + 1
        self._manifest = manifest
        self._process = process
        self._stored = NameVectors(manifest)
        self._naming = threading.Lock()

    @cached_property
    def space(self) -> str:
        """The name of the embedding space. The first use may read the model's files."""
        return region_space(self._manifest)

    def propose(self, data: bytes) -> Proposals:
        """Return the regions of JPEG or PNG bytes, as background work.

        Raises:
            InvalidInputError: The image is broken or too large.
        """
        data = bytes(data)
        images.inspect(data)
        rows = self._process.run(Request(REGIONS, data))
        return Proposals(rows[:, :4].clip(0, 1), np.ascontiguousarray(rows[:, 4:]))

    def embed_words(self, text: str, *, timeout: float | None = None) -> Vector:
        """Embed the name or description of a thing. What the model has no room for is cut off."""
        text = validation.text('text', text)
        vector = self._stored.get(text)
        if vector is None:
            request = Request(REGION_WORDS, self._manifest.prompts(text))
            vector = self._process.run(request, text, timeout)
        return _shifted(vector)

    def cached_words(self, text: str) -> Vector | None:
        """Return the vector of `embed_words` if that needs no model."""
        vector = self._stored.get(text)
        if vector is None:
            vector = self._process.cached(REGION_WORDS, text)
        return None if vector is None else _shifted(vector)

    def name_vectors(self) -> NDArray[np.float32]:
        """Return what `embed_words` gives for each of `names`.

        `memctl models` stores them. Without that file, the text tower runs once and is unloaded.
        """
        with self._naming:
            if self._stored.read() is None:
                prompts = [self._manifest.prompts(name) for name in self.names]
                rows = self._process.run_all(worker.batch(REGION_WORDS, prompts))
                with contextlib.suppress(OSError):  # The models' folder may be read-only.
                    self._stored.write(rows)
            return self._name_vectors

    @cached_property
    def _name_vectors(self) -> NDArray[np.float32]:
        vectors = self._stored.read()
        assert vectors is not None
        return _shifted(vectors)


def _shifted(words: Vector) -> Vector:
    """Append the 1 that picks up a region's shift."""
    shifted = np.concatenate([words, np.ones_like(words[..., :1])], axis=-1)
    shifted.flags.writeable = False
    return shifted
