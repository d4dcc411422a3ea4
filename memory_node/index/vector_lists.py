"""What lets the compiled search pass over most vectors: lists of similar rows, and their signs.

kernels/vectors.c says how they are used.
"""

import math
from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from memory_node import kernels
from memory_node.arrays import Scores
from memory_node.validation import Vector

Codes = NDArray[np.int8]
_LANES = 8  # As in kernels/vectors.c
_SAMPLE_PER_LIST = 32
_ROUNDS = 5
_ROWS_AT_ONCE = 512


class Lists(NamedTuple):
    """Rows in groups. `signs` and `gains` are by entry, and each list is a run of entries.

    Attributes:
        centres, centre_scales: The direction of each list's mean, quantised as a row is.
        centre_lengths: The length of that mean.
        list_starts: Each list's first entry.
        list_rows: Each entry's row. Without it there is one list, in the order of the rows.
    """

    signs: NDArray[np.uint64]
    gains: Scores
    centres: Codes
    centre_scales: Scores
    centre_lengths: Scores
    list_starts: NDArray[np.uint32]
    list_rows: NDArray[np.uint32] | None


class Part(NamedTuple):
    """The rows of a segment, or of the tail, whose `number` is 0.

    With `row_crcs`, each row's codes are checked as they are read.
    """

    number: int
    slots: NDArray[np.int32]
    codes: Codes
    scale: Scores
    row_crcs: NDArray[np.uint32] | None = None
    lists: Lists | None = None


def quantise(vectors: Vector) -> tuple[Codes, Scores]:
    """Round rows to int8. The scale brings each back to length one, undoing that much error."""
    codes = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)))
    return codes.astype(np.int8), 1 / np.sqrt(np.einsum('ij,ij->i', codes, codes))


def one_list(part: Part, room: int) -> Lists:
    """Return a list about the mean of some rows, with no signs yet but room for those of more."""
    sample = _sample(part, _ROWS_AT_ONCE)
    centre = _centres(*sample, np.zeros(len(sample[0]), np.intp))
    signs, gains = _no_signs(room, part.codes.shape[1])
    return Lists(signs, gains, *centre, np.zeros(1, np.uint32), None)


def clustered(part: Part) -> Lists:
    """Group rows by spherical k-means, into as many lists as each then has rows."""
    rows, dimension = part.codes.shape
    count = math.isqrt(rows)
    codes, scale = _sample(part, count * _SAMPLE_PER_LIST)
    centres = codes[:count], scale[:count], scale[:count]
    for _ in range(_ROUNDS):
        centres = _centres(codes, scale, _closest(codes, *centres[:2]))
    owners = _closest(part.codes, *centres[:2])
    order = owners.argsort(kind='stable')
    starts = owners.take(order).searchsorted(np.arange(len(centres[0])))
    signs, gains = _no_signs(rows, dimension)
    lists = Lists(signs, gains, *centres, starts.astype(np.uint32), order.astype(np.uint32))
    kernels.compiled.encode_signs(part._replace(lists=lists), dimension, 0, rows)
    return lists


def _no_signs(rows: int, dimension: int) -> tuple[NDArray[np.uint64], Scores]:
    padded = -(-rows // _LANES) * _LANES
    return np.zeros(padded * -(-dimension // 64), np.uint64), np.zeros(padded, np.float32)


def _sample(part: Part, count: int) -> tuple[Codes, Scores]:
    rows = np.random.default_rng(0).permutation(len(part.slots))[:count]
    return part.codes.take(rows, axis=0), part.scale.take(rows)


def _closest(codes: Codes, centres: Codes, scales: Scores) -> NDArray[np.intp]:
    packed: Any = numkong.dots_pack(centres, dtype='int8')
    products = (
        np.asarray(numkong.dots_packed(codes[at : at + _ROWS_AT_ONCE], packed)).astype(np.float32)
        for at in range(0, len(codes), _ROWS_AT_ONCE)
    )
    return np.concatenate([(some * scales).argmax(axis=1) for some in products])


def _centres(codes: Codes, scale: Scores, owners: NDArray[np.intp]) -> tuple[Codes, Scores, Scores]:
    """Return the codes, scale and length of the mean of each owner that has rows."""
    order = owners.argsort(kind='stable')
    groups = np.split(order, np.flatnonzero(np.diff(owners.take(order))) + 1)
    means = np.array([scale.take(at) @ codes.take(at, axis=0) / len(at) for at in groups])
    lengths = np.linalg.norm(means, axis=1)
    means[lengths == 0] = 1  # Rows that cancel out have no direction, and any will do.
    return *quantise(means), lengths
