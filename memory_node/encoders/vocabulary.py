"""The embeddings of the tagging vocabulary, cached in a file so that they are computed once."""

import contextlib
import hashlib
import os
import threading

import numpy as np

from memory_node.config import Config
from memory_node.config.memory import drive
from memory_node.encoders.image import ImageEncoder
from memory_node.encoders.manifest import model_dir
from memory_node.validation import Vector


class Vocabulary:
    """The words of `Config.vocabulary` and then of `Config.drives`, in an image model's space."""

    def __init__(self, model: ImageEncoder, config: Config) -> None:
        driving = (words for words, _ in map(drive, config.drives))
        self.words = (*config.vocabulary, *driving) if model.reads_words else ()
        self._model = model
        self._folder = model_dir(config) / '.vocabularies'
        self._vectors: Vector | None = None
        self._making = threading.Lock()

    def ready(self) -> Vector | None:
        """Return a row for each word, if that needs no model."""
        if self._vectors is None and self.words:
            with contextlib.suppress(OSError, ValueError, EOFError):
                saved = np.load(self._folder / self._name())
                if saved.shape == (len(self.words), self._model.dimension):
                    self._vectors = saved
        return self._vectors

    def vectors(self) -> Vector:
        """Return a row for each word, running the text tower if it must."""
        with self._making:
            if (vectors := self.ready()) is None:
                rows = self._model.embed_list(self.words)
                vectors = np.array(rows, np.float32).reshape(-1, self._model.dimension)
                self._vectors = vectors
                self._save(vectors)
            return vectors

    def _save(self, vectors: Vector) -> None:
        """Keep them for the next run, unless the models' folder is read-only."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f'{os.getpid()}.npy'
            np.save(partial, vectors)
            partial.replace(self._folder / self._name())

    def _name(self) -> str:
        digest = hashlib.sha256('\n'.join(self.words).encode()).hexdigest()
        return f'{self._model.space}-{digest[:16]}.npy'
