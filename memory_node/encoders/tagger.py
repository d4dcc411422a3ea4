"""Words against images: how strong a likeness must be, and the tags that follow from it."""

import math

import numpy as np

from memory_node.config import Config
from memory_node.encoders.image import ImageEncoder
from memory_node.encoders.vocabulary import Vocabulary
from memory_node.text import terms
from memory_node.validation import Vector

_CALIBRATED_FRAMES = 50
_LOGITS_PER_LOG_FRAMES = 0.5
_ARTICLES = ('a', 'an', 'any', 'some')


class ZeroShotTagger:
    """An image model with its vocabulary."""

    def __init__(self, model: ImageEncoder, config: Config) -> None:
        self.model = model
        self._vocabulary = Vocabulary(model, config)
        self._tags = self._vocabulary.words[: len(config.vocabulary)]
        self._rows = {terms.name_key(word): row for row, word in enumerate(self._tags)}
        self._exact_rows = {words: row for row, words in enumerate(self._vocabulary.words)}

    def embed(self, image: bytes) -> Vector:
        """Embed an image that is to be tagged.

        The vocabulary goes first, so that recording never needs both towers in memory at once.
        """
        self._vocabulary.vectors()
        return self.model.embed_image(image)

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
