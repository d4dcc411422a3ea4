"""Speeding up a vision transformer with fewer patches: a smaller grid, and token merging.

In token merging (Bolya et al., 2023), similar patches go through the later layers as one.

A tower may use a few positions as registers: their rows hold global information, not their patch.
Interpolating or merging them ruins the embedding, so each moves whole to the nearest cell.
"""

import math
from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from memory_node.encoders.convert.graph import Float16Layers, Weights

Cell = tuple[int, int]  # A row and a column


def resize_positions(
    positions: Weights, side: int, registers: Sequence[Cell]
) -> tuple[Weights, list[int]]:
    """Return position embeddings for `side` x `side` patches, and the registers' new rows.

    Registers lie on the left or right edge, and not in the middle rows.
    """
    trained = math.isqrt(len(positions))
    given = positions.reshape(trained, trained, -1)
    if side == trained:
        return positions, [row * side + column for row, column in registers]
    smooth, middle = given.copy(), given[trained // 2 - 1 : trained // 2 + 1].mean(axis=0)
    for row, column in registers:
        inner = column - 1 if column else 1
        smooth[row, column] = given[row, inner] + middle[column] - middle[inner]
    centres = np.linspace(0, trained - 1, side)[:, None]
    shares = np.maximum(0, 1 - np.abs(centres - np.arange(trained)))
    grid = np.einsum('ai,bj,ijc->abc', shares, shares, smooth, optimize=True).reshape(side**2, -1)
    taken: list[int] = []
    for row, column in registers:
        distances = np.abs((np.arange(side) + 0.5) / side - (row + 0.5) / trained)
        cells = np.argsort(distances, kind='stable') * side + (side - 1 if column else 0)
        taken.append(next(int(cell) for cell in cells if cell not in taken))
        grid[taken[-1]] = given[row, column]
    return grid, taken


class Patches:
    """How many patches each row of a tower stands for, as its rows are merged.

    Shapes stay fixed and the operators are standard: an image decides only which rows merge.
    The rows of the `registers` are never merged.
    """

    def __init__(self, layers: Float16Layers, side: int, registers: Sequence[int] = ()) -> None:
        self._layers = layers
        self._side = side
        self._registers = registers
        self._rows = side**2
        self._order = list(range(side**2))  # The patch in each row, until some have merged
        self._counts = ''  # Shaped [1, rows, 1], once some have merged

    def arranged(self, x: str) -> str:
        """Put the registers first, and then a chessboard's black and white patches by turns."""
        others = [at for at in range(self._rows) if at not in self._registers]
        colours = ([at for at in others if sum(divmod(at, self._side)) % 2 == c] for c in (0, 1))
        turns = chain(self._registers, *zip_longest(*colours))
        self._order = [at for at in turns if at is not None]
        return self._taken(x, self._layers.graph.integers(*self._order))

    def emphasis(self) -> str:
        """Return what to add to attention's scores, so that a row counts as all its patches."""
        layers = self._layers
        return self._counts and layers.reshape(layers.graph.node('Log', self._counts), 1, 1, 1, -1)

    def mean(self, x: str) -> str:
        """Return the mean over the patches."""
        layers, node = self._layers, self._layers.graph.node
        if not self._counts:
            return node('ReduceMean', x, axes=[1])
        return node(
            'MatMul', layers.reshape(layers.times(self._counts, self._side**-2), 1, 1, -1), x
        )

    def quarters(self, x: str) -> str:
        """Return the mean of each of 2 x 2 cells, row by row. No rows may have merged yet."""
        assert not self._counts
        first = np.clip(self._side / 2 - np.arange(self._side), 0, 1)
        halves = np.array([first, 1 - first]) * 2 / self._side
        shares = np.kron(halves, halves)[:, self._order]
        return self._layers.graph.node('MatMul', self._layers.floats(shares), x)

    def merge(self, x: str, likeness: str, keep: int) -> str:
        """Return `keep` rows, at least half of those of `x`.

        Each even row picks the odd one that it would cost least to join, and the cheapest do so.
        """
        layers, graph, taken = self._layers, self._layers.graph, self._taken
        node, first, going = graph.node, len(self._registers), self._rows - keep
        evens, odds = range(first, self._rows, 2), range(first + 1, self._rows, 2)
        even, odd = graph.integers(*evens), graph.integers(*odds)
        counts = self._counts or layers.floats(np.ones((1, self._rows, 1)))

        costs = layers.reshape(self._costs(likeness, counts, even, odd), len(evens), len(odds))
        order = graph.ranking(node('ReduceMin', costs, axes=[1], keepdims=0), len(evens))
        cheapest = node('Slice', order, graph.integers(0), graph.integers(going))
        others = node('Slice', order, graph.integers(going), graph.integers(len(evens)))
        partners = node('Gather', node('ArgMin', costs, axis=1, keepdims=0), cheapest)
        joins = node(
            'Equal', graph.constant(np.arange(len(odds), dtype=np.int64)[:, None]), partners
        )
        joins = node('Cast', joins, to=layers.element)
        gone, left = node('Gather', even, cheapest), node('Gather', even, others)
        left = node('Concat', graph.integers(*range(first)), left, axis=0) if first else left

        own, added = taken(counts, odd), taken(counts, gone)
        total = node('Add', own, node('MatMul', joins, added))
        shares = node('Div', node('Mul', joins, layers.reshape(added, 1, 1, going)), total)
        stayed = node('Mul', taken(x, odd), node('Div', own, total))
        merged = node('Add', stayed, node('MatMul', shares, taken(x, gone)))
        self._rows, self._counts = keep, node('Concat', taken(counts, left), total, axis=1)
        return node('Concat', taken(x, left), merged, axis=1)

    def _costs(self, likeness: str, counts: str, even: str, odd: str) -> str:
        """Ward's cost of joining each even row to each odd one, which grows with their counts."""
        layers, node = self._layers, self._layers.graph.node

        def paired(operator: str, x: str) -> str:
            across = node('Transpose', self._taken(x, odd), perm=[0, 2, 1])
            return node(operator, self._taken(x, even), across)

        # Scaled first, since the sum of squares may not fit float16.
        small = layers.times(likeness, 1 / 16)
        cosines = paired('MatMul', node('Div', small, node('ReduceL2', small, axes=[-1])))
        distances = node('Sub', layers.floats(1.0), cosines)
        return node('Div', distances, paired('Add', node('Reciprocal', counts)))

    def _taken(self, x: str, rows: str) -> str:
        return self._layers.graph.node('Gather', x, rows, axis=1)
