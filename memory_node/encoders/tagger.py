"""Words against images: how strong a likeness must be, and the tags that follow from it."""

import contextlib
import hashlib
import math
import os
import threading

import numpy as np

from memory_node.config import Config
from memory_node.config.memory import drive
from memory_node.encoders.image import ImageEncoder, ImageVectors
from memory_node.encoders.manifest import model_dir
from memory_node.text import terms
from memory_node.validation import Vector

_CALIBRATED_FRAMES = 50
_LOGITS_PER_LOG_FRAMES = 0.5
_ARTICLES = ('a', 'an', 'any', 'some')


class ZeroShotTagger:
    """An image model with its vocabulary."""

    def __init__(self, model: ImageEncoder, config: Config) -> None:
        self.model = model
        self._vocabulary = _Vocabulary(model, config)
        self._tags = self._vocabulary.words[: len(config.vocabulary)]
        self._rows = {terms.name_key(word): row for row, word in enumerate(self._tags)}
        self._exact_rows = {words: row for row, words in enumerate(self._vocabulary.words)}

    def embed(self, image: bytes) -> ImageVectors:
        """Embed an image that is to be tagged.

        The vocabulary goes first, so that recording never needs both towers in memory at once.
        """
        self._vocabulary.vectors()
        return self.model.embed_with_cells(image)

    def threshold(self, frames: int) -> float:
        """Return the cosine from which words match an image.

        The best of many unrelated frames scores higher than the best of a few, so it rises.
        """
        rise = _LOGITS_PER_LOG_FRAMES * math.log(max(1, frames / _CALIBRATED_FRAMES))
        return (self.model.match_logit + rise - self.model.logit_bias) / self.model.logit_scale

    def known(self, text: str) -> Vector | None:
        """Return the vector of some words, if that needs no model."""
        first, _, rest = text.partition(' ')
        key = terms.name_key(rest if first.lower() in _ARTICLES else text)
        row = self._rows.get(key, self._exact_rows.get(text))
        if row is not None and (vectors := self._vocabulary.ready()) is not None:
            vector: Vector = vectors[row]
            return vector
        return self.model.cached_words(text)

    def tags(self, image: Vector, frames: int) -> list[str]:
        """Return the words of the vocabulary that an image shows, the likeliest first."""
        cosines = self._vocabulary.vectors()[: len(self._tags)] @ image
        shown = np.argsort(-cosines)[: int((cosines >= self.threshold(frames)).sum())]
        return [self._tags[row] for row in shown]


class _Vocabulary:
    """The words of `Config.vocabulary` and then of `Config.drives`, in an image model's space.

    Those that `memctl models` has not embedded are computed once, and all are cached in a file.
    """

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
                known = {words: self._model.cached_words(words) for words in self.words}
                lacking = [words for words, vector in known.items() if vector is None]
                known.update(zip(lacking, self._model.embed_list(lacking), strict=True))
                rows = [known[words] for words in self.words]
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
