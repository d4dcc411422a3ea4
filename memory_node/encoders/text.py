"""The text encoder, which is quick enough to run in the caller's thread."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from memory_node.encoders.cache import LazyModel, QueryCache
from memory_node.encoders.manifest import TextManifest
from memory_node.encoders.spaces import text_space
from memory_node.validation import Vector

if TYPE_CHECKING:
    from memory_node.encoders.session import TextTower


class Phrase(NamedTuple):
    """The unit vector of some words together, and a row for each word as it stands among them."""

    whole: Vector
    words: Vector


class TextEncoder:
    """Turns text into unit vectors on the CPU. Thread safe; the model loads on first use.

    Loading and embedding raise `ModelError` when the model fails.
    """

    def __init__(self, manifest: TextManifest, threads: int = 1) -> None:
        self.dimension = manifest.dimension
        self.match_cosine = manifest.match_cosine
        self.folder = manifest.model.parent
        self._manifest = manifest
        self._threads = threads
        self._tower = LazyModel(self._open)
        self._queries = QueryCache()

    @cached_property
    def space(self) -> str:
        """The name of the embedding space. The first use reads the model's files."""
        return text_space(self._manifest)

    @property
    def provider(self) -> str:
        return 'cpu' if self._tower.loaded else 'not loaded'

    def load(self) -> None:
        """Load the model now, so that the first query need not."""
        self._tower.get()

    def embed(self, text: str) -> Vector:
        """Embed a text that is to be stored."""
        return self._tower.get().embed(self._manifest.document_prefix + text)

    def embed_query(self, text: str) -> Vector:
        """Embed a query. The vector is shared with the cache, so it is read-only."""
        vector = self._queries.get(text)
        if vector is None:
            vector = self._tower.get().embed(self._manifest.query_prefix + text)
            self._queries.put(text, vector)
        return vector

    def embed_phrase(self, words: Sequence[str]) -> Phrase:
        """Embed a query that is split into words. A model that pools by itself gives them zeros."""
        prefix = self._manifest.query_prefix.split()
        whole, rows = self._tower.get().embed_split([*prefix, *words])
        return Phrase(whole, rows[len(prefix) :])

    def vocabulary(self) -> Callable[[str], bool]:
        """Return a test of whether the model has a word whole, as it has most common ones."""
        return self._tower.get().has_token

    def cached_query(self, text: str) -> Vector | None:
        """Return a query's vector if that needs no model."""
        return self._queries.get(text)

    def warnings(self) -> list[str]:
        failure = self._tower.failure
        return [f'the text model does not load: {failure}'] if failure else []

    def close(self) -> None:
        """Free the model's memory."""
        self._tower.unload()

    def _open(self) -> 'TextTower':
        from memory_node.encoders.session import OnnxSession, TextTower

        manifest = self._manifest
        session = OnnxSession(manifest.model, output=manifest.output, threads=self._threads)
        return TextTower(manifest, manifest.dimension, session)
