"""Softmax regression on named features and a vector, small enough to fit on the robot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
_BATCH = 64
_RATE = 0.25
_DROPOUT = 0.2


@dataclass(frozen=True)
class Regression:
    """`weights` has a row for each of `names` and then for each value of the vector."""

    names: Sequence[str]
    weights: Floats

    @classmethod
    def fit(
        cls,
        features: Sequence[Sequence[str]],
        vectors: Floats,
        labels: Sequence[int],
        parts: Floats,
        epochs: int,
    ) -> 'Regression':
        """Fit by AdaGrad. `parts` has a column for each class. Classes share a row's weights."""
        names = sorted({name for row in features for name in row})
        number = {name: at for at, name in enumerate(names)}
        rows = [np.array([number[name] for name in set(row)]) for row in features]
        rows = [np.sort(row) for row in rows]
        dense = len(names) + np.arange(vectors.shape[1])
        weights = np.zeros((len(names) + len(dense), len(parts)), np.float32)
        squares, chance, truths = (
            np.full_like(weights, 0.1),
            np.random.default_rng(0),
            np.array(labels),
        )
        mean = np.zeros_like(weights)  # Over the later epochs, which is steadier than the last
        for epoch in range(epochs):
            for batch in np.array_split(chance.permutation(len(rows)), len(rows) // _BATCH + 1):
                used, at = np.unique(np.concatenate([rows[n] for n in batch]), return_inverse=True)
                x = np.zeros((len(batch), len(used)), np.float32)
                owners = np.repeat(np.arange(len(batch)), [len(rows[n]) for n in batch])
                x[owners, at] = (chance.random(len(at)) > _DROPOUT) / (1 - _DROPOUT)
                x, used = np.hstack((x, vectors[batch])), np.concatenate((used, dense))
                errors = softmax(x @ weights[used] @ parts)
                errors[np.arange(len(batch)), truths[batch]] -= 1
                gradient = x.T @ (errors @ parts.T)
                squares[used] += gradient**2
                weights[used] -= _RATE * gradient / np.sqrt(squares[used])
            if epoch >= epochs // 2:
                mean += weights / (epochs - epochs // 2)
        return cls(names, mean @ parts)

    def logits(self, features: Iterable[str], vector: Floats) -> Floats:
        """Return a logit for each class. A feature that it has not met counts for nothing."""
        rows = sorted({self._rows[name] for name in features if name in self._rows})
        return np.asarray(self.weights[rows].sum(axis=0) + vector @ self.weights[len(self.names) :])

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}


def softmax(logits: Floats) -> Floats:
    """Turn each row of logits into probabilities."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
