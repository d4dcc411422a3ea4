"""The log-odds that an object is what some words name, from the two models that have seen it.

Each model's logit is weighed against its best for any of the common names, its *rival*: a false
find is mostly a real thing of another name. The weights are a logistic regression on regions of
COCO photos, and `FOUND` lets one in 200 absent names through on a photo. `benchmarks.objects`
repeats both.

An object's mean vectors are stored as unit vectors with the rival and the support in them, so that
the store's own index ranks objects for a word.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from memory_node.encoders.encoders import Encoders
from memory_node.validation import Vector

FOUND = 0.6
NEAR_MISS = -1.5
NAMED = 2.0  # To be named unasked, among hundreds of names, takes more than to be found.
# The weights of the region's logit, of its margin and of the crop's margin, and the bias
_WITH_CROP = (0.77, 0.83, 0.52, 3.17)
_WITHOUT_CROP = (0.84, 1.33, 0.0, 1.57)
_SUPPORT = 2.25  # What many views add: their mean has less of the noise that the bias allows for.
_FROM_ABOVE = 4.1  # The bias for a patch of ground, which only the image model has seen
_REGION_LENGTH, _CROP_LENGTH = 40.0, 4.0  # Bounds on the lengths of what is stored
_LOGITS = 10.0  # A crop's rival is stored in tens, to be of a size with its vector.


class Appearance(NamedTuple):
    """An object's mean vector from one model, that model's best logit for it, and its support.

    For many objects, the vectors are columns and the others are arrays.
    """

    vector: Vector
    rival: Any
    support: Any


class WordVectors(NamedTuple):
    """Words, or rows of them, for the region model and for the image model."""

    region: Vector | None
    crop: Vector | None


@dataclass(frozen=True)
class Scorer:
    """Scores and names objects, and packs their appearance for the store."""

    encoders: Encoders

    @cached_property
    def region_space(self) -> str:
        """The space of the objects' region vectors; '' without that model."""
        return f'{self.encoders.regions.space}-objects' if self.encoders.regions else ''

    @property
    def crop_space(self) -> str:
        """The space of the objects' crop vectors; '' if the image model knows no names."""
        image = self.encoders.image
        return f'{image.space}-objects' if image and image.name_vectors() is not None else ''

    @property
    def ground_space(self) -> str:
        """The same for patches of ground, which are searched by their crops alone."""
        return self.crop_space and f'{self.crop_space}-from-above'

    def of_region(self, vector: Vector, views: Any) -> Appearance:
        """Describe an object, or many, by the mean of its regions."""
        assert self.encoders.regions is not None
        rival = (self.encoders.regions.name_vectors() @ vector).max(axis=0)
        return Appearance(vector, rival, 1 - np.maximum(views, 1) ** -0.5)

    def of_crop(self, vector: Vector, views: Any, *, aerial: bool) -> Appearance:
        """Describe an object, or many, by the mean of its crops."""
        logits = self._logits(vector, self._names().crop)
        # A patch of ground shows several things at once, so all its names are its rival.
        rival = np.logaddexp.reduce(logits) if aerial else logits.max(axis=0)
        return Appearance(vector, rival, 1 - 1 / np.maximum(views, 1) if aerial else -1.0)

    def score(
        self, region: Appearance | None, crop: Appearance | None, words: WordVectors
    ) -> Vector | None:
        """Return the log-odds of each of `words`; None if no model speaks to this object."""
        seen = None if crop is None or words.crop is None else self._logits(crop.vector, words.crop)
        if region is None or words.region is None:
            if crop is None or seen is None or np.any(crop.support < 0):
                return None
            return np.asarray(seen - crop.rival / 2 + 1.5 * crop.support + _FROM_ABOVE)
        logit = words.region @ region.vector
        own, margin, check, bias = _WITHOUT_CROP if seen is None else _WITH_CROP
        score = own * logit + margin * np.minimum(logit - region.rival, 0) + bias
        if crop is not None and seen is not None:
            score = score + check * np.minimum(seen - crop.rival, 0)
        return np.asarray(score + _SUPPORT * region.support)

    def names(self, region: Appearance | None, crop: Appearance | None) -> list[tuple[str, float]]:
        """Return the likeliest common name and its log-odds for each of many objects, or []."""
        scores = self.score(region, crop, self._names())
        if scores is None or self.encoders.regions is None:
            return []
        names = self.encoders.regions.names
        return [(names[int(column.argmax())], float(column.max())) for column in scores.T]

    def bears_out(
        self,
        region: Appearance | None,
        crop: Appearance | None,
        described: WordVectors,
        plain: WordVectors,
    ) -> Any:
        """Tell whether a description, such as 'red mug', fits better than the name alone."""
        gains = []
        if region and described.region is not None and plain.region is not None:
            gains.append((described.region - plain.region) @ region.vector)
        if crop and described.crop is not None and plain.crop is not None:
            gains.append(
                np.subtract(*self._logits(crop.vector, np.array([described.crop, plain.crop])))
            )
        return sum(gains) >= 0

    def pack(self, region: Appearance | None, crop: Appearance | None) -> dict[str, Vector]:
        """Return an object's vectors by space."""
        packed = {self.region_space: pack_region(region)} if region else {}
        if crop:
            packed[self.crop_space if crop.support < 0 else self.ground_space] = pack_crop(crop)
        return packed

    def unpack(self, vectors: Mapping[str, Vector]) -> tuple[Appearance | None, Appearance | None]:
        """Return what a stored object's vectors hold for these models."""
        region = vectors.get(self.region_space)
        crop = vectors.get(self.crop_space, vectors.get(self.ground_space))
        return (
            None if region is None else unpack_region(region),
            None if crop is None else unpack_crop(crop),
        )

    def fits(self, label: str, region: Vector) -> bool:
        """Tell whether a region may be what a detector or a caller calls it."""
        regions = self.encoders.regions
        words = regions.cached_words(label) if regions else None
        if words is None or len(words) != len(region):
            return False
        return bool(words @ region >= self.of_region(region, 1).rival - 1)

    def _names(self) -> WordVectors:
        regions, image = self.encoders.regions, self.encoders.image
        return WordVectors(
            regions.name_vectors() if regions else None, image.name_vectors() if image else None
        )

    def _logits(self, crop: Vector, words: Vector | None) -> Vector:
        image = self.encoders.image
        assert image is not None
        assert words is not None
        return np.asarray(words @ crop * image.logit_scale + image.logit_bias)

    def region_query(self, words: Vector) -> Vector:
        """Return the unit vector whose nearest stored objects score best for some words."""
        own, margin, _, _ = _WITH_CROP
        return _unit(np.append((own + margin) * words, (-margin, _SUPPORT, 0)))

    def crop_query(self, words: Vector) -> Vector:
        """Return the same for the image model's words."""
        assert self.encoders.image is not None
        return _unit(np.append(self.encoders.image.logit_scale * words, (-_LOGITS / 2, 1.5, 0)))


def pack_region(region: Appearance) -> Vector:
    """Return a unit vector that holds all of a region's appearance."""
    return _padded(np.append(region.vector, region[1:]) / _REGION_LENGTH)


def pack_crop(crop: Appearance) -> Vector:
    """Return a unit vector that holds all of a crop's appearance."""
    return _padded(np.append(crop.vector, (crop.rival / _LOGITS, crop.support)) / _CROP_LENGTH)


def unpack_region(packed: Vector) -> Appearance:
    """Undo `pack_region`."""
    values = packed * _REGION_LENGTH
    return Appearance(values[:-3], values[-3], values[-2])


def unpack_crop(packed: Vector) -> Appearance:
    """Undo `pack_crop`."""
    values = packed * _CROP_LENGTH
    return Appearance(values[:-3], values[-3] * _LOGITS, values[-2])


def probability(log_odds: float) -> float:
    """Turn log-odds into a number from 0 to 1."""
    return 0.5 + math.tanh(log_odds / 2) / 2


def _padded(values: Any) -> Vector:
    return _unit(np.append(values, math.sqrt(max(0.0, 1 - float(values @ values)))))


def _unit(values: Vector) -> Vector:
    return np.asarray(values / np.linalg.norm(values), np.float32)
